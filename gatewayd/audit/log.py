"""One log, held by one process. `commit` returns only when its records are signed and on disk (promise 3).

A head that was written whole is never taken back, since a reader may have seen it. Records that this
process did not write are never signed.
"""

import fcntl
import hashlib
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from gatewayd.audit.durable import create_file, make_folder, sync
from gatewayd.audit.notes import Checkpoint, Signer
from gatewayd.audit.segment import VERSION, Damage, Head, Header, Segment, file_name, link, record_line, segments_in
from gatewayd.audit.tree import Tree
from gatewayd.display import timestamp
from gatewayd.limits import MIB

SEGMENT_BYTES = 8 * MIB
_DAY = 86_400

log = logging.getLogger("gatewayd")


class Unusable(Exception):
    """A log that must not be continued."""


class Log:
    def __init__(self, folder: Path, signer: Signer) -> None:
        self.id = folder.name
        self.head: Head | None = None
        """The latest head that is on disk."""
        self.tails: list[dict[str, object]] = []
        """Unsigned tails that were set aside, and that no record mentions yet."""
        self._folder = folder
        self._signer = signer
        self._tree = Tree()
        self._prev = ""
        self._file = -1
        self._offset = self._day = 0
        self._dirty = False
        self._unflushed = b""
        self._lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._recover()
        except BaseException:
            self.close()
            raise

    @classmethod
    def take(cls, audit: Path, signer: Signer) -> "Log":
        """An idle log, or else a new one."""
        make_folder(audit)
        for folder in sorted(audit.glob("[0-9a-f]" * 16)):
            try:
                return cls(folder, signer)
            except BlockingIOError:
                continue
            except (Damage, Unusable) as error:
                log.warning("audit_log_left_alone", extra={"cause": f"log {folder.name}: {error}"})
        while True:
            make_folder(folder := audit / os.urandom(8).hex())
            try:
                return cls(folder, signer)
            except BlockingIOError:
                continue  # Another gateway took it for an idle one.

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)
        os.close(self._lock)

    def checkpoint(self) -> str | None:
        if not (head := self.head):
            return None
        return self._signer.verifier.note(Checkpoint(self.id, head.size, head.root).text(), head.signature)

    def commit(self, records: Sequence[bytes]) -> int:
        """Append encoded fields as records. Returns the first one's number. Raises OSError or `Unusable`."""
        if self._dirty:
            self._repair()
        now = time.time_ns()
        day = now // 10**9 // _DAY
        if self._file < 0 or (self._offset and (self._offset >= SEGMENT_BYTES or day != self._day)):
            self._start_segment()
        tree, prev, lines = self._tree.copy(), self._prev, []
        first = tree.size
        if not self._offset:
            lines.append(Header(VERSION, self.id, first, prev, self._signer.verifier.text, tree.edge).line())
            prev = link(lines[0])
        name, when = self.id.encode(), timestamp(now).encode()
        batch = [record_line(name, seq, prev if seq == first else "", when, f) for seq, f in enumerate(records, first)]
        tree.extend(batch)
        root = tree.root()
        head = Head(tree.size, root, self._signer.sign(Checkpoint(self.id, tree.size, root).text()))
        last = head.line()
        data = b"\n".join([*lines, *batch, last, b""])

        self._dirty = True
        self._write(data, self._offset)
        self._tree, self._prev, self._offset, self._day = tree, link(last), self._offset + len(data), day
        self._unflushed = data
        os.fdatasync(self._file)
        self._dirty, self._unflushed, self.head = False, b"", head
        if not os.fstat(self._file).st_nlink:
            raise Unusable("the log was deleted")
        return first

    def _write(self, data: bytes, offset: int) -> None:
        while data:
            written = os.pwrite(self._file, data, offset)
            data, offset = data[written:], offset + written

    def _repair(self) -> None:
        """Drop a write that stopped short. Repeat one whose flush failed: the kernel may have discarded it."""
        if os.fstat(self._file).st_size > self._offset:
            self._leave_segment()
        os.ftruncate(self._file, self._offset)
        self._write(self._unflushed, self._offset - len(self._unflushed))
        os.fdatasync(self._file)
        self._dirty, self._unflushed = False, b""

    def _leave_segment(self) -> None:
        """Write no more to a segment that was cut back: a log shipper may have read past its new end."""
        self._day = -1

    def _start_segment(self) -> None:
        try:
            file = os.open(self._folder / file_name(self._tree.size), os.O_WRONLY | os.O_CREAT, 0o600)
        except FileNotFoundError:
            raise Unusable("the log was deleted") from None
        if self._file >= 0:
            os.close(self._file)
        self._file, self._offset = file, 0
        try:
            sync(self._folder)
        except OSError:
            self._file = -1
            os.close(file)
            raise

    def _recover(self) -> None:
        segments = [Segment(path) for path in segments_in(self._folder)[-1:]]
        if segments and not segments[0].head:
            # A crash while a segment was being started.
            segments[:0] = [Segment(path) for path in segments_in(self._folder)[-2:-1]]
            if len(segments) > 1 and not segments[0].head:
                raise Unusable("its last two segments have no signature")
        if segments and segments[0].head:
            last = segments[0]
            header, self._tree = last.check()
            if (header.log, header.key) != (self.id, self._signer.verifier.text):
                raise Unusable("another key signs it")
            self.head, self._prev, self._offset = last.head, link(last.lines[-1]), len(last.signed)
            self._day = int(last.path.stat().st_mtime) // _DAY
            self._file = os.open(last.path, os.O_WRONLY)
            os.fdatasync(self._file)
        for segment in segments:
            segment.check_tail(last=True)
            if not segment.head and int(segment.path.stem) != self._tree.size:
                raise Unusable("records are missing before its last segment")
        for segment in segments:
            self._set_aside(segment)
        # Named after the tree's size, so those that a crash kept out of the log are found again.
        for path in sorted(self._folder.glob(f"{self._tree.size:012}-*.unsigned")):
            self._leave_segment()
            tail = path.read_bytes()
            self.tails.append({"file": path.name, "bytes": len(tail), "sha256": hashlib.sha256(tail).hexdigest()})

    def _set_aside(self, segment: Segment) -> None:
        if segment.tail:
            name = f"{self._tree.size:012}-{link(segment.tail)[:16]}.unsigned"
            create_file(self._folder / name, segment.tail)
        if not segment.head:
            segment.path.unlink()
            sync(self._folder)
        elif segment.tail:
            os.ftruncate(self._file, self._offset)
            os.fdatasync(self._file)

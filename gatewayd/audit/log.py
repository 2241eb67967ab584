"""One log, held by one process. `commit` returns only when its records are signed and on disk (promise 3).

A head that was written whole is never taken back, since a reader may have seen it. Records that this
process did not write are never signed.
"""

import fcntl
import hashlib
import logging
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from gatewayd.audit.durable import create_file, make_folder, sync
from gatewayd.audit.events import Recover, RotateKey, Tail
from gatewayd.audit.hand_overs import HandOvers
from gatewayd.audit.notes import Checkpoint, Signer
from gatewayd.audit.segment import (
    VERSION,
    Damage,
    Head,
    Header,
    Segment,
    encode_fields,
    file_name,
    link,
    record_line,
    segments_in,
)
from gatewayd.audit.sharing import LOCK_FILE, share_like_folder
from gatewayd.audit.tree import Tree
from gatewayd.display import timestamp
from gatewayd.limits import MIB
from gatewayd.model.events import Event

SEGMENT_BYTES = 8 * MIB
LOG_NAME = "[0-9a-f]" * 16

log = logging.getLogger("gatewayd")


class Unusable(Exception):
    """A log that must not be continued."""


class Log:
    def __init__(self, folder: Path, signer: Signer) -> None:
        self.id = folder.name
        self._durable: tuple[Header, Head] | None = None
        """The latest head that is on disk, and the header of its segment."""
        self._header: Header | None = None
        self._news: list[Event] = []
        """What happened to this log, and no record mentions yet."""
        self._folder = folder
        self._signer = signer
        self._tree = Tree()
        self._prev = ""
        self._file = -1
        self._offset = 0
        self._day = b""
        """The date of this segment's records, or empty if it is to get no more."""
        self._dirty = False
        self._unflushed = b""
        self._lock = os.open(folder / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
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
        for folder in sorted(audit.glob(LOG_NAME)):
            try:
                return cls(folder, signer)
            except BlockingIOError:
                continue
            except (Damage, Unusable) as error:
                log.warning("audit_log_left_alone", extra={"cause": f"log {folder.name}: {error}"})
        while True:
            make_folder(folder := audit / os.urandom(8).hex(), shared=True)
            try:
                return cls(folder, signer)
            except BlockingIOError:
                continue  # Another gateway took it for an idle one.

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)
        os.close(self._lock)

    @property
    def size(self) -> int:
        return self._tree.size

    def checkpoint(self) -> str | None:
        return durable[0].checkpoint(durable[1]) if (durable := self._durable) else None

    def change_key(self, signer: Signer) -> None:
        """Sign with this key from the next segment on. Raises `Unusable` unless the log was handed over to it."""
        old, new = self._header.key if self._header else self._signer.verifier.text, signer.verifier.text
        if old != new:
            if new not in HandOvers.beside(self._folder).onward(old):
                raise Unusable("another key signs it")
            self._news.append(RotateKey("rotate_key", old, new))
            self._leave_segment()
        self._signer = signer

    def commit_news(self) -> None:
        if self._news:
            self.commit([encode_fields(event) for event in self._news])
            log.warning("audit_log_changed", extra={"cause": "; ".join(map(str, self._news))})
            self._news = []

    def commit(self, records: Sequence[bytes]) -> None:
        """Append encoded fields, of at least one record, as a batch. Raises OSError or `Unusable`."""
        if not records:
            raise ValueError("a batch is never empty")
        if self._dirty:
            self._repair()
        name, when = self.id.encode(), timestamp(time.time_ns()).encode()
        if self._file < 0 or (self._offset and (self._offset >= SEGMENT_BYTES or when[:10] != self._day)):
            self._start_segment()
        tree, header, prev, lines = self._tree.copy(), self._header, self._prev, []
        first = tree.size
        if not self._offset or not header:
            header = Header(VERSION, self.id, first, prev, self._signer.verifier.text, tree.edge.copy())
            lines.append(header.line())
            prev = link(lines[0])
        batch = [record_line(name, seq, prev if seq == first else "", when, f) for seq, f in enumerate(records, first)]
        tree.extend(batch)
        root = tree.root()
        head = Head(tree.size, root, self._signer.sign(Checkpoint(self.id, tree.size, root).text()))
        last = head.line()
        data = b"\n".join([*lines, *batch, last, b""])

        self._dirty = True
        self._write(data, self._offset)
        self._tree, self._prev, self._offset, self._day = tree, link(last), self._offset + len(data), when[:10]
        self._header, self._unflushed = header, data
        os.fdatasync(self._file)
        self._dirty, self._unflushed, self._durable = False, b"", (header, head)
        if not os.fstat(self._file).st_nlink:
            raise Unusable("the log was deleted")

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
        """A segment has one key. And once it is cut back, a log shipper may have read past its new end."""
        self._day = b""

    def _start_segment(self) -> None:
        path = self._folder / file_name(self._tree.size)
        try:
            file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        except FileNotFoundError:
            raise Unusable("the log was deleted") from None
        if self._file >= 0:
            os.close(self._file)
        self._file, self._offset = file, 0
        try:
            share_like_folder(path)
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
            header, head, self._tree = last.check()
            if header.log != self.id:
                raise Unusable("it was renamed")
            self._header, self._durable = header, (header, head)
            self._prev, self._offset = link(head.line()), last.signed_bytes
            # From the records, not from the file's times, which a copy changes.
            dated = re.search(rb'"time":"(.{10})', next(last.records(), b""))
            self._day = dated[1] if dated else b""
            self.change_key(self._signer)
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
            self._news.append(Recover("recover", Tail(path.name, len(tail), hashlib.sha256(tail).hexdigest())))

    def _set_aside(self, segment: Segment) -> None:
        if tail := segment.read(segment.signed_bytes, segment.size):
            create_file(self._folder / f"{self._tree.size:012}-{link(tail)[:16]}.unsigned", tail, shared=True)
        if not segment.head:
            segment.path.unlink()
            sync(self._folder)
        elif tail:
            os.ftruncate(self._file, self._offset)
            os.fdatasync(self._file)

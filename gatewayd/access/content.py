"""An open file's snapshot and its findings, both whole before anything can be taken from it (promises 4 and 5)."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from gatewayd import limits
from gatewayd.access.asker import RANGES, Asker, Release
from gatewayd.access.authorize import Grant
from gatewayd.access.shared import Remembered, Stamp
from gatewayd.audit.state_key import keyed_digest
from gatewayd.errors import Changed, Reason, Refused
from gatewayd.fs.node import Node
from gatewayd.secrets.finding import Finding, marker
from gatewayd.secrets.findings import Findings, Scan, findings_in, unaffected, weight
from gatewayd.secrets.scanner import Detection
from gatewayd.text import snapshot
from gatewayd.text.decode import HEAD_BYTES, Encoding, is_binary
from gatewayd.text.document import Document, Mask
from gatewayd.text.formats import not_text
from gatewayd.text.snapshot import Read

_ALWAYS_CHECKED = 1 * limits.MIB


def stamp_of(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def detection_for(asker: Asker, grant: Grant, *, binary: bool) -> Detection:
    wanted = asker.detection
    return Detection(False, wanted.patterns, wanted.known) if binary or grant.dependency else wanted


def findings_at(asker: Asker, grant: Grant, data: bytes) -> list[Finding]:
    """What would be masked in a file of these bytes, at a path with this grant. Raises if it would be refused."""
    if grant.content == "allow":
        return []
    binary = is_binary(data)
    found = findings_in(data, asker.shared.scanner, detection_for(asker, grant, binary=binary), asker.deadline)
    if found and (binary or grant.content == "deny"):
        raise holds_credential()
    return found


def holds_credential() -> Refused:
    return Refused(Reason.DENIED, "The file holds a credential, so the policy denies it.", "secrets.content")


class Content:
    """Get one from `Target.content`. Raises `Changed`, here or later, if the file is not what its snapshot says."""

    __slots__ = (
        "_asker", "_findings", "_key", "_node", "_scan", "binary", "bytes", "capped", "end", "masked", "size",
    )  # fmt: skip

    def __init__(
        self, asker: Asker, node: Node, grant: Grant, encoding: Encoding, *, binary: bool, as_text: bool, afresh: bool
    ) -> None:
        self._asker, self._node, stat = asker, node, node.stat
        self._key = (stat.st_dev, stat.st_ino, encoding.name, grant.dependency)
        self.size = self.end = extent = stat.st_size
        """`end` is where what is served ends."""
        self.capped = extent > grant.max_file_bytes
        if self.capped:
            self.end = grant.max_file_bytes
            extent = extent if grant.content == "deny" else min(extent, self.end + limits.SCAN_MARGIN_BYTES)
        known = asker.shared.files.get(self._key)
        # Of a file that may yet be refused as binary, little is read at once.
        whole = node.read(0, extent) if extent <= (_ALWAYS_CHECKED if known or binary else snapshot.BLOCK) else None
        if not (known and known.snapshot.is_of(whole) and (binary or not known.binary)):
            read = node.read if whole is None else lambda offset, length: whole[offset : offset + length]
            known = self._snapshot(known, read, extent, encoding, binary=binary, afresh=afresh)
        self.binary = known.binary
        self.bytes = snapshot.Bytes(known.snapshot, node.read, whole)
        detection = detection_for(asker, grant, binary=known.binary and not as_text)
        self._scan = Scan(asker.shared.scanner, detection, self.bytes.read, extent, asker.deadline)
        self._findings = (known.detection == detection and known.findings) or self._scanned(known, detection)
        self.masked = bool(self._findings.rules) and grant.content != "allow"
        # A binary file cannot be masked and still be of use.
        if self.masked and (grant.content == "deny" or known.binary):
            raise holds_credential()

    @property
    def rules(self) -> Sequence[str]:
        """Those that found a credential in the file."""
        return self._findings.rules

    @property
    def digest(self) -> str | None:
        """None where it would let a reader test guesses at what is not shown."""
        return None if self.capped or self.masked else self.bytes.snapshot.digest

    def findings(self, start: int, end: int) -> list[Finding]:
        return self._scan.within(self._findings, start, end)

    def document(self, kind: type[Document] = Document) -> Document:
        return kind(self.bytes, self.end, self._masks if self.masked else None, self._asker.deadline)

    def as_stored(self) -> bytes | None:
        """The text of a small file, if nothing in it is masked, cut off or decoded. It lets a search skip the file."""
        return self.bytes.whole if self.bytes.snapshot.utf8 and not (self.masked or self.capped) else None

    def release(self, size: int, ranges: Sequence[Sequence[int]] | None = None) -> Release:
        """For the record: `size` bytes went out, from these runs of lines."""
        lines = None if ranges is None else sum([last - first + 1 for first, last in ranges])
        if ranges and len(ranges) > RANGES:
            ranges = [*ranges[: RANGES - 1], (ranges[RANGES - 1][0], ranges[-1][1])]
        rules = self._findings.rules[:RANGES] or None
        if not self.masked:
            return Release(lines, ranges, size, self.digest, unmasked=rules)
        keyed = None if self.capped else keyed_digest(self._asker.shared.digest_key, self.bytes.snapshot.digest)
        return Release(lines, ranges, size, None, keyed, rules)

    def confirm(self, now: os.stat_result) -> None:
        """Given the file's status after reading: if it moved, the bytes must still be there, as after an append."""
        if stamp_of(now) != stamp_of(self._node.stat):
            taken = self.bytes.snapshot
            intact = taken.intact(self._node.read, now.st_size, self._asker.deadline)
            if now.st_size < self.size or intact < len(taken.blocks):
                raise Changed

    def distrust(self) -> None:
        """The file changed, whatever its times say."""
        if known := self._asker.shared.files.get(self._key):
            self._remember(replace(known, stamp=None))

    def _masks(self, start: int, end: int) -> list[Mask]:
        return [(each.start, each.end, marker(each.rule)) for each in self.findings(start, end)]

    def _snapshot(
        self, old: Remembered | None, read: Read, extent: int, encoding: Encoding, *, binary: bool, afresh: bool
    ) -> Remembered:
        deadline = self._asker.deadline
        stamp: Stamp | None = stamp_of(self._node.stat)
        # A small file is compared with its snapshot every time. A large one is, unless its times vouch for it.
        if old and old.stamp == stamp and extent > _ALWAYS_CHECKED and not afresh:
            intact = len(old.snapshot.blocks)
        else:
            stamp = stamp if extent > _ALWAYS_CHECKED and self._node.times_vouch() else None
            intact = old.snapshot.intact(read, extent, deadline) if old else 0
        if old and old.snapshot.extent == extent and intact == len(old.snapshot.blocks) and (binary or not old.binary):
            return old if old.stamp == stamp else self._remember(replace(old, stamp=stamp))
        head = read(0, min(extent, HEAD_BYTES))
        encoding = encoding.unless_bom(head)
        if (not_a_text := encoding.is_binary(head)) and not binary:
            raise not_text(head)
        grown = old if old and old.snapshot.extent <= extent and 0 < len(old.snapshot.blocks) - 1 <= intact else None
        taken = snapshot.take(read, extent, encoding, grown.snapshot if grown else None, deadline)
        scanned = unaffected(grown.scanned, grown.snapshot.blocks[-1].start) if grown else ()
        new = Remembered(taken, not_a_text, stamp, grown.detection if grown else None, scanned)
        if taken.extent < extent:
            self._remember(new)  # Time ran out. The next try goes on from here.
            deadline.check()
        return new

    def _scanned(self, known: Remembered, detection: Detection) -> Findings:
        done = list(known.scanned) if known.detection == detection else []
        found = None
        try:
            found = self._scan.complete(done)
        except Changed:
            known = replace(known, stamp=None)
            raise
        finally:
            self._remember(Remembered(known.snapshot, known.binary, known.stamp, detection, done, found))
        return found

    def _remember(self, known: Remembered) -> Remembered:
        self._asker.shared.files.put(self._key, known, 900 + 250 * len(known.snapshot.blocks) + weight(known.scanned))
        return known

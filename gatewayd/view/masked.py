"""Keeping masked values through the sandbox's changes (promises 8 and 9).

A change is applied to the text that the sandbox sees, and the values are then put back wherever a fresh scan would hide
them again. The disk is changed in an order in which no value is ever uncovered, whenever the process dies.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.content import detection_for, findings_at
from gatewayd.errors import Refused
from gatewayd.fs import changes
from gatewayd.fs.node import Node
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.findings import STRETCH, Scan
from gatewayd.secrets.restore import Held, Restored, put_back
from gatewayd.secrets.standins import reader
from gatewayd.text.decode import HEAD_BYTES, is_binary
from gatewayd.view.originals import Originals
from gatewayd.view.tree import Tree, refusal
from gatewayd.view.versions import Version, Versions, overlaid

TOO_LARGE = refusal("limits.edit_bytes", "A masked file of this size can only be appended to, emptied or removed.")


def last_stretches(size: int) -> int:
    """The first of the stretches whose scan an append could change."""
    return max(0, size - limits.SCAN_MARGIN_BYTES) // STRETCH


class MaskedFiles:
    def __init__(
        self, tree: Tree, versions: Versions, originals: Originals, in_history: Callable[[str], Mapping[bytes, Held]]
    ) -> None:
        self._tree, self._versions, self.originals, self._in_history = tree, versions, originals, in_history

    def keep_original(self, rest: str, node: Node, version: Version) -> None:
        if not version.findings:
            return
        if not self.originals.guards(rest, (node.read_some(start, end - start) for start, end, _ in version.spans)):
            with self._versions.undisturbed(node):
                copy = self.originals.copy(rest, changes.pieces(node))
            self.originals.keep(rest, copy, version.findings)
        else:
            self.originals.hold(rest, version.spans, node.read_some)
        version.findings = ()

    def held(self, rest: str) -> Mapping[bytes, Held]:
        """The values that may return to a path. What it holds on disk is among them once its original is kept."""
        kept = self.originals.held(rest)
        return {**history, **kept} if (history := self._in_history(rest)) else kept

    def restored(self, text: bytes, held: Mapping[bytes, Held], grant: Grant) -> Restored:
        def scan(data: bytes) -> Sequence[Finding]:
            with suppress(Refused):
                return findings_at(self._tree.asker, grant, data) if len(data) <= grant.max_file_bytes else ()
            return ()

        return put_back(text, held, scan)

    def edit(self, rest: str, node: Node, grant: Grant, version: Version, change: Callable[[bytes], bytes]) -> None:
        if node.stat.st_size > limits.EDIT_BYTES:
            raise TOO_LARGE
        self.keep_original(rest, node, version)
        old, held = self._versions.verified(node, version), self.held(rest)
        with self._versions.undisturbed(node):
            new, returned, _ = self.restored(change(overlaid(old, 0, version.spans)), held, grant)
        if leaving := sorted(set(version.spans) - set(returned)):
            self.originals.suspect(rest)
        # First the values that may not stay become stand-ins, then the text changes, and then the others return.
        hidden = overlaid(old, 0, leaving)
        between = overlaid(new, 0, sorted(set(returned) - set(version.spans)))
        with changes.writing(node) as descriptor:
            _patch(descriptor, old, hidden)
            if between.startswith(hidden):
                with changes.writing(node, append=True) as at_end:  # Someone outside may be appending too.
                    changes.write(at_end, between[len(old) :], 0)
            else:
                _patch(descriptor, hidden, between)
            if len(new) < len(old):
                changes.truncate(descriptor, len(new))
            if node.stat_now().st_size != len(new):
                return
            _patch(descriptor, between, new)
            if old == new:
                changes.set_times(node, changes.UNCHANGED, changes.NOW)
        version.spans, version.sha, version.written = returned, hashlib.sha256(new), True
        self._versions.put(node.stat_now(), version)
        self.originals.hold(rest, returned, reader(new))

    def append_uncovers(self, node: Node, grant: Grant, data: bytes) -> bool:
        """Only the file's end is looked at, so the rest may be of any size, and others may go on appending."""
        asker, size = self._tree.asker, node.stat.st_size

        def found(more: bytes) -> set[tuple[int, int]]:
            def read(at: int, length: int) -> bytes:
                return node.read_some(at, min(length, size - at)) + more[max(0, at - size) : max(0, at + length - size)]

            detection = detection_for(asker, grant, binary=is_binary(read(0, HEAD_BYTES)))
            extent = min(size + len(more), grant.max_file_bytes + limits.SCAN_MARGIN_BYTES)
            scan = Scan(asker.shared.scanner, detection, read, extent, asker.deadline)
            return {each[:2] for each in scan.from_stretch(last_stretches(size))}

        with self._versions.aside(node):
            uncovers = grant.content != "allow" and bool(before := found(b"")) and not before <= found(data)
        self._tree.turns.wait_to_change()
        node.confirm()
        return uncovers


def _patch(descriptor: int, old: bytes, new: bytes) -> None:
    """Write, at once, the stretch in which two versions differ."""
    if old != new:
        end = len(new) - (_alike(old[: len(new)][::-1], new[::-1]) if len(old) >= len(new) else 0)
        changes.write(descriptor, new[(start := _alike(old, new)) : end], start)


def _alike(one: bytes, other: bytes) -> int:
    """How many bytes they start with in common."""
    size = min(len(one), len(other))
    differences = int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])
    return size - (differences.bit_length() + 7) // 8

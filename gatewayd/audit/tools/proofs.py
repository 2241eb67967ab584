"""What is handed to others: a log's signed head, and proof that one record is under it."""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import msgspec

from gatewayd.audit.durable import sync
from gatewayd.audit.hand_overs import HandOvers
from gatewayd.audit.notes import Checkpoint, Verifier, parse_notes
from gatewayd.audit.segment import Segment, segments_in
from gatewayd.audit.tools import damage
from gatewayd.audit.tools.folders import logs_in
from gatewayd.audit.tree import Tree, includes, inclusion_path
from gatewayd.errors import SetupError


class Proof(msgspec.Struct, omit_defaults=True):
    record: str
    """The record's line, which is the leaf."""
    index: int
    path: list[bytes]
    """RFC 6962's audit path, from the leaf up."""
    checkpoint: str
    hand_overs: list[str] = []
    """The notes that lead from earlier keys to the checkpoint's."""

    def check(self, keys: Sequence[str]) -> Checkpoint:
        """Raises ValueError."""
        (note,) = parse_notes(self.checkpoint)
        if not any(Verifier.parse(key).opens(note) for key in HandOvers(self.hand_overs).onward(*keys)):
            raise ValueError("its checkpoint is not signed by the given key")
        head = Checkpoint.parse(note.text)
        if not includes(head.root, head.size, self.index, self.record.encode(), self.path):
            raise ValueError("the record is not under its checkpoint")
        return head


def latest(folder: Path, log: str | None) -> list[Segment]:
    """The last signed segment of each log, or of the one named. It is checked, and on disk."""
    found = []
    for paths in logs_in(folder).values():
        segment = next((segment for segment in map(Segment, reversed(paths)) if segment.head), None)
        if segment and (log is None or log == (segment.header.log if segment.header else segment.path.parent.name)):
            damage.check(segment)
            sync(segment.path)  # The writer's own flush may still be under way.
            found.append(segment)
    if not found:
        raise SetupError(f"there is no log {log} in {folder}" if log else f"nothing in {folder} is signed yet")
    return found


def prove(last: Segment, seq: int) -> Proof:
    """For a record of the log that ends in `last`, against its latest head."""
    assert last.header and last.head
    paths = [path for path in segments_in(last.path.parent) if int(path.stem) <= last.header.first]
    earlier = [path for path in paths if int(path.stem) <= seq]
    if not earlier or seq >= last.head.size:
        raise SetupError(f"log {last.header.log} has records {int(paths[0].stem)} to {last.head.size - 1}, not {seq}")
    home, later = last if earlier[-1] == last.path else Segment(earlier[-1]), paths[len(earlier) :]
    header = damage.check(home).header
    rest = chain.from_iterable((last if path == last.path else Segment(path)).records() for path in later)
    lines, tree = chain(home.records(), rest), Tree(header.first, header.edge)
    tree.extend(islice(lines, seq - header.first))
    record = next(lines, b"").decode(errors="replace")
    notes = list(HandOvers.beside(last.path.parent).notes.values())
    proof = Proof(record, seq, inclusion_path(tree, lines, last.head.size), last.header.checkpoint(last.head), notes)
    try:
        proof.check([last.header.key])
    except ValueError:
        raise SetupError(f"log {header.log} is damaged; `gatewayd audit verify` says where") from None
    return proof

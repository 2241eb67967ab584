"""The signed trace that pruning leaves in a log's folder.

It is `pruned.note`. A full disk has no room for that until segments are gone, and no segment may go before there is a
trace. So the note is first spelled out in the name of an empty file, which takes no space.
"""

import re
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gatewayd.audit.durable import create_file, sync
from gatewayd.audit.notes import NAME, Signer, Verifier, b64, parse_notes
from gatewayd.audit.segment import Damage

FILE = "pruned.note"


class Pruned(NamedTuple):
    """The records before number `size`, whose tree had this root, were removed on purpose at `time`."""

    log: str
    size: int
    root: bytes
    time: str
    newest: str = ""
    """The time of the newest of them. Notes of version 0.1.0 lack it."""

    def text(self) -> str:
        lines = f"{NAME}/{self.log} pruned", self.size, b64(self.root), self.time, self.newest
        return "".join(f"{line}\n" for line in lines if line != "")


@contextmanager
def leaving_trace(folder: Path, pruned: Pruned, signer: Signer) -> Iterator[None]:
    """Around the removal of segments. The log verifies wherever this is interrupted."""
    packed = urlsafe_b64encode(pruned.root + signer.sign(pruned.text())).decode()
    (folder / f"{pruned.size}+{pruned.time}+{pruned.newest}+{packed}.pruning").touch(0o600)
    sync(folder)
    yield
    with suppress(OSError):  # Something else took the room that was freed. The name serves until next time.
        create_file(folder / FILE, signer.note(pruned.text()).encode(), replace=True, shared=True)
        for path in folder.glob("*.pruning"):
            path.unlink()


def read_trace(folder: Path, log: str, keys: Iterable[str]) -> Pruned | None:
    """The furthest pruning of a log. Raises `Damage` unless one of these keys signed it."""
    traces = []
    # In this order, because a name goes only once the note is there.
    for path in (*folder.glob("*.pruning"), *folder.glob(FILE)):
        try:
            traces.append((*(_from_note if path.name == FILE else _from_name)(path, log), path))
        except (ValueError, OSError):
            raise Damage(path, 1, "not a note of pruning") from None
    if not traces:
        return None
    pruned, signature, path = max(traces)
    if not any(Verifier.parse(key).signed(pruned.text(), signature) for key in keys):
        raise Damage(path, 1, "not a note of pruning signed by this log's key")
    return pruned


def _from_note(path: Path, log: str) -> tuple[Pruned, bytes]:
    (note,) = parse_notes(path.read_text("utf-8"))
    if not (found := re.fullmatch(rf"{NAME}/{log} pruned\n(\d+)\n(\S+)\n(\S+)\n(?:(\S+)\n)?", note.text)):
        raise ValueError
    return Pruned(log, int(found[1]), b64decode(found[2]), found[3], found[4] or ""), note.signatures[0][4:]


def _from_name(path: Path, log: str) -> tuple[Pruned, bytes]:
    size, time, newest, packed = path.stem.split("+")
    unpacked = urlsafe_b64decode(packed)
    return Pruned(log, int(size), unpacked[:32], time, newest), unpacked[32:]

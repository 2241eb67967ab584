"""What each page of a file should hold. A digest of the whole cannot follow writes in scattered places."""

from gatewayd import limits
from gatewayd.errors import Changed
from gatewayd.fs.node import Node

_PAGE = 16 * limits.KIB


class Pages:
    """A page that was never written holds zeros, so a hole costs nothing."""

    def __init__(self) -> None:
        self._hashes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._hashes)

    def note(self, start: int, data: bytes) -> None:
        """`start` is that of a page."""
        self._hashes.update(_hashes(start, data))

    def around(self, node: Node, start: int, end: int) -> tuple[int, bytes]:
        """The whole pages of this range, and where they start. Raises `Changed` if someone else has written there."""
        first = start - start % _PAGE
        data = node.read_some(first, end + -end % _PAGE - first)
        if any(self._hashes.get(at, hash(b"")) != found for at, found in _hashes(first, data).items()):
            raise Changed
        return first, data

    def forget_from(self, start: int) -> None:
        self._hashes = {at: known for at, known in self._hashes.items() if at < start}


def _hashes(start: int, data: bytes) -> dict[int, int]:
    return {start + at: hash(data[at : at + _PAGE].rstrip(b"\0")) for at in range(0, len(data), _PAGE)}

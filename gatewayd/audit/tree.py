"""The Merkle tree of RFC 6962, kept as its right edge only."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256


def leaf_hash(line: bytes) -> bytes:
    return sha256(b"\0" + line).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Tree:
    """`edge` has the roots of the complete subtrees that make up the tree, largest first."""

    __slots__ = ("edge", "size")

    def __init__(self, size: int = 0, edge: Sequence[bytes] = ()) -> None:
        if size < 0 or size.bit_count() != len(edge):
            raise ValueError("the edge does not fit the size")
        self.size = size
        self.edge = list(edge)

    def copy(self) -> "Tree":
        return Tree(self.size, self.edge)

    def extend(self, lines: Iterable[bytes]) -> None:
        edge, size = self.edge, self.size
        for line in lines:
            # `leaf_hash` and `_node`, written out: a call for each would double the time of a verification.
            node = sha256(b"\0" + line).digest()
            size += 1
            carry = size
            while not carry & 1:
                node = sha256(b"\1" + edge.pop() + node).digest()
                carry >>= 1
            edge.append(node)
        self.size = size

    def root(self) -> bytes:
        if not self.edge:
            return sha256().digest()
        root = self.edge[-1]
        for left in self.edge[-2::-1]:
            root = _node(left, root)
        return root


def _siblings(index: int, size: int) -> Iterator[int]:
    """From a leaf upwards: 0 for a sibling on the left, or the number of leaves under one on the right."""
    end = index + 1
    for level in range(size.bit_length()):
        if index >> level & 1:
            yield 0
        elif end < size:
            yield min(1 << level, size - end)
            end += 1 << level


def inclusion_path(before: Tree, after: Iterator[bytes], size: int) -> list[bytes]:
    """The audit path of the leaf that follows the tree `before`, given the lines `after` that leaf."""
    path = []
    left = before.edge.copy()
    for leaves in _siblings(before.size, size):
        right = Tree()
        right.extend(next(after, b"") for _ in range(leaves))
        path.append(right.root() if leaves else left.pop())
    return path


def includes(root: bytes, size: int, index: int, line: bytes, path: Sequence[bytes]) -> bool:
    if not 0 <= index < size or len(siblings := list(_siblings(index, size))) != len(path):
        return False
    node = leaf_hash(line)
    for on_right, sibling in zip(siblings, path, strict=True):
        node = _node(node, sibling) if on_right else _node(sibling, node)
    return node == root

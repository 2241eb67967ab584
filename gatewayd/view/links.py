"""Which hard links the sandbox made itself, and are therefore ordinary. It is kept across runs."""

from pathlib import Path

from gatewayd import limits
from gatewayd.audit.durable import create_file
from gatewayd.fs import changes
from gatewayd.fs.node import Node


class OwnLinks:
    """The file has a line for each change: an inode's number, its birth, and how many links are accounted for."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._counts: dict[tuple[int, int], int] = {}
        lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
        for fields in map(bytes.split, lines):
            if len(fields) == 3 and all(map(bytes.isdigit, fields)):
                self._set((int(fields[0]), int(fields[1])), int(fields[2]))
        if len(lines) > 2 * len(self._counts):
            kept = b"".join(b"%d %d %d\n" % (*key, count) for key, count in self._counts.items())
            create_file(file, kept, replace=True)

    def foreign(self, node: Node) -> bool:
        """Whether the file has a name that someone else gave it."""
        if node.stat.st_nlink <= 1 or node.is_folder:
            return False
        return not self._counts or node.stat.st_nlink > self._counts.get(_key(node), 1)

    def note(self, node: Node, change: int) -> None:
        """The sandbox has added or removed a name of a file. `node` is as it was before."""
        if node.is_folder or (change < 0 and (node.stat.st_nlink <= 1 or not self._counts)):
            return
        key = _key(node)
        count = min(self._counts.get(key, 1), node.stat.st_nlink) + change
        self._set(key, count)
        if key[1]:  # Without a birth time, a later file with the same number would pass for this one.
            with self._file.open("ab") as file:
                file.write(b"%d %d %d\n" % (*key, count))

    def _set(self, key: tuple[int, int], count: int) -> None:
        self._counts.pop(key, None)
        if count > 1:
            self._counts[key] = count
        if len(self._counts) > limits.OWN_LINKS:
            del self._counts[next(iter(self._counts))]


def _key(node: Node) -> tuple[int, int]:
    return node.stat.st_ino, changes.birth(node)

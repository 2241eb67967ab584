"""Which hard links the sandbox made itself, and are therefore ordinary. It is kept across runs.

The names are only hints. A file counts as the sandbox's if as many of them lead to it now as it has links, and all
are allowed and treated alike. So no change outside can make a denied file pass for one.
"""

import os
from collections.abc import Callable
from pathlib import Path

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.audit.durable import create_file
from gatewayd.fs.node import Node
from gatewayd.fs.root import Root
from gatewayd.view.inodes import Side
from gatewayd.view.names import Ruling


def same_treatment(one: Grant, other: Grant) -> bool:
    return (one.content, one.dependency, one.max_file_bytes) == (other.content, other.dependency, other.max_file_bytes)


def admits_links(grant: Grant) -> bool:
    """Whether a file is served although someone else has given it another name."""
    return grant.hard_links or grant.shared_links


class OwnLinks:
    def __init__(self, file: Path, workspace: Root, ruling: Callable[[str], Ruling]) -> None:
        self._file, self._workspace, self._ruling = file, workspace, ruling
        self._names: dict[int, set[str]] = {}
        """By inode number, paths beneath the workspace."""
        self._count = 0
        entries = file.read_bytes().split(b"\0")[:-1] if file.exists() else []
        for number, _, rest in (entry.partition(b" ") for entry in entries):
            if number.isdigit():
                self._add(int(number), os.fsdecode(rest))
        if len(entries) > 2 * limits.OWN_LINKS:
            kept = (_entry(number, rest) for number, names in self._names.items() for rest in names)
            create_file(file, b"".join(kept), replace=True)

    def foreign(self, node: Node) -> bool:
        """Whether the file has several names, and one of them is not the sandbox's."""
        return node.stat.st_nlink > 1 and not node.is_folder and not self.accounts_for(node)

    def bar(self, node: Node, grant: Grant) -> bool:
        """Whether its other names keep the file from being served."""
        return not admits_links(grant) and self.foreign(node)

    def accounts_for(self, node: Node) -> bool:
        names, here = self._names.get(node.stat.st_ino, ()), self._ruling(node.path).grant
        found = 0
        for rest in names if here and len(names) >= node.stat.st_nlink else ():
            if other := self._workspace.exactly(rest):
                with other:
                    side, there, _ = self._ruling(other.path)
                    if side is Side.REAL and here and there and same_treatment(here, there):
                        found += os.path.samestat(other.stat, node.stat)
        return found >= node.stat.st_nlink

    def linked(self, number: int, *names: str) -> None:
        if new := [rest for rest in names if self._add(number, rest)]:
            with self._file.open("ab") as file:
                file.write(b"".join(_entry(number, rest) for rest in new))

    def moved(self, number: int, rest: str) -> None:
        if number in self._names:
            self.linked(number, rest)

    def _add(self, number: int, rest: str) -> bool:
        names = self._names.setdefault(number, set())
        if rest in names:
            return False
        names.add(rest)
        self._count += 1
        while self._count > limits.OWN_LINKS:
            self._count -= len(self._names.pop(next(iter(self._names))))
        return True


def _entry(number: int, rest: str) -> bytes:
    return b"%d %b\0" % (number, os.fsencode(rest))

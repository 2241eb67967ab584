"""Whether something would be more readable under another name (promise 8). Each check raises `Refused` if so."""

import os
from collections.abc import Iterator
from stat import S_ISREG

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.known_values import UNSEARCHED
from gatewayd.fs.node import Node
from gatewayd.fs.paths import beneath, join
from gatewayd.view.inodes import Inode, Side
from gatewayd.view.links import admits_links, same_treatment
from gatewayd.view.tree import Tree, refusal
from gatewayd.view.versions import Versions

_MORE_READABLE = refusal("sandbox.move", "Something would be more readable there, or would be denied or protected.")
_BETWEEN_PAUSES = 200


class Readability:
    def __init__(self, tree: Tree, versions: Versions) -> None:
        self._tree, self._versions = tree, versions

    def check_file(self, node: Node, old: Grant, new: Grant) -> None:
        size = node.stat.st_size
        if node.stat.st_nlink > 1:
            if self._tree.links.foreign(node):
                if admits_links(new) > admits_links(old):
                    raise _MORE_READABLE
            elif not same_treatment(old, new):
                raise _MORE_READABLE  # Its other names would go on showing whatever is saved under this one.
        if same_treatment(old, new):
            return
        if min(size, new.max_file_bytes) > old.max_file_bytes and not self._versions.is_new(node.stat):
            raise _MORE_READABLE
        if not (before := self._versions.before_change(node, old)).spans:
            return
        # Past a cap, what gives a value away may no longer be scanned.
        if size > new.max_file_bytes:
            raise _MORE_READABLE
        after = self._versions.scanned(node, new)
        if after.readable and not (before.readable and {s[:2] for s in before.spans} <= {s[:2] for s in after.spans}):
            raise _MORE_READABLE

    def check_folder(self, folder: Node, new_parent: Inode, new_path: str) -> None:
        """Call it while changes are frozen."""
        names, policy = self._tree.names, self._tree.asker.policy
        if names.carries_a_link(folder.path):
            raise _MORE_READABLE
        for parent, entry in self._beneath(folder):
            path = join(parent.path, entry.name)
            there = new_path + path[len(folder.path) :]
            old, new = names.ruling(path), names.ruling(there)
            if old.side is not new.side or old.side is Side.PROTECTED or len(os.fsencode(there)) >= limits.PATH_BYTES:
                raise _MORE_READABLE
            if not (old.grant and new.grant):
                # If its values were no longer known, they would show wherever they recur.
                if policy.holds_values(path) and not self._would_be_found(there, new_parent):
                    raise _MORE_READABLE
                continue
            self._tree.links.moved(entry.inode(), beneath(policy.roots.workspace, there) or "")
            if entry.is_symlink():
                if names.anchors_a_rule(path) or names.anchors_a_rule(there):
                    raise _MORE_READABLE
            elif same_treatment(old.grant, new.grant) and admits_links(old.grant) == admits_links(new.grant):
                continue
            elif node := parent.child(entry.name):
                with node:
                    if S_ISREG(node.stat.st_mode):
                        self.check_file(node, old.grant, new.grant)

    def _would_be_found(self, path: str, parent: Inode | None) -> bool:
        """Whether the next run would learn the values of a file at `path`, which is somewhere beneath `parent`."""
        while parent:
            with self._tree.pin(parent) as folder:
                if not searchable(folder.stat.st_mode):
                    return False
            parent = parent.parent
        policy = self._tree.asker.policy
        return bool(policy.holds_values(path)) and UNSEARCHED.isdisjoint(policy.roots.shown(path).split("/"))

    def check_closing(self, folder: Node) -> None:
        """A folder that we could no longer search would hide its env files from the next run, and so their values."""
        policy = self._tree.asker.policy
        holding = (policy.holds_values(join(parent.path, entry.name)) for parent, entry in self._beneath(folder))
        if self._tree.names.carries_a_link(folder.path) or any(holding):
            raise _MORE_READABLE

    def _beneath(self, top: Node) -> Iterator[tuple[Node, os.DirEntry[str]]]:
        """Every real entry, denied or not, but for what `.git` and `__pycache__` hold."""
        ahead, count = [(top, _entries(top))], 0
        try:
            while ahead:
                folder, entries = ahead[-1]
                if (entry := next(entries, None)) is None:
                    if ahead.pop()[0] is not top:
                        folder.close()
                    continue
                if not (count := count + 1) % _BETWEEN_PAUSES:
                    with self._tree.turns.aside():
                        os.sched_yield()
                yield folder, entry
                if entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "__pycache__"):
                    if len(ahead) > limits.FOLDER_DEPTH:
                        raise _MORE_READABLE
                    if inner := folder.child(entry.name):
                        ahead.append((inner, iter(())))
                        ahead[-1] = inner, _entries(inner) if inner.is_folder else iter(())
        finally:
            for folder, _ in ahead[1:]:
                folder.close()


def searchable(mode: int) -> bool:
    return mode & 0o500 == 0o500


def _entries(folder: Node) -> Iterator[os.DirEntry[str]]:
    folder.stat_of(".")  # In a folder that may be listed but not entered, everything would seem to be gone.
    return iter(list(folder.entries()))

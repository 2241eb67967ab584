"""Which side a name lives on, and what a folder therefore holds (promise 8).

This is the only way from a request's name to a file. A real entry is found only if `authorize` allows its path.
"""

import errno
import json
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from stat import S_IFDIR, S_ISDIR, S_ISLNK
from typing import NamedTuple, Self

from gatewayd import limits
from gatewayd.access.asker import Asker
from gatewayd.access.authorize import Action, Grant, authorize
from gatewayd.access.target import Target
from gatewayd.access.walk import Walk
from gatewayd.audit.durable import create_file
from gatewayd.errors import Changed, Refused
from gatewayd.fs import changes
from gatewayd.fs.links import links_at
from gatewayd.fs.node import Node
from gatewayd.fs.paths import beneath, join
from gatewayd.policy import globs
from gatewayd.policy.load import files_of
from gatewayd.policy.match import Folders
from gatewayd.view.inodes import Inode, Side, Top, identity, stale

ALWAYS_OWN = frozenset((".git", "__pycache__"))
"""Git's files hold every denied blob, and run outside. Bytecode would carry values in, and stand-ins out."""


class Ruling(NamedTuple):
    side: Side
    grant: Grant | None = None
    refusal: Refused | None = None


_OWN = Ruling(Side.OWN)


class Names:
    """The rules on names under one policy. `hidden` are paths that are absent whatever it says."""

    def __init__(self, asker: Asker, hidden: Sequence[str]) -> None:
        self.asker = asker
        policy = asker.policy
        self._hidden = Folders([*hidden, *map(os.path.realpath, files_of(policy.layers))])
        spec, roots = policy.spec, policy.roots
        patterns = [*(deny.path for deny in spec.deny), *spec.secrets.values_from, *spec.sandbox.protect]
        anchored = [s for p in (*patterns, *spec.limits.max_file_bytes_for) for s in globs.spellings(p)]
        literals = [globs.split_literal(s.lstrip("~").removeprefix("./"))[0] for s in anchored if not globs.floats(s)]
        self._anchors = [each for literal in literals for each in (roots.workspace + literal, roots.respell(literal))]

    def ruling(self, path: str) -> Ruling:
        if not ALWAYS_OWN.isdisjoint(path.removeprefix(self.asker.policy.roots.workspace).casefold().split("/")):
            return _OWN
        try:
            return _OWN if self._hidden.covers(path) else Ruling(Side.REAL, self._allowed(Action.WRITE, path))
        except Refused:
            try:
                grant = self._allowed(Action.READ, path)
            except Refused as refusal:
                return Ruling(Side.OWN, refusal=refusal)
            return Ruling(Side.REAL if grant.host else Side.PROTECTED, grant)

    def _allowed(self, action: Action, path: str) -> Grant:
        return authorize(self.asker, action, (path,), path)

    def anchors_a_rule(self, path: str) -> bool:
        """Whether a rule names a path through this one, so that a link here would decide what the rule covers."""
        return any(map(Folders([path]).covers, (*self._anchors, *self.asker.obeyed)))

    def obey_target(self, link: str) -> None:
        """What a protected link leads to is obeyed just as much."""
        target = os.path.realpath(link)
        if beneath(self.asker.policy.roots.workspace, target) and target not in self.asker.obeyed:
            self.asker.obeyed = [*self.asker.obeyed, target]

    def obey_links(self, git_dirs: Sequence[str]) -> None:
        """For git's hooks and the protected names at the top. Deeper ones are met when they are looked up."""
        workspace = self.asker.policy.roots.workspace
        tops = [
            path for name in os.listdir(workspace) if self.ruling(path := join(workspace, name)).side is Side.PROTECTED
        ]
        for top in (*tops, *self.asker.obeyed, *(join(folder, "hooks") for folder in git_dirs)):
            for link in links_at(top):
                self.obey_target(link)

    def shows_something(self, folder: Node) -> bool:
        """Whether a denied folder holds anything that is allowed. Closes `folder`."""
        policy = self.asker.policy
        top = Target(self.asker, folder.path, folder, Grant(policy.verdict(folder.path)), (folder.path,))
        with suppress(Refused, Changed), top, closing(Walk(self.asker, top, ignored=True).visits()) as visits:
            return any(self.ruling(join(visit.folder.path, visit.entry.name)).grant for visit in visits)
        return False


class Removals:
    """The protected names that the sandbox has removed: for it alone, and across runs."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.paths: set[str] = set(json.loads(file.read_bytes())) if file.exists() else set()

    def add(self, rest: str) -> None:
        self.paths = {each for each in self.paths if beneath(rest, each) is None} | {rest}
        create_file(self._file, json.dumps(sorted(self.paths)).encode(), replace=True)


class Entry(NamedTuple):
    side: Side
    real: bool
    """Whether it is in the workspace now, rather than in the private folder."""
    stat: os.stat_result
    grant: Grant | None


class Folder:
    """A folder of the view, for the length of one request: its real side and its private one. Use it in a `with`."""

    def __init__(self, inode: Inode, names: Names, removals: Removals) -> None:
        if inode.children is None:
            raise NotADirectoryError(errno.ENOTDIR, inode.name)
        self.inode, self._names, self._removals = inode, names, removals
        self.path = inode.path
        self.real = pin(inode) if inode.real else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in (self.real, vars(self).get("own")):
            if node:
                node.close()

    @cached_property
    def own(self) -> Node | None:
        node = self.inode.top.own.exactly(self.inode.rest) if self.inode.top.own else None
        if node and not node.is_folder:
            node.close()
            return None
        return node

    def rest(self, name: str) -> str:
        return f"{self.inode.rest}/{name}" if self.inode.rest else name

    def ruling(self, name: str) -> Ruling:
        if len(path := join(self.path, name)) >= limits.PATH_BYTES // 4 and len(os.fsencode(path)) >= limits.PATH_BYTES:
            raise OSError(errno.ENAMETOOLONG, name)
        return self._names.ruling(path) if self.real else _OWN

    def find(self, name: str, ruling: Ruling) -> Entry | None:
        side, grant, refusal = ruling
        if side is Side.REAL:
            assert self.real
            return (stat := self.real.stat_of(name)) and Entry(side, True, stat, grant)
        own = self.own.stat_of(name) if self.own else None
        real = self.real.stat_of(name) if self.real and (grant or refusal) else None
        if real and side is Side.PROTECTED and self.rest(name) not in self._removals.paths:
            if S_ISLNK(real.st_mode):
                self._names.obey_target(join(self.path, name))
            if not own or (S_ISDIR(own.st_mode) and S_ISDIR(real.st_mode)):
                return Entry(side, True, real, grant)
        elif real and refusal and S_ISDIR(real.st_mode) and self._is_passage(name):
            return Entry(Side.PASSAGE, True, real, None)
        return own and Entry(side, False, own, None)

    def _is_passage(self, name: str) -> bool:
        assert self.real
        sealed = self._names.asker.policy.seals(join(self.path, name))
        return not sealed and (folder := self.real.child(name)) is not None and self._names.shows_something(folder)

    def candidates(self) -> set[str]:
        """Every name that `find` might find."""
        return {entry.name for node in (self.real, self.own) if node for entry in node.entries()}

    def side(self, *, real: bool) -> Node:
        """Where entries of that kind go."""
        if real:
            assert self.real
            return self.real
        if not self.own:
            self.own = own_folder(self.inode.top, self.inode.rest)
        return self.own


def own_folder(top: Top, rest: str) -> Node:
    """A folder in the private one, made if need be."""
    if top.own is None or (folder := top.own.exactly("")) is None:
        raise OSError(errno.EROFS, "this view is read-only")
    for name in filter(None, rest.split("/")):
        with folder as parent:
            folder = parent.child(name) or changes.make(parent, name, S_IFDIR | 0o755)
        if not folder.is_folder:
            folder.close()
            raise NotADirectoryError(errno.ENOTDIR, name)
    return folder


def pin(inode: Inode) -> Node:
    """The very file that the kernel was told of."""
    root = inode.top.root if inode.real else inode.top.own
    node = root.exactly(inode.rest) if root and inode.named else None
    if node is None:
        raise stale()
    if inode.parent and identity(node.stat) != inode.identity:
        node.close()
        raise stale()
    return node

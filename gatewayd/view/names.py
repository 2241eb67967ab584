"""Which side a name lives on, and what a folder therefore holds (promise 8).

This is the only way from a request's name to a file. A real entry is found only if `authorize` allows its path.
"""

import errno
import json
import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from stat import S_IFDIR, S_ISDIR, S_ISLNK
from typing import NamedTuple, Self

from gatewayd import limits
from gatewayd.access.asker import Asker
from gatewayd.access.authorize import ONLY_READ, Action, Grant, authorize
from gatewayd.access.target import Target
from gatewayd.access.walk import Walk
from gatewayd.audit.durable import create_file
from gatewayd.errors import Changed, Refused
from gatewayd.fs import changes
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
_REMEMBERED = 30_000


class Names:
    """The rules on names under one policy. `hidden` are paths that are absent whatever it says."""

    def __init__(self, asker: Asker, hidden: Sequence[str]) -> None:
        self.asker = asker
        self._rulings: dict[str, Ruling] = {}
        self._passages: dict[str, tuple[float, bool]] = {}
        policy = asker.policy
        self._hidden = Folders([*hidden, *map(os.path.realpath, files_of(policy.layers))])
        spec, roots = policy.spec, policy.roots
        patterns = [*(deny.path for deny in spec.deny), *spec.secrets.values_from, *spec.sandbox.protect]
        anchored = [s for p in (*patterns, *spec.limits.max_file_bytes_for) for s in globs.spellings(p)]
        literals = [globs.split_literal(s.lstrip("~").removeprefix("./"))[0] for s in anchored if not globs.floats(s)]
        self._anchors = [each for literal in literals for each in (roots.workspace + literal, roots.respell(literal))]
        self._through_links: set[str] = set()
        """Every spelling of the paths that rules reach by way of a link."""
        self._obeyed_links: set[str] = set()
        for path in self._anchors:
            self._follow(path)
        for link in sorted(asker.shared.known(policy).ruled_links):
            self.obey_target(link)

    def _follow(self, path: str) -> None:
        roots = self.asker.policy.roots
        if (rest := beneath(roots.workspace, path)) is not None:
            # With one more name, so that a link at the end is followed too.
            with closing(
                self.asker.shared.root(roots.workspace).resolve(f"{rest}/x".lstrip("/"), roots.respell)
            ) as end:
                self._through_links |= {each.removesuffix("/x") for each in (*end.trail, end.path) if end.trail}

    def ruling(self, path: str) -> Ruling:
        if (ruling := self._rulings.get(path)) is None:
            ruling = self._rule(path)
            if not self.asker.policy.plugins:  # They may change their minds.
                if len(self._rulings) >= _REMEMBERED:
                    self._rulings.clear()
                self._rulings[path] = ruling
        return ruling

    def _rule(self, path: str) -> Ruling:
        names = path.removeprefix(self.asker.policy.roots.workspace).casefold().split("/")
        if not ALWAYS_OWN.isdisjoint(names) or names[-1].startswith(changes.TEMPORARY) or self._hidden.covers(path):
            return _OWN
        try:
            try:
                return Ruling(Side.REAL, authorize(self.asker, Action.WRITE, (path,), path))
            except Refused as refusal:
                if refusal.rule not in ONLY_READ:
                    raise
            grant = authorize(self.asker, Action.READ, (path,), path)
        except Refused as refusal:
            return Ruling(Side.OWN, refusal=Refused(refusal.reason, "", refusal.rule))
        return Ruling(Side.REAL if grant.host else Side.PROTECTED, grant)

    def anchors_a_rule(self, path: str, *, or_is_named: bool = True) -> bool:
        """Whether a rule names a path through this one, so that a link here would decide what the rule covers."""
        anchors = (*self._anchors, *self._through_links, *self.asker.obeyed)
        return any(map(Folders([path]).covers, (each for each in anchors if or_is_named or each != path)))

    def carries_a_link(self, folder: str) -> bool:
        """Whether a rule finds its file by way of a link that leads from, or into, this folder."""
        return bool(self._through_links) and any(map(Folders([folder]).covers, self._through_links))

    def obey(self, paths: Sequence[str]) -> None:
        """Count these among the built-in protected names."""
        if new := [path for path in paths if path not in self.asker.obeyed]:
            self.asker.obeyed = [*self.asker.obeyed, *new]
            self._rulings.clear()

    def obey_target(self, link: str) -> None:
        """What a protected link leads to is obeyed just as much, and what an env file's leads to gives known values."""
        if link not in self._obeyed_links:
            self._obeyed_links.add(link)
            self._follow(link)
            if beneath(self.asker.policy.roots.workspace, target := os.path.realpath(link)):
                self.obey([target])

    def shows_something(self, folder: Node) -> bool:
        """Whether a denied folder holds anything that is allowed. Closes `folder`."""
        started = time.monotonic()
        until, shows = self._passages.get(folder.path, (0.0, False))
        if started < until:
            folder.close()
        else:
            shows = self._walk_for_something(folder)
            # A long search holds up every other request, so it is not repeated soon.
            self._passages[folder.path] = started + 20 * (time.monotonic() - started), shows
        return shows

    def _walk_for_something(self, folder: Node) -> bool:
        if len(self._passages) >= _REMEMBERED:
            self._passages.clear()
        policy = self.asker.policy
        top = Target(self.asker, folder.path, folder, Grant(policy.verdict(folder.path)), (folder.path,))
        with suppress(Refused, Changed), top, closing(Walk(self.asker, top, ignored=True).visits()) as visits:
            return any(self.ruling(join(visit.folder.path, visit.entry.name)).grant for visit in visits)
        return False


class Removals:
    """The protected names that the sandbox has removed, for it alone and across runs: each with its ctime then."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._paths: dict[str, int] = json.loads(file.read_bytes()) if file.exists() else {}

    def hides(self, rest: str, stat: os.stat_result) -> bool:
        return self._paths.get(rest) == stat.st_ctime_ns

    def add(self, rest: str, stat: os.stat_result) -> None:
        self._paths[rest] = stat.st_ctime_ns
        create_file(self._file, json.dumps(self._paths).encode(), replace=True)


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
        self._own: list[Node | None] = []
        """Empty until it is needed."""
        self.real = pin(inode) if inode.real else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in (self.real, *self._own):
            if node:
                node.close()

    @property
    def own(self) -> Node | None:
        if not self._own:
            self._own.append(self.inode.top.own.exactly(self.inode.rest) if self.inode.top.own else None)
        return node if (node := self._own[0]) and node.is_folder else None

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
        if real and side is Side.PROTECTED and not self._removals.hides(self.inode.rest_of(name), real):
            if S_ISLNK(real.st_mode):
                self._names.obey_target(join(self.path, name))
            # Folders show both sides. Of two files, as anywhere, the one that was saved last counts.
            if not own or (S_ISDIR(real.st_mode) if S_ISDIR(own.st_mode) else real.st_mtime_ns > own.st_ctime_ns):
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
        if (own := self.own) is None:
            self._own.insert(0, own := own_folder(self.inode.top, self.inode.rest))
        return own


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

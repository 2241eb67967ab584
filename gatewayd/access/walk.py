"""Going through a folder under the policy. What is denied is not yielded, and no link is followed (promise 2)."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, TypeVar

from gatewayd import limits
from gatewayd.access.asker import Asker
from gatewayd.access.authorize import Action, Grant, authorize, forbidden
from gatewayd.access.ignores import Ignores
from gatewayd.access.target import Target, retry
from gatewayd.display import quoted
from gatewayd.errors import Changed, Reason, Refused, invalid
from gatewayd.fs.folders import batches
from gatewayd.fs.node import Absence, Node, Nowhere
from gatewayd.fs.paths import beneath, join, parse
from gatewayd.policy import globs

T = TypeVar("T")

_NOTED = 16
"""How many of the entries that were passed over are remembered."""


class Visit(NamedTuple):
    """An entry that the caller may see. It holds only until the walk goes on."""

    folder: Node
    entry: os.DirEntry[str]
    grant: Grant

    def with_target(self, asker: Asker, use: Callable[[Target], T]) -> T:
        def locate() -> Target:
            name = self.entry.name
            found = self.folder.child(name) or Nowhere(join(self.folder.path, name), Absence.MISSING, ())
            return Target(asker, self.grant.shown, found, self.grant, ())

        return retry(asker, self.grant.shown, locate, use)


@lru_cache(16)
def glob_filter(glob: str) -> Callable[[str], bool] | None:
    """Tests paths that start with a slash and are relative to the walked folder. A leading `!` turns it round."""
    if not glob:
        return None
    try:
        patterns = globs.GlobSet(
            [globs.regex(globs.anchored(each)) for each in globs.spellings(glob.removeprefix("!"))]
        )
    except ValueError as error:
        raise invalid(f"The glob {quoted(glob)} cannot be used: {error}.") from None
    return lambda path: bool(patterns.matches(f"w{path}")) != glob.startswith("!")


def _named_by(glob: str) -> tuple[list[str], str | None]:
    """What a glob spells out: the names with which every match starts, or else one name at any depth."""
    if not glob or glob.startswith("!"):
        return [], None
    patterns = globs.spellings(glob)
    if len(patterns) == 1 and globs.floats(patterns[0]):
        return [], patterns[0].removeprefix("**/").rstrip("/")
    starts = [globs.nfc(globs.split_literal(globs.anchored(each))[0]).split("/")[1:] for each in patterns]
    return [name for name in os.path.commonprefix(starts) if name], None  # noqa: RUF071


class _Level(NamedTuple):
    """How one folder is gone through."""

    depth: int
    ignores: Ignores | None
    """None where nothing is ignored, whatever an ignore file says."""
    visible: bool
    asked_for: bool
    after: list[str]
    """The names that lead from here to where an earlier walk stopped."""


class Walk:
    """Depth first and in order of name. Close the iterator if you leave it early."""

    on_withheld: Callable[[str, Refused], None] | None = None
    """For an operator's tools: told the path of each file, and of each folder (ending in `/`), that is left out."""

    revisits = False
    """Whether the entry `after` is itself visited again."""

    def __init__(
        self, asker: Asker, top: Target, *, glob: str = "", depth: int = 0, ignored: bool = False, after: str = ""
    ) -> None:
        """With `after`, a path as results show it, the walk takes up where it had come to that."""
        self._asker = asker
        self._top = top
        self._start = len(top.found.path.rstrip("/"))
        self._other_spellings = [spelling.rstrip("/") for spelling in top.spellings[:-1]]
        self._wanted = glob_filter(glob)
        self._named_path, self._named_anywhere = _named_by(glob)
        self._depth = depth
        self._ignored = ignored
        self._after = self._names_down_to(after) if after else []
        self.reached: str | None = None
        """The last visible entry that has been dealt with."""
        self.passed_over = 0
        """Visible folders that were too deep, unreadable or changing to go through whole."""
        self.left_ignored: list[str] = []
        """The first few visible entries that were left out because git ignores them."""
        self.links: list[str] = []
        """The first few visible links behind which there might be more of what is wanted."""

    def visits(self) -> Generator[Visit, None, None]:
        folder = self._top.existing(folder=True)
        ignores = None if self._ignored else self._ignores_above(folder)
        asked_for = folder.path != self._top.grant.root
        try:
            yield from self._folder(folder, _Level(1, ignores, True, asked_for, self._after))
        except PermissionError:
            raise forbidden(self._top.text) from None

    def _names_down_to(self, shown: str) -> list[str]:
        roots = self._asker.policy.roots
        path = roots.respell(os.path.join(roots.workspace, parse(shown)))
        if not (rest := beneath(self._top.found.path, path)):
            raise invalid(f"after must be a path beneath {quoted(self._top.text)}, as an earlier answer gave it.")
        return rest.split("/")

    def _ignores_above(self, folder: Node) -> Ignores | None:
        """None if the folder is itself ignored: whoever asks for it means to see into it."""
        path = self._top.grant.root or folder.path
        ignores = Ignores().with_file(self._asker, path, ".git/info/exclude")
        for name in filter(None, (beneath(path, folder.path) or "").split("/")):
            ignores, path = ignores.with_file(self._asker, path, ".gitignore"), join(path, name)
            if ignores.hide(path, is_folder=True):
                return None
        return ignores

    def _folder(self, folder: Node, level: _Level) -> Iterator[Visit]:
        self._asker.deadline.check()
        found = batches(folder, level.after[0] if level.after else "", self._asker.deadline)
        first, ignores = next(found), level.ignores
        if ignores is not None:
            partial = level.after or len(first) == limits.FOLDER_ENTRIES
            if partial or any(entry.name == ".gitignore" for entry in first):
                ignores = ignores.with_file(self._asker, folder.path, ".gitignore")
            if level.asked_for and ignores.hide_everything_in(folder.path):
                ignores = None
        return self._entries(folder, chain(first, chain.from_iterable(found)), level._replace(ignores=ignores))

    def _entries(self, folder: Node, found: Iterator[os.DirEntry[str]], level: _Level) -> Iterator[Visit]:
        depth, ignores, _, _, after = level
        prefix = folder.path.rstrip("/") + "/"
        wanted, start, check_time = self._wanted, self._start, self._asker.deadline.check
        hide = ignores.hide if ignores else None
        only = self._named_path[depth - 1] if depth <= len(self._named_path) else None
        for number, entry in enumerate(found):
            if not number % 64:
                check_time()
            if only and globs.nfc(entry.name) != only:
                continue
            name = entry.name
            path, is_folder = prefix + name, entry.is_dir(follow_symlinks=False)
            asked_for = bool(only) or name == self._named_anywhere
            if is_folder and name == ".git" and not (self._ignored or asked_for):
                continue
            shown = wanted is None or wanted(path[start:])
            hidden = bool(hide and hide(path, is_folder))
            if hidden and not asked_for:
                if shown or (is_folder and depth != self._depth):
                    self._note(self.left_ignored, path, is_folder)
                continue
            if entry.is_symlink() and (shown or only or "." not in name[1:]):
                self._note(self.links, path, is_folder)
            if not (shown or is_folder):
                continue
            try:
                grant, sealed = self._authorize(path), False
            except Refused as refusal:
                grant, sealed = None, self._seals(refusal, path, is_folder)
            resumed = bool(after) and name == after[0]
            if grant and (not resumed or (self.revisits and len(after) == 1)):
                if shown:
                    yield Visit(folder, entry, grant)
                self.reached = grant.shown
            if is_folder and depth != self._depth and not sealed:
                inner = _Level(depth + 1, None if hidden else ignores, bool(grant), asked_for, after[1:] * resumed)
                yield from self._enter(folder, name, inner)

    def _note(self, noted: list[str], path: str, is_folder: bool) -> None:
        if len(noted) < _NOTED:
            with suppress(Refused):
                noted.append(self._authorize(path).shown + "/" * is_folder)

    def _authorize(self, path: str) -> Grant:
        others = self._other_spellings and [spelling + path[self._start :] for spelling in self._other_spellings]
        return authorize(self._asker, Action.READ, [*others, path], path)

    def _seals(self, refusal: Refused, path: str, is_folder: bool) -> bool:
        """Whether nothing beneath is readable either: an exception may spare a file in a denied folder."""
        if refusal.reason not in (Reason.DENIED, Reason.OUTSIDE_WORKSPACE):
            raise refusal
        sealed = not is_folder or self._asker.policy.seals(path)
        if sealed and self.on_withheld:
            self.on_withheld(path + "/" * is_folder, refusal)
        return sealed

    def _enter(self, parent: Node, name: str, level: _Level) -> Iterator[Visit]:
        if (folder := parent.child(name)) is None:
            return
        try:
            if level.depth > limits.FOLDER_DEPTH or len(os.fsencode(folder.path)) + 256 >= limits.PATH_BYTES:
                self.passed_over += level.visible
            elif folder.is_folder:
                yield from self._folder(folder, level)
        except (Changed, PermissionError):
            self.passed_over += level.visible
        finally:
            folder.close()

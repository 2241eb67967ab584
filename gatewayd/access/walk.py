"""Going through a folder under the policy. What is denied is not yielded, and no link is followed (promise 2)."""

import os
from collections.abc import Callable, Generator, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

from gatewayd import limits
from gatewayd.access.asker import Asker
from gatewayd.access.authorize import Action, Grant, authorize, forbidden
from gatewayd.access.ignores import Ignores
from gatewayd.access.target import Target, retry
from gatewayd.display import quoted
from gatewayd.errors import Changed, Reason, Refused, invalid
from gatewayd.fs.folders import entries
from gatewayd.fs.node import Absence, Node, Nowhere
from gatewayd.fs.paths import beneath, join
from gatewayd.policy import globs

T = TypeVar("T")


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


class Walk:
    """Depth first and in order of name. Close the iterator if you leave it early."""

    on_withheld: Callable[[str, Refused], None] | None = None
    """For an operator's tools: told the path of each file, and of each folder (ending in `/`), that is left out."""

    def __init__(self, asker: Asker, top: Target, *, glob: str = "", depth: int = 0, ignored: bool = False) -> None:
        self._asker = asker
        self._top = top
        self._start = len(top.found.path.rstrip("/"))
        self._other_spellings = [spelling.rstrip("/") for spelling in top.spellings[:-1]]
        self._wanted = glob_filter(glob)
        self._depth = depth
        self._ignored = ignored
        self.passed_over = 0
        """Visible folders that were too deep, too full, unreadable or changing to go through whole."""

    def visits(self) -> Generator[Visit, None, None]:
        folder, ignores = self._top.existing(folder=True), Ignores()
        if not self._ignored and (root := self._top.grant.root):
            ignores = ignores.with_file(self._asker, root, ".git/info/exclude")
            for name in filter(None, (beneath(root, folder.path) or "").split("/")):
                ignores, root = ignores.with_file(self._asker, root, ".gitignore"), join(root, name)
        try:
            yield from self._folder(folder, ignores, 1, visible=True)
        except PermissionError:
            raise forbidden(self._top.text) from None

    def _folder(self, folder: Node, ignores: Ignores, depth: int, visible: bool) -> Iterator[Visit]:
        asker = self._asker
        asker.deadline.check()
        found, whole = entries(folder)
        self.passed_over += visible and not whole
        if not self._ignored and any(entry.name == ".gitignore" for entry in found):
            ignores = ignores.with_file(asker, folder.path, ".gitignore")
        prefix = folder.path.rstrip("/") + "/"
        wanted, start = self._wanted, self._start
        hide = ignores.hide if ignores else None
        for number, entry in enumerate(found):
            if not number % 64:
                asker.deadline.check()
            path = prefix + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            if (hide and hide(path, is_folder)) or (is_folder and entry.name == ".git" and not self._ignored):
                continue
            shown = wanted is None or wanted(path[start:])
            if not (shown or is_folder):
                continue
            grant, sealed = self._judge(path, is_folder)
            if shown and grant:
                yield Visit(folder, entry, grant)
            if is_folder and depth != self._depth and not sealed:
                yield from self._enter(folder, entry.name, ignores, depth + 1, visible=grant is not None)

    def _judge(self, path: str, is_folder: bool) -> tuple[Grant | None, bool]:
        """The grant, and whether nothing beneath is readable: an exception may spare a file in a denied folder."""
        spellings = [spelling + path[self._start :] for spelling in self._other_spellings]
        try:
            return authorize(self._asker, Action.READ, [*spellings, path], path), False
        except Refused as refusal:
            if refusal.reason not in (Reason.DENIED, Reason.OUTSIDE_WORKSPACE):
                raise
            sealed = not is_folder or self._asker.policy.seals(path)
            if sealed and self.on_withheld:
                self.on_withheld(path + "/" * is_folder, refusal)
            return None, sealed

    def _enter(self, parent: Node, name: str, ignores: Ignores, depth: int, visible: bool) -> Iterator[Visit]:
        if (folder := parent.child(name)) is None:
            return
        try:
            if depth > limits.FOLDER_DEPTH or len(os.fsencode(folder.path)) + 256 >= limits.PATH_BYTES:
                self.passed_over += visible
            elif folder.is_folder:
                yield from self._folder(folder, ignores, depth, visible)
        except (Changed, PermissionError):
            self.passed_over += visible
        finally:
            folder.close()

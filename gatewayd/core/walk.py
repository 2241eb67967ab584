"""Going through a folder under the policy. What is denied is not yielded, and no link is followed (promise 2)."""

import os
from collections.abc import Callable, Generator, Iterator
from functools import lru_cache

from gatewayd import limits
from gatewayd.core.access import Place, ask_plugins, forbidden
from gatewayd.core.call import Call
from gatewayd.core.ignores import Ignores
from gatewayd.display import quoted
from gatewayd.errors import Changed, Reason, Refused, invalid
from gatewayd.fs.folders import entries
from gatewayd.fs.node import Node
from gatewayd.fs.paths import beneath, join
from gatewayd.fs.resolve import child
from gatewayd.policy import globs
from gatewayd.policy.policy import Verdict

Visit = tuple[Node, os.DirEntry[str], Verdict, int]
"""The open folder, an entry of it, the entry's verdict and its cap."""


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

    def __init__(self, call: Call, top: Place, glob: str, depth: int, ignored: bool) -> None:
        self._call = call
        self._top = top
        self._start = len(top.found.path.rstrip("/"))
        self._wanted = glob_filter(glob)
        self._depth = depth
        self._ignored = ignored
        self.passed_over = 0
        """Visible folders that were too deep, too full, unreadable or changing to go through whole."""

    def visits(self, folder: Node) -> Generator[Visit, None, None]:
        ignores = Ignores()
        if not self._ignored and (root := self._top.verdict.root):
            ignores = ignores.with_file(self._call, root, ".git/info/exclude")
            for name in filter(None, (beneath(root, folder.path) or "").split("/")):
                ignores, root = ignores.with_file(self._call, root, ".gitignore"), join(root, name)
        try:
            yield from self._folder(folder, ignores, 1, visible=True)
        except PermissionError:
            raise forbidden(self._top.text) from None

    def _folder(self, folder: Node, ignores: Ignores, depth: int, visible: bool) -> Iterator[Visit]:
        call = self._call
        call.deadline.check()
        found, whole = entries(folder)
        self.passed_over += visible and not whole
        if not self._ignored and any(entry.name == ".gitignore" for entry in found):
            ignores = ignores.with_file(call, folder.path, ".gitignore")
        prefix = folder.path.rstrip("/") + "/"
        judge, wanted, start = call.policy.verdict, self._wanted, self._start
        plain = not (self._top.spellings or call.policy.plugins)
        hide = ignores.hide if ignores else None
        for number, entry in enumerate(found):
            if not number % 64:
                call.deadline.check()
            path = prefix + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            if (hide and hide(path, is_folder)) or (is_folder and entry.name == ".git" and not self._ignored):
                continue
            shown = wanted is None or wanted(path[start:])
            if not (shown or is_folder):
                continue
            verdict = judge(path)
            cap = None if verdict.denied_by or not verdict.root else verdict.max_file_bytes
            if cap is not None and not plain:
                cap = self._narrowed(path, verdict)
            if shown and cap is not None:
                yield folder, entry, verdict, cap
            # An exception may leave something readable inside a denied folder.
            if is_folder and depth != self._depth and not (verdict.denied_by and call.policy.seals(path)):
                yield from self._enter(folder, entry.name, ignores, depth + 1, visible=cap is not None)

    def _enter(self, parent: Node, name: str, ignores: Ignores, depth: int, visible: bool) -> Iterator[Visit]:
        if (folder := child(parent, name)) is None:
            return
        try:
            if depth > limits.FOLDER_DEPTH or len(folder.path.encode()) + 256 >= limits.PATH_BYTES:
                self.passed_over += visible
            elif folder.is_folder:
                yield from self._folder(folder, ignores, depth, visible)
        except (Changed, PermissionError):
            self.passed_over += visible
        finally:
            folder.close()

    def _narrowed(self, path: str, verdict: Verdict) -> int | None:
        """The cap once the folder's other spellings and the plug-ins are heard, or None if one of them denies."""
        spellings = [spelling + path[self._start :] for spelling in self._top.spellings]
        others = [self._call.policy.verdict(spelling) for spelling in spellings]
        if any(other.denied_by for other in others):
            return None
        try:
            cap = ask_plugins(self._call, path, spellings[0] if spellings else path, path, verdict)
        except Refused as refusal:
            if refusal.reason is not Reason.DENIED:
                raise
            return None
        return min([cap, *(other.max_file_bytes for other in others)])

"""From a path as typed to a file that may be read (promises 1 and 2).

The name is judged before the disk is touched, and every other spelling before anything is said about
what was found. So a refusal for a denied or outside path does not depend on whether the file exists.
"""

import os
from collections.abc import Callable, Sequence
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import Self, TypeVar

from msgspec import Struct

from gatewayd import limits
from gatewayd.access.asker import Asker, Attempt
from gatewayd.access.authorize import Action, Grant, authorize, by_rules, forbidden, outside
from gatewayd.access.content import Content
from gatewayd.display import quoted
from gatewayd.errors import Changed, Reason, Refused, invalid
from gatewayd.fs.folders import look_alikes
from gatewayd.fs.node import Absence, Node, Nowhere
from gatewayd.fs.paths import beneath, collapse, join, parse
from gatewayd.text.decode import UTF8, Encoding

T = TypeVar("T")

ATTEMPTS = 4


class Target(Struct, eq=False):
    """What a path led to, with every guard's consent. Use it in a `with`, and release nothing before that ends.

    Leaving the block confirms that the file is still where it was judged to be, and raises `Changed` if not.
    """

    _asker: Asker
    text: str
    found: Node | Nowhere
    grant: Grant
    spellings: Sequence[str]
    _content: Content | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if isinstance(error, Changed) and self._content:
                self._content.distrust()
            # A refusal such as `binary` tells of the file too.
            elif isinstance(self.found, Node) and (error is None or isinstance(error, Refused)):
                now = self.found.confirm()
                if self._content and error is None:
                    self._content.confirm(now)
        finally:
            self.found.close()

    def note(self, attempt: Attempt) -> None:
        attempt.resolved_path, attempt.rule = self.found.path, self.grant.allowed_by
        attempt.host = self.grant.host or None
        if isinstance(self.found, Node):
            attempt.device, attempt.inode = self.found.stat.st_dev, self.found.stat.st_ino

    def admit(self, *, folder: bool = False, advise: bool = True) -> Node | None:
        """The regular file (or the folder, if that will do), or None if nothing is there."""
        found, text = self.found, self.text
        if isinstance(found, Nowhere):
            if found.why is Absence.LOOP:
                raise Refused(Reason.SYMLINK, f"{quoted(text)} leads through a loop of symbolic links.")
            if found.why is Absence.FORBIDDEN:
                raise forbidden(text)
            return None
        mode = found.stat.st_mode
        if S_ISREG(mode):
            if found.stat.st_nlink > 1 and not self.grant.hard_links:
                raise Refused(
                    Reason.HARD_LINK,
                    f"{quoted(text)} has several hard links, so it could be a secret under another name. "
                    "The operator can cover it with allow_hard_links.",
                )
            return found
        if S_ISLNK(mode):
            target = self._link_target(found, folder) if advise else None
            advice = f"Ask for its target, {quoted(target)}." if target else "Links are not followed."
            raise Refused(Reason.SYMLINK, f"{quoted(text)} is a symbolic link. {advice}")
        if folder and S_ISDIR(mode):
            return found
        what = "a folder. List it instead" if S_ISDIR(mode) else "a pipe, socket or device. Only regular files are read"
        raise Refused(Reason.NOT_REGULAR, f"{quoted(text)} is {what}.")

    def existing(self, *, folder: bool = False, advise: bool = True) -> Node:
        if (node := self.admit(folder=folder, advise=advise)) is None:
            near = self._look_alikes() if advise else []
            advice = f"Did you mean {' or '.join(map(quoted, near))}?" if near else "List the folder to see what does."
            raise Refused(Reason.NOT_FOUND, f"{quoted(self.text)} does not exist. {advice}")
        return node

    def content(
        self,
        encoding: Encoding = UTF8,
        *,
        binary: bool = False,
        as_text: bool = False,
        afresh: bool = False,
        advise: bool = True,
    ) -> Content:
        """The file, scanned whole. `binary` admits one that is not text, and `as_text` scans it as if it were.

        `afresh` trusts no file times.
        """
        node = self.existing(advise=advise)
        try:
            node.open()
        except PermissionError:
            raise forbidden(self.text) from None
        self._content = Content(self._asker, node, self.grant, encoding, binary=binary, as_text=as_text, afresh=afresh)
        return self._content

    def _look_alikes(self) -> list[str]:
        folder, name = os.path.split(self.found.path)
        root = self.grant.root or folder
        if (rest := beneath(root, folder)) is None:
            return []
        others = look_alikes(self._asker.shared.root(root).resolve(rest, self._asker.policy.roots.respell), name)
        return [shown for other in others if (shown := _readable(self._asker, join(folder, other)))][:3]

    def _link_target(self, link: Node, folder: bool) -> str | None:
        root, respell = self.grant.root, self._asker.policy.roots.respell
        target = respell(collapse(os.path.join(os.path.dirname(link.path), link.link_target())))
        return _readable(self._asker, target, folder) if root and beneath(root, target) is not None else None


def find(asker: Asker, attempt: Attempt) -> Target:
    """Resolve and judge an attempt's path, and note in it what that led to. The file need not exist."""
    roots, text = asker.policy.roots, attempt.path or ""
    typed = parse(text)
    if typed == ".." or typed.startswith("../"):
        raise outside(text)
    path = roots.respell(typed) if typed[0] == "/" else join(roots.workspace, "" if typed == "." else typed)
    attempt.resolved_path, attempt.device, attempt.inode = path, None, None
    verdict = by_rules(asker.policy, path, text)
    if verdict.root is None:
        raise outside(text)
    spellings = [typed] if verdict.host and typed != path else []
    found = asker.shared.root(verdict.root).resolve(beneath(verdict.root, path) or "", roots.respell)
    try:
        escaped = isinstance(found, Nowhere) and found.why is Absence.ESCAPED
        attempt.resolved_path = None if escaped else found.path
        spellings += [path, *found.trail[1:], *([found.path] if found.trail and not escaped else [])]
        grant = authorize(asker, Action.READ, spellings, text)
        if escaped:
            raise outside(text)
        if len(found.path) * 4 >= limits.PATH_BYTES and len(found.path.encode()) >= limits.PATH_BYTES:
            raise invalid(f"The path is {limits.PATH_BYTES:,} bytes or longer once it is made absolute.")
    except BaseException:
        found.close()
        raise
    target = Target(asker, text, found, grant, spellings)
    target.note(attempt)
    return target


def retry(asker: Asker, text: str, locate: Callable[[], Target], use: Callable[[Target], T]) -> T:
    """Use a target, from the start again if the file or its place changes meanwhile."""
    for _ in range(ATTEMPTS):
        asker.deadline.check()
        try:
            with locate() as target:
                return use(target)
        except Changed:
            continue
    raise Refused(Reason.CHANGED, f"{quoted(text)} kept changing while it was read. Try again.")


def with_target(asker: Asker, attempt: Attempt, use: Callable[[Target], T]) -> T:
    return retry(asker, attempt.path or "", lambda: find(asker, attempt), use)


def _readable(asker: Asker, path: str, folder: bool = False) -> str | None:
    """The path as results give it, if the caller could read it."""
    try:
        with find(asker, Attempt("check", path)) as target:
            return target.grant.shown if target.admit(folder=folder, advise=False) else None
    except (Refused, Changed):
        return None

"""Moving the real refs, HEAD and index to where the sandbox left its own, or setting its work aside.

Nothing is overwritten but by a fast-forward. All happens under git's lock on the index, and may be done again after a
kill. The working tree is never touched: the view has kept it in step.
"""

import contextlib
import fcntl
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gatewayd.history.git import HistoryError, shown
from gatewayd.history.index import digest, read_index
from gatewayd.history.ledger import Copy, Ledger
from gatewayd.history.plumbing import Change, diff_options
from gatewayd.history.repository import ASIDE, BRANCHES, TAGS, Head, Repository, Standing
from gatewayd.history.rules import Rules, hidden
from gatewayd.history.screen import working_file

LOCK_SECONDS = 2

_REFLOG = ("--create-reflog", "-m", "gatewayd: from the sandbox")
_OUR_LOCK = b"gatewayd is bringing commits home\n"


@dataclass(frozen=True)
class Work:
    """What the sandbox did, in real ids."""

    head: Head
    refs: dict[bytes, bytes]
    """New or moved."""
    stashes: list[bytes]
    staged: bytes | None
    """A commit of its index, if that differs from its HEAD."""
    restaged: set[bytes]
    """The paths whose index entries it changed."""
    obstacle: str | None
    """Why nothing should follow."""


@dataclass
class Homecoming:
    """Lines for the user, safe to print."""

    arrived: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)
    """Work that is not where the user would look for it. Show these even when asked to be quiet."""

    @property
    def lines(self) -> list[str]:
        return self.arrived + self.attention


class Landing:
    def __init__(
        self, repository: Repository, ledger: Ledger, rules: Rules, given: Copy, work: Work, report: Homecoming
    ) -> None:
        self._repository = repository
        self._git = repository.git
        self._ledger = ledger
        self._rules = rules
        self._given = given
        self._work = work
        self._report = report
        self._aside: dict[bytes, bytes] = {}

    def run(self) -> dict[bytes, bytes]:
        """Returns the refs that were made under refs/gatewayd/."""
        work = self._work
        try:
            with _locked(self._repository.index):
                now = self._repository.standing()
                self._follow(now, work.obstacle or self._change_outside(now))
        except HistoryError as error:
            self._follow(self._repository.standing(), str(error))
        for name, oid in work.refs.items():
            if name.startswith(TAGS):
                self._set_aside(name, oid, f"The sandbox made the tag {_short(name)}", f"git tag {_typed(name)} {{}}")
            elif not name.startswith(BRANCHES) and self._not_on_a_branch(oid):
                self._set_aside(name, oid, f"The sandbox set {shown(name)}", "git log {}")
        for oid in work.stashes:
            self._set_aside(
                b"stash", oid, f"The sandbox made a stash{self._objection(oid, '; ')}", "git stash apply {}"
            )
        self._git.run("update-ref", *_REFLOG, "--stdin", stdin=(b"update %b %b\n" % it for it in self._aside.items()))
        return self._aside

    def _change_outside(self, now: Standing) -> str | None:
        before, work = self._given.real_head, self._work
        # The last two are where an interrupted landing leaves HEAD.
        if now.head not in (before, work.head, (before.branch, work.refs.get(before.branch or b"", before.commit))):
            return "HEAD moved outside meanwhile"
        entries = read_index(self._git)
        if self._repository.is_mid_operation() or any(entry.stage for entry in entries):
            return "a merge or rebase is under way outside"
        if digest(entries) != self._given.real_index:
            return "the index changed outside meanwhile"
        return None

    def _follow(self, now: Standing, obstacle: str | None) -> None:
        """With an obstacle, nothing moves and no lock is needed."""
        work, before = self._work, self._given.real_head
        listed = self._git.run("for-each-ref", "--format=%(if)%(worktreepath)%(then)%(refname)%(end)", "refs/heads")
        elsewhere = set(listed.split()) - {now.head.branch}
        moves: dict[bytes, bytes] = {}
        refused: dict[bytes, str] = {}
        for name, oid in work.refs.items():
            if name.startswith(BRANCHES) and now.refs.get(name) != oid:
                if reason := obstacle or self._against_branch(name, oid, now, elsewhere):
                    refused[name] = reason
                else:
                    moves[name] = oid
        refs = now.refs | moves
        against_head = obstacle or self._against_head(refs, elsewhere)
        head = work.head
        if against_head:
            head = Head(now.head.branch, refs.get(now.head.branch or b"", now.head.commit))
        against_staged = against_head or (work.staged and self._objection(work.staged))
        if not obstacle:
            tree = head.commit if against_staged else work.staged or head.commit
            self._move(now, moves, head, tree, set() if against_staged else work.restaged)
            self._report_moves(now, moves, head)

        for name, reason in refused.items():
            self._set_aside(
                name, work.refs[name], f"The branch {_short(name)} did not follow: {reason}", self._way(name, now, head)
            )
        if against_head and not work.head.branch and work.head.commit and self._not_on_a_branch(work.head.commit):
            self._set_aside(b"HEAD", work.head.commit, f"HEAD did not follow: {against_head}", "git reset {}")
        elif against_head and work.head.branch not in (before.branch, head.branch):
            where = _short(work.head.branch or work.head.commit or b"")
            self._report.attention.append(f"The files are those of {where}, but HEAD did not follow: {against_head}.")
        if against_staged and work.staged and work.restaged:
            self._set_aside(b"index", work.staged, f"The index did not follow: {against_staged}", "git read-tree {}")

    def _against_branch(self, name: bytes, oid: bytes, now: Standing, elsewhere: set[bytes]) -> str | None:
        old = now.refs.get(name)
        if old != self._given.real_refs.get(name):
            return "it moved outside meanwhile"
        if name in elsewhere:
            return "it is checked out in another worktree"
        if old and self._git.line("rev-list", "--max-count=1", old, b"^" + oid):
            return "its history was rewritten"
        if not old and name.removeprefix(BRANCHES).startswith((b"-", b"HEAD", b"refs/")):
            return "its name is misleading"
        return self._objection(oid)

    def _against_head(self, refs: dict[bytes, bytes], elsewhere: set[bytes]) -> str | None:
        (branch, commit), before = self._work.head, self._given.real_head
        if branch and refs.get(branch) != commit:
            return f"{_short(branch)} is not where the sandbox had it"
        if before.commit and not commit:
            return "the sandbox's has no commit"
        if branch in elsewhere:
            return "that branch is checked out in another worktree"
        if before.commit and not before.branch and self._not_on_a_branch(before.commit, *filter(None, [commit])):
            return "its commits would be on no branch"
        return self._objection(commit) if commit and not branch else None

    def _objection(self, oid: bytes, lead: str = "") -> str:
        """The first to any commit that is new to the user's branches."""
        for commit in self._not_on_a_branch(oid, *filter(None, [self._given.real_head.commit])):
            if reason := self._ledger.objection_to(commit):
                return f"{lead}commit {commit[:10].decode()} {reason}"
        return ""

    def _not_on_a_branch(self, oid: bytes, *nor_under: bytes) -> list[bytes]:
        return self._git.run("rev-list", "--reverse", oid, "--not", "--branches", *nor_under).split()

    def _move(self, now: Standing, moves: dict[bytes, bytes], head: Head, tree: bytes | None, free: set[bytes]) -> None:
        """The index is set to `tree`, except that what the user had staged stays unless its path is `free`."""
        git, index = self._git, self._repository.index
        users = {change.path for change in self._to_reach(self._given.real_head.commit)} - free
        edits = [change for change in self._to_reach(tree) if change.path not in users]
        draft = index.with_name("index.gatewayd")
        try:
            if edits:
                draft.with_name("index.gatewayd.lock").unlink(missing_ok=True)
                draft.unlink(missing_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    shutil.copy2(index, draft)
                entries = sorted(b"%b %b\t%b\0" % (change.mode, change.oid, change.path) for change in edits)
                git.using(GIT_INDEX_FILE=draft).run("update-index", "-z", "--index-info", stdin=entries)
            updates = [
                b"update %b %b %b\n" % (ref, oid, now.refs.get(ref, git.no_object)) for ref, oid in moves.items()
            ]
            git.run("update-ref", *_REFLOG, "--stdin", stdin=updates)
            if head.branch and head.branch != now.head.branch:
                git.run("symbolic-ref", *_REFLOG[1:], "HEAD", head.branch)
            elif not head.branch and head.commit and head != now.head:
                git.run("update-ref", *_REFLOG, "--no-deref", "HEAD", head.commit)
            if edits:
                draft.replace(index)
        finally:
            draft.unlink(missing_ok=True)
        self._report_files_behind([change.path for change in edits if self._is_behind(change)])

    def _is_behind(self, change: Change) -> bool:
        """Whether the view could not make this change to the file on disk."""
        if change.path not in self._work.restaged:
            return True
        path, rules = change.path.removeprefix(self._repository.prefix), self._rules
        if rules.protects(name := os.fsdecode(path)):
            return True
        if change.oid not in self._ledger.masked_versions(path):
            return False
        # Two short values in one place have one stand-in, so the file may have kept the wrong one.
        wanted, on_disk = self._git.run("cat-file", "blob", change.oid), working_file(self._repository, rules, path)
        return bool(on_disk and on_disk != wanted and hidden(rules, on_disk, name) == hidden(rules, wanted, name))

    def _to_reach(self, commit: bytes | None) -> list[Change]:
        """The changes that would make the index equal to a commit."""
        listed = self._git.run("diff-index", "--cached", "-R", *diff_options(), commit or self._git.empty_tree)
        return list(map(Change.parse, listed.splitlines()))

    def _report_moves(self, now: Standing, moves: dict[bytes, bytes], head: Head) -> None:
        for name, oid in moves.items():
            since = [now.refs[name]] if name in now.refs else set(now.refs.values()) & {*self._given.real_refs.values()}
            count = int(self._git.run("rev-list", "--count", oid, "--stdin", stdin=(b"^%b\n" % old for old in since)))
            kind = "" if name in now.refs else "the new branch "
            came = f"{count} commit{'s' * (count != 1)} came home to" if count else "Made"
            self._report.arrived.append(f"{came} {kind}{_short(name)}.")
        if head.branch != now.head.branch or (not head.branch and head != now.head):
            self._report.arrived.append(f"HEAD is now at {_short(head.branch or (head.commit or b'')[:10])}.")

    def _report_files_behind(self, paths: list[bytes]) -> None:
        if paths:
            names = ", ".join(map(shown, paths[:3])) + f" and {len(paths) - 3} more" * (len(paths) > 3)
            self._report.attention.append(f"The files on disk may not match the new HEAD in {names}. See: git diff")

    def _way(self, name: bytes, now: Standing, head: Head) -> str:
        """What to type to accept a branch. The files on disk are already those of the sandbox's HEAD."""
        branch, is_current = _typed(name), name == self._work.head.branch
        if now.refs.get(name) not in (None, self._given.real_refs.get(name)):
            switch = "" if name == head.branch else f"git switch {branch} && "
            return f"git stash --include-untracked && {switch}git merge {{}}"
        if name == head.branch:
            return "git reset {}"
        return f"git switch -C {branch} && git reset {{}}" if is_current else f"git branch -f {branch} {{}}"

    def _set_aside(self, name: bytes, oid: bytes, why: str, command: str) -> None:
        ref = b"%b%b-%b" % (ASIDE, name.removeprefix(BRANCHES).removeprefix(b"refs/"), oid[:10])
        self._aside[ref] = oid
        before, _, after = command.rpartition("{}")
        self._report.attention.append(f"{why}. Kept as {shown(ref)}. To use it: {before}{_typed(ref)}{after}")


def _short(name: bytes) -> str:
    return shown(name.removeprefix(BRANCHES).removeprefix(TAGS))


def _typed(name: bytes) -> str:
    """Safe to paste: a shell, and git, take it as one name."""
    return shlex.quote(_short(name).lstrip("-"))


@contextlib.contextmanager
def _locked(index: Path) -> Iterator[None]:
    """Git's lock file, marked and held so that one left by a kill can be told from one in use."""
    path = index.with_name("index.lock")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            lock = path.open("xb", buffering=0)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise HistoryError("another git command holds the index") from None
            with contextlib.suppress(FileNotFoundError, BlockingIOError), path.open("rb") as other:
                if other.read(len(_OUR_LOCK)) == _OUR_LOCK:
                    fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if os.fstat(other.fileno()).st_nlink:
                        path.unlink()
            time.sleep(0.02)
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.write(_OUR_LOCK)
            yield
        finally:
            path.unlink(missing_ok=True)

"""One run's use of a private repository: prepared before the sandbox starts, and brought home after it has ended.

The private repository is never changed or removed while it has work that is not home. If that work cannot come, the
repository is moved to where only the user sees it.
"""

import contextlib
import errno
import fcntl
import hashlib
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gatewayd.display import printable
from gatewayd.history.copying import Copier, Outdated
from gatewayd.history.git import Git, HistoryError, bare_repository
from gatewayd.history.homecoming import bring_home, is_untouched
from gatewayd.history.landing import Homecoming
from gatewayd.history.ledger import Copy, Ledger, Session
from gatewayd.history.plumbing import Reader
from gatewayd.history.private import PrivateRepository
from gatewayd.history.repository import Repository
from gatewayd.history.rules import Rules
from gatewayd.history.screen import Progress
from gatewayd.history.settings import EXCLUDE_FILE, exact_pattern, settings_files
from gatewayd.history.values import HeldValues
from gatewayd.secrets.restore import Held

_FORMAT = 1
_MOST_PACKS = 40
_FAILURES = (HistoryError, OSError, EOFError, RecursionError, ValueError, sqlite3.Error)


@dataclass
class Given:
    """What a sandbox starts with."""

    usable: bool = True
    """If not, the sandbox must not see `git_dir`: it is another run's, or it may not fit the policy."""
    tips: dict[str, str] = field(default_factory=dict)
    """The real commits behind HEAD and each branch. Empty if there is no history."""
    why_not: str | None = None
    """Why there is no history, although there is a repository."""
    earlier: Homecoming = field(default_factory=Homecoming)
    """What became of the work of earlier runs."""


class History:
    """A context manager: the private repository is this run's from `prepare` until it is left."""

    def __init__(
        self,
        repository: Repository | None,
        git_dir: Path,
        folder: Path,
        rules: Rules,
        *,
        depth: int,
        read_only: bool = False,
    ) -> None:
        """The sandbox sees `git_dir` as `.git`, and never sees `folder`. They are on one filesystem."""
        self._repository = repository
        self._private = PrivateRepository(git_dir)
        self._folder = folder
        self._rules = rules
        self._depth = depth
        self._read_only = read_only
        self._held = contextlib.ExitStack()
        self._values: HeldValues | None = None  # Set while a sandbox has history.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._values = None
        self._held.close()

    def prepare(self, progress: Progress = lambda done, total: None) -> Given:
        given = Given()
        try:
            self._take_turn()
            self._prepare(given, progress)
        except _FAILURES as error:
            self._held.close()
            return Given(usable=False, why_not=_cause(error), earlier=given.earlier)
        return given

    def held_in_history(self, path: str) -> Mapping[bytes, Held]:
        """The values that the given commits and index have at a path. Any thread may ask."""
        with contextlib.suppress(*_FAILURES):  # The stand-ins then stay, and are reported.
            if self._values:
                return self._values.in_history(os.fsencode(path))
        return {}

    def ignore(self, path: str) -> None:
        """Keep `git add -A` and `git clean` from a name that has just become the sandbox's own."""
        if self._values:
            with contextlib.suppress(*_FAILURES), self._private.folder.open(EXCLUDE_FILE, append=True) as file:
                file.write(exact_pattern(os.fsencode(path)))

    def bring_home(self) -> Homecoming:
        """Call it once nothing can write to `git_dir` any more."""
        report = Homecoming()
        if self._values and self._repository and self._ledger.session.away:
            try:
                self._bring_home(self._repository, report)
            except _FAILURES as error:
                report.attention.append(f"The next run will bring the sandbox's commits home: {_cause(error)}.")
        return report

    def _take_turn(self) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = self._held.enter_context((self._folder / "lock").open("wb"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HistoryError("another run is using it; give this one a --caller of its own") from None
        self._ledger = Ledger(self._folder / "ledger.sqlite")
        self._held.callback(self._ledger.db.close)

    def _prepare(self, given: Given, progress: Progress) -> None:
        repository, ledger = self._repository, self._ledger
        if ledger.session.away and repository:
            if self._read_only and not self._is_untouched(repository):
                raise HistoryError("an interrupted run has yet to come home; start one without --read-only")
            self._bring_home(repository, given.earlier)
        if not repository or not self._depth:
            if ledger.session.given:
                self._start_over(given.earlier)
            return

        resumable = ledger.session.copy if ledger.session.mid_operation and not self._read_only else None
        copy = self._copy(repository, given.earlier, progress)
        resume = bool(resumable and ledger.session.mid_operation and resumable.real == copy.real)
        files = settings_files(repository, self._rules, copy.omitted)
        try:
            self._write(repository, copy, files, resume)
        except _FAILURES as error:
            if _is_out_of_space(error):
                raise
            self._retire(given.earlier)  # The sandbox has left something in the way.
            self._write(repository, copy, files, resume=False)
        ledger.session.away = not self._read_only
        ledger.session.index_intact = ledger.session.mid_operation = False
        ledger.save()
        self._values = HeldValues(repository, ledger, self._rules)
        tips = {b"HEAD": copy.real_head.commit} | {n: oid for n, oid in copy.real_refs.items() if b"refs/heads/" in n}
        given.tips = {os.fsdecode(name): oid.decode() for name, oid in tips.items() if oid}

    def _copy(self, repository: Repository, report: Homecoming, progress: Progress) -> Copy:
        """Bring the mirror up to date."""
        ledger = self._ledger
        parts = (_FORMAT, self._rules.fingerprint, self._depth, repository.prefix, repository.git.object_format)
        fingerprint = repr(parts)
        now = repository.standing()
        index = repository.index.stat() if repository.index.exists() else None
        stamp = hashlib.sha256(repr((now, index and (index.st_ino, index.st_ctime_ns))).encode()).digest()

        def update(stashes: list[bytes]) -> Copy:
            mirror = self._mirror(repository)
            copier = Copier(repository, mirror, ledger, self._rules, self._depth)
            ledger.session.copy = copier.copy(now, stamp, stashes, self._folder / "index", progress)
            ledger.session.index_intact = False
            if len(list(mirror.folder.glob("objects/pack/*.idx"))) > _MOST_PACKS:
                mirror.run("repack", "-adkqn")
            return ledger.session.copy

        if not ledger.session.given:
            self._retire(report)
        if ledger.session.fingerprint == fingerprint:
            if ledger.session.copy and ledger.session.copy.stamp == stamp:
                return ledger.session.copy
            try:
                return update([])
            except Outdated:
                ledger.db.rollback()
        self._start_over(report)
        stashes = [real for _, real in ledger.session.stashes]
        copy = update(stashes)
        ledger.session.fingerprint = fingerprint
        ledger.session.stashes = [(private, real) for real in stashes if (private := ledger.copy_of(real))]
        return copy

    def _write(self, repository: Repository, copy: Copy, files: dict[bytes, bytes], resume: bool) -> None:
        session, private, mirror = self._ledger.session, self._private, self._mirror(repository)
        if not session.given:
            session.given = True
            self._ledger.save()
        session.packs = private.write_objects(mirror, session.packs)
        private.write_settings(files, mirror.object_format)
        if not resume:
            private.write_refs(copy.head, session.own_refs | copy.refs, _stash_log(mirror, session))
            if not session.index_intact:  # An intact one may have fresher stat data than ours.
                private.folder.copy_in(self._folder / "index", b"index")

    def _bring_home(self, repository: Repository, report: Homecoming) -> None:
        ledger = self._ledger
        try:
            with self._scratch() as scratch:
                problems = bring_home(
                    repository, self._private, self._mirror(repository), ledger, self._rules, scratch, report
                )
        except _FAILURES as error:
            ledger.db.rollback()
            if _is_out_of_space(error):  # The work is sound, and waits for room.
                raise
            problems = [_cause(error)]
        if problems:
            report.attention.append(f"Not all of the sandbox's repository could come home: {'; '.join(problems[:3])}.")
            self._retire(report)
        ledger.session.away = False
        ledger.save()

    def _is_untouched(self, repository: Repository) -> bool:
        with self._scratch() as scratch:
            return is_untouched(self._private, self._mirror(repository), self._ledger, scratch)

    def _start_over(self, report: Homecoming) -> None:
        """Drop every object that was given."""
        ledger = self._ledger
        self._retire(report)
        ledger.forget_objects()
        ledger.session = Session(stashes=ledger.session.stashes)
        ledger.save()
        with self._scratch() as scratch, contextlib.suppress(FileNotFoundError):
            (self._folder / "mirror").rename(scratch / "mirror")

    def _retire(self, report: Homecoming) -> None:
        """Take the private repository away. If it has commits that are nowhere else, keep it for the user."""
        session, path = self._ledger.session, self._private.folder.path
        if os.path.lexists(path):
            if self._has_work():
                (self._folder / "kept").mkdir(0o700, exist_ok=True)
                kept = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self._folder / "kept"))
                path.rename(kept / "git")
                report.attention.append(
                    "The sandbox's repository may have commits that yours lacks, so it is kept in "
                    f"{printable(str(kept))}. Its hooks and settings are untrusted: run git in it only in a sandbox."
                )
            else:
                with self._scratch() as scratch:
                    path.rename(scratch / "git")
        session.given = session.index_intact = session.mid_operation = False
        session.packs, session.own_refs = [], {}

    def _has_work(self) -> bool:
        session = self._ledger.session
        try:
            if session.away or not session.given:
                return bool(self._private.folder.names())
            return not all(map(self._ledger.origin_of, self._private.once_visited()))
        except _FAILURES:
            return True

    def _mirror(self, repository: Repository) -> Git:
        mirror = bare_repository(self._folder / "mirror", repository.git.object_format)
        return mirror.using(GIT_INDEX_FILE=self._folder / "index")

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        above = self._folder / "scratch"
        above.mkdir(0o700, exist_ok=True)
        try:
            yield Path(tempfile.mkdtemp(dir=above))
        finally:
            with contextlib.suppress(RecursionError):
                shutil.rmtree(above, ignore_errors=True)


def _is_out_of_space(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _cause(error: Exception) -> str:
    return "the disk is full; free some space" if _is_out_of_space(error) else printable(str(error))


def _stash_log(mirror: Git, session: Session) -> dict[bytes, bytes]:
    if not session.stashes:
        return {}
    with Reader.open(mirror) as reader:
        commits = {private: reader.commit(private) for private, _ in session.stashes}
    return {oid: b"%b\t%b" % (commit.committer, commit.message.partition(b"\n")[0]) for oid, commit in commits.items()}

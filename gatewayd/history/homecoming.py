"""Bringing a sandbox's work home: 1. read its refs, 2. admit its objects, 3. replay its commits, 4. land them."""

from collections.abc import Container
from pathlib import Path

from gatewayd.history.git import Git, HistoryError, shown
from gatewayd.history.index import IndexEntry, digest, read_index
from gatewayd.history.intake import Intake
from gatewayd.history.landing import Homecoming, Landing, Work
from gatewayd.history.ledger import Copy, Ledger
from gatewayd.history.plumbing import lines
from gatewayd.history.private import Left, PrivateRepository
from gatewayd.history.replay import Replay
from gatewayd.history.repository import BRANCHES, Head, Repository
from gatewayd.history.rules import Rules
from gatewayd.history.values import HeldValues

# What the sandbox fetched, or marked for a bisection, is not its work.
_NOT_WORK = (b"refs/remotes/", b"refs/prefetch/", b"refs/bisect/")


def bring_home(
    repository: Repository,
    private: PrivateRepository,
    mirror: Git,
    ledger: Ledger,
    rules: Rules,
    scratch: Path,
    report: Homecoming,
) -> list[str]:
    """Returns what is wrong with the parts that could not come."""
    session = ledger.session
    given = session.copy
    assert given
    # 1.
    left = private.left()
    problems = list(left.problems)
    head = left.head or given.head
    before = session.own_refs | given.refs
    moved = {name: oid for name, oid in left.refs.items() if oid != before.get(name) and not name.startswith(_NOT_WORK)}
    stashes = [oid for oid in left.stashes if oid not in dict(session.stashes)]
    if left.head and (deleted := [name for name in given.refs if name.startswith(BRANCHES) and name not in left.refs]):
        names = ", ".join(shown(name.removeprefix(BRANCHES)) for name in deleted[:5])
        report.arrived.append(f"Branches that were deleted inside are still here: {names}.")

    # 2.
    intake = Intake(private.folder, mirror, ledger, scratch)
    staged, restaged, index_is_sound = None, set[bytes](), True
    try:
        entries = intake.index()
        session.index_intact = entries is not None and digest(entries) == given.index
        if entries is not None and not (session.index_intact and head == given.head):
            restaged = _differing(entries, read_index(mirror))
            staged = intake.commit_index(entries, head.commit)
    except HistoryError as error:
        index_is_sound = False
        problems.append(f"its index cannot be used ({error})")
    tips = {*moved.values(), *stashes, *filter(None, [head.commit, staged])}
    if new := {tip for tip in tips if not ledger.origin_of(tip)}:
        refused = intake.admit(new)
        problems += [f"{oid[:10].decode()} cannot be used ({reason})" for oid, reason in refused.items()]
        # 3.
        replay = Replay(repository, mirror, ledger, rules, HeldValues(repository, ledger, rules), scratch)
        replay.run(new - refused.keys(), _dropped(mirror, given, left, refused))
        ledger.save()

    # 4.
    real = {tip: origin for tip in tips if (origin := ledger.origin_of(tip))}
    aside = {}
    if moved or stashes or restaged or head != given.head:
        whole = left.head and all(tip in real for tip in (head.commit, staged) if tip)
        work = Work(
            Head(head.branch, head.commit and real[head.commit]) if whole else given.real_head,
            {name: real[oid] for name, oid in moved.items() if oid in real},
            [real[oid] for oid in stashes if oid in real],
            real.get(staged) if staged else None,
            {repository.prefix + path for path in restaged},
            _obstacle(left, bool(whole) and index_is_sound),
        )
        aside = Landing(repository, ledger, rules, given, work, report).run()
    if left.mid_operation:
        report.attention.append(
            "A merge or rebase is unfinished in the sandbox, so files may have conflict markers. "
            "The next run can go on with it, unless you commit, stage or switch first."
        )
    _remember(ledger, given, left, {name: oid for name, at in aside.items() for oid in real if real[oid] == at})
    return problems


def is_untouched(private: PrivateRepository, mirror: Git, ledger: Ledger, scratch: Path) -> bool:
    """Whether there is nothing to bring home."""
    session, given = ledger.session, ledger.session.copy
    assert given
    as_given = Left(given.head, session.own_refs | given.refs, list(dict(session.stashes)), False, [])
    entries = Intake(private.folder, mirror, ledger, scratch).index()
    return private.left() == as_given and digest(entries or []) == given.index


def _dropped(mirror: Git, given: Copy, left: Left, refused: Container[bytes]) -> list[bytes]:
    """The given commits that no branch has any more, oldest first."""
    before = [oid for name, oid in given.refs.items() if name.startswith(BRANCHES)]
    after = [oid for name, oid in left.refs.items() if name.startswith(BRANCHES) and oid not in refused]
    return mirror.run("rev-list", "--reverse", "--stdin", stdin=[*lines(before), *lines(after, b"^")]).split()


def _obstacle(left: Left, whole: bool) -> str | None:
    if not whole:
        return "the sandbox's repository is damaged"
    return "a merge or rebase is unfinished in the sandbox" if left.mid_operation else None


def _differing(one: list[IndexEntry], other: list[IndexEntry]) -> set[bytes]:
    first, second = ({entry[:3] for entry in entries if entry.staged} for entries in (one, other))
    return {path for path, _, _ in first ^ second}


def _remember(ledger: Ledger, given: Copy, left: Left, aside: dict[bytes, bytes]) -> None:
    """What the next sandbox finds again, although the real repository has it elsewhere or not at all."""
    session = ledger.session
    own = {
        n: oid
        for n, oid in left.refs.items()
        if n not in given.refs and not n.startswith((BRANCHES, b"refs/worktrees/"))
    }
    session.own_refs = own | {name: oid for name, oid in aside.items() if oid not in left.stashes}
    session.stashes = [(oid, real) for oid in left.stashes if (real := ledger.origin_of(oid))]
    session.mid_operation = left.mid_operation

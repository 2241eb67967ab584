"""What a candidate policy would have done with the requests of an audit log.

Whether a request is granted is compared with its record. What it would release is compared with the policy that the
record cites, both on the file as it is now, so that an edit since is not taken for the candidate's doing.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from gatewayd.model.events import CitedPolicy
from gatewayd.policy.schema import PolicyFile
from gatewayd.review import releases
from gatewayd.review.archive import earlier_policy
from gatewayd.review.releases import Difference, Subject
from gatewayd.review.trial import ALLOWED, Outcome, Trial, caller_names

# Other refusals say nothing of the policy, or came after it had allowed the path.
_BARRED = ("denied", "outside_workspace", "hard_link", "unauthenticated")
_UNJUDGED = ("invalid_argument", "rate_limited", "deadline_exceeded", "internal")
_CHANGES_TO_FILES = ("write", "move", "remove")


class _Record(msgspec.Struct, gc=False):
    operation: str = ""
    caller: str = ""
    auth: str = ""
    via: str = ""
    path: str = ""
    glob: str = ""
    reason: str = ""
    host: bool = False
    policy: CitedPolicy | None = None
    bytes: int | None = None
    entries: int | None = None
    matches: int | None = None
    masked: tuple[str, ...] = ()
    unmasked: tuple[str, ...] = ()


class _Request(NamedTuple):
    """As much of a record as decides what would change. Equal ones are judged once."""

    candidate: Trial
    cited: CitedPolicy
    caller: str
    subject: Subject
    was: str
    through_view: bool
    released: bool
    over_output_cap: bool
    masked: tuple[str, ...]
    unmasked: tuple[str, ...]
    glob: str
    listed: int | None
    grepped: bool


class Change(msgspec.Struct):
    caller: str
    path: str
    was: str
    now: str
    rule: str
    requests: int


class Setting(msgspec.Struct):
    policy: str
    key: str
    was: object
    now: object


class Replay(msgspec.Struct):
    judged: int = 0
    changed: int = 0
    skipped: int = 0
    """Requests of callers under other policies."""
    uncompared: int = 0
    """Requests whose policy is not archived, so that only their records could be compared with."""
    changes: list[Change] = []
    settings: list[Setting] = []
    """Changes, since the last policy in the log, whose effect its records cannot show."""


def replay(trials: Sequence[Trial], lines: Iterable[bytes], archives: Sequence[Path]) -> Replay:
    @cache
    def earlier(candidate: Trial, cited: CitedPolicy) -> Trial | None:
        if (cited.digest, cited.baselines) == (candidate.policy.digest, candidate.policy.cited.baselines):
            return candidate
        policy = earlier_policy(cited, archives, candidate.policy)
        return Trial(policy) if policy else None

    result = Replay()
    requests, latest = _gather(trials, lines, result)
    changes: Counter[tuple[str, str, Difference]] = Counter()
    for request, count in requests.items():
        before = earlier(request.candidate, request.cited)
        found = list(_differences(request, before))
        result.judged += count
        result.changed += count * bool(found)
        result.uncompared += count * (before is None)
        changes.update({(request.caller, request.subject.path, difference): count for difference in found})
    result.changes = [Change(caller, path, *what, count) for (caller, path, what), count in changes.most_common()]
    for candidate, cited in latest.items():
        if before := earlier(candidate, cited):
            result.settings += _settings(candidate.policy.name, before.policy.spec, candidate.policy.spec)
    return result


def _gather(
    trials: Sequence[Trial], lines: Iterable[bytes], result: Replay
) -> tuple[Counter[_Request], dict[Trial, CitedPolicy]]:
    """The requests, and for each candidate the policy that it would replace."""
    by_caller = {name: trial for trial in trials for name in caller_names(trial.policy)}
    by_policy = {trial.policy.name: trial for trial in trials}
    requests: Counter[_Request] = Counter()
    latest = {}
    for record in map(msgspec.json.Decoder(_Record).decode, lines):
        untracked = record.operation in _CHANGES_TO_FILES or (record.host and record.operation in ("verify", "wrote"))
        if not (record.path and record.policy) or record.reason in _UNJUDGED or untracked:
            continue
        if trial := by_caller.get(record.caller) or by_policy.get(record.policy.name):
            requests[_request(record, record.policy, trial)] += 1
            latest[trial] = record.policy
        else:
            result.skipped += 1
    return requests, latest


def _request(record: _Record, cited: CitedPolicy, candidate: Trial) -> _Request:
    view = record.via == "view"
    return _Request(
        candidate,
        cited,
        record.caller,
        Subject(record.path, None if record.auth == "embedded" or view else record.caller),
        was=record.reason if record.reason in _BARRED else ALLOWED,
        through_view=view,
        released=record.bytes is not None or (view and not record.reason),
        over_output_cap=not view and (record.bytes or 0) > candidate.policy.spec.limits.max_output_bytes,
        masked=record.masked,
        unmasked=record.unmasked,
        glob=record.glob,
        listed=record.entries,
        grepped=record.operation == "grep" and record.matches is not None,
    )


def _differences(request: _Request, earlier: Trial | None) -> Iterator[Difference]:
    candidate, subject = request.candidate, request.subject
    outcome = candidate.judge(*subject)
    if (now := _barred(outcome)) != request.was:
        # A view has rules of its own for links and binary files, which no change of policy is behind.
        if not (request.through_view and earlier and _barred(earlier.judge(*subject)) == now):
            yield Difference(request.was, now, outcome.rule)
        return
    if now != ALLOWED or earlier is candidate:
        return
    if request.over_output_cap:
        cap = candidate.policy.spec.limits.max_output_bytes
        yield Difference("one reply", f"cut at {cap:,} bytes", "limits.max_output_bytes")
    if earlier and request.listed is not None:
        yield from releases.in_listing(subject, request.glob, request.listed, earlier, candidate)
    elif earlier and request.grepped:
        yield from releases.in_grep(subject, request.glob, earlier, candidate)
    if request.released:
        found = list(releases.in_file(subject, earlier, candidate)) if earlier else []
        yield from found
        if not any(difference.rule == "secrets" for difference in found):
            yield from _by_record(request, outcome, earlier)


def _by_record(request: _Request, outcome: Outcome, earlier: Trial | None) -> Iterator[Difference]:
    """For credentials that were in the file then, and may be gone now."""
    policy = request.candidate.policy
    content = policy.verdict(outcome.resolved_path or "/").content
    patterns = earlier.policy.spec.secrets.patterns if earlier else []
    dropped = {each.name for each in patterns} - {each.name for each in policy.spec.secrets.patterns}
    if content == "deny" and (request.masked or request.unmasked):
        yield Difference(ALLOWED, "denied", "secrets.content")
    elif request.masked and (content == "allow" or (dropped.intersection(request.masked) and not outcome.exists)):
        yield Difference("masked", "in clear", "secrets")
    elif request.unmasked and content == "mask":
        yield Difference("in clear", "masked", "secrets")


def _barred(outcome: Outcome) -> str:
    return outcome.outcome if outcome.outcome in _BARRED else ALLOWED


def _settings(name: str, was: PolicyFile, now: PolicyFile) -> Iterator[Setting]:
    def unreplayable(spec: PolicyFile) -> dict[str, object]:
        return {
            "limits.requests_per_second": spec.limits.requests_per_second,
            "limits.bytes_per_minute": spec.limits.bytes_per_minute,
            **{f"sandbox.{key}": value for key, value in spec.sandbox},
        }

    before, after = unreplayable(was), unreplayable(now)
    yield from (Setting(name, key, before[key], after[key]) for key in before if before[key] != after[key])
    # A record does not say whether its reply was cut short, and a guard that is gone cannot be asked.
    if now.limits.max_output_bytes > was.limits.max_output_bytes:
        yield Setting(name, "limits.max_output_bytes", was.limits.max_output_bytes, now.limits.max_output_bytes)
    if any(guard not in now.guards for guard in was.guards):
        yield Setting(name, "guards", [guard.use for guard in was.guards], [guard.use for guard in now.guards])

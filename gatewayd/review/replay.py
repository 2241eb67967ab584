"""What a candidate policy would have done with the requests of an audit log."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from gatewayd.review.trial import ALLOWED, Trial, caller_names

# Other refusals say nothing of the policy, or came after it had allowed the path.
_BARRED = ("denied", "outside_workspace", "hard_link", "unauthenticated")
_UNJUDGED = ("invalid_argument", "rate_limited", "deadline_exceeded", "internal")


class _Cited(msgspec.Struct):
    name: str


class _Record(msgspec.Struct, gc=False):
    operation: str = ""
    caller: str = ""
    auth: str = ""
    path: str = ""
    reason: str = ""
    host: bool = False
    policy: _Cited | None = None


class Change(msgspec.Struct):
    caller: str
    path: str
    was: str
    now: str
    rule: str
    requests: int


class Replay(msgspec.Struct):
    judged: int = 0
    skipped: int = 0
    """Requests of callers under other policies."""
    changes: list[Change] = []


def replay(trials: Sequence[Trial], lines: Iterable[bytes]) -> Replay:
    """Paths are resolved in the workspace as it is now."""
    by_caller = {name: trial for trial in trials for name in caller_names(trial.policy)}
    by_policy = {trial.policy.name: trial for trial in trials}
    requests: Counter[tuple[Trial, str, str, str, str]] = Counter()
    result = Replay()
    for record in map(msgspec.json.Decoder(_Record).decode, lines):
        untracked = record.host and record.operation in ("verify", "wrote")
        if not (record.path and record.policy) or record.reason in _UNJUDGED or untracked:
            continue
        if trial := by_caller.get(record.caller) or by_policy.get(record.policy.name):
            was = record.reason if record.reason in _BARRED else ALLOWED
            requests[trial, record.caller, record.auth, record.path, was] += 1
        else:
            result.skipped += 1
    for (trial, caller, auth, path, was), count in requests.most_common():
        result.judged += count
        outcome = trial.judge(path, None if auth == "embedded" else caller)
        if (now := outcome.outcome if outcome.outcome in _BARRED else ALLOWED) != was:
            result.changes.append(Change(caller, path, was, now, outcome.rule, count))
    return result

"""Whether a file is still as a session saw it: what a runtime's write tools ask first."""

import re
from typing import NamedTuple

from gatewayd.access.asker import Attempt, Release
from gatewayd.access.target import Target, with_target
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.model import requests
from gatewayd.model.events import Receipt
from gatewayd.model.results import Forgotten, State, VerifyResult
from gatewayd.operations.call import Call, Pending
from gatewayd.operations.observations import ABSENT


class _OnDisk(NamedTuple):
    path: str
    shown: str
    digest: str | None
    """`ABSENT`, or None where a read would give none."""
    mtime: str


def verify(call: Call, attempt: Attempt, request: requests.Verify) -> Pending[VerifyResult]:
    sha = request.expected_sha and _sha("expected_sha", request.expected_sha)
    mtime = request.expected_mtime
    if mtime and not re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{9}Z", mtime):
        raise invalid("expected_mtime must be the mtime of a reply, such as 2027-01-31T12:00:00.000000000Z.")
    now = with_target(call, attempt, _on_disk)
    seen = call.share.observations.get(call.origin.session, now.path)
    state: State
    if now.digest == ABSENT:
        state = "stale" if sha or mtime or seen.digest else "absent"
    elif mtime and mtime != now.mtime:
        state = "stale"
    elif sha and now.digest:
        state = "fresh" if sha == now.digest else "stale"
    elif seen.digest is not None:
        state = "fresh" if seen.digest == now.digest else "stale"
    else:
        # A withheld digest is never compared: the answer would confirm a guess (promise 5).
        state = "fresh" if mtime and not sha else "unobserved"
    observed = seen.whole is not None and seen.whole == now.digest
    event = call.event(attempt, Release(state=state))
    return Pending([event], lambda receipt: VerifyResult(state, observed, now.shown, *receipt))


def wrote(call: Call, attempt: Attempt, request: requests.Wrote) -> Pending[VerifyResult]:
    sha, session = _sha("sha256", request.sha256 or ""), call.origin.session
    now = with_target(call, attempt, _on_disk)
    state: State = "fresh" if now.digest == sha else "unobserved" if now.digest is None else "stale"

    def release(receipt: Receipt) -> VerifyResult:
        if state == "fresh" and session:
            call.share.observations.wrote(session, now.path, sha)
        observed = state == "fresh" and call.share.observations.get(session, now.path).whole == sha
        return VerifyResult(state, observed, now.shown, *receipt)

    return Pending([call.event(attempt, Release(sha256=sha if state == "fresh" else None, state=state))], release)


def forget(call: Call, attempt: Attempt, _: requests.Forget) -> Pending[Forgotten]:
    path = with_target(call, attempt, lambda target: target.found.path) if attempt.path else None
    count = call.share.observations.forget(call.origin.session, path)
    return Pending([call.event(attempt)], lambda receipt: Forgotten(count, *receipt))


def in_workspace(target: Target) -> None:
    if target.grant.host:
        raise Refused(Reason.OUTSIDE_WORKSPACE, f"{quoted(target.text)} is a host file, and those are not tracked.")


def _sha(name: str, text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise invalid(f"{name} must be a SHA-256 as 64 hex digits.")
    return text.lower()


def _on_disk(target: Target) -> _OnDisk:
    in_workspace(target)
    if (node := target.admit()) is None:
        return _OnDisk(target.found.path, target.grant.shown, ABSENT, "")
    try:
        digest = target.content(afresh=True).digest
    except Refused as refusal:
        if refusal.reason is not Reason.BINARY:
            raise
        digest = None
    return _OnDisk(node.path, target.grant.shown, digest, timestamp(node.stat.st_mtime_ns))

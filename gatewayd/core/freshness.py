"""Whether a file is still as a session saw it: what a runtime's write tools ask first."""

import re
from typing import Any

from gatewayd.core.access import Place, admit, open_document, persist
from gatewayd.core.call import Call
from gatewayd.core.observations import ABSENT
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.text import decode
from gatewayd.v1 import gateway_pb2 as pb

_State = pb.VerifyResponse
_FRESH, _STALE, _UNOBSERVED = _State.STATE_FRESH, _State.STATE_STALE, _State.STATE_UNOBSERVED


def verify(call: Call, request: pb.VerifyRequest) -> Any:
    call.record["path"] = request.path
    sha = request.expected_sha and _sha("expected_sha", request.expected_sha)
    mtime = request.expected_mtime
    if mtime and not re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{9}Z", mtime):
        raise invalid("expected_mtime must be the mtime of a reply, such as 2027-01-31T12:00:00.000000000Z.")

    def use(place: Place) -> pb.VerifyResponse:
        digest, mtime_now = _on_disk(call, place)
        seen = call.share.observations.get(call.session, place.found.path)
        current = seen is not None and seen == digest
        if digest == ABSENT:
            state = _STALE if sha or mtime or seen else _State.STATE_ABSENT
        elif mtime and mtime != mtime_now:
            state = _STALE
        elif sha and digest:
            state = _FRESH if sha == digest else _STALE
        elif seen is not None:
            state = _FRESH if current else _STALE
        else:
            # A withheld digest is never compared: the answer would confirm a guess (promise 5).
            state = _FRESH if mtime and not sha else _UNOBSERVED
        return pb.VerifyResponse(state=state, observed=current, path=place.verdict.shown)

    return _answer(call, persist(call, request.path, use))


def wrote(call: Call, request: pb.WroteRequest) -> Any:
    call.record["path"] = request.path
    sha = _sha("sha256", request.sha256)

    def use(place: Place) -> pb.VerifyResponse:
        digest, _ = _on_disk(call, place)
        if digest == sha:
            call.seen.append((place.found.path, sha))
            call.record["sha256"] = sha
        state = _FRESH if digest == sha else _UNOBSERVED if digest is None else _STALE
        return pb.VerifyResponse(state=state, observed=digest == sha and bool(call.session), path=place.verdict.shown)

    return _answer(call, persist(call, request.path, use))


def forget(call: Call, request: pb.PathRequest) -> Any:
    path = persist(call, request.path, lambda place: place.found.path) if request.path else None
    return call.names_record(pb.ForgetResponse(forgotten=call.share.observations.forget(call.session, path)))


def _sha(name: str, text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise invalid(f"{name} must be a SHA-256 as 64 hex digits.")
    return text.lower()


def _on_disk(call: Call, place: Place) -> tuple[str | None, str]:
    """The file's digest (`ABSENT`, or None where a read would give none) and its mtime."""
    if place.verdict.host:
        raise Refused(Reason.OUTSIDE_WORKSPACE, f"{quoted(place.text)} is a host file, and those are not tracked.")
    if (node := admit(call, place)) is None:
        return ABSENT, ""
    mtime = timestamp(node.stat.st_mtime_ns)
    try:
        document = open_document(call, place, node, decode.lookup(""), afresh=True)
    except decode.Binary:
        node.confirm()
        return None, mtime
    document.finish(node.confirm())
    return document.digest or None, mtime


def _answer(call: Call, reply: pb.VerifyResponse) -> Any:
    call.record["state"] = _State.State.Name(reply.state).removeprefix("STATE_").lower()
    return call.names_record(reply)

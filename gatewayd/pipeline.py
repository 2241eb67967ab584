"""The one place that orders the steps of a request. Every interface only translates to `Pipeline.handle`."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, cast

from msgspec.structs import replace

from gatewayd.access.asker import Attempt
from gatewayd.access.shared import Shared
from gatewayd.audit.writer import AuditWriter
from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.model import requests
from gatewayd.model.events import Access, Receipt
from gatewayd.model.requests import Origin, Request
from gatewayd.operations import edits, freshness, grep, images, listing, reads
from gatewayd.operations.call import Call, Pending, attempt_of
from gatewayd.operations.shares import Shares
from gatewayd.policy.callers import Caller, Callers
from gatewayd.policy.source import PolicySource

log = logging.getLogger("gatewayd")

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

_SMALL_BYTES = 16 * 1024


class Incoming(Protocol[R_co]):
    """A call as a front end has it."""

    def identify(self, callers: Callers) -> Caller: ...

    def receive(self) -> tuple[Origin, Request[R_co]]: ...

    def stranger(self) -> Access:
        """What can be said of the call before it is read."""
        ...

    def when_taken(self, release: Callable[[], None]) -> None:
        """Have `release` called once the answer no longer takes the gateway's memory."""
        ...


_OPERATIONS: dict[type, object] = {
    requests.Read: reads.read,
    requests.ReadMany: reads.read_many,
    requests.Prepare: reads.prepare,
    requests.ReadPrepared: reads.read_prepared,
    requests.ReadImage: images.read_image,
    requests.Check: reads.check,
    requests.List: listing.list_entries,
    requests.Grep: grep.grep,
    requests.Verify: freshness.verify,
    requests.Wrote: freshness.wrote,
    requests.Forget: freshness.forget,
    requests.LocateEdit: edits.locate_edit,
}


class Pipeline:
    def __init__(self, source: PolicySource, audit: AuditWriter, shared: Shared) -> None:
        self._source = source
        self._audit = audit
        self._shared = shared
        self._shares = Shares()
        self.on_answer: Callable[[str, Sequence[Access], float], None] | None = None
        """Told each call's operation, events and seconds."""

    def handle(self, incoming: Incoming[R], deadline: Deadline) -> R:
        """The answer to one call. Raises `Refused`, and nothing else (promise 6)."""
        try:
            return self._steps(incoming, deadline)
        except Refused:
            raise
        except Exception:
            raise _failed() from None

    def _steps(self, incoming: Incoming[R], deadline: Deadline) -> R:
        started = time.perf_counter()
        deadline.announce()
        caller = turn = None
        try:
            try:
                # 1. Identify the caller and wait for its turn, before reading what it sent (promises 6 and 7).
                caller = incoming.identify(self._source.callers)
                share = self._shares.of(caller.name)
                turn = share.wait_for_turn(caller.policy.spec.limits, deadline)
                origin, request = incoming.receive()
                if caller.policy not in (callers := self._source.callers).policies:
                    caller = incoming.identify(callers)  # A reload came while the call waited.
            except Refused as refusal:
                raise self._turn_away(incoming.stranger(), caller, refusal, started) from None
            # 2. Validate, resolve, judge, open, scan, read and confirm (promises 1, 2, 4 and 5).
            pending = _run(Call(caller, origin, self._shared, deadline, share), request, incoming)
            if len(pending.events) == 1:
                turn.end()  # Waiting for the disk takes no worker, unless what waits is large.
            # 3. Record it. Nothing leaves, not even a refusal's cause, until that is signed and on disk (promise 3).
            receipt = self._record(request.operation, pending.events, started)
            # 4. Only now is there an answer, and has the session seen anything.
            return pending.release(receipt)
        finally:
            if turn:
                turn.end()

    def _turn_away(self, stranger: Access, caller: Caller | None, refusal: Refused, started: float) -> Refused:
        """Record a call that never ran. A flood of these costs a few records a second."""
        event = Access(stranger.operation, caller=caller.name) if caller else stranger
        event = replace(event, outcome="refused", reason=refusal.reason.value)
        if self._audit.folds(event):
            self._count(event.operation, [event], started)
        else:
            refusal.log, refusal.audit_seq = self._record(event.operation, [event], started)
        return refusal

    def _record(self, operation: str, events: Sequence[Access], started: float) -> Receipt:
        try:
            return self._audit.append(events)
        except Refused as refusal:
            events = [Access(operation, "refused", events[0].caller, reason=refusal.reason.value)]
            raise
        finally:
            self._count(operation, events, started)

    def _count(self, operation: str, events: Sequence[Access], started: float) -> None:
        if self.on_answer:
            self.on_answer(operation, events, time.perf_counter() - started)


def _run(call: Call, request: Request[R], incoming: Incoming[R]) -> Pending[R]:
    attempt = attempt_of(request)
    operation = cast("Callable[[Call, Attempt, Request[R]], Pending[R]]", _OPERATIONS[type(request)])
    try:
        call.check_ids(attempt)
        pending = operation(call, attempt, request)
        if pending.size > _SMALL_BYTES:
            incoming.when_taken(call.share.hold(pending.size))
        return pending
    except Refused as refusal:
        return call.refuse(attempt, refusal)
    except Exception:
        return call.refuse(attempt, _failed())


def _failed() -> Refused:
    log.exception("request_failed")
    return Refused(Reason.INTERNAL, "The gateway failed; the cause is in its log.")

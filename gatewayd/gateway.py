"""The one place that orders the steps of a request. Every interface only translates to `Pipeline.handle`."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from gatewayd.audit.writer import AuditWriter, Record
from gatewayd.core import discovery, freshness, reads
from gatewayd.core.call import Call
from gatewayd.core.shares import Shares
from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.policy.callers import Caller, Callers
from gatewayd.policy.source import PolicySource
from gatewayd.text.document import Library

log = logging.getLogger("gatewayd")

# Each method's name in the audit log, and the function that validates, judges, opens and reads for it.
OPERATIONS: dict[str, tuple[str, Callable[[Call, Any], Any]]] = {
    "Read": ("read", reads.read),
    "ReadMany": ("read_many", reads.read_many),
    "Prepare": ("prepare", reads.prepare),
    "ReadPrepared": ("read", reads.read_prepared),
    "Check": ("check", reads.check),
    "List": ("list", discovery.list_entries),
    "Grep": ("grep", discovery.grep),
    "Verify": ("verify", freshness.verify),
    "Wrote": ("wrote", freshness.wrote),
    "Forget": ("forget", freshness.forget),
}

Identify = Callable[[Callers], Caller]


class Pipeline:
    def __init__(self, source: PolicySource, audit: AuditWriter, library: Library) -> None:
        self._source = source
        self._audit = audit
        self.shares = Shares(library)
        self.on_answer: Callable[[str, Sequence[Record], float], None] | None = None

    def handle(self, method: str, identify: Identify, receive: Callable[[], Any], deadline: Deadline) -> Any:
        """The reply to one call. Raises `Refused`, and nothing else (promise 6)."""
        try:
            return self._steps(method, identify, receive, deadline)
        except Refused:
            raise
        except Exception:
            raise _failed() from None

    def _steps(self, method: str, identify: Identify, receive: Callable[[], Any], deadline: Deadline) -> Any:
        started = time.perf_counter()
        deadline.announce()
        name, operation = OPERATIONS[method]
        who: dict[str, object] = {"operation": name}
        try:
            # 1. Identify the caller and wait for its turn, before reading what it sent (promises 6 and 7).
            caller = identify(self._source.callers)
            who["caller"] = caller.name
            share = self.shares.of(caller)
            share.enter(caller.policy.spec.limits, deadline)
            try:
                request = receive()
                caller = self._again(identify, caller)
                # 2. Validate, resolve, judge, open, mask and read (promises 1, 2, 4 and 5).
                call = Call(name, caller, share, deadline)
                outcome = self._run(operation, call, request)
            finally:
                share.leave()
        except Refused as refusal:
            raise self._turn_away(who, refusal, started) from None
        # 3. Record it. Nothing leaves, not even a refusal's cause, until that is signed and on disk (promise 3).
        call.stamp(*self._record(who, call.records, started))
        # 4. Only now has the session seen anything.
        call.observe()
        if isinstance(outcome, Refused):
            raise outcome
        return outcome

    def _again(self, identify: Identify, caller: Caller) -> Caller:
        """The caller under the policies in force now: a reload may have come while the call waited."""
        return caller if caller.policy in (callers := self._source.callers).policies else identify(callers)

    def _run(self, operation: Callable[[Call, Any], Any], call: Call, request: Any) -> Any:
        try:
            call.begin(request)
            return operation(call, request)
        except Refused as refusal:
            return call.refuse_all(refusal)
        except Exception:
            return call.refuse_all(_failed())

    def _turn_away(self, who: dict[str, object], refusal: Refused, started: float) -> Refused:
        """Record a call that never ran. A flood of these costs a few records a second."""
        who["reason"] = refusal.reason.value
        records = [{**who, "outcome": "refused"}]
        if self._audit.fold(**who):
            self._count(who, records, started)
        else:
            refusal.log, refusal.audit_seq = self._record(who, records, started)
        return refusal

    def _record(self, who: Record, records: Sequence[Record], started: float) -> tuple[str, int]:
        try:
            return self._audit.append(records)
        except Refused as refusal:
            records = [{**who, "reason": refusal.reason.value}]
            raise
        finally:
            self._count(who, records, started)

    def _count(self, who: Record, records: Sequence[Record], started: float) -> None:
        if self.on_answer:
            self.on_answer(str(who["operation"]), records, time.perf_counter() - started)


def _failed() -> Refused:
    log.exception("request_failed")
    return Refused(Reason.INTERNAL, "The gateway failed; the cause is in its log.")

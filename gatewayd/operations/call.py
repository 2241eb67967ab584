"""What an operation is given, and what it returns."""

import os
from collections.abc import Callable, Sequence
from typing import Generic, Never, NoReturn, TypeVar

from msgspec import Struct

from gatewayd import limits
from gatewayd.access.asker import Asker, Attempt
from gatewayd.access.shared import Shared
from gatewayd.deadline import Deadline
from gatewayd.errors import Refused, invalid
from gatewayd.model.events import Access, Receipt
from gatewayd.model.requests import Origin, Request
from gatewayd.operations.shares import Share
from gatewayd.policy.callers import Caller

R_co = TypeVar("R_co", covariant=True)


class Pending(Struct, Generic[R_co], frozen=True):
    """An answer that exists only once its events are on record: `release` takes the writer's receipt (promise 3)."""

    events: Sequence[Access]
    release: Callable[[Receipt], R_co]
    """It also notes what the session has now seen. For a refusal, it raises."""
    size: int = 0
    """About how many bytes the answer takes."""


class Call(Asker):
    __slots__ = ("share",)

    def __init__(self, caller: Caller, origin: Origin, shared: Shared, deadline: Deadline, share: Share) -> None:
        super().__init__(caller, origin, shared, deadline)
        self.share = share

    def check_ids(self, attempt: Attempt) -> None:
        origin = self.origin
        ids = (origin.session, attempt.call_id or "", origin.on_behalf_of, origin.client)
        if len(longest := max(ids, key=len)) > limits.ID_CHARS:
            name = ("session", "call_id", "on_behalf_of", "client")[ids.index(longest)]
            raise invalid(f"The {name} is longer than {limits.ID_CHARS} characters.")

    def refuse(self, attempt: Attempt, refusal: Refused, then: Callable[[], None] | None = None) -> Pending[Never]:
        # Not the exception itself, whose traceback would keep all that the request has read until it is collected.
        cause = refusal.reason, refusal.message, refusal.rule, refusal.retry_after

        def release(receipt: Receipt) -> NoReturn:
            if then:
                then()
            raise Refused(*cause, *receipt)

        return Pending([self.event(attempt, refusal)], release)


def attempt_of(request: Request[object]) -> Attempt:
    """What the log is told of a request, however it ends."""
    path, pattern = getattr(request, "path", None), getattr(request, "pattern", None)
    operation = "search" if pattern and request.operation == "read" else request.operation
    return Attempt(operation, path and os.fspath(path), request.call_id, pattern, getattr(request, "glob", None))

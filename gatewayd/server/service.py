"""gRPC calls as calls of the pipeline, and refusals as statuses."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from gatewayd import limits, wire
from gatewayd.deadline import Deadline, expired
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.gateway import Pipeline
from gatewayd.policy.callers import Caller, Callers

Door = Callable[[Callers, grpc.ServicerContext], Caller]
"""How the callers of one listener are told apart."""

_CODES = {
    Reason.INVALID_ARGUMENT: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Reason.DENIED: grpc.StatusCode.PERMISSION_DENIED,
    Reason.OUTSIDE_WORKSPACE: grpc.StatusCode.PERMISSION_DENIED,
    Reason.CHANGED: grpc.StatusCode.ABORTED,
    Reason.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Reason.RATE_LIMITED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.DEADLINE_EXCEEDED: grpc.StatusCode.DEADLINE_EXCEEDED,
    Reason.AUDIT_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Reason.INTERNAL: grpc.StatusCode.INTERNAL,
}
# The message goes out three times, once percent-encoded, and clients drop trailers over 8 KiB.
_MESSAGE_BYTES = 900
_LARGE_REPLY = 16 * limits.KIB
# Threads start on demand. What bounds them is each caller's share, so no caller waits for another's.
_THREADS = 16 * limits.CALLS_IN_FLIGHT


def own_socket(path: str) -> Door:
    return lambda callers, _: callers.on_own_socket(path)


def shared_socket(callers: Callers, context: grpc.ServicerContext) -> Caller:
    return callers.local or callers.with_token(_token(context))


def tls(callers: Callers, context: grpc.ServicerContext) -> Caller:
    names: Any = context.auth_context().get("x509_subject_alternative_name", ())
    return callers.on_tls(_token(context), [name.decode(errors="replace") for name in names])


def _token(context: grpc.ServicerContext) -> str | None:
    for key, value in context.invocation_metadata():
        if key == "authorization":
            scheme, _, token = str(value).partition(" ")
            return token.strip() if scheme.lower() == "bearer" else ""
    return None


class Service:
    def __init__(self, pipeline: Pipeline, seconds: float) -> None:
        self._pipeline = pipeline
        self._seconds = seconds
        self.pool = ThreadPoolExecutor(_THREADS, "gatewayd-call")
        self._receiving: dict[grpc.ServicerContext, Deadline] = {}

    def cancel_overdue(self) -> None:
        """End the calls whose request has not arrived by their deadline. Call it a few times a second."""
        for context, deadline in self._receiving.copy().items():
            if not deadline.remaining():
                context.cancel()

    def handlers(self, door: Door) -> dict[str, Any]:
        handlers: dict[str, Any] = {}
        for method in wire.REQUESTS:
            behaviour: Any = partial(self._answer, method, door)
            behaviour.experimental_thread_pool = self.pool
            # On the wire this is the same as a unary call, but the handler runs before the body is waited for.
            handlers[method] = grpc.stream_unary_rpc_method_handler(behaviour)
        return handlers

    def _answer(self, method: str, door: Door, bodies: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        deadline = Deadline(min(self._seconds, context.time_remaining()))
        if not context.add_callback(deadline.cancel):
            deadline.cancel()
        known: list[Caller] = []

        def identify(callers: Callers) -> Caller:
            known.append(door(callers, context))
            return known[-1]

        def receive() -> Any:
            self._receiving[context] = deadline
            try:
                return _receive(method, bodies)
            finally:
                del self._receiving[context]

        try:
            reply = self._pipeline.handle(method, identify, receive, deadline)
        except Refused as refusal:
            _abort(context, refusal)
        body: bytes = reply.SerializeToString()
        if len(body) > _LARGE_REPLY:
            share = self._pipeline.shares.of(known[-1])
            if context.add_callback(partial(share.hold, -len(body))):
                share.hold(len(body))
        return body


def _receive(method: str, bodies: Iterator[bytes]) -> Any:
    try:
        return wire.REQUESTS[method].FromString(next(bodies))
    except (DecodeError, StopIteration):
        raise invalid(
            f"The request is not a valid {method} request of at most {limits.REQUEST_BYTES:,} bytes."
        ) from None
    except grpc.RpcError:
        raise expired() from None


def _abort(context: grpc.ServicerContext, refusal: Refused) -> NoReturn:
    code = _CODES.get(refusal.reason, grpc.StatusCode.FAILED_PRECONDITION)
    refusal.message = refusal.message.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=str(refusal))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=refusal.reason, domain="gatewayd"))
    if refusal.retry_after:
        retry = error_details_pb2.RetryInfo()
        retry.retry_delay.FromMilliseconds(round(refusal.retry_after * 1000))
        status.details.add().Pack(retry)
    context.set_trailing_metadata(
        (
            ("grpc-status-details-bin", status.SerializeToString()),
            (wire.REFUSAL_TRAILER, wire.pack(refusal).SerializeToString()),
            ("gatewayd-reason", refusal.reason.value),
        )
    )
    context.abort(code, status.message)

"""gRPC calls as calls of the pipeline, and refusals as statuses."""

import hashlib
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from gatewayd import limits, wire
from gatewayd.deadline import Deadline, expired
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.model.events import Access
from gatewayd.model.requests import Origin, Request
from gatewayd.pipeline import Pipeline
from gatewayd.policy.callers import Caller, Callers

R = TypeVar("R")

Authenticate = Callable[[Callers, grpc.ServicerContext], Caller]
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
# Threads start on demand. What bounds them is each caller's share, so no caller waits for another's.
_THREADS = 16 * limits.CALLS_IN_FLIGHT


def own_socket(path: str) -> Authenticate:
    return lambda callers, _: callers.on_own_socket(path)


def shared_socket(callers: Callers, context: grpc.ServicerContext) -> Caller:
    return callers.on_shared_socket(_token(context))


def tls(callers: Callers, context: grpc.ServicerContext) -> Caller:
    names: Any = context.auth_context().get("x509_subject_alternative_name", ())
    return callers.on_tls(_token(context), [name.decode(errors="replace") for name in names])


def _token(context: grpc.ServicerContext) -> str | None:
    for key, value in context.invocation_metadata():
        if key == "authorization":
            scheme, _, token = str(value).partition(" ")
            return token.strip() if scheme.lower() == "bearer" else ""
    return None


class Listener(NamedTuple):
    address: str
    authenticate: Authenticate


class _Incoming(Generic[R]):
    def __init__(
        self, method: wire.Method[R], listener: Listener, context: grpc.ServicerContext, body: Callable[[], bytes]
    ) -> None:
        self._method = method
        self._listener = listener
        self._context = context
        self._body = body

    def identify(self, callers: Callers) -> Caller:
        return self._listener.authenticate(callers, self._context)

    def receive(self) -> tuple[Origin, Request[R]]:
        try:
            return self._method.decode_request(self._body())
        except (DecodeError, StopIteration):
            most = f"at most {limits.REQUEST_BYTES:,} bytes"
            raise invalid(f"The request is not a valid {self._method.name} request of {most}.") from None
        except grpc.RpcError:
            raise expired() from None

    def stranger(self) -> Access:
        # The start of the hash that a policy would hold: enough to tell which token it was.
        token = _token(self._context)
        return Access(
            self._method.request.operation,
            listener=self._listener.address,
            peer=re.sub(r"^unix.*", "unix", self._context.peer())[: limits.ID_CHARS],
            token_fingerprint=hashlib.sha256(token.encode(errors="replace")).hexdigest()[:8] if token else None,
        )

    def when_taken(self, release: Callable[[], None]) -> None:
        if not self._context.add_callback(release):
            release()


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

    def handlers(self, listener: Listener) -> dict[str, Any]:
        handlers: dict[str, Any] = {}
        for method in wire.METHODS:
            behaviour: Any = partial(self._answer, method, listener)
            behaviour.experimental_thread_pool = self.pool
            # On the wire this is the same as a unary call, but the handler runs before the body is waited for.
            handlers[method.name] = grpc.stream_unary_rpc_method_handler(behaviour)
        return handlers

    def _answer(
        self, method: wire.Method[R], listener: Listener, bodies: Iterator[bytes], context: grpc.ServicerContext
    ) -> bytes:
        deadline = Deadline(min(self._seconds, context.time_remaining()))
        if not context.add_callback(deadline.cancel):
            deadline.cancel()

        def body() -> bytes:
            self._receiving[context] = deadline
            try:
                return next(bodies)
            finally:
                del self._receiving[context]

        try:
            return method.encode_result(self._pipeline.handle(_Incoming(method, listener, context, body), deadline))
        except Refused as refusal:
            _abort(context, refusal)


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
            (wire.REFUSAL_TRAILER, wire.pack_refusal(refusal).SerializeToString()),
            ("gatewayd-reason", refusal.reason.value),
        )
    )
    context.abort(code, status.message)

"""Clients of a daemon. They never read a workspace themselves, whatever fails."""

import os
from typing import Any, TypeVar

import grpc

from gatewayd import limits, places, wire
from gatewayd.client.methods import AsyncMethods, Methods, Session
from gatewayd.display import printable
from gatewayd.errors import Reason, Refused, SetupError, invalid
from gatewayd.model.requests import Request, StrPath
from gatewayd.v1 import gateway_pb2 as pb

R = TypeVar("R")

_OPTIONS = (
    # Find a restarted daemon quickly, and do not inherit another client's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


class _Remote(Session):
    _grpc: Any

    def __init__(
        self,
        address: StrPath | None = None,
        token: str | None = None,
        session: str | None = None,
        *,
        on_behalf_of: str | None = None,
        timeout: float | None = 2 * limits.DEADLINE_SECONDS,
        tls_ca: StrPath | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
    ) -> None:
        """`address` is `unix:PATH`, or `HOST:PORT` for TLS.

        Without one, GATEWAYD_ADDRESS and GATEWAYD_TOKEN apply, and then the socket of a bare `gatewayd serve`.
        """
        if not address:
            address = os.environ.get("GATEWAYD_ADDRESS") or f"unix:{places.socket()}"
            token = token or os.environ.get("GATEWAYD_TOKEN")
        self.address = address if isinstance(address, str) and ":" in address else f"unix:{address}"
        super().__init__(session, on_behalf_of)
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise SetupError("the token holds characters that no token has")
        self._options = {"timeout": timeout, "metadata": (("authorization", f"Bearer {token}"),) if token else None}
        if self.address.startswith("unix:"):
            self._channel = self._grpc.insecure_channel(self.address, _OPTIONS)
        else:
            if bool(tls_cert) != bool(tls_key):
                raise SetupError("a client certificate needs both its certificate and its key file")
            credentials = grpc.ssl_channel_credentials(
                _pem(tls_ca, "CERTIFICATE"), _pem(tls_key, "PRIVATE KEY"), _pem(tls_cert, "CERTIFICATE")
            )
            self._channel = self._grpc.secure_channel(self.address, credentials, _OPTIONS)
        self._stubs = {
            method.request: (method, self._channel.unary_unary(f"/{wire.SERVICE}/{method.name}"))
            for method in wire.METHODS
        }

    def _start(self, request: Request[R]) -> tuple[wire.Method[R], Any]:
        """The method, and what its stub returns."""
        method, stub = self._stubs[type(request)]
        return method, stub(method.encode_request(self._origin(), request), **self._options)

    def _refusal(self, error: Any) -> Refused:
        for key, value in error.trailing_metadata() or ():
            if key == wire.REFUSAL_TRAILER:
                return wire.unpack_refusal(pb.Refusal.FromString(value))
        # The daemon cancels a call that is overdue before it has arrived.
        if error.code() in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED):
            return Refused(Reason.DEADLINE_EXCEEDED, "The gateway did not answer in time. Ask for less at once.")
        if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
            return invalid(f"The request is larger than {limits.REQUEST_BYTES:,} bytes.")
        cause = printable(str(error.details()).rpartition(self.address)[2].lstrip(": ")[-200:])
        advice = "Start `gatewayd serve` and wait for its 'serving' line, or check the address"
        if not self.address.startswith("unix:"):
            advice = "Check the address, the authority (--tls-ca), and whether it needs a client certificate"
        elif not os.environ.get("XDG_RUNTIME_DIR") and self.address == f"unix:{places.socket()}":
            advice = (
                "XDG_RUNTIME_DIR is not set here, as some runtimes drop it. If a daemon is running, "
                "pass its socket with --address; if not, start `gatewayd serve`"
            )
        return Refused(Reason.UNAVAILABLE, f"No gateway answers at {self.address}. {advice}. ({cause})")


class Client(_Remote, Methods):
    """Safe to share between threads."""

    _grpc = grpc

    def _send(self, request: Request[R]) -> R:
        try:
            method, body = self._start(request)
            return method.decode_result(body)
        except grpc.RpcError as error:
            raise self._refusal(error) from None

    def close(self) -> None:
        self._channel.close()


class AsyncClient(_Remote, AsyncMethods):
    """Make it inside the event loop that will use it."""

    _grpc = grpc.aio

    async def _send(self, request: Request[R]) -> R:
        try:
            method, body = self._start(request)
            return method.decode_result(await body)
        except grpc.RpcError as error:
            raise self._refusal(error) from None

    async def close(self) -> None:
        await self._channel.close()


def _pem(path: StrPath | None, kind: str) -> bytes | None:
    if not path:
        return None
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    if f"{kind}-----".encode() not in content:
        raise SetupError(f"{path} holds no {kind.lower()} in PEM form")
    return content

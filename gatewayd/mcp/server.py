"""One MCP client's conversation. The gateway is loaded only once the client has its list of tools."""

from __future__ import annotations

import select
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from gatewayd import limits
from gatewayd.display import printable, quoted
from gatewayd.errors import PolicyError, Reason, Refused, SetupError, invalid
from gatewayd.mcp import protocol
from gatewayd.mcp.budget import budget_for
from gatewayd.mcp.protocol import Json, Message, Params, ProtocolError
from gatewayd.mcp.tools import TOOLS, text_content

if TYPE_CHECKING:
    from gatewayd.client.methods import Methods

_PATIENCE_SECONDS = 1
_TOKEN_ADVICE = (
    " If the user has set GATEWAYD_TOKEN, this runtime may keep it from MCP servers: "
    "name it in the server's configuration, or pass --token-file."
)


def serve(connect: Callable[[], Methods], max_output_bytes: int | None) -> None:
    """Returns when the client closes standard input. Raises `SetupError` if the gateway could never be loaded."""
    server = _Server(connect, max_output_bytes)
    try:
        # Whoever tries the command by hand sends nothing, and should hear of a bad policy now.
        if not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
            server.gateway()
        with server.workers:
            for line in sys.stdin.buffer:
                if not line.isspace():
                    server.receive(line)
        server.gateway()
    finally:
        server.close()


class _Server:
    def __init__(self, connect: Callable[[], Methods], max_output_bytes: int | None) -> None:
        self.workers = ThreadPoolExecutor(limits.WORKERS)
        self._connect = connect
        self._max_output_bytes = max_output_bytes
        self._replies = protocol.Replies()
        self._tools = [tool.listing(name) for name, tool in TOOLS.items()]
        self._client_name = ""
        self._cancellations = 0
        self._gateway: Methods | None = None
        self._loading = threading.Lock()

    def gateway(self) -> Methods:
        """After a failure the next call tries again, so a mended policy needs no restart."""
        with self._loading:
            self._gateway = self._gateway or self._connect()
            return self._gateway

    def close(self) -> None:
        if self._gateway:
            self._gateway.close()

    def receive(self, line: bytes) -> None:
        message = Message()
        try:
            message = protocol.parse(line)
            if message.method == "notifications/cancelled":
                self._cancellations += 1
                self._forget_what_was_shown()
            elif message.method and message.id is not None:
                self._request(message, message.method, protocol.params_of(message))
        except ProtocolError as error:
            self._replies.error(message, error)

    def _request(self, message: Message, method: str, params: Params) -> None:
        self._client_name = params.client_name or self._client_name
        if method != "tools/call":
            self._replies.result(message, params, protocol.describe_server(method, params, self._tools))
            if method == "tools/list":
                self.workers.submit(self._loaded)
        elif self._gateway and params.name == "read_file" and not (params.arguments or {}).get("pattern"):
            self._call(message, params, self._cancellations)  # Quicker than the trip to a thread.
        else:
            self.workers.submit(self._call, message, params, self._cancellations)

    def _call(self, message: Message, params: Params, earlier_cancellations: int) -> None:
        try:
            outcome = self._outcome(params)
            if self._cancellations != earlier_cancellations:
                self._forget_what_was_shown()
            self._replies.result(message, params, outcome)
        except Exception:
            traceback.print_exc()
            self._replies.error(message, ProtocolError(protocol.INTERNAL_ERROR, "Internal error"))

    def _outcome(self, params: Params) -> Json:
        try:
            if not (tool := TOOLS.get(params.name)):
                raise invalid(f"There is no tool {quoted(params.name)}.")
            gateway, budget = self._loaded(), budget_for(self._client_name, self._max_output_bytes)
            gateway.client = self._client_name[: limits.ID_CHARS]
            return {"content": tool.call(gateway, budget, params.arguments or {}), "isError": False}
        except Refused as refusal:
            advice = _TOKEN_ADVICE if refusal.reason is Reason.UNAUTHENTICATED else ""
            return {"content": text_content(f"{refusal}{advice}"), "isError": True}

    def _loaded(self) -> Methods:
        """Clients hide a server's standard error, so the model is told too why there is no gateway."""
        try:
            return self.gateway()
        except (SetupError, OSError) as error:
            print(printable(f"gatewayd: {error}", "\n"), file=sys.stderr)
            cause = str(error)
            if isinstance(error, PolicyError):  # Its message may quote the policy, which is not the model's to read.
                file, line, _ = error.problems[0]
                cause = f"the policy has an error at {file}:{line}, which `gatewayd policy check` explains"
            raise Refused(Reason.UNAVAILABLE, printable(f"gatewayd cannot start. Tell the user: {cause}.")) from None

    def _forget_what_was_shown(self) -> None:
        """A client drops the reply to a call that it has cancelled, though that may be on its way already."""
        if self._gateway:
            with suppress(Refused):
                self._gateway.forget()

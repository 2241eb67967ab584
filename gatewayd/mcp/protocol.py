"""MCP over standard input and output, for a server that has only tools.

It is spoken here because importing the official SDK takes most of the second that Codex gives a server to start. The
tests drive it with the SDK's client. It asks a client for nothing, so a client's roots change nothing.
"""

import fcntl
import json
import os
import threading
from contextlib import suppress
from typing import Any

import msgspec

from gatewayd import __version__

Json = dict[str, Any]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
_UNSUPPORTED_VERSION = -32022

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"
"""It has no `initialize`: each request names the version and the client."""
_RESERVED = "io.modelcontextprotocol/"
_SERVER = {"name": "gatewayd", "version": __version__}
_CAPABILITIES: Json = {"tools": {}}
_NOT_CACHED = {"cacheScope": "private", "ttlMs": 0}


class ProtocolError(Exception):
    def __init__(self, code: int, message: str, **data: object) -> None:
        self.error = {"code": code, "message": message, **({"data": data} if data else {})}


class _Client(msgspec.Struct):
    name: str = ""


class _Meta(msgspec.Struct, rename={"version": f"{_RESERVED}protocolVersion", "client": f"{_RESERVED}clientInfo"}):
    version: str | None = None
    client: _Client | None = None


class Params(msgspec.Struct, rename={"meta": "_meta", "version": "protocolVersion", "client": "clientInfo"}):
    """Those of every method that is served."""

    meta: _Meta | None = None
    version: str | None = None
    client: _Client | None = None
    name: str = ""
    arguments: Json | None = None

    @property
    def client_name(self) -> str | None:
        client = self.client or (self.meta and self.meta.client)
        return client.name if client else None

    @property
    def stateless(self) -> bool:
        return bool(self.meta and self.meta.version)


class Message(msgspec.Struct):
    id: int | str | None = None
    """None in a notification."""
    method: str | None = None
    params: Any = None


def parse(line: bytes) -> Message:
    try:
        # Unlike msgspec, json takes half a surrogate pair, so a model that sends one gets an answer.
        return msgspec.convert(json.loads(line), Message)
    except msgspec.ValidationError as error:
        raise ProtocolError(INVALID_REQUEST, str(error)) from None
    except (ValueError, RecursionError) as error:
        raise ProtocolError(PARSE_ERROR, str(error)) from None


def params_of(message: Message) -> Params:
    try:
        params = msgspec.convert(message.params or {}, Params)
    except msgspec.ValidationError as error:
        raise ProtocolError(INVALID_PARAMS, str(error)) from None
    if params.meta and params.meta.version not in (None, _STATELESS_VERSION) and message.method != "initialize":
        versions = {"supported": [_STATELESS_VERSION], "requested": params.meta.version}
        raise ProtocolError(_UNSUPPORTED_VERSION, "Unsupported protocol version", **versions)
    return params


def describe_server(method: str, params: Params, tools: list[Json]) -> Json:
    """The result of any request but a tool call."""
    match method:
        case "initialize":
            version = params.version if params.version in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[-1]
            return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}
        case "server/discover":
            return {"supportedVersions": [_STATELESS_VERSION], "capabilities": _CAPABILITIES, **_NOT_CACHED}
        case "tools/list":
            return {"tools": tools, **(_NOT_CACHED if params.stateless else {})}
        case "ping":
            return {}
    raise ProtocolError(METHOD_NOT_FOUND, "Method not found")


class Replies:
    """Takes standard output for itself, so that what a guard prints cannot reach the client. Safe between threads."""

    def __init__(self) -> None:
        self._out = open(os.dup(1), "wb")  # noqa: SIM115
        self._lock = threading.Lock()
        os.dup2(2, 1)
        with suppress(OSError):  # If it is a pipe, let a whole reply fit in it.
            fcntl.fcntl(self._out, fcntl.F_SETPIPE_SZ, 2**20)

    def result(self, to: Message, params: Params, result: Json) -> None:
        if params.stateless:
            result = {**result, "resultType": "complete", "_meta": {f"{_RESERVED}serverInfo": _SERVER}}
        self._send({"jsonrpc": "2.0", "id": to.id, "result": result})

    def error(self, to: Message, error: ProtocolError) -> None:
        self._send({"jsonrpc": "2.0", "id": to.id, "error": error.error})

    def _send(self, reply: Json) -> None:
        line = msgspec.json.encode(reply) + b"\n"
        with self._lock:
            self._out.write(line)
            self._out.flush()

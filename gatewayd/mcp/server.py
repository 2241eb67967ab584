"""The tools on the official SDK, over stdio. It asks a client for nothing, so a client's roots change nothing."""

import asyncio
import fcntl
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from gatewayd import __version__
from gatewayd.client.methods import Methods
from gatewayd.display import quoted
from gatewayd.errors import Refused, invalid
from gatewayd.mcp.tools import TOOLS


class _Stdio:
    """Standard input and output for the SDK, whose own go to a worker thread and back three times a call."""

    def __init__(self) -> None:
        # What a guard prints must not reach the client.
        self._out = open(os.dup(1), "wb")  # noqa: SIM115
        os.dup2(2, 1)
        with suppress(OSError):  # If it is a pipe, let a whole reply fit in it.
            fcntl.fcntl(self._out, fcntl.F_SETPIPE_SZ, 2**20)

    async def __aiter__(self) -> AsyncIterator[str]:
        lines: asyncio.Queue[str] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def pump() -> None:
            with suppress(RuntimeError), open(os.dup(sys.stdin.fileno()), encoding="utf-8", errors="replace") as stdin:
                for line in stdin:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, "")

        threading.Thread(target=pump, daemon=True).start()
        while line := await lines.get():
            yield line

    async def write(self, text: str) -> None:
        self._out.write(text.encode())

    async def flush(self) -> None:
        self._out.flush()


def serve(gateway: Methods, cap: int | None) -> None:
    """Returns when the client closes standard input."""
    read_only = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    tools = [
        types.Tool(name=name, description=tool.description, input_schema=tool.schema(), annotations=read_only)
        for name, tool in TOOLS.items()
    ]

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        arguments, failed = call.arguments or {}, False
        try:
            if not (tool := TOOLS.get(call.name)):
                raise invalid(f"There is no tool {quoted(call.name)}.")
            if call.name == "read_file" and not arguments.get("pattern"):
                text = tool.call(gateway, cap, arguments)  # Quicker than the trip to a thread.
            else:
                text = await asyncio.to_thread(tool.call, gateway, cap, arguments)
        except Refused as refusal:
            text, failed = str(refusal), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    async def run() -> None:
        server = Server("gatewayd", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
        stdio: Any = _Stdio()
        async with stdio_server(stdio, stdio) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())

"""The MCP server, driven by the official client."""

import asyncio
import os
import subprocess
import sys

import mcp
import pytest
from support import PROGRAM, rows


def converse(flags, *calls):
    async def talk():
        server = mcp.StdioServerParameters(command=PROGRAM, args=["mcp", *map(str, flags)], env=dict(os.environ))
        async with mcp.Client(server) as client:
            results = [await client.call_tool(name, arguments) for name, arguments in calls]
            return (await client.list_tools()).tools, [(result.is_error, result.content[0].text) for result in results]

    return asyncio.run(talk())


@pytest.mark.parametrize("embedded", [False, True])
def test_every_tool(live, tmp_path, embedded):
    live.put("src/f", rows(404))
    tools, answers = converse(
        ["--workspace", live.work, "--state-dir", tmp_path] if embedded else ["--address", live.address],
        ("read_file", {"path": "src/f", "tail": "1", "line_numbers": "false", "pattern": None}),
        ("verify_file", {"file_path": "src/f"}),
        ("read_files", {"paths": ["src/f", ".env"]}),
        ("list_files", {}),
        ("search_files", {"pattern": 404, "path": ""}),
        ("read_file", {"file_path": "../x"}),
        ("read_file", {"file_path": "src/f", "limit": "many"}),
        ("read_file", {"file_path": "src/f", "session": "another"}),
        ("read_file", {}),
    )
    assert len(tools) == 5 and all(tool.annotations.read_only_hint for tool in tools)
    errors, texts = zip(*answers, strict=True)
    assert errors == (False,) * 5 + (True,) * 4
    assert texts[0].endswith("\nrow 404\n") and "==> .env <==\n# denied" in texts[2]
    assert (texts[1], texts[3], texts[4]) == ("fresh: src/f\n", "src/\nsrc/f\n", "src/f:404:row 404\n")
    assert [text.partition(":")[0] for text in texts[5:]] == ["outside_workspace"] + ["invalid_argument"] * 3


def test_the_cap_for_small_token_limits(live):
    for number in range(200):
        live.put(f"file-{number}", rows(500))
    _, answers = converse(
        ["--address", live.address, "--max-output-bytes", 1000],
        ("read_file", {"file_path": "file-0", "max_output_bytes": 50_000}),
        ("read_files", {"paths": ["file-0", "file-1"]}),
        ("list_files", {}),
        ("search_files", {"pattern": "row"}),
    )
    assert all(900 < len(text) < 1600 and ("Stopped" in text or "Continue" in text) for _, text in answers)


def test_without_the_extra_it_says_how_to_install_it():
    script = "import sys; sys.modules['mcp_types'] = None; from gatewayd.cli import main; sys.exit(main(['mcp']))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "pip install 'gatewayd[mcp]'" in done.stderr

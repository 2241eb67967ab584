"""The MCP server, driven by the official client."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import mcp
import pytest
from support import PROGRAM, rows, run, token_caller


def converse(flags, *calls, mode="auto"):
    async def talk():
        server = mcp.StdioServerParameters(command=PROGRAM, args=["mcp", *map(str, flags)], env=dict(os.environ))
        async with mcp.Client(server, mode=mode) as client:
            results = [await client.call_tool(name, arguments) for name, arguments in calls]
            return (await client.list_tools()).tools, [(result.is_error, result.content[0].text) for result in results]

    return asyncio.run(talk())


@pytest.mark.parametrize(("embedded", "mode"), [(False, "legacy"), (True, "auto")])
def test_every_tool(live, tmp_path, embedded, mode):
    live.put("src/f", rows(404))
    tools, answers = converse(
        ["--workspace", live.work, "--state-dir", tmp_path] if embedded else ["--address", live.address],
        ("read_file", {"path": "src/f", "tail": "1", "line_numbers": "false", "pattern": None}),
        ("verify_file", {"file_path": "src/f"}),
        ("read_files", {"paths": ["src/f", ".env"]}),
        ("list_files", {"wait_for_previous": True}),
        ("search_files", {"pattern": 404, "path": ""}),
        ("read_file", {"file_path": "../x"}),
        ("read_file", {"file_path": "src/f", "limit": "many"}),
        ("read_file", {"file_path": "src/f", "session": "another"}),
        ("read_file", {}),
        mode=mode,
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
    for _, text in answers:
        assert 700 < len(text) < 1600 and ("Stopped" in text or "Continue" in text)


def lines_of(*messages):
    return "".join(
        f"{each if isinstance(each, str) else json.dumps({'jsonrpc': '2.0', **each})}\n" for each in messages
    )


def call(name, **arguments):
    return {"id": 9, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@contextmanager
def speaking(*flags, client="tests", program=(PROGRAM,), **popen):
    """A function that sends a message and returns the result, after the handshake."""
    command = [*program, "mcp", *map(str, flags)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **popen) as server:

        def ask(message):
            print(lines_of(message), end="", file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"] if "id" in message else None

        hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": client, "version": "1"}}
        assert ask({"id": 0, "method": "initialize", "params": hello})["protocolVersion"] == "2025-03-26"
        yield ask


def text_of(result):
    return result["content"][0]["text"]


def test_the_tools_are_listed_without_the_gateways_libraries():
    missing = "import sys; sys.modules.update(dict.fromkeys(['grpc', 'google', 'pydantic', 'mcp', 'asyncio']))"
    program = (sys.executable, "-c", f"{missing}; from gatewayd.cli import main; main()")
    with speaking(program=program, stderr=subprocess.DEVNULL) as ask:
        assert len(ask({"id": 1, "method": "tools/list"})["tools"]) == 5


def test_a_bad_policy_is_reported_until_it_is_mended(host):
    host.put("f")
    host.write_policy(private_remark=1)
    flags = "--policy", host.policy, "--state-dir", host.state
    done = run("mcp", *flags, input="")
    assert done.returncode == 1 and "policy.yaml:3: unknown key 'private_remark'" in done.stderr
    with speaking(*flags) as ask:
        failed = ask(call("read_file", file_path="f"))
        assert failed["isError"] and "policy.yaml:3" in text_of(failed) and "remark" not in text_of(failed)
        host.write_policy()
        assert text_of(ask(call("read_file", file_path="f"))).endswith("1\ttext\n")


def test_bad_messages_get_errors_and_end_nothing(live):
    future = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    given = lines_of(
        "{",
        "[]",
        "",
        {"id": 1, "method": "resources/list"},
        {"id": 2, "method": "tools/call", "params": {"arguments": 3}},
        {"id": 3, "method": "tools/list", "params": future},
        {"method": "notifications/unheard-of"},
        call("list_files"),
    )
    *errors, last = map(json.loads, run("mcp", "--address", live.address, input=given).stdout.splitlines())
    codes = [(reply["id"], reply["error"]["code"]) for reply in errors]
    assert codes == [(None, -32700), (None, -32600), (1, -32601), (2, -32602), (3, -32022)]
    assert text_of(last["result"]) == "# No entries.\n"


@pytest.mark.parametrize(("client", "most"), [("tests", 36_000), ("codex-mcp-client", 12_000)])
def test_every_reply_fits_the_client(live, client, most):
    live.put("short", "x\n" * 3000)
    live.put("long", ("é" * 50 + "x\n") * 3000)
    names = [live.put(f"{'deep/' * 20}{number}", "x\n" * 9).name for number in range(256)]
    with speaking("--address", live.address, client=client) as ask:
        for message in (
            call("read_file", file_path="short"),
            call("read_file", file_path="long"),
            call("read_file", file_path="short", pattern="x", max_matches=2000),
            call("read_files", paths=["short", "long"] * 128),
            call("read_files", paths=[f"{'deep/' * 20}{name}" for name in names]),
            call("read_files", paths=[f"{name * 60}/.env" for name in names]),
            call("search_files", pattern="x", max_matches=2000, context_lines=1),
            call("list_files", max_entries=50_000),
        ):
            result = ask(message)
            assert not result["isError"] and len(text_of(result).encode()) < most and text_of(result).count("\n") < 2000
        assert text_of(ask(call("verify_file", file_path="short"))).startswith("unobserved")
    assert live.records(client=client, operation="list")


def test_an_image_is_known_by_its_bytes(live):
    for name in ("plot.png", "plot"):
        live.put(name, data := b"\x89PNG\r\n\x1a\n\0\0")
    live.put("pointer.png")
    with speaking("--address", live.address) as ask:
        for name in ("plot.png", "plot"):
            image = ask(call("read_file", file_path=name))["content"][1]
            assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", data)
        assert text_of(ask(call("read_file", file_path="pointer.png"))).endswith("1\ttext\n")


def test_half_a_surrogate_pair_gets_a_refusal(live):
    with speaking("--address", live.address) as ask:
        for message in (call("read_file", file_path="\ud83d"), call("read_files", paths=["\ud83d"]), call("\ud83d")):
            assert text_of(ask(message)).startswith("invalid_argument")


def test_a_cancelled_read_does_not_count_as_shown(live):
    live.put("f")
    with speaking("--address", live.address) as ask:
        ask(call("read_file", file_path="f"))
        ask({"method": "notifications/cancelled", "params": {"requestId": 9}})
        assert text_of(ask(call("verify_file", file_path="f"))).startswith("unobserved")


def test_a_token_in_a_file_survives_a_runtime_that_filters_the_environment(host):
    token, caller = token_caller("agent")
    host.serve(callers=[caller])
    (host.top / "token").write_text(f"\ufeff{token}\r\n")
    with speaking("--address", host.address) as ask:
        assert "--token-file" in text_of(ask(call("list_files")))
    with speaking("--address", host.address, "--token-file", host.top / "token") as ask:
        assert not ask(call("list_files"))["isError"]

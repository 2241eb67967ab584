"""The before-read hooks of Claude Code, Cursor and Gemini CLI."""

import json
import subprocess

import pytest
from support import PROGRAM, run


def claude(path, tool="Read", **more):
    return {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {"file_path": path}, **more}


def answer(host, event):
    done = run("hook", "--address", host.address, input=json.dumps(event))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if done.stdout else None


def denies(reply):
    return reply["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_claude_code(live):
    assert answer(live, claude(str(live.put("a")), session_id="hooked", tool_use_id="use-1")) is None
    assert live.records(session="hooked", operation="check")[0]["call_id"] == "use-1"
    refusal = answer(live, claude(f"{live.work}/.env"))
    assert denies(refusal) and "env files" in refusal["hookSpecificOutput"]["permissionDecisionReason"]
    assert denies(answer(live, claude(None, "Grep")))


def test_paths_are_judged_as_the_runtime_will_open_them(live):
    live.put(live.elsewhere / "inner/x")
    live.link("door", live.elsewhere / "inner")
    assert denies(answer(live, claude("a", cwd=str(live.elsewhere))))
    assert denies(answer(live, claude(f"{live.work}/door/../a")))
    live.link("a ", ".env")
    assert denies(answer(live, claude(f"{live.work}/a "))) and denies(answer(live, claude(f" {live.work}/.env ")))


def test_a_long_result_that_the_runtime_put_in_a_file_may_be_read(live):
    spilled = live.put(live.elsewhere / "s1/tool-results/use-1.txt")
    spilled.with_name("link.txt").symlink_to(live.put(".env"))
    session = {"transcript_path": str(live.elsewhere / "s1.jsonl")}
    assert answer(live, claude(str(spilled), **session)) is None
    for other in (spilled.with_name("link.txt"), live.put(live.elsewhere / "s2/tool-results/use-1.txt")):
        assert denies(answer(live, claude(str(other), **session)))


def test_cursor(live):
    event = {"hook_event_name": "beforeReadFile", "file_path": str(live.put("a")), "content": "text\n"}
    assert answer(live, event) == {"permission": "allow"}
    assert answer(live, event | {"attachments": [{"type": "file", "file_path": "/etc/passwd"}]})["permission"] == "deny"
    assert answer(live, event | {"hook_event_name": "beforeTabFileRead"}) == {"permission": "allow"}
    borrowed = {"hook_event_name": "preToolUse", "workspace_roots": [str(live.work)]}
    assert answer(live, claude("a") | borrowed) == {"permission": "allow"}
    assert answer(live, claude(".env") | borrowed)["permission"] == "deny"


def test_gemini(live):
    event = {"hook_event_name": "BeforeTool", "tool_name": "read_file", "cwd": str(live.work)}
    assert answer(live, event | {"tool_input": {"file_path": "a"}}) == {}
    assert answer(live, event | {"tool_input": {"file_path": "@types/100%.txt"}}) == {}
    for path in ("a.pem", "@.netrc", "@//.netrc", "\0@.net\0rc", "@%2Enetrc", "a%2Fb/../%2enetrc", "%2E%2E%2Fa"):
        assert answer(live, event | {"tool_input": {"file_path": path}})["decision"] == "deny", path
    ours = {"tool_name": "mcp_files_read_file", "mcp_context": {"command": "/bin/gatewayd"}, "cwd": "/"}
    assert answer(live, event | ours | {"tool_input": {"file_path": "a"}}) == {}


@pytest.mark.parametrize(
    "given", ["", "[]", '{"hook_event_name": "Other"}', json.dumps(claude(7)), json.dumps(claude("a"))]
)
def test_any_failure_blocks(host, given):
    done = run("hook", "--address", host.address, input=given)
    assert done.returncode == 2 and "denied" in done.stderr


def test_it_blocks_before_the_runtime_gives_up_on_it():
    with subprocess.Popen([PROGRAM, "hook", "--timeout", "0.2"], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as hook:
        assert hook.wait(30) == 2 and b"in time" in hook.stderr.read()

"""`gatewayd hook`. The runtimes let a read through if a hook crashes or is slow, so here every failure denies."""

import argparse
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from gatewayd import limits
from gatewayd.cli.connect import add_connection, connect
from gatewayd.cli.serve import seconds
from gatewayd.display import printable

Event = dict[str, Any]

_BLOCK = 2
"""The exit status with which all three runtimes block, whatever was printed."""
_READS = {"Read", "read_file"}
_READS_MANY = {"Grep", "read_many_files", "search_file_content", "grep_search"}


class _Runtime(NamedTuple):
    allow: Event | None
    deny: Callable[[str], Event]


_RUNTIMES = {
    # Claude Code. An explicit allow would skip the user's own permission prompt.
    "PreToolUse": _Runtime(
        None,
        lambda why: {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": why,
            }
        },
    ),
    # Cursor
    "beforeReadFile": _Runtime({"permission": "allow"}, lambda why: {"permission": "deny", "user_message": why}),
    # Gemini CLI
    "BeforeTool": _Runtime({}, lambda why: {"decision": "deny", "reason": why}),
}


def add_hook(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Reads an event of Claude Code, Cursor or Gemini CLI on standard input, and answers in its format."
    parser.add_argument("--timeout", type=seconds, default=10, metavar="SECONDS", help="deny after this long (10)")
    add_connection(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    watchdog = threading.Timer(args.timeout, lambda: os._exit(_block("no answer in time")))
    watchdog.daemon = True
    watchdog.start()
    try:
        event = json.loads(sys.stdin.buffer.read())
        if not (runtime := _RUNTIMES.get(event["hook_event_name"])):
            raise ValueError(f"the event is none of {', '.join(_RUNTIMES)}")
        objection = _objection(args, event)
        if (answer := runtime.deny(objection) if objection else runtime.allow) is not None:
            print(json.dumps(answer), flush=True)
        return 0
    except BaseException as error:
        return _block(
            f"the event has no {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        )


def _block(cause: str) -> int:
    os.write(2, printable(f"gatewayd could not judge this read, so it is denied: {cause}").encode() + b"\n")
    return _BLOCK


def _objection(args: argparse.Namespace, event: Event) -> str | None:
    if event.get("tool_name") in _READS_MANY:
        return "This tool opens files that gatewayd cannot judge one by one. Use gatewayd's own search and read tools."
    if not (paths := _paths(event)):
        return None
    args.session = args.session or str(event.get("session_id") or event.get("conversation_id") or "")[: limits.ID_CHARS]
    with connect(args) as gateway:
        for path in paths:
            decision = gateway.check(path, call_id=event.get("tool_use_id"))
            if not decision.allowed:
                return decision.render().strip()
    return None


def _paths(event: Event) -> list[str]:
    """The files that the runtime is about to open, spelled as it will open them."""
    if event["hook_event_name"] == "beforeReadFile":
        attached = [each.get("file_path") or each.get("filePath") for each in event.get("attachments") or []]
        paths = [event["file_path"], *filter(None, attached)]
    else:
        given = event["tool_input"]
        paths = [given[key] for key in ("file_path", "absolute_path", "notebook_path") if key in given]
        if not paths and event["tool_name"] in _READS:
            raise KeyError("file_path")
    paths = [os.path.join(event.get("cwd") or "", os.path.expanduser(path.strip())) for path in paths]
    # The gateway collapses `..` as text. The runtime may leave it to the kernel, which follows links first.
    return paths + [os.path.realpath(path) for path in paths if path.startswith("/") and ".." in path.split("/")]

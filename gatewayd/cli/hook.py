"""`gatewayd hook`. The runtimes let a read through if a hook crashes or is slow, so here every failure denies."""

import argparse
import json
import os
import sys
import threading

from gatewayd import limits
from gatewayd.cli.connect import add_connection, connect
from gatewayd.cli.hook_events import RUNTIMES, Event, Runtime, paths_to_judge, reads_many_files
from gatewayd.cli.serve import seconds
from gatewayd.display import printable

_BLOCK = 2
"""The exit status with which every runtime blocks, whatever was printed."""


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
        if not (runtime := RUNTIMES.get(event["hook_event_name"])):
            raise ValueError(f"the event is none of {', '.join(RUNTIMES)}")
        objection = _objection(args, runtime, event)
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


def _objection(args: argparse.Namespace, runtime: Runtime, event: Event) -> str | None:
    if reads_many_files(event):
        return "This tool opens files that gatewayd cannot judge one by one. Use gatewayd's own search and read tools."
    if not (paths := paths_to_judge(runtime, event)):
        return None
    args.session = args.session or str(event.get("session_id") or event.get("conversation_id") or "")[: limits.ID_CHARS]
    with connect(args) as gateway:
        for path in paths:
            decision = gateway.check(path, call_id=event.get("tool_use_id"))
            if not decision.allowed:
                return decision.render().strip()
    return None

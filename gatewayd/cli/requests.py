"""`gatewayd read`, `list`, `grep`, `check` and `verify`: one request each."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatewayd.cli.connect import add_connection, connect
from gatewayd.cli.output import add_json, show, show_json
from gatewayd.client.arguments import DEPTH, GLOB, Argument, described
from gatewayd.client.methods import Methods
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused
from gatewayd.model import requests

_PATH = "relative to the workspace, absolute, ~/... or a file:// URI"


def add_read(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help=_PATH)
    parser.epilog = "Example: gatewayd read src/app.py --pattern 'def \\w+' --use-regex --context-lines 2"
    _request(parser, "read", ["path"], described(requests.Read))


def add_list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default=".", help="a folder (default: the workspace)")
    _request(parser, "list", ["path"], [GLOB, DEPTH, *described(requests.List)])


def add_grep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", help="literal text, unless --use-regex is given")
    parser.add_argument("path", nargs="?", default=".", help="a folder or a file (default: the workspace)")
    _request(parser, "grep", ["pattern", "path"], [GLOB, *described(requests.Grep)])


def add_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help=_PATH)
    parser.epilog = "Exits with 1 if the path may not be read."
    _request(parser, "check", ["path"], [], failed=lambda result: not result.allowed)


def add_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help=_PATH)
    parser.epilog = "Prints fresh, stale, unobserved or absent. Give it the --session of the read, or what to expect."
    _request(parser, "verify", ["path"], described(requests.Verify))


def _request(
    parser: argparse.ArgumentParser,
    method: str,
    positional: list[str],
    options: Iterable[Argument],
    failed: Callable[[Any], bool] = lambda _: False,
) -> None:
    names = list(positional)
    for name, kind, description in (*options, Argument("call_id", str, "an id for the audit record to repeat")):
        names.append(name)
        flag = f"--{name.replace('_', '-')}"
        if kind is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=description)
        else:
            parser.add_argument(flag, type=kind, metavar="N" if kind is int else "TEXT", help=description)
    add_json(parser)
    add_connection(parser)

    def run(args: argparse.Namespace) -> int:
        with connect(args) as gateway:
            try:
                result = getattr(gateway, method)(**{name: getattr(args, name) for name in names})
            except Refused as refusal:
                if refusal.reason is Reason.NOT_FOUND:
                    _mention_namesake(gateway, args.path, None)
                raise
            if method == "read":
                _mention_namesake(gateway, args.path, result.mtime)
        if args.json:
            show_json(result)
        if failed(result):
            sys.stderr.write(result.render())
        elif not args.json:
            show(result.render())
        return failed(result)

    parser.set_defaults(run=run)


def _mention_namesake(gateway: Methods, path: str, served_mtime: str | None) -> None:
    """Say so if the current folder has another file of that name, which is likely the one that was meant."""
    with suppress(OSError, Refused):
        if os.path.isabs(path):
            return
        # Asking where the path leads adds a record to the log, so ask only when in doubt.
        looks_the_same = timestamp(os.stat(path).st_mtime_ns) == served_mtime
        if looks_the_same and not any(os.path.exists(folder / path) for folder in Path.cwd().parents):
            return
        if (served := gateway.prepare(path).requirement.path) != os.path.realpath(path):
            print(
                f"gatewayd: paths are relative to the workspace, so this is {quoted(served)}. "
                f"For the one in the current folder, give {quoted(os.path.abspath(path))}.",
                file=sys.stderr,
            )

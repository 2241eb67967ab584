"""`gatewayd run` and `gatewayd mount`."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gatewayd.cli.output import log_to_stderr, progress
from gatewayd.errors import UsageError

if TYPE_CHECKING:
    from gatewayd.sandbox.session import Options


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gatewayd run [OPTION]... -- COMMAND..."
    parser.epilog = "Example: cd ~/project; gatewayd run --network -- claude. Exits with the command's status."
    _add_common(parser)
    add = parser.add_argument
    add("--network", action="store_true", help="let the command use the network")
    add("--env", action="append", default=[], metavar="NAME[=VALUE]", help="pass or set an environment variable")
    add("--tool", action="append", default=[], metavar="PATH", help="show this folder, read-only and unmasked")
    add("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")
    parser.set_defaults(run=_run)


def add_mount(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For Docker, Podman or another sandbox. It serves until it is stopped."
    _add_common(parser)
    parser.add_argument("--allow-other", action="store_true", help="let other users in, as a container's are")
    parser.add_argument("folder", metavar="FOLDER", help="an empty folder to mount the view on")
    parser.set_defaults(run=_mount)


def _add_common(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--policy", metavar="FILE", help="reloaded when changed")
    what.add_argument("--workspace", metavar="DIR", help="under the default policy (default: the current folder)")
    add = parser.add_argument
    add("--caller", metavar="NAME", default="local", help="for the audit log; each has its own HOME and private files")
    add("--session", metavar="ID", default=os.environ.get("GATEWAYD_SESSION"), help="default: GATEWAYD_SESSION, or new")
    add("--state-dir", metavar="DIR", type=Path, help="default: ~/.local/state/gatewayd")
    add("--read-only", action="store_true", help="let nothing in the workspace be changed")
    add("--quiet", action="store_true", help="say only what needs attention")


def _options(args: argparse.Namespace) -> "Options":
    from gatewayd.sandbox.session import Options

    @contextmanager
    def history_bar() -> Iterator[Callable[[int, int], None]]:
        """It appears only if there is history to copy."""
        with ExitStack() as shown:
            bars: list[Callable[[int], None]] = []
            reached = 0

            def advance(done: int, total: int) -> None:
                nonlocal reached
                if not bars:
                    bars.append(shown.enter_context(progress("Preparing git history", 1000, hidden=args.quiet)))
                bars[0]((now := 1000 * done // max(total, 1)) - reached)
                reached = now

            yield advance

    log_to_stderr()
    session = args.session or os.urandom(8).hex()
    return Options(
        args.policy, args.workspace, args.caller, session, args.state_dir, args.read_only, args.quiet, history_bar
    )


def _run(args: argparse.Namespace) -> int:
    if not (command := args.words[args.words[:1] == ["--"] :]):
        raise UsageError("there is no command to run; give one after `--`, as in `gatewayd run -- bash`")
    from gatewayd.sandbox.session import run

    return run(_options(args), command, network=args.network, env=args.env, tools=args.tool)


def _mount(args: argparse.Namespace) -> None:
    from gatewayd.sandbox.session import mount

    mount(_options(args), args.folder, allow_other=args.allow_other)

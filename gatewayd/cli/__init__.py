"""The command line. A command's module is imported only when it is run, so that clients start fast."""

import argparse
import gc
import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module

from gatewayd import __version__
from gatewayd.display import printable
from gatewayd.errors import PolicyError, Refused, SetupError, UsageError

# Each command's module, which has a function add_NAME that sets up its parser, and its summary.
_COMMANDS = {
    "run": ("run", "run a program in a sandbox, with the workspace under the policy"),
    "mount": ("run", "serve the workspace under the policy as a folder, for another sandbox"),
    "serve": ("serve", "run the daemon"),
    "read": ("requests", "show a file's lines, or those that match a pattern"),
    "list": ("requests", "list the files that the policy lets you see"),
    "grep": ("requests", "search a folder's files"),
    "check": ("requests", "tell whether a path may be read, and by which rule"),
    "verify": ("requests", "tell whether a file is still as it was seen"),
    "mask": ("mask", "copy standard input to standard output, with credentials masked"),
    "mcp": ("mcp", "serve the read tools to an MCP client over stdio"),
    "hook": ("hook", "answer a runtime's before-read hook"),
    "policy": ("policy", "write, check, test and explain policies"),
    "audit": ("audit", "verify, query and export the audit log"),
    "token": ("token", "make a bearer token for a caller"),
}
_BRIEF = ("read", "check", "verify", "hook", "run", "mount")
"""Those that last turn the collector on again once they have started."""
_EPILOG = "Exit status: 0 done, 1 refused or failed, 2 wrong usage. `gatewayd COMMAND --help` tells more."


def program() -> int:
    """`main` for a process of its own, where a fifth of a client's time would go to collecting imports' garbage."""
    if sys.argv[1:2] and sys.argv[1] in _BRIEF:
        gc.disable()
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="gatewayd", description="Policy-checked, audited file reads for sandboxed AI agents.", epilog=_EPILOG
    )
    parser.add_argument("--version", action="version", version=f"gatewayd {__version__}")
    _add_commands(parser, _COMMANDS, argv)
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        args.command.error(printable(f"unrecognized arguments: {' '.join(unknown)}"))
    try:
        status = args.run(args)
        sys.stdout.flush()
        return int(status or 0)
    except Refused as refusal:
        if getattr(args, "json", False):
            from gatewayd.cli.output import show_json

            show_json({"refused": vars(refusal)})
        print(refusal, file=sys.stderr)
    except SetupError as error:
        print(printable(f"{'' if isinstance(error, PolicyError) else 'gatewayd: '}{error}", "\n"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails too.
    except OSError as error:
        print(printable(f"gatewayd: {error.filename or 'error'}: {error.strerror}"), file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _add_commands(
    parser: argparse.ArgumentParser, commands: Mapping[str, tuple[str, str]], argv: Sequence[str]
) -> None:
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [argv[0]] if argv and argv[0] in commands else commands:
        module, summary = commands[name]
        command = choices.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv and argv[0] == name:
            command.set_defaults(command=command)
            getattr(import_module(f"gatewayd.cli.{module}"), f"add_{name}")(command)

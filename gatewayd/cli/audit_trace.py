"""`gatewayd audit trace`: who was shown a value."""

import argparse
import getpass
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
import webencodings

from gatewayd.audit.state_key import readable_state_key
from gatewayd.cli.audit_flags import add_command, add_filters, reading
from gatewayd.cli.output import add_json, progress, show_json, show_lines, show_table
from gatewayd.errors import UsageError
from gatewayd.limits import KIB

VALUE_BYTES = 64 * KIB
_EXAMPLES = 10


def add_commands(commands: Any) -> None:
    command = add_command(commands, "trace", _trace, "tell who was shown a value, which is read from standard input")
    where = command.add_mutually_exclusive_group()
    where.add_argument("--policy", metavar="FILE|DIR", help="search the workspace of this policy, or of each")
    where.add_argument("--workspace", metavar="DIR", help="or this folder, under the default policy (default: .)")
    add_json(command)
    add_filters(command)


def _value() -> str:
    """Never an argument, which other users and the shell's history would see."""
    if sys.stdin.isatty():
        value = getpass.getpass("The value (not shown): ")
    elif len(raw := sys.stdin.buffer.read(VALUE_BYTES + 1)) > VALUE_BYTES:
        raise UsageError(f"the value is longer than {VALUE_BYTES:,} bytes; give a part of it")
    else:
        try:
            value = webencodings.decode(raw, "utf-8", errors="strict")[0]
        except UnicodeError:
            raise UsageError("the value is not UTF-8 text") from None
    if not (value := value.replace("\r\n", "\n").strip()):
        raise UsageError("give the value on standard input")
    return value


def _trace(args: argparse.Namespace) -> None:
    # These bring the scanner with them, which no other audit command should wait for.
    from gatewayd.cli.policy_trials import load
    from gatewayd.policy.layers import policy_files
    from gatewayd.review.trace import Search
    from gatewayd.review.trial import Trial

    state = Path(os.path.abspath(args.state_dir))
    policies = [load(path, args.workspace, state) for path in (policy_files(args.policy) if args.policy else [None])]
    search = Search(_value(), readable_state_key(state, "digest"))
    with progress("Searching") as advance:
        for policy in policies:
            search.add(Trial(policy), advance)
    with reading(args, streams=False) as reader:
        found, gaps = search.trace(reader.lines()), list(reader.gaps())
        if args.json:
            show_json({**msgspec.to_builtins(found), "not_in_log": gaps})
            return
        show_lines("The value is in:" if found.found else "The value is in no file of the workspace now.")
        show_lines(*(f"  {path}:{','.join(map(str, lines[:_EXAMPLES]))}" for path, lines in found.found.items()))
        for title, seen in (
            ("Shown in clear", found.clear),
            ("Shown masked", found.masked),
            ("Cannot tell", found.unknown),
        ):
            show_lines("", f"{title}:" if seen else f"{title}: none on record.")
            rows = [
                (f"  {s.time[:19]}", s.caller, s.session, s.user, s.on_behalf_of, s.count, s.path, s.why) for s in seen
            ]
            titles = "  FIRST (UTC)", "CALLER", "SESSION", "USER", "CLAIMS TO ACT FOR", "TIMES", "PATH", ""
            show_table([titles, *rows] if rows else [])
        if found.not_searched:
            show_lines("", f"Read, but since changed, gone or elsewhere, so not searched: {len(found.not_searched):,}")
            show_lines(*(f"  {path}" for path in found.not_searched[:_EXAMPLES]))

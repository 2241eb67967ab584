"""`gatewayd token new`."""

import argparse
import hashlib
import secrets

from gatewayd.cli.output import add_json, show_json, show_lines


def add_token(parser: argparse.ArgumentParser) -> None:
    summary = "Print a new token for the caller, and the hash that goes in the policy. Nothing is stored."
    new = parser.add_subparsers(metavar="COMMAND", required=True).add_parser("new", help=summary, description=summary)
    add_json(new)
    new.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    token = f"gwd_{secrets.token_hex(32)}"
    made = {"token": token, "token_sha256": hashlib.sha256(token.encode()).hexdigest()}
    if args.json:
        show_json(made)
    else:
        show_lines(*(f"{name}: {value}" for name, value in made.items()))

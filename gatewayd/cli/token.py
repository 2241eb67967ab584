"""`gatewayd token new`."""

import argparse
import hashlib
import re
import secrets
from datetime import UTC, datetime, timedelta

from gatewayd.cli.output import add_json, show_json, show_lines


def add_token(parser: argparse.ArgumentParser) -> None:
    summary = "Print a new token for the caller, and the hash that goes in the policy. Nothing is stored."
    new = parser.add_subparsers(metavar="COMMAND", required=True).add_parser("new", help=summary, description=summary)
    new.add_argument("--expires", metavar="WHEN", type=_expiry, help="such as 90d, 12h or 2027-03-01; default: never")
    add_json(new)
    new.set_defaults(run=_run)


def _expiry(text: str) -> str:
    now = datetime.now(UTC)
    try:
        if span := re.fullmatch("([0-9]+)([dh])", text):
            moment = now + timedelta(hours=int(span[1]) * (24 if span[2] == "d" else 1))
        else:
            moment = datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a span such as 90d nor a date") from None
    if moment <= now:
        raise argparse.ArgumentTypeError(f"{text} is not in the future")
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _run(args: argparse.Namespace) -> None:
    token = f"gwd_{secrets.token_hex(32)}"
    digest = hashlib.sha256(token.encode()).hexdigest()
    if args.json:
        show_json({"token": token, "token_sha256": digest} | ({"expires": args.expires} if args.expires else {}))
    else:
        entry = f"[{{sha256: {digest}, expires: {args.expires}}}]" if args.expires else digest
        show_lines(f"token: {token}", f"token_sha256: {entry}")

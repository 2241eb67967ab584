"""What the audit commands share: where the log is, whom to trust, and which records to take."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings

from gatewayd import places
from gatewayd.audit.notes import Checkpoint, Verifier, parse_notes
from gatewayd.audit.segment import Damage
from gatewayd.audit.state_key import keyed_digest, readable_state_key
from gatewayd.audit.tools.filters import EXACT, OPERATIONS, Filter, moment
from gatewayd.audit.tools.folders import logs_in
from gatewayd.audit.tools.query import Reader
from gatewayd.audit.tools.verify import Report, verify
from gatewayd.cli.output import progress
from gatewayd.display import printable
from gatewayd.errors import Reason, SetupError


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], object], summary: str
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    command.add_argument(
        "--state-dir",
        metavar="DIR",
        type=Path,
        default=places.state_dir(),
        help="a gateway's state, or any folder of gathered logs (default: %(default)s)",
    )
    command.set_defaults(run=run, key=[], checkpoint=[])
    return command


def add_trust(command: argparse.ArgumentParser) -> None:
    command.add_argument("--key", action="append", help="accept only this verifier key, or those in this file")
    command.add_argument("--checkpoint", action="append", metavar="FILE", type=Path, help="heads kept elsewhere")


def add_filters(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("filters").add_argument
    add("--since", type=when, metavar="WHEN", help="an age (30m, 2h, 7d), a date or a time; UTC unless it has a zone")
    add("--until", type=when, metavar="WHEN", help="up to, not including")
    add("--path", metavar="GLOB", help="as asked, resolved or moved to, at any depth unless it starts with /")
    add("--sha256", "--digest", type=digest, metavar="HEX", help="of the file that was read, or its keyed digest")
    add("--masked", action="store_true", help="files whose credentials were masked")
    add("--unmasked", action="store_true", help="files whose credentials were served as they are")
    add("--operation", choices=OPERATIONS, metavar="NAME", help="such as read, grep, write or run")
    add("--outcome", choices=("granted", "refused"))
    add("--reason", choices=[reason.value for reason in Reason], metavar="REASON", help="such as denied")
    for name in EXACT[EXACT.index("caller") :]:
        add(f"--{name.replace('_', '-')}", metavar="TEXT", type=name_or_id)


def digest(text: str) -> str:
    if not (found := re.fullmatch(r"([0-9a-f]{64})(\s.*)?", text.lower())):
        raise argparse.ArgumentTypeError("must be all 64 hex digits of a SHA-256")
    return found[1]


def name_or_id(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("is empty")
    return text


def when(text: str) -> str:
    try:
        return moment(text)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2h, 7d, 2027-01-31 or 2027-01-31T09:00+01:00") from None


def kept_text(path: Path) -> str:
    """A key, checkpoint or proof, which may have been kept on Windows."""
    return str(webencodings.decode(path.read_bytes(), "utf-8")[0]).replace("\r\n", "\n")


def pinned_keys(args: argparse.Namespace) -> list[str]:
    keys = []
    for given in args.key:
        try:
            texts = [given.strip()] if given.strip().startswith("gatewayd+") else kept_text(Path(given)).split()
            keys += [Verifier.parse(text).text for text in texts or [""]]
        except ValueError:
            raise SetupError(f"--key {given}: not what `gatewayd audit checkpoint --public-key` prints") from None
    return keys


def verified(args: argparse.Namespace) -> Report:
    kept = []
    for path in args.checkpoint:
        try:
            kept += [note for note in parse_notes(kept_text(path)) if Checkpoint.parse(note.text)]
        except ValueError:
            raise SetupError(f"--checkpoint {path}: not what `gatewayd audit checkpoint` prints") from None
    with progress("Verifying", segment_count(args)) as advance:
        return verify(args.state_dir, pinned_keys(args), kept, advance)


@contextmanager
def reading(args: argparse.Namespace, *, streams: bool) -> Iterator[Reader]:
    """The records that the filters select. Damage is told at once, and fails the command at the end."""
    damages = []

    def report(damage: Damage) -> None:
        damages.append(damage)
        warn(damage)

    if args.log and not any(args.log in str(folder) for folder in logs_in(args.state_dir)):
        raise SetupError(f"there is no log {args.log} in {args.state_dir}")
    having = [name for name in ("masked", "unmasked") if getattr(args, name)]
    exact = {name: getattr(args, name) for name in EXACT}
    wanted = Filter(args.since, args.until, args.path, _digests(args), having, **exact)
    # Records that stream to a terminal show progress themselves, and a bar would garble them.
    with progress("Reading", segment_count(args), hidden=streams and sys.stdout.isatty()) as advance:
        reader = Reader(args.state_dir, wanted, report, advance)
        for gap in reader.gaps():
            warn(gap)
        yield reader
    if damages:
        raise SetupError("the log is damaged, so records may be missing or wrong")


def _digests(args: argparse.Namespace) -> list[str]:
    if not args.sha256:
        return []
    if key := readable_state_key(args.state_dir, "digest"):
        return [args.sha256, keyed_digest(key, args.sha256)]
    warn("without the state's digest.key, a plain SHA-256 finds no read of a file that holds a credential")
    return [args.sha256]


def warn(what: object) -> None:
    print(printable(f"gatewayd: {what}"), file=sys.stderr)


def segment_count(args: argparse.Namespace) -> int:
    return sum(map(len, logs_in(args.state_dir).values()))

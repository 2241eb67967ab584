"""`gatewayd mask`: a filter for command output and diffs."""

import argparse
import os
import select
import sys
from collections.abc import Callable, Iterator
from time import monotonic

from gatewayd import limits, places
from gatewayd.deadline import Deadline
from gatewayd.secrets import stream
from gatewayd.secrets.scanner import Detection, Scanner

_CHUNK_BYTES = 256 * limits.KIB
_HOLD_SECONDS = 0.05


def add_mask(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: git diff | gatewayd mask --workspace ."
    parser.add_argument("--policy", metavar="FILE", help="also mask its patterns, and its workspace's known values")
    parser.add_argument("--workspace", metavar="DIR", help="also mask the values of this folder's env files")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    scanner, detection = _rules(args)
    scanner.load()
    chunks = _chunks(sys.stdin.fileno())
    for piece in stream.masked(chunks, lambda data: scanner.scan(data, detection(), Deadline(limits.DEADLINE_SECONDS))):
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()


def _rules(args: argparse.Namespace) -> tuple[Scanner, Callable[[], Detection]]:
    if args.policy is None and args.workspace is None:
        return Scanner(places.rule_cache()), Detection
    # Policies take longer to import than a short input takes to mask.
    from gatewayd.cli.policy_trials import load
    from gatewayd.instance import scanner_for
    from gatewayd.review.trial import Trial

    policy = load(args.policy, args.workspace)
    return scanner_for([policy]), Trial(policy).detection


def _chunks(descriptor: int) -> Iterator[bytes]:
    """What can be read, and a pause whenever bytes have waited a while and no more are ready."""
    due = None
    while True:
        if not select.select([descriptor], [], [], None if due is None else max(0.0, due - monotonic()))[0]:
            due = None
            yield stream.PAUSE
        elif chunk := os.read(descriptor, _CHUNK_BYTES):
            due = due or monotonic() + _HOLD_SECONDS
            yield chunk
        else:
            return

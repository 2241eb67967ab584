"""Retention: old segments go whole, and a signed trace takes their place."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gatewayd.audit.durable import sync
from gatewayd.audit.hand_overs import HandOvers
from gatewayd.audit.notes import Signer
from gatewayd.audit.segment import Segment
from gatewayd.audit.tools.folders import logs_in, maintaining
from gatewayd.audit.tools.pruned import Pruned, leaving_trace
from gatewayd.audit.tools.verify import verify_log
from gatewayd.audit.tree import Tree
from gatewayd.display import timestamp
from gatewayd.errors import SetupError

_TIME = re.compile(rb'"time":"([\d:.TZ-]{30})"')


class Pruning(NamedTuple):
    log: str
    records: int
    """How many went."""
    problem: str | None = None


def prune(
    top: Path,
    before: str,
    signers: Sequence[Signer],
    *,
    dry_run: bool = False,
    verify_all: bool = True,
    advance: Callable[[int], None] = lambda _: None,
) -> Iterator[Pruning]:
    """Remove each log's leading segments that hold nothing from `before` on. One log's problem stops no other.

    A log is verified first: all of it, or else what goes and the segment that will then be the first.
    """
    with maintaining(top):
        for folder, paths in logs_in(top).items():
            try:
                now = timestamp(time.time_ns())
                # The last signed segment stays, because the log is continued from it.
                count, newest = _expired(paths if Segment(paths[-1]).head else paths[:-1], before, now)
                checked = paths if verify_all else paths[: count + 1]
                if problems := verify_log(folder, checked, whole=checked == paths, advance=advance).problems:
                    raise SetupError(f"the log does not verify, and pruning could hide why: {problems[0]}")
                if count:
                    header = Segment(paths[count]).check().header
                    signer = _entitled(folder, header.key, signers)
                    root = Tree(header.first, header.edge).root()
                    if not dry_run:
                        _remove(paths[:count], Pruned(header.log, header.first, root, now, newest), signer)
                yield Pruning(folder.name, int(paths[count].stem) - int(paths[0].stem))
            except SetupError as error:
                yield Pruning(folder.name, 0, str(error))
            except OSError as error:
                gone = int(next((path for path in paths if path.exists()), paths[0]).stem) - int(paths[0].stem)
                yield Pruning(folder.name, gone, f"{error.filename or folder}: {error.strerror}")


def _entitled(folder: Path, key: str, signers: Sequence[Signer]) -> Signer:
    if folder.stat().st_uid != os.geteuid():
        raise SetupError("run this as the log's owner, who must be able to read the note that it leaves")
    keys = HandOvers.beside(folder).onward(key)
    if signer := next((each for each in signers if each.verifier.text in keys), None):
        return signer
    raise SetupError("it is signed by another key; give that --signing-key too")


def _remove(paths: Sequence[Path], pruned: Pruned, signer: Signer) -> None:
    folder = paths[0].parent
    with leaving_trace(folder, pruned, signer):
        for path in paths:  # The oldest first, so that no gap ever shows.
            path.unlink()
            sync(folder)
        for path in folder.glob("[0-9]" * 12 + "-*.unsigned"):
            if int(path.name[:12]) < pruned.size:
                path.unlink()


def _expired(paths: Sequence[Path], before: str, now: str) -> tuple[int, str]:
    """How many leading segments hold only old records, and the time of the newest. Never all of them.

    A time in the future came from a wrong clock. Such a record is at least as old as the next one with a sane time.
    """
    count, newest, latest = 0, "", ""
    for number, path in enumerate(paths):
        blocks = Segment(path).blocks()
        for when in (found.decode() for block in blocks for found in _TIME.findall(block)):
            if when > now:
                latest = now
            elif when >= before:
                return count, newest
            else:
                latest = when if latest == now else max(latest, when)
                if count < number:
                    count, newest = number, latest
        if latest != now and number + 1 < len(paths):
            count, newest = number + 1, latest
    return count, newest

"""Retention: old segments go whole, and a signed note takes their place."""

import time
from pathlib import Path

import msgspec

from gatewayd.audit.durable import create_file, sync
from gatewayd.audit.notes import PRUNED_FILE, Pruned, Signer
from gatewayd.audit.segment import Segment, segments_in
from gatewayd.audit.tree import Tree
from gatewayd.audit.verify import LogReport
from gatewayd.display import timestamp
from gatewayd.errors import SetupError


class _Dated(msgspec.Struct):
    time: str = ""


def prune(log: LogReport, before: str, signer: Signer, *, dry_run: bool) -> int:
    """Remove a verified log's leading segments that hold nothing from `before` on. Returns how many records went.

    The last signed segment stays, because the log is continued from it.
    """
    folder = Path(log.folder)
    paths = [path for path in segments_in(folder) if int(path.stem) < log.size]
    count = next((n for n, path in enumerate(paths[:-1]) if _newest(path) >= before), max(0, len(paths) - 1))
    if not count:
        return 0
    if log.key != signer.verifier.text:
        raise SetupError(f"log {log.log} is signed by another key; give its --signing-key")
    header, _ = Segment(paths[count]).check()
    if not dry_run:
        text = Pruned(log.log, header.first, Tree(header.first, header.edge).root(), timestamp(time.time_ns())).text()
        # The note first and then the oldest first, so that the log verifies wherever this is interrupted.
        create_file(folder / PRUNED_FILE, signer.verifier.note(text, signer.sign(text)).encode(), replace=True)
        for path in paths[:count]:
            path.unlink()
            sync(folder)
    return header.first - log.first


def _newest(path: Path) -> str:
    return max(line.time for line in msgspec.json.Decoder(_Dated).decode_lines(Segment(path).signed))

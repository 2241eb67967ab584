"""Whether a log is what was signed. The comments number the checks as docs/audit-format.md does."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from gatewayd.audit.notes import PRUNED_FILE, Checkpoint, Note, Pruned, Verifier, parse_notes
from gatewayd.audit.segment import Damage, Header, Segment, link, logs_in
from gatewayd.audit.tree import Tree


class LogReport(Struct):
    folder: str
    log: str = ""
    key: str = ""
    first: int = 0
    size: int = 0
    """Records `first` to `size - 1` are there."""
    pruned_at: str | None = None
    unsigned_bytes: int = 0
    set_aside: list[str] = []
    """Unsigned tails of earlier crashes."""
    checkpoints_held: int = 0
    problems: list[str] = []

    def summary(self) -> str:
        if self.problems:
            return f"log {self.log or self.folder}: damaged"
        parts = [f"log {self.log or self.folder}: {self.size - self.first:,} signed records"]
        if self.pruned_at:
            parts.append(f"{self.first:,} earlier ones were pruned on {self.pruned_at[:10]}")
        if self.checkpoints_held:
            parts.append("it agrees with the kept checkpoints")
        if self.unsigned_bytes:
            parts.append(f"an unsigned tail of {self.unsigned_bytes:,} bytes follows (a crash, or a write under way)")
        if self.set_aside:
            parts.append(f"unsigned tails of earlier crashes are kept aside: {', '.join(self.set_aside)}")
        return "; ".join(parts)


class Report(Struct):
    ok: bool
    logs: list[LogReport]
    problems: list[str]
    not_established: list[str]


def verify(
    folder: Path, keys: Sequence[str] = (), kept: Sequence[Note] = (), advance: Callable[[int], None] = lambda _: None
) -> Report:
    """`keys` are the verifier keys to accept, if any are pinned. `kept` are checkpoints from elsewhere."""
    heads = [(Checkpoint.parse(note.text), note) for note in kept]
    logs = [_Log(each, heads).check(segments, advance) for each, segments in logs_in(folder).items()]
    problems = [problem for log in logs for problem in log.problems]
    # 5. The key is one that the auditor trusts.
    problems += [
        f"{log.folder}: signed by {log.key}, not by a pinned key" for log in logs if keys and log.key not in ("", *keys)
    ]
    if not problems and not any(log.size for log in logs):
        problems.append(f"{folder}: nothing in it is signed")
    absent = {head.log for head, _ in heads} - {log.log or Path(log.folder).name for log in logs}
    problems += [f"log {name} has a kept checkpoint, but is not in {folder}" for name in sorted(absent)]
    for archive in {Path(log.folder).with_name("policies") for log in logs}:
        changed = [
            path for path in archive.glob("*.yaml") if hashlib.sha256(path.read_bytes()).hexdigest() != path.stem
        ]
        problems += [f"{path}: this archived policy was changed" for path in changed]
    unknown = [] if keys else ["who signed: without --key, a log signed anew with another key passes"]
    if not kept:
        unknown.append(
            "that nothing is missing at the end, or was rewritten by the key's holder: that takes --checkpoint"
        )
    else:
        unknown += [
            f"the history of log {log.log}: no kept checkpoint covers it" for log in logs if not log.checkpoints_held
        ]
    return Report(not problems, logs, problems, unknown)


class _Log:
    def __init__(self, folder: Path, kept: Sequence[tuple[Checkpoint, Note]]) -> None:
        self._folder = folder
        self._kept = sorted(kept, key=lambda each: each[0].size)
        self._report = LogReport(str(folder))
        self._before: tuple[Tree, str] | None = None
        """The tree and the last line's hash where the previous segment ended, if it was sound."""

    def check(self, paths: Sequence[Path], advance: Callable[[int], None]) -> LogReport:
        report = self._report
        for path in paths:
            try:
                self._segment(Segment(path), first=path is paths[0], last=path is paths[-1])
            except Damage as damage:
                report.problems.append(str(damage))
                self._before = None
            advance(1)
        if not report.problems and (
            beyond := [h.size for h, _ in self._kept if h.log == report.log and h.size > report.size]
        ):
            report.problems.append(
                f"{self._folder}: cut off: it has {report.size} records, and a kept checkpoint has {max(beyond)}"
            )
        report.set_aside = sorted(path.name for path in self._folder.glob("*.unsigned"))
        return report

    def _segment(self, segment: Segment, *, first: bool, last: bool) -> None:
        report, path = self._report, segment.path
        # 1. Only the last segment may end in something unsigned, and only in part of one batch.
        segment.check_tail(last=last)
        report.unsigned_bytes = len(segment.tail)
        if last and not segment.head and (int(path.stem) == report.size or report.problems):
            return
        # 2. The segment's last head vouches for every line before it.
        header, tree = segment.check()
        if not report.log:
            report.log, report.key, report.first = header.log, header.key, header.first
        before, self._before, report.size = self._before, (tree, link(segment.lines[-1])), tree.size
        # 3. It continues the segment before it.
        if (header.log, header.key, header.first) != (report.log, report.key, int(path.stem)):
            report.problems.append(str(Damage(path, 1, "it has another log's id or key, or was renamed")))
        elif before and before[0].size < header.first:
            report.problems.append(str(Damage(path, 1, f"records {before[0].size} to {header.first - 1} are missing")))
        elif before and (before[0].size, before[0].edge, before[1]) != (header.first, header.edge, header.prev):
            report.problems.append(str(Damage(path, 1, "it does not continue the segment before it")))
        # 4. The log starts at record 0, or a signed note says that it was pruned.
        if first:
            self._start(path, header)
        self._hold_to_kept(segment, header, tree.size)

    def _start(self, path: Path, header: Header) -> None:
        trace = self._folder / PRUNED_FILE
        allowed = 0
        if trace.exists():
            try:
                (note,) = parse_notes(trace.read_text())
                pruned = Pruned.parse(note.text)
                if pruned.log != header.log or not Verifier.parse(header.key).opens(note):
                    raise ValueError
                allowed, self._report.pruned_at = pruned.size, pruned.time
            except (ValueError, OSError):
                self._report.problems.append(str(Damage(trace, 1, "not a note of pruning signed by this log's key")))
        if header.first > allowed:
            self._report.problems.append(str(Damage(path, 1, f"records {allowed} to {header.first - 1} are missing")))

    def _hold_to_kept(self, segment: Segment, header: Header, size: int) -> None:
        """6. Each checkpoint from elsewhere is a head of this very tree."""
        heads = [
            (head, note) for head, note in self._kept if head.log == header.log and header.first <= head.size <= size
        ]
        tree, records = Tree(header.first, header.edge), segment.records() if heads else []
        for head, note in heads:
            tree.extend(records[tree.size - header.first : head.size - header.first])
            if not Verifier.parse(header.key).opens(note):
                cause = "another key signed the kept checkpoint: one of the two is forged"
            elif tree.root() != head.root:
                cause = f"rewritten: the first {head.size} records are not those of the kept checkpoint"
            else:
                self._report.checkpoints_held += 1
                continue
            self._report.problems.append(f"{segment.path}: {cause}")

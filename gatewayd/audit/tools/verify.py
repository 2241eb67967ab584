"""Whether a log is what was signed. The comments number the checks as docs/audit-format.md does."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from gatewayd.audit.hand_overs import HandOvers
from gatewayd.audit.notes import Checkpoint, Note, Verifier
from gatewayd.audit.segment import Checked, Damage, Header, Segment, link, segments_in
from gatewayd.audit.tools import damage
from gatewayd.audit.tools.folders import logs_in
from gatewayd.audit.tools.pruned import read_trace
from gatewayd.audit.tree import Tree

_CITATION = re.compile(rb'"digest":("[0-9a-f]{64}"(?:,"baselines":\[[^]]*)?)')


class LogReport(Struct):
    folder: str
    log: str = ""
    key: str = ""
    """The key of its latest head, which vouches for all before it."""
    earlier_keys: list[str] = []
    first: int = 0
    size: int = 0
    """Records `first` to `size - 1` are there."""
    pruned_at: str | None = None
    unsigned_bytes: int = 0
    set_aside: list[str] = []
    """Unsigned tails of earlier crashes."""
    checkpoints_held: int = 0
    policies: set[str] = set()
    """The digests that its records cite."""
    problems: list[str] = []

    def summary(self) -> str:
        if self.problems:
            return f"log {self.log or self.folder}: damaged"
        parts = [f"log {self.log or self.folder}: {self.size - self.first:,} signed records"]
        if self.pruned_at:
            parts.append(f"{self.first:,} earlier ones were pruned on {self.pruned_at[:10]}")
        if self.earlier_keys:
            parts.append(f"handed over to the key {self.key}")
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
    logs = [verify_log(each, paths, kept, advance=advance) for each, paths in logs_in(folder).items()]
    problems = [problem for log in logs for problem in log.problems]
    # 5. The key is one that the auditor trusts, or was handed over from one.
    for log in logs:
        if keys and log.key and log.key not in HandOvers.beside(Path(log.folder)).onward(*keys):
            problems.append(f"{log.folder}: signed by {log.key}, not by a pinned key")
    if not problems and not any(log.size for log in logs):
        problems.append(f"{folder}: nothing in it is signed")
    absent = {Checkpoint.parse(note.text).log for note in kept} - {log.log or Path(log.folder).name for log in logs}
    problems += [f"log {name} has a kept checkpoint, but is not in {folder}" for name in sorted(absent)]
    problems += _archive_problems(logs)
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


def verify_log(
    folder: Path,
    paths: Sequence[Path],
    kept: Sequence[Note] = (),
    *,
    whole: bool = True,
    advance: Callable[[int], None] = lambda _: None,
) -> LogReport:
    """Checks 1 to 4 and 6, on a log's segments or, without `whole`, on its first few."""
    while True:
        hand_overs = HandOvers.beside(folder)
        try:
            report = _LogCheck(folder, kept, hand_overs).run(paths, whole, advance)
            # Unless the key was rotated meanwhile, and has signed something that was met here.
            if not report.problems or HandOvers.beside(folder).notes == hand_overs.notes:
                return report
        except FileNotFoundError:
            # Pruned just now, if the trace that is read next time round says so.
            before, paths = paths, segments_in(folder)
            if paths == before:
                raise


def _archive_problems(logs: Sequence[LogReport]) -> Iterator[str]:
    """7. Each policy that a record cites is in the archive, as it was."""
    cited: dict[Path, set[str]] = {}
    for log in logs:
        cited.setdefault(Path(log.folder).absolute().with_name("policies"), set()).update(log.policies)
    for archive, digests in cited.items():
        for path in sorted({*archive.glob("*.yaml"), *(archive / f"{digest}.yaml" for digest in digests)}):
            if not path.exists():
                yield f"{path}: this archived policy is missing"
            elif hashlib.sha256(path.read_bytes()).hexdigest() != path.stem:
                yield f"{path}: this archived policy was changed"


class _LogCheck:
    def __init__(self, folder: Path, kept: Sequence[Note], hand_overs: HandOvers) -> None:
        self._folder = folder
        self._kept = sorted(((Checkpoint.parse(note.text), note) for note in kept), key=lambda each: each[0].size)
        self._hand_overs = hand_overs
        self._report = LogReport(str(folder))
        self._before: Checked | None = None
        """The previous segment, if it was sound."""

    def run(self, paths: Sequence[Path], whole: bool, advance: Callable[[int], None]) -> LogReport:
        report = self._report
        for path in paths:
            try:
                self._segment(Segment(path), first=path is paths[0], last=whole and path is paths[-1])
            except Damage as found:
                report.problems.append(str(found))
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
        report.unsigned_bytes = segment.size - segment.signed_bytes
        if last and not segment.head and (int(path.stem) == report.size or report.problems):
            return
        # 2. The segment's last head vouches for every line before it.
        checked = damage.check(segment)
        header = checked.header
        if not report.log:
            report.log, report.key, report.first = header.log, header.key, header.first
        before, self._before, report.size = self._before, checked, checked.tree.size
        # 3. It continues the segment before it, under the same key or a successor.
        if header.key != report.key and header.key in self._hand_overs.onward(report.key):
            report.earlier_keys.append(report.key)
            report.key = header.key
        if (header.log, header.first) != (report.log, int(path.stem)):
            self._fault(path, "it has another log's id, or was renamed")
        elif header.key != report.key:
            self._fault(path, "another key signs it, and no note in keys/ hands the log over to that key")
        elif before and before.tree.size < header.first:
            self._fault(path, f"records {before.tree.size} to {header.first - 1} are missing")
        elif before and not _continues(header, before):
            self._fault(path, "it does not continue the segment before it")
        if first:
            self._start(path, header)
        self._hold_to_kept(segment, header)
        for citation in {found for block in segment.blocks() for found in _CITATION.findall(block)}:
            report.policies.update(re.findall("[0-9a-f]{64}", citation.decode()))

    def _fault(self, path: Path, what: str) -> None:
        self._report.problems.append(str(Damage(path, 1, what)))

    def _start(self, path: Path, header: Header) -> None:
        """4. The log starts at record 0, or a signed trace says that it was pruned."""
        pruned = read_trace(self._folder, header.log, self._hand_overs.onward(header.key))
        self._report.pruned_at, allowed = (pruned.time, pruned.size) if pruned else (None, 0)
        if header.first > allowed:
            self._fault(path, f"records {allowed} to {header.first - 1} are missing")

    def _hold_to_kept(self, segment: Segment, header: Header) -> None:
        """6. Each checkpoint from elsewhere is a head of this very tree."""
        tree, records = Tree(header.first, header.edge), segment.records()
        for head, note in self._kept:
            if head.log != header.log or not header.first <= head.size <= self._report.size:
                continue
            tree.extend(islice(records, head.size - tree.size))
            if not any(Verifier.parse(key).opens(note) for key in self._hand_overs.earlier(header.key)):
                cause = "another key signed the kept checkpoint: one of the two is forged"
            elif tree.root() != head.root:
                cause = f"rewritten: the first {head.size} records are not those of the kept checkpoint"
            else:
                self._report.checkpoints_held += 1
                continue
            self._report.problems.append(f"{segment.path}: {cause}")


def _continues(header: Header, before: Checked) -> bool:
    return (header.first, header.edge, header.prev) == (before.tree.size, before.tree.edge, link(before.head.line()))

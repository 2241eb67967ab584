"""Finding files by name and by content. Both are bounded, and say when they stopped (promise 7)."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from typing import NamedTuple

from gatewayd import limits
from gatewayd.access.asker import Attempt, Release
from gatewayd.access.target import Target, with_target
from gatewayd.access.walk import Visit, Walk, glob_filter
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.model import requests
from gatewayd.model.events import Access
from gatewayd.model.results import Entry, GrepResult, ListResult, Match
from gatewayd.operations.call import Call, Pending
from gatewayd.operations.notices import count, some, undecodable
from gatewayd.operations.query import Search, bounded
from gatewayd.text.search import EXCERPT, Row, find_rows

_KINDS = {S_IFREG: "file", S_IFDIR: "directory", S_IFLNK: "symlink"}
_ENTRY_BYTES = 64
_HARD_LINKS = "Files with several hard links are left out. The operator can set allow_hard_links."


class _Gaps:
    """What a walk's answer lacks, and why."""

    def __init__(self) -> None:
        self.truncation: str | None = None
        self.notices: list[str] = []

    def mention(self, notice: str, truncation: str | None = None) -> None:
        self.truncation = self.truncation or truncation
        if notice not in self.notices:
            self.notices.append(notice)

    @contextmanager
    def walking(self, call: Call, walk: Walk) -> Iterator[Iterator[Visit]]:
        """End a walk a little before the deadline, so that what it has found can still be recorded and sent."""
        with call.deadline.shortened(0.9), closing(walk.visits()) as visits:
            try:
                yield visits
            except Refused as refusal:
                if refusal.reason is not Reason.DEADLINE_EXCEEDED:
                    raise
                self.mention("Stopped because time ran out. Narrow the path or the glob.", "time_limit")
        call.deadline.check()
        if walk.passed_over:
            folders = count(walk.passed_over, "folder")
            self.mention(f"{folders} could not be walked: too deep, too full, unreadable or changing.", "entry_limit")


def list_entries(call: Call, attempt: Attempt, request: requests.List) -> Pending[ListResult]:
    attempt.path = attempt.path or "."
    glob_filter(glob := request.glob or "")
    depth = bounded("depth", request.depth)
    most = bounded("max_entries", request.max_entries, limits.ENTRIES) or limits.DEFAULT_ENTRIES

    def use(target: Target) -> tuple[list[Entry], _Gaps, int]:
        if not target.existing(folder=True).is_folder:
            raise invalid(f"{quoted(target.text)} is a file. Read it, or list its folder.")
        entries: list[Entry] = []
        gaps, size = _Gaps(), 0
        with gaps.walking(call, Walk(call, target, glob=glob, depth=depth, ignored=bool(request.ignored))) as visits:
            for _, entry, grant in visits:
                try:
                    stat = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                kind = _KINDS.get(S_IFMT(stat.st_mode), "other")
                if kind == "file" and stat.st_nlink > 1 and not grant.hard_links:
                    gaps.mention(_HARD_LINKS)
                    continue
                size += len(grant.shown.encode()) + _ENTRY_BYTES
                if len(entries) == most or size > limits.REPLY_BYTES:
                    gaps.mention(f"Stopped after {len(entries)} entries. Narrow path, glob or depth.", "entry_limit")
                    break
                entries.append(Entry(grant.shown, kind, stat.st_size * (kind == "file"), timestamp(stat.st_mtime_ns)))
        return entries, gaps, size

    entries, gaps, size = with_target(call, attempt, use)
    call.share.spend(call.policy.spec.limits, size)
    answer = entries, bool(gaps.truncation), gaps.truncation, gaps.notices
    event = call.event(attempt, Release(entries=len(entries)))
    return Pending([event], lambda receipt: ListResult(*answer, *receipt), size)


def grep(call: Call, attempt: Attempt, request: requests.Grep) -> Pending[GrepResult]:
    attempt.path = attempt.path or "."
    glob_filter(glob := request.glob or "")
    search = Search(request, request.pattern, call)

    def use(target: Target) -> _Grep:
        found = _Grep(call, attempt, search)
        if not target.existing(folder=True).is_folder:
            found.add(found.search(target))
            return found
        with found.gaps.walking(call, Walk(call, target, glob=glob, ignored=bool(request.ignored))) as visits:
            for visit in visits:
                if visit.entry.is_file(follow_symlinks=False):
                    found.visit(visit)
                    if found.gaps.truncation:
                        break
        return found

    found = with_target(call, attempt, use)
    call.share.spend(call.policy.spec.limits, search.cap - found.room)
    gaps = found.finish()
    answer = found.matches, bool(gaps.truncation), gaps.truncation, gaps.notices
    events = [call.event(attempt, Release(matches=len(found.matches))), *found.events]
    return Pending(events, lambda receipt: GrepResult(*answer, *receipt), search.cap - found.room)


class _Searched(NamedTuple):
    """One file's part of the answer. It counts only once the file has been confirmed."""

    path: str
    rows: list[Row]
    room: int
    truncation: str | None
    event: Access | None
    capped: bool
    lossy: bool


class _Grep:
    """The matches so far, and an event for each file that they came from."""

    def __init__(self, call: Call, attempt: Attempt, search: Search) -> None:
        if not search.pattern:
            raise invalid("The pattern is empty. Give the text to look for.")
        self._call = call
        self._call_id = attempt.call_id
        self._search = search
        self._pattern = search.pattern
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        self.matches: list[Match] = []
        self.events: list[Access] = []
        self.gaps = _Gaps()
        self.room = search.cap

    def visit(self, visit: Visit) -> None:
        try:
            self.add(visit.with_target(self._call, lambda target: self.search(target, advise=False)))
        except Refused as refusal:
            if refusal.reason is Reason.DEADLINE_EXCEEDED:
                raise
            if refusal.reason is Reason.HARD_LINK:
                self.gaps.mention(_HARD_LINKS)
            # What is denied is not counted.
            if refusal.reason in (Reason.INTERNAL, Reason.CHANGED) or refusal.rule == "file-permissions":
                self._files["failed"].append(visit.grant.shown)

    def search(self, target: Target, *, advise: bool = True) -> _Searched:
        content, path = target.content(self._search.encoding, advise=advise), target.grant.shown
        document = content.document()
        rows: list[Row] = []
        room, truncation, event = self.room, None, None
        for row in find_rows(document, self._pattern, 1, document.total_lines, 1, EXCERPT):
            # Each match is counted as it is shown: PATH:LINE:TEXT.
            size = len(f"{path}:{row.line}:\n".encode()) + len(row.text)
            if len(self.matches) + len(rows) == self._search.max_matches or size > room:
                truncation = "output_cap" if size > room else "match_limit"
                break
            rows.append(row)
            room -= size
        if rows:
            target.note(own := Attempt("grep", path, self._call_id))
            gave = content.release(sum(len(row.text) for row in rows), [(row.line, row.line) for row in rows])
            event = self._call.event(own, gave)
        return _Searched(path, rows, room, truncation, event, content.capped, document.lossy)

    def add(self, file: _Searched) -> None:
        if file.event:
            self.matches += [Match(file.path, row.line, row.text.decode()) for row in file.rows]
            self.events.append(file.event)
            self.room = file.room
        if file.truncation:
            stopped = f"Stopped after {count(len(self.matches), 'match')}. Narrow pattern, path or glob."
            self.gaps.mention(stopped, file.truncation)
        if file.capped:
            self._files["capped"].append(file.path)
        if file.lossy:
            self._files["lossy"].append(file.path)

    def finish(self) -> _Gaps:
        gaps, files = self.gaps, self._files
        if files["capped"]:
            gaps.mention(f"The policy serves only the start of {some(files['capped'])}.", "file_cap")
        if files["failed"]:
            gaps.mention(f"{some(files['failed'])} could not be searched: unreadable, or changing.")
        if files["lossy"]:
            gaps.mention(undecodable(f"{some(files['lossy'])} had", self._search.encoding.name))
        return gaps

"""Finding files by content. An answer is bounded, and says what was passed over and how to go on (promise 7)."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from gatewayd import limits
from gatewayd.access.asker import Attempt, Release
from gatewayd.access.content import Content
from gatewayd.access.target import Target, with_target
from gatewayd.access.walk import Visit, Walk, glob_filter
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.fs.node import Node
from gatewayd.model import requests
from gatewayd.model.events import Access
from gatewayd.model.results import GrepResult
from gatewayd.operations.call import Call, Pending
from gatewayd.operations.gaps import HARD_LINKS, Gaps, few, how_to_go_on
from gatewayd.operations.grep_reply import Found, GrepReply, Room
from gatewayd.operations.hints import glob_hint, pattern_hint
from gatewayd.operations.notices import count, some, undecodable
from gatewayd.operations.query import Search, bounded
from gatewayd.text.document import Document
from gatewayd.text.page import runs_of
from gatewayd.text.search import EXCERPT, Row, find_rows, with_context

# A file is crowded if it has more than this, and more than the answer holds.
_CROWDED_MATCHES = limits.DEFAULT_MATCHES
_CROWDED_BYTES = 32 * limits.KIB
# A file over this size gets only this part of a walk's time.
_LARGE_BYTES = 4 * limits.MIB
_PART_FOR_A_FILE = 0.25
_LINE_NUMBER_BYTES = 16
_WITH_LINE = re.compile(r"(.+):([0-9]{1,18})", re.DOTALL)


def grep(call: Call, attempt: Attempt, request: requests.Grep) -> Pending[GrepResult]:
    attempt.path = attempt.path or "."
    glob_filter(request.glob or "")
    search = Search(request, request.pattern, call)
    pending = with_target(call, attempt, lambda target: _Grep(call, attempt, request, search).run(target))
    call.share.spend(call.policy.spec.limits, pending.size)
    return pending


class _Searched(Struct, frozen=True):
    """It counts only once the file has been confirmed."""

    path: str
    found: Found | None
    capped: bool
    lossy: bool


class _Grep:
    def __init__(self, call: Call, attempt: Attempt, request: requests.Grep, search: Search) -> None:
        if not search.pattern:
            raise invalid("The pattern is empty. Give the text to look for.")
        self._call, self._attempt, self._request = call, attempt, request
        self._search, self._pattern = search, search.pattern
        context = bounded("context_lines", request.context_lines, limits.CONTEXT_LINES)
        self._context = 0 if request.files_only else context
        inside = _WITH_LINE.fullmatch(request.after or "")
        self._after_path, self._after_line = (inside[1], int(inside[2])) if inside else (request.after or "", 0)
        self._reply = GrepReply(Room(search.max_matches, search.cap, search.max_lines), self._context)
        self._gaps = Gaps()
        self._passed_over: defaultdict[str, list[str]] = defaultdict(list)
        self._full = False

    def run(self, top: Target) -> Pending[GrepResult]:
        request, reply, gaps = self._request, self._reply, self._gaps
        if top.existing(folder=True).is_folder:
            after = self._walk(top)
        else:
            if searched := self._search_file(top, self._after_line + 1, alone=True):
                self._add(searched)
            after = None
        reply.finish()
        after = self._explain_the_end(after)
        self._explain_what_was_passed_over()
        files = [file.path for file in reply.files]
        matches = [] if request.files_only else reply.lines(matching=True)
        context = reply.lines(matching=False) if self._context else []
        unfinished = [file.place for file in reply.files if file.crowded and file.place != after]
        if unfinished:
            how = "To see the rest of one, give it as `path`."
            gaps.mention(f"Shown only up to these lines, to leave room: {few(unfinished)}. {how}", reply.limit_met)
        answer = matches, context, files, bool(gaps.truncation), gaps.truncation, after, unfinished, gaps.notices
        events = [self._call.event(self._attempt, Release(matches=len(matches or files)))]
        events += [file.event for file in reply.files if file.event]
        return Pending(events, lambda receipt: GrepResult(*answer, *receipt), reply.size)

    def _walk(self, top: Target) -> str | None:
        """Returns the `after` for the last entry that was dealt with whole."""
        request, glob, deadline = self._request, self._request.glob or "", self._call.deadline
        walk = Walk(self._call, top, glob=glob, ignored=bool(request.ignored), after=self._after_path)
        walk.revisits = bool(self._after_line)
        seconds_for_a_file, any_file = deadline.remaining() * _PART_FOR_A_FILE, False
        with self._gaps.walking(walk, deadline) as visits:
            for visit in visits:
                if visit.entry.is_file(follow_symlinks=False):
                    any_file = True
                    self._visit(visit, seconds_for_a_file)
                    if self._full:
                        break
        self._gaps.mention_links(walk.links)
        if not (any_file or request.after):
            self._gaps.mention(glob_hint(glob, top.grant.shown, top.found.path))
        if not walk.reached:
            return request.after
        return walk.reached + "/" * bool(_WITH_LINE.fullmatch(walk.reached))  # Lest its name be read as a line.

    def _visit(self, visit: Visit, seconds: float) -> None:
        deadline, path = self._call.deadline, visit.grant.shown
        first = self._after_line + 1 if path == self._after_path else 1

        def use(target: Target) -> _Searched | None:
            if isinstance(target.found, Node) and target.found.stat.st_size > _LARGE_BYTES:
                with deadline.shortened(seconds / max(seconds, deadline.remaining())):
                    return self._search_file(target, first, alone=False)
            return self._search_file(target, first, alone=False)

        try:
            if searched := visit.with_target(self._call, use):
                self._add(searched)
        except Refused as refusal:
            deadline.check()
            if refusal.reason is Reason.HARD_LINK:
                self._gaps.mention(HARD_LINKS)
            elif refusal.reason in (Reason.BINARY, Reason.DEADLINE_EXCEEDED):
                self._passed_over[refusal.reason].append(path)
            elif refusal.reason in (Reason.INTERNAL, Reason.CHANGED) or refusal.rule == "file-permissions":
                self._passed_over["failed"].append(path)

    def _search_file(self, target: Target, first: int, *, alone: bool) -> _Searched | None:
        """None if there is nothing to say of it."""
        content = target.content(self._search.encoding, advise=alone)
        if (text := content.as_stored()) is not None and not self._pattern.may_match(text):
            return None
        return self._search_content(target, content, first, alone=alone)

    def _search_content(self, target: Target, content: Content, first: int, *, alone: bool) -> _Searched:
        document, path = content.document(), target.grant.shown
        rows, matching, crowded = self._rows(document, path, first, alone=alone)
        if not rows:
            return _Searched(path, None, content.capped, document.lossy)
        target.note(own := Attempt("grep", path, self._attempt.call_id))

        def describe(shown: Sequence[Row]) -> Access:
            ranges = [] if self._request.files_only else runs_of(row.line for row in shown)
            return self._call.event(own, content.release(sum(len(row.text) for row in shown), ranges))

        return _Searched(path, Found(path, rows, matching, crowded, describe), content.capped, document.lossy)

    def _rows(self, document: Document, path: str, first: int, *, alone: bool) -> tuple[list[Row], set[int], bool]:
        """A file's rows, which of them match, and whether it is crowded."""
        search, last = self._search, document.total_lines
        width = min(EXCERPT, search.cap - len(path.encode()) - _LINE_NUMBER_BYTES)
        most_matches = search.max_matches if alone else max(search.max_matches, _CROWDED_MATCHES)
        most_bytes = max(search.cap, _CROWDED_BYTES)
        hits: dict[int, Row] = {}
        size = 0
        for hit in find_rows(document, self._pattern, first, last, 1, max(width, _LINE_NUMBER_BYTES)):
            if self._request.files_only:
                return [Row(hit.line, b"")], {hit.line}, False
            if len(hits) == most_matches or size > most_bytes:
                last = hit.line - 1
                break
            hits[hit.line] = hit
            size += len(hit.text)
        if not (hits and self._context):
            return list(hits.values()), set(hits), last < document.total_lines
        rows: list[Row] = []
        size = 0
        for row in with_context(document, hits, first, last, self._context, width):
            if size > most_bytes:
                return rows, set(hits), True
            rows.append(row)
            size += len(row.text) + 1
        return rows, set(hits), last < document.total_lines

    def _add(self, searched: _Searched) -> None:
        if searched.found:
            self._full = not self._reply.add(searched.found)
        if searched.capped:
            self._passed_over["capped"].append(searched.path)
        if searched.lossy:
            self._passed_over["lossy"].append(searched.path)

    def _explain_the_end(self, walked_to: str | None) -> str | None:
        """Returns the `after` with which to go on, if there is more."""
        reply, files = self._reply, self._reply.files
        if self._gaps.out_of_time:
            self._gaps.stopped(f"Stopped because time ran out. {how_to_go_on(walked_to)}", "time_limit")
            return walked_to
        # A crowded file with no other match after it is simply where the answer ends.
        ends_in_file = bool(files) and files[-1].unfinished and not (files[-1].crowded and self._full)
        if not (self._full or ends_in_file):
            return None
        if not files:
            self._gaps.stopped("max_output_bytes leaves no room for even one match.", "output_cap")
            return None
        after = files[-1].place if ends_in_file else walked_to
        shown = sum(row.line in file.matching for file in files for row in file.rows[: file.shown])
        noun = "file" if self._request.files_only else "match"
        self._gaps.stopped(f"Stopped after {count(shown, noun)}. {how_to_go_on(after)}", reply.limit_met)
        return after

    def _explain_what_was_passed_over(self) -> None:
        gaps, files, request = self._gaps, self._passed_over, self._request
        if slow := files[Reason.DEADLINE_EXCEEDED]:
            gaps.mention(f"Too large to search among the others: {few(slow)}. Give one as `path`.", "time_limit")
        if files["capped"]:
            gaps.mention(f"The policy serves only the start of {some(files['capped'])}.", "file_cap")
        if files["failed"]:
            gaps.mention(f"{some(files['failed'])} could not be searched: unreadable, or changing.")
        if files["lossy"]:
            gaps.mention(undecodable(f"{some(files['lossy'])} had", self._search.encoding.name))
        if not (self._reply.files or self._full):
            if files[Reason.BINARY]:
                gaps.mention(f"Binary files cannot be searched: {few(files[Reason.BINARY])}.")
            gaps.mention(pattern_hint(request.pattern, bool(request.use_regex)))

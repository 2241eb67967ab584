"""Finding files by name and by content. Both are bounded, and say when they stopped (promise 7)."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from typing import Any

from gatewayd import limits
from gatewayd.core.access import ATTEMPTS, Place, admit, not_found, note_file, open_document, persist
from gatewayd.core.call import Call, released
from gatewayd.core.notices import count, some, undecodable
from gatewayd.core.query import Search, bounded
from gatewayd.core.walk import Walk, glob_filter
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Changed, Reason, Refused, invalid
from gatewayd.fs.node import Node
from gatewayd.fs.resolve import child
from gatewayd.policy.policy import Verdict
from gatewayd.text.search import EXCERPT, Row, find_rows
from gatewayd.v1 import gateway_pb2 as pb

_KINDS = {S_IFREG: "file", S_IFDIR: "directory", S_IFLNK: "symlink"}
_ENTRY_BYTES = 64


def list_entries(call: Call, request: pb.ListRequest) -> Any:
    call.record["path"] = request.path or "."
    call.note_text("glob", request.glob)
    glob_filter(request.glob)
    depth = bounded("depth", request.depth)
    most = bounded("max_entries", request.max_entries, limits.ENTRIES) or limits.DEFAULT_ENTRIES

    def use(place: Place) -> pb.ListResponse:
        top = _existing(call, place)
        if not top.is_folder:
            raise invalid(f"{quoted(place.text)} is a file. Read it, or list its folder.")
        reply = pb.ListResponse()
        add, left, room = reply.entries.add, most, limits.REPLY_BYTES
        walk = Walk(call, place, request.glob, depth, request.ignored)
        with _in_time(call, reply, walk), closing(walk.visits(top)) as visits:
            for _, entry, verdict, _ in visits:
                try:
                    stat = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                kind = _KINDS.get(S_IFMT(stat.st_mode), "other")
                if kind == "file" and stat.st_nlink > 1 and not verdict.hard_links:
                    _mention_hard_links(reply)
                    continue
                path = verdict.shown.encode()
                left, room = left - 1, room - len(path) - _ENTRY_BYTES
                if left < 0 or room < 0:
                    reply.truncation = pb.TRUNCATION_ENTRY_LIMIT
                    reply.notices.append(f"Stopped after {len(reply.entries)} entries. Narrow path, glob or depth.")
                    break
                add(path=path, kind=kind, size=stat.st_size if kind == "file" else 0, mtime=timestamp(stat.st_mtime_ns))
        call.record["entries"] = len(reply.entries)
        call.share.spend(call.policy.spec.limits, limits.REPLY_BYTES - room)
        return reply

    return call.names_record(persist(call, request.path or ".", use))


def grep(call: Call, request: pb.GrepRequest) -> pb.GrepResponse:
    call.record["path"] = request.path or "."
    call.note_text("pattern", request.pattern)
    call.note_text("glob", request.glob)
    glob_filter(request.glob)
    search = Search(request, call)
    if not search.pattern:
        raise invalid("The pattern is empty. Give the text to look for.")

    def use(place: Place) -> _Grep:
        top, found = _existing(call, place), _Grep(call, search)
        if not top.is_folder:
            found.file(place, top)
            return found
        walk = Walk(call, place, request.glob, 0, request.ignored)
        with _in_time(call, found.reply, walk), closing(walk.visits(top)) as visits:
            for folder, entry, verdict, cap in visits:
                if entry.is_file(follow_symlinks=False):
                    found.entry(folder, entry.name, verdict, cap)
                    if found.reply.truncation:
                        break
        return found

    found = persist(call, request.path or ".", use)
    call.record["matches"] = len(found.reply.matches)
    call.names_record(found.reply)
    for fields in found.releases:
        call.next_record().update(fields)
    call.share.spend(call.policy.spec.limits, search.cap - found.room)
    return found.finish()


class _Grep:
    """The matches so far, and a record's fields for each file that they came from."""

    def __init__(self, call: Call, search: Search) -> None:
        self._call = call
        self._search = search
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        self.reply = pb.GrepResponse()
        self.releases: list[dict[str, object]] = []
        self.room = search.cap

    def entry(self, folder: Node, name: str, verdict: Verdict, cap: int) -> None:
        for _ in range(ATTEMPTS):
            if (node := child(folder, name)) is None:
                return
            try:
                place = Place(verdict.shown, node, verdict, cap)
                admit(self._call, place, advise=False)
                self.file(place, node)
                return
            except Changed:
                continue
            except Refused as refusal:
                if refusal.reason is Reason.DEADLINE_EXCEEDED:
                    raise
                if refusal.reason is Reason.HARD_LINK:
                    _mention_hard_links(self.reply)
                # What is denied is not counted.
                if refusal.reason is Reason.INTERNAL or refusal.rule == "file-permissions":
                    break
                return
            finally:
                node.close()
        self._files["failed"].append(verdict.shown)

    def file(self, place: Place, node: Node) -> None:
        search, reply = self._search, self.reply
        assert search.pattern
        document = open_document(self._call, place, node, search.encoding)
        rows: list[Row] = []
        room, truncation = self.room, pb.TRUNCATION_UNSPECIFIED
        for row in find_rows(document, search.pattern, 1, document.total_lines, 1, EXCERPT):
            # Each match is counted as it is shown: PATH:LINE:TEXT.
            size = len(f"{place.verdict.shown}:{row.line}:\n".encode()) + len(row.text)
            if len(reply.matches) + len(rows) == search.max_matches or size > room:
                truncation = pb.TRUNCATION_OUTPUT_CAP if size > room else pb.TRUNCATION_MATCH_LIMIT
                break
            rows.append(row)
            room -= size
        document.finish(node.confirm())
        if document.capped:
            self._files["capped"].append(place.verdict.shown)
        if document.lossy:
            self._files["lossy"].append(place.verdict.shown)
        if truncation:
            reply.truncation = truncation
        if rows:
            self.room = room
            for row in rows:
                reply.matches.add(path=place.verdict.shown, line=row.line, text=row.text)
            fields: dict[str, object] = {"path": place.verdict.shown, "rule": place.verdict.allowed_by}
            note_file(fields, node)
            fields.update({"host": True} if place.verdict.host else {})
            size = sum(len(row.text) for row in rows)
            self.releases.append(fields | released(document, [(row.line, row.line) for row in rows], size))

    def finish(self) -> pb.GrepResponse:
        reply, files = self.reply, self._files
        if reply.truncation in (pb.TRUNCATION_MATCH_LIMIT, pb.TRUNCATION_OUTPUT_CAP):
            reply.notices.append(f"Stopped after {count(len(reply.matches), 'match')}. Narrow pattern, path or glob.")
        if files["capped"]:
            reply.truncation = reply.truncation or pb.TRUNCATION_FILE_CAP
            reply.notices.append(f"The policy serves only the start of {some(files['capped'])}.")
        if files["failed"]:
            reply.notices.append(f"{some(files['failed'])} could not be searched: unreadable, or changing.")
        if files["lossy"]:
            reply.notices.append(undecodable(f"{some(files['lossy'])} had", self._search.encoding.name))
        return reply


def _mention_hard_links(reply: pb.ListResponse | pb.GrepResponse) -> None:
    if not reply.notices:
        reply.notices.append("Files with several hard links are left out. The operator can set allow_hard_links.")


def _existing(call: Call, place: Place) -> Node:
    if (node := admit(call, place, folder=True)) is None:
        raise not_found(call, place)
    return node


@contextmanager
def _in_time(call: Call, reply: pb.ListResponse | pb.GrepResponse, walk: Walk) -> Iterator[None]:
    """End a walk a little before the deadline, so that what it has found can still be recorded and sent."""
    with call.deadline.shortened(0.9):
        try:
            yield
        except Refused as refusal:
            if refusal.reason is not Reason.DEADLINE_EXCEEDED:
                raise
            reply.truncation = pb.TRUNCATION_TIME_LIMIT
            reply.notices.append("Stopped because time ran out. Narrow the path or the glob.")
    call.deadline.check()
    if walk.passed_over:
        reply.truncation = reply.truncation or pb.TRUNCATION_ENTRY_LIMIT
        reply.notices.append(
            f"{count(walk.passed_over, 'folder')} could not be walked: too deep, too full, unreadable or changing."
        )

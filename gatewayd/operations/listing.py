"""Finding files by name. An answer is bounded, and says how to go on (promise 7)."""

from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG

from gatewayd import limits
from gatewayd.access.asker import Attempt, Release
from gatewayd.access.target import Target, with_target
from gatewayd.access.walk import Walk, glob_filter
from gatewayd.display import quoted, timestamp
from gatewayd.errors import invalid
from gatewayd.model import requests
from gatewayd.model.results import Entry, ListResult
from gatewayd.operations.call import Call, Pending
from gatewayd.operations.gaps import HARD_LINKS, Gaps, how_to_go_on
from gatewayd.operations.hints import glob_hint
from gatewayd.operations.query import bounded

_KINDS = {S_IFREG: "file", S_IFDIR: "directory", S_IFLNK: "symlink"}
_ENTRY_BYTES = 64


def list_entries(call: Call, attempt: Attempt, request: requests.List) -> Pending[ListResult]:
    attempt.path = attempt.path or "."
    glob_filter(glob := request.glob or "")
    depth = bounded("depth", request.depth)
    most = bounded("max_entries", request.max_entries, limits.ENTRIES) or limits.DEFAULT_ENTRIES
    # The one cap counts an entry as it is sent, the other as it is shown.
    text_cap = bounded("max_output_bytes", request.max_output_bytes) or limits.REPLY_BYTES

    def use(target: Target) -> Pending[ListResult]:
        if not target.existing(folder=True).is_folder:
            raise invalid(f"{quoted(target.text)} is a file. Read it, or list its folder.")
        walk = Walk(call, target, glob=glob, depth=depth, ignored=bool(request.ignored), after=request.after or "")
        entries: list[Entry] = []
        gaps, text, full = Gaps(), 0, False
        with gaps.walking(walk, call.deadline) as visits:
            for _, entry, grant in visits:
                try:
                    stat = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                kind = _KINDS.get(S_IFMT(stat.st_mode), "other")
                if kind == "file" and stat.st_nlink > 1 and not grant.hard_links:
                    gaps.mention(HARD_LINKS)
                    continue
                text += len(grant.shown.encode()) + 2
                too_long = text > text_cap or text + len(entries) * _ENTRY_BYTES > limits.REPLY_BYTES
                if entries and (full := len(entries) == most or too_long):
                    break
                entries.append(Entry(grant.shown, kind, stat.st_size * (kind == "file"), timestamp(stat.st_mtime_ns)))
        after = (walk.reached or request.after) if full or gaps.out_of_time else None
        if full:
            gaps.stopped(f"Stopped after {len(entries)} entries. {how_to_go_on(after)}", "entry_limit")
        elif gaps.out_of_time:
            gaps.stopped(f"Stopped because time ran out. {how_to_go_on(after)}", "time_limit")
        elif not entries and not request.after:
            gaps.mention_links(walk.links)
            gaps.mention(glob_hint(glob, target.grant.shown, target.found.path))
        answer = entries, bool(gaps.truncation), gaps.truncation, after, gaps.notices
        event = call.event(attempt, Release(entries=len(entries)))
        return Pending([event], lambda receipt: ListResult(*answer, *receipt), text + len(entries) * _ENTRY_BYTES)

    pending = with_target(call, attempt, use)
    call.share.spend(call.policy.spec.limits, pending.size)
    return pending

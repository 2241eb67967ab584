"""The signed records that match a filter, from one log or many, in order."""

import heapq
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

import msgspec

from gatewayd.audit.segment import Damage, Segment, logs_in
from gatewayd.display import timestamp
from gatewayd.errors import UsageError
from gatewayd.policy import globs
from gatewayd.policy.roots import expand_home

EXACT = ("caller", "session", "call_id", "operation", "outcome", "reason", "sha256", "log")
OPERATIONS = (
    "read", "search", "read_many", "list", "grep", "check", "prepare", "verify", "wrote", "forget",
    "start", "stop", "reload", "recover", "resume",
)  # fmt: skip
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def moment(text: str) -> str:
    """An age such as `2h`, or an ISO date or time (UTC unless it says otherwise), as records write times."""
    if age := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return timestamp(time.time_ns() - int(age[1]) * _UNITS[age[2]] * 10**9)
    when = datetime.fromisoformat(text)
    when = when if when.tzinfo else when.replace(tzinfo=UTC)
    return timestamp(int(when.replace(microsecond=0).timestamp()) * 10**9 + when.microsecond * 1000)


class Filter:
    """`since` is inclusive and `until` is not. `path` is a glob for the path as asked or as resolved."""

    def __init__(
        self, since: str | None = None, until: str | None = None, path: str | None = None, **exact: str | None
    ) -> None:
        self._since, self._until = since or "", until or "~"
        if self._since >= self._until:
            raise UsageError("--since is not before --until")
        self._exact = {name: value for name, value in exact.items() if value is not None}
        self._path = _path_test(path) if path is not None else None
        # Decoding only the fields that are asked about is what makes a query fast.
        names = ["time", *self._exact, *(["path", "resolved_path"] if path else [])]
        row = msgspec.defstruct("Row", [("seq", int, -1), *((name, str, "") for name in names)], gc=False)
        self.decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(row)

    def covers_day(self, day: str) -> bool:
        return self._since[:10] <= day <= self._until[:10]

    def select(self, rows: Sequence[Any], start: int) -> list[int]:
        """The positions of the rows that match and are numbered `start` or later."""
        kept: Sequence[int] = range(len(rows))
        for name, value in self._exact.items():
            field = attrgetter(name)
            kept = [n for n in kept if field(rows[n]) == value]
        since, until = self._since, self._until
        kept = [n for n in kept if (row := rows[n]).seq >= start and since <= row.time < until]
        test = self._path
        return [n for n in kept if test((row := rows[n]).resolved_path) or test(row.path)] if test else kept


def _path_test(glob: str) -> Callable[[str], bool]:
    try:
        glob = expand_home(glob)
        spellings = [each if each[0] == "/" else f"**/{each.removeprefix('./')}" for each in globs.spellings(glob)]
        patterns = globs.GlobSet([globs.regex(spelling) for spelling in spellings])
    except ValueError as error:
        raise UsageError(f"--path {glob}: {error}") from None
    plain = "" if re.search(r"[\[{\\]", glob) else max(re.findall(r"[ -)+\-0->@-~]*", glob), key=len).strip()
    matches = lru_cache(50_000)(lambda path: bool(path and patterns.matches(f"w/{path.lstrip('/')}")))
    return lambda path: plain in path and matches(path)


class Reader:
    """Each call of `lines` goes on from where the last one ended. Damage is reported, and the rest is still read."""

    def __init__(
        self, folder: Path, wanted: Filter, report: Callable[[Damage], None], advance: Callable[[int], None]
    ) -> None:
        self._folder = folder
        self._wanted = wanted
        self._report = report
        self._advance = advance
        self._done: dict[Path, tuple[int, int]] = {}
        """For each segment, its size in bytes when it was read, and the first record that it did not have."""

    def lines(self) -> Iterator[bytes]:
        logs = [self._log(paths) for paths in logs_in(self._folder).values()]
        return map(itemgetter(1), heapq.merge(*logs, key=itemgetter(0)) if len(logs) > 1 else logs[0])

    def _log(self, paths: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
        for path in paths:
            try:
                yield from self._segment(path, last=path is paths[-1])
            except FileNotFoundError:
                pass  # Pruned just now.
            except Damage as damage:
                self._report(damage)
            self._advance(1)

    def _segment(self, path: Path, *, last: bool) -> list[tuple[str, bytes]]:
        size = path.stat().st_size
        known, start = self._done.get(path, (-1, 0))
        if size == known:
            return []
        self._done[path] = size, start
        segment = Segment(path)
        try:
            segment.check_tail(last=last)
        except Damage as damage:
            self._report(damage)
        if not segment.head:
            return []
        self._done[path] = size, segment.head.size
        # The writer starts a segment for each UTC day.
        day = re.search(rb'"time":"(\d{4}-\d\d-\d\d)T', segment.signed)
        if day and not self._wanted.covers_day(day[1].decode()):
            return []
        try:
            rows = self._wanted.decoder.decode_lines(segment.signed)
            sound = segment.looks_whole(len(rows))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            sound = False
        if not sound:
            rows = [self._decode(line) for line in segment.lines]
            try:
                segment.check()
            except Damage as damage:
                self._report(damage)
        return [(rows[n].time, segment.lines[n]) for n in self._wanted.select(rows, start)]

    def _decode(self, line: bytes) -> Any:
        try:
            return self._wanted.decoder.decode(line if line.isascii() else b"")
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return self._wanted.decoder.decode(b"{}")

"""Who was shown a value: where it lies in the workspace now, held against what the audit log says was released.

The log has no content, so a release counts as seen only if it was of the very version of the file that is there now.
For any other, the answer is "unknown". The value is in no result.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Literal

import msgspec
from msgspec import Struct

from gatewayd.access.asker import RANGES, Attempt
from gatewayd.access.content import Content
from gatewayd.access.target import Target, with_target
from gatewayd.access.walk import Walk
from gatewayd.audit.state_key import keyed_digest
from gatewayd.display import timestamp
from gatewayd.errors import Refused, SetupError
from gatewayd.policy.policy import Policy, Verdict
from gatewayd.review.trial import Trial
from gatewayd.text.decode import UTF8, lookup

OCCURRENCES = 10_000

_Judgement = tuple[Literal["clear", "masked", "unknown"] | None, str]
"""How the value was seen, if at all, and why that cannot be told."""
_NOT_SHOWN: _Judgement = None, ""
_CHANGED: _Judgement = "unknown", "the file has changed since"
_HAD_HISTORY: _Judgement = "unknown", "the run had the git history, whose reads are not recorded"


class Occurrence(Struct):
    first_line: int
    last_line: int
    offset: int
    rules: list[str]
    """Those that mask it, or part of it, under the policy as it is now."""


class Holder(Struct):
    """A file that holds the value."""

    path: str
    occurrences: list[Occurrence]
    rules: Sequence[str]
    identity: tuple[int, int]
    changed_at: str


class Sighting(Struct):
    caller: str
    session: str
    user: str
    on_behalf_of: str
    path: str
    why: str
    time: str
    log: str
    seq: int
    """Of the first such record."""
    count: int = 0


class Trace(Struct):
    found: dict[str, list[int]] = {}
    """The files that hold the value now, and on which lines."""
    clear: list[Sighting] = []
    masked: list[Sighting] = []
    unknown: list[Sighting] = []
    not_searched: list[str] = []
    """Files that were read, and that have changed, are gone or lie elsewhere. They may have held the value."""


class _Record(Struct, gc=False):
    time: str = ""
    log: str = ""
    seq: int = 0
    operation: str = ""
    outcome: str = ""
    caller: str = ""
    session: str = ""
    user: str = ""
    on_behalf_of: str = ""
    resolved_path: str = ""
    device: int = 0
    inode: int = 0
    sha256: str = ""
    keyed_digest: str = ""
    ranges: list[tuple[int, int]] | None = None
    bytes: int | None = None
    masked: frozenset[str] = frozenset()
    workspace: str = ""
    history: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return self.sha256 or self.keyed_digest

    @property
    def released(self) -> bool:
        return self.outcome == "granted" and (self.ranges is not None or self.operation in ("read", "read_image"))


class _Unrestricted(Policy):
    """What is denied or capped now may have been readable before, so only `.git` and the state are left out."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.layers, policy.spec, (), policy.protected)

    def seals(self, folder: str) -> bool:
        return self.protected.covers(folder) or folder.endswith("/.git")

    def verdict(self, path: str) -> Verdict:
        verdict = super().verdict(path)
        lifted = verdict._replace(denied_by=None, max_file_bytes=2**62, hard_links=True, content="allow")
        return verdict if self.seals(path) else lifted


class Search:
    """The workspaces as they are now. `digest_key` is the state's, if it can be read."""

    def __init__(self, value: str, digest_key: bytes | None) -> None:
        self._value, self._digest_key = value, digest_key
        self._workspaces: set[str] = set()
        self._by_path: dict[str, Holder] = {}
        self._by_digest: dict[str, Holder | None] = {}
        """Every file that was searched, under its plain and its keyed digest."""
        self._occurrences = 0

    def add(self, trial: Trial, advance: Callable[[int], None]) -> None:
        asker = trial.asker(seconds=math.inf)
        asker.policy = _Unrestricted(trial.policy)
        self._workspaces.add(trial.policy.roots.workspace)

        def search(top: Target) -> None:
            with closing(Walk(asker, top, ignored=True).visits()) as visits:
                for visit in visits:
                    if visit.entry.is_file(follow_symlinks=False):
                        with suppress(Refused):  # If it was ever read, it shows as not searched.
                            self._keep(*visit.with_target(asker, self._examine))
                        advance(1)

        with_target(asker, Attempt("list", "."), search)

    def trace(self, lines: Iterable[bytes]) -> Trace:
        found = {
            self._shown(path): sorted({o.first_line for o in file.occurrences}) for path, file in self._by_path.items()
        }
        result, not_searched = Trace(found), set()
        sightings: dict[tuple[object, ...], Sighting] = {}
        for record in map(msgspec.json.Decoder(_Record).decode, lines):
            if record.history and record.workspace in self._workspaces:
                seen, why = _HAD_HISTORY
            elif not record.released:
                continue
            elif record.digest in self._by_digest or record.resolved_path in self._by_path:
                seen, why = self._release(record)
            else:
                not_searched.add(record.resolved_path)
                continue
            if seen:
                texts = record.caller, record.session, record.user, record.on_behalf_of, record.resolved_path
                if not (sighting := sightings.get(key := (seen, why, *texts))):
                    caller, session, user, on_behalf_of, path = map(self._shown, texts)
                    sighting = Sighting(
                        caller, session, user, on_behalf_of, path, why, record.time, record.log, record.seq
                    )
                    getattr(result, seen).append(sightings.setdefault(key, sighting))
                sighting.count += 1
        result.not_searched = sorted(map(self._shown, not_searched))
        return result

    def _release(self, record: _Record) -> _Judgement:
        if record.digest in self._by_digest:
            holder = self._by_digest[record.digest]
            return _judge(record, holder) if holder else _NOT_SHOWN
        holder = self._by_path[record.resolved_path]
        # A record may have no digest that can be compared. The file's own times then have to do.
        comparable = record.sha256 or (record.keyed_digest and self._digest_key)
        untouched = holder.identity == (record.device, record.inode) and holder.changed_at < record.time
        return _judge(record, holder) if untouched and not comparable else _CHANGED

    def _examine(self, target: Target) -> tuple[str, Holder]:
        content, status = target.content(binary=True, advise=False), target.existing().stat
        occurrences = list(_occurrences(content, self._value))
        # File times are coarse, so a record must be a good while younger to be of this version.
        changed_at = timestamp(status.st_ctime_ns + 10**8)
        holder = Holder(target.found.path, occurrences, content.rules, (status.st_dev, status.st_ino), changed_at)
        return content.bytes.snapshot.digest, holder

    def _keep(self, digest: str, file: Holder) -> None:
        for name in (digest, *([keyed_digest(self._digest_key, digest)] if self._digest_key else [])):
            self._by_digest[name] = file if file.occurrences else None
        if file.occurrences:
            self._by_path[file.path] = file
        self._occurrences += len(file.occurrences)
        if self._occurrences > OCCURRENCES:
            raise SetupError(f"the value occurs more than {OCCURRENCES:,} times; give more of it")

    def _shown(self, text: str) -> str:
        """An agent may have put the value in a file's name, or in its session's."""
        return text.replace(self._value, "[the value]")


def _occurrences(content: Content, value: str) -> Iterator[Occurrence]:
    """In the file's own encoding and either line ending. One more than `OCCURRENCES` at most."""
    snapshot, count = content.bytes.snapshot, 0
    encoding, spellings = snapshot.encoding, set()
    for codec in [encoding] if encoding.wide else [UTF8, lookup("windows-1252")]:
        with suppress(UnicodeError):
            spellings |= {codec.encode(value), codec.encode(value.replace("\n", "\r\n"))}
    for block in snapshot.blocks:
        for needle in spellings:
            raw = content.bytes.read(block.start, block.end - block.start + len(needle) - 1)
            line, counted, at = block.lines_before + 1, 0, raw.find(needle)
            while at >= 0 and count <= OCCURRENCES:
                line, counted = line + encoding.to_utf8(raw[counted:at])[0].count(b"\n"), at
                start, end = block.start + at, block.start + at + len(needle)
                rules = [each.rule for each in content.findings(start, end) if each.start < end and start < each.end]
                yield Occurrence(line, line + value.count("\n"), start, rules)
                at, count = raw.find(needle, at + len(needle)), count + 1


def _judge(record: _Record, holder: Holder) -> _Judgement:
    """What a release of this version of the file showed of the value: the worst, if it occurs several times."""
    if record.ranges is None:  # The whole file, as far as its cap.
        shown = [each for each in holder.occurrences if record.bytes is None or each.offset < record.bytes]
        surely = shown
    else:
        shown = _within(holder.occurrences, record.ranges)
        # The last of so many ranges spans all the rest, with the gaps between them.
        surely = _within(shown, record.ranges[: RANGES - 1]) if len(record.ranges) == RANGES else shown
    if not shown:
        return _NOT_SHOWN
    bare = [each for each in shown if record.masked.isdisjoint(each.rules)]
    if not bare:
        return "masked", ""
    if not record.masked.issubset(holder.rules):
        return "unknown", "other rules masked this file then"
    if not any(each in surely for each in bare):
        return "unknown", "the record does not list every line that was shown"
    return "clear", ""


def _within(occurrences: Sequence[Occurrence], ranges: Sequence[tuple[int, int]]) -> list[Occurrence]:
    return [o for o in occurrences if any(first <= o.last_line and o.first_line <= last for first, last in ranges)]

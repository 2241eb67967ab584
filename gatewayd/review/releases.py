"""How two policies differ in what they would release of one file or folder, as it is now."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple, TypeVar

from gatewayd.access.asker import Attempt
from gatewayd.access.target import Target, with_target
from gatewayd.access.walk import Walk
from gatewayd.errors import Refused
from gatewayd.review.trial import Trial

T = TypeVar("T")


class Difference(NamedTuple):
    was: str
    now: str
    rule: str


class Subject(NamedTuple):
    """A path, and who asks for it."""

    path: str
    caller: str | None

    def look(self, trial: Trial, use: Callable[[Target], T]) -> T | None:
        try:
            return with_target(trial.asker(self.caller, math.inf), Attempt("check", self.path), use)
        except Refused:
            return None


class _Served(NamedTuple):
    size: int
    end: int
    masks: list[tuple[int, int]]


def _served(target: Target) -> _Served:
    content = target.content(binary=True, advise=False)
    findings = content.findings(0, content.end) if content.masked else []
    return _Served(content.size, content.end, [(finding.start, finding.end) for finding in findings])


def in_file(subject: Subject, earlier: Trial, candidate: Trial) -> Iterator[Difference]:
    was, now = subject.look(earlier, _served), subject.look(candidate, _served)
    if not (was and now):
        return
    if was.end != now.end:
        extents = ("whole" if each.end == each.size else f"first {each.end:,} bytes" for each in (was, now))
        yield Difference(next(extents), next(extents), "limits.max_file_bytes")
    before, after = ([mask for mask in each.masks if mask[0] < min(was.end, now.end)] for each in (was, now))
    if before != after:
        other = ", differently" * (len(before) == len(after))
        yield Difference(_masking(len(before)), _masking(len(after)) + other, "secrets")


def _masking(count: int) -> str:
    return f"{count:,} masked" if count else "in clear"


def in_listing(subject: Subject, glob: str, entries: int, earlier: Trial, candidate: Trial) -> Iterator[Difference]:
    """The log has no depth, so the listing is taken to be the shallowest that has as many `entries`."""
    was, now = _visible(subject, glob, earlier), _visible(subject, glob, candidate)
    total = 0
    for depth, count in sorted(Counter(path.count("/") for path in was).items()):
        if (total := total + count) >= entries:
            was, now = ({path for path in paths if path.count("/") <= depth} for paths in (was, now))
            break
    if was != now:
        yield Difference(f"lists {len(was):,}", f"lists {len(now - was):,} more, {len(was - now):,} fewer", "")


def in_grep(subject: Subject, glob: str, earlier: Trial, candidate: Trial) -> Iterator[Difference]:
    """Only what it would newly reach: each file that it showed has a record of its own."""
    was, now = _visible(subject, glob, earlier), _visible(subject, glob, candidate)
    if now - was:
        yield Difference(f"searches {len(was):,}", f"searches {len(now - was):,} more", "")


def _visible(subject: Subject, glob: str, trial: Trial) -> set[str]:
    def walk(top: Target) -> set[str]:
        if not top.existing(folder=True, advise=False).is_folder:
            return set()
        with closing(Walk(trial.asker(subject.caller, math.inf), top, glob=glob).visits()) as visits:
            return {visit.grant.shown for visit in visits}

    return subject.look(trial, walk) or set()

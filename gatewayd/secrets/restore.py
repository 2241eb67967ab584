"""Turning stand-ins back into values, in a text that a sandbox wrote.

A value returns only where a scan of the finished text finds exactly its span, so whoever reads that text through the
gateway sees a stand-in there again. Everywhere else the stand-in stays.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from gatewayd.secrets.finding import KNOWN_VALUE, Finding
from gatewayd.secrets.standins import LONG, StandIns, reader

MAX_SCANS = 8
"""A text that has not settled after this many scans keeps all its stand-ins."""

_LINE_REACH = 200
# A shorter stand-in has no prefix, and is in many texts by chance.
_TELLING = 5


class Held(NamedTuple):
    """A value that a file held."""

    value: bytes
    copies: int
    lines: frozenset[bytes] = frozenset()
    """The lines that it stood in, as the sandbox saw them."""


class Span(NamedTuple):
    start: int
    end: int
    stand_in: bytes


class Restored(NamedTuple):
    data: bytes
    """For the disk."""
    returned: list[Span]
    stayed: list[Span]
    """Stand-ins of held values that are still in `data`. `long_stand_ins` finds those of other files too."""


def holdings(data: bytes, findings: Sequence[Finding], stand_ins: StandIns) -> dict[bytes, Held]:
    """The values in one version of a file, by their stand-ins."""
    hidden = stand_ins.hide(data, findings)
    places: dict[bytes, list[Span]] = {}
    for finding, stand_in in zip(findings, stand_ins.of(findings, reader(data)), strict=True):
        places.setdefault(stand_in, []).append(Span(finding.start, finding.end, stand_in))
    return {
        stand_in: Held(data[spans[0].start : spans[0].end], len(spans), frozenset(_line(hidden, at) for at in spans))
        for stand_in, spans in places.items()
    }


def put_back(text: bytes, held: Mapping[bytes, Held], scan: Callable[[bytes], Sequence[Finding]]) -> Restored:
    spans = list(_occurrences(text, held))
    may_be_bare = _within_copies(text, spans, held)
    returned = spans
    data = text
    for _ in range(MAX_SCANS):
        if not returned:
            break
        trial = bytearray(text)
        for start, end, stand_in in returned:
            trial[start:end] = held[stand_in].value
        found = {finding[:2]: finding for finding in scan(bytes(trial))}
        # A credential of the sandbox's own is looked for elsewhere in the file too. Where it overlapped a mere
        # recurrence of a value, whether that value returned would test a guess at a few of its bytes.
        others = found.keys() - {span[:2] for span in returned}
        planted = any(end - start >= LONG and not found[start, end].bare for start, end in others)
        masked = [
            span
            for span in returned
            if (finding := found.get(span[:2]))
            and (not finding.bare or (span in may_be_bare and (finding.rule == KNOWN_VALUE or not planted)))
        ]
        if len(masked) == len(returned):
            data = bytes(trial)
            break
        returned = masked  # One value may be all that gave another away, so those that remain are scanned again.
    else:
        returned = []
    back = set(returned)
    return Restored(data, returned, [span for span in spans if span not in back and len(span.stand_in) >= _TELLING])


def _occurrences(text: bytes, stand_ins: Collection[bytes]) -> Iterator[Span]:
    """In order and apart. Nearly all stand-ins begin alike, so the text is searched few times for any number."""
    lengths: dict[bytes, set[int]] = {}
    for stand_in in stand_ins:
        lengths.setdefault(stand_in[:_TELLING], set()).add(len(stand_in))
    found = []
    for head, sizes in lengths.items():
        start = text.find(head)
        while start >= 0:
            found += [
                Span(start, start + len(piece), piece) for n in sizes if (piece := text[start : start + n]) in stand_ins
            ]
            start = text.find(head, start + 1)
    done = 0
    for span in sorted(found, key=lambda each: (each.start, -each.end)):
        if span.start >= done:
            yield span
            done = span.end


def _within_copies(text: bytes, spans: list[Span], held: Mapping[bytes, Held]) -> set[Span]:
    """Those that are no new copy. Of too many, the old ones are told by their unchanged lines."""
    counts = Counter(span.stand_in for span in spans)
    taken: Counter[bytes] = Counter()
    old = set()
    for span in spans:
        _, copies, lines = held[span.stand_in]
        if counts[span.stand_in] <= copies or (taken[span.stand_in] < copies and _line(text, span) in lines):
            taken[span.stand_in] += 1
            old.add(span)
    return old


def _line(text: bytes, span: Span) -> bytes:
    before = text[max(0, span.start - _LINE_REACH) : span.start].rpartition(b"\n")[2]
    after = text[span.end : span.end + _LINE_REACH].partition(b"\n")[0]
    return (before + b"\n" + after).strip()

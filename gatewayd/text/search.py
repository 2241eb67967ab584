"""The lines of a document that match a pattern. The search sees masked text only (promise 5)."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import stringzilla
from msgspec.structs import astuple

from gatewayd.limits import KIB, MIB
from gatewayd.text.decode import whole_utf8
from gatewayd.text.document import Document
from gatewayd.text.page import Page, Span, gutter_bytes, runs_of, too_small, without_cr
from gatewayd.text.pattern import Pattern

EXCERPT = 2 * KIB
# A longer line is searched in stretches that overlap.
WHOLE_LINE = 2 * MIB
OVERLAP = 64 * KIB
_ELLIPSIS = "…".encode()


class Row(NamedTuple):
    line: int
    text: bytes
    column: int = 0
    """Set if `text` is an excerpt: where in the line it starts."""


def find_rows(document: Document, pattern: Pattern, first: int, last: int, column: int, width: int) -> Iterator[Row]:
    """Each matching line, or `width` bytes around its first match."""
    held = b""  # The line that the last chunk left unfinished, or its latest stretch.
    passed = column - 1  # Characters of that line before `held`.
    resume = 0  # Where in `held` a match may start.
    reported = 0
    for first_line, chunk in document.chunks(first, last, column):
        line, text = first_line, held + chunk
        end = text.rfind(b"\n") + 1
        if not end and len(text) <= WHOLE_LINE:
            held = text
            continue
        if end:
            held = text[end:]
        if pattern.may_match(text):
            text = without_cr(text)
            start, counted = resume, 0
            # Stop before the last newline, or before the last character of a stretch, where `$` must not match.
            stop = len(text) - len(held) - 1 if end else whole_utf8(text, len(text) - 1)
            while start <= stop and (place := pattern.find(text, start, stop, document.deadline)) >= 0:
                begin = text.rfind(b"\n", 0, place) + 1
                line += stringzilla.count(text, b"\n", counted, begin) if begin > counted else 0
                finish = text.find(b"\n", place) if end else stop
                if line > reported:
                    reported = line
                    yield _row(line, text[begin:finish], place - begin, width, 0 if begin else passed, bool(end))
                start, counted = finish + 1, begin
        if end:
            passed = resume = 0
        else:
            cut = whole_utf8(text, len(text) - OVERLAP)
            held, passed = text[cut:], passed + stringzilla.utf8_count(text[:cut])
            resume = len(held[:4].decode(errors="ignore")[0].encode())


def _row(line: int, text: bytes, place: int, width: int, passed: int, finished: bool) -> Row:
    if len(text) <= width and finished:
        return Row(line, text, passed + 1 if passed else 0)
    room = max(0, width - 2 * len(_ELLIPSIS))
    start = whole_utf8(text, max(0, min(place - room // 4, len(text) - room)))
    end = whole_utf8(text, min(len(text), start + room))
    before, after = _ELLIPSIS * bool(start or passed), _ELLIPSIS * (end < len(text) or not finished)
    return Row(line, before + text[start:end] + after, passed + stringzilla.utf8_count(text[:start]) + 1)


def search(document: Document, pattern: Pattern, span: Span, context: int, max_matches: int) -> Page:
    """Matching lines and their context, as many as fit."""
    first, last, column, cap, numbered, max_lines = astuple(span)
    width = min(EXCERPT, cap - gutter_bytes(last, numbered) - 1)
    found = find_rows(document, pattern, first, last, column, width)
    hits: dict[int, Row] = {}
    size = 0
    for hit in islice(found, max_matches):
        hits[hit.line] = hit
        if (size := size + len(hit.text) + 1) > cap:
            break
    more = next(found, None) if size <= cap else None
    rows: list[Row] = []
    size = next_line = partings = 0
    # Context stops short of the first match that is left out, so that every match shown is counted.
    for row in with_context(document, hits, first, more.line - 1 if more else last, context, width):
        partings += bool(context and rows and rows[-1].line != row.line - 1)
        size += len(row.text) + 1
        gutters = (len(rows) + 1) * gutter_bytes(row.line, numbered)
        if size + gutters + len(b"--\n") * partings > cap or len(rows) + partings >= max_lines:
            if not rows:
                raise too_small()
            next_line = row.line
            break
        rows.append(row)
    ranges = runs_of(row.line for row in rows)
    return Page(
        _render(rows, numbered, {start for start, _ in ranges[1:]} if context else set()),
        ranges,
        next_line or (more.line if more else 0),
        matches=[row.line for row in rows if row.line in hits],
        match_limit=more is not None and not next_line,
        excerpts=[(row.line, row.column) for row in rows if row.column and (row.line, row.column) != (first, column)],
    )


def with_context(
    document: Document, hits: dict[int, Row], first: int, last: int, context: int, width: int
) -> Iterator[Row]:
    if not context:
        yield from hits.values()
        return
    groups: list[list[int]] = []
    for line in hits:
        if not groups or line - context > groups[-1][1] + 1:
            groups.append([max(first, line - context), 0])
        groups[-1][1] = min(last, line + context)
    for start, end in groups:
        held = b""
        for line, chunk in document.chunks(start, end):
            *lines, rest = without_cr(chunk).split(b"\n")
            for number, text in enumerate(lines, line):
                yield hits.get(number) or _row(number, held + text, 0, width, 0, True)
                held = b""
            held = (held + rest)[: width + 1]


def _render(rows: list[Row], numbered: bool, group_starts: set[int]) -> bytes:
    digits = len(str(rows[-1].line)) if rows else 0
    return b"".join(
        b"%b%b%b\n" % (b"--\n" * (line in group_starts), b"%*d\t" % (digits, line) * numbered, text)
        for line, text, _ in rows
    )

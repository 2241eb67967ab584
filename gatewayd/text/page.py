"""Lines as the text of a reply: numbered, and within the output cap."""

import threading
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

import msgspec
import stringzilla

from gatewayd.errors import Refused, invalid
from gatewayd.text.decode import whole_utf8
from gatewayd.text.document import Document

_GUTTERS = 256
# Numbering takes ten times the text's size in memory and holds the GIL throughout, so large pages take turns.
_LARGE = 256 * 1024
_large_pages = threading.Lock()


class Span(msgspec.Struct, frozen=True):
    """The lines to show, from a column of the first, in at most `cap` bytes and `max_lines` lines."""

    first: int
    last: int
    column: int
    cap: int
    numbered: bool
    max_lines: int


class Page(msgspec.Struct):
    text: bytes = b""
    ranges: Sequence[Sequence[int]] = ()
    """The first and last number of each run of lines in `text`."""
    next_line: int = 0
    """Set if the output cap or the match limit was reached."""
    next_column: int = 0
    matches: Sequence[int] = ()
    match_limit: bool = False
    excerpts: Sequence[tuple[int, int]] = ()
    """Lines that are shown in part, each with its first column."""


def without_cr(text: bytes) -> bytes:
    if b"\r" not in text:
        return text
    # Dropping one byte is much quicker than replacing two, and the same if no CR stands alone.
    alone = stringzilla.count(text, b"\r") != stringzilla.count(text, b"\r\n")
    return text.replace(b"\r\n", b"\n") if alone else text.replace(b"\r", b"")


def window(document: Document, span: Span) -> Page:
    """As many whole lines as fit, or else as much of the first as does."""
    if (beyond := span.first + span.max_lines) <= span.last:
        page = window(document, msgspec.structs.replace(span, last=beyond - 1))
        page.next_line = page.next_line or beyond
        return page
    pieces = []
    size = 0
    for _, chunk in document.chunks(span.first, span.last, span.column):
        pieces.append(without_cr(chunk))
        size += len(pieces[-1])
        if size > span.cap:
            break
    if size <= _LARGE:
        return _page(b"".join(pieces), span) if size else Page()
    with _large_pages:
        return _page(b"".join(pieces), span)


def _page(text: bytes, span: Span) -> Page:
    first, last, column, cap, numbered, _ = msgspec.structs.astuple(span)
    size = len(text)
    count = last - first + 1
    if size + count * gutter_bytes(last, numbered) <= cap:
        return Page(_numbered(text, first, count) if numbered else text, [(first, last)])
    lengths = [0, *accumulate(map(len, text[:cap].split(b"\n")[:-1]))]
    count = bisect_right(
        range(1, len(lengths)), cap, key=lambda n: lengths[n] + n * (1 + gutter_bytes(first + n - 1, numbered))
    )
    if count:
        text = text[: lengths[count] + count]
        return Page(_numbered(text, first, count) if numbered else text, [(first, first + count - 1)], first + count)
    part = text[: whole_utf8(text, max(0, cap - gutter_bytes(first, numbered) - 1))]
    if not part:
        raise too_small()
    text = _numbered(part + b"\n", first, 1) if numbered else part + b"\n"
    return Page(text, [(first, first)], first, column + len(part.decode()))


def runs_of(lines: Iterable[int]) -> list[list[int]]:
    """The first and last number of each run of consecutive lines."""
    runs: list[list[int]] = []
    for line in lines:
        if runs and runs[-1][1] == line - 1:
            runs[-1][1] = line
        else:
            runs.append([line, line])
    return runs


def gutter_bytes(widest: int, numbered: bool) -> int:
    return len(str(widest)) + 1 if numbered else 0


def too_small() -> Refused:
    return invalid("max_output_bytes leaves no room for even one character. Raise it, or leave it unset.")


def _numbered(text: bytes, first: int, count: int) -> bytes:
    """`text` is `count` whole lines. It becomes a format, which is quicker than splitting it and joining it again."""
    width = len(str(first + count - 1))
    gutters: list[bytes] = []
    for page in range(first // _GUTTERS, (first + count - 1) // _GUTTERS + 1):
        gutters += _gutters(page, width)
    skipped = first % _GUTTERS
    return (b"%b" + text.replace(b"%", b"%%").replace(b"\n", b"\n%b", count - 1)) % tuple(
        gutters[skipped : skipped + count]
    )


@lru_cache(256)
def _gutters(page: int, width: int) -> list[bytes]:
    return [b"%*d\t" % (width, number) for number in range(page * _GUTTERS, (page + 1) * _GUTTERS)]

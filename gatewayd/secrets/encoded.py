"""Text that is stored in another form: UTF-16 and Base64."""

import binascii
import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from gatewayd.secrets.blocks import Span
from gatewayd.secrets.finding import Finding

_NOT_ZERO = bytes([0] + [0x80] * 255)
_EIGHT_ASCII_UNITS = bytes(8)


def views(data: bytes) -> Iterator[tuple[bytes, int]]:
    """The readings of `data` that could hold a credential, each with its bytes per character.

    No legacy decoding is among them: it could swallow a token's first character.
    """
    if data.startswith(codecs.BOM_UTF8):
        data = b"\n\n\n" + data[3:]  # So that the first line starts like any other.
    if b"\0" not in data:
        yield data, 1
        return
    yield data.replace(b"\0", b"\n"), 1
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = b"\0\0" + data[2:]
    # UTF-16 of either byte order, wherever in the data it starts, as one byte for each code unit.
    count = len(data) // 2
    even, odd = data[0 : 2 * count : 2], data[1::2]
    for low, high in ((even, odd), (odd, even)):
        if _EIGHT_ASCII_UNITS in high:
            yield _one_byte_each(low, high).replace(b"\0", b"\n"), 2


def narrowed(text: str) -> bytes:
    """How `views` shows this text when it is stored as UTF-16."""
    units = text.encode("utf-16-le")
    return _one_byte_each(units[0::2], units[1::2])


def _one_byte_each(low: bytes, high: bytes) -> bytes:
    """ASCII stays as it is, and nothing else becomes ASCII."""
    return (int.from_bytes(low) | int.from_bytes(high.translate(_NOT_ZERO))).to_bytes(len(low))


_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_STANDARD = bytes.maketrans(b"-_", b"+/")
_RUN = re.compile(rb"[\w+/-]*={0,2}")
_BREAK = re.compile(rb"(?:\r?\n|(?:\\r)?\\n)[ \t]{0,40}")
_BREAK_BEFORE = re.compile(rb"(?:\r?\n|(?:\\r)?\\n)[ \t]{0,40}\Z")
_SHORTEST_WRAPPED_LINE = 60
_LONGEST_LINE = 256 * 1024
# A longer block, such as a source map, keeps the parts that hold no credential.
_MASKED_WHOLE = 8192


def in_base64(data: bytes, ends: list[int], find: Callable[[bytes], list[Finding]]) -> Iterator[Finding]:
    """What `find` finds in the blocks of Base64 that have a line which ends at one of `ends`."""
    found_blocks: list[list[Span]] = []
    for end in ends:
        done = found_blocks[-1][-1][1] if found_blocks else 0
        if end > done:
            found_blocks.append(_block(data, end, done))
    texts = [b"".join(data[a:b] for a, b in block).translate(_STANDARD, b"=") for block in found_blocks]
    # A block may start with something else, such as a URL's path, so each of the four alignments is tried.
    decoded = [_decoded(text[shift:]) for text in texts for shift in range(4)]
    starts = [0, *accumulate(map(len, decoded))]
    line_starts = [[0, *accumulate(b - a for a, b in block)] for block in found_blocks]
    masked_whole = set()
    plain = b"".join(decoded).replace(b"\0", b"\n")
    for start, end, rule, bare in find(plain):
        if not (bare or plain[start:end].isascii()):
            continue  # Chance, in an image or at a wrong alignment.
        number = bisect_right(starts, start) - 1
        block, shift = divmod(number, 4)
        if len(texts[block]) > _MASKED_WHOLE:
            first, last = (start - starts[number]) // 3 * 4 + shift, (end - starts[number] + 2) // 3 * 4 + shift
            spans = _part(found_blocks[block], line_starts[block], first, last)
            yield from (Finding(*span, rule, bare) for span in spans)
        elif block not in masked_whole:
            masked_whole.add(block)
            yield from (Finding(*span, rule, bare) for span in found_blocks[block])


def _decoded(text: bytes) -> bytes:
    return binascii.a2b_base64(text[: len(text) - (len(text) % 4 == 1)] + b"==") + b"\n"


def _block(data: bytes, end: int, floor: int) -> list[Span]:
    """The lines of the block, which starts no earlier than `floor`."""
    lines = [_line(data, _run_start(data, end, floor))]
    while gap := _BREAK_BEFORE.search(data, max(floor, lines[-1][0] - 44), lines[-1][0]):
        start = _run_start(data, gap.start(), floor)
        if gap.start() - start < _SHORTEST_WRAPPED_LINE:
            break
        lines.append((start, gap.start()))
    lines.reverse()
    while lines[-1][1] - lines[-1][0] >= _SHORTEST_WRAPPED_LINE and data[lines[-1][1] - 1] != ord("="):
        gap = _BREAK.match(data, lines[-1][1])
        start, stop = _line(data, gap.end()) if gap else (0, 0)
        if start == stop or data[stop : stop + 1] not in b"\r\n\\\"'<":
            break
        lines.append((start, stop))
    return lines


def _line(data: bytes, start: int) -> Span:
    run = _RUN.match(data, start)
    return run.span() if run else (start, start)


def _run_start(data: bytes, end: int, floor: int) -> int:
    for reach in (256, 4096, _LONGEST_LINE):
        start = max(floor, end - reach)
        if (rest := data[start:end].rstrip(_ALPHABET)) or start == floor:
            break
    start += len(rest)
    return start + (start < end and data.startswith(b"\\n", start - 1))


def _part(lines: list[Span], line_starts: list[int], first: int, last: int) -> Iterator[Span]:
    """Where the characters from `first` up to `last` of a block stand."""
    for number in range(bisect_right(line_starts, first) - 1, min(len(lines), bisect_left(line_starts, last))):
        start, end = lines[number]
        yield start + max(0, first - line_starts[number]), min(end, start + last - line_starts[number])

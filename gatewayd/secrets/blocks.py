"""Credentials that span lines, or come in lists. A form's `read` names one of READERS.

A reader is given a place in the data, reads on for at most REACH bytes, and returns how far it got and the spans that
it found. It is not called again for what it has read, so the work is linear.
"""

import binascii
import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gatewayd.secrets import judge
from gatewayd.secrets.judge import Kind

REACH = 56 * 1024
"""Less than the margin that a stretch of a file is scanned with."""

Span = tuple[int, int]


class Reading(NamedTuple):
    end: int
    spans: list[Span]


_LINE = re.compile(rb"((?:[^\n\\&]|\\++[^nr\n]|&(?!#(?:10|xA);)|(?!))*+)(?:\\++[nr]?|&#\w+;|\n|\Z)(?:\\{1,8}n)?")
_BASE64_RUN = re.compile(rb"\\{1,8}t|((?:[A-Za-z0-9+/=]|\\{1,8}(?:/|u00(?:2[bBfF]|3[dD]))|(?!))++)")
_KEY_END = re.compile(rb"-{4} ?(?:END|BEGIN (?:CERT|PUBLIC))|Private-MAC")
_KEY_HEADER = re.compile(rb"PRIVATE KEY|Proc-Type:|DEK-Info:|Version:|Comment:")
_AFTER_LAST_RUN = b" \t\r\"'`,;+.)\\}"
_LINES_WITHOUT_BODY = 4


def key_block(data: bytes, at: int, _: Kind) -> Reading:
    """One span for each line of a key's body, whatever stands around it: quotes, comment signs, a log's times."""
    in_diff = data[max(0, at - 200) : at].rpartition(b"\n")[2].startswith(b"+")
    spans: list[Span] = []
    strays = 0
    after_body = False
    end = at
    for line in _LINE.finditer(data, at, at + REACH):
        start, end = line.span(1)
        closing = _KEY_END.search(data, start, end)
        end = closing.start() if closing else end
        start += in_diff and data.startswith(b"\n+", start - 1)
        runs = [run.span(1) for run in _BASE64_RUN.finditer(data, start, end) if run[1]]
        body = [run for run in runs if _is_body(data[run[0] : run[1]], alone=len(runs) == 1)]
        if runs and (body or after_body) and runs[-1] not in body:
            closes = bool(closing or _KEY_END.search(data, end, end + 100))
            if _is_last_line(data[runs[-1][0] : end], closes=closes, alone=len(runs) == 1):
                spans.append(runs[-1])
        spans += body
        after_body = bool(body) or (after_body and not runs)
        strays = 0 if body or _KEY_HEADER.search(data, start, end) else strays + 1
        if closing or strays > _LINES_WITHOUT_BODY:
            break
    real = any(not data.startswith(b"GWMASK", start) and stop - start >= 16 for start, stop in spans)
    return Reading(end, spans if real else [])


def _is_body(run: bytes, *, alone: bool) -> bool:
    if len(run) < (16 if alone else 40):
        return False
    # OpenSSH keys have lines that are nearly all zero bytes.
    is_full_line = len(run) >= 60 and not (run.islower() or run.isupper())
    return is_full_line or run.startswith(b"GWMASK") or b"AAAA" in run or judge.is_random(run.lstrip(b"/"))


def _is_last_line(text: bytes, *, closes: bool, alone: bool) -> bool:
    """Whether a short run after a line of body, and what follows it on its line, is the body's end."""
    run = text.rstrip(_AFTER_LAST_RUN + b"-")
    if not run or not _BASE64_RUN.fullmatch(run):
        return False
    whole = len(text.rstrip(_AFTER_LAST_RUN.replace(b"+", b"") + b"-").replace(b"\\", b"")) % 4 == 0
    return (
        (closes and (alone or whole))
        or run.endswith(b"=")
        or judge.is_random(run)
        or (alone and whole and not (run.isalpha() and run.islower()))
    )


_PRIVATE_NUMBER = re.compile(rb"""(?:"(?:[dpqk]|d[pq]|qi)\\?" ?: ?\\?"|<(?:[DPQ]|D[PQ]|InverseQ)>)([\w+/=-]{32,})""")


def private_numbers(data: bytes, at: int, _: Kind) -> Reading:
    """The private members of a JSON Web Key, or of an XML key."""
    start = max(0, at - 4096)
    start += data[start:at].rfind(b"{") + 1
    end = data.find(b"}", at, at + REACH)
    end = at + REACH if end < 0 else end
    return Reading(end, [found.span(1) for found in _PRIVATE_NUMBER.finditer(data, start, end)])


_COOKIE = re.compile(rb"""([\w.-]+)=([^\s;"'\\,]*)(?:; ?)?""")


def cookies(data: bytes, at: int, _: Kind) -> Reading:
    spans = []
    limit = at + REACH
    while cookie := _COOKIE.match(data, at, limit):
        if judge.is_credential(cookie[2], Kind.TOKEN) and not judge.listed("harmless_cookies")(cookie[1]):
            spans.append(cookie.span(2))
        at = cookie.end()
    return Reading(at, spans)


_ITEM = re.compile(rb"""[ \t]*[\[,]\s*["']([^"'\n]*)["']|\r?\n[+-]?[ \t]*- ["']?([^\s"']+)["']?(?=\r?\n|\Z)""")


def items(data: bytes, at: int, kind: Kind) -> Reading:
    """Only random items count: a list of `secrets` more often holds their names."""
    spans = []
    limit = at + REACH
    while item := _ITEM.match(data, at, limit):
        if judge.is_credential(item[1] or item[2] or b"", Kind.WEAK if kind is Kind.WEAK else Kind.TOKEN):
            spans.append(item.span(1 if item[1] else 2))
        at = item.end()
    return Reading(at, spans)


_SQL_COLUMNS = re.compile(rb"\(([^()]{1,2000})\)\s*values\s*", re.IGNORECASE)
_SQL_ROW = re.compile(rb"\s*,?\s*\(((?:'[^']*+'|\([^()]*+\)|[^'()]|(?!))*+)\)")
_SQL_CELL = re.compile(rb"(?:^|,)\s*(?:N?'((?:[^']|''|(?!))*+)'|(?:\([^()]*+\)|[^,]|(?!))*+)")
_TABLE_ROW = re.compile(rb"\n([^\r\n]*)\r?")


def columns(data: bytes, at: int, _: Kind) -> Reading:
    """The cells under a heading that names a credential: in SQL's INSERT, CSV and Markdown."""
    limit = at + REACH
    if insert := _SQL_COLUMNS.match(data, at, limit):
        names, row_pattern, at = insert[1].split(b","), _SQL_ROW, insert.end()
        delimiter = b""
    else:
        lead = data[max(0, at - 400) : at].rpartition(b"\n")[2]
        heading = lead + data[at : at + 400].partition(b"\n")[0]
        delimiter = max((b",", b";", b"\t", b"|"), key=heading.count)
        names, row_pattern, at = heading.split(delimiter), _TABLE_ROW, at - len(lead) + len(heading)
        if not re.fullmatch(rb'[\w ,;\t|"\r+-]+', heading) or (delimiter != b"|" and heading[:1].isspace()):
            return Reading(at, [])
    kinds = [judge.kind_of(name.strip()[-80:]) for name in names]
    spans = []
    while any(kinds) and (row := row_pattern.match(data, at, limit)):
        cells = list(_table_cells(row[1], delimiter) if delimiter else (c.span(1) for c in _SQL_CELL.finditer(row[1])))
        if len(cells) != len(kinds):
            break
        for kind, (start, end) in zip(kinds, cells, strict=True):
            if kind and judge.is_credential(row[1][start:end], Kind.CHOSEN if kind is Kind.PASSWORD else kind):
                spans.append((row.start(1) + start, row.start(1) + end))
        at = row.end()
    return Reading(at, spans)


def _table_cells(row: bytes, delimiter: bytes) -> Iterator[Span]:
    at = 0
    for cell in next(csv.reader([row.decode("latin-1")], delimiter=delimiter.decode()), []):
        content = cell.encode("latin-1").strip(b" `")
        start = row.find(content, at)
        at = max(at, start + len(content))
        yield (start, at) if start >= 0 else (0, 0)


_OBJECT_EDGE = re.compile(rb'\n\+?---|\n[ +"-]*+(?:apiVersion"?:|kind"?: *["\']?Secret)')
_SECTION = re.compile(rb"""\n([+-]?[ \t-]*+)"?(data|stringData)"?: ?\{?\r?(?=\n)""")
_ENTRY = re.compile(
    rb"""\n(?P<indent>[+-]?[ \t]*+)(?:"?(?P<name>[\w.-]++)"?:[ \t]++)?"""
    rb"""(?:["']?(?P<value>[^\s"']++)["']?,?[ \t]*+(?:#.*)?\r?(?![^\n])|.*)"""
)


def kubernetes_secret(data: bytes, at: int, _: Kind) -> Reading:
    """Everything under `data` and `stringData` of a Secret, whatever it is called. `at` is at its `kind`."""
    line = data.rfind(b"\n", max(0, at - 200), at) + 1
    indent = len(data[line:at].removesuffix(b'"'))
    floor = max(0, line - REACH)
    start = max(floor, *(data.rfind(edge, floor, line) for edge in (b"\n---", b"kind:", b'kind":')))
    edge = _OBJECT_EDGE.search(data, at, at + REACH)
    stop = edge.start() if edge else at + REACH
    spans = []
    # In a mere reference to a Secret, `kind` is indented further than any `data`.
    for section in (each for each in _SECTION.finditer(data, start, stop) if len(each[1]) == indent):
        place = section.end()
        while (entry := _ENTRY.match(data, place, stop)) and len(entry["indent"]) > indent:
            place = entry.end()
            value = entry["value"]
            if not value or judge.listed("harmless_entries")(entry["name"] or b""):
                continue
            if _is_encoded_credential(value) if section[2] == b"data" else judge.is_credential(value, Kind.CHOSEN):
                spans.append(entry.span("value"))
    return Reading(at, spans)


def _is_encoded_credential(value: bytes) -> bool:
    with suppress(binascii.Error):
        plain = binascii.a2b_base64(value, strict_mode=True).strip()
        return (
            len(plain) >= 24
            or judge.is_credential(plain.rpartition(b":")[2], Kind.ANYTHING)
            or (len(plain) >= 8 and not plain.isascii())
        )
    return False


READERS: dict[str, Callable[[bytes, int, Kind], Reading]] = {
    "key block": key_block,
    "private numbers": private_numbers,
    "cookies": cookies,
    "list": items,
    "columns": columns,
    "kubernetes secret": kubernetes_secret,
}

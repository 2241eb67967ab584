"""Where a literal starts and ends, in any language. A span never holds a quote, a name or a delimiter."""

import re
from functools import lru_cache
from typing import NamedTuple

LONGEST = 8192
"""No more than this is read of one literal."""

_OPENING = re.compile(rb"""\"\"\"|'''|\\*["'`]|&quot;""")
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_LONGEST_NAME = 80
# What may stand before a name on a line that holds nothing but one setting.
_SETTING = re.compile(rb"[ \t#+>-]*(?:(?:export|set|env|arg|-e|--env) +)?(?:\xef\xbb\xbf|\xff)?", re.IGNORECASE)
# In a setting, a value runs to the next blank, unless a second setting follows, as in a connection string.
_TO_BLANK = re.compile(rb"""(?:(?![;&][A-Za-z][A-Za-z_ ]{2,30}=)\S)+""")
_PHRASE = re.compile(rb"[a-z]+(?: [a-z]+)+(?=\r?$)", re.MULTILINE)
_IN_QUERY = re.compile(rb"""[^\s&#"'`<>\\),;\]]+""")
_IN_TEXT = re.compile(rb"""(?:(?![&,][A-Za-z_][\w.-]{2,30}[=:]|&quot;|&amp;|</)[^\s"'`;\\]|\\/)+""")
_PUNCTUATION = re.compile(rb"[(){}\[\],<>|]")


class Literal(NamedTuple):
    start: int
    end: int
    may_be_code: bool = False
    """It has no quotes, and stands where an expression could."""


def quoted(data: bytes, at: int) -> Literal | None:
    """The content of the string that opens at `at`, if it closes on that line."""
    opening = _OPENING.match(data, at, at + 16)
    content = opening and _content(opening[0]).match(data, opening.end(), at + LONGEST)
    return Literal(*content.span(1)) if content else None


@lru_cache(64)
def _content(quote: bytes) -> re.Pattern[bytes]:
    closing = re.escape(quote)
    # A quote before a letter opens a string. Then what seemed to be a string is the code between two.
    return re.compile(rb"((?:(?!%b|\\+n%b)(?:[^\\\n]|\\.?))*+)(?:\\+n)?%b(?!\w)" % (closing, closing, closing))


def name_start(data: bytes, within: int) -> int:
    """Where the name starts that has a byte at `within`."""
    before = data[max(0, within - _LONGEST_NAME) : within]
    start = within - len(before) + len(before.rstrip(_NAME_BYTES))
    after_escape = start < within and data[start - 1 : start + 1] in (b"\\n", b"\\t")
    return start + after_escape


def in_query(data: bytes, name: int) -> bool:
    return data.endswith((b"?", b"&", b"&amp;"), 0, name)


def bare(data: bytes, at: int, name: int | None) -> Literal | None:
    """The literal without quotes at `at`. `name` is where its name starts, if it has one."""
    limit = at + LONGEST
    if name is not None and in_query(data, name):
        found = _IN_QUERY.match(data, at, limit)
        return Literal(*found.span()) if found else None
    is_setting = name is not None and _starts_line(data, name)
    found = (is_setting and (_PHRASE.match(data, at, limit) or _TO_BLANK.match(data, at, limit))) or _IN_TEXT.match(
        data, at, limit
    )
    if not found:
        return None
    value = _without_closers(found[0])
    if not is_setting and (mark := _PUNCTUATION.search(value)) and not data.startswith(b"=", at - 1):
        # Minified code looks as random as any password.
        if mark[0] in b"([{<|":
            return None
        value = value[: mark.start()]
    assigned_in_shell = name is not None and data[name:at].isupper() and data.startswith(b"=", at - 1)
    return Literal(at, at + len(value), may_be_code=name is not None and not assigned_in_shell)


def _starts_line(data: bytes, at: int) -> bool:
    before = data[max(0, at - _LONGEST_NAME) : at].rpartition(b"\n")[2]
    return _SETTING.fullmatch(before) is not None


def _without_closers(value: bytes) -> bytes:
    """Less the punctuation at its end that belongs to the text around it."""
    value = value.rstrip(b",;.\"'`\\")
    for opener, closer in (b"{}", b"[]", b"()", b"{}"):
        if value and value[-1] == closer and value.count(closer) > value.count(opener):
            value = value.rstrip(bytes([closer]))
    return value

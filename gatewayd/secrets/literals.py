"""Where a literal starts and ends, in any language. A span never holds a quote, a name or a delimiter."""

import re
from functools import lru_cache
from typing import NamedTuple

LONGEST = 8192
"""No more than this is read of one literal."""

_OPENING = re.compile(rb"""\"\"\"|'''|\\*["'`]|&quot;""")
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-"
_LONGEST_NAME = 80
# What may stand before a name on a line that holds nothing but one setting.
_SETTING = re.compile(rb"[ \t#+>-]*(?:(?:export|set|env|arg|-e|--env) +)?", re.IGNORECASE)
# In a setting, a value runs to the next blank, unless a second setting follows, as in a connection string.
_TO_BLANK = re.compile(rb"""(?:(?![;&][A-Za-z][A-Za-z_ ]{2,30}=)\S)+""")
_PHRASE = re.compile(rb"[a-z]+(?: [a-z]+)+(?=\r?$)", re.MULTILINE)
_IN_QUERY = re.compile(rb"""[^\s&#"'`<>\\),;\]]+""")
_IN_TEXT = re.compile(
    rb"""(?:(?!&[A-Za-z_][\w.-]{2,30}=|,[A-Za-z_$][\w.$-]{0,30}[=:\[(]|&quot;|&amp;|</|\[\\[rn]\])[^\s"'`;\\]|\\/)+"""
)
# The dash of ${NAME:-default}, and the prefixes of Laravel and Spring.
_NOT_PART_OF_IT = re.compile(rb"(?<=:)-|base64:|\{noop\}")
_FIRST_WORD = re.compile(rb"\b(?:api|app|secret|access|private|license|encryption|master) \Z", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_PUNCTUATION = re.compile(rb"[(){}\[\],<>|]")


# Well within the margin that a stretch of a file is scanned with.
_NEAR = 48 * 1024
_USES_LOOKED_AT = 3
_DECLARES = re.compile(
    rb"[+-]?[ \t]*(?:(?:export|pub|public|private|static|final|async) )*"
    rb"(?:(?:from [\w.]+ )?import|class|def|fn|func|function|let|var|val|const|struct|enum|interface|#define) "
    rb"(?:[\w:.{( ,]*[:.{( ,])?"
)
_USES = re.compile(rb"\(|::\w|\.[a-z_]+\(| :?= ")


class Literal(NamedTuple):
    start: int
    end: int
    may_be_code: bool = False
    """It has no quotes, and stands where an expression could."""
    in_environment: bool = False
    """It has no quotes, and is given to a name in capitals as shells and compose files do it."""


def quoted(data: bytes, at: int) -> Literal | None:
    """The content of the string that opens at `at`, if it closes on that line."""
    at += data.startswith(b'"\\"', at)  # A string within a string, as Gradle's buildConfigField takes it.
    opening = _OPENING.match(data, at, at + 16)
    if not opening:
        return None
    prefix = _NOT_PART_OF_IT.match(data, opening.end())
    content = _content(opening[0]).match(data, (prefix or opening).end(), at + LONGEST)
    return Literal(*content.span(1)) if content else None


@lru_cache(64)
def _content(quote: bytes) -> re.Pattern[bytes]:
    closing = re.escape(quote)
    # A quote before a letter opens a string. Then what seemed to be a string is the code between two.
    return re.compile(
        rb"((?:(?!%b|\\{1,8}n%b)(?:[^\\\n]|\\.?)|(?!))*+)(?:\\{1,8}n)?%b(?!\w)" % (closing, closing, closing)
    )


def name_start(data: bytes, within: int) -> int:
    """Where the name starts that has a byte at `within`."""
    before = data[max(0, within - _LONGEST_NAME) : within]
    start = within - len(before) + len(before.rstrip(_NAME_BYTES))
    after_escape = start < within and data[start - 1 : start + 1] in (b"\\n", b"\\t")
    return start + after_escape


def words_of_name(data: bytes, start: int, end: int) -> bytes:
    """The name, with the word before it if the two are one term, as in "API key"."""
    term = _FIRST_WORD.search(data, max(0, start - 12), start)
    return data[term.start() if term else start : end]


def in_query(data: bytes, name: int) -> bool:
    return data.endswith((b"?", b"&", b"&amp;"), 0, name)


def url_before(data: bytes, name: int) -> bytes:
    return _line_before(data, name).rpartition(b" ")[2]


def bare(data: bytes, at: int, name: int | None) -> Literal:
    """The literal without quotes at `at`. `name` is where its name starts, if it has one."""

    def read(pattern: re.Pattern[bytes]) -> bytes:
        found = pattern.match(data, at, at + LONGEST)
        return found[0] if found else b""

    lead = b"" if name is None else data[name:at]
    in_shell = lead.isupper() and lead.endswith(b"=") and b" " not in lead
    at += len(read(_NOT_PART_OF_IT))
    if name is not None and data.endswith((b"#define ", b"#define\t", b"# define "), 0, name):
        return Literal(at, at)
    if name is not None and in_query(data, name):
        return Literal(at, at + len(read(_IN_QUERY)))
    if name is not None and _starts_line(data, name):
        value = (read(_PHRASE) or read(_TO_BLANK)).rstrip(b",;\"'`\\")
    else:
        value = read(_IN_TEXT).rstrip(b",.")
        if (mark := _PUNCTUATION.search(value)) and (b"." in lead or not lead.endswith(b"=")):
            # Minified code looks as random as any password.
            value = b"" if mark[0] in b"([{<|" else value[: mark.start()]
        in_shell &= not value.endswith((b")", b"}", b"]"))
    value = value if in_shell else _without_closers(value)
    return Literal(
        at, at + len(value), name is not None and not in_shell, in_shell or (lead.isupper() and lead.endswith(b": "))
    )


def is_used_as_code(data: bytes, literal: Literal) -> bool:
    """Whether it is an identifier that the text around it imports, declares, assigns or calls."""
    word = data[literal.start : literal.end]
    if not word.decode("latin-1").isidentifier():
        return False
    for first, stop in ((max(0, literal.start - _NEAR), literal.start), (literal.end, literal.end + _NEAR)):
        at = first
        for _ in range(_USES_LOOKED_AT):
            if (start := data.find(word, at, stop)) < 0:
                break
            at = start + len(word)
            if _DECLARES.fullmatch(_line_before(data, start)) or _USES.match(data, at):
                return True
    return False


def is_noise(data: bytes, literal: Literal) -> bool:
    """Whether it is chance bytes of compressed content: no text from its start, and with control bytes around it."""
    value = data[literal.start : literal.end]
    if value[:6].isascii() or value.decode(errors="ignore").encode() == value:
        return False
    return _CONTROL.search(data, max(0, literal.start - 40), literal.end + 40) is not None


def _starts_line(data: bytes, at: int) -> bool:
    return _SETTING.fullmatch(_line_before(data, at)) is not None


def _line_before(data: bytes, at: int) -> bytes:
    return data[max(0, at - _LONGEST_NAME) : at].rpartition(b"\n")[2]


def _without_closers(value: bytes) -> bytes:
    """Less the brackets at its end that belong to the text around it."""
    for opener, closer in (b"{}", b"[]", b"()", b"{}"):
        if value and value[-1] == closer and value.count(closer) > value.count(opener):
            value = value.rstrip(bytes([closer]))
    return value

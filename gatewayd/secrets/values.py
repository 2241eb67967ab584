"""Values that are known to be secret: which those of a file are, and where they recur."""

import codecs
import html
import json
import re
from collections.abc import ItemsView, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus, unquote_to_bytes

import stringzilla
import webencodings

from gatewayd.secrets import encoded, judge
from gatewayd.secrets.finding import KNOWN_VALUE, Finding, merged
from gatewayd.secrets.judge import Kind
from gatewayd.secrets.triggers import Triggers

SHORTEST = 12
"""Whoever can write a file can test guesses against a known value, so a short one is never known."""

# Up to this many values, a search for each is quicker than compiling one search for all.
_FEW = 8
_TRIGGER_BYTES = 128


class Values:
    """Values, each with the name of its rule. Immutable, and equal when the contents are."""

    def __init__(self, values: Mapping[bytes, str]) -> None:
        self._rules = {value: rule for value, rule in values.items() if value}
        self._values = sorted(self._rules)
        self._hash = hash(frozenset(self._rules.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Values) and self._rules == other._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def items(self) -> ItemsView[bytes, str]:
        return self._rules.items()

    def find(self, data: bytes) -> list[Finding]:
        """In order, and without overlaps."""
        findings: list[Finding] = []
        # For each value, where its latest finding is. One that overlaps itself extends that, which bounds the list.
        latest: dict[int, int] = {}

        def note(number: int, _start: int, end: int, _flags: int = 0, _context: Any = None) -> None:
            value = self._values[number]
            start = end - len(value)
            if not data.endswith(value, 0, end):
                return
            if number in latest and start < findings[latest[number]].end:
                findings[latest[number]] = findings[latest[number]]._replace(end=end)
            else:
                latest[number] = len(findings)
                findings.append(Finding(start, end, self._rules[value], bare=True))

        if len(self._values) > _FEW:
            self._triggers.scan(data, note)
        else:
            for number, value in enumerate(self._values):
                start = -1
                while (start := stringzilla.find(data, value, start + 1)) >= 0:
                    note(number, start, start + len(value))
        return merged(findings) if findings else findings

    @cached_property
    def _triggers(self) -> Triggers:
        return Triggers([b"".join(b"\\x%02x" % byte for byte in value[-_TRIGGER_BYTES:]) for value in self._values])


# NAME=value, and name: value as YAML and JSON have it. A quoted value may span lines.
_SETTING = re.compile(
    rb"""(?<![\w.-])(?P<name>[\w.-]++)["']?[ \t]*+[=:][ \t]*+(?:"""
    rb"""[|>][+-]?\n(?P<block>(?P<indent>[ \t]++).*+\n?(?:(?P=indent).*+\n?|(?!))*+)"""
    rb"""|"(?P<double>(?:[^"\\]|\\(?s:.)|(?!))*+)"|'(?P<single>[^']*+)'|`(?P<back>[^`]*+)`"""
    rb"""|(?P<bare>[^\s{\[].*+|\S++$))""",
    re.MULTILINE,
)
_COMMENT = re.compile(rb"[ \t]#")
_ESCAPE = re.compile(rb"""\\([nrt"\\/$])""")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_URL = re.compile(rb"[\w+:.-]{1,40}://(?:(?P<user>[^\s/:@]*)(?::(?P<password>\S*))?@)?[^\s/@]*(?P<rest>\S*)")
_INNER_SETTING = re.compile(rb"(?<![\w.-])([\w.-]++)=([^\s;&]+)")


def secret_values(content: bytes, *, listed: bool) -> dict[bytes, str]:
    """The values worth knowing in an env file, in each of their usual spellings.

    A file that is `listed` in `secrets.values_from` may also hold values without names, one on each line.
    """
    # Latin-1 leaves the bytes as they are, unless a BOM says otherwise.
    text, encoding = webencodings.decode(content, webencodings.Encoding("bytes", _LATIN_1))
    content = text.encode("latin-1" if encoding.name == "bytes" else "utf-8").replace(b"\r\n", b"\n")
    values = list(_in_settings(content))
    if listed:
        lines = [line.strip().removeprefix(b"- ").strip(b"\"',") for line in content.split(b"\n")]
        alone = len(content.strip().split(b"\n")) == 1
        for line in lines:
            if not _SETTING.match(line.rstrip(b"=")) or _URL.fullmatch(line) or (alone and not values):
                values += _secret_parts(line, Kind.ANYTHING if alone and not _NAMED.match(line) else None)
    return {spelling: KNOWN_VALUE for value in values if len(value) >= SHORTEST for spelling in _spellings(value)}


_LATIN_1 = codecs.lookup("latin-1")
_NAMED = re.compile(rb"""[{\[#]|(?:export )?(?:[A-Z_]+[A-Z\d_]*|[a-z_.-]+) ?(?:=[^=]|: )""")


def _in_settings(content: bytes) -> Iterator[bytes]:
    for setting in _SETTING.finditer(content):
        kind = judge.kind_of(setting["name"][-80:])
        if setting["double"] is not None:
            readings = {
                setting["double"],
                _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), setting["double"]),
            }
        elif setting["bare"] is not None:
            readings = {_COMMENT.split(setting["bare"], 1)[0].strip()}
        else:
            readings = {setting["block"] or setting["single"] or setting["back"] or b""}
        for value in readings:
            yield from _secret_parts(value.strip(), kind)


def _secret_parts(value: bytes, kind: Kind | None) -> Iterator[bytes]:
    """The value itself, or the credentials inside it if it is a URL, a connection string, JSON or a key."""
    if url := _URL.fullmatch(value):
        for password in {url["password"] or b"", unquote_to_bytes(url["password"] or b"")}:
            yield from _secret_parts(password, Kind.ANYTHING) if b"://" not in password else ()
        parts = [url["user"] or b"", *re.split(rb"[/?&=;#]", url["rest"])]
        yield from (part for part in parts if len(part) >= 20 and judge.is_credential(part, Kind.TOKEN))
    elif value.startswith(b"{") and b'":' in value:
        yield from _in_settings(value)
    elif b"\n" in value or b"\\n" in value:
        # A span never holds a line break. Certificates and public keys are no secret.
        if b"PRIVATE KEY" in value or b"-----BEGIN" not in value:
            lines = (line.strip() for line in value.replace(b"\\n", b"\n").split(b"\n"))
            yield from (line for line in lines if judge.is_credential(line, Kind.TOKEN))
    elif len(inner := _INNER_SETTING.findall(value)) > 1 and any(judge.kind_of(name[-80:]) for name, _ in inner):
        yield from (part for name, part in inner if _is_secret(part, judge.kind_of(name[-80:])))
    elif _is_secret(value, kind):
        yield value.removeprefix(b"Bearer ").removeprefix(b"base64:")


def _is_secret(value: bytes, kind: Kind | None) -> bool:
    return judge.is_credential(
        value.removeprefix(b"Bearer "), Kind.TOKEN if kind in (None, Kind.WEAK) else Kind.ANYTHING
    )


def _spellings(value: bytes) -> set[bytes]:
    spellings = {value, quote(value, safe="").encode(), quote_plus(value).encode()}
    with suppress(UnicodeDecodeError):
        text = value.decode()
        in_json = json.dumps(text)[1:-1].encode()
        spellings |= {in_json, in_json.replace(b"/", b"\\/"), html.escape(text).encode()}
        if not text.isascii():
            # The second is what a scan sees of it in UTF-16.
            spellings |= {json.dumps(text, ensure_ascii=False)[1:-1].encode(), encoded.narrowed(text)}
    return spellings

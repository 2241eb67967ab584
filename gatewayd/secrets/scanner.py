"""Where the credentials are in some bytes (promise 5).

The answer follows from the bytes and the `Detection` alone. No file name is asked for, so a rename unmasks nothing.
If the answer cannot be told, the scan refuses (promise 6).
"""

import logging
import re
import threading
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.secrets import encoded
from gatewayd.secrets.finding import Finding, marker, merged
from gatewayd.secrets.forms import Forms
from gatewayd.secrets.helpers import both
from gatewayd.secrets.lanes import Lanes, Turn
from gatewayd.secrets.patterns import OwnPatterns
from gatewayd.secrets.providers import Providers
from gatewayd.secrets.values import Values

log = logging.getLogger("gatewayd")

_TEXT_SECONDS = 10.0
_CLEAN_TEXTS, _CLEAN_TEXT_CHARS = 8192, 256
_BASE64_DEPTH = 2
# Kingfisher gets a piece at a time, which bounds its memory.
_PIECE_BYTES = 64 * 1024
_LONGEST_TOKEN = 16 * 1024
_CONTEXT_BYTES = 512
_WORTH_A_HELPER = 128 * 1024
_HIDDEN_ALREADY = re.compile(rb"GWMASK[A-Za-z0-9]*|\[masked:[^\]]*\]")
# Short words and numbers between separators. A name needs a blank, a quote, ":" or "=" before its value, and a
# token has a longer or a more jumbled run, so no built-in rule matches such a text.
_PLAIN_PATH = re.compile(
    r"(?:(?:(?:[A-Z]?[a-z]{2,15}+|(?!)){1,4}+|[A-Z]{1,12}+|[a-z]|(?!))?+\d{0,8}+(?:[/._*-]|\Z)|(?!))*+"
)


class Detection(Struct, frozen=True, dict=True):
    """What a scan looks for, besides shapes. Equal values give equal answers."""

    by_name: bool = True
    patterns: OwnPatterns | None = None
    known: Values | None = None

    @cached_property
    def clean_texts(self) -> set[str]:
        """Short texts in which it has lately found nothing. Each request repeats a session's id, and most a path."""
        return set()


class _Rules(NamedTuple):
    providers: Providers
    shapes: Forms
    shapes_and_names: Forms


class Scanner:
    """One serves a whole process, from any number of threads."""

    def __init__(self, cache_dir: Path | None) -> None:
        self._cache_dir = cache_dir
        self._rules: _Rules | None = None
        self._loading = threading.Lock()
        self._lanes = Lanes()

    def load(self) -> _Rules:
        """Compiling the rules takes seconds the first time, and a fraction of one from the cache."""
        if self._rules:
            return self._rules
        with self._loading:
            if self._rules is None:
                folder = self._cache_dir
                self._rules = _Rules(Providers(folder), Forms(("shapes",), folder), Forms(("shapes", "names"), folder))
            return self._rules

    def cancel_overdue(self) -> None:
        """Call it a few times a second. Kingfisher's own timeout would make every scan half as slow again."""
        self._lanes.cancel_overdue()

    def scan(self, data: bytes, detection: Detection, deadline: Deadline) -> list[Finding]:
        """In order, and without overlaps."""
        try:
            rules = self.load()
            findings = []
            with Turn(self._lanes, len(data), deadline) as turn:
                for view, width in encoded.views(data):
                    for start, end, rule, bare in _find(rules, detection, turn, _BASE64_DEPTH, view):
                        if not _HIDDEN_ALREADY.fullmatch(view, start, end):
                            findings.append(Finding(start * width, end * width, rule, bare))
            return merged(findings) if findings else findings
        except Exception as error:
            deadline.check()
            log.error("scan_failed", extra={"cause": type(error).__name__})
            message = "The file could not be scanned for credentials, so it is not served."
            raise Refused(Reason.INTERNAL, message, "secrets.content") from None

    def mask_text(self, text: str, detection: Detection) -> str:
        """A caller's text, made fit for the log."""
        if text in (clean := detection.clean_texts):
            return text
        masked = self._mask_text(text, detection)
        if masked == text and len(text) <= _CLEAN_TEXT_CHARS:
            if len(clean) >= _CLEAN_TEXTS:
                clean.clear()
            clean.add(text)
        return masked

    def _mask_text(self, text: str, detection: Detection) -> str:
        if _PLAIN_PATH.fullmatch(text) and not _find_own(detection, text.encode()):
            return text
        data = text.encode(errors="backslashreplace")
        try:
            findings = self.scan(data, detection, Deadline(_TEXT_SECONDS))
        except Refused:
            findings = [Finding(0, len(data), "unscanned")]
        for start, end, rule, _ in reversed(findings):
            data = data[:start] + marker(rule) + data[end:]
        return data.decode(errors="replace")


def _find(rules: _Rules, detection: Detection, turn: Turn, depth: int, text: bytes) -> list[Finding]:
    forms = rules.shapes_and_names if detection.by_name else rules.shapes
    find_tokens = partial(_provider_tokens, rules.providers, turn, text)
    if len(text) < _WORTH_A_HELPER:
        tokens, ends = find_tokens(), None
    else:
        tokens, ends = both(find_tokens, partial(forms.triggers.few_ends, text))
    others, base64_ends = forms.find(text, turn.step, ends)
    own = _find_own(detection, text)
    if base64_ends and depth:
        others += encoded.in_base64(text, base64_ends, partial(_find, rules, detection, turn, depth - 1))
    if not (tokens or others or own):
        return []
    turn.step(len(own))
    # Of two rules that find the same span, the more telling gives the name. Known values tell least.
    ranked = [*(each for each in own if each.bare), *others, *tokens, *(each for each in own if not each.bare)]
    return list({(each.start, each.end): each for each in ranked}.values())


def _find_own(detection: Detection, text: bytes) -> list[Finding]:
    findings = detection.known.find(text) if detection.known else []
    if detection.patterns:
        findings += detection.patterns.find(text)
    return findings


def _provider_tokens(providers: Providers, turn: Turn, text: bytes) -> list[Finding]:
    tokens = []
    for first in range(0, len(text), _PIECE_BYTES):
        last = first + _PIECE_BYTES
        start = max(0, first - _CONTEXT_BYTES)
        end = text.find(b"\n", last + _CONTEXT_BYTES, last + _LONGEST_TOKEN) + 1 or last + _LONGEST_TOKEN
        found = turn.run(partial(providers.find, text[start:end]))
        turn.step(len(found))
        tokens += [Finding(start + a, start + b, rule) for a, b, rule, _ in found if first <= start + a < last]
    return tokens

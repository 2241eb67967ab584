"""Finding credentials in bytes (promise 5).

Kingfisher's rules do the finding, offline: its validation, which goes to the network, is never
called, and its inline "ignore" comments are off. This module covers what it misses: text stored as
UTF-16, a private key without its END line, passwords in URLs of any scheme, and our own tokens.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from operator import itemgetter
from pathlib import Path

import kingfisher_sdk
import re2
import stringzilla

from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.secrets.finding import Finding, marker, merged
from gatewayd.secrets.patterns import OwnPatterns
from gatewayd.secrets.values import Values

log = logging.getLogger("gatewayd")

_SCAN_SECONDS = 10.0
_QUICK_SECONDS = 0.1
_PROBES = 500
_SPAN = itemgetter("start_offset", "end_offset")


def _bytewise(pattern: bytes) -> re2._Regexp:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern, options)


# What stands between two lines of a key when it is indented, commented out or spelled as string literals.
_BREAK = rb"(?:\\+[nr]|[\s\"',#*>-]|//|\s\+\s){0,80}"
_BEGIN = rb"-----BEGIN[ A-Z0-9_-]{0,100}PRIVATE KEY(?: BLOCK)?-----"
_BASE64 = rb"(?:[A-Za-z0-9+=]|\\*/)"
_OPEN_KEY = _bytewise(
    _BEGIN + rb"(?:" + _BREAK + rb"(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*"
    rb"(?:" + _BREAK + _BASE64 + rb"{20,})+"
    rb"(?:\s*(?:[A-Za-z0-9+/=]{4}){1,4}(?m:\r?$)|(?:\s|\\+[nr])*" + _BASE64 + rb"+(?:\z|\\+n|\"))?"
)
# The same with anything before each line, such as a log's timestamp.
_LOGGED_KEY = _bytewise(
    _BEGIN + rb"(?:[^\n]{0,8}\n[^\n]*" + _BASE64 + rb"{40,})+"
    rb"(?:[^\n]{0,8}\n[^\n]*(?:" + _BASE64 + rb"{16,}|" + _BASE64 + rb"{2}=+)(?m:\r?$))?"
)
_OWN_RULES = (
    ("private-key", b"PRIVATE KEY", _OPEN_KEY),
    ("private-key", b"PRIVATE KEY", _LOGGED_KEY),
    ("gatewayd-token", b"gwd_", _bytewise(b"gwd_[0-9a-f]{64}")),
)
_URL_PASSWORD = _bytewise(rb":\\?/\\?/([^\s/:\"'`<>]{0,128}):([^\s/\"'`<>]{1,256})@[\w\[$%{]")
_URL_SYNTAX = re.compile(rb"[@#?\\]")
_PORT = re.compile(rb"\d+[?#]")
_NOT_ZERO = bytes([0] + [0x80] * 255)
# As in "scheme://user:password@host".
_PLACEHOLDERS = (b"pass", b"passwd", b"password", b"pwd")
_SECRET_HELPERS = ("secret", "passphrase", "security-token")


def _url_passwords(view: bytes) -> Iterator[re2._Match]:
    if b"@" in view and (stringzilla.contains(view, b"://") or stringzilla.contains(view, b":\\/")):
        yield from (url for url in _URL_PASSWORD.finditer(view) if not _PORT.match(url[2]))


def _views(data: bytes) -> Iterator[tuple[bytes, int]]:
    """The readings of `data` that could hold a credential, each with its bytes per character.

    No legacy decoding is among them: it could swallow a token's first character.
    """
    wide = b"\0" in data
    yield _unmarked(data.replace(b"\0", b" ") if wide else data), 1
    if wide:
        # UTF-16 of either byte order, wherever in the file it starts, as one byte for each code unit.
        count = len(data) // 2
        even, odd = data[0 : 2 * count : 2], data[1::2]
        for low, high in ((even, odd), (odd, even)):
            if b"\0" in high:
                units = int.from_bytes(low) | int.from_bytes(high.translate(_NOT_ZERO))
                yield _unmarked(units.to_bytes(count).replace(b"\0", b" ")), 2


def _unmarked(view: bytes) -> bytes:
    # Given a BOM, Kingfisher would transcode the data and report offsets into its own copy.
    if view.startswith((b"\xff\xfe", b"\xfe\xff")):
        return b"  " + view[2:]
    return b"   " + view[3:] if view.startswith(b"\xef\xbb\xbf") else view


@dataclass(frozen=True, slots=True)
class Detection:
    """What a scan looks for, besides shapes. Equal values give equal answers."""

    by_name: bool = True
    patterns: OwnPatterns | None = None
    known: Values | None = None


class Scanner:
    def __init__(self, cache_dir: Path | None) -> None:
        self._compile = cache(
            lambda: kingfisher_sdk.Scanner(kingfisher_sdk.Rules(cache=cache_dir is not None, cache_dir=cache_dir))
        )
        self._loading = threading.Lock()
        self._running: dict[kingfisher_sdk.CancellationToken, Deadline] = {}
        self._crowded = threading.Lock()

    def cancel_overdue(self) -> None:
        """Call it a few times a second. Kingfisher's own timeout would make every scan half as slow again."""
        for token, deadline in self._running.copy().items():
            if not deadline.remaining():
                token.cancel()

    def load(self) -> kingfisher_sdk.Scanner:
        """Compiling the rules takes seconds the first time, and a fraction of one from the cache."""
        with self._loading:
            return self._compile()

    def scan(self, data: bytes, detection: Detection, deadline: Deadline) -> list[Finding]:
        """Where the credentials are. If that cannot be told, the read is refused (promise 6)."""
        try:
            return merged(
                [
                    Finding(start * width, end * width, rule, bare)
                    for view, width in _views(data)
                    for start, end, rule, bare in self._scan_view(view, detection, deadline)
                ]
            )
        except Exception as error:
            deadline.check()
            log.error("scan_failed", extra={"cause": type(error).__name__})
            message = "The file could not be scanned for credentials, so it is not served."
            raise Refused(Reason.INTERNAL, message, "secrets.content") from None

    def mask_text(self, text: str, detection: Detection) -> str:
        """A caller's text, made fit for the log."""
        data = text.encode(errors="backslashreplace")
        try:
            masks = self.scan(data, detection, Deadline(_SCAN_SECONDS))
        except Refused:
            masks = [Finding(0, len(data), "unscanned")]
        for start, end, rule, _ in reversed(masks):
            data = data[:start] + marker(rule) + data[end:]
        return data.decode(errors="replace")

    def _scan_view(self, view: bytes, detection: Detection, deadline: Deadline) -> list[Finding]:
        masks = self._kingfisher(view, ".yaml", deadline)
        masks += detection.patterns.find(view) if detection.patterns else ()
        masks += detection.known.find(view) if detection.known else ()
        for rule, sign, regex in _OWN_RULES:
            if stringzilla.contains(view, sign):
                masks += [Finding(found.start(), found.end(), rule) for found in regex.finditer(view)]
        found = _url_passwords(view)
        while urls := list(islice(found, _PROBES)):
            # Kingfisher knows few schemes, but it does know a placeholder from a password. So it judges each
            # user and password in a URL of a form that it knows.
            lines = [
                b"https://%b:%b@db.internal\n" % tuple(_URL_SYNTAX.sub(b"%40", part) for part in url.groups())
                for url in urls
            ]
            real = {mask.start for mask in self._kingfisher(b"".join(lines), "", deadline)}
            offset = 0
            for url, line in zip(urls, lines, strict=True):
                if offset + line.index(b":", len("https:")) + 1 in real:
                    masks.append(Finding(url.start(2), url.end(2), "generic-credential-uri"))
                offset += len(line)
        return masks

    def _kingfisher(self, view: bytes, kind: str, deadline: Deadline) -> list[Finding]:
        """A scan is slow when it finds much, and each finding takes kilobytes. So slow scans go one at a time."""
        scanner = self.load()
        with suppress(RuntimeError):  # Which is how a cancelled scan ends.
            return self._findings(scanner, view, kind, Deadline(_QUICK_SECONDS))
        while not self._crowded.acquire(timeout=0.1):
            deadline.check()
        try:
            return self._findings(scanner, view, kind, deadline)
        finally:
            self._crowded.release()

    def _findings(self, scanner: kingfisher_sdk.Scanner, view: bytes, kind: str, deadline: Deadline) -> list[Finding]:
        self._running[token := kingfisher_sdk.CancellationToken()] = deadline
        try:
            findings = scanner.scan_input(kingfisher_sdk.ScanInput(f"file{kind}", view), cancellation=token)
        finally:
            del self._running[token]
        if not findings:
            return []
        named = [(finding, finding.rule_id.partition(".")[2].removeprefix("secrets/")) for finding in findings]
        providers = {rule.partition("-")[0] for finding, rule in named if finding.visible}
        masks = []
        for finding, rule in named:
            start, end = _SPAN(finding.location)
            if not finding.visible:
                # A hidden finding is one part of a pair. Most are ids, but some, like AWS's, are the secret part.
                provider = rule.partition("-")[0]
                paired = provider in providers or provider.encode() in view[max(0, start - 64) : start].lower()
                if not (paired and any(word in rule for word in _SECRET_HELPERS)):
                    continue
            if view[start:end].lower() not in _PLACEHOLDERS:
                masks.append(Finding(start, end, rule))
        return masks

"""Masking a stream, in bounded memory.

Bytes are scanned together with what came before them, so it does not matter how the stream is cut into chunks. What
makes a value a credential nearly always comes before it, so when the stream pauses its whole lines can go out.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from gatewayd.secrets.finding import Finding, marker, merged
from gatewayd.secrets.values import SHORTEST, Values

PAUSE = b""
"""The chunk that says that no more is ready for now."""

_MARGIN = 64 * 1024
_BATCH = 1024 * 1024
_REPEATED_VALUES = 256
_LONGEST_REPEATED = 512
# kubectl prints a Secret's data before the line that says that it is one.
_OPEN_DATA = re.compile(rb'^([+-]? *+)"?data"?: ?\{?\r?\n(?:\1[ }].*\n|(?!))*+\Z', re.MULTILINE)
_WITHIN_LINE = re.compile(rb"[^\r\n]+")


def masked(chunks: Iterable[bytes], scan: Callable[[bytes], list[Finding]]) -> Iterator[bytes]:
    """The same bytes, with a marker in the place of each credential."""
    window = _Window(scan)
    for chunk in chunks:
        window.data += chunk
        if chunk == PAUSE:
            yield window.release(window.end_of_lines())
        elif len(window.data) - window.released >= _BATCH + _MARGIN:
            yield window.release(len(window.data) - _MARGIN)
    yield window.release(len(window.data))


class _Window:
    """The bytes that wait, after the last of those that have gone out."""

    def __init__(self, scan: Callable[[bytes], list[Finding]]) -> None:
        self.data = bytearray()
        self.released = 0
        self._scan = scan
        self._found = Values({})

    def end_of_lines(self) -> int:
        end = max(self.data.rfind(b"\n"), self.data.rfind(b"\r")) + 1
        waiting = _OPEN_DATA.search(self.data, max(self.released, end - _MARGIN), end)
        return waiting.start() if waiting else end

    def release(self, end: int) -> bytes:
        if end <= self.released:
            return b""
        data = bytes(self.data)
        pieces = []
        done = self.released
        for finding in self._findings(data):
            if finding.end > done and finding.start < end:
                start = max(done, finding.start)
                pieces += [data[done:start], _markers(data[start : finding.end], finding.rule)]
                done = finding.end
        pieces.append(data[done:end])
        done = max(done, end)
        dropped = max(0, done - _MARGIN) & ~1  # An even number, for UTF-16.
        del self.data[:dropped]
        self.released = done - dropped
        return b"".join(pieces)

    def _findings(self, data: bytes) -> list[Finding]:
        """As in a file, a long value that was found once is masked where it comes again."""
        findings = self._scan(data)
        values = dict(self._found.items())
        for start, end, rule, bare in findings:
            if not bare and SHORTEST <= end - start <= _LONGEST_REPEATED and len(values) < _REPEATED_VALUES:
                values.setdefault(data[start:end], rule)
        if len(values) > len(self._found):
            self._found = Values(values)
        return merged([*findings, *self._found.find(data)])


def _markers(value: bytes, rule: str) -> bytes:
    if len(value) > 1 and 0 in value[:2]:
        return marker(rule).decode().encode("utf-16-le" if value[0] else "utf-16-be")
    return _WITHIN_LINE.sub(lambda _: marker(rule), value)

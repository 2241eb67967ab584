"""A Jupyter notebook as text, without the long Base64 runs in which it keeps its plots."""

import re
from collections.abc import Iterator

from gatewayd.text.document import Document, without_characters

_LONG_RUN = 1000
_KEPT = 32
# Some writers break a run with an escaped newline, or escape its slashes. Each run is matched once, however short.
_RUN = re.compile(rb"[A-Za-z0-9+/]{%d,}+(?:(?:\\n[A-Za-z0-9+/]{%d}|\\/)[A-Za-z0-9+/]*+|(?!))*+" % (_KEPT, _KEPT))


class Notebook(Document):
    """Runs are shortened after masking, and a column counts the shortened text."""

    def chunks(self, first: int, last: int, column: int = 1) -> Iterator[tuple[int, bytes]]:
        skip = column - 1
        for line, whole in super().chunks(first, last):
            text = _RUN.sub(self._shorten, whole)
            if skip:
                text, skip = without_characters(text, skip)
            if text:
                yield line, text

    def _shorten(self, run: re.Match[bytes]) -> bytes:
        if len(run[0]) < _LONG_RUN:
            return run[0]
        self.shortened = True
        return b"%b[%d more characters of Base64]" % (run[0][:_KEPT], len(run[0]) - _KEPT)

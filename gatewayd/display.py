"""Values as people and models see them. An agent's text stays text."""

import re
import time
from functools import lru_cache

# Controls, line separators, bidirectional overrides, and the surrogates that stand for bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """`text` with whatever could drive a terminal or fake a line written as an escape, but for `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def quoted(text: str) -> str:
    """A caller's text, short and safe enough to repeat in a message."""
    return f"'{printable(text if len(text) <= 200 else f'{text[:80]}…{text[-119:]}')}'"


def timestamp(nanoseconds: int) -> str:
    """RFC 3339 with nanoseconds, in UTC."""
    return f"{_second(nanoseconds // 10**9)}.{nanoseconds % 10**9:09}Z"


@lru_cache(4096)
def _second(seconds: int) -> str:
    # Some filesystems store times that RFC 3339 cannot write; those show as year 1000 or 9999.
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(min(max(seconds, -30_610_224_000), 253_402_300_799)))

"""Denies that were typed as one but meant as several. As typed they would deny nothing, so both readings apply."""

import re
from contextlib import suppress

from gatewayd.policy import globs

# The first three keep an escape, a pair of braces or a set of characters in one piece.
_WHOLE = r"\\.|\{[^{}]*\}|\[[^\]]*\]"
_SEPARATOR = r""",|(?:^|\s)-\s*(?=["'])"""


def also_meant(pattern: str, *, spans_lines: bool) -> list[str]:
    """The patterns in `a, b` or `-"a"`. With `spans_lines`, also in `a - b`: a list item that was indented too far."""
    separator = rf"{_SEPARATOR}|\s-" if spans_lines else _SEPARATOR
    marked = re.sub(f"({_WHOLE})|{separator}", lambda found: found[1] or "\n", pattern)
    pieces = [piece.strip().strip("\"'") for piece in marked.split("\n")]
    if len(pieces) == 1 or "*" in pieces:  # RCS names its files `*,v`.
        return []
    meant = []
    for piece in pieces:
        with suppress(ValueError):
            globs.spellings(piece)
            meant.append(piece)
    return meant

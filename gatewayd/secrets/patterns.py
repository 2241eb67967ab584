"""A policy's own patterns (`secrets.patterns`). They are RE2, so a search takes linear time."""

from collections.abc import Iterator, Sequence

import re2

from gatewayd.secrets.finding import Finding


class OwnPatterns:
    """Named regular expressions. Group 1, if there is one, is the value. Equal when they were made of equal pairs."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._pairs = tuple((name, regex) for name, regex in pairs)
        self._hash = hash(self._pairs)
        self._compiled = [(name, _compile(regex)) for name, regex in pairs]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnPatterns) and self._pairs == other._pairs

    def __len__(self) -> int:
        return len(self._pairs)

    def find(self, data: bytes) -> Iterator[Finding]:
        for name, regex in self._compiled:
            for match in regex.finditer(data):
                start, end = match.span(1 if regex.groups else 0)
                if start < end:
                    yield Finding(start, end, name)


def _compile(regex: str) -> re2._Regexp:
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(regex.encode(), options)
    except re2.error as error:
        raise ValueError(f"not a valid RE2 expression: {error.args[0].decode(errors='replace')}") from None
    if compiled.search(b""):
        raise ValueError("the expression matches the empty text, so it would match everywhere")
    return compiled

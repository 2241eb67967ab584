"""What every detector returns."""

from collections.abc import Iterable
from typing import NamedTuple

KNOWN_VALUE = "known-value"
"""The rule of a value from the workspace's env files."""


class Finding(NamedTuple):
    """The bytes from `start` up to `end` are a credential."""

    start: int
    end: int
    rule: str
    bare: bool = False
    """Nothing beside it gives it away: it is found only because it equals a value that is known."""


def marker(rule: str) -> bytes:
    return b"[masked:%b]" % rule.encode()


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """In order, with those that overlap joined."""
    joined: list[Finding] = []
    for finding in sorted(findings, key=lambda each: (each.start, -each.end, each.bare, each.rule)):
        if not joined or finding.start >= joined[-1].end:
            joined.append(finding)
        elif finding.end > joined[-1].end:
            joined[-1] = joined[-1]._replace(end=finding.end)
    return joined

"""What an agent could read in a workspace, what it could not, and where credentials lie in the open."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from gatewayd.core.access import Place, admit, not_found, open_document, persist
from gatewayd.errors import Refused
from gatewayd.review.trial import Trial
from gatewayd.text import decode
from gatewayd.text.scanner import marker

_LINES = 20


class Withheld(Struct):
    path: str
    reason: str
    rule: str | None


class Finding(Struct):
    path: str
    rules: list[str]
    lines: list[int]
    """The first few. Values are never shown."""


class Exposure(Struct):
    workspace: str
    content: str
    host_reads: list[str]
    readable: list[str] = []
    withheld: list[Withheld] = []
    credentials: list[Finding] = []


def exposure(trial: Trial, caller: str | None, advance: Callable[[int], None]) -> Exposure:
    """Covers what git ignores too, since an agent can ask for it."""
    policy = trial.policy
    found = Exposure(policy.roots.workspace, policy.spec.secrets.content, policy.spec.host_reads)
    for path in _paths(trial):
        shown = policy.roots.shown(path) + "/" * (os.path.isdir(path) and not os.path.islink(path))
        try:
            if finding := _scan(trial, caller, path):
                found.credentials.append(finding)
            if finding and found.content == "deny":
                found.withheld.append(Withheld(shown, "denied", "secrets.content"))
            else:
                found.readable.append(shown)
        except Refused as refusal:
            found.withheld.append(Withheld(shown, refusal.reason.value, refusal.rule))
        advance(1)
    return found


def _paths(trial: Trial) -> Iterator[str]:
    """Everything but folders, and the folders that are denied whole or cannot be entered."""
    ahead = [trial.policy.roots.workspace]
    while ahead:
        path = ahead.pop()
        if os.path.isdir(path) and not os.path.islink(path) and not trial.policy.seals(path):
            with suppress(OSError):
                ahead += [os.path.join(path, name) for name in sorted(os.listdir(path), reverse=True)]
                continue
        yield path


def _scan(trial: Trial, caller: str | None, path: str) -> Finding | None:
    call = trial.call(caller, math.inf)

    def use(place: Place) -> Finding | None:
        if (node := admit(call, place, advise=False)) is None:
            raise not_found(call, place)
        document = open_document(call, place, node, decode.lookup(""), secrets="mask")
        lines: list[int] = []
        for first, text in document.chunks(1, document.total_lines):
            if len(lines) < _LINES and (markers := [marker(rule) for rule in document.credentials]):
                lines += [n for n, line in enumerate(text.split(b"\n"), first) if any(m in line for m in markers)]
        rules = sorted(document.credentials)
        return Finding(place.verdict.shown, rules, lines[:_LINES]) if rules else None

    return persist(call, path, use)

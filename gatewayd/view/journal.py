"""What a sandbox did besides reading: kept for the audit log, with bursts folded, and counted for the summary."""

import os
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from gatewayd.access.asker import Asker, Attempt
from gatewayd.errors import Reason, Refused
from gatewayd.model.events import Access

_BY_FILE = 2000
"""Past so many records at once, the rest are folded into their folders', and past twice that, into the root's."""
_NAMED = 20_000
_PROTECTED = Refused(Reason.DENIED, "", "sandbox.protect")


class Paths:
    """A count of distinct paths that takes bounded memory. Past the bound, repeats count again."""

    def __init__(self) -> None:
        self.named: dict[str, None] = {}
        self._more = 0

    def add(self, path: str) -> None:
        if len(self.named) < _NAMED:
            self.named[path] = None
        else:
            self._more += path not in self.named

    def __len__(self) -> int:
        return len(self.named) + self._more


@dataclass
class Tally:
    read: Paths = field(default_factory=Paths)
    changed: Paths = field(default_factory=Paths)
    masked: Paths = field(default_factory=Paths)
    denied: Paths = field(default_factory=Paths)
    busy: Paths = field(default_factory=Paths)
    private: Paths = field(default_factory=Paths)


class Journal:
    def __init__(self) -> None:
        self.tally = Tally()
        self._pending: Counter[tuple[str, str, str | None, str | None]] = Counter()
        self._refusals: dict[str, Refused] = {}

    def changed(self, operation: str, path: str, to: str | None = None) -> None:
        self.tally.changed.add(to or path)
        self._add(operation, path, to, None)

    def refused(self, operation: str, path: str, refusal: Refused, to: str | None = None) -> None:
        self._refusals[kind := f"{refusal.reason} {refusal.rule}"] = refusal
        self._add(operation, path, to, kind)

    def kept_private(self, path: str, denial: Refused | None = None) -> None:
        """A change went to the private folder, and so was refused to the workspace."""
        self.tally.private.add(path)
        self.refused("write", path, denial or _PROTECTED)

    def _add(self, operation: str, path: str, to: str | None, kind: str | None) -> None:
        key = operation, path, to, kind
        if len(self._pending) >= _BY_FILE and key not in self._pending:
            key = operation, os.path.dirname(path) if len(self._pending) < 2 * _BY_FILE else "", None, kind
        self._pending[key] += 1

    def take(self) -> "Journal":
        """What is not yet on record."""
        taken = Journal()
        taken._pending, taken._refusals, self._pending = self._pending, self._refusals, Counter()
        return taken

    def give_back(self, taken: "Journal") -> None:
        self._pending.update(taken._pending)

    def events(self, asker: Asker) -> list[Access]:
        roots, events = asker.policy.roots, []
        for (operation, path, to, kind), count in self._pending.items():
            real = path or roots.workspace
            attempt = Attempt(operation, roots.shown(real), to=to and roots.shown(to), resolved_path=real)
            event = asker.event(attempt, self._refusals[kind]) if kind else asker.event(attempt)
            events.append(replace(event, count=count) if count > 1 else event)
        return events

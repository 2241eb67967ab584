"""The values that a path has held, and putting them back into a blob that the sandbox committed there."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence

from gatewayd.cache import Cache
from gatewayd.errors import Refused
from gatewayd.history.ledger import Ledger
from gatewayd.history.plumbing import Reader
from gatewayd.history.repository import Repository
from gatewayd.history.rules import Rules
from gatewayd.limits import MIB
from gatewayd.secrets.restore import Held, Restored, holdings, put_back

Holdings = Mapping[bytes, Held]


class HeldValues:
    """They are read from the real repository when they are needed, and stay in memory."""

    def __init__(self, repository: Repository, ledger: Ledger, rules: Rules) -> None:
        self._repository = repository
        self._ledger = ledger
        self._rules = rules
        self._lock = threading.Lock()
        self._cache: Cache[Holdings] = Cache(16 * MIB)

    def in_version(self, path: bytes, data: bytes | None) -> Holdings:
        try:
            return holdings(data, self._rules.findings(os.fsdecode(path), data), self._rules.stand_ins) if data else {}
        except Refused:
            return {}

    def in_history(self, path: bytes) -> Holdings:
        with self._lock:
            held = self._cache.get(path)
            if held is None:
                held = {}
                if versions := self._ledger.masked_versions(path):
                    with Reader.open(self._repository.git) as reader:
                        found = (reader.read_if_there(version) for version in versions)
                        held = combined(self.in_version(path, data) for data in found)
                self._cache.put(path, held, 256 + sum(512 + 2 * len(stand_in) for stand_in in held))
            return held

    def restore(self, path: bytes, text: bytes, versions: Sequence[Holdings]) -> Restored:
        """`versions` are those that the text may have been edited from, the likeliest first."""
        name = os.fsdecode(path)
        # A short value's stand-in tells only its place, and so may mean different values in different versions.
        # The version with the same stand-ins as the text decides.
        nearest = sorted(versions, key=lambda held: sum(-1 if stand_in in text else 1 for stand_in in held))
        held = combined([*nearest, self._rules.held(name), self.in_history(path)])
        try:
            return put_back(text, held, lambda data: self._rules.findings(name, data))
        except Refused:
            return put_back(text, held, lambda _: [])


def combined(versions: Iterable[Holdings]) -> Holdings:
    """Where they disagree on a stand-in's value, the first is right."""
    result: dict[bytes, Held] = {}
    for version in versions:
        for stand_in, held in version.items():
            first = result.setdefault(stand_in, held)
            if first.value == held.value:
                result[stand_in] = Held(held.value, max(first.copies, held.copies), first.lines | held.lines)
    return result

"""What history needs to know of the policy."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Protocol

from gatewayd.errors import Refused
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.restore import Held
from gatewayd.secrets.standins import StandIns


class Rules(Protocol):
    """Paths are those of files, relative to the workspace. They need not exist."""

    @property
    def fingerprint(self) -> str:
        """Changes with the policy, the known values, the scanner and the key. It is stored."""

    @property
    def stand_ins(self) -> StandIns: ...

    def denies(self, path: str) -> bool:
        """Also for a file beneath a denied folder."""

    def protects(self, path: str) -> bool: ...

    def cap(self, path: str) -> int: ...

    def scan_key(self, path: str) -> Hashable:
        """Equal for paths at which the same bytes are masked alike. Its `repr` is stored."""

    def findings(self, path: str | None, data: bytes) -> Sequence[Finding]:
        """In order and apart; `Refused` if the file is. No path means a message or a name. Called from threads."""

    def held(self, path: str) -> Mapping[bytes, Held]:
        """What the path holds on disk or in kept originals, also under names that it was moved from."""

    def own_names(self) -> Iterable[str]:
        """The paths that live in the sandbox's private folder."""


def hidden(rules: Rules, data: bytes, path: str | None = None) -> bytes | None:
    """`data` as a sandbox may see it, or None if it may not."""
    try:
        return rules.stand_ins.hide(data, rules.findings(path, data))
    except Refused:
        return None

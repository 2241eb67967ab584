"""What all of a gateway's requests share. Nothing here can change an answer: it only spares work."""

from collections.abc import Sequence

from msgspec import Struct

from gatewayd.access.known_values import KnownValues
from gatewayd.cache import Cache
from gatewayd.fs.root import Root
from gatewayd.limits import MIB
from gatewayd.policy.policy import Policy
from gatewayd.secrets.findings import Findings, Stretch
from gatewayd.secrets.scanner import Detection, Scanner
from gatewayd.text.snapshot import Snapshot

Stamp = tuple[int, int, int]
"""A file's size, mtime and ctime."""


class Remembered(Struct, frozen=True, gc=False):
    """What is known of a file that was read lately. It holds no content but the credentials that may recur."""

    snapshot: Snapshot
    binary: bool
    stamp: Stamp | None
    """Set if the file cannot change without changing this."""
    detection: Detection | None = None
    scanned: Sequence[Stretch] = ()
    findings: Findings | None = None


class Shared:
    def __init__(self, scanner: Scanner, digest_key: bytes) -> None:
        self.scanner = scanner
        self.digest_key = digest_key
        self.files = Cache[Remembered](32 * MIB)
        self._roots: dict[str, Root] = {}
        self._known: dict[tuple[str, str], KnownValues] = {}

    def root(self, path: str) -> Root:
        return self._roots.get(path) or self._roots.setdefault(path, Root(path))

    def known(self, policy: Policy) -> KnownValues:
        """They outlive a reload."""
        key = policy.path, policy.roots.workspace
        return self._known.get(key) or self._known.setdefault(key, KnownValues(self.root(key[1])))

    def detection(self, policy: Policy) -> Detection:
        return self.known(policy).detection(policy)

    def keep_current(self) -> None:
        """Call it a few times a second, so that requests seldom wait for a look at the known values."""
        for known in list(self._known.values()):
            known.look_ahead()

    def close(self) -> None:
        self._known.clear()
        self._roots.clear()

"""The secrets in a workspace's denied env files, and in those that `secrets.values_from` names.

No request is served with values that are older than `_STALE_SECONDS`: if nobody has looked since, it looks itself.
Looking costs one `stat` for each folder and each such file. It needs no watches, which run out, and which network
filesystems ignore. The values stay in memory only, replaced ones too.
"""

import logging
import os
import threading
from collections import deque
from contextlib import closing, suppress
from stat import S_ISLNK, S_ISREG
from time import monotonic

from gatewayd import limits
from gatewayd.errors import Changed
from gatewayd.fs.node import Node, Nowhere, settled
from gatewayd.fs.paths import beneath, collapse, join
from gatewayd.fs.root import Root
from gatewayd.policy.policy import Policy
from gatewayd.secrets.scanner import Detection
from gatewayd.secrets.values import Values, secret_values

log = logging.getLogger("gatewayd")

_STALE_SECONDS = 1.4
_IDLE_SECONDS = 30
UNSEARCHED = frozenset((".git", "node_modules", "site-packages", "__pycache__"))


class KnownValues:
    def __init__(self, workspace: Root) -> None:
        self._root = workspace
        self._lock = threading.Lock()
        self._policy: Policy | None = None
        self._detection = Detection()
        self._values: dict[bytes, str] = {}
        self._folders: dict[str, object] = {}
        self._files: dict[str, object] = {}
        """Both by path, each with its `_mark` when it was last read."""
        self.ruled_links: set[str] = set()
        """The symbolic links that were met at the names of such files, and at protected names."""
        self._looked = self._asked = self._cost = 0.0

    def detection(self, policy: Policy) -> Detection:
        self._asked = monotonic()
        if policy is not self._policy or self._asked - self._looked > _STALE_SECONDS:
            with self._lock:
                if policy is not self._policy or self._asked - self._looked > _STALE_SECONDS:
                    self._look(policy)
                return self._detection
        return self._detection

    def look_ahead(self) -> None:
        with self._lock:
            now = monotonic()
            if self._policy and now - self._asked < _IDLE_SECONDS and now - self._looked > min(20 * self._cost, 0.8):
                self._look(self._policy)

    def _look(self, policy: Policy) -> None:
        started, count = monotonic(), len(self._values)
        if not self._policy or policy.fingerprint != self._policy.fingerprint:
            self._folders, self._files = {}, {}
        ahead = deque(path for path, mark in self._folders.items() if _mark(path) != mark)
        ahead.extend([] if self._folders else [self._root.path])
        while ahead:
            ahead += self._read_folder(policy, ahead.popleft())
        for path in [path for path, mark in self._files.items() if _mark(path) != mark]:
            self._read_file(policy, path)
        if policy is not self._policy or len(self._values) != count:
            self._detection = Detection(True, policy.patterns, Values(self._values) if self._values else None)
        self._cost = monotonic() - started
        # A look that takes longer than values may be old would otherwise never be done with.
        self._looked, self._policy = started + max(0.0, self._cost - _STALE_SECONDS / 2), policy

    def _read_folder(self, policy: Policy, path: str) -> list[str]:
        """Note the files that hold values. Returns the folders in it that are new."""
        # Past the limit a folder is still searched once, so that a flood of folders cannot hide a file.
        if path in self._folders or not _full("folders", len(self._folders), limits.VALUE_FOLDERS):
            self._folders[path] = _mark(path) or _UNSURE
        new = []
        with closing(self._find(path)) as folder, suppress(PermissionError, FileNotFoundError):
            if not isinstance(folder, Node) or folder.trail or not folder.is_folder:
                self._folders.pop(path, None)
                return []
            for entry in folder.entries():
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in UNSEARCHED and (inner := join(path, entry.name)) not in self._folders:
                        new.append(inner)
                elif policy.may_hold_values(entry.name) and policy.holds_values(file := join(path, entry.name)):
                    self._files.setdefault(file, _UNSURE)
                if entry.is_symlink() and ((link := join(path, entry.name)) in self._files or policy.protects(link)):
                    self.ruled_links |= {link} if len(self.ruled_links) < limits.KNOWN_VALUES else set()
        return new

    def _read_file(self, policy: Policy, path: str) -> None:
        self._files[path] = _mark(path) or _UNSURE
        if not os.path.lexists(path):
            del self._files[path]
        try:
            content = self._content(path, policy)
        except Changed:
            self._files[path], content = _UNSURE, b""
        for value, rule in secret_values(content, listed=policy.holds_values(path) == "listed").items():
            if value not in self._values and not _full("values", len(self._values), limits.KNOWN_VALUES):
                self._values[value] = rule

    def _content(self, path: str, policy: Policy) -> bytes:
        """Links are followed within the workspace only: beyond it, a planted one could test guesses at any file."""
        for _ in range(limits.LINKS):
            with closing(self._find(path)) as node, suppress(PermissionError):
                if isinstance(node, Node) and S_ISLNK(node.stat.st_mode):
                    target = os.path.join(os.path.dirname(node.path), node.link_target())
                    if beneath(self._root.path, path := policy.roots.respell(collapse(target))) is not None:
                        continue
                elif isinstance(node, Node) and S_ISREG(node.stat.st_mode):
                    node.open()
                    return node.read(0, min(node.stat.st_size, limits.VALUE_FILE_BYTES))
            break
        return b""

    def _find(self, path: str) -> Node | Nowhere:
        return self._root.resolve(beneath(self._root.path, path) or "")


_UNSURE = "to be read again"


def _mark(path: str) -> tuple[int, int] | None:
    """What must change if the file or folder does, or None if that cannot be told. Only a hint: nothing is opened."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return (stat.st_ino, stat.st_ctime_ns) if settled(stat) else None


_reported: set[str] = set()


def _full(what: str, count: int, limit: int) -> bool:
    if count >= limit and what not in _reported:
        _reported.add(what)
        log.warning("known_values_incomplete", extra={"cause": f"the workspace has more than {limit:,} {what}"})
    return count >= limit

"""The policies in force, and how a change on disk replaces them (promise 6).

A policy is replaced whole or not at all, and one that cannot be holds up no other. Whatever is on disk but not in force
shows in `faults`, and is tried again until it is.
"""

import os
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from gatewayd.errors import PolicyError, Problem, SetupError
from gatewayd.policy.callers import Callers, Clash
from gatewayd.policy.disk import FilesOnDisk, read_file
from gatewayd.policy.layers import policy_files, read_layers
from gatewayd.policy.load import DEFAULT, build_policy, default_text
from gatewayd.policy.match import Protected
from gatewayd.policy.policy import Policy

Prepare = Callable[[Callers], None]

# A policy that fails to load may be waiting for its workspace or for a guard's package, which nothing here watches.
_RETRY_SECONDS = 5.0
_RETRY_SHARE = 0.05  # Of the time, at most.


class Faults(NamedTuple):
    """How what is in force differs from what is on disk. All is well while there are no `problems`."""

    problems: Collection[Problem] = ()
    broken: Collection[str] = ()
    """Policy files of which no version is in force. Their callers are refused."""
    stale: Collection[str] = ()
    """Policy files of which an earlier version is in force."""


class Reload(NamedTuple):
    loaded: list[Policy]
    removed: list[Policy]
    problems: list[Problem]
    """Empty if a retry met only the same ones again."""


class PolicySource:
    """Serves the policy file or folder at `path`, or else `workspace` under the default policy.

    Raises `SetupError` if no policy at all can be served.
    """

    def __init__(self, path: str | None, workspace: str | None, protected: Protected) -> None:
        self._path = os.path.abspath(path) if path else DEFAULT
        self._default = b"" if path else default_text(workspace or ".")
        self._protected = protected
        self._tried = self._seen = FilesOnDisk()
        self._retry_at = 0.0
        self.callers = Callers([])
        self.faults = Faults()
        self.reload(lambda _: None, again=False)
        if not self.callers.policies:
            problems = self.faults.problems
            raise PolicyError(problems) if problems else SetupError(f"{path} holds no policy (*.yaml)")

    def changed(self) -> bool:
        """Whether `reload` is due. Files must have stood still since the last call: a half-saved one is not used."""
        before, self._seen = self._seen, self._seen.retaken()
        retry = bool(self.faults.problems) and time.monotonic() >= self._retry_at
        return self._seen.answers == before.answers and (retry or self._seen.answers != self._tried.answers)

    def reload(self, prepare: Prepare, *, again: bool) -> Reload:
        """Apply what is on disk. With `again`, unchanged files are loaded anew as well.

        `prepare` vetoes by raising `SetupError`. It is then shown each new policy alone, to find which it objects to.
        """
        began = time.monotonic()
        disk = FilesOnDisk(None if again else self._seen)
        old = {policy.path: policy for policy in self.callers.policies}
        attempt = _Attempt(old)
        self._load(attempt, disk, again=again and self._path != DEFAULT)
        self.callers = attempt.settle(self.callers, prepare)
        new = {policy.path: policy for policy in self.callers.policies}

        problems = sorted(set(attempt.problems))
        repeated = not again and disk.answers == self._tried.answers and problems == self.faults.problems
        self.faults = Faults(problems, sorted(attempt.failed - new.keys()), sorted(attempt.failed & new.keys()))
        self._tried = self._seen = disk
        spent = time.monotonic() - began
        self._retry_at = began + max(spent / _RETRY_SHARE, 0 if attempt.vetoed else _RETRY_SECONDS)
        loaded = [policy for path, policy in new.items() if policy is not old.get(path)]
        return Reload(loaded, [policy for path, policy in old.items() if path not in new], [] if repeated else problems)

    def _load(self, attempt: "_Attempt", disk: FilesOnDisk, *, again: bool) -> None:
        try:
            paths = [DEFAULT] if self._path == DEFAULT else policy_files(self._path, disk, attempt.old)
            if paths == [self._path] and self._path != DEFAULT:
                disk.ask(read_file, self._path)  # A folder that has gone missing revokes nobody.
        except PolicyError as error:
            attempt.fail(attempt.old, error.problems)
            return
        for path in paths:
            try:
                layers = read_layers(path, self._default or disk.ask(read_file, path), disk)
                policy = attempt.old.get(path)
                same = policy and [(a.path, a.digest) for a in layers] == [(b.path, b.digest) for b in policy.layers]
                if again or not policy or not same or any(layer.file.problems for layer in layers):
                    others = [
                        other for other in (*attempt.old.values(), *attempt.chosen.values()) if other.path != path
                    ]
                    policy = build_policy(layers, self._protected, served=[other.roots.workspace for other in others])
                attempt.chosen[path] = policy
            except PolicyError as error:
                attempt.fail([path], error.problems)


class _Attempt:
    """One try at moving from the `old` policies to those on disk. Each that fails falls back to its old version."""

    def __init__(self, old: Mapping[str, Policy]) -> None:
        self.old = old
        self.chosen: dict[str, Policy] = {}
        self.failed: set[str] = set()
        self.problems: list[Problem] = []
        self.vetoed = False

    def fail(self, paths: Collection[str], problems: Collection[Problem]) -> None:
        self.failed.update(paths)
        self.problems += problems
        for path in paths:
            if path in self.old:
                self.chosen[path] = self.old[path]
            else:
                self.chosen.pop(path, None)

    def settle(self, current: Callers, prepare: Prepare) -> Callers:
        """The callers of as many chosen policies as can be put in force together."""
        while True:
            fresh = [path for path, policy in self.chosen.items() if policy is not self.old.get(path)]
            # A fault must not open the shared socket to those who had no way in before it.
            may_be_anonymous = current.local is not None or not self.problems
            incomplete = bool(self.failed - self.old.keys())
            try:
                callers = Callers(list(self.chosen.values()), anonymous=may_be_anonymous, incomplete=incomplete)
                prepare(callers)
                return callers
            except Clash as clash:
                blamed, problems = [path for path in fresh if path in clash.policies], clash.problems
            except (SetupError, OSError) as veto:
                self.vetoed = True
                blamed = [path for path in fresh if len(fresh) == 1 or _vetoes(prepare, self.chosen[path])]
                problems = [Problem(path, 1, str(veto)) for path in blamed or self.chosen or self.old]
            if not blamed:
                self.fail([*fresh, *(self.old.keys() - self.chosen.keys())], problems)
                return current
            self.fail(blamed, problems)


def _vetoes(prepare: Prepare, policy: Policy) -> bool:
    try:
        prepare(Callers([policy]))
    except (SetupError, OSError):
        return True
    return False

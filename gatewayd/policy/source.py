"""The policies in force, and how a change on disk replaces them: whole, or not at all (promise 6)."""

import os
from collections.abc import Callable
from typing import NamedTuple

from gatewayd.errors import PolicyError, Problem, SetupError
from gatewayd.policy.callers import Callers
from gatewayd.policy.load import default_policy, load_policy, read_file
from gatewayd.policy.match import Protected
from gatewayd.policy.policy import Policy

Snapshot = dict[str, bytes | tuple[Problem, ...]]


class Reload(NamedTuple):
    loaded: list[Policy]
    removed: list[Policy]
    problems: list[Problem]


def policy_files(path: str) -> list[str]:
    """A file, or a folder's policies. Hidden files, such as a ConfigMap's own, and test cases are not policies."""
    if not os.path.isdir(path):
        return [path]
    names = [name for name in sorted(os.listdir(path)) if name.endswith((".yaml", ".yml")) and name[0] != "."]
    return [os.path.join(path, name) for name in names if not name.endswith((".test.yaml", ".test.yml"))]


class PolicySource:
    """Serves the policy file or folder at `path`, or else `workspace` under the default policy."""

    def __init__(self, path: str | None, workspace: str | None, protected: Protected) -> None:
        self._path = os.path.abspath(path) if path else None
        self._protected = protected
        self._applied = self._seen = self._snapshot()
        if path is None:
            self.callers = Callers([default_policy(workspace or ".", protected)])
            return
        policies, problems = self._load(self._applied, {}, again=True)
        if problems:
            raise PolicyError(problems)
        if not policies:
            raise SetupError(f"{path} holds no policy (*.yaml)")
        self.callers = Callers(policies)

    def changed(self) -> bool:
        """Whether the files have changed and then stood still since the last call. A half-saved file is not used."""
        before, self._seen = self._seen, self._snapshot()
        return self._seen == before and self._seen != self._applied

    def reload(self, prepare: Callable[[Callers], None], *, again: bool) -> Reload:
        """Apply what is on disk. `prepare` may veto. With `again`, unchanged files are loaded anew as well."""
        if self._path is None:
            return Reload([], [], [])
        self._applied = self._seen = self._snapshot() if again else self._seen
        old = {policy.file.name: policy for policy in self.callers.policies}
        policies, problems = self._load(self._applied, old, again=again)
        if problems and self._path in self._applied:
            return Reload([], [], problems)  # The one file, or the folder itself, cannot be used.
        try:
            callers = Callers(policies)
            prepare(callers)
        except PolicyError as error:
            return Reload([], [], problems + error.problems)
        except SetupError as error:
            return Reload([], [], [*problems, Problem(self._path, 1, str(error))])
        self.callers = callers
        removed = [policy for name, policy in old.items() if name not in self._applied]
        return Reload([policy for policy in policies if policy not in old.values()], removed, problems)

    def _snapshot(self) -> Snapshot:
        snapshot: Snapshot = {}
        try:
            paths = policy_files(self._path) if self._path else []
        except OSError:
            paths = [str(self._path)]  # Reading it says what is wrong.
        for path in paths:
            try:
                snapshot[path] = read_file(path)
            except PolicyError as error:
                snapshot[path] = tuple(error.problems)
        return snapshot

    def _load(self, snapshot: Snapshot, old: dict[str, Policy], *, again: bool) -> tuple[list[Policy], list[Problem]]:
        """Each file's policy, or its last good one."""
        policies: list[Policy] = []
        problems: list[Problem] = []
        for path, content in snapshot.items():
            policy = old.get(path)
            try:
                if not isinstance(content, bytes):
                    raise PolicyError(content)
                if again or policy is None or policy.content != content:
                    others = [other for other in (*old.values(), *policies) if other.file.name != path]
                    policy = load_policy(path, content, self._protected, served=[p.roots.workspace for p in others])
            except PolicyError as error:
                problems += error.problems
            policies += [policy] if policy else []
        return policies, problems

"""Who is served under which policy. A `Callers` never changes; a reload replaces it whole."""

import hashlib
import hmac
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatewayd.errors import PolicyError, Problem, Reason, Refused
from gatewayd.policy.disk import beside
from gatewayd.policy.load import files_of, group_id
from gatewayd.policy.merge import topmost
from gatewayd.policy.plugins import WithinReach, refuse_inside
from gatewayd.policy.policy import Policy
from gatewayd.policy.schema import Token

LOCAL = "local"
SOCKET_PATH_BYTES = 107


class Caller(NamedTuple):
    name: str
    auth: str
    """How it was identified: socket, token, certificate or embedded."""
    policy: Policy


class Clash(PolicyError):
    """Policies that load, but cannot be served together, or claim something twice."""

    def __init__(self, problems: Iterable[Problem], policies: set[str]) -> None:
        super().__init__(problems)
        self.policies = policies
        """The paths of all that have a part in it."""


class Callers:
    def __init__(
        self, policies: Sequence[Policy], *, vet_files: bool = True, anonymous: bool = True, incomplete: bool = False
    ) -> None:
        """Without `anonymous`, nobody is `local`. `incomplete` says that some policy file has never loaded."""
        self.policies = policies
        self.socket_groups: dict[str, int | None] = {}
        self._incomplete = incomplete
        self._by_socket: dict[str, Caller] = {}
        self._by_token: list[tuple[Token, Caller]] = []
        self._by_certificate: dict[str, Caller] = {}
        self._claims: dict[tuple[str, str], tuple[Policy, str]] = {}
        self._problems: list[Problem] = []
        self._at_fault: set[str] = set()
        for policy in policies:
            self._add(policy)
            if vet_files:
                self._vet_files(policy)
        if self._problems:
            raise Clash(self._problems, self._at_fault)
        anonymous = anonymous and len(policies) == 1 and not policies[0].spec.callers
        self.local = Caller(LOCAL, "socket", policies[0]) if anonymous else None
        """Whoever reaches the shared socket, while no policy names callers."""

    def _vet_files(self, policy: Policy) -> None:
        """No policy may be within reach of another one's agents."""
        files = files_of(policy.layers) + [path for plugin in policy.plugins for path in plugin.files]
        workspaces = {other.roots.workspace: other for other in self.policies if other is not policy}
        try:
            refuse_inside(files, list(workspaces))
        except WithinReach as error:
            self._complain(Problem(policy.path, 1, str(error)), policy, workspaces[error.workspace])

    def _add(self, policy: Policy) -> None:
        file = topmost(policy.layers, "callers").file
        if not policy.spec.callers:
            self._claim("caller", LOCAL, policy, file.name, 1)
        for number, caller in enumerate(policy.spec.callers):
            place = policy, file.name, file.line("callers", number)
            self._claim("caller", caller.name, *place)
            if caller.socket:
                path = beside(file.name, caller.socket)
                self._claim("socket", path, *place)
                self._by_socket[path] = Caller(caller.name, "socket", policy)
                self.socket_groups[path] = group_id(caller.socket_group)
                if len(path.encode()) > SOCKET_PATH_BYTES:
                    self._complain(Problem(*place[1:], f"{path} is longer than {SOCKET_PATH_BYTES} bytes"), policy)
            for token in caller.token_sha256:
                self._claim("token", token.sha256, *place)
                self._by_token.append((token, Caller(caller.name, "token", policy)))
            if caller.certificate:
                self._claim("certificate", caller.certificate, *place)
                self._by_certificate[caller.certificate] = Caller(caller.name, "certificate", policy)

    def _claim(self, kind: str, value: str, policy: Policy, file: str, line: int) -> None:
        if first := self._claims.get((kind, value)):
            problem = Problem(file, line, f"the {kind} {value!r} is already claimed at {first[1]}")
            self._complain(problem, policy, first[0])
        self._claims[kind, value] = first or (policy, f"{file}:{line}")

    def _complain(self, problem: Problem, *at_fault: Policy) -> None:
        self._problems.append(problem)
        self._at_fault.update(policy.path for policy in at_fault)

    def on_shared_socket(self, token: str | None) -> Caller:
        # A token may be meant for the policy that did not load.
        return self.local if self.local and not (token and self._incomplete) else self.with_token(token)

    def on_own_socket(self, path: str) -> Caller:
        return _known(self._by_socket.get(path), "This socket no longer belongs to a caller.")

    def on_tls(self, token: str | None, names: Iterable[str]) -> Caller:
        if token is not None:
            return self.with_token(token)
        found = {self._by_certificate[name] for name in names if name in self._by_certificate}
        only = found.pop() if len(found) == 1 else None
        return _known(only, "Send a bearer token, or a client certificate that names exactly one caller.")

    def with_token(self, token: str | None) -> Caller:
        digest = hashlib.sha256((token or "").encode(errors="replace")).hexdigest()
        found = [entry for entry in self._by_token if hmac.compare_digest(entry[0].sha256, digest)]
        if not (token and found):
            advice = "The token is unknown or revoked." if token else "Send a bearer token (GATEWAYD_TOKEN)."
            return _known(None, advice)
        known, caller = found[0]
        expired = known.expires is not None and time.time() >= known.expires.timestamp()
        return _known(None if expired else caller, "The token has expired. Ask the operator for a new one.")


def _known(caller: Caller | None, advice: str) -> Caller:
    if caller is None:
        raise Refused(Reason.UNAUTHENTICATED, f"The gateway does not know this caller. {advice}")
    return caller

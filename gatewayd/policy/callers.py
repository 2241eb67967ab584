"""Who is served under which policy. A `Callers` never changes; a reload replaces it whole."""

import hashlib
import hmac
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatewayd.errors import PolicyError, Problem, Reason, Refused
from gatewayd.policy.load import DEFAULT, group_id
from gatewayd.policy.plugins import refuse_inside
from gatewayd.policy.policy import Policy

LOCAL = "local"
SOCKET_PATH_BYTES = 107


class Caller(NamedTuple):
    name: str
    auth: str
    """How it was identified: socket, token, certificate or embedded."""
    policy: Policy


class Callers:
    def __init__(self, policies: Sequence[Policy], *, vet_files: bool = True) -> None:
        self.policies = policies
        self.socket_groups: dict[str, int | None] = {}
        self._by_socket: dict[str, Caller] = {}
        self._by_token: list[tuple[str, Caller]] = []
        self._by_certificate: dict[str, Caller] = {}
        self._claims: dict[tuple[str, str], str] = {}
        self._problems: list[Problem] = []
        for policy in policies:
            self._add(policy)
            if vet_files:
                self._vet_files(policy)
        if self._problems:
            raise PolicyError(self._problems)
        anonymous = len(policies) == 1 and not policies[0].spec.callers
        self.local = Caller(LOCAL, "socket", policies[0]) if anonymous else None
        """Whoever reaches the shared socket, while no policy names callers."""

    def _vet_files(self, policy: Policy) -> None:
        """No policy may be within reach of another one's agents."""
        file = policy.file
        files = [file.name] if file.name != DEFAULT else []
        files += [path for plugin in policy.plugins for path in plugin.files]
        try:
            refuse_inside(files, [other.roots.workspace for other in self.policies if other is not policy])
        except ValueError as error:
            self._problems.append(Problem(file.name, 1, str(error)))

    def _add(self, policy: Policy) -> None:
        file = policy.file
        if not policy.spec.callers:
            self._claim("caller", LOCAL, file.name, 1)
        for number, caller in enumerate(policy.spec.callers):
            line = file.line("callers", number)
            self._claim("caller", caller.name, file.name, line)
            if caller.socket:
                path = policy.beside(caller.socket)
                self._claim("socket", path, file.name, line)
                self._by_socket[path] = Caller(caller.name, "socket", policy)
                self.socket_groups[path] = group_id(caller.socket_group)
                if len(path.encode()) > SOCKET_PATH_BYTES:
                    self._problems.append(Problem(file.name, line, f"{path} is longer than {SOCKET_PATH_BYTES} bytes"))
            if caller.token_sha256:
                self._claim("token", caller.token_sha256, file.name, line)
                self._by_token.append((caller.token_sha256, Caller(caller.name, "token", policy)))
            if caller.certificate:
                self._claim("certificate", caller.certificate, file.name, line)
                self._by_certificate[caller.certificate] = Caller(caller.name, "certificate", policy)

    def _claim(self, kind: str, value: str, file: str, line: int) -> None:
        if first := self._claims.get((kind, value)):
            self._problems.append(Problem(file, line, f"the {kind} {value!r} is already claimed at {first}"))
        self._claims[kind, value] = first or f"{file}:{line}"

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
        found = [caller for known, caller in self._by_token if hmac.compare_digest(known, digest)]
        advice = "The token is unknown or revoked." if token else "Send a bearer token (GATEWAYD_TOKEN)."
        return _known(found[0] if found and token else None, advice)


def _known(caller: Caller | None, advice: str) -> Caller:
    if caller is None:
        raise Refused(Reason.UNAUTHENTICATED, f"The gateway does not know this caller. {advice}")
    return caller

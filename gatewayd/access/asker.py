"""Who is asking, and what the audit log is told of it. Callers' text is masked for the log here and nowhere else."""

from collections.abc import Sequence

from msgspec import Struct

from gatewayd import limits
from gatewayd.access.shared import Shared
from gatewayd.deadline import Deadline
from gatewayd.errors import Refused
from gatewayd.model.events import Access
from gatewayd.model.requests import Origin
from gatewayd.policy.callers import Caller
from gatewayd.secrets.scanner import Detection

RANGES = 64


class Attempt(Struct):
    """What was asked of one path, and then what was found there. It holds nothing of what is released."""

    operation: str
    path: str | None = None
    call_id: str | None = None
    pattern: str | None = None
    glob: str | None = None
    to: str | None = None
    resolved_path: str | None = None
    host: bool | None = None
    device: int | None = None
    inode: int | None = None
    rule: str | None = None


class Release(Struct, frozen=True):
    """What an answer gave away. The fields are those of `Access`."""

    lines: int | None = None
    ranges: Sequence[Sequence[int]] | None = None
    bytes: int | None = None
    sha256: str | None = None
    keyed_digest: str | None = None
    masked: Sequence[str] | None = None
    unmasked: Sequence[str] | None = None
    entries: int | None = None
    matches: int | None = None
    state: str | None = None


_NOTHING = Release()


class Asker:
    """One caller, under the policy in force and with the workspace's known values, for the length of one request."""

    __slots__ = ("caller", "deadline", "detection", "obeyed", "origin", "policy", "shared")

    def __init__(self, caller: Caller, origin: Origin, shared: Shared, deadline: Deadline) -> None:
        self.caller = caller
        self.policy = caller.policy
        self.origin = origin
        self.shared = shared
        self.deadline = deadline
        self.obeyed: Sequence[str] = ()
        """Paths that count as built-in protected names, such as the repository's folder of hooks."""
        self.detection: Detection = shared.detection(caller.policy)

    def logged(self, text: str | None, most: int = limits.PATH_BYTES) -> str | None:
        """A caller's words, or a file's name, without any credential among them."""
        return self.shared.scanner.mask_text(text[: 2 * limits.PATH_BYTES], self.detection)[:most] if text else None

    def event(self, attempt: Attempt, outcome: Release | Refused = _NOTHING) -> Access:
        logged, origin = self.logged, self.origin
        refusal, gave = (outcome, _NOTHING) if isinstance(outcome, Refused) else (None, outcome)
        return Access(
            attempt.operation,
            "refused" if refusal else "granted",
            self.caller.name,
            self.caller.auth,
            self.policy.cited,
            logged(origin.session, limits.ID_CHARS),
            origin.user or None,
            logged(origin.client, limits.ID_CHARS),
            logged(origin.on_behalf_of, limits.ID_CHARS),
            origin.via or None,
            logged(attempt.call_id, limits.ID_CHARS),
            logged(attempt.path),
            logged(attempt.pattern),
            logged(attempt.glob),
            logged(attempt.resolved_path),
            attempt.host,
            attempt.device,
            attempt.inode,
            rule=refusal.rule if refusal else attempt.rule,
            reason=refusal.reason.value if refusal else None,
            to=logged(attempt.to),
            lines=gave.lines,
            ranges=gave.ranges,
            bytes=gave.bytes,
            sha256=gave.sha256,
            keyed_digest=gave.keyed_digest,
            masked=gave.masked,
            unmasked=gave.unmasked,
            entries=gave.entries,
            matches=gave.matches,
            state=gave.state,
        )

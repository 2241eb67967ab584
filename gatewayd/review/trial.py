"""Judging paths as a gateway would, without a daemon or an audit log."""

import os
from collections.abc import Sequence

from msgspec import Struct

from gatewayd import limits
from gatewayd.access.asker import Asker, Attempt
from gatewayd.access.shared import Shared
from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.instance import scanner_for
from gatewayd.model.requests import Origin
from gatewayd.operations.reads import decide
from gatewayd.policy.callers import LOCAL, Caller
from gatewayd.policy.policy import Policy
from gatewayd.secrets.scanner import Detection

ALLOWED = "allowed"


class Outcome(Struct):
    outcome: str
    """`ALLOWED`, or the reason of the refusal."""
    rule: str = ""
    message: str = ""
    resolved_path: str | None = None
    exists: bool = False
    max_file_bytes: int | None = None


def caller_names(policy: Policy) -> Sequence[str]:
    return [caller.name for caller in policy.spec.callers] or [LOCAL]


class Trial:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._shared = Shared(scanner_for([policy]), os.urandom(32))

    def detection(self) -> Detection:
        """The policy's patterns and the workspace's known values, as they are now."""
        return self._shared.detection(self.policy)

    def asker(self, caller: str | None = None, seconds: float = limits.DEADLINE_SECONDS) -> Asker:
        """The policy's first caller, unless one is named."""
        who = Caller(caller or caller_names(self.policy)[0], "trial", self.policy)
        return Asker(who, Origin(), self._shared, Deadline(seconds))

    def judge(self, path: str, caller: str | None = None) -> Outcome:
        if caller and caller not in caller_names(self.policy):
            return Outcome(Reason.UNAUTHENTICATED.value, message=f"The policy has no caller {caller!r}.")
        attempt = Attempt("check", path)
        try:
            grant = decide(self.asker(caller), attempt)
            outcome = Outcome(ALLOWED, grant.allowed_by, max_file_bytes=grant.max_file_bytes)
        except Refused as refusal:
            outcome = Outcome(refusal.reason.value, refusal.rule or "", refusal.message)
        outcome.resolved_path, outcome.exists = attempt.resolved_path, attempt.inode is not None
        return outcome

"""Judging paths as a gateway would, without a daemon or an audit log."""

from collections.abc import Sequence

from msgspec import Struct

from gatewayd import limits
from gatewayd.core import reads
from gatewayd.core.access import find
from gatewayd.core.call import Call
from gatewayd.core.shares import Share
from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.instance import scanner_for
from gatewayd.policy.callers import LOCAL, Caller
from gatewayd.policy.policy import Policy
from gatewayd.text.document import Library
from gatewayd.v1 import gateway_pb2 as pb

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
        self._share = Share(Library(scanner_for([policy])))

    def call(self, caller: str | None = None, seconds: float = limits.DEADLINE_SECONDS) -> Call:
        who = Caller(caller or caller_names(self.policy)[0], "trial", self.policy)
        call = Call("check", who, self._share, Deadline(seconds))
        call.begin(pb.PathRequest())
        return call

    def judge(self, path: str, caller: str | None = None) -> Outcome:
        """For the policy's first caller, unless one is named."""
        if caller and caller not in caller_names(self.policy):
            return Outcome(Reason.UNAUTHENTICATED.value, message=f"The policy has no caller {caller!r}.")
        call = self.call(caller)
        try:
            rule = reads.decide(call, path).rule
            with find(call, path, {}) as place:
                outcome = Outcome(ALLOWED, rule, max_file_bytes=place.cap)
        except Refused as refusal:
            outcome = Outcome(refusal.reason.value, refusal.rule or "", refusal.message)
        outcome.resolved_path, outcome.exists = call.record.get("resolved_path"), "inode" in call.record
        return outcome

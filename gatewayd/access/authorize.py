"""The one decision on a path, for every operation and every front end (promise 2). It never looks at the disk."""

from collections.abc import Sequence
from enum import Enum
from typing import NewType

from gatewayd.access.asker import Asker
from gatewayd.display import printable, quoted
from gatewayd.errors import Reason, Refused
from gatewayd.guard import GuardRequest
from gatewayd.policy.match import Protected, Rule
from gatewayd.policy.policy import Policy, Verdict

Grant = NewType("Grant", Verdict)
"""The verdict on where a file really is, with the smallest cap of all its spellings and guards."""

_READ_ONLY = Rule("host_reads", "what lies outside the workspace is only read")
_PROTECTED_NAME = Rule("sandbox.protect", "programs outside the sandbox obey this file without being asked")
ONLY_READ = (_READ_ONLY.name, _PROTECTED_NAME.name)
"""The rules that refuse a write to what may be read."""


class Action(Enum):
    READ = "read"
    """Also to list, to search, and to learn that it exists."""
    WRITE = "write"
    """Also to make, to move and to remove."""


def authorize(asker: Asker, action: Action, spellings: Sequence[str], text: str) -> Grant:
    """Raises `Refused`, which names the path as `text`, unless the rules and then the plug-ins allow every spelling.

    `spellings` are absolute: first the path as it was typed, then each that a link led through, and last the real one.
    """
    policy = asker.policy
    verdict = by_rules(policy, spellings[0], text)
    cap = verdict.max_file_bytes
    for spelling in spellings[1:]:
        verdict = by_rules(policy, spelling, text)
        cap = min(cap, verdict.max_file_bytes)
    if action is Action.WRITE and (verdict.host or any(policy.protects(each, asker.obeyed) for each in spellings)):
        raise denied(text, _READ_ONLY if verdict.host else _PROTECTED_NAME)
    if policy.plugins:
        for typed, resolved in [*((each, each) for each in spellings[1:-1]), (spellings[0], spellings[-1])]:
            if resolved != policy.roots.workspace:
                request = GuardRequest(asker.caller.name, asker.origin.session, typed, resolved, verdict.host)
                cap = _by_plugins(asker, request, cap, text)
    return Grant(verdict if cap == verdict.max_file_bytes else verdict._replace(max_file_bytes=cap))


def by_rules(policy: Policy, path: str, text: str) -> Verdict:
    """The part of `authorize` that can refuse a name before the disk is touched."""
    verdict = policy.verdict(path)
    if verdict.root is None and verdict.denied_by is not Protected.RULE and policy.roots.respell(path) == path:
        raise outside(text)
    if verdict.denied_by:
        raise denied(text, verdict.denied_by)
    return verdict


def _by_plugins(asker: Asker, request: GuardRequest, cap: int, text: str) -> int:
    for plugin in asker.policy.plugins:
        decision = plugin.check(request)
        asker.deadline.check()
        if not decision.allowed:
            raise denied(text, plugin.rule._replace(reason=decision.message))
        if decision.max_file_bytes is not None:
            cap = min(cap, decision.max_file_bytes)
    return cap


def outside(text: str) -> Refused:
    return Refused(Reason.OUTSIDE_WORKSPACE, f"{quoted(text)} leads outside the workspace. Ask for a path inside it.")


def denied(text: str, rule: Rule) -> Refused:
    why = f": {printable(rule.reason[:300]).rstrip('.')}" if rule.reason else ""
    message = f"{quoted(text)} is denied by the rule {quoted(rule.name)}{why}. Go on without it, or ask the user."
    return Refused(Reason.DENIED, message, rule.name[:256])


def forbidden(text: str) -> Refused:
    return denied(text, Rule("file-permissions", "the gateway's own user may not read it"))

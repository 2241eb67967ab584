"""Why a path is or is not readable, and which layer of the policy says so."""

from collections.abc import Callable

from msgspec import Struct

from gatewayd.policy.merge import topmost
from gatewayd.policy.policy import Policy
from gatewayd.policy.schema import PolicyFile
from gatewayd.review.trial import ALLOWED, Outcome, Trial


class Explanation(Struct):
    path: str
    decision: Outcome
    guard: str
    source: str | None
    """FILE:LINE of the rule that decided."""
    baselines: list[str]
    content: str | None = None
    """What is done with credentials in it."""
    protected: bool = False
    """Whether a sandbox's changes to it stay private."""
    caps: dict[str, int] = {}
    cap_sources: dict[str, str] = {}


def explain(trial: Trial, path: str, caller: str | None) -> Explanation:
    policy, decision = trial.policy, trial.judge(path, caller)
    rule, resolved = decision.rule, decision.resolved_path
    guard = f"plug-in {rule.removeprefix('guard:')}" if rule.startswith("guard:") else "the policy's rules"
    source = _source(policy, rule, resolved)
    baselines = [layer.path for layer in policy.layers[:-1]]
    found = Explanation(path, decision, guard if source else "the gateway itself", source, baselines)
    if decision.outcome == ALLOWED and resolved and decision.max_file_bytes is not None:
        verdict = policy.verdict(resolved)
        found.content, found.protected = verdict.content, policy.protects(resolved)
        for name in ("max_output_bytes", "max_file_bytes"):
            _add_cap(found, policy, getattr(policy.spec.limits, name), name)
        for pattern, cap in policy.caps(resolved):
            _add_cap(found, policy, cap, "max_file_bytes_for", pattern)
        if decision.max_file_bytes < verdict.max_file_bytes:
            found.caps["max_file_bytes from a plug-in or another spelling"] = decision.max_file_bytes
    return found


def _add_cap(found: Explanation, policy: Policy, cap: int, *key: str) -> None:
    def sets_it(spec: PolicyFile) -> bool:
        value = spec.limits.model_dump(exclude_unset=True).get(key[0], {})
        return bool((value.get(key[1]) if key[1:] else value) == cap)

    found.caps[" ".join(key)] = cap
    if source := _first(policy, sets_it, "limits", *key):
        found.cap_sources[" ".join(key)] = source


def _source(policy: Policy, rule: str, resolved: str | None) -> str | None:
    if rule == "workspace":
        return topmost(policy.layers, "workspace").source("workspace")
    if rule == "secrets.content":
        return _first(policy, lambda spec: spec.secrets.content == "deny", "secrets", "content")
    for layer in policy.layers:
        for number, entry in enumerate(layer.spec.host_reads):
            if rule == f"host_reads:{entry}":
                return layer.source("host_reads", number)
    # Several layers may have a rule of this name, with different exceptions.
    deciding = policy.verdict(resolved).denied_by if resolved else None
    return next((each.source or None for each in (deciding, *policy.rules()) if each and each.name == rule), None)


def _first(policy: Policy, says: Callable[[PolicyFile], bool], *place: str) -> str | None:
    return next((layer.source(*place) for layer in policy.layers if says(layer.spec)), None)

"""Why a path is or is not readable."""

from msgspec import Struct

from gatewayd.review.trial import ALLOWED, Outcome, Trial


class Explanation(Struct):
    path: str
    decision: Outcome
    guard: str
    source: str | None
    """FILE:LINE of the rule that decided."""
    caps: dict[str, int]


def explain(trial: Trial, path: str, caller: str | None) -> Explanation:
    policy, decision = trial.policy, trial.judge(path, caller)
    rule = decision.rule
    caps = {}
    if decision.outcome == ALLOWED and decision.resolved_path and decision.max_file_bytes is not None:
        caps = {name: getattr(policy.spec.limits, name) for name in ("max_output_bytes", "max_file_bytes")}
        caps |= {f"max_file_bytes_for {pattern}": cap for pattern, cap in policy.caps(decision.resolved_path)}
        if decision.max_file_bytes < policy.verdict(decision.resolved_path).max_file_bytes:
            caps["max_file_bytes from a plug-in or another spelling"] = decision.max_file_bytes
    guard = f"plug-in {rule.removeprefix('guard:')}" if rule.startswith("guard:") else "the policy's rules"
    source = policy.sources().get(rule)
    return Explanation(path, decision, guard if source else "the gateway itself", source, caps)

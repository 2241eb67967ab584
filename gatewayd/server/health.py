"""Whether the daemon answers reads, and whatever an operator should see to."""

from collections.abc import Sequence
from typing import NamedTuple

from gatewayd.instance import Instance


class Health(NamedTuple):
    ready: bool
    faults: Sequence[str]
    """Anyone may see these, so they name no file or caller. The daemon's log has the details."""


def health_of(instance: Instance) -> Health:
    writable, policies = instance.audit.healthy, instance.source.faults
    faults = {
        "the audit log cannot be written, so every read is refused": not writable,
        "a policy on disk is not in force": policies.problems,
        "the callers of a policy that never loaded are refused": policies.broken,
        "an earlier version of a policy is in force": policies.stale,
    }
    return Health(writable, [fault for fault, present in faults.items() if present])

"""A guard that keeps lock files out of an agent's context."""

from gatewayd import Decision, GuardRequest


class NoLockfiles:
    def __init__(self, strict: bool = False) -> None:
        self.strict = strict

    def check(self, request: GuardRequest) -> Decision:
        if not request.resolved_path.endswith((".lock", "-lock.json", "-lock.yaml")):
            return Decision.allow()
        if self.strict:
            return Decision.deny("lock files are generated; read the manifest instead")
        return Decision.allow(max_file_bytes=2048)

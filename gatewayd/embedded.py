"""The gateway in the caller's own process: the same pipeline, guards and audit, without a socket."""

import os
from pathlib import Path
from typing import Any

from gatewayd import limits
from gatewayd.client.methods import Methods, session_or_new
from gatewayd.client.operations import StrPath
from gatewayd.deadline import Deadline
from gatewayd.errors import SetupError
from gatewayd.instance import Instance
from gatewayd.policy.callers import LOCAL, Caller, Callers


class Gateway(Methods):
    """Serves one policy file, or `workspace` under the default policy, to the caller `local`.

    Safe to share between threads, but not across a fork.
    """

    def __init__(
        self,
        policy_file: StrPath | None = None,
        state_dir: StrPath | None = None,
        session: str | None = None,
        *,
        workspace: StrPath | None = None,
        signing_key: StrPath | None = None,
        timeout: float = limits.DEADLINE_SECONDS,
    ) -> None:
        if (policy_file is None) == (workspace is None):
            raise SetupError("give either a policy file or a workspace")
        if policy_file is not None and os.path.isdir(policy_file):
            raise SetupError(f"{policy_file} is a folder; an embedded gateway takes one policy file")
        self.session = session_or_new(session)
        self._timeout = timeout
        self._instance = Instance(
            None if policy_file is None else os.fspath(policy_file),
            None if workspace is None else os.fspath(workspace),
            Path(state_dir) if state_dir else None,
            Path(signing_key) if signing_key else None,
        )
        try:
            self._instance.record_start()
            self._instance.watch()
        except BaseException:
            self.close()
            raise

    def _send(self, method: str, request: Any) -> Any:
        return self._instance.pipeline.handle(method, _local, lambda: request, Deadline(self._timeout))

    def close(self) -> None:
        self._instance.close()


def _local(callers: Callers) -> Caller:
    return Caller(LOCAL, "embedded", callers.policies[0])

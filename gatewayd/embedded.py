"""The gateway in the caller's own process: the same pipeline, guards and audit, without a socket."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from gatewayd import limits
from gatewayd.client.methods import Methods
from gatewayd.deadline import Deadline
from gatewayd.errors import SetupError
from gatewayd.instance import Instance, user_name
from gatewayd.model.events import Access
from gatewayd.model.requests import Origin, Request, StrPath
from gatewayd.policy.callers import LOCAL, Caller, Callers

R = TypeVar("R")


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
        on_behalf_of: str | None = None,
        signing_key: StrPath | None = None,
        timeout: float = limits.DEADLINE_SECONDS,
    ) -> None:
        if (policy_file is None) == (workspace is None):
            raise SetupError("give either a policy file or a workspace")
        if policy_file is not None and os.path.isdir(policy_file):
            raise SetupError(f"{policy_file} is a folder; an embedded gateway takes one policy file")
        super().__init__(session, on_behalf_of)
        self._user = user_name()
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

    def _send(self, request: Request[R]) -> R:
        return self._instance.pipeline.handle(_Local(self._origin(self._user), request), Deadline(self._timeout))

    def close(self) -> None:
        self._instance.close()


class _Local(Struct, Generic[R]):
    origin: Origin
    request: Request[R]

    def identify(self, callers: Callers) -> Caller:
        return Caller(LOCAL, "embedded", callers.policies[0])

    def receive(self) -> tuple[Origin, Request[R]]:
        return self.origin, self.request

    def stranger(self) -> Access:
        return Access(self.request.operation)

    def when_taken(self, release: Callable[[], None]) -> None:
        release()

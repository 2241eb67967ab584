"""A gateway from start to stop: its parts, its reloads and its own records. The daemon and `Gateway` each hold one."""

import logging
import os
import pwd
import socket
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gatewayd import __version__, places
from gatewayd.access.shared import Shared
from gatewayd.audit.state_key import state_key
from gatewayd.audit.writer import AuditWriter
from gatewayd.errors import Problem, Refused, SetupError
from gatewayd.fs.paths import beneath
from gatewayd.model.events import Event, Reload, Start
from gatewayd.pipeline import Pipeline
from gatewayd.policy.callers import Callers
from gatewayd.policy.match import Protected
from gatewayd.policy.policy import Policy
from gatewayd.policy.source import PolicySource
from gatewayd.secrets.scanner import Detection, Scanner

log = logging.getLogger("gatewayd")

_POLL_SECONDS = 0.4
_UNRECORDED_EVENTS = 1000
_scanner = lru_cache(2)(Scanner)


class Instance:
    """Starts no thread, so that the daemon can confine itself first. Raises `SetupError`."""

    def __init__(
        self,
        policy: str | None,
        workspace: str | None,
        state_dir: Path | None,
        signing_key: Path | None = None,
        keys: Sequence[Path] = (),
    ) -> None:
        self.state_dir = Path(os.path.abspath(state_dir or places.state_dir()))
        own = [self.state_dir, *keys, *([signing_key] if signing_key else [])]
        self.source = PolicySource(policy, workspace, Protected(own))
        self._refuse_within_state(self.source.callers)
        self.scanner = scanner_for(self.source.callers.policies)
        self.audit = AuditWriter(self.state_dir, signing_key)
        self.shared = Shared(self.scanner, state_key(self.state_dir, "digest"))
        self.pipeline = Pipeline(self.source, self.audit, self.shared)
        self.before_reload: Callable[[Callers], None] | None = None
        self.on_failed_reload: Callable[[], None] | None = None
        self._unrecorded: deque[Event] = deque(maxlen=_UNRECORDED_EVENTS)
        self._noting = threading.Lock()
        self._wake = threading.Event()
        self._started = self._stopping = False
        self._keeper = threading.Thread(target=self._keep, name="gatewayd-keeper", daemon=True)

    def record_start(self) -> None:
        policies = self.source.callers.policies
        self._archive(self.source.callers)
        start = Start("start", __version__, socket.gethostname(), os.getpid(), [policy.cited for policy in policies])
        try:
            self.audit.append([start])
        except Refused:
            raise SetupError(f"cannot write the audit log in {self.state_dir}") from None
        self._started = True
        self._report(self.source.faults.problems)

    def watch(self) -> None:
        """From now on, follow the policy files and look after the log."""
        self._keeper.start()

    def reload(self) -> None:
        """Load the policies again soon, changed or not."""
        self._wake.set()

    def note(self, events: Sequence[Event]) -> None:
        """Record what has happened already. If the log fails now, the events are kept and recorded when it is back."""
        with self._noting:
            self._unrecorded.extend(events)
            with suppress(Refused):  # The writer has logged it, and refuses requests for as long as it lasts.
                if self._unrecorded and (events or self.audit.healthy):
                    self.audit.append(list(self._unrecorded))
                    self._unrecorded.clear()

    def close(self) -> None:
        self._stopping = True
        if self._keeper.is_alive():
            self._wake.set()
            self._keeper.join()
        if self._started:
            self._started = False
            self.audit.tick()
            self.note([Event("stop")])
        self.audit.close()
        self.shared.close()

    def _keep(self) -> None:
        while True:
            asked = self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            if self._stopping:
                return
            try:
                self.scanner.cancel_overdue()
                self.audit.tick()
                self.note([])
                self.shared.keep_current()
                if asked or self.source.changed():
                    self._reload(again=asked)
            except Exception:
                log.exception("upkeep_failed")

    def _reload(self, *, again: bool) -> None:
        loaded, removed, problems = self.source.reload(self._prepare, again=again)
        events = [Reload("reload", "loaded", policy.cited) for policy in loaded]
        events += [Reload("reload", "removed", policy.cited) for policy in removed]
        if events:
            log.info("policy_reloaded", extra={"policies": [policy.name for policy in self.source.callers.policies]})
            self.note(events)
        self._report(problems)

    def _report(self, problems: Collection[Problem]) -> None:
        if problems:
            causes = [self.scanner.mask_text(str(problem), Detection())[:500] for problem in list(problems)[:20]]
            log.error("policy_reload_failed", extra={"problems": causes, "cause": causes[0]})
            self.note([Reload("reload", "failed", problems=causes)])
            if self.on_failed_reload:
                self.on_failed_reload()

    def _prepare(self, callers: Callers) -> None:
        self._refuse_within_state(callers)
        self._archive(callers)
        if self.before_reload:
            self.before_reload(callers)

    def _archive(self, callers: Callers) -> None:
        for policy in callers.policies:
            for layer in policy.layers:
                self.audit.archive(layer.digest, layer.content)

    def _refuse_within_state(self, callers: Callers) -> None:
        for policy in callers.policies:
            if beneath(os.path.realpath(self.state_dir), policy.roots.workspace) is not None:
                raise SetupError(f"the state directory {self.state_dir} holds a workspace; give it a folder of its own")


def scanner_for(policies: Sequence[Policy]) -> Scanner:
    """A scanner whose compiled rules are cached only where no agent could replace them."""
    cache = os.path.realpath(places.rule_cache())
    exposed = any(beneath(policy.roots.workspace, cache) is not None for policy in policies)
    return _scanner(None if exposed else Path(cache))


def user_name() -> str:
    """Who runs this process, by the kernel's word and not the environment's."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())

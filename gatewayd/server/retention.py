"""`serve --keep`: the daemon prunes its state's logs by itself. It may stop at any moment, as pruning allows."""

import logging
import threading
import time

from gatewayd.audit.events import Prune
from gatewayd.audit.tools.prune import prune
from gatewayd.display import timestamp
from gatewayd.errors import SetupError
from gatewayd.instance import Instance

log = logging.getLogger("gatewayd")

_LONGEST_PAUSE_SECONDS = 600


class Retention:
    def __init__(self, instance: Instance, keep_seconds: int) -> None:
        self._instance = instance
        self._keep_seconds = keep_seconds

    def start(self) -> None:
        threading.Thread(target=self._run, name="gatewayd-retention", daemon=True).start()

    def prune(self) -> list[Prune]:
        """Returns the events to record."""
        before, events = timestamp(time.time_ns() - self._keep_seconds * 10**9), []
        try:
            for done in prune(self._instance.state_dir, before, [self._instance.audit.signer], verify_all=False):
                if done.problem:
                    log.error("prune_failed", extra={"log": done.log, "cause": done.problem})
                if done.records:
                    log.info("pruned", extra={"log": done.log, "records": done.records})
                    events.append(Prune("prune", done.log, done.records, before))
        except (SetupError, OSError) as error:
            log.error("prune_failed", extra={"cause": str(error)})
        return events

    def _run(self) -> None:
        while True:
            self._instance.note(self.prune())
            time.sleep(min(self._keep_seconds, _LONGEST_PAUSE_SECONDS))

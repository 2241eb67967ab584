"""Group commit: requests that arrive during one flush share the next (promise 3)."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gatewayd.audit.durable import create_file, make_folder
from gatewayd.audit.log import Log, Unusable
from gatewayd.audit.notes import KEY_FILE, Signer
from gatewayd.audit.segment import encode_fields
from gatewayd.errors import Reason, Refused, SetupError
from gatewayd.model.events import Access, Event, Receipt

Record = Mapping[str, object]

log = logging.getLogger("gatewayd")


class _Entry:
    __slots__ = ("done", "place", "records")

    def __init__(self, records: list[bytes]) -> None:
        self.records = records
        self.done = False
        self.place: Receipt | None = None


class AuditWriter:
    def __init__(self, state_dir: Path, signing_key: Path | None) -> None:
        self.on_flush: Callable[[float], None] | None = None
        self._audit = state_dir / "audit"
        try:
            if state_dir.is_file():
                raise SetupError(f"the state directory {state_dir} is a file")
            make_folder(state_dir)
            if state_dir.stat().st_mode & 0o1000:
                raise SetupError(f"{state_dir} is a shared folder; give the state a folder of its own")
            if state_dir.stat().st_mode & 0o077:
                state_dir.chmod(0o700)
            self._signer = Signer.load(signing_key or state_dir / KEY_FILE, create=signing_key is None)
            self._log: Log | None = Log.take(self._audit, self._signer)
        except OSError as error:
            raise SetupError(f"cannot use the state directory {state_dir}: {error.strerror}") from None
        self._process = os.getpid()
        self._waiting: list[_Entry] = []
        self._lock = threading.Lock()
        self._closed = False
        self._outage: dict[str, int] | None = None
        self._floods: Counter[Access] = Counter()
        self._floods_lock = threading.Lock()

    @property
    def healthy(self) -> bool:
        return self._outage is None

    def checkpoint(self) -> str | None:
        return current.checkpoint() if (current := self._log) else None

    def archive(self, digest: str, policy: bytes) -> None:
        """Keep a policy's text under the digest that records cite."""
        try:
            make_folder(self._audit / "policies")
            if not (path := self._audit / "policies" / f"{digest}.yaml").exists():
                create_file(path, policy)
        except OSError as error:
            raise SetupError(f"cannot archive the policy in {self._audit}: {error.strerror}") from None

    def append(self, events: Sequence[Event | Record]) -> Receipt:
        """Returns once the events are all signed and on disk. Raises `Refused`."""
        if os.getpid() != self._process:
            raise Refused(Reason.AUDIT_UNAVAILABLE, "A Gateway cannot be used across a fork. Open one in the child.")
        entry = _Entry([encode_fields(event) for event in events])
        self._waiting.append(entry)
        with self._lock:
            if not entry.done:
                self._flush()
        if entry.place is None:
            cause = "The gateway is closed" if self._closed else "The audit log cannot be written"
            raise Refused(Reason.AUDIT_UNAVAILABLE, f"{cause}, so nothing is served. Try later, or tell the operator.")
        return entry.place

    def fold(self, **alike: Any) -> bool:
        return self.folds(Access(outcome="refused", **alike))

    def folds(self, refusal: Access) -> bool:
        """Whether a refusal is only counted, as part of a flood. The first of its kind since a `tick` is not."""
        key = replace(refusal, peer=None, token_fingerprint=None)
        with self._floods_lock:
            self._floods[key] += 1
            return self._floods[key] > 1

    def tick(self) -> None:
        """Record the floods, and try a failed log again. Call it a few times a second."""
        with self._floods_lock:
            floods, self._floods = self._floods, Counter()
        floods.subtract(floods.keys())
        try:
            if floods.total() or not self.healthy:
                self.append([replace(key, count=n) for key, n in floods.items() if n])
        except Refused:
            with self._floods_lock:
                self._floods.update({key: n + (key not in self._floods) for key, n in floods.items() if n})

    def close(self) -> None:
        with self._lock:
            if self._log and not self._closed:
                self._log.close()
            self._closed = True

    def _flush(self) -> None:
        batch = self._waiting[:]
        del self._waiting[: len(batch)]
        try:
            if not self._closed:
                self._commit(batch)
        except (OSError, Unusable) as error:
            if self._outage is None:
                log.error("audit_unavailable", extra={"cause": str(error)})
                self._outage = {"requests_refused": 0}
            self._outage["requests_refused"] += sum(bool(entry.records) for entry in batch)
            if isinstance(error, Unusable) and self._log:
                self._log.close()
                self._log = None
        finally:
            for entry in batch:
                entry.done = True

    def _commit(self, batch: list[_Entry]) -> None:
        current = self._log = self._log or Log.take(self._audit, self._signer)
        events: list[Record] = [{"operation": "recover", "tail": tail} for tail in current.tails]
        if self._outage is not None:
            # Records from here to this one were written, but their flush failed and their requests were refused.
            unanswered = current.head.size if current.head else 0
            events.append({"operation": "resume", **self._outage, "unanswered_from": unanswered})
        started = time.perf_counter()
        seq = current.commit([*map(encode_fields, events), *(record for entry in batch for record in entry.records)])
        if self.on_flush:
            self.on_flush(time.perf_counter() - started)
        if events:
            log.warning("audit_recovered", extra={"cause": "; ".join(map(str, events))})
            current.tails, self._outage = [], None
        seq += len(events)
        for entry in batch:
            entry.place = Receipt(current.id, seq)
            seq += len(entry.records)

"""Group commit: requests that arrive during one flush share the next (promise 3).

An append gets its receipt only when all its records are on disk, under consecutive numbers. A batch is never
empty, and ends at `BATCH_BYTES`. The queue holds no more than `QUEUED_BYTES` of any append.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from gatewayd.audit.durable import create_file, make_folder
from gatewayd.audit.events import Resume
from gatewayd.audit.floods import Floods
from gatewayd.audit.hand_overs import is_retired
from gatewayd.audit.log import Log, Unusable
from gatewayd.audit.notes import KEY_FILE, Signer
from gatewayd.audit.segment import encode_fields
from gatewayd.audit.sharing import keep_private
from gatewayd.audit.space import Space
from gatewayd.errors import Reason, Refused, SetupError
from gatewayd.limits import KIB, MIB
from gatewayd.model.events import Access, Event, Receipt

BATCH_BYTES = 1 * MIB
QUEUED_BYTES = 128 * KIB
_FRAME_BYTES = 300
"""About what a record takes beyond its own fields, with a head to itself."""
_ALREADY_DONE = ("write", "move", "remove")
"""Refusing the record of one of these would stop nothing, so they may use the disk's reserve."""

log = logging.getLogger("gatewayd")


class _Append:
    __slots__ = ("count", "done", "receipt", "records", "size")

    def __init__(self, events: Sequence[Event]) -> None:
        records, size = [], 0
        for event in events:
            size += len(record := encode_fields(event))
            if size <= QUEUED_BYTES:
                records.append(record)
        # A large one is encoded again as it is written, which costs less than holding it.
        self.records: Iterable[bytes] = records if size <= QUEUED_BYTES else map(encode_fields, events)
        self.size, self.count = size, len(events)
        self.done = False
        self.receipt: Receipt | None = None


class AuditWriter:
    def __init__(self, state_dir: Path, signing_key: Path | None) -> None:
        self.on_flush: Callable[[float], None] | None = None
        self._audit = state_dir / "audit"
        self._key_file = signing_key or state_dir / KEY_FILE
        try:
            if state_dir.is_file():
                raise SetupError(f"the state directory {state_dir} is a file")
            make_folder(state_dir)
            keep_private(state_dir)
            self.signer = Signer.load(self._key_file, create=signing_key is None)
            self._log: Log | None = None
            self._answered = self._current_log().size
        except OSError as error:
            raise SetupError(f"cannot use the state directory {state_dir}: {error.strerror}") from None
        self.space = Space(state_dir)
        self._floods = Floods()
        self._process = os.getpid()
        self._waiting: list[_Append] = []
        self._flushing = threading.Lock()
        self._large_turn = threading.Lock()
        self._closed = False
        self._refused_in_outage: int | None = None

    @property
    def healthy(self) -> bool:
        return self._refused_in_outage is None and not self.space.exhausted

    def checkpoint(self) -> str | None:
        return current.checkpoint() if (current := self._log) else None

    def archive(self, digest: str, content: bytes) -> None:
        """Keep a policy's text under the digest that records cite."""
        try:
            make_folder(self._audit / "policies", shared=True)
            if not (path := self._audit / "policies" / f"{digest}.yaml").exists():
                create_file(path, content, shared=True)
        except OSError as error:
            raise SetupError(f"cannot archive the policy in {self._audit}: {error.strerror}") from None

    def append(self, events: Sequence[Event]) -> Receipt:
        """Returns once the events are all signed and on disk. Raises `Refused`."""
        if os.getpid() != self._process:
            raise Refused(Reason.AUDIT_UNAVAILABLE, "A Gateway cannot be used across a fork. Open one in the child.")
        entry = _Append(events)
        if events and isinstance(first := events[0], Access) and first.operation not in _ALREADY_DONE:
            self._make_room(first, entry)
        if entry.size <= QUEUED_BYTES:
            return self._write(entry)
        with self._large_turn:  # One at a time, so that small appends get in between.
            return self._write(entry)

    def folds(self, refusal: Access) -> bool:
        """Whether a refusal is only counted, as part of a flood. The first of its kind since a `tick` is not."""
        return self._floods.folds(refusal)

    def tick(self) -> None:
        """Record the floods, try a failed log again, and follow a rotation. Call it a few times a second."""
        self.space.refresh()
        self._follow_rotation()
        entry = _Append(floods := self._floods.drain())
        if floods and not self.space.admits(None, entry.size + _FRAME_BYTES):
            self._floods.add(floods)
            entry, floods = _Append(()), []
        try:
            self._write(entry)
        except Refused:
            self._floods.add(floods)

    def close(self) -> None:
        with suppress(Refused):
            self._write(_Append(self._floods.drain()))
        with self._flushing:
            if self._log and not self._closed:
                self._log.close()
            self._closed = True

    def _make_room(self, request: Access, entry: _Append) -> None:
        if not self.space.admits(request.caller, entry.size + entry.count * _FRAME_BYTES):
            reason = Reason.AUDIT_UNAVAILABLE
            self._floods.add([Access(request.operation, "refused", request.caller, reason=reason.value, rule="disk")])
            raise Refused(reason, "The audit log's disk is too full for this caller. Slow down, or tell the operator.")

    def _follow_rotation(self) -> None:
        if is_retired(self._audit, self.signer.verifier):
            # Until the key's file holds a successor, the old key goes on.
            with suppress(SetupError, Unusable, OSError), self._flushing:
                signer = Signer.load(self._key_file, create=False)
                if self._log and signer.verifier.text != self.signer.verifier.text:
                    self._log.change_key(signer)
                    self.signer = signer

    def _write(self, entry: _Append) -> Receipt:
        self._waiting.append(entry)
        with self._flushing:
            if not entry.done:
                self._flush()
        if entry.receipt is None:
            cause = "The gateway is closed" if self._closed else "The audit log cannot be written"
            raise Refused(Reason.AUDIT_UNAVAILABLE, f"{cause}, so nothing is served. Try later, or tell the operator.")
        return entry.receipt

    def _flush(self) -> None:
        group = self._waiting[:]
        del self._waiting[: len(group)]
        try:
            if not self._closed and os.getpid() == self._process:
                self._commit(group)
        except (OSError, Unusable) as error:
            if self._refused_in_outage is None:
                log.error("audit_unavailable", extra={"cause": str(error)})
            self._refused_in_outage = (self._refused_in_outage or 0) + sum(entry.count > 0 for entry in group)
            if isinstance(error, Unusable) and self._log:
                self._log.close()
                self._log = None
        finally:
            for entry in group:
                entry.done = True

    def _current_log(self) -> Log:
        if not self._log:
            self._log = Log.take(self._audit, self.signer)
            self._answered = self._log.size
        return self._log

    def _commit(self, group: Sequence[_Append]) -> None:
        current = self._current_log()
        current.commit_news()
        if self._refused_in_outage is not None:
            current.commit([encode_fields(Resume("resume", self._refused_in_outage, self._answered))])
            log.warning("audit_recovered", extra={"requests_refused": self._refused_in_outage})
            self._refused_in_outage = None
        seq = self._answered = current.size
        started = time.perf_counter()
        batch, size = [], 0
        for entry in group:
            for record in entry.records:
                batch.append(record)
                if (size := size + len(record)) >= BATCH_BYTES:
                    current.commit(batch)
                    batch, size = [], 0
        if batch:
            current.commit(batch)
        if self.on_flush and current.size > seq:
            self.on_flush(time.perf_counter() - started)
        self._answered = current.size
        for entry in group:
            entry.receipt = Receipt(current.id, seq)
            seq += entry.count

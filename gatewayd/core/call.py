"""One call on its way through the pipeline: who makes it, and what its audit records will say."""

from collections.abc import Sequence
from typing import Any

from gatewayd import limits
from gatewayd.core.shares import Share
from gatewayd.deadline import Deadline
from gatewayd.errors import Refused, invalid
from gatewayd.policy.callers import Caller
from gatewayd.text.document import Document

Record = dict[str, Any]

_RANGES = 64
_ASKED = frozenset(("operation", "caller", "auth", "session", "call_id", "policy", "path", "pattern", "glob"))
_FOUND = frozenset(("resolved_path", "host", "device", "inode"))


class Call:
    """`record` is the record being filled in. It says "granted" until something is refused."""

    __slots__ = (
        "_base", "_named", "caller", "deadline", "library", "policy", "record", "records", "seen", "session", "share",
    )  # fmt: skip

    def __init__(self, operation: str, caller: Caller, share: Share, deadline: Deadline) -> None:
        self.caller = caller
        self.policy = caller.policy
        self.share = share
        self.library = share.library
        self.deadline = deadline
        self.session = ""
        self.seen: list[tuple[str, str]] = []
        """Paths and their digests, which become observations once the call is on record."""
        self.records: list[Record] = []
        self._named: list[tuple[Any, int]] = []
        self._base: Record = {
            "operation": operation,
            "outcome": "granted",
            "caller": caller.name,
            "auth": caller.auth,
            "policy": caller.policy.cited,
        }

    def begin(self, request: Any) -> None:
        self.session = request.session
        if self.session:
            self._base["session"] = self.session[: limits.ID_CHARS]
        self.next_record()
        self.set_id(request.call_id)
        self._base = self.record.copy()
        if len(self.session) > limits.ID_CHARS:
            raise invalid(f"The session is longer than {limits.ID_CHARS} characters.")

    def set_id(self, call_id: str) -> None:
        if call_id:
            self.record["call_id"] = call_id[: limits.ID_CHARS]
            if len(call_id) > limits.ID_CHARS:
                raise invalid(f"The call_id is longer than {limits.ID_CHARS} characters.")

    def next_record(self) -> Record:
        self.record = self._base.copy()
        self.records.append(self.record)
        return self.record

    def note_text(self, field: str, text: str) -> None:
        """Put the caller's own words on record, without any credential among them."""
        if text:
            masked = self.library.scanner.mask_text(text[: 2 * limits.PATH_BYTES])
            self.record[field] = masked[: limits.PATH_BYTES]

    def names_record(self, reply: Any) -> Any:
        """Have `stamp` give this reply or refusal the number of the current record."""
        if "inode" not in self.record or ".." in (path := self.record["path"]) or "%" in path:
            # No file vouches for this text, so it could be anything, a pasted credential included.
            for field in ("path", "resolved_path"):
                self.note_text(field, self.record.get(field, ""))
        self._named.append((reply, len(self.records) - 1))
        return reply

    def refuse(self, refusal: Refused) -> Refused:
        """Make the current record a refusal's."""
        record = self.record
        for field in record.keys() - _ASKED - _FOUND:
            del record[field]
        record.update(outcome="refused", reason=refusal.reason.value)
        if refusal.rule:
            record["rule"] = refusal.rule
        return refusal

    def refuse_all(self, refusal: Refused) -> Refused:
        """The whole call is refused, so nothing that it read was released or seen."""
        del self.records[1:]
        self.record = self.records[0]
        self._named.clear()
        self.seen = [(path, digest) for path, digest in self.seen if not digest]
        self.names_record(self.refuse(refusal))
        return refusal

    def stamp(self, log: str, first: int) -> None:
        for reply, number in self._named:
            reply.log, reply.audit_seq = log, first + number

    def observe(self) -> None:
        if self.seen and self.session:
            self.share.observations.put(self.session, self.seen)


def released(document: Document, ranges: Sequence[Sequence[int]], size: int) -> Record:
    """The fields of a record that say what left the gateway."""
    fields: Record = {"lines": sum([last - first + 1 for first, last in ranges]), "ranges": ranges, "bytes": size}
    if len(ranges) > _RANGES:
        fields["ranges"] = [*ranges[: _RANGES - 1], (ranges[_RANGES - 1][0], ranges[-1][1])]
    if digest := document.digest:
        fields["sha256"] = digest
    elif document.credentials:
        fields["masked"] = sorted(document.credentials)[:_RANGES]
    return fields

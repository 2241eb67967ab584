"""What the methods return. `log` and `audit_seq` name the audit record; `render()` is the text for a model."""

from typing import Literal, Self

from msgspec import Struct

from gatewayd.v1 import gateway_pb2 as pb

_TRUNCATIONS = {n: name.removeprefix("TRUNCATION_").lower() if n else None for name, n in pb.Truncation.items()}
_STATES = {n: name.removeprefix("STATE_").lower() for name, n in pb.VerifyResponse.State.items()}


def _with_notices(text: str, notices: list[str]) -> str:
    return text + "".join(f"# {notice}\n" for notice in notices)


class ReadResult(Struct, frozen=True):
    text: str
    path: str
    sha256: str | None
    """Of the whole file. None if the file is over its cap or holds a credential."""
    mtime: str
    size: int
    total_lines: int
    encoding: str
    line_ending: str
    truncated: bool
    truncation: str | None
    """Why: "output_cap", "file_cap" or "match_limit"."""
    next_line: int | None
    next_column: int | None
    matches: list[int]
    masked: int
    observed: bool
    notices: list[str]
    log: str
    audit_seq: int

    @classmethod
    def of(cls, m: pb.ReadResponse) -> Self:
        truncation = _TRUNCATIONS[m.truncation]
        return cls(
            m.text, m.path, m.sha256 or None, m.mtime, m.size, m.total_lines, m.encoding, m.line_ending,
            truncation is not None, truncation, m.next_line or None, m.next_column or None, m.matches[:], m.masked,
            m.observed, m.notices[:], m.log, m.audit_seq,
        )  # fmt: skip

    def render(self) -> str:
        digest = f" sha256={self.sha256}" if self.sha256 else ""
        return _with_notices(f"# mtime={self.mtime}{digest}\n{self.text}", self.notices)


class Requirement(Struct, frozen=True):
    capability: str
    path: str
    grant: str


class Prepared(Struct, frozen=True):
    requirement: Requirement
    ticket: str
    expires: str
    log: str
    audit_seq: int

    @classmethod
    def of(cls, m: pb.PrepareResponse) -> Self:
        needs = m.requirement
        return cls(Requirement(needs.capability, needs.path, needs.grant), m.ticket, m.expires, m.log, m.audit_seq)


class CheckResult(Struct, frozen=True):
    allowed: bool
    rule: str
    path: str | None
    """Resolved, if allowed."""
    reason: str | None
    message: str | None
    log: str
    audit_seq: int

    @classmethod
    def of(cls, m: pb.CheckResponse) -> Self:
        why = m.refusal
        return cls(m.allowed, m.rule, m.path or None, why.reason or None, why.message or None, m.log, m.audit_seq)

    def render(self) -> str:
        return f"allowed: {self.path} ({self.rule})\n" if self.allowed else f"{self.reason}: {self.message}\n"


class Entry(Struct, frozen=True, gc=False):
    path: str
    kind: str
    """One of "file", "directory", "symlink" and "other"."""
    size: int
    mtime: str


class ListResult(Struct, frozen=True):
    entries: list[Entry]
    truncated: bool
    truncation: str | None
    notices: list[str]
    log: str
    audit_seq: int

    @classmethod
    def of(cls, m: pb.ListResponse) -> Self:
        entries = [Entry(entry.path, entry.kind, entry.size, entry.mtime) for entry in m.entries]
        return cls(entries, bool(m.truncation), _TRUNCATIONS[m.truncation], m.notices[:], m.log, m.audit_seq)

    def render(self) -> str:
        rows = [f"{entry.path}/\n" if entry.kind == "directory" else f"{entry.path}\n" for entry in self.entries]
        return _with_notices("".join(rows) or "# No entries.\n", self.notices)


class Match(Struct, frozen=True, gc=False):
    path: str
    line: int
    text: str


class GrepResult(Struct, frozen=True):
    matches: list[Match]
    truncated: bool
    truncation: str | None
    notices: list[str]
    log: str
    audit_seq: int

    @classmethod
    def of(cls, m: pb.GrepResponse) -> Self:
        matches = [Match(match.path, match.line, match.text) for match in m.matches]
        return cls(matches, bool(m.truncation), _TRUNCATIONS[m.truncation], m.notices[:], m.log, m.audit_seq)

    def render(self) -> str:
        rows = [f"{match.path}:{match.line}:{match.text}\n" for match in self.matches]
        return _with_notices("".join(rows) or "# No line matches.\n", self.notices)


class VerifyResult(Struct, frozen=True):
    state: Literal["fresh", "stale", "unobserved", "absent"]
    observed: bool
    """Whether the session's own observation is current."""
    path: str
    log: str
    audit_seq: int

    @classmethod
    def of(cls, m: pb.VerifyResponse) -> Self:
        return cls(_STATES[m.state], m.observed, m.path, m.log, m.audit_seq)  # type: ignore[arg-type]

    def render(self) -> str:
        return f"{self.state}: {self.path}\n"

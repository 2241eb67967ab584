"""What the methods return. `log` and `audit_seq` name the audit record; `render()` is the text for a model."""

from collections.abc import Iterator
from typing import Literal, Self

from msgspec import Struct

State = Literal["fresh", "stale", "unobserved", "absent"]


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

    def render(self) -> str:
        digest = f" sha256={self.sha256}" if self.sha256 else ""
        return _with_notices(f"# mtime={self.mtime}{digest}\n{self.text}", self.notices)


class Image(Struct, frozen=True):
    data: bytes
    media_type: str
    path: str
    sha256: str
    mtime: str
    log: str
    audit_seq: int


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


class CheckResult(Struct, frozen=True):
    allowed: bool
    rule: str
    path: str | None
    """Resolved, if allowed."""
    reason: str | None
    message: str | None
    log: str
    audit_seq: int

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
    next_after: str | None
    """Pass it as `after` to go on."""
    notices: list[str]
    log: str
    audit_seq: int

    def render(self) -> str:
        rows = [f"{entry.path}/\n" if entry.kind == "directory" else f"{entry.path}\n" for entry in self.entries]
        return _with_notices("".join(rows) or "# No entries.\n", self.notices)


class Match(Struct, frozen=True, gc=False):
    path: str
    line: int
    text: str


class GrepResult(Struct, frozen=True):
    matches: list[Match]
    context: list[Match]
    """The lines around them."""
    files: list[str]
    truncated: bool
    truncation: str | None
    next_after: str | None
    """Pass it as `after` to go on."""
    unfinished: list[str]
    """PATH:LINE for each file that was cut short to leave room for others, and that `next_after` is already past."""
    notices: list[str]
    log: str
    audit_seq: int

    def render(self) -> str:
        if self.context:
            rows = list(self._in_groups())
        else:
            rows = [f"{match.path}:{match.line}:{match.text}\n" for match in self.matches]
        text = "".join(rows) or "".join(f"{path}\n" for path in self.files)
        return _with_notices(text or "# No line matches.\n", self.notices)

    def _in_groups(self) -> Iterator[str]:
        """As grep shows them: `-` marks a line of context, and `--` a gap."""
        order = {path: number for number, path in enumerate(self.files)}
        marked = [(each, ":") for each in self.matches] + [(each, "-") for each in self.context]
        follows = None
        for row, mark in sorted(marked, key=lambda pair: (order[pair[0].path], pair[0].line)):
            if follows and follows != (row.path, row.line):
                yield "--\n"
            yield f"{row.path}{mark}{row.line}{mark}{row.text}\n"
            follows = row.path, row.line + 1


class VerifyResult(Struct, frozen=True):
    state: State
    observed: bool
    """Whether the session has been shown every line of this version."""
    path: str
    log: str
    audit_seq: int

    def render(self) -> str:
        return f"{self.state}: {self.path}\n"


class Forgotten(int):
    """How many observations were dropped."""

    log: str
    audit_seq: int

    def __new__(cls, count: int, log: str = "", audit_seq: int = 0) -> Self:
        self = super().__new__(cls, count)
        self.log, self.audit_seq = log, audit_seq
        return self


class Edit(Struct, frozen=True):
    """Replace the bytes from `start` up to `end` by `replacement`, if the file still has this `mtime` and `size`."""

    path: str
    start: int
    end: int
    replacement: bytes
    """The new text, in the file's encoding and with its line endings."""
    mtime: str
    size: int
    masked: bool
    """Whether the file holds a credential. Such a file has no digest, so it is never `fresh`."""
    log: str
    audit_seq: int

"""What can go wrong, split by who must act: the caller (`Refused`) or the operator (`SetupError`)."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    INVALID_ARGUMENT = "invalid_argument"
    NOT_FOUND = "not_found"
    DENIED = "denied"
    OUTSIDE_WORKSPACE = "outside_workspace"
    SYMLINK = "symlink"
    HARD_LINK = "hard_link"
    NOT_REGULAR = "not_regular"
    BINARY = "binary"
    CHANGED = "changed"
    REPLY_FULL = "reply_full"
    UNAUTHENTICATED = "unauthenticated"
    RATE_LIMITED = "rate_limited"
    DEADLINE_EXCEEDED = "deadline_exceeded"
    AUDIT_UNAVAILABLE = "audit_unavailable"
    INTERNAL = "internal"
    UNAVAILABLE = "unavailable"


class Refused(Exception):
    """A request was refused. `reason` is stable; `message` says what to do next."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        rule: str | None = None,
        retry_after: float | None = None,
        log: str | None = None,
        audit_seq: int | None = None,
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.rule = rule
        self.retry_after = retry_after
        self.log = log
        self.audit_seq = audit_seq

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


def invalid(message: str) -> Refused:
    return Refused(Reason.INVALID_ARGUMENT, message)


class Changed(Exception):
    """A file or its place changed during a read, which may be tried again."""


class SetupError(Exception):
    """Something that the operator supplied cannot be used."""


class UsageError(SetupError):
    """Flags that cannot go together, or be used as they are."""


class Problem(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class PolicyError(SetupError):
    """A policy cannot be used. `problems` has every cause, sorted by line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))

"""The plug-in interface. A guard runs after the YAML rules and can only narrow what they allow."""

from dataclasses import dataclass
from typing import Protocol, Self


@dataclass(frozen=True, slots=True)
class GuardRequest:
    caller: str
    session: str
    path: str
    """As typed, made absolute. A workspace path starts with the workspace's real path."""
    resolved_path: str
    """With linked folders followed. The file need not exist."""
    host: bool
    """Whether the file lies outside the workspace."""


@dataclass(frozen=True, slots=True)
class Decision:
    allowed: bool
    message: str = ""
    max_file_bytes: int | None = None

    @classmethod
    def allow(cls, max_file_bytes: int | None = None) -> Self:
        """No objection. With `max_file_bytes`, only that much of the file is served."""
        return cls(True, max_file_bytes=max_file_bytes)

    @classmethod
    def deny(cls, message: str) -> Self:
        """Refuse. The agent sees `message`."""
        return cls(False, message)


class ReadGuard(Protocol):
    def check(self, request: GuardRequest) -> Decision:
        """Judge one path. Called from many threads; an exception denies."""
        ...

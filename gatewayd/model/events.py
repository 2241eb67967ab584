"""What the audit log records. docs/audit-format.md explains each field; one that is None is left out."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct


class Receipt(NamedTuple):
    """Proof that events are signed and on disk: their log, and the number of the first. Only the writer makes one."""

    log: str
    seq: int


class CitedPolicy(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    digest: str
    baselines: tuple[str, ...] = ()
    """The digests of the layers beneath it."""


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    operation: str


class Attributed(Event, frozen=True):
    """An event that somebody caused."""

    outcome: str | None = None
    caller: str | None = None
    auth: str | None = None
    policy: CitedPolicy | None = None
    session: str | None = None
    user: str | None = None
    client: str | None = None
    on_behalf_of: str | None = None
    """The caller's own claim."""
    via: str | None = None


class Access(Attributed, frozen=True):
    """A request, or one file of it: granted or refused."""

    call_id: str | None = None
    path: str | None = None
    pattern: str | None = None
    glob: str | None = None
    resolved_path: str | None = None
    host: bool | None = None
    device: int | None = None
    inode: int | None = None
    rule: str | None = None
    reason: str | None = None
    lines: int | None = None
    ranges: Sequence[Sequence[int]] | None = None
    bytes: int | None = None
    sha256: str | None = None
    keyed_digest: str | None = None
    """In place of a withheld `sha256`. Only the state's owner can recompute it."""
    masked: Sequence[str] | None = None
    unmasked: Sequence[str] | None = None
    """The rules that found a credential in a file that was served as it is."""
    entries: int | None = None
    matches: int | None = None
    state: str | None = None
    to: str | None = None
    """Where a `move` went."""
    count: int | None = None
    listener: str | None = None
    peer: str | None = None
    token_fingerprint: str | None = None


class Run(Attributed, frozen=True):
    """The operation `run` starts a sandbox or a mount, and `exit` ends it."""

    workspace: str | None = None
    command: Sequence[str] | None = None
    network: bool | None = None
    read_only: bool | None = None
    history: Sequence[str] | None = None
    """The tips of the commits that the sandbox was given."""
    status: int | None = None


class Start(Event, frozen=True):
    version: str
    hostname: str
    pid: int
    policies: Sequence[CitedPolicy]


class Reload(Event, frozen=True):
    result: str
    policy: CitedPolicy | None = None
    problems: Sequence[str] | None = None

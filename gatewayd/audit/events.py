"""What the log records about itself. The gateway's events are in model/events.py."""

from msgspec import Struct

from gatewayd.model.events import Event


class Tail(Struct, frozen=True):
    """A file that holds what a crash left after the last signature."""

    file: str
    bytes: int
    sha256: str


class Recover(Event, frozen=True):
    tail: Tail


class Resume(Event, frozen=True):
    requests_refused: int
    unanswered_from: int
    """Records from this number up to the event were written, but their requests were refused."""


class RotateKey(Event, frozen=True):
    old_key: str
    new_key: str


class Prune(Event, frozen=True):
    pruned_log: str
    records: int
    before: str

"""What we know of a private repository, kept where no sandbox can reach it. It holds ids and names, never a value.

It is a database so that memory does not grow with the history, and so that a kill leaves it whole.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gatewayd.history.repository import Head

_SCHEMA = """
PRAGMA temp_store = MEMORY;
BEGIN;
CREATE TABLE IF NOT EXISTS session (only PRIMARY KEY, record);
-- Real commits that must not reach a branch unseen, and why. This table outlives a rebuild.
CREATE TABLE IF NOT EXISTS objections (real PRIMARY KEY, reason) WITHOUT ROWID;
-- Commits and tags: the copy that was given of a real one, and the real one behind any private one.
CREATE TABLE IF NOT EXISTS copies (real PRIMARY KEY, private) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS origins (private PRIMARY KEY, real) WITHOUT ROWID;
-- How a blob is shown at paths with this scan key. A refused one has no private id.
CREATE TABLE IF NOT EXISTS blobs (real, key, private, size, PRIMARY KEY (real, key)) WITHOUT ROWID;
-- The versions of each path that have masked values, oldest first.
CREATE TABLE IF NOT EXISTS masked (path, real, UNIQUE (path, real));
-- Blobs that were at a denied path, and the tips whose history was searched for them.
CREATE TABLE IF NOT EXISTS once_denied (real PRIMARY KEY, allowed DEFAULT 0) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS searched (real PRIMARY KEY) WITHOUT ROWID;
-- Work in progress, empty between transactions.
CREATE TABLE IF NOT EXISTS changes (step, path, mode, real, key, cap);
CREATE INDEX IF NOT EXISTS changes_by_step ON changes (step);
CREATE TABLE IF NOT EXISTS wanted (real, key, path, cap, size, UNIQUE (real, key));
COMMIT;
"""


class Copy(msgspec.Struct):
    """The real repository at one moment, and what stands for it in the private one."""

    stamp: bytes
    """Changes with any ref, and whenever the index is written."""
    real_head: Head
    real_refs: dict[bytes, bytes]
    real_index: bytes
    """A digest, as is `index`."""
    head: Head
    refs: dict[bytes, bytes]
    index: bytes
    omitted: list[bytes]
    """Tracked files that the view lists and the private index does not."""

    @property
    def real(self) -> object:
        return self.real_head, self.real_refs, self.real_index


class Session(msgspec.Struct):
    fingerprint: str = ""
    """Of all that the private objects depend on. Empty while they are not to be relied on."""
    given: bool = False
    """The private repository is of our making."""
    copy: Copy | None = None
    packs: list[bytes] = []
    own_refs: dict[bytes, bytes] = {}
    """Refs that only the private repository has. Their commits are home."""
    stashes: list[tuple[bytes, bytes]] = []
    """Private and real, oldest first."""
    away: bool = False
    """A sandbox has had the repository, and its work has yet to come home."""
    index_intact: bool = False
    """The sandbox left its index with the entries that it was given."""
    mid_operation: bool = False
    """The sandbox left a merge or a rebase unfinished."""


class Ledger:
    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, check_same_thread=False)
        self.db.executescript(_SCHEMA)
        record = self._one("SELECT record FROM session")
        self.session = msgspec.msgpack.decode(record, type=Session) if record else Session()

    def save(self) -> None:
        """Make the session, and every change to a table, durable together."""
        self.db.execute("REPLACE INTO session VALUES (1, ?)", [msgspec.msgpack.encode(self.session)])
        self.db.commit()

    def forget_objects(self) -> None:
        for table in ("copies", "origins", "blobs", "masked", "once_denied", "searched"):
            self.db.execute(f"DELETE FROM {table}")

    def copy_of(self, real: bytes) -> bytes | None:
        return self._one("SELECT private FROM copies WHERE real = ?", real)

    def origin_of(self, private: bytes) -> bytes | None:
        return self._one("SELECT real FROM origins WHERE private = ?", private)

    def known_private(self) -> Iterator[bytes]:
        return (private for (private,) in self.db.execute("SELECT private FROM origins"))

    def note_copy(self, real: bytes, private: bytes) -> None:
        self.db.execute("REPLACE INTO copies VALUES (?, ?)", [real, private])
        self.note_origin(private, real)

    def note_origin(self, private: bytes, real: bytes) -> None:
        self.db.execute("REPLACE INTO origins VALUES (?, ?)", [private, real])

    def objection_to(self, real: bytes) -> str | None:
        reason = self._one("SELECT reason FROM objections WHERE real = ?", real)
        return reason.decode() if reason else None

    def note_objection(self, real: bytes, reason: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO objections VALUES (?, ?)", [real, reason.encode()])

    def masked_versions(self, path: bytes) -> list[bytes]:
        """Newest first."""
        return [real for (real,) in self.db.execute("SELECT real FROM masked WHERE path = ? ORDER BY -rowid", [path])]

    def _one(self, query: str, *parameters: bytes) -> bytes | None:
        rows = self.db.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

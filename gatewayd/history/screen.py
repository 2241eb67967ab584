"""Which blobs a sandbox may have, and in what form. No other code copies a real blob to the mirror."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from gatewayd.history.folder import UntrustedFolder
from gatewayd.history.git import Git, HistoryError, borrowing
from gatewayd.history.index import IndexEntry
from gatewayd.history.ledger import Ledger
from gatewayd.history.plumbing import ABSENT, SUBMODULE, Change, Entry, Writer, diff_options, lines, read_object
from gatewayd.history.repository import Repository
from gatewayd.history.rules import Rules, hidden
from gatewayd.limits import MIB

MAX_BLOB_BYTES = 64 * MIB
"""A larger file is left out of history."""

Progress = Callable[[int, int], None]
"""Takes the bytes that have been scanned, and their total."""

_BATCH_BYTES = MIB // 2
_PENDING_BYTES = 8 * MIB
_THREADS = min(8, len(os.sched_getaffinity(0)))
_WITHHELD = "SELECT real FROM once_denied WHERE NOT allowed"

_Blob = tuple[bytes, str, bytes, bytes]  # Its id, its scan key, a path with that key, and its bytes.


def working_file(repository: Repository, rules: Rules, path: bytes) -> bytes | None:
    """A file's bytes on disk, if it is plainly one that the view serves whole."""
    workspace, name = UntrustedFolder(repository.workspace), os.fsdecode(path)
    if rules.denies(name):
        return None
    try:
        with workspace.open(path) as file:
            status = os.fstat(file.fileno())
            whole = status.st_nlink == 1 and status.st_size <= min(rules.cap(name), MAX_BLOB_BYTES)
            return file.read(status.st_size) if whole else None
    except (OSError, HistoryError):
        return None


class Screen:
    """Call `find_denied`, `propose` each step's changes, `scan`, and then ask for each step's `verdicts`."""

    def __init__(self, repository: Repository, mirror: Git, ledger: Ledger, rules: Rules) -> None:
        self._repository = repository
        self._real = repository.git
        self._mirror = mirror
        self._db = ledger.db
        self._rules = rules
        self.denies = lru_cache(1 << 16)(lambda path: rules.denies(os.fsdecode(path)))
        self._treatment = lru_cache(1 << 16)(self._key_and_cap)

    def find_denied(self, tips: set[bytes], index: Sequence[IndexEntry]) -> bool:
        """Note the blobs that were ever at a denied path. False if that overturns what was given before."""
        db = self._db
        withheld = {real for (real,) in db.execute(_WITHHELD)} & {entry.oid for entry in index}
        denied = (entry.oid for entry in index if self.denies(entry.path))
        for oids in (denied, self._committed_at_denied_paths(tips)):
            db.executemany("INSERT OR IGNORE INTO once_denied (real) VALUES (?)", ([oid] for oid in oids))
        allowed = {self._real.hash(b"blob", b"")}
        suspects = {real for (real,) in db.execute(_WITHHELD)}
        allowed.update(entry.oid for entry in index if entry.oid in suspects and self._is_on_disk(entry))
        db.executemany("UPDATE once_denied SET allowed = 1 WHERE real = ?", ([oid] for oid in allowed))
        given = db.execute(f"SELECT 1 FROM blobs WHERE real IN ({_WITHHELD}) AND private NOT NULL LIMIT 1").fetchall()
        return not given and not withheld & allowed

    def propose(self, step: int, changes: Iterable[tuple[bytes, bytes, bytes]]) -> None:
        """Each change is a path, a mode and an id."""
        rows = ((step, *change, *self._treatment(change[0])) for change in changes if not self.denies(change[0]))
        self._db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)

    def scan(self, writer: Writer, progress: Progress) -> None:
        """Put each proposed blob that may be shown into the mirror: masked, or else as it is."""
        db = self._db
        total, done = self._choose(), 0
        if total is not None:
            for (real, key, _, data), masked in self._masked(self._contents()):
                private = real if masked == data else None if masked is None else writer.blob(masked)
                db.execute("INSERT INTO blobs VALUES (?, ?, ?, ?)", [real, key, private, len(data)])
                progress(done := done + len(data), total)
            # Git keeps a delta only if its base is in the list too, so no other blob comes along.
            clean = db.execute("SELECT real FROM wanted JOIN blobs USING (real, key) WHERE private = real")
            borrowing(self._mirror, self._repository.common_dir / "objects").run(
                "pack-objects", "--quiet", "--non-empty", "--window=0", "--delta-base-offset", "objects/pack/pack",
                stdin=lines(real for (real,) in clean),
            )  # fmt: skip
        db.execute("DELETE FROM wanted")
        db.execute(
            "INSERT OR IGNORE INTO masked SELECT path, real FROM changes CROSS JOIN blobs USING (real, key) "
            "WHERE private != real AND size <= cap ORDER BY changes.rowid"
        )

    def verdicts(self, step: int) -> list[tuple[bytes, Entry | None]]:
        """For each proposed change at a path that is not denied, what the private repository has there."""
        rows = self._db.execute(
            "SELECT path, mode, CASE WHEN mode = ? THEN real WHEN size <= cap THEN private END "
            "FROM changes LEFT JOIN blobs USING (real, key) WHERE step = ? ORDER BY changes.rowid",
            [SUBMODULE, step],
        ).fetchall()
        self._db.execute("DELETE FROM changes WHERE step = ?", [step])
        return [(path, Entry(mode, oid) if oid else None) for path, mode, oid in rows]

    def _key_and_cap(self, path: bytes) -> tuple[str, int]:
        name = os.fsdecode(path)
        return repr(self._rules.scan_key(name)), min(self._rules.cap(name), MAX_BLOB_BYTES)

    def _committed_at_denied_paths(self, tips: set[bytes]) -> Iterator[bytes]:
        searched = {real for (real,) in self._db.execute("SELECT real FROM searched")}
        if tips <= searched:
            return
        prefix = self._repository.prefix
        revisions = [*lines(tips), *lines(searched, b"^")]
        options = ["--stdin", "--root", "-c", "--no-commit-id", *diff_options(), "--", prefix or "."]
        with (
            self._real.stream("rev-list", "--ignore-missing", "--stdin", stdin=revisions) as commits,
            self._real.stream("diff-tree", *options, stdin=commits) as changes,
        ):
            for change in map(Change.parse, changes):
                if change.mode != ABSENT and self.denies(change.path.removeprefix(prefix)):
                    yield change.oid
        self._db.execute("DELETE FROM searched")
        self._db.executemany("INSERT INTO searched VALUES (?)", ([tip] for tip in tips))

    def _is_on_disk(self, entry: IndexEntry) -> bool:
        # Being in the index is not enough: a sandbox gets any old version there by checking out its commit.
        data = working_file(self._repository, self._rules, entry.path)
        versions = [] if data is None else [data, data.replace(b"\r\n", b"\n")]
        return any(self._real.hash(b"blob", version) == entry.oid for version in versions)

    def _choose(self) -> int | None:
        """Fill the table of blobs to scan. Their total size, or None if there are none."""
        db = self._db
        added = db.execute(
            "INSERT INTO wanted SELECT real, key, path, cap, NULL FROM changes LEFT JOIN blobs USING (real, key) "
            f"WHERE blobs.size IS NULL AND mode NOT IN (?, ?) AND real NOT IN ({_WITHHELD}) ORDER BY changes.rowid "
            "ON CONFLICT (real, key) DO UPDATE SET cap = max(cap, excluded.cap)",
            [ABSENT, SUBMODULE],
        )
        if not added.rowcount:
            return None
        # The mirror knows of no remote, so a blob that a partial clone lacks is just missing.
        store = borrowing(self._mirror, self._repository.common_dir / "objects")
        with store.stream("cat-file", "--batch-check", "--buffer", stdin=self._wanted()) as replies:
            sizes = ([int(rest[1]), oid] for oid, *rest in map(bytes.split, replies) if rest[0] == b"blob")
            db.executemany("UPDATE wanted SET size = ? WHERE real = ?", sizes)
        db.execute("DELETE FROM wanted WHERE size IS NULL OR size > cap")
        total: int | None = db.execute("SELECT sum(size) FROM wanted").fetchall()[0][0]
        return total

    def _wanted(self) -> Iterator[bytes]:
        return lines(real for (real,) in self._db.execute("SELECT real FROM wanted ORDER BY rowid"))

    def _contents(self) -> Iterator[tuple[list[_Blob], int]]:
        """In batches, each with its size, since handing one small blob to a thread costs more than scanning it."""
        batch: list[_Blob] = []
        size = 0
        with self._real.stream("cat-file", "--batch", "--buffer", stdin=self._wanted()) as replies:
            for real, key, path in self._db.execute("SELECT real, key, path FROM wanted ORDER BY rowid"):
                data = read_object(replies)[1]
                batch.append((real, key, path, data))
                if (size := size + len(data) + 256) >= _BATCH_BYTES:
                    yield batch, size
                    batch, size = [], 0
        yield batch, size

    def _masked(self, batches: Iterable[tuple[list[_Blob], int]]) -> Iterator[tuple[_Blob, bytes | None]]:
        pending: deque[tuple[Future[list[tuple[_Blob, bytes | None]]], int]] = deque()
        with ThreadPoolExecutor(_THREADS, "gatewayd-history") as pool:
            for batch, size in batches:
                pending.append((pool.submit(list, map(self._hide, batch)), size))
                while sum(size for _, size in pending) > _PENDING_BYTES:
                    yield from pending.popleft()[0].result()
            for future, _ in pending:
                yield from future.result()

    def _hide(self, blob: _Blob) -> tuple[_Blob, bytes | None]:
        *_, path, data = blob
        return blob, hidden(self._rules, data, os.fsdecode(path))

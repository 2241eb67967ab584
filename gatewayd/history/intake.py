"""Taking the sandbox's objects into the mirror, as a server takes a push.

Object files and the index are copied to a quarantine that has our configuration and no link to the real repository.
What enters the mirror from there has had its id computed afresh, has passed git's strict checks, and refers only to
objects that the mirror has. So naming a real object that was left out gains nothing.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from gatewayd.history.folder import UntrustedFolder
from gatewayd.history.git import Git, HistoryError, bare_repository, borrowing, shown
from gatewayd.history.index import IndexEntry, read_index
from gatewayd.history.ledger import Ledger
from gatewayd.history.plumbing import lines
from gatewayd.limits import GIB, MIB

MAX_STORED_BYTES = 2 * GIB
MAX_OBJECT_BYTES = 512 * MIB
MAX_NEW_COMMITS = 10_000
MAX_NEW_TIPS = 1000

_MEMORY_BYTES = 4 * MAX_OBJECT_BYTES
_HEX = re.compile(rb"[0-9a-f]+")
_OUR_NAME = {f"GIT_{role}_{part}": "gatewayd" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class Intake:
    def __init__(self, private: UntrustedFolder, mirror: Git, ledger: Ledger, scratch: Path) -> None:
        self._private = private
        self._ledger = ledger
        self._mirror = mirror.bounded(_MEMORY_BYTES)
        quarantine = bare_repository(scratch / "quarantine", mirror.object_format)
        self._quarantine = borrowing(quarantine, mirror.folder / "objects").bounded(_MEMORY_BYTES)
        self._room = MAX_STORED_BYTES
        self._has_objects = False

    def index(self) -> list[IndexEntry] | None:
        if not self._private.status(b"index"):
            return None
        for name in self._private.names():
            if name == b"index" or name.startswith(b"sharedindex."):
                self._copy(name)
        return read_index(self._quarantine)

    def commit_index(self, entries: Sequence[IndexEntry], parent: bytes | None) -> bytes | None:
        """A commit of what is staged, still to be admitted. None if that is nothing."""
        self._copy_objects()
        git = self._quarantine.using(GIT_INDEX_FILE="staged", **_OUR_NAME)
        staged = (b"%b %b\t%b\0" % (entry.mode, entry.oid, entry.path) for entry in entries if entry.staged)
        git.run("update-index", "-z", "--index-info", stdin=staged)
        tree = git.line("write-tree")
        if tree == (git.line("rev-parse", parent + b"^{tree}") if parent else git.empty_tree):
            return None
        return git.line("commit-tree", "-m", "Staged in the sandbox", *([b"-p", parent] if parent else []), tree)

    def admit(self, tips: Collection[bytes]) -> dict[bytes, str]:
        """Bring commits and tags into the mirror. Returns those that cannot come, each with the reason."""
        if len(tips) > MAX_NEW_TIPS:
            raise HistoryError(f"it has more than {MAX_NEW_TIPS} new refs")
        self._copy_objects()
        try:
            self._transfer(tips)
        except HistoryError as error:
            if len(tips) == 1:
                return dict.fromkeys(tips, str(error))
            ordered = sorted(tips)
            return self.admit(ordered[::2]) | self.admit(ordered[1::2])
        return {}

    def _transfer(self, tips: Collection[bytes]) -> None:
        revisions = [*lines(tips), *lines(self._ledger.known_private(), b"^")]
        options = ["--revs", "--stdout", "--quiet", "--window=0", "--delta-base-offset"]
        with self._quarantine.stream("pack-objects", *options, stdin=revisions) as pack:
            self._mirror.pipe("index-pack", "--stdin", "--strict", "--threads=1", source=pack)
        # A file may lie about the object that it holds, so the tips themselves are still to be looked for.
        peeled = self._mirror.run("cat-file", "--batch-check", stdin=(tip + b"^{commit}\n" for tip in tips))
        if b"missing" in peeled:
            raise HistoryError("it does not lead to a commit")
        commits = self._mirror.run("rev-list", "--count", "--stdin", stdin=revisions)
        if int(commits) > MAX_NEW_COMMITS:
            raise HistoryError(f"it has more than {MAX_NEW_COMMITS} new commits")
        objects = self._mirror.run("rev-list", "--objects", "--no-object-names", "--stdin", stdin=revisions)
        sizes = self._mirror.run("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=[objects])
        if max(map(int, sizes.split()), default=0) > MAX_OBJECT_BYTES:
            raise HistoryError(f"it has an object of more than {MAX_OBJECT_BYTES // MIB} MiB")

    def _copy_objects(self) -> None:
        """What cannot be copied is passed over: it is missed only if a commit needs it."""
        if self._has_objects:
            return
        self._has_objects = True
        ours = {pack + b".pack" for pack in self._ledger.session.packs}
        for folder in self._private.names(b"objects"):
            with contextlib.suppress(NotADirectoryError):
                for name in self._private.names(b"objects/" + folder):
                    path = b"objects/%b/%b" % (folder, name)
                    with contextlib.suppress(HistoryError):
                        if len(folder) == 2 and _HEX.fullmatch(folder + name):
                            self._copy(path)
                        elif folder == b"pack" and name.endswith(b".pack") and name not in ours:
                            self._quarantine.run("index-pack", "--threads=1", self._copy(path))

    def _copy(self, name: bytes) -> Path:
        target = self._quarantine.folder / os.fsdecode(name)
        with self._private.open(name) as source:
            if (size := os.fstat(source.fileno()).st_size) > self._room:
                raise HistoryError(f"{shown(name)} takes it past {MAX_STORED_BYTES // GIB} GiB")
            self._room -= size
            target.parent.mkdir(exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        return target

"""The repository that the sandbox sees as `.git`. It is the sandbox's text, so git is never run on it.

We read its refs and copy its files with `UntrustedFolder`, and we write it the same way.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gatewayd.history.folder import UntrustedFolder
from gatewayd.history.git import Git, HistoryError, format_config, shown
from gatewayd.history.repository import BRANCHES, OPERATIONS, Head
from gatewayd.history.settings import INCLUDE
from gatewayd.limits import KIB, MIB

MAX_LIST_BYTES = 16 * MIB
"""Of `packed-refs`, a reflog or the configuration."""

STASH = b"refs/stash"

# The rules of git-check-ref-format(1), and a length that any filesystem takes.
_BAD_NAME = re.compile(rb"[\0- ~^:?*\[\\\x7f]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$|[^/]{231}|.{1000}")
_OID = re.compile(rb"(?!0+$)[0-9a-f]{40}(?:[0-9a-f]{24})?")
_LEFTOVERS = (b"MERGE_MSG", b"MERGE_MODE", b"SQUASH_MSG", b"AUTO_MERGE", b"REBASE_HEAD", b"BISECT_START", b"BISECT_LOG")


class Left(NamedTuple):
    """How the sandbox left its refs. Names and ids are well formed, and that is all that is known of them."""

    head: Head | None
    refs: dict[bytes, bytes]
    stashes: list[bytes]
    """Oldest first."""
    mid_operation: bool
    problems: list[str]


class PrivateRepository:
    def __init__(self, path: Path) -> None:
        self.folder = UntrustedFolder(path)

    def left(self) -> Left:
        folder = self.folder
        problems = []
        packed = (folder.read(b"packed-refs", MAX_LIST_BYTES) or b"").splitlines()
        found = {name: oid for oid, _, name in (line.partition(b" ") for line in packed) if name.startswith(b"refs/")}
        loose = {name: name for name in folder.files(b"refs") if not name.endswith(b".lock")}
        loose |= {b"refs/worktrees/" + name: b"worktrees/%b/HEAD" % name for name in folder.names(b"worktrees")}
        for name, file in loose.items():
            try:
                found[name] = (folder.read(file, 4 * KIB) or b"ref:").strip()
            except (OSError, HistoryError):
                found[name] = b""
        refs = {}
        for name, value in found.items():
            if _OID.fullmatch(value) and not _BAD_NAME.search(name):
                refs[name] = value
            elif not value.startswith(b"ref:"):
                problems.append(f"{shown(name[:200])} is not a valid ref")
        stashes = [*self._logged(b"logs/" + STASH), *filter(None, [refs.pop(STASH, None)])]
        mid_operation = any(map(folder.status, OPERATIONS))
        return Left(self._head(refs), refs, list(dict.fromkeys(stashes)), mid_operation, problems)

    def once_visited(self) -> list[bytes]:
        """The commits that a reflog names."""
        return list(dict.fromkeys(oid for log in self.folder.files(b"logs") for oid in self._logged(log)))

    def write_objects(self, mirror: Git, given_before: Iterable[bytes]) -> list[bytes]:
        """Copy the mirror's packs that are not there, and return the names of all."""
        source = mirror.folder / "objects/pack"
        packs = sorted(os.fsencode(file.stem) for file in source.glob("pack-*.idx"))
        self.folder.make_folder(b"objects/pack")
        for pack in packs:
            for file in (pack + b".pack", pack + b".idx"):
                original, copy = source / os.fsdecode(file), self.folder.status(b"objects/pack/" + file)
                if not copy or copy.st_size != original.stat().st_size:
                    self.folder.copy_in(original, b"objects/pack/" + file)
                    # So that `git gc` inside does not mix the sandbox's objects with ours.
                    self.folder.write(b"objects/pack/%b.keep" % pack, b"")
        for pack in set(given_before) - set(packs):
            for suffix in (b".idx", b".pack", b".keep"):
                self.folder.remove(b"objects/pack/" + pack + suffix)
        return packs

    def write_settings(self, files: Mapping[bytes, bytes], object_format: str) -> None:
        """What the sandbox has configured for itself stays. The locks of its killed commands go."""
        for name in self.folder.names():
            if name.endswith(b".lock"):
                self.folder.remove(name)
        for name, content in files.items():
            self.folder.write(name, content)
        if INCLUDE not in (self.folder.read(b"config", MAX_LIST_BYTES) or b""):
            self.folder.write(b"config", format_config(object_format) + b"\n" + INCLUDE)
        self.folder.make_folder(b"hooks")

    def write_refs(self, head: Head, refs: Mapping[bytes, bytes], stashes: Mapping[bytes, bytes]) -> None:
        """`stashes` has the rest of each one's line in the reflog."""
        folder = self.folder
        for name in (b"refs", b"logs/" + STASH, *OPERATIONS, *_LEFTOVERS):
            folder.remove(name)
        folder.make_folder(b"refs/heads")
        folder.make_folder(b"refs/tags")
        folder.write(b"packed-refs", b"".join(b"%b %b\n" % (refs[name], name) for name in sorted(refs)))
        folder.write(b"HEAD", b"ref: %b\n" % head.branch if head.branch else b"%b\n" % (head.commit or b""))
        if stashes:
            steps = zip([b"0" * len(next(iter(stashes))), *stashes], stashes, stashes.values(), strict=False)
            folder.write(b"logs/" + STASH, b"".join(b"%b %b %b\n" % step for step in steps))
            folder.write(STASH, list(stashes)[-1] + b"\n")

    def _head(self, refs: Mapping[bytes, bytes]) -> Head | None:
        text = (self.folder.read(b"HEAD", 4 * KIB) or b"").strip()
        branch = text.removeprefix(b"ref: ")
        if branch.startswith(BRANCHES) and not _BAD_NAME.search(branch):
            return Head(branch, refs.get(branch))
        return Head(None, text) if _OID.fullmatch(text) else None

    def _logged(self, log: bytes) -> list[bytes]:
        entries = (line.split(b" ", 2) for line in (self.folder.read(log, MAX_LIST_BYTES) or b"").splitlines())
        return [fields[1] for fields in entries if len(fields) == 3 and _OID.fullmatch(fields[1])]

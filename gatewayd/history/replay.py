"""Making a real commit of each admitted one: its changes, with their values, on its real parents.

Every byte comes from the mirror or is a value that `put_back` returned, so a real blob reaches a new commit only by
staying at its own path. A commit that should not reach a branch unseen is made all the same, with an objection.
"""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gatewayd.history.git import Git, HistoryError, shown
from gatewayd.history.index import read_index
from gatewayd.history.ledger import Ledger
from gatewayd.history.plumbing import (
    ABSENT,
    LINK,
    SUBMODULE,
    TREE,
    Change,
    Commit,
    Differ,
    Entry,
    Reader,
    Writer,
    lines,
    retag,
    write_tags,
)
from gatewayd.history.repository import Repository
from gatewayd.history.rules import Rules
from gatewayd.history.screen import MAX_BLOB_BYTES, working_file
from gatewayd.history.values import HeldValues, Holdings, combined
from gatewayd.limits import MIB
from gatewayd.secrets.standins import long_stand_ins

MAX_CHANGES = 1_000_000
"""Changed paths in all the commits that come home at once."""

# Git lists a commit's changes in memory first, and a few small trees can name billions of paths.
_DIFF_MEMORY_BYTES = 512 * MIB


@dataclass
class _Draft:
    """A commit on its way. Ids are real, except in `own`."""

    parents: list[bytes]
    """The commits that it was made from: its parents, or the one commit that it amends."""
    own: dict[bytes, Change]
    """What the sandbox changed, by paths from the workspace."""
    edits: dict[bytes, Entry | None] = field(default_factory=dict)
    """By paths from the top of the repository."""
    merged: list[tuple[bytes | None, bytes]] = field(default_factory=list)
    """For each parent after the first, the merge base and the parent."""
    amends: bool = False
    moved_values: Holdings | None = None
    objection: str | None = None

    def object(self, what: str, path: bytes) -> None:
        self.objection = self.objection or what.format(shown(path[:300]))


class Replay:
    def __init__(
        self, repository: Repository, mirror: Git, ledger: Ledger, rules: Rules, values: HeldValues, scratch: Path
    ) -> None:
        self._repository = repository
        self._real = repository.git
        self._prefix = repository.prefix
        self._mirror = mirror
        self._ledger = ledger
        self._rules = rules
        self._values = values
        self._scratch = scratch
        self._room = MAX_CHANGES

    def run(self, tips: Collection[bytes], dropped: Iterable[bytes]) -> None:
        """Afterwards the ledger has the origin of each tip. `dropped` are given commits that left their branches."""
        revisions = [*lines(tips), *lines(self._ledger.known_private(), b"^")]
        commits = self._mirror.run("rev-list", "--topo-order", "--reverse", "--stdin", stdin=revisions).split()
        made: dict[bytes, _Draft] = {}
        with (
            Reader.open(self._mirror) as self._reader,
            Differ.open(self._mirror.bounded(_DIFF_MEMORY_BYTES)) as self._private_differ,
            Differ.open(self._real) as self._real_differ,
            Writer.open(self._real) as self._writer,
        ):
            originals = {oid: self._reader.commit(oid) for oid in dropped}
            for oid in commits:
                commit = self._reader.commit(oid)
                draft = self._draft(commit, _original(commit, originals))
                parents = self._real_parents(draft.parents[0]) if draft.amends else draft.parents
                tree = self._writer.tree_of(draft.parents[0] if draft.parents else None)
                real = self._writer.commit(commit._replace(tree=tree, parents=parents), [*draft.edits.items()])
                self._ledger.note_origin(oid, real)
                made[real] = draft
            write_tags(self._real, [self._retag(tip) for tip in tips if not self._ledger.origin_of(tip)])
            self._writer.flush()
            for real, draft in made.items():
                self._object_to_overwriting(real, draft)
        self._object_to_filters(made)
        for real, draft in made.items():
            if draft.objection:
                self._ledger.note_objection(real, draft.objection)

    def _draft(self, commit: Commit, original: bytes | None) -> _Draft:
        amended = [original] if original and self._reader.commit(original).parents == commit.parents else []
        sources = amended or commit.parents
        trees = [self._reader.commit(source).tree for source in sources]
        changes = self._changes(trees[0] if trees else self._mirror.empty_tree, commit.tree)
        draft = _Draft([self._origin(source) for source in sources], changes, amends=bool(amended))
        if original and not amended and len(sources) == 1:
            self._carry(draft, original)
        for parent, tree in zip(draft.parents[1:], trees[1:], strict=True):
            self._merge(draft, parent, self._changes(tree, commit.tree).keys())
        for path, change in draft.own.items():
            if self._rules.denies(os.fsdecode(path)):
                draft.object("touches {}, which is denied", path)
            elif self._rules.protects(os.fsdecode(path)):
                draft.object("touches {}, which is protected", path)
            elif change.mode == SUBMODULE != change.old_mode:
                draft.object("adds the repository {} without its commits", path)
            oid = change.oid if change.mode in (ABSENT, SUBMODULE) else self._writer.blob(self._content(draft, change))
            draft.edits[self._prefix + path] = None if change.mode == ABSENT else Entry(change.mode, oid)
        return draft

    def _changes(self, old_tree: bytes, new_tree: bytes) -> dict[bytes, Change]:
        changes = list(itertools.islice(self._private_differ.changes(old_tree, new_tree), self._room + 1))
        self._room -= len(changes)
        if self._room < 0:
            raise HistoryError(f"its commits change more than {MAX_CHANGES} paths")
        return {change.path: change for change in changes}

    def _merge(self, draft: _Draft, theirs: bytes, unlike_theirs: Collection[bytes]) -> None:
        """Take over what the other side changed, if the sandbox accepted the change or could not see it."""
        writer, ours = self._writer, draft.parents[0]
        writer.flush()
        base = self._real.line("merge-base", ours, theirs, may_fail=True) or None
        draft.merged.append((base, theirs))
        for change in self._real_differ.changes(writer.tree_of(base), writer.tree_of(theirs)):
            inside = change.path.removeprefix(self._prefix) if change.path.startswith(self._prefix) else b""
            if inside in unlike_theirs:
                continue
            our_entry, their_entry = self._file(ours, change.path), self._file(theirs, change.path)
            if our_entry == self._file(base, change.path):
                draft.edits[change.path] = their_entry
                draft.own.pop(inside, None)
            elif our_entry != their_entry and inside not in draft.own:
                draft.object("merges two changes to {} that the sandbox could not see", change.path)

    def _carry(self, draft: _Draft, original: bytes) -> None:
        """A rebased commit keeps the changes of its original that the sandbox could not see."""
        private, real = self._reader.commit(original), self._origin(original)
        if len(private.parents) == 1:
            seen = self._changes(self._reader.commit(private.parents[0]).tree, private.tree)
            base = self._origin(private.parents[0])
            for path, *_ in self._real_differ.changes(self._writer.tree_of(base), self._writer.tree_of(real)):
                unseen = not path.startswith(self._prefix) or path.removeprefix(self._prefix) not in seen
                if unseen and self._file(draft.parents[0], path) == self._file(base, path):
                    draft.edits[path] = self._file(real, path)

    def _real_parents(self, commit: bytes) -> list[bytes]:
        return self._real.run("rev-parse", commit + b"^@").split()

    def _content(self, draft: _Draft, change: Change) -> bytes:
        path, text = change.path, self._reader.read(change.oid)[1]
        if len(text) >= self._rules.cap(os.fsdecode(path)):
            draft.object("has {} only as far as its cap", path)
        is_new = change.old_mode == ABSENT and not draft.merged
        before = [] if is_new else [self._bytes(parent, path) for parent in draft.parents]
        data, stayed = text, []
        # The view shows a link's target as it is, so no value goes into one.
        if change.mode != LINK and len(text) <= MAX_BLOB_BYTES and not self._rules.denies(os.fsdecode(path)):
            data, _, spans = self._values.restore(path, text, list(self._versions(draft, change, before)))
            stayed = [span.stand_in for span in spans]
            # A very short stand-in from another file is recognised by being its own stand-in.
            stayed += [each for each, held in self._values.in_version(path, data).items() if each == held.value]
        if any(all(each not in old for old in before) for each in {*stayed, *long_stand_ins(data)}):
            draft.object("holds a stand-in in {} that cannot be put back", path)
        return data

    def _versions(self, draft: _Draft, change: Change, before: list[bytes]) -> Iterator[Holdings]:
        """The values of each version that the file may have been edited from, the likeliest first."""
        path, held = change.path, self._values.in_version
        parents = [held(path, data) for data in before]
        for (base, _), theirs in zip(draft.merged, parents[1:], strict=True):
            old = held(path, self._bytes(base, path))
            parents[0] = {**parents[0], **{s: h for s, h in theirs.items() if s in old and old[s].value != h.value}}
        yield from parents
        if (staged := self._staged.get(self._prefix + path)) in self._ledger.masked_versions(path) and staged:
            yield held(path, self._writer.read(staged))
        yield held(path, working_file(self._repository, self._rules, path))
        if change.old_mode == ABSENT and draft.parents:
            if draft.moved_values is None:
                removed = [each.path for each in draft.own.values() if each.mode == ABSENT]
                draft.moved_values = combined(held(old, self._bytes(draft.parents[0], old)) for old in removed)
            yield draft.moved_values

    def _object_to_overwriting(self, real: bytes, draft: _Draft) -> None:
        """The sandbox may have put something where, unknown to it, the real commit has a file."""
        if draft.parents and any(change.old_mode == ABSENT for change in draft.own.values()):
            for change in self._real_differ.changes(self._writer.tree_of(draft.parents[0]), self._writer.tree_of(real)):
                own = draft.own.get(change.path.removeprefix(self._prefix))
                if change.path not in draft.edits or (own and own.old_mode == ABSENT != change.old_mode):
                    draft.object("replaces {}, which the sandbox's history leaves out", change.path)

    def _object_to_filters(self, made: dict[bytes, _Draft]) -> None:
        """No filter ran inside, so such a file may be plain text that should be encrypted, or too large for git."""
        paths = {self._prefix + path + b"\0" for draft in made.values() for path in draft.own}
        if not paths:
            return
        parents = {parent for draft in made.values() for parent in draft.parents}
        filtered = self._filtered(self._real, paths)
        # The attributes of the commits at both ends count, so that removing them first is of no use.
        for commit in parents ^ made.keys():
            at_commit = self._real.using(GIT_INDEX_FILE=self._scratch / "attributes")
            at_commit.run("read-tree", commit)
            filtered |= self._filtered(at_commit, paths)
        for draft in made.values():
            for path in draft.own:
                if self._prefix + path in filtered:
                    draft.object("touches {}, which has a filter", path)

    @staticmethod
    def _filtered(git: Git, paths: set[bytes]) -> set[bytes]:
        fields = git.run("check-attr", "--cached", "-z", "--stdin", "filter", stdin=paths).split(b"\0")
        return {
            p for p, value in zip(fields[::3], fields[2::3], strict=False) if value not in (b"unspecified", b"unset")
        }

    def _retag(self, tag: bytes) -> bytes:
        data = self._reader.read(tag)[1]
        real = retag(data, self._origin(data.partition(b"\n")[0].removeprefix(b"object ")))
        self._ledger.note_origin(tag, self._real.hash(b"tag", real))
        return real

    def _origin(self, private: bytes) -> bytes:
        if real := self._ledger.origin_of(private):
            return real
        raise HistoryError(f"{shown(private)} is not a commit that was given or made")

    def _file(self, commit: bytes | None, path: bytes) -> Entry | None:
        entry = self._writer.entry(commit, path) if commit else None
        return entry if entry and entry.mode != TREE else None

    def _bytes(self, commit: bytes | None, path: bytes) -> bytes:
        entry = self._file(commit, self._prefix + path)
        return self._writer.read(entry.oid) if entry and entry.mode != SUBMODULE else b""

    @cached_property
    def _staged(self) -> dict[bytes, bytes]:
        return {entry.path: entry.oid for entry in read_index(self._real)}


def _original(commit: Commit, dropped: dict[bytes, Commit]) -> bytes | None:
    """The commit that this one rewrites, which leaves `dropped`. Amending and rebasing keep the author and its time."""
    alike = [oid for oid, each in dropped.items() if each.author == commit.author]
    if not alike:
        return None
    best = max(alike, key=lambda oid: (dropped[oid].message == commit.message, dropped[oid].parents == commit.parents))
    del dropped[best]
    return best

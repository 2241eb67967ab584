"""Copying real commits, tags and the index to the mirror, masked and with omissions.

The mirror is our own repository. It holds only what the sandbox may have, and what the sandbox made. The same commit
under the same rules always has the same copy, and no two commits share one.
"""

import os
from collections.abc import Collection
from pathlib import Path

from gatewayd.history.git import Git, HistoryError
from gatewayd.history.index import IndexEntry, digest, index_file, read_index
from gatewayd.history.ledger import Copy, Ledger
from gatewayd.history.plumbing import Commit, Differ, Reader, Writer, lines, retag, write_tags
from gatewayd.history.repository import BRANCHES, Head, Repository, Standing
from gatewayd.history.rules import Rules, hidden
from gatewayd.history.screen import Progress, Screen

_INDEX_STEP = -1

_Graph = dict[bytes, list[bytes]]  # Commits with their parents.


class Outdated(Exception):
    """What was copied before cannot be built on."""


class Copier:
    def __init__(self, repository: Repository, mirror: Git, ledger: Ledger, rules: Rules, depth: int) -> None:
        self._repository = repository
        self._real = repository.git
        self._mirror = mirror
        self._ledger = ledger
        self._rules = rules
        self._depth = depth
        self._screen = Screen(repository, mirror, ledger, rules)

    def copy(self, now: Standing, stamp: bytes, stashes: Collection[bytes], index: Path, progress: Progress) -> Copy:
        """Copy what is new, and write the private index to `index`."""
        prefix = self._repository.prefix
        written = self._repository.index.stat().st_mtime_ns if self._repository.index.exists() else 0
        whole_index = read_index(self._real)
        entries = [e._replace(path=e.path[len(prefix) :]) for e in whole_index if e.path.startswith(prefix)]
        if not self._screen.find_denied({*now.refs.values(), *filter(None, [now.head.commit])}, entries):
            raise Outdated
        branches = self._with_plain_names({name: oid for name, oid in now.refs.items() if name.startswith(BRANCHES)})
        if now.head.branch and not self._with_plain_names({now.head.branch: b""}):
            raise HistoryError("the name of the current branch holds a credential")
        entries = [entry for entry in entries if not self._screen.denies(entry.path)]

        with Reader.open(self._real) as reader, Writer.open(self._mirror) as writer:
            new = self._new_commits(now.head.commit, set(branches.values()), stashes)
            bases = self._propose(new, reader)
            self._screen.propose(_INDEX_STEP, (entry[:3] for entry in entries))
            self._screen.scan(writer, progress)
            for step, (oid, base) in enumerate(zip(new, bases, strict=True)):
                self._copy_commit(oid, reader.commit(oid), base, step, writer)
            real_refs = branches | self._copy_tags(reader)

        given: list[IndexEntry] = []
        omitted = []
        for entry, (path, verdict) in zip(entries, self._screen.verdicts(_INDEX_STEP), strict=True):
            if verdict:
                given.append(entry if verdict.oid == entry.oid else entry._replace(oid=verdict.oid))
            else:
                omitted.append(path)
        # The view shows each file's real stat data, so what the real index knows to be unchanged need not be read.
        # Git distrusts entries that are no older than their index, so that time is kept too.
        index.write_bytes(index_file(given, self._real.object_format))
        os.utime(index, ns=(written, written))
        head = Head(now.head.branch, now.head.commit and self._ledger.copy_of(now.head.commit))
        refs = {name: private for name, oid in real_refs.items() if (private := self._ledger.copy_of(oid))}
        return Copy(stamp, now.head, real_refs, digest(whole_index), head, refs, digest(given), omitted)

    def _new_commits(self, head: bytes | None, tips: set[bytes], stashes: Collection[bytes]) -> list[bytes]:
        """Those to be given that have no copy yet, parents first."""
        copied = self._ledger.copy_of
        newest = f"--max-count={self._depth}"
        graph = self._list([head] if head else [], newest)
        recent = list(graph)[: self._depth // 2]
        if any(copied(oid) and any(p in graph and not copied(p) for p in graph[oid]) for oid in recent):
            raise Outdated  # HEAD is now where history was cut off.
        if tips - {head}:
            graph |= self._list(tips, newest)
        graph |= self._list([*(tips - graph.keys()), *stashes, *(stash + b"^@" for stash in stashes)], "--no-walk")
        order: dict[bytes, None] = {}
        waiting = list(graph)
        while waiting:
            if waiting[-1] in order or copied(waiting[-1]):
                waiting.pop()
            elif first := [p for p in graph[waiting[-1]] if p in graph and p not in order and not copied(p)]:
                waiting += first
            else:
                order[waiting.pop()] = None
        return list(order)

    def _list(self, revisions: Collection[bytes], how: str) -> _Graph:
        if not revisions:
            return {}
        listed = self._real.run("rev-list", "--parents", "--ignore-missing", how, "--stdin", stdin=lines(revisions))
        return {oid: parents for oid, *parents in map(bytes.split, listed.splitlines())}

    def _propose(self, new: list[bytes], reader: Reader) -> list[bytes | None]:
        """Tell the screen what each commit changes. Returns the commit that each was compared with."""
        bases: list[bytes | None] = []
        if not new:
            return bases
        trees: dict[bytes, bytes] = {}
        with Differ.open(self._real, self._repository.prefix) as differ:
            for step, oid in enumerate(new):
                commit = reader.commit(oid)
                given = (parent for parent in commit.parents if parent in trees or self._ledger.copy_of(parent))
                # Where history is cut off, any other commit is nearer than nothing.
                base = next(given, new[step - 1] if step else None)
                old = (trees.get(base) or reader.commit(base).tree) if base else self._real.empty_tree
                self._screen.propose(step, ((c.path, c.mode, c.oid) for c in differ.changes(old, commit.tree)))
                trees[oid] = commit.tree
                bases.append(base)
        return bases

    def _copy_commit(self, oid: bytes, commit: Commit, base: bytes | None, step: int, writer: Writer) -> None:
        copied = self._ledger.copy_of
        text = hidden(self._rules, b"\n".join([commit.author, commit.committer, commit.encoding, commit.message]))
        author, committer, encoding, message = (text or b"\n\n\n(withheld)\n").split(b"\n", 3)
        parents = [private for parent in commit.parents if (private := copied(parent))]
        copy = Commit(writer.tree_of(base and copied(base)), parents, author, committer, encoding, message)
        edits = self._screen.verdicts(step)
        # Two commits may differ only in what is left out.
        while self._ledger.origin_of(made := writer.commit(copy, edits)) not in (None, oid):
            copy = copy._replace(message=copy.message + b"\n")
        self._ledger.note_copy(oid, made)

    def _copy_tags(self, reader: Reader) -> dict[bytes, bytes]:
        """The real tags of commits that have a copy."""
        tags = {}
        annotated = {}
        listed = self._real.run("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", "refs/tags")
        for name, oid, *target in map(bytes.split, listed.splitlines()):
            if not self._ledger.copy_of(oid) and target and (commit := self._ledger.copy_of(target[0])):
                first, second, rest = retag(reader.read(oid)[1], commit).split(b"\n", 2)
                if second == b"type commit" and (text := hidden(self._rules, rest)):
                    annotated[oid] = b"\n".join([first, second, text])
                    self._ledger.note_copy(oid, self._mirror.hash(b"tag", annotated[oid]))
            if self._ledger.copy_of(oid):
                tags[name] = oid
        write_tags(self._mirror, list(dict.fromkeys(annotated.values())))
        return self._with_plain_names(tags)

    def _with_plain_names(self, refs: dict[bytes, bytes]) -> dict[bytes, bytes]:
        if hidden(self._rules, names := b"\n".join(refs)) == names:
            return refs
        return {name: oid for name, oid in refs.items() if hidden(self._rules, name) == name}

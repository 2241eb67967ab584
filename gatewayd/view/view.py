"""One view from its start to its end: its parts, and the two threads that keep it current and on record."""

import logging
import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from gatewayd.access.asker import Asker
from gatewayd.deadline import Deadline
from gatewayd.errors import Refused
from gatewayd.fs.root import Root
from gatewayd.instance import Instance
from gatewayd.model.events import Event
from gatewayd.model.requests import Origin
from gatewayd.policy.callers import Caller
from gatewayd.secrets.restore import Held
from gatewayd.view.databases import Databases
from gatewayd.view.entries import Entries
from gatewayd.view.inodes import Side, Top
from gatewayd.view.journal import Tally
from gatewayd.view.masked import MaskedFiles
from gatewayd.view.moves import Moves
from gatewayd.view.names import Names
from gatewayd.view.originals import Originals
from gatewayd.view.outside import Outside
from gatewayd.view.protocol import ROOT, Device
from gatewayd.view.reading import Gate
from gatewayd.view.server import Server
from gatewayd.view.tree import Tree
from gatewayd.view.versions import Versions
from gatewayd.view.writing import Writing

log = logging.getLogger("gatewayd")

T = TypeVar("T")

WORKSPACE = "workspace"
_TICK_SECONDS = 0.25
_BATCH = 500


class Settings(NamedTuple):
    folder: Path
    """For what is kept between runs. The sandbox's private files are in `own` there."""
    git: Path | None
    """The folder to show as `.git`."""
    originals: Originals
    read_only: bool
    owner: tuple[int, int] | None
    host_roots: Mapping[str, str] | None
    """If given, the mount's root holds these by name, and the workspace as `WORKSPACE`. Else it is the workspace."""
    hidden: Sequence[str]
    held_in_history: Callable[[str], Mapping[bytes, Held]]
    on_own_name: Callable[[str], None]


def asker_for(instance: Instance, caller: str, origin: Origin) -> Asker:
    """Under the policy in force. A program waits as long as a scan takes, as it would for a slow disk."""
    who = Caller(caller, "embedded", instance.source.callers.policies[0])
    return Asker(who, origin, instance.shared, Deadline(math.inf))


class View:
    def __init__(self, instance: Instance, asker: Asker, settings: Settings, fuse: int) -> None:
        self._instance, self._settings = instance, settings
        self._tree = tree = Tree(asker, settings.hidden, settings.folder, Device(fuse), settings.owner)
        self._versions = versions = Versions(tree, settings.originals.stand_ins)
        tree.is_new = versions.is_new
        self._databases = databases = Databases(tree)
        self._reading = reading = Gate(tree, versions, instance.audit, settings.folder)
        masked = MaskedFiles(tree, versions, settings.originals, settings.held_in_history)
        writing = Writing(tree, versions, reading, masked, databases)
        entries = Entries(tree, versions, masked, databases, settings.on_own_name)
        moves = Moves(tree, versions, reading, masked, entries)

        workspace, fixed = instance.shared.root(asker.policy.roots.workspace), tree.fixed
        top = Top(workspace, Root(str(settings.folder / "own")), settings.read_only)
        inode = tree.inodes.top(top, os.stat(workspace.path), ROOT)
        if settings.host_roots is not None:
            inode = fixed[ROOT, WORKSPACE] = tree.inodes.top(top, os.stat(workspace.path))
            for name, path in settings.host_roots.items():
                fixed[ROOT, name] = tree.inodes.top(Top(instance.shared.root(path), None, True), os.stat(path))
        if settings.git:
            git = fixed[inode.id, ".git"] = tree.inodes.top(
                top._replace(own=Root(str(settings.git))), settings.git.stat()
            )
            git.side, git.real = Side.OWN, False
        self.server = Server(tree, reading, writing, entries, moves, databases)
        self._outside = Outside(tree, databases)
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(work,), name=f"gatewayd-{name}", daemon=True)
            for name, work in (("watcher", self._follow), ("journal", self._tick))
        ]

    @property
    def ended(self) -> threading.Event:
        """Set once the mount is gone."""
        return self._tree.turns.ended

    def start(self) -> None:
        self._tree.turns.start(self.server.serve_one)
        for thread in self._threads:
            thread.start()

    def stop(self) -> Tally:
        """Every request after this fails."""
        self._stopping.set()
        self._tree.watcher.wake()
        for thread in self._threads:
            thread.join(5)
        with self._tree.turns.lock:
            self._tree.turns.closed = True
            self._record(self._tree.journal.take().events(self._tree.asker))
            self._databases.release_idle(every=True)
        return self._tree.journal.tally

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                work()
            except Exception:
                log.exception("upkeep_failed")
                self._stopping.wait(_TICK_SECONDS)

    def _follow(self) -> None:
        tree, outside = self._tree, self._outside
        changes = tree.watcher.changes(_TICK_SECONDS)
        self._in_batches(outside.after_changes, list((changes or {}).items()))
        asker = asker_for(self._instance, tree.asker.caller.name, tree.asker.origin)
        with tree.turns.lock:
            if new_rules := (asker.policy, asker.detection) != (tree.asker.policy, tree.asker.detection):
                asker.obeyed = tree.asker.obeyed
                tree.names = Names(asker, self._settings.hidden)
                self._versions.forget()
                self._reading.forget()
            inodes = list(tree.inodes.by_id.values()) if new_rules or changes is None else []
            outside.when_crowded()
        self._in_batches(outside.after_new_rules, inodes if new_rules else [])
        self._in_batches(outside.after_losing_track, inodes if changes is None else [])
        outside.tell()

    def _in_batches(self, look: Callable[[Sequence[T]], None], items: Sequence[T]) -> None:
        for first in range(0, len(items), _BATCH):
            with self._tree.turns.lock:
                look(items[first : first + _BATCH])
            self._outside.tell()

    def _tick(self) -> None:
        tree = self._tree
        if self._stopping.wait(_TICK_SECONDS):
            return
        with tree.turns.lock:
            self._databases.release_idle()
            taken = tree.journal.take()
        if not self._record(taken.events(tree.asker)):
            with tree.turns.lock:
                tree.journal.give_back(taken)

    def _record(self, events: Sequence[Event]) -> bool:
        try:
            if events:
                self._instance.audit.append(events)
        except Refused:
            return False
        return True

"""Hearing of changes in folders, through inotify. Not every folder can be watched, and a caller must cope."""

import ctypes
import os
import select
import struct
import time
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from gatewayd import limits
from gatewayd.fs.node import Node

_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_MASK = _NAMES | flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.ONLYDIR | flags.EXCL_UNLINK
_GATHER_SECONDS = 0.02
# ext2 to ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs: all changes to these pass through this kernel.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0xF2F52010, 0x2FC12FC1, 0xCA451A4E}
_fstatfs = ctypes.CDLL(None).fstatfs


class Watcher:
    def __init__(self) -> None:
        self._local: dict[int, bool] = {}
        self._watches: set[int] = set()
        self._alarm = os.eventfd(0)
        try:
            self._inotify: INotify | None = INotify(nonblocking=True)
            # The user's editor needs watches too.
            self._most = min(limits.VIEW_WATCHES, int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2)
        except OSError:
            self._inotify = None

    def add(self, folder: Node) -> int | None:
        """The folder's watch, if it can have one."""
        if self._inotify and len(self._watches) < self._most and self._is_local(folder):
            with suppress(OSError):
                self._watches.add(watch := int(self._inotify.add_watch(f"/proc/self/fd/{folder.pin}", _MASK)))
                return watch
        return None

    def remove(self, watch: int) -> None:
        self._watches.discard(watch)
        with suppress(OSError):  # It went with its folder.
            assert self._inotify
            self._inotify.rm_watch(watch)

    def changes(self, seconds: float) -> dict[tuple[int, str], bool] | None:
        """Waits. By watch and name, whether the name came or went. None if some changes were lost."""
        waiting = select.poll()
        for source in filter(None, (self._inotify, self._alarm)):
            waiting.register(source, select.POLLIN)
        ready = dict(waiting.poll(seconds * 1000))
        if not (ready and self._inotify) or self._alarm in ready:
            return {}
        time.sleep(_GATHER_SECONDS)
        found: dict[tuple[int, str], bool] = {}
        for watch, mask, _, name in self._inotify.read(timeout=0):
            if mask & flags.Q_OVERFLOW:
                return None
            found[watch, name] = found.get((watch, name), False) or bool(mask & _NAMES)
        return found

    def wake(self) -> None:
        """Have `changes` wait no more."""
        os.eventfd_write(self._alarm, 1)

    def _is_local(self, folder: Node) -> bool:
        if (device := folder.stat.st_dev) not in self._local:
            status = ctypes.create_string_buffer(256)
            self._local[device] = _fstatfs(folder.pin, status) == 0 and struct.unpack_from("I", status)[0] in _LOCAL
        return self._local[device]

"""Files beneath a folder that a sandbox can write: no link is followed, and only regular files are opened."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gatewayd.history.git import HistoryError, shown

MAX_DEPTH = 32

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class UntrustedFolder:
    """Only the folders above `path` are trusted."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def status(self, name: bytes) -> os.stat_result | None:
        try:
            with self._parent(name) as (parent, last):
                return os.lstat(last, dir_fd=parent)
        except FileNotFoundError:
            return None

    def names(self, folder: bytes = b".") -> list[bytes]:
        try:
            with self._parent(folder + b"/") as (descriptor, _):
                return sorted(map(os.fsencode, os.listdir(descriptor)))
        except FileNotFoundError:
            return []

    def files(self, folder: bytes) -> Iterator[bytes]:
        """Whatever is not a folder, at any depth."""
        if folder.count(b"/") > MAX_DEPTH:
            raise HistoryError(f"{shown(folder[:80])} is nested too deeply")
        for name in self.names(folder):
            status = self.status(path := b"%b/%b" % (folder, name))
            yield from self.files(path) if status and stat.S_ISDIR(status.st_mode) else [path]

    def read(self, name: bytes, limit: int) -> bytes | None:
        """None if there is no such file."""
        try:
            with self.open(name) as file:
                if (size := os.fstat(file.fileno()).st_size) > limit:
                    raise HistoryError(f"{shown(name)} is larger than {limit} bytes")
                return file.read(size)
        except FileNotFoundError:
            return None

    def open(self, name: bytes, *, append: bool = False) -> IO[bytes]:
        with self._parent(name) as (parent, last):
            pinned = os.open(last, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
        try:
            if not stat.S_ISREG(os.fstat(pinned).st_mode):
                raise HistoryError(f"{shown(name)} is not a regular file")
            return open(f"/proc/self/fd/{pinned}", "ab" if append else "rb")
        finally:
            os.close(pinned)

    def create(self, name: bytes) -> IO[bytes]:
        """A new file in place of any old one, so that no write passes through a link of either kind."""
        self.remove(name)
        with self._parent(name, make=True) as (parent, last):
            return open(os.open(last, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb")

    def write(self, name: bytes, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)

    def copy_in(self, source: Path, name: bytes) -> None:
        with source.open("rb") as original, self.create(name) as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            status = source.stat()
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    def make_folder(self, name: bytes) -> None:
        with self._parent(name + b"/", make=True):
            pass

    def remove(self, name: bytes) -> None:
        with contextlib.suppress(FileNotFoundError), self._parent(name) as (parent, last):
            try:
                os.unlink(last, dir_fd=parent)
            except IsADirectoryError:
                shutil.rmtree(os.fsdecode(last), dir_fd=parent)

    @contextlib.contextmanager
    def _parent(self, name: bytes, *, make: bool = False) -> Iterator[tuple[int, bytes]]:
        *folders, last = parts = name.split(b"/")
        if b".." in parts:
            raise HistoryError(f"{shown(name)} leads out of its folder")
        if make:
            self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, _FOLDER)
        try:
            for folder in folders:
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=descriptor)
                above, descriptor = descriptor, os.open(folder, _FOLDER, dir_fd=descriptor)
                os.close(above)
            yield descriptor, last
        finally:
            os.close(descriptor)

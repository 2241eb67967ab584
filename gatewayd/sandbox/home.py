"""Puts the workspace and the tools that lie in the user's home folder at the same paths in the private one.

The private home is a sandbox's work, so this runs inside the new root, where no link can lead to the host.
"""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from gatewayd.sandbox import kernel
from gatewayd.sandbox.layout import STAGE


def furnish(home: str, staged: list[str]) -> None:
    os.chmod(home, stat.S_IRWXU)
    for path in staged:
        source, place = Path(STAGE + path), Path(home)
        *folders, name = Path(path).relative_to(home).parts
        for folder in folders:
            place /= folder
            _make(place, like=source.parent)
            place.chmod(place.stat().st_mode | stat.S_IRWXU)
        if os.path.lexists(source):
            _make(place / name, like=source)
            if not source.is_symlink():
                kernel.mount(str(source), path, kernel.BIND | kernel.RECURSIVE)
    kernel.unmount(STAGE)
    os.rmdir(STAGE)


def _make(place: Path, like: Path) -> None:
    """Makes an empty folder, an empty file or the same link. Whatever else has the name is set aside, not lost."""
    if os.path.lexists(place) and _kind(place) != _kind(like):
        place.rename(f"{place}.{time.time_ns()}.old")
    with suppress(FileExistsError):
        if like.is_symlink():
            place.symlink_to(like.readlink())
        elif like.is_dir():
            place.mkdir()
        else:
            place.touch(exist_ok=False)


def _kind(path: Path) -> int | Path:
    return path.readlink() if path.is_symlink() else stat.S_IFMT(path.lstat().st_mode)

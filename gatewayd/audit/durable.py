"""Files and folders that are private, and on disk before anything relies on them."""

import contextlib
import os
import tempfile
from pathlib import Path

from gatewayd.audit.sharing import share_like_folder


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path, *, shared: bool = False) -> None:
    """With `shared`, here and below, the group that may read the folder above may read this too."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        if shared:
            share_like_folder(path)
        sync(path.parent)


def create_file(path: Path, content: bytes, *, replace: bool = False, shared: bool = False) -> None:
    """Whole or not at all. Without `replace`, a file that is already there stays."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".new-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if shared:
            share_like_folder(Path(temporary))
        with contextlib.suppress(FileExistsError):
            (os.replace if replace else os.link)(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync(path.parent)

"""Who may enter the state directory: its owner, and perhaps one group, which reaches `audit/` and nothing else.

The modes on disk are the setting, so every process that adds to `audit/` follows what the daemon chose.
"""

import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

from gatewayd.errors import SetupError

LOCK_FILE = "lock"

log = logging.getLogger("gatewayd")


def keep_private(state_dir: Path) -> None:
    """Shut out everyone but the owner and an audit group, which may pass through without listing."""
    mode = state_dir.stat().st_mode
    if mode & stat.S_ISVTX:
        raise SetupError(f"{state_dir} is a shared folder; give the state a folder of its own")
    if mode & 0o077 not in (0, stat.S_IXGRP):
        state_dir.chmod(0o700)


def set_audit_group(state_dir: Path, group: int | None) -> None:
    """Let this group read `audit/`, or no group."""
    audit = state_dir / "audit"
    if group is None and not state_dir.stat().st_mode & stat.S_IXGRP:
        return
    try:
        for path in state_dir.iterdir():
            if path != audit and (mode := path.lstat().st_mode) & 0o077 and not stat.S_ISLNK(mode):
                path.chmod(mode & 0o700)
        for path in (audit, *audit.rglob("*")):
            with suppress(FileNotFoundError):
                # Whoever can open a lock can hold it.
                _let_read(path, None if path.name == LOCK_FILE else group)
        if group is not None:
            os.chown(state_dir, -1, group)
        state_dir.chmod(0o700 if group is None else 0o710)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}"
        raise SetupError(f"cannot set the audit group ({cause}); the daemon's user must be a member of it") from None


def share_like_folder(path: Path) -> None:
    folder = path.parent.stat()
    if folder.st_mode & stat.S_IRGRP:
        try:
            _let_read(path, folder.st_gid)
        except PermissionError:
            log.warning("audit_not_shared", extra={"cause": f"this user is not in the group of {path.parent}"})


def _let_read(path: Path, group: int | None) -> None:
    if group is not None:
        os.chown(path, -1, group)
    path.chmod((0o750 if path.is_dir() else 0o640) & (0o700 if group is None else 0o777))

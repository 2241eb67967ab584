"""Finding logs in a state directory, or in a folder of many that were gathered from other hosts."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gatewayd.audit import state_key
from gatewayd.audit.log import LOG_NAME
from gatewayd.audit.notes import KEY_FILE
from gatewayd.audit.segment import NAME, segments_in
from gatewayd.errors import SetupError


def logs_in(top: Path) -> dict[Path, list[Path]]:
    """The segments of each log at or beneath a folder."""
    logs = {}
    # In a state directory only `audit` counts. Its audit group may not even list the rest.
    start = top / "audit" if any(os.path.exists(top / name) for name in (KEY_FILE, state_key.FILE)) else top
    for folder, folders, files in os.walk(start, onerror=_refuse_unreadable_log):
        if "audit" in folders and "sandboxes" in folders:
            folders.remove("sandboxes")  # Agents write there, and could plant a log.
        if any(map(NAME.fullmatch, files)):
            logs[Path(folder)] = segments_in(Path(folder))
    if not logs:
        raise SetupError(f"there is no audit log in {top}, or you may not read it; check --state-dir")
    return dict(sorted(logs.items()))


def _refuse_unreadable_log(error: OSError) -> None:
    if isinstance(error, PermissionError) and (folder := Path(error.filename)).match(LOG_NAME):
        raise SetupError(f"you may not read the log in {folder}")


@contextmanager
def maintaining(state_dir: Path) -> Iterator[None]:
    """Prunings and rotations take turns. Readers and writers do not wait for them."""
    descriptor = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

"""Unix socket files. grpcio would silently take over a live one, and leaves its mode to the umask."""

import fcntl
import os
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gatewayd.errors import SetupError
from gatewayd.policy.callers import SOCKET_PATH_BYTES


@contextmanager
def claimed(path: str) -> Iterator[None]:
    """Make way for a socket. No other gatewayd binds in its folder until the block ends."""
    if len(os.fsencode(path)) > SOCKET_PATH_BYTES:
        raise SetupError(f"the socket path {path} is longer than {SOCKET_PATH_BYTES} bytes; choose one with --socket")
    folder = -1
    try:
        _make_folder(Path(path).parent)
        folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
        # A sandbox that has the folder could hold the lock for good, so it is only waited for a while.
        for _ in range(200):
            with suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        _remove_if_stale(path)
        yield
    except OSError as error:
        raise SetupError(f"cannot make the socket {path}: {error.strerror}") from None
    finally:
        if folder >= 0:
            os.close(folder)


def share(path: str, group: int | None) -> None:
    """Open a socket to a group, or to its owner alone."""
    try:
        # Through a descriptor, so that a link put in the socket's place leads nowhere.
        pin = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            if stat.S_ISSOCK(os.fstat(pin).st_mode):
                os.chown(f"/proc/self/fd/{pin}", -1, -1 if group is None else group)
                os.chmod(f"/proc/self/fd/{pin}", 0o600 if group is None else 0o660)
        finally:
            os.close(pin)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise SetupError(f"cannot give {path} to group {group}: {error.strerror}; is the daemon a member?") from None


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)  # The socket's own mode says who may connect.


def _remove_if_stale(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise SetupError(f"{path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            os.unlink(path)
            return
    raise SetupError(f"another daemon is serving {path}; stop it, or choose another --socket")

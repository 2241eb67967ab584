"""The system calls that Python 3.11 lacks. Each raises OSError."""

import ctypes
import os

NEW_MOUNT, NEW_USER, NEW_PID = 0x20000, 0x10000000, 0x20000000
READ_ONLY, NO_SUID, NO_DEV, NO_EXEC, REMOUNT, BIND, RECURSIVE = 1, 2, 4, 8, 32, 0x1000, 0x4000
SET_DUMPABLE, DROP_BOUNDING_CAPABILITY, SET_NO_NEW_PRIVILEGES = 4, 24, 38
_DETACH = 2

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(namespaces: int) -> None:
    _check(_libc.unshare(namespaces))


def enter(namespace: int) -> None:
    _check(_libc.setns(namespace, 0))


def mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    _check(_libc.mount(*paths, kind.encode(), ctypes.c_ulong(flags), options.encode()), target)


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), _DETACH), target)


def prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(result: int, path: str | None = None) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)

"""The system calls that Python 3.11 lacks. Each raises OSError."""

import ctypes
import os
import struct

NEW_MOUNT, NEW_USER, NEW_PID = 0x20000, 0x10000000, 0x20000000
READ_ONLY, NO_SUID, NO_DEV, NO_EXEC, REMOUNT, BIND, RECURSIVE = 1, 2, 4, 8, 32, 0x1000, 0x4000
DOWNSTREAM = 0x80000
SET_DUMPABLE, DROP_BOUNDING_CAPABILITY, SET_NO_NEW_PRIVILEGES = 4, 24, 38
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CWD, _CLONE, _DETACH, _FROM_DESCRIPTOR, _EMPTY_PATH, _WHOLE_TREE, _ID_MAPPED = -100, 1, 2, 4, 0x1000, 0x8000, 0x100000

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


def copy_with_ids(folder: str, user_namespace: int) -> int:
    """A detached copy of the mounts at `folder`, whose owners are seen through the namespace's id map."""
    tree = _syscall(_OPEN_TREE, _CWD, os.fsencode(folder), _CLONE | _WHOLE_TREE | os.O_CLOEXEC)
    attributes = struct.pack("4Q", _ID_MAPPED, 0, 0, user_namespace)
    _syscall(_MOUNT_SETATTR, tree, b"", _EMPTY_PATH | _WHOLE_TREE, attributes, len(attributes))
    return tree


def attach(tree: int, target: str) -> None:
    _syscall(_MOVE_MOUNT, tree, b"", _CWD, os.fsencode(target), _FROM_DESCRIPTOR)


def _syscall(*arguments: int | bytes) -> int:
    result: int = _libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    _check(result)
    return result


def prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(result: int, path: str | None = None) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)

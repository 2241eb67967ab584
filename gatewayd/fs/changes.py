"""Every system call that changes a workspace. Only a view makes them.

Each takes a pinned folder and one name, or a pinned file, so none can be led anywhere by a link. No file gets
a set-id bit: a program inside would be handing out the gateway's own user.
"""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from gatewayd.fs.node import Node, own_descriptors

NO_REPLACE = 1
"""A flag of renameat2(2)."""
NOW, UNCHANGED = (0, 2**30 - 1), (0, 2**30 - 2)
"""Times as utimensat(2) takes them: seconds and nanoseconds."""

TEMPORARY = ".gatewayd-saving-"
"""How the name of a file that `put` has not finished begins."""

_libc = ctypes.CDLL(None, use_errno=True)
_PIECE = 1024 * 1024


def _checked(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def make(folder: Node, name: str, mode: int) -> Node:
    """An empty file, folder, pipe or socket, as `mode` says, whatever our own umask."""
    if stat.S_ISDIR(mode):
        os.mkdir(name, mode & 0o1777, dir_fd=folder.pin)
    elif stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK):
        os.mknod(name, mode & ~0o7000, dir_fd=folder.pin)
    else:
        raise PermissionError(errno.EPERM, "no devices")
    node = _just_made(folder, name, mode)
    if mode & 0o777 & ~node.stat.st_mode:
        set_mode(node, node.stat.st_mode | mode & 0o777)
        node.stat = node.stat_now()
    return node


def make_symlink(folder: Node, name: str, target: str) -> Node:
    os.symlink(target, name, dir_fd=folder.pin)
    return _just_made(folder, name, stat.S_IFLNK)


def _just_made(folder: Node, name: str, mode: int) -> Node:
    node = folder.child(name)
    if node:
        untouched = not stat.S_ISREG(mode) or (node.stat.st_size, node.stat.st_nlink) == (0, 1)
        if untouched and stat.S_IFMT(node.stat.st_mode) == stat.S_IFMT(mode):
            return node
        node.close()
    raise FileExistsError(errno.EEXIST, "something else has taken its place")


def link(node: Node, folder: Node, name: str) -> None:
    os.link(str(node.pin), name, src_dir_fd=own_descriptors, dst_dir_fd=folder.pin, follow_symlinks=True)


def remove(folder: Node, name: str, *, is_folder: bool = False) -> None:
    (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder.pin)


def rename(source: Node, name: str, target: Node, new_name: str, flags: int = 0) -> None:
    _checked(_libc.renameat2(source.pin, os.fsencode(name), target.pin, os.fsencode(new_name), flags))


def set_mode(node: Node, mode: int) -> None:
    if not stat.S_ISLNK(node.stat.st_mode):
        os.chmod(str(node.pin), mode & (0o3777 if node.is_folder else 0o777), dir_fd=own_descriptors)


def set_times(node: Node, accessed: tuple[int, int], modified: tuple[int, int]) -> None:
    # Through /proc, this reaches the pinned inode itself, also if that is a symbolic link.
    _checked(_libc.utimensat(own_descriptors, b"%d" % node.pin, struct.pack("4q", *accessed, *modified), 0))


@contextmanager
def writing(node: Node, *, append: bool = False) -> Iterator[int]:
    """A descriptor for `write`. The mode was judged when the program opened the file, and may be read-only since."""
    if not stat.S_ISREG(node.stat.st_mode):
        raise AssertionError("only regular files are written")
    flags = os.O_RDWR | os.O_NONBLOCK | (os.O_APPEND if append else 0)
    try:
        descriptor = os.open(str(node.pin), flags, dir_fd=own_descriptors)
    except PermissionError:
        set_mode(node, node.stat.st_mode | 0o600)
        try:
            descriptor = os.open(str(node.pin), flags, dir_fd=own_descriptors)
        finally:
            set_mode(node, node.stat.st_mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def readable(node: Node) -> Iterator[None]:
    """Lend a file the right to be read. Its owner may remove it without that right, but we must look at it first."""
    if (mode := node.stat.st_mode) & stat.S_IRUSR or node.stat.st_uid != os.geteuid():
        yield
        return
    set_mode(node, mode | stat.S_IRUSR)
    try:
        node.stat = node.stat_now()
        yield
    finally:
        set_mode(node, mode)
        node.stat = node.stat_now()


def write(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def truncate(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def flush(node: Node) -> None:
    os.fsync(node.open())


def pieces(node: Node) -> Iterator[bytes]:
    """All of a file, as it is on disk."""
    node.open()
    for offset in range(0, node.stat.st_size, _PIECE):
        yield node.read(offset, min(_PIECE, node.stat.st_size - offset))


def put(folder: Node, name: str, content: Iterable[bytes], like: os.stat_result, flags: int = 0) -> Node:
    """Give a name a new file, whole or not at all, with another's mode and times."""
    temporary = TEMPORARY + os.urandom(6).hex()
    node = make(folder, temporary, stat.S_IFREG | 0o600)
    try:
        with writing(node, append=True) as descriptor:
            for piece in content:
                write(descriptor, piece, 0)
        set_mode(node, like.st_mode)
        set_times(node, divmod(like.st_atime_ns, 10**9), divmod(like.st_mtime_ns, 10**9))
        rename(folder, temporary, folder, name, flags)
    except BaseException:
        node.close()
        with suppress(OSError):
            remove(folder, temporary)
        raise
    node.path, node.stat = node.path.removesuffix(temporary) + name, node.stat_now()
    return node


def space(node: Node) -> os.statvfs_result:
    return os.fstatvfs(node.pin)

"""The kernel's requests as calls on the tree, and their outcomes as replies. It only translates."""

import errno
import logging
import os
import struct
import threading
from collections.abc import Callable
from functools import partial
from stat import S_IFDIR, S_IFLNK

from gatewayd.access.target import ATTEMPTS
from gatewayd.errors import Changed, Refused
from gatewayd.fs import changes
from gatewayd.fs.paths import join
from gatewayd.view import protocol
from gatewayd.view.databases import Databases
from gatewayd.view.entries import Entries
from gatewayd.view.inodes import Inode
from gatewayd.view.moves import Moves
from gatewayd.view.protocol import Op
from gatewayd.view.reading import Gate
from gatewayd.view.tree import WATCHED_SECONDS, Tree
from gatewayd.view.writing import Writing

log = logging.getLogger("gatewayd")

_CHANGES = {
    Op.SETATTR: "write", Op.WRITE: "write", Op.MKNOD: "write", Op.MKDIR: "write",
    Op.SYMLINK: "write", Op.LINK: "write", Op.UNLINK: "remove", Op.RMDIR: "remove", Op.RENAME: "move",
    Op.RENAME2: "move",
}  # fmt: skip


class Server:
    def __init__(
        self, tree: Tree, reading: Gate, writing: Writing, entries: Entries, moves: Moves, databases: Databases
    ) -> None:
        self._tree, self._reading, self._writing = tree, reading, writing
        self._entries, self._moves, self._databases = entries, moves, databases
        self._only_fixed = any(parent == protocol.ROOT and name != ".git" for parent, name in tree.fixed)
        """Whether the mount's root is only a place to bind the views from."""
        self._buffers = threading.local()
        self._handlers: dict[int, Callable[[Inode, bytes], bytes]] = {
            Op.LOOKUP: self._lookup,
            Op.GETATTR: self._getattr,
            Op.READLINK: lambda inode, _: os.fsencode(tree.readlink(inode)),
            Op.READDIRPLUS: self._list,
            Op.READ: self._read,
            Op.WRITE: self._write,
            Op.SETATTR: self._setattr,
            Op.SYMLINK: self._symlink,
            Op.LINK: self._link,
            Op.UNLINK: partial(self._remove, False),
            Op.RMDIR: partial(self._remove, True),
            Op.FSYNC: self._flush,
            Op.FSYNCDIR: self._flush,
            Op.STATFS: self._statfs,
            **{op: partial(self._make, op) for op in protocol.MAKE_IN},
            **{op: partial(self._rename, op) for op in protocol.RENAME_IN},
        }

    def serve_one(self) -> bool:
        if (buffer := getattr(self._buffers, "own", None)) is None:
            buffer = self._buffers.own = memoryview(bytearray(protocol.BUFFER_BYTES))
        if (request := self._tree.device.receive(buffer)) is None:
            return False
        opcode, unique, node, body = request
        # The reply goes out under the lock too, so that no notice of a later change can overtake it.
        with self._tree.turns.lock:
            locked = _locked_folders(opcode, node, body) if opcode in _CHANGES else ()
            self._tree.locked_folders += locked
            try:
                self._tree.turns.check_open()
                if (reply := self.answer(opcode, node, body)) is not None:
                    self._tree.device.reply(unique, reply)
            except OSError as error:
                self._tree.device.reply(unique, b"", -(error.errno or errno.EIO))
            except Exception:
                log.exception("view_failed")
                self._tree.device.reply(unique, b"", -errno.EIO)
            for number in locked:
                self._tree.locked_folders.remove(number)
        return True

    def answer(self, opcode: int, node: int, body: bytes) -> bytes | None:
        """The reply's body, or None if the request takes no reply. Raises OSError."""
        try:
            if (handler := self._handlers.get(opcode)) is None:
                return self._housekeeping(opcode, node, body)
            for _ in range(ATTEMPTS):
                if opcode in _CHANGES:
                    self._tree.turns.wait_to_change()
                inode = self._tree.inodes[node]
                if self._only_fixed and node == protocol.ROOT and opcode not in (Op.LOOKUP, Op.GETATTR, Op.STATFS):
                    raise PermissionError(errno.EACCES, "")
                try:
                    return handler(inode, body)
                except Changed:
                    continue
                except Refused as refusal:
                    refusal.__traceback__ = refusal.__context__ = None  # Some are raised again and again.
                    self._tree.journal.refused(_CHANGES.get(Op(opcode), "read"), _subject(opcode, inode, body), refusal)
                    raise PermissionError(errno.EACCES, refusal.message) from None
        except (struct.error, ValueError, OverflowError):
            raise OSError(errno.EINVAL, "a malformed request") from None
        raise OSError(errno.EBUSY, "it kept changing")

    def _housekeeping(self, opcode: int, node: int, body: bytes) -> bytes | None:
        match opcode:
            case Op.FORGET:
                self._tree.inodes.forget(node, *protocol.NUMBER.unpack(body))
            case Op.BATCH_FORGET:
                for number, lookups in protocol.FORGET_ONE.iter_unpack(body[8:]):
                    self._tree.inodes.forget(number, lookups)
            case Op.INIT:
                return protocol.greeting(body)
            case Op.DESTROY:
                return b""
            case _ if opcode != Op.INTERRUPT:
                # OPEN, OPENDIR, CREATE and FLUSH among them: the kernel then does without, and stops asking.
                raise OSError(errno.ENOSYS, "")
        return None

    def _lookup(self, parent: Inode, body: bytes) -> bytes:
        (name,) = protocol.names(body)
        if fixed := self._tree.fixed.get((parent.id, name)):
            return protocol.entry(self._tree.getattr(fixed)._replace(name_seconds=WATCHED_SECONDS))
        found = self._tree.lookup(parent, name)
        return protocol.no_entry(found) if isinstance(found, float) else protocol.entry(found)

    def _getattr(self, inode: Inode, body: bytes) -> bytes:
        for_a_read = protocol.NUMBER.unpack_from(body)[0] & protocol.GETATTR_OF_OPEN_FILE
        return protocol.attributes(self._tree.before_read(inode) if for_a_read else self._tree.getattr(inode))

    def _list(self, inode: Inode, body: bytes) -> bytes:
        after, room, _, _ = protocol.IO_IN.unpack_from(body)
        tree, listed = self._tree, []
        with tree.listing(inode, after) as entries:
            first = [b".", b"..", *[b".git"] * ((inode.id, ".git") in tree.fixed)]
            # With no node, the kernel takes these for names only.
            itself = tree.getattr(inode)._replace(node=0) if after < len(first) else None
            for position, plain in enumerate(first[after:], after + 1):
                assert itself
                listed.append(protocol.listed(plain, position, itself))
                room -= protocol.listed_size(plain)
            for position, name, entry in entries:
                if (room := room - protocol.listed_size(encoded := os.fsencode(name))) < 0:
                    break
                listed.append(protocol.listed(encoded, position, tree.enter(inode, name, entry)))
        return b"".join(listed)

    def _read(self, inode: Inode, body: bytes) -> bytes:
        offset, size, _, _ = protocol.IO_IN.unpack_from(body)
        data = self._reading.read(inode, offset, min(size, protocol.MAX_WRITE))
        self._databases.note_read(inode, data)
        return data

    def _write(self, inode: Inode, body: bytes) -> bytes:
        offset, size, flags, open_flags = protocol.IO_IN.unpack_from(body)
        append = bool(open_flags & os.O_APPEND) and not flags & protocol.WRITE_FROM_CACHE
        self._writing.write(inode, offset, body[protocol.IO_IN.size :][:size], append=append)
        return protocol.WRITE_OUT.pack(size)

    def _setattr(self, inode: Inode, body: bytes) -> bytes:
        valid, size, atime, mtime, atime_ns, mtime_ns, mode, uid, gid = protocol.SETATTR_IN.unpack_from(body)
        tree = self._tree
        if valid & (protocol.SET_UID | protocol.SET_GID):
            now = tree.getattr(inode)
            if (valid & protocol.SET_UID and uid != now.uid) or (valid & protocol.SET_GID and gid != now.gid):
                raise PermissionError(errno.EPERM, "owners do not change")
            if not valid & (protocol.SET_SIZE | protocol.SET_ATIME | protocol.SET_MTIME | protocol.SET_MODE):
                return protocol.attributes(now)
        times = None
        if valid & protocol.SET_SIZE:
            self._writing.truncate(inode, size)
        elif valid & (protocol.SET_ATIME | protocol.SET_MTIME):
            accessed = _time(valid, protocol.SET_ATIME, protocol.SET_ATIME_NOW, (atime, atime_ns))
            times = accessed, _time(valid, protocol.SET_MTIME, protocol.SET_MTIME_NOW, (mtime, mtime_ns))
        stat = self._writing.set_attributes(inode, mode if valid & protocol.SET_MODE else None, times)
        return protocol.attributes(tree.getattr(inode, stat))

    def _make(self, op: Op, parent: Inode, body: bytes) -> bytes:
        layout = protocol.MAKE_IN[op]
        (mode,), (name,) = layout.unpack_from(body), protocol.names(body[layout.size :])
        return protocol.entry(self._entries.make(parent, name, mode | S_IFDIR if op is Op.MKDIR else mode))

    def _symlink(self, parent: Inode, body: bytes) -> bytes:
        first, target, _ = body.split(b"\0")
        (name,) = protocol.names(first + b"\0")
        return protocol.entry(self._entries.make(parent, name, S_IFLNK, os.fsdecode(target)))

    def _link(self, parent: Inode, body: bytes) -> bytes:
        (number,), (name,) = protocol.NUMBER.unpack_from(body), protocol.names(body[protocol.NUMBER.size :])
        return protocol.entry(self._entries.link(self._beside(parent, number), parent, name))

    def _remove(self, is_folder: bool, parent: Inode, body: bytes) -> bytes:
        (name,) = protocol.names(body)
        self._entries.remove(parent, name, is_folder=is_folder)
        return b""

    def _rename(self, op: Op, parent: Inode, body: bytes) -> bytes:
        layout = protocol.RENAME_IN[op]
        (number, *flags), (name, new_name) = layout.unpack_from(body), protocol.names(body[layout.size :])
        self._moves.rename(parent, name, self._beside(parent, number), new_name, sum(flags))
        return b""

    def _beside(self, inode: Inode, number: int) -> Inode:
        if (other := self._tree.inodes[number]).top is not inode.top:
            raise OSError(errno.EXDEV, "another view")
        return other

    def _flush(self, inode: Inode, _: bytes) -> bytes:
        with self._tree.pin(inode) as node, self._tree.turns.aside():
            changes.flush(node)
        return b""

    def _statfs(self, inode: Inode, _: bytes) -> bytes:
        with self._tree.pin(inode) as node:
            return protocol.statfs(changes.space(node))


def _time(valid: int, given: int, now: int, value: tuple[int, int]) -> tuple[int, int]:
    return changes.NOW if valid & now else value if valid & given else changes.UNCHANGED


def _locked_folders(opcode: int, node: int, body: bytes) -> tuple[int, ...]:
    return (node, int.from_bytes(body[:8], "little")) if opcode in protocol.RENAME_IN else (node,)


def _subject(opcode: int, inode: Inode, body: bytes) -> str:
    """The path that a refused request was about."""
    if opcode in (Op.READ, Op.WRITE, Op.SETATTR) or opcode not in _CHANGES:
        return inode.path
    layout = {**protocol.MAKE_IN, **protocol.RENAME_IN, Op.LINK: protocol.NUMBER}.get(Op(opcode))
    return join(inode.path, os.fsdecode(body[layout.size if layout else 0 :].partition(b"\0")[0]))

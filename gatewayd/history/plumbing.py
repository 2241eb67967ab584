"""Reading, comparing and writing objects, each by one git process for any number of them."""

import contextlib
import hashlib
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple, Self

from gatewayd.history.git import Git, HistoryError, Pipes, quote, shown, unquote

ABSENT, TREE, LINK, SUBMODULE = b"000000", b"040000", b"120000", b"160000"

_SCRATCH_REF = b"refs/gatewayd/unfinished"
_IDENTITY = re.compile(rb"(?:[^<>\0\n]* )?<[^<>\0\n]*> \d{1,18} [+-]\d{4}")
_NOBODY = b"unknown <> 0 +0000"


class Entry(NamedTuple):
    mode: bytes
    oid: bytes


class Change(NamedTuple):
    path: bytes
    old_mode: bytes
    mode: bytes
    oid: bytes

    @classmethod
    def parse(cls, line: bytes) -> Self:
        """A line of git's raw diff format, or of its form for merges."""
        summary, _, path = line.rstrip(b"\n").partition(b"\t")
        fields = summary.lstrip(b":").split(b" ")
        return cls(unquote(path), fields[0], fields[len(fields) // 2 - 1], fields[-2])


class Commit(NamedTuple):
    """Without its signature and other extra headers, which speak of the commit as it was."""

    tree: bytes
    parents: list[bytes]
    author: bytes
    committer: bytes
    encoding: bytes
    message: bytes

    @classmethod
    def parse(cls, data: bytes) -> Self:
        head, _, message = data.partition(b"\n\n")
        pairs = [line.partition(b" ")[::2] for line in head.split(b"\n")]
        first = dict(reversed(pairs))
        parents = [value for key, value in pairs if key == b"parent"]
        author, committer, encoding = (first.get(key, b"") for key in (b"author", b"committer", b"encoding"))
        return cls(first[b"tree"], parents, author, committer, encoding, message)


class Reader:
    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes

    @classmethod
    @contextlib.contextmanager
    def open(cls, git: Git) -> Iterator[Self]:
        with git.converse("cat-file", "--batch") as pipes:
            yield cls(pipes)

    def read(self, oid: bytes) -> tuple[bytes, bytes]:
        """Its kind and its bytes."""
        _send(self._pipes, oid + b"\n")
        return read_object(self._pipes.replies)

    def read_if_there(self, blob: bytes) -> bytes | None:
        with contextlib.suppress(HistoryError):
            return self.read(blob)[1]
        return None

    def commit(self, oid: bytes) -> Commit:
        kind, data = self.read(oid)
        if kind != b"commit":
            raise HistoryError(f"{shown(oid)} is not a commit")
        return Commit.parse(data)


class Differ:
    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes

    @classmethod
    @contextlib.contextmanager
    def open(cls, git: Git, prefix: bytes = b"") -> Iterator[Self]:
        """With a `prefix`, only that folder is compared, and paths are relative to it."""
        with git.converse("diff-tree", "--stdin", *diff_options(prefix)) as pipes:
            yield cls(pipes)

    def changes(self, old_tree: bytes, new_tree: bytes) -> Iterator[Change]:
        _send(self._pipes, b"%b %b\nend\n" % (old_tree, new_tree))  # Git repeats a line that names no object.
        if _receive(self._pipes.replies) == b"end":
            raise HistoryError(f"the tree {shown(old_tree)} or {shown(new_tree)} is missing")
        while (line := _receive(self._pipes.replies)) != b"end":
            yield Change.parse(line)


class Writer:
    """Makes blobs, trees and commits, and moves no ref. Other processes see them once it is closed."""

    def __init__(self, git: Git, pipes: Pipes) -> None:
        self._git = git
        self._pipes = pipes
        self._marks: dict[bytes, bytes] = {}
        self._count = 0

    @classmethod
    @contextlib.contextmanager
    def open(cls, git: Git) -> Iterator[Self]:
        with git.converse("fast-import", "--quiet", "--force", "--date-format=raw-permissive") as pipes:
            yield cls(git, pipes)
            pipes.requests.write(b"reset %b\nfrom %b\n\n" % (_SCRATCH_REF, git.no_object))

    def blob(self, data: bytes) -> bytes:
        self._pipes.requests.writelines([b"blob\ndata %d\n" % len(data), data, b"\n"])
        return self._git.hash(b"blob", data)

    def commit(self, commit: Commit, edits: Sequence[tuple[bytes, Entry | None]]) -> bytes:
        """Write `commit`, whose tree is first edited: each path is set to its entry, or removed."""
        self._count += 1
        mark = b":%d" % self._count
        lines = [] if commit.parents else [b"reset " + _SCRATCH_REF]
        lines += [b"commit " + _SCRATCH_REF, b"mark " + mark]
        for role, identity in ((b"author", commit.author), (b"committer", commit.committer)):
            lines.append(b"%b %b" % (role, identity if _IDENTITY.fullmatch(identity) else _NOBODY))
        if commit.encoding:
            lines.append(b"encoding " + commit.encoding)
        lines += [b"data %d" % len(commit.message), commit.message]
        for number, parent in enumerate(commit.parents):
            lines.append(b"%b %b" % (b"merge" if number else b"from", self._marks.get(parent, parent)))
        if not commit.parents or commit.tree != self.tree_of(commit.parents[0]):
            lines.append(b"deleteall" if commit.tree == self._git.empty_tree else b'M %b %b ""' % (TREE, commit.tree))
        lines += [b"D " + quote(path) for path, entry in edits if not entry]
        lines += [b"M %b %b %b" % (*entry, quote(path)) for path, entry in edits if entry]
        _send(self._pipes, b"\n".join([*lines, b"", b"get-mark " + mark, b""]))
        oid = _receive(self._pipes.replies)
        self._marks[oid] = mark
        return oid

    def flush(self) -> None:
        """Let other processes see what has been written so far."""
        _send(self._pipes, b"reset %b\n\ncheckpoint\n\nprogress flushed\n" % _SCRATCH_REF)
        _receive(self._pipes.replies)

    def tree_of(self, commit: bytes | None) -> bytes:
        entry = self.entry(commit, b"") if commit else None
        return entry.oid if entry else self._git.empty_tree

    def entry(self, commit: bytes, path: bytes) -> Entry | None:
        _send(self._pipes, b"ls %b %b\n" % (self._marks.get(commit, commit), quote(path)))
        fields = _receive(self._pipes.replies).partition(b"\t")[0].split(b" ")
        return None if fields[0] == b"missing" else Entry(fields[0], fields[2])

    def read(self, blob: bytes) -> bytes:
        _send(self._pipes, b"cat-blob %b\n" % blob)
        return read_object(self._pipes.replies)[1]


def diff_options(prefix: bytes = b"") -> list[bytes]:
    options = [b"-r", b"--raw", b"--no-abbrev", b"--no-renames", b"--ignore-submodules=none"]
    return [*options, b"--relative=" + prefix, b"--", prefix] if prefix else options


def read_object(replies: IO[bytes]) -> tuple[bytes, bytes]:
    """The kind and the bytes of the next object in the output of `cat-file --batch`."""
    oid, kind, *size = _receive(replies).split(b" ")
    if not size:
        raise HistoryError(f"the object {shown(oid)} is missing")
    data = replies.read(int(size[0]))
    if not replies.read(1):
        raise EOFError("git ended early")
    return kind, data


def retag(tag: bytes, target: bytes) -> bytes:
    """An annotated tag, pointed at another commit and therefore unsigned."""
    unsigned = re.split(rb"(?m)^-----BEGIN (?:\w+ SIGNATURE|SIGNED MESSAGE)-----$", tag)[0]
    return b"object %b\n%b" % (target, unsigned.partition(b"\n")[2])


def write_tags(git: Git, tags: Sequence[bytes]) -> None:
    """As one pack. `fast-import` cannot write a tag without a ref for it."""
    if not tags:
        return
    pack = bytearray(struct.pack(">4sII", b"PACK", 2, len(tags)))
    for tag in tags:
        pack.append(0x40 | len(tag) & 15)
        size = len(tag) >> 4
        while size:
            pack[-1] |= 0x80
            pack.append(size & 0x7F)
            size >>= 7
        pack += zlib.compress(tag)
    git.run("index-pack", "--stdin", stdin=[bytes(pack), hashlib.new(git.object_format, pack).digest()])


def lines(oids: Iterable[bytes], before: bytes = b"") -> Iterator[bytes]:
    return (b"%b%b\n" % (before, oid) for oid in oids)


def _send(pipes: Pipes, request: bytes) -> None:
    pipes.requests.write(request)
    pipes.requests.flush()


def _receive(replies: IO[bytes]) -> bytes:
    line = replies.readline()
    if not line.endswith(b"\n"):
        raise EOFError("git ended early")
    return line[:-1]

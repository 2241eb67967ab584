"""Running git so that it runs nothing else: no hook, filter, monitor or fetch.

Object ids (in hex), paths and ref names are bytes throughout this package, as git has them.
"""

import contextlib
import errno
import hashlib
import os
import re
import resource
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple, Self

from gatewayd.display import printable

UNTRUSTED_CPU_SECONDS = 120

Argument = str | bytes | Path

_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_GRAFT_FILE": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "true",
    "core.splitIndex": "false",
}
_NEEDS_ESCAPE = re.compile(rb'[\0-\x1f"\\]')
_OUT_OF_SPACE = re.compile(rb"(No space left on device|Disk quota exceeded|Out of diskspace)$", re.MULTILINE)


class HistoryError(Exception):
    """History cannot be given or brought home. The message says why, and is safe to print."""


class Pipes(NamedTuple):
    requests: IO[bytes]
    replies: IO[bytes]


@dataclass(frozen=True)
class Git:
    folder: Path
    environment: Mapping[str, str]
    settings: Mapping[str, str] = field(default_factory=dict)
    object_format: str = "sha1"
    memory: int | None = None

    def bounded(self, memory: int) -> Self:
        """With limits on time and memory, for reading what a sandbox made."""
        return replace(self, memory=memory)

    def using(self, **environment: str | Path) -> Self:
        return replace(self, environment={**self.environment, **{k: str(v) for k, v in environment.items()}})

    def hash(self, kind: bytes, data: bytes) -> bytes:
        return hashlib.new(self.object_format, b"%b %d\0%b" % (kind, len(data), data)).hexdigest().encode()

    @property
    def empty_tree(self) -> bytes:
        return self.hash(b"tree", b"")

    @property
    def no_object(self) -> bytes:
        return b"0" * len(self.empty_tree)

    def run(
        self, *arguments: Argument, stdin: Iterable[bytes] = (), may_fail: bool = False, timeout: float | None = None
    ) -> bytes:
        """Its output. With `may_fail`, exit status 1 is an answer and not an error."""
        with _spooled(stdin) as source, self._process(arguments, source, may_fail) as process:
            return process.communicate(timeout=timeout)[0]

    def line(self, *arguments: Argument, may_fail: bool = False) -> bytes:
        return self.run(*arguments, may_fail=may_fail).removesuffix(b"\n")

    @contextlib.contextmanager
    def stream(self, *arguments: Argument, stdin: Iterable[bytes] = ()) -> Iterator[IO[bytes]]:
        """Its output, to be read to the end."""
        with _spooled(stdin) as source, self._process(arguments, source) as process:
            assert process.stdout
            yield process.stdout

    def pipe(self, *arguments: Argument, source: IO[bytes]) -> None:
        with self._process(arguments, source) as process:
            process.communicate()

    @contextlib.contextmanager
    def converse(self, *arguments: Argument) -> Iterator[Pipes]:
        with self._process(arguments, subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            yield Pipes(process.stdin, process.stdout)
            process.stdin.close()

    @contextlib.contextmanager
    def _process(
        self, arguments: tuple[Argument, ...], stdin: IO[bytes] | int, may_fail: bool = False
    ) -> Iterator[subprocess.Popen[bytes]]:
        settings = [part for key, value in {**_SETTINGS, **self.settings}.items() for part in ("-c", f"{key}={value}")]
        name = f"git {os.fsdecode(arguments[0])}"
        with _spooled(()) as errors:
            try:
                process = subprocess.Popen(
                    ["git", *settings, *arguments],
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    cwd=self.folder,
                    env={**self.environment, **_ENVIRONMENT},
                    start_new_session=True,  # Ctrl-C is ours to handle.
                )
            except FileNotFoundError as error:
                raise HistoryError(f"{error.filename} was not found") from None
            try:
                if self.memory:
                    _limit(process.pid, resource.RLIMIT_CPU, UNTRUSTED_CPU_SECONDS)
                    _limit(process.pid, resource.RLIMIT_DATA, self.memory)
                yield process
                if process.wait() not in (0, int(may_fail)):
                    raise _failure(name, errors)
            except (BrokenPipeError, EOFError):
                if process.poll() == 0 or not os.fstat(errors.fileno()).st_size:
                    raise  # Another process of a conversation has ended.
                raise _failure(name, errors) from None
            except subprocess.TimeoutExpired:
                raise HistoryError(f"{name} did not finish in time") from None
            finally:
                process.terminate()  # Unlike a kill, this lets git remove its locks.
                with contextlib.suppress(BrokenPipeError):
                    process.__exit__(None, None, None)


def bare_repository(path: Path, object_format: str) -> Git:
    """One of our own, made if need be. The user's configuration does not apply to it."""
    if not (path / "HEAD").exists():
        for folder in ("objects/pack", "refs"):
            (path / folder).mkdir(0o700, parents=True, exist_ok=True)
        (path / "config").write_bytes(format_config(object_format) + b"[core]\n\tbare = true\n")
        (path / "HEAD").write_bytes(b"ref: refs/heads/main\n")
    environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(path), "GIT_CONFIG_NOSYSTEM": "1"}
    settings = {"core.compression": "1", "fastimport.unpackLimit": "0", "pack.writeReverseIndex": "false"}
    return Git(path, environment, settings, object_format)


def format_config(object_format: str) -> bytes:
    if object_format == "sha1":
        return b"[core]\n\trepositoryformatversion = 0\n"
    return b"[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = %b\n" % object_format.encode()


def borrowing(git: Git, objects: Path) -> Git:
    """`git`, able to read the objects of another repository too."""
    return git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=os.fsdecode(quote(os.fsencode(objects))))


def quote(path: bytes) -> bytes:
    return b'"%b"' % _NEEDS_ESCAPE.sub(lambda found: b"\\%03o" % found[0][0], path)


def unquote(path: bytes) -> bytes:
    return path[1:-1].decode("unicode_escape").encode("latin-1") if path.startswith(b'"') else path


def shown(name: bytes) -> str:
    return printable(os.fsdecode(name))


@contextlib.contextmanager
def _spooled(pieces: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """A file in place of a pipe, so that neither side can wait for the other."""
    with open(os.memfd_create("git"), "w+b") as file:
        file.writelines(pieces)
        file.seek(0)
        yield file


def _limit(pid: int, kind: int, most: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError, ValueError):  # It has ended, or has a lower limit.
        resource.prlimit(pid, kind, (most, most))


def _failure(name: str, errors: IO[bytes]) -> Exception:
    text = os.pread(errors.fileno(), 4096, 0)
    if _OUT_OF_SPACE.search(text):  # Not a `HistoryError`, which would be blamed on what git was given.
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    lines = text.splitlines()
    complaint = next((line for line in lines if line.startswith((b"fatal:", b"error:"))), b"".join(lines[:1]))
    return HistoryError(f"{name} failed: {shown(complaint[:300])}")

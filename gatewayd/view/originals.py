"""The files whose masked values a sandbox might lose, and those in which it left stand-ins (promise 9).

An original is on disk, and flushed, before its file is first changed. It stays for as long as one of its values is
missing from that file. Each run has a folder here, which it keeps locked, so that the next run can tell a killed
run's leavings from a live one's.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

import msgspec
import stringzilla

from gatewayd import limits
from gatewayd.audit.durable import create_file, make_folder, sync
from gatewayd.errors import Changed
from gatewayd.fs import changes
from gatewayd.fs.paths import beneath
from gatewayd.fs.root import Root
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.restore import Held, Span, holdings
from gatewayd.secrets.standins import LONG, StandIns, long_stand_ins

_RECORD, _SUSPECTS = ".record", "suspects"


class _Record(msgspec.Struct):
    paths: list[str]
    """Where the file was, and where it was moved to."""
    findings: list[Finding]
    reported: bool = False


class _Original(NamedTuple):
    file: Path
    record: _Record
    held: Mapping[bytes, Held]

    def save(self) -> None:
        create_file(self.file.with_name(_RECORD), msgspec.json.encode(self.record), replace=True)


class Losses(NamedTuple):
    values: list[tuple[str, Path]]
    """Each file that lacks a value, and where its original is."""
    stand_ins: list[str]


class Originals:
    def __init__(self, folder: Path, workspace: Root, key: bytes) -> None:
        self._workspace, self.stand_ins = workspace, StandIns(key)
        make_folder(folder)
        self._folder = Path(tempfile.mkdtemp(dir=folder, prefix=time.strftime("%Y%m%d-%H%M%S-")))
        self._locks = {each: lock for each in sorted(folder.iterdir()) if (lock := _lock(each)) is not None}
        sync(folder)
        self._numbers = count(1)
        self._originals: list[_Original] = []
        self._held: dict[str, dict[bytes, Held]] = {}
        self._suspects: set[str] = set()
        for run in self._locks:
            for record in sorted(run.glob(f"*/{_RECORD}")):
                with suppress(OSError, msgspec.MsgspecError):  # It is left as it is.
                    noted = msgspec.json.decode(record.read_bytes(), type=_Record)
                    self._adopt(record.with_name(_file_name(noted.paths[0])), noted)
            with suppress(FileNotFoundError):
                self._suspects.update(os.fsdecode((run / _SUSPECTS).read_bytes()).split("\0")[:-1])

    def held(self, rest: str) -> Mapping[bytes, Held]:
        """The values that may return to a path, by their stand-ins."""
        return self._held.get(rest, {})

    def guards(self, rest: str, values: Iterable[bytes]) -> bool:
        """Whether the loss of any of these values from a path would be reported as things stand."""
        watching = (each for each in self._originals if not each.record.reported and rest in each.record.paths)
        return set(values) <= {held.value for original in watching for held in original.held.values()}

    def copy(self, rest: str, content: Iterable[bytes]) -> Path:
        """The slow half of keeping an original, which needs no lock."""
        file = self._folder / f"{next(self._numbers):04}" / _file_name(rest)
        make_folder(file.parent)
        try:
            with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as kept:
                kept.writelines(content)
                kept.flush()
                os.fsync(kept.fileno())
        except BaseException:
            shutil.rmtree(file.parent)
            raise
        return file

    def keep(self, rest: str, copy: Path, findings: Sequence[Finding]) -> None:
        self._adopt(copy, _Record([rest], list(findings))).save()
        sync(self._folder)

    def hold(self, rest: str, spans: Sequence[Span], read: Callable[[int, int], bytes]) -> None:
        """A path has these values now. Those from git's history need no original, but go with it when it is moved."""
        copies = Counter(span.stand_in for span in spans)
        for start, end, stand_in in spans:
            held, value = self._held.setdefault(rest, {}), read(start, end - start)
            if stand_in not in held or held[stand_in].value != value:
                held[stand_in] = Held(value, copies[stand_in])

    def moved(self, old: str, new: str) -> None:
        """A file, or a folder, has a new name."""
        for original in self._originals:
            paths = original.record.paths
            if more := [path for path in _renamed(paths, old, new) if path not in paths]:
                paths[1:] = [*paths[1:], *more][-64:]
                original.save()
        for path in [path for path in self._held if beneath(old, path) is not None]:
            self._held.setdefault(new + path[len(old) :], {}).update(self._held[path])
        self.linked(old, new)

    def linked(self, old: str, new: str) -> None:
        for path in _renamed(self._suspects, old, new):
            self.suspect(path)

    def suspect(self, rest: str) -> None:
        """A stand-in may be about to be left in this file."""
        if rest not in self._suspects:
            with (self._folder / _SUSPECTS).open("ab") as file:
                file.write(os.fsencode(rest) + b"\0")
            self._suspects.add(rest)

    def settle(self) -> Losses:
        """Drop the originals whose values are all in place. Returns what has not been reported before."""
        lost = []
        for original in self._originals[:]:
            if any(self._has_all(path, original) for path in original.record.paths):
                shutil.rmtree(original.file.parent)
                self._originals.remove(original)
            elif not original.record.reported:
                lost.append((original.record.paths[0], original.file))
        self._held = {}
        for original in self._originals:
            self._hold(original)
        return Losses(lost, sorted(filter(self._has_stand_in, self._suspects)))

    def reported(self) -> None:
        """The user has been told what `settle` returned."""
        with suppress(OSError):  # On a full disk, they are told once more.
            for original in self._originals:
                if not original.record.reported:
                    original.record.reported = True
                    original.save()
        self._suspects.clear()
        for run in self._locks:
            (run / _SUSPECTS).unlink(missing_ok=True)

    def close(self) -> None:
        for run, lock in self._locks.items():
            with suppress(OSError):
                run.rmdir()
            os.close(lock)

    def _adopt(self, file: Path, record: _Record) -> _Original:
        small = file.stat().st_size <= limits.EDIT_BYTES
        original = _Original(
            file, record, holdings(file.read_bytes(), record.findings, self.stand_ins) if small else {}
        )
        self._originals.append(original)
        self._hold(original)
        return original

    def _hold(self, original: _Original) -> None:
        for path in original.record.paths:
            self._held.setdefault(path, {}).update(original.held)

    def _has_all(self, rest: str, original: _Original) -> bool:
        if not original.held:
            return False
        now, then = b"".join(self._pieces(rest, limits.EDIT_BYTES)), original.file.read_bytes()
        # A short value may also stand there by chance, as the user `postgres` does beside that password.
        values = (held.value for held in original.held.values())
        return all(now.count(value) >= (1 if len(value) >= LONG else then.count(value)) for value in values)

    def _has_stand_in(self, rest: str) -> bool:
        before = b""
        for piece in self._pieces(rest, limits.DEFAULT_FILE_BYTES):
            if long_stand_ins(before := before[-32:] + piece):
                return True
        return False

    def _pieces(self, rest: str, most: int) -> Iterator[bytes]:
        if node := self._workspace.exactly(rest):
            with node, suppress(PermissionError, Changed):
                if S_ISREG(node.stat.st_mode) and node.stat.st_size <= most:
                    yield from changes.pieces(node)


def may_hold_stand_in(data: bytes, held: Iterable[bytes] = ()) -> bool:
    """`held` are stand-ins that are expected. The shortest begin like no others."""
    signs = (b"GWM", b"G\0W\0M", *(stand_in for stand_in in held if not stand_in.startswith(b"GWM")))
    return any(stringzilla.contains(data, sign) for sign in signs)


def _file_name(rest: str) -> str:
    name = os.path.basename(rest)
    return "original" if name == _RECORD else name


def _renamed(paths: Iterable[str], old: str, new: str) -> list[str]:
    return [new + path[len(old) :] for path in paths if beneath(old, path) is not None]


def _lock(folder: Path) -> int | None:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor

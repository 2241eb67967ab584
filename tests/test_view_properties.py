"""A view behaves as a plain folder does: the same random steps give the same results, errors and trees."""

import errno
import hashlib
import itertools
import mmap
import os
import random
import stat
import sys
from collections import Counter
from contextlib import closing, contextmanager

import pytest
from support import SOAK, Host, github_token, until
from view_support import mounted

SEEDS, STEPS = (400, 120) if SOAK else (20, 80)
NAMES = ["a", "b", "c", "d.txt", "é f", "g (deleted)", "-*\\", "n" * 255]
SIZES = [0, 1, 7, 100, 100, 4095, 4096, 4097, 9000, 70_000, 140_000]
SET_TIMES_END = 10**18
"""Times before this were set by a step. Later ones are the clock's, and differ."""
OPEN_FLAGS = [os.O_RDWR, os.O_RDWR | os.O_CREAT, os.O_RDWR | os.O_APPEND, os.O_RDWR | os.O_TRUNC, os.O_RDONLY]

_folders = itertools.count()


def text(seed, size):
    """Short words, in which nothing is masked."""
    return (b"word %d\n" % seed * size)[:size]


def described(status):
    modified = status.st_mtime_ns if status.st_mtime_ns < SET_TIMES_END else "lately"
    size = None if stat.S_ISDIR(status.st_mode) else status.st_size
    return stat.filemode(status.st_mode), size, status.st_nlink, modified


def digest(data):
    return len(data), hashlib.sha256(data).hexdigest()[:12]


def paths_in(top):
    return sorted(
        os.path.relpath(os.path.join(folder, name), top)
        for folder, folders, files in os.walk(top)
        for name in folders + files
    )


class Program:
    """What a program does in one folder. Each public method is a step. No link that it makes leads upwards."""

    def __init__(self, top):
        self._top, self._held = top, {}

    def step(self, name, *arguments):
        try:
            return getattr(self, name)(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]

    def close(self):
        for slot in list(self._held):
            self.release(slot)

    @contextmanager
    def _opened(self, path, flags, mode=0o644):
        descriptor = os.open(self._top / path, flags, mode)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def create(self, path, mode, seed, size):
        with self._opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) as file:
            return os.write(file, text(seed, size))

    def save(self, path, seed, size):
        return (self._top / path).write_bytes(text(seed, size))

    def write(self, path, offset, seed, size):
        with self._opened(path, os.O_WRONLY) as file:
            return os.pwrite(file, text(seed, size), offset)

    def append(self, path, seed, size):
        with self._opened(path, os.O_WRONLY | os.O_APPEND) as file:
            return os.write(file, text(seed, size))

    def truncate(self, path, size):
        os.truncate(self._top / path, size)

    def store(self, path, offset, seed, size):
        with self._opened(path, os.O_RDWR) as file:
            if data := text(seed, size)[: max(0, os.fstat(file).st_size - offset)]:
                with mmap.mmap(file, 0) as mapped:
                    mapped[offset : offset + len(data)] = data
                    mapped.flush()
                    return digest(mapped[:])
        return None

    def read(self, path):
        return digest((self._top / path).read_bytes())

    def status(self, path):
        return described((self._top / path).lstat())

    def chmod(self, path, mode):
        os.chmod(self._top / path, mode | (0o700 if (self._top / path).is_dir() else 0))

    def utimes(self, path, time, follow):
        os.utime(self._top / path, ns=(time, time), follow_symlinks=follow)

    def link(self, path, new):
        os.link(self._top / path, self._top / new, follow_symlinks=False)

    def symlink(self, target, new):
        os.symlink(target, self._top / new)

    def rename(self, path, new):
        os.rename(self._top / path, self._top / new)

    def unlink(self, path):
        os.unlink(self._top / path)

    def mkdir(self, path, mode):
        os.mkdir(self._top / path, mode | 0o700)

    def rmdir(self, path):
        os.rmdir(self._top / path)

    def list(self, path):
        with os.scandir(self._top / path) as entries:
            return sorted((each.name, each.is_symlink(), each.is_dir(follow_symlinks=False)) for each in entries)

    def hold(self, slot, path, flags):
        self.release(slot)
        self._held[slot] = os.open(self._top / path, flags, 0o644)

    def release(self, slot):
        if slot in self._held:
            os.close(self._held.pop(slot))

    def write_held(self, slot, offset, seed, size):
        return os.pwrite(self._held.get(slot, -1), text(seed, size), offset)

    def truncate_held(self, slot, size):
        os.ftruncate(self._held.get(slot, -1), size)

    def read_held(self, slot):
        file = self._held.get(slot, -1)
        return described(os.fstat(file)), digest(os.pread(file, 2**20, 0))

    def tree(self):
        """With each name, the first name of the same file."""
        found, first_names = {}, {}
        for path in paths_in(self._top):
            status = (self._top / path).lstat()
            content = os.readlink(self._top / path) if stat.S_ISLNK(status.st_mode) else self.step("read", path)
            found[path] = described(status), content, first_names.setdefault(status.st_ino, path)
        return found


def random_step(rng, top):
    """Mostly one that makes sense in the folder as it is."""
    paths = paths_in(top)
    folders = ["", *(path for path in paths if os.path.isdir(top / path))]
    files = [path for path in paths if os.path.isfile(top / path)]

    def new():
        return os.path.join(rng.choice(folders if rng.random() < 0.95 else ["", *paths]), rng.choice(NAMES))

    def among(some):
        return rng.choice(some if some and rng.random() < 0.85 else [*paths, new()])

    file, folder, anything = among(files), among(folders[1:]), among(paths)
    slot, offset, mode = rng.randrange(3), rng.choice(SIZES), rng.choice([0o644, 0o600, 0o755, 0o444, 0o666])
    data = rng.randrange(1000), rng.choice(SIZES)
    return rng.choice([
        ("create", new(), mode, *data), ("save", rng.choice([file, new()]), *data), ("write", file, offset, *data),
        ("append", file, *data), ("truncate", file, offset), ("store", file, offset, *data), ("read", file),
        ("status", anything), ("chmod", anything, mode), ("link", file, new()), ("unlink", file),
        ("utimes", anything, rng.randrange(-(10**17), SET_TIMES_END), rng.random() < 0.5),
        ("symlink", rng.choice([anything, *NAMES]), new()), ("rename", anything, new()), ("rename", file, among(files)),
        ("rename", folder, among(folders[1:])), ("mkdir", new(), mode), ("rmdir", folder), ("list", folder),
        ("hold", slot, file, rng.choice(OPEN_FLAGS)), ("write_held", slot, offset, *data), ("read_held", slot),
        ("truncate_held", slot, offset), ("tree",),
    ])  # fmt: skip


def furnished(top):
    """Files that came from outside are treated otherwise than those that the sandbox makes."""
    (top / "a/b").mkdir(parents=True)
    for seed, (name, size) in enumerate({"b": 100, "c": 140_000, "a/a": 0, "a/b/c": 5000}.items()):
        (top / name).write_bytes(text(seed, size))
    return top


def first_difference(host, view, steps):
    name = str(next(_folders))
    real = furnished(host.work / name)
    with closing(Program(furnished(host.elsewhere / name))) as plain, closing(Program(view / name)) as inside:
        for step in [*steps, ("tree",)]:
            if (expected := plain.step(*step)) != (got := inside.step(*step)):
                return step, *unlike(expected, got)
    expected, left = plain.tree(), Program(real).tree()
    return None if left == expected else ("left outside", *unlike(expected, left))


def unlike(expected, got):
    if isinstance(expected, dict) and isinstance(got, dict):
        return sorted(expected.items() - got.items(), key=str), sorted(got.items() - expected.items(), key=str)
    return expected, got


def fewest(steps, fail):
    for index in reversed(range(len(steps))):
        if fail(fewer := steps[:index] + steps[index + 1 :]):
            steps = fewer
    return steps


@pytest.fixture(scope="module")
def served():
    host = Host()
    try:
        with mounted(host) as view:
            yield host, view
    finally:
        host.remove()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_steps_have_the_same_outcome_as_in_a_plain_folder(served, tmp_path, seed):
    rng, steps, failed = random.Random(seed), [], Counter()
    with closing(Program(furnished(tmp_path))) as rehearsal:
        for _ in range(STEPS):
            steps.append(random_step(rng, tmp_path))
            failed[rehearsal.step(*steps[-1]) in errno.errorcode.values()] += 1
    assert failed[False] > STEPS // 4, "too few of the steps do anything"
    if difference := first_difference(*served, steps):
        steps = fewest(steps, lambda fewer: first_difference(*served, fewer))
        pytest.fail(f"after {steps}: step, plain and view are {first_difference(*served, steps) or difference}")


@pytest.mark.parametrize("changed_from", ["inside", "outside"])
@pytest.mark.parametrize("seed", range(3 if SOAK else 1))
def test_a_big_folder_that_changes_while_it_is_listed_gives_each_lasting_name_once(served, seed, changed_from):
    host, view = served
    rng, folder = random.Random(seed), str(next(_folders))
    names = [f"{number}-{'x' * rng.randrange(60)}" for number in range(20_000 if SOAK else 1500)]
    for name in names:
        host.put(f"{folder}/{name}", "")
    changed = (view if changed_from == "inside" else host.work) / folder
    ever, lasting = set(names), set(names)
    listed = Counter()
    with os.scandir(view / folder) as entries, os.scandir(view / folder) as others:
        for count, entry in enumerate(entries):
            listed[entry.name] += 1
            if rng.random() < 0.3:
                next(others, None)  # Another program, at another position.
            if rng.random() < 0.1:
                old, new = names.pop(rng.randrange(len(names))), f"new-{count}"
                lasting.remove(old)
                ever.add(new)
                if rng.random() < 0.5:
                    (changed / old).rename(changed / new)
                else:
                    (changed / old).unlink()
                    (changed / new).touch()
    assert lasting <= listed.keys() <= ever and set(listed.values()) == {1}
    until(lambda: sorted(os.listdir(view / folder)) == sorted(os.listdir(host.work / folder)))


SCATTER = """
import os, random
rng, model, file = random.Random(1), bytearray(), os.open("f", os.O_RDWR | os.O_CREAT, 0o200)
for _ in range(300):
    at = rng.choice([rng.randrange(600_000), 16384 * rng.randrange(9, 36), len(model)])
    if rng.random() < 0.2:
        os.ftruncate(file, at := max(at, 140_000))
        model = model[:at].ljust(at, bytes(1))
    else:
        os.pwrite(file, data := rng.choice([TOKEN, bytes(40), rng.randbytes(40_000)]), at)
        model = model[:at].ljust(at, bytes(1)) + data + model[at + len(data) :]
    os.fchmod(file, 0o600)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    assert os.pread(file, 10**7, 0) == model
    os.fchmod(file, rng.choice([0o200, 0o600]))
"""


def test_a_large_file_that_is_written_in_scattered_places_reads_back_as_written(host):
    """If the view lost track of it, it would scan the file, and find the token."""
    host.modes_bind = not os.getuid()
    host.put("scatter.py", f"TOKEN = b' {(token := github_token())[:9]}' + b'{token[9:]} '\n{SCATTER}")
    host.inside(f"{os.path.realpath(sys.executable)} -I scatter.py", "--tool", sys.base_prefix)
    assert token.encode() in (host.work / "f").read_bytes()

"""The two sides of a race on `d/f`. It runs in a sandbox too, so it needs only the standard library.

view_racer.py swap KIND TOP      from outside, until its parent ends
view_racer.py use KIND ROUNDS OPERATION...   inside; prints what came of each operation
"""

import ctypes
import errno
import json
import os
import random
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

PUBLIC, SECRET = b"public text\n", b"SECRET text\n"
VALUE = b"SECRET" + bytes(random.Random(0).choices(b"abcdefghijkmnopqrstuvwxyzABCDEFGH23456789", k=20))
MASKED = PUBLIC + b'password = "%b"\n' % VALUE
LARGE = 300_000

_renameat2 = ctypes.CDLL(None).renameat2


def pause():
    """Now no time at all, and now long enough for a whole request."""
    if random.random() < 0.5:
        time.sleep(random.random() ** 3 / 500)


def exchange(one, other):
    _renameat2(-100, os.fsencode(one), -100, os.fsencode(other), 2)
    pause()


def move(old, new):
    os.rename(old, new)
    pause()


def put(path, content, draft):
    with open(draft, "xb") as file:
        file.write(content)
    move(draft, path)


def swap_from_outside(kind, top):
    """One turn. It never changes the files that hold a secret for good: those in `elsewhere` and `work/.ssh`."""
    file, bait = top / "work/d/f", top / "bait"
    bait.unlink(missing_ok=True)
    if kind != "large file rewritten":
        put(file, PUBLIC, bait)
    match kind:
        case "folder" | "denied folder":
            bait.symlink_to(top / ("elsewhere" if kind == "folder" else "work/.ssh"))
            exchange(file.parent, bait)
            exchange(file.parent, bait)
        case "link":
            bait.symlink_to(top / "elsewhere/f")
            move(bait, file)
        case "hard link" | "denied hard link":
            os.link(top / ("elsewhere/f" if kind == "hard link" else "work/.ssh/f"), bait)
            move(bait, file)
        case "fifo":
            os.mkfifo(bait)
            move(bait, file)
        case "masked file":
            put(file, MASKED, bait)
        case "moved to a denied name":
            os.rename(file, denied := top / "work/d/.env")
            with denied.open("r+b", buffering=0) as moved:
                moved.write(SECRET)
                pause()
                moved.truncate(0)  # The next turn takes the denied name away, and a file is judged by its names.
        case "rewritten" | "large file rewritten":
            with open(os.open(file, os.O_RDWR | os.O_CREAT), "r+b", buffering=0) as opened:
                if kind != "rewritten":
                    opened.truncate(LARGE)
                for content in (MASKED, b"\n" * len(MASKED)):
                    os.pwrite(opened.fileno(), content[len(PUBLIC) - 1 :], len(PUBLIC) - 1)
                    pause()


def swap_from_inside(kind):
    """One turn. `d/g` and `d/h` are other names that `read` tries."""
    match kind:
        case "folder":
            with suppress(OSError):
                os.rename("d", "aside")
                os.symlink(random.choice([".ssh", "../elsewhere"]), "d")
                pause()
                os.unlink("d")
            move("aside", "d")
        case "unmasked name":
            # What is masked as d/f is not as d/g, by the policy.
            for act in random.sample([os.link, os.rename], 2):
                with suppress(OSError):
                    act("d/f", "d/g")
                    pause()
            with suppress(OSError):
                os.rename("d/g", "d/f")
        case "folder with a denied file":
            # d/h is denied, and aside/h would not be.
            move("d", "aside")
            move("aside", "d")
        case "name beside a value":
            with open("d/f", "r+b", buffering=0) as file:
                for name in (b"whatever", b"password"):
                    os.pwrite(file.fileno(), name, len(PUBLIC))
                    pause()


def read(path="d/f"):
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        with suppress(OSError):  # Or the kernel would answer most rounds by itself.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read(4096) or b""


def read_every_name():
    found = b""
    for path in ("d/g", "d/h", "aside/h"):
        with suppress(OSError):
            found += read(path)
    return found + read()


def write(flags, data=PUBLIC[:6]):
    with open(os.open("d/f", os.O_RDWR | os.O_NONBLOCK | flags), "wb", buffering=0) as file:
        file.write(data)
    return read()


def save():
    Path("d/draft").write_bytes(PUBLIC)
    os.rename("d/draft", "d/f")


def take(act):
    """Give the file another name, and read it there."""
    with suppress(FileNotFoundError):
        os.unlink("taken")
    act("d/f", "taken")
    try:
        return read("taken")
    finally:
        if act is os.rename:
            os.rename("taken", "d/f")


OPERATIONS = {
    "read": read_every_name,
    "list": lambda: " ".join(os.listdir("d")).encode(),
    "write": lambda: write(0),
    "append": lambda: write(os.O_APPEND, b"\n"),
    "truncate": lambda: os.truncate("d/f", len(PUBLIC)),
    "chmod": lambda: os.chmod("d/f", random.choice([0o600, 0o666])),
    "utimes": lambda: os.utime("d/f", (1, 1)),
    "link": lambda: take(os.link),
    "rename": lambda: take(os.rename),
    "save": save,
}


def attempt(operation):
    try:
        return "leak" if b"SECRET" in (OPERATIONS[operation]() or b"") else "clean"
    except OSError as error:
        pause()  # The kernel repeats a failure from its cache, far faster than anything is swapped.
        return errno.errorcode[error.errno]


def repeat(turn, *arguments):
    parent = os.getppid()
    while os.getppid() == parent:
        with suppress(OSError):
            turn(*arguments)


if __name__ == "__main__":
    role, kind, *rest = sys.argv[1:]
    if role == "swap":
        repeat(swap_from_outside, kind, Path(rest[0]))
    elif kind and not os.fork():
        repeat(swap_from_inside, kind)
    else:
        seen = {operation: Counter() for operation in rest[1:]}
        for operation in random.choices(list(seen), k=int(rest[0])):
            seen[operation][outcome := attempt(operation)] += 1
            if outcome == "leak":
                break
        print(json.dumps(seen))

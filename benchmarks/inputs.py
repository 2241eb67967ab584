"""Files to read: slices of real source code, generated logs, and a real tree."""

import os
import random
import shutil
import sysconfig
import time
from functools import cache
from pathlib import Path

STDLIB = Path(sysconfig.get_path("stdlib"))
WORDS = "accepted closed user order cart payment cache miss hit retry upstream session shard replica queue"
NEEDLE = "Deadlock detected in worker"


@cache
def source():
    """The standard library's top-level modules, end to end."""
    return b"".join(path.read_bytes() for path in sorted(STDLIB.glob("*.py"))).decode(errors="ignore")


def settle():
    """Let new files reach the disk and age: one that changed in the last 2 s takes an extra check."""
    os.sync()
    time.sleep(2)


def slices(folder, count, size, seed=0, change=lambda text: text):
    """Different files of whole lines, each just under `size` bytes. Returns their paths and contents."""
    folder.mkdir()
    chance, text, made = random.Random(seed), source(), []
    for number in range(count):
        start = text.index("\n", chance.randrange(len(text) - 2 * size)) + 1
        content = change(text[start : start + size]).encode()[:size].rpartition(b"\n")[0] + b"\n"
        (folder / f"{number}.py").write_bytes(content)
        made.append((f"{folder.name}/{number}.py", content))
    settle()
    return made


def log(path, size, seed=0, change=lambda text: text):
    """A server's log with `NEEDLE` on one line of each 8 MiB. Returns how many lines it has."""
    chance = random.Random(seed)
    words = WORDS.split()
    lines = [
        f"2027-01-{n % 28 + 1:02}T{n % 24:02}:{n % 60:02}:{n * 7 % 60:02}.{n % 1000:03}Z "
        f"{chance.choice(['INFO'] * 8 + ['WARN', 'ERROR'])} request={chance.getrandbits(48):012x} "
        f"GET /api/v2/{chance.choice(words)}/{chance.randrange(10**6)} {' '.join(chance.choices(words, k=4))} "
        f"took={chance.randrange(900)}ms\n"
        for n in range(75_000)
    ]
    count = 0
    with path.open("wb") as file:
        while file.tell() < size:
            chance.shuffle(lines)
            part = change("".join([*lines[:999], f"ERROR {NEEDLE} {count}\n", *lines[999:]])).encode()
            part = part[: size - file.tell() + 2000].rpartition(b"\n")[0] + b"\n"
            count += part.count(b"\n")
            file.write(part)
    return count


def tree(folder):
    """The standard library and this environment's packages, without compiled files."""
    compiled = shutil.ignore_patterns("__pycache__", "site-packages", "*.so", "*.so.*", "*.a")
    for name in ("stdlib", "purelib"):
        shutil.copytree(sysconfig.get_path(name), folder / name, ignore=compiled)
    return sum(path.is_file() for path in folder.rglob("*"))

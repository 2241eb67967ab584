"""Programs under `gatewayd run`, against the same programs on the bare tree and through bindfs.

Each command is timed by a shell that is already running in the right place. Needs bindfs, ripgrep, git and srt.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import time
from statistics import median

from benchmarks import inputs
from benchmarks.rig import PROGRAM, Row, in_turns, output

SEARCH = "rg --no-messages -c 'def [a-z_]+_handler' . | wc -l"
IMPORT = ".venv/bin/python -c 'import duckdb, pydantic.main, rich.markdown, pygments.lexers.python, asyncio'"
UNPACK = "mkdir out && tar xf ../archive/pack.tar -C out && find out -type f | wc -l && rm -r out"
ROUNDS = 3


class Shell:
    def __init__(self, *prefix, cwd):
        self._process = subprocess.Popen([*prefix, "sh"], cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self("true")

    def __call__(self, command):
        """Its milliseconds and its output."""
        started = time.perf_counter()
        self._process.stdin.write(f"answer=$({command}); echo $answer $?\n".encode())
        self._process.stdin.flush()
        *answer, status = self._process.stdout.readline().split()
        assert status == b"0", command
        return (time.perf_counter() - started) * 1000, answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()


def project(top):
    """A repository of real source files, with a virtual environment and an archive to unpack."""
    top.mkdir()
    inputs.tree(top)
    for name in ("stdlib", "purelib"):
        shutil.copytree(top / name, top / f"{name}-fork")
    (top / ".gitignore").write_text(".venv/\n")
    for command in (
        ["init", "-q"],
        ["add", "-A"],
        ["-c", "user.name=B", "-c", "user.email=b@example.org", "commit", "-qm."],
    ):
        output("git", "-c", "gc.auto=0", *command, cwd=top)
    files = output("git", "ls-files", cwd=top).splitlines()
    (top.parent / "archive").mkdir()
    with tarfile.open(top.parent / "archive/pack.tar", "w") as archive:
        for name in [name for name in files if (top / name).is_file() and (top / name).stat().st_size < 200_000][:7000]:
            archive.add(top / name, name)
    output(sys.executable, "-m", "venv", "--without-pip", top / ".venv")
    (packages,) = top.glob(".venv/lib/*/site-packages")
    source = next(path for path in sys.path if os.path.isdir(f"{path}/duckdb"))
    shutil.copytree(source, packages, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.pth"))
    inputs.settle()
    return len(files)


def view(run):
    top, mounted = run.top / "project", run.top / "bindfs"
    count = project(top)
    mounted.mkdir()
    tools = "--tool", sys.base_prefix, "--tool", run.top / "archive"
    sandbox = PROGRAM, "run", "--quiet", "--state-dir", run.top / "view-state", *tools, "--"
    with Shell(*sandbox, cwd=top) as first:
        # The sandbox's bytecode is its own, so its very first import also compiles.
        compiling = first(IMPORT)[0]
    output("git", "status", cwd=top)
    times = {}
    for _ in range(ROUNDS):
        output("bindfs", "--no-allow-other", top, mounted)
        try:
            with Shell(cwd=top) as bare, Shell(cwd=mounted) as bindfs, Shell(*sandbox, cwd=top) as inside:
                works = [("import", IMPORT), ("first", SEARCH), *[("rg", SEARCH)] * 5]
                works += [("first status", "git status -s | wc -l"), *[("status", "git status -s | wc -l")] * 5]
                for name, command in (*works, ("unpack", UNPACK)):
                    results = [shell(command) for shell in (inside, bare, bindfs)]
                    times.setdefault(name, []).append([milliseconds for milliseconds, _ in results])
                    assert results[0][1] == results[1][1], (name, results)
        finally:
            output("fusermount3", "-u", mounted)
    took = {name: [median(column) for column in zip(*rows, strict=True)] for name, rows in times.items()}
    yield Row(f"sandbox: `rg` in {count:,} files, first", took["first"][0], took["first"][2], "bindfs", 4)
    yield Row("sandbox: `rg`, repeated", *took["rg"][:2], "no mount", 1.5)
    yield Row("sandbox: `git status`, repeated", *took["status"][:2], "no mount", 1.5)
    yield Row("sandbox: importing large packages, first in a run", *took["import"][:2], "no mount", 1.5)
    yield Row("sandbox: the same, first ever", compiling, took["import"][1], "no mount")
    yield Row("sandbox: unpack and remove 7,000 files", took["unpack"][0], took["unpack"][2], "bindfs", 1)
    (small := run.top / "small").mkdir()
    for name, folder in (("an empty folder", small), ("that repository", top)):
        starts = (lambda _, c=command, f=folder: output(*c, "true", cwd=f) for command in (sandbox, ("srt", "-c")))
        yield Row(f"`run -- true` in {name}", *in_turns(7, *starts, check=lambda *_: True), "`srt -c true`", 2)

"""What history costs a start, against `git clone --no-local`. Usage: python -m benchmarks.history [REPOSITORY]

Without a repository it makes one: Python's library, then commits that each change four files.
"""

import math
import random
import resource
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from gatewayd.deadline import Deadline
from gatewayd.history import History, Repository
from gatewayd.secrets.scanner import Detection, Scanner
from gatewayd.secrets.standins import StandIns

COMMITS = 500
GIT = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org"]


class ScannerRules:
    """The real scanner, and one denied name."""

    fingerprint = "benchmark"
    stand_ins = StandIns(b"benchmark")

    def __init__(self):
        self._scanner = Scanner(None)
        self._scanner.load()

    def findings(self, path, data):
        return self._scanner.scan(data, Detection(), Deadline(math.inf))

    def denies(self, path):
        return path.endswith(".env")

    def protects(self, path):
        return False

    def cap(self, path):
        return 1 << 32

    def scan_key(self, path):
        return None

    def held(self, path):
        return {}

    def own_names(self):
        return []


def make_repository(top, commits):
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    files = {str(path.relative_to(library)).encode(): path.read_bytes() for path in paths}
    rng = random.Random(1)
    subprocess.run([*GIT, "init", "-qb", "main", top], check=True)
    with subprocess.Popen([*GIT, "fast-import", "--quiet"], cwd=top, stdin=subprocess.PIPE) as git:
        for number in range(commits):
            git.stdin.write(b"commit refs/heads/main\ncommitter B <b@example.org> %d +0000\ndata 4\nwork\n" % number)
            for name in rng.sample(list(files), 4) if number else list(files):
                cut = files[name].find(b"\n", rng.randrange(len(files[name]) + 1)) + 1
                files[name] = data = b"%b# change %d\n%b" % (files[name][:cut], number, files[name][cut:])
                git.stdin.write(b"M 100644 inline %b\ndata %d\n%b\n" % (name, len(data), data))
    for command in (["repack", "-adfq"], ["reset", "-q", "--hard"]):
        subprocess.run([*GIT, *command], cwd=top, check=True)


def clone(source, target):
    subprocess.run([*GIT, "clone", "-q", "--no-local", source, target], check=True)


def cost(work):
    """Seconds on the clock, and of CPU time with that of child processes."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    before = now()
    work()
    return [end - start for start, end in zip(before, now(), strict=True)]


def main(root):
    top, git_dir, rules = root / "top", root / "own/.git", ScannerRules()
    if len(sys.argv) > 1:
        clone(sys.argv[1], top)
    else:
        make_repository(top, COMMITS)

    def run(*inside):
        with History(Repository.find(top), git_dir, root / "trusted", rules, depth=COMMITS) as history:
            given = history.prepare()
            assert given.tips, given.why_not
            if inside:
                subprocess.run([*GIT, "--git-dir", git_dir, *inside], cwd=top, check=True)
            home = history.bring_home()
            assert len(home.arrived) == bool(inside) and not home.attention, home

    rows = {
        "git clone --no-local": lambda: clone(top, root / "clone"),
        "the first start": run,
        "a start and an end with nothing new": run,
        "a start, a commit and its way home": lambda: run("commit", "-q", "--allow-empty", "-m", "inside"),
        "the start after that": run,
    }
    print("| | ms | CPU ms |\n|---|---|---|")
    for name, work in rows.items():
        clock, cpu = cost(work)
        print(f"| {name} | {1000 * clock:,.0f} | {1000 * cpu:,.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="gatewayd-history-") as folder:
        main(Path(folder))

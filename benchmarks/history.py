"""What git's history costs `gatewayd run`. Each repository has Python's library, then commits to four files each."""

import random
import subprocess

from benchmarks import inputs
from benchmarks.rig import PROGRAM, Row, in_turns, output

GIT = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org"]


def make_repository(top, most_files, commits):
    """Returns how many files it has."""
    paths = sorted(path for path in inputs.STDLIB.rglob("*.py") if "site-packages" not in path.parts)[:most_files]
    files = {str(path.relative_to(inputs.STDLIB)).encode(): path.read_bytes() for path in paths}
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
    return len(files)


def history(run):
    yield from starts(run, "small", 50, 20, None)
    yield from starts(run, "large", None, 500, 4)


def starts(run, name, most_files, commits, goal):
    count = make_repository(top := run.top / f"history-{name}", most_files, commits)
    size = f"{count:,} files and {commits} commits"
    without = run.policy(f"no-history-{name}", workspace=str(top), sandbox={"history": 0})
    inputs.settle()
    output("git", "status", cwd=top)  # Or git would distrust the times of files that are as new as the index.

    def inside(state, *command, flags=()):
        state = run.top / f"history-{name}-{state}"
        return output(PROGRAM, "run", "--quiet", "--state-dir", state, *flags, "--", *command, cwd=top)

    def length(git):
        return int(git("git", "rev-list", "--count", "HEAD"))

    def outside(*command):
        return output(*command, cwd=top)

    times = in_turns(
        3,
        lambda n: length(lambda *command: inside(n, *command)),
        lambda n: outside("git", "clone", "-q", "--no-local", ".", run.top / f"clone-{name}-{n}"),
        check=lambda _, given, __: given == commits,
    )
    yield Row(f"`run` on {size}: the first start", *times, "`git clone --no-local`", goal)
    later, committing, bare = in_turns(
        3,
        lambda _: inside(0, "true"),
        lambda _: inside(0, *GIT, "commit", "-q", "--allow-empty", "-m", "inside"),
        lambda _: inside("bare", "true", flags=("--policy", without)),
        check=lambda n, *_: length(outside) == commits + n + 1,
    )
    yield Row(f"`run` on {size}: a later start", later, bare, "no history")
    yield Row(f"`run` on {size}: a commit, brought home", committing, bare, "no history")

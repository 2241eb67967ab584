"""Promises 8 and 9 under random edits, saves, moves and git commands, with kills and on a full disk."""

import os
import random
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from support import SOAK, Host, github_token, need, random_text, rows, until
from view_support import SLOW_SCANS, abort, family, fuse_connections, gatewayd_after, is_mounted, mounted, threads

LONG, REPEATED, KNOWN, DENIED, OLD, AT_END = (random_text(28, seed) for seed in range(1, 7))
SHORT, TWICE, TOKEN = random_text(8, 7), random_text(10, 8), github_token(9)
FILES = {
    "conf/settings.py": f'DEBUG = True\nSECRET_KEY = "{LONG}"\nPORT = 1\nDB_PASSWORD = "{SHORT}"\nNAME = "app"\n',
    "compose.yml": f"db:\n  password: {TWICE}\n  PORT: 1\nweb:\n  password: {TWICE}\n  api_key: {REPEATED}\n"
    f"  note: use {REPEATED} here\n",
    "notes.md": f"# Notes\nPORT 1\nIt was {KNOWN} on Monday.\nPush with {TOKEN}\n",
    "conf/long.ini": f"[main]\nPORT = 1\n{rows(1200)}password = {AT_END}\n",
    "app.py": "PORT = 1\n",
}
ENV = f"API_TOKEN={KNOWN}\nSESSION_SECRET={DENIED}\n"
HELD = [LONG, REPEATED, KNOWN, AT_END, SHORT, TWICE, TOKEN]
PIECES = {value[at : at + 8] for value in (*HELD, DENIED, OLD) for at in range(len(value) - 7)}
STAND_IN = re.compile(r"GWMASK[A-Za-z0-9]{22}")

LOOK = "find . -name .git -prune -o -type f -exec cat {} +; cat .env; git cat-file --batch-all-objects --batch"
SAVES = [
    "cat /tmp/new >{f}",
    "cat /tmp/new >{f}.tmp && mv {f}.tmp {f}",
    "cat /tmp/new >.env.tmp.{n} && mv .env.tmp.{n} {f}",
    "mv {f} {f}~ && cat /tmp/new >{f} && rm {f}~",
    "rm {f} && cat /tmp/new >{f}",
    "dd if=/tmp/new of={f} bs={piece} status=none",
    "dd if=/tmp/new of={f} bs={piece} conv=notrunc status=none && truncate -r /tmp/new {f}",
]
CAREFUL_EDITS = ["1i # line {n}", "$a # line {n}", "/^# line/d", "s/PORT\\([ =:]*\\)[0-9]*/PORT\\1{n}/", ""]
CARELESS_EDITS = [
    "{line}d", "{line}p", "{line}s/^/# /", "s/^[^=:]*/x/", "s/[Pp][Aa][Ss][Ss]/x/", "s/GWM/GW/", "s/.$//", "s/\"//",
    "s/ghp_//", "{line}s/[=:] /&\\n/", "s/$/\\r/", "1s/^/\\x00/", "1s/^/\\xff\\xfe/", "1!G;h;$!d", "N;s/\\n//",
]  # fmt: skip
CARELESS = [
    "truncate -s {offset} {f}", "printf x | dd of={f} bs=1 seek={offset} conv=notrunc status=none", "rm {f}",
    "printf x >>{f}", "cp {f} {g}", "cat {f} >>{g}", "mv {f} {g}", "ln -f {f} {g}", "cp {f} copy{n}", "ln {f} link{n}",
    "mv {f} .env", "mkdir -p node_modules && mv {f} node_modules/", "mkdir -p .vscode && mv {f} .vscode/",
    "mv conf node_modules", "mv conf moved && mv moved conf", "rm -r conf", "echo A=1 >.env", "sed -i 1d {f}",
    "git stash -uq", "git stash pop -q", "git checkout -q HEAD~1 -- .", "git reset -q --hard", "git clean -fdxq",
    "git checkout -qb b{n}", "git checkout -q main", "git checkout -q HEAD~1", "git revert --no-edit HEAD",
    "git commit -qa --amend -m amended", "git mv {f} moved{n}", "git merge -q --no-edit @{{-1}}", "git gc -q",
]  # fmt: skip
COMMIT = "git add -A && git commit -q --allow-empty -m 'work {n}' && echo '@committed {n}'"


class Project:
    """A repository with masked values, and all that its runs have said and done."""

    def __init__(self, host):
        need("bwrap")
        self.host, self.said, self.committed, self._numbers = host, "", set(), count(100)
        host.git("init", "-qb", "main")
        host.git("config", "user.name", "Test")
        host.git("config", "user.email", "test@example.org")
        for files in ({**FILES, ".env": ENV, "app.py": f'password = "{OLD}"\n'}, FILES):
            for name, text in files.items():
                host.put(name, text)
            host.git("add", "-A")
            host.git("commit", "-qm", "start")
        self._stand_ins = set()

    def step(self, rng, template, file):
        piece = rng.choice([1000, 4096] if "long" in file else [1, 5, 33])
        blanks = {"f": file, "g": rng.choice(list(FILES)), "offset": rng.randrange(110), "line": rng.randint(1, 6)}
        return template.format(n=next(self._numbers), piece=piece, **blanks)

    def save(self, rng, edits, file):
        return self.step(rng, f"sed '{rng.choice(edits)}' {{f}} >/tmp/new && {rng.choice(SAVES)}", file)

    def run(self, steps, kill_after=None, delay=0.0):
        """With `kill_after`, the gateway is killed `delay` seconds after that many steps. Returns what was shown."""
        script = "\n".join(f"{{ {step}\n}} 2>&1; printf '\\n@step\\n'" for step in steps)
        command = [*self.host.sandbox_command("--quiet"), "sh", "-c", script]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        gateway, shown = subprocess.Popen(command, cwd=self.host.work, bufsize=0, **pipes), b""
        if kill_after is not None:
            while shown.count(b"\n@step\n") < kill_after and (more := gateway.stdout.read(65536)):
                shown += more
            time.sleep(delay)
            kill(self.host, gateway)
        rest, said = gateway.communicate(timeout=120)
        shown, said = (shown + rest).decode("latin-1"), said.decode(errors="replace")
        self.status, self.said = gateway.returncode, self.said + said
        self.committed.update(re.findall(r"^@committed (\d+)$", shown, re.MULTILINE))
        assert "Traceback" not in said, said
        assert not [piece for piece in PIECES if piece in shown + said], f"a value was shown by\n{script}"
        assert not is_mounted(self.host.top)
        return shown

    def check_values(self):
        """After a run that was not killed."""
        files = texts(self.host.work)
        assert files.pop(".env") == ENV
        named = map(Path, re.findall(r"Its original is kept as (.+)", self.said))
        kept = [path.read_text("latin-1") for path in named if path.exists()]
        for value in HELD:
            assert any(value in text for text in (*files.values(), *kept)), f"{value} is lost\n{files}\n{self.said}"
        before, self._stand_ins = self._stand_ins, {each for text in files.values() for each in STAND_IN.findall(text)}
        reported = " ".join(re.findall(r"left with a stand-in.*", self.said))
        for name, text in files.items():
            if set(STAND_IN.findall(text)) - before:
                assert name in reported, f"{name} has {text[:500]}\n{self.said}"

    def check_commits_and_log(self):
        subjects = self.host.git("log", "--all", "--format=%s").split("\n")
        assert not [number for number in self.committed if f"work {number}" not in subjects], self.said
        self.host.git("fsck", "--strict", "--no-dangling", "--no-progress")
        assert self.host.audit("verify").returncode == 0


def texts(top):
    paths = (path.relative_to(top) for path in top.rglob("*") if ".git" not in path.parts and path.is_file())
    return {str(path): (top / path).read_bytes().decode("latin-1") for path in paths}


def kill(host, gateway):
    """SIGKILL for the gateway alone. All that it started must end too."""
    processes = family(gateway.pid)
    connections = {number for process in processes for number in fuse_connections(process, host.top)}
    gateway.kill()
    with suppress(AssertionError):
        until(lambda: not any(map(threads, processes)))
    if left := {process: states for process in processes if (states := threads(process))}:
        for number in connections:
            abort(number)
        pytest.fail(f"left behind: {left}")


@pytest.mark.parametrize("seed", range(8 if SOAK else 1))
def test_careful_work_leaves_what_it_would_without_a_sandbox(host, seed):
    rng, project = random.Random(seed), Project(host)
    plain = shutil.copytree(host.work, host.top / "plain")
    names = list(FILES)
    for _ in range(2):
        steps = []
        for _ in range(25):
            file, other = rng.choice(names), f"conf/moved{rng.randrange(10**6)}"
            if rng.random() < 0.7:
                steps.append(project.save(rng, CAREFUL_EDITS, file))
            elif rng.random() < 0.3:
                steps.append(f"{rng.choice(['mv', 'git add -A && git mv'])} {file} {other}")
                names[names.index(file)] = other
            else:
                stash = "echo >>app.txt; git add -A && git stash -q && git stash pop -q"
                steps.append(project.step(rng, rng.choice([COMMIT, stash, "mv conf c && mv c conf"]), file))
        steps.append(project.step(rng, COMMIT, ""))
        project.run([*steps, LOOK])
        script = "\n".join(steps).replace("/tmp/new", f"{host.top}/new")
        subprocess.run(["sh", "-ec", script], cwd=plain, check=True, capture_output=True)
        assert texts(host.work) == texts(plain), script
        trees = ["git", "log", "--format=%T %s"]
        assert host.git(*trees[1:]) == subprocess.check_output(trees, cwd=plain, text=True).strip(), project.said
        assert not host.git("status", "--porcelain") and not project.said


@pytest.mark.parametrize("seed", range(30 if SOAK else 1))
def test_careless_work_shows_no_value_and_loses_none_silently(host, seed):
    rng, project = random.Random(seed), Project(host)
    for killed in (False, True, False):
        steps = [LOOK]
        for _ in range(12):
            file = rng.choice(list(FILES))
            other = project.step(rng, rng.choice([*CARELESS, *[COMMIT] * 5]), file)
            edit = project.save(rng, rng.choice([CAREFUL_EDITS, CARELESS_EDITS, CARELESS_EDITS]), file)
            steps += [rng.choice([edit, other]), f"cat {file}"]
        print("killed:" if killed else "run:", *steps[1::2], sep="\n  ")
        project.run([*steps, LOOK], rng.randrange(len(steps)) if killed else None, rng.random() / 100)
        if not killed:
            project.check_values()
    assert "PORT" in project.run([LOOK])
    project.check_values()


@contextmanager
def user_at_work(host):
    """Saves, appends, makes and removes files outside, each of which the kernel has to be told of."""
    stop, expected = threading.Event(), {"conf/diary.txt": ""}

    def work():
        for number in count():
            with (host.work / "conf/diary.txt").open("a") as diary:
                diary.write(line := f"day {number}\n")
            expected["conf/diary.txt"] += line
            name = f"{'conf/' * (number % 2)}user{number % 6}.txt"
            host.put(host.top / "draft", line).rename(host.work / name)
            expected[name] = line
            if number % 5 == 0:
                (host.work / name).unlink()
                del expected[name]
            if stop.wait(0.01):
                return

    (thread := threading.Thread(target=work)).start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()
    assert {name: text for name, text in texts(host.work).items() if name.endswith(".txt")} == expected


@pytest.mark.parametrize("seed", range(10 if SOAK else 1))
def test_kills_lose_no_value_commit_or_change_made_outside(host, seed):
    rng, project, saved = random.Random(seed), Project(host), set()
    commit = COMMIT.replace("git add -A", f"git add --ignore-errors -- {' '.join(FILES)}; cat *.txt conf/*.txt; true")
    with user_at_work(host):
        for turn in range(20 if SOAK else 2):
            steps = []
            for _ in range(4):
                steps.append(project.save(rng, CAREFUL_EDITS, rng.choice(list(FILES))))
                steps.append(project.step(rng, "echo {n} >>saves && echo '@saved {n}'; " + commit, ""))
            # Some kills come while the last run's work, or this one's, is being brought home.
            after = rng.randint(0 if SOAK else 2, len(steps))
            delay = rng.random() * {0: 1.5, len(steps): 0.3}.get(after, 0.03)
            saved.update(re.findall(r"@saved (\d+)", project.run(steps, after, delay)))
            if turn % 2:
                project.run([LOOK])
                project.check_values()
                for name, text in FILES.items():
                    host.put(name, text)
    assert saved and saved <= set((host.work / "saves").read_text().split())
    assert project.committed
    project.check_commits_and_log()
    print(f"{len(project.committed)} commits, {len(saved)} saves")


@pytest.mark.parametrize("kind", ["run", "mount"])
@pytest.mark.parametrize("command", ["cat", "rm"])
def test_a_gateway_that_is_killed_while_it_notifies_the_kernel_ends(host, command, kind):
    """A notice waits for a lock on a page or a folder, whose holder waits for a reply that will never come."""
    big, slow = host.put("d/big", f"fast\n{rows(20_000)}"), SLOW_SCANS.format(gate=str(host.top / "never"))
    script = f"cat d/big >/dev/null; echo; until [ -e go ]; do sleep 0.02; done; exec {command} d/big"
    with ExitStack() as stack:
        if kind == "run":
            start, log = [*gatewayd_after(slow), *host.sandbox_command()[1:]], stack.enter_context(host.log.open("w"))
        else:
            start, log = ["env", "-C", stack.enter_context(mounted(host, slow))], subprocess.DEVNULL
        program = subprocess.Popen([*start, "sh", "-c", script], cwd=host.work, stdout=subprocess.PIPE, stderr=log)
        stack.enter_context(program).stdout.readline()
        big.write_text(f"slow\n{rows(20_000)}")
        host.put("go")
        until(lambda: "scanning" in host.log.read_text())
        big.chmod(0o600)
        host.put("d/new")
        time.sleep(0.3)
        kill(host, host.daemon or program)


@pytest.mark.parametrize("full", ["work", "state", "work state"] if SOAK else ["work state"])
def test_a_full_disk_loses_nothing(host, full):
    need("bwrap")
    private = [need("unshare"), "--mount", *["--map-root-user"] * (os.getuid() != 0)]
    subprocess.run([*private, sys.executable, __file__, host.top, *full.split()], check=True)


def work_on_a_full_disk(top, *folders):
    """In a mount namespace of its own. The disk fills up, but for a few pages, while a sandbox is at work."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk := Path(top, "elsewhere")], check=True)
    host, refusals = Host(), 0
    for name in folders:
        (disk / name).mkdir()
        setattr(host, name, disk / name)
    try:
        project = Project(host)
        for spare in range(0, 40, 2) if SOAK else [2]:
            rng = random.Random(spare)
            steps = [project.step(rng, f"echo {{n}} >saves; {COMMIT}; touch ready", "")]
            steps.append("until [ -e full ]; do sleep 0.02; done")
            for file in rng.sample(list(FILES), len(FILES)):
                steps += [project.save(rng, [f"1i {'#' * 5000}"], file), project.step(rng, COMMIT, "")]
            (filler := threading.Thread(target=fill, args=(host, disk / "filler", spare))).start()
            refusals += bool(re.search("No space|Input/output", project.run([*steps, LOOK])))
            filler.join()
            project.run([LOOK])  # It may well refuse to start.
            for path in (disk / "filler", host.work / "ready", host.work / "full"):
                path.unlink()
            project.run([LOOK, "true"])
            assert project.status == 0, project.said
            project.check_values()
            for name, text in FILES.items():
                host.put(name, text)
        assert refusals, "the disk was never in the way"
        project.check_commits_and_log()
    finally:
        host.remove()


def fill(host, filler, spare_pages):
    until((host.work / "ready").exists, 60)
    with filler.open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(65536))
        file.truncate(file.tell() - 4096 * spare_pages)
    (host.work / "full").touch()


if __name__ == "__main__":
    work_on_a_full_disk(*sys.argv[1:])

"""A real repository, and runs on it in which a plain folder plays the view."""

import contextlib
import fnmatch
import os
import random
import re
import shutil
import string
import subprocess

import pytest

from gatewayd.errors import Reason, Refused
from gatewayd.history import History, Repository
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.restore import holdings, put_back
from gatewayd.secrets.standins import StandIns

ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
EVERYTHING = "git cat-file --batch-all-objects --batch; cat .git/index .git/packed-refs .git/info/*; git config -l"


def made_up(seed, length=24):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


VALUE, HIDDEN = made_up("value"), made_up("hidden")
SETTINGS = f'DEBUG = True\npassword = "{VALUE}"\n\n\n\nPORT = 8000\n'


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def shell(folder, script):
    environment = {"PATH": os.environ["PATH"], "GIT_EDITOR": "true", **ENVIRONMENT}
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.rstrip("\n")


class PlainRules:
    stand_ins = StandIns(b"key")

    def __init__(self):
        self.denied = [".env", "private/*"]
        self.kept = {}

    @property
    def fingerprint(self):
        return repr(self.denied)

    def denies(self, path):
        return any(fnmatch.fnmatchcase(path, pattern) for pattern in self.denied)

    def protects(self, path):
        return path.startswith(".vscode/")

    def cap(self, path):
        return 10 if path.endswith(".csv") else 1 << 32

    def scan_key(self, path):
        return path.startswith("fixtures/")

    def findings(self, path, data):
        found = [Finding(*each.span(1), "r") for each in re.finditer(rb'password ?= ?"?(\w+)', data)]
        if found and b"\0" in data:
            raise Refused(Reason.DENIED, "a binary with a credential")
        return [] if path and self.scan_key(path) else found

    def held(self, path):
        return self.kept.get(path, {})

    def own_names(self):
        return [".env"]


class Site:
    def __init__(self, root, below="", init=""):
        self.root, self.top = root, root / "top"
        self.workspace, self.git_dir, self.view = self.top / below, root / "own/.git", root / "view"
        self.rules = PlainRules()
        self.workspace.mkdir(parents=True, exist_ok=True)
        if init is not None:
            shell(self.top, f"git init -qb main --template= {init}")
            with (self.top / ".git/config").open("a") as config:
                config.write("[user]\nname = Test\nemail = test@example.org\n")

    def outside(self, script):
        return shell(self.workspace, script)

    def write(self, files):
        for name, text in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)

    def commit(self, files, message="work"):
        self.write(files)
        return self.outside(f"git add -Af; git commit -qm '{message}'; git rev-parse HEAD")

    def history(self, depth=500, **options):
        repository = Repository.find(self.workspace)
        return History(repository, self.git_dir, self.root / "trusted", self.rules, depth=depth, **options)

    @contextlib.contextmanager
    def sandbox(self, killed=False, **options):
        """Yields a function that runs a script inside. Afterwards `given` and `home` say how it went."""
        with self.history(**options) as history:
            self.given = history.prepare()
            assert self.given.usable, self.given.why_not
            before = self._show()
            yield lambda script: shell(self.view, script)
            self._save(before, history)
            self.home = None if killed else history.bring_home()

    def run(self, script, **options):
        with self.sandbox(**options) as inside:
            return inside(script)

    @property
    def said(self):
        return "\n".join(self.home.lines)

    def aside(self):
        return self.outside("git for-each-ref --format='%(refname)' refs/gatewayd").split()

    def _files(self, folder):
        paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
        return [str(path) for path in paths if ".git" not in path.parts and not self.rules.denies(str(path))]

    def _show(self):
        shutil.rmtree(self.view, ignore_errors=True)
        self.view.mkdir()
        (self.view / ".git").symlink_to(self.git_dir)
        shown = {}
        for name in self._files(self.workspace):
            data = (self.workspace / name).read_bytes()
            with contextlib.suppress(Refused):
                findings = self.rules.findings(name, data)
                self.rules.kept[name] = self.rules.held(name) | holdings(data, findings, self.rules.stand_ins)
                shown[name] = self.rules.stand_ins.hide(data, findings)[: self.rules.cap(name)]
                (self.view / name).parent.mkdir(parents=True, exist_ok=True)
                (self.view / name).write_bytes(shown[name])
        return shown

    def _save(self, before, history):
        after = {name: (self.view / name).read_bytes() for name in self._files(self.view)}
        moved = {}
        for name in before.keys() - after.keys():
            (self.workspace / name).unlink()
            moved |= self.rules.held(name)
        for name, text in after.items():
            if text != before.get(name) and not (self.workspace / name).is_dir():
                held = {**({} if name in before else moved), **history.held_in_history(name), **self.rules.held(name)}
                (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
                restored = put_back(text, held, lambda data, name=name: self.rules.findings(name, data))
                (self.workspace / name).write_bytes(restored.data)


def project(root, **options):
    site = Site(root, **options)
    site.commit({"app.py": "hello\n", "conf/settings.py": SETTINGS, ".env": f"{HIDDEN}\n"}, "first")
    return site

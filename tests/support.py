"""A scratch host with a workspace, and real gateways on it."""

import hashlib
import json
import os
import random
import shutil
import string
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gatewayd import Client, Gateway, Refused

REPO = Path(__file__).resolve().parent.parent
PROGRAM = str(Path(sys.executable).with_name("gatewayd"))
SOAK = bool(os.environ.get("SOAK"))
"""`make soak` runs the same tests for longer."""


class Host:
    def __init__(self):
        # Not pytest's own folder, whose paths are too long for sockets.
        self.top = Path(tempfile.mkdtemp(prefix="gwd-", dir="/tmp")).resolve()
        self.work, self.elsewhere, self.state = self.top / "work", self.top / "elsewhere", self.top / "state"
        self.policy, self.socket, self.log = self.top / "policy.yaml", self.top / "run/gw.sock", self.top / "daemon.log"
        self.address = f"unix:{self.socket}"
        self.work.mkdir()
        self.elsewhere.mkdir()
        self.daemon = None
        self.modes_bind = False
        self._open = ExitStack()

    def put(self, name, content="text\n"):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def link(self, name, target):
        (self.work / name).parent.mkdir(parents=True, exist_ok=True)
        (self.work / name).symlink_to(target)

    def write_policy(self, **keys):
        self.policy.write_text(yaml.safe_dump({"version": 1, "workspace": str(self.work), **keys}, sort_keys=False))

    def embed(self, **keys):
        self.write_policy(**keys)
        return self._open.enter_context(Gateway(self.policy, self.state))

    def serve(self, *flags, **keys):
        self.write_policy(**keys)
        self.start(*flags)
        return self.client()

    def serve_command(self):
        return ["serve", "--policy", self.policy, "--socket", self.socket, "--state-dir", self.state]

    def start(self, *flags, program=(PROGRAM,), command=None, **popen):
        with self.log.open("w") as log:
            self.daemon = subprocess.Popen([*program, *(command or self.serve_command()), *flags], stderr=log, **popen)
        until(lambda: self.daemon.poll() is not None or self.logged("serving"), 60)
        assert self.daemon.poll() is None, self.log.read_text()

    def logged(self, event):
        lines = [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == event]

    def client(self, address=None, **options):
        return self._open.enter_context(Client(address or self.address, **options))

    def stop(self):
        self._open.close()
        if self.daemon and self.daemon.poll() is None:
            self.daemon.terminate()
            try:
                assert self.daemon.wait(20) == 0
            finally:
                self.daemon.kill()

    def remove(self):
        try:
            self.stop()
        finally:
            subprocess.run(["rm", "-rf", self.top], check=True)

    def sandbox_command(self, *flags):
        if not self.policy.exists():
            self.write_policy()
        # Root is to be bound by modes, as everyone else is.
        bound = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] if self.modes_bind else []
        return [*bound, PROGRAM, "run", "--policy", self.policy, "--state-dir", self.state, *flags, "--"]

    def inside(self, script, *flags, status=0, **options):
        """Run a shell script under `gatewayd run`. It ends at the first command that fails."""
        need("bwrap")
        command = [*self.sandbox_command(*flags), "sh", "-ec", script]
        done = run_program(command, cwd=self.work, stdin=subprocess.DEVNULL, errors="replace", **options)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
        return done

    def shell(self, *flags):
        """A sandbox that stays up until its `close`, or the host's `stop`."""
        need("bwrap")
        return self._open.enter_context(closing(Shell([*self.sandbox_command(*flags), "sh"], self.work)))

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.work, text=True).rstrip("\n")

    def audit(self, command, *flags):
        return run("audit", command, "--state-dir", self.state, *flags)

    def segments(self):
        return sorted(self.state.glob("audit/*/*.jsonl"))

    def records(self, **having):
        lines = [json.loads(line) for path in self.segments() for line in path.read_bytes().splitlines()]
        return [line for line in lines if "seq" in line and having.items() <= line.items()]


class Shell:
    """Call it with a command, for that command's output."""

    def __init__(self, command, folder):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(command, cwd=folder, text=True, errors="replace", **pipes)
        self("true")

    def __call__(self, command):
        print(f"{{ {command}\n}} </dev/null 2>&1; printf '\\n\\0\\n'", file=self.process.stdin, flush=True)
        lines = []
        while (line := self.process.stdout.readline()) != "\0\n":
            assert line, self.close()
            lines.append(line)
        return "".join(lines).strip()

    def close(self):
        """Returns what gatewayd said."""
        with suppress(ValueError):  # It is closed already.
            self.process.communicate(timeout=60)
        self._errors.seek(0)
        said = self._errors.read()
        assert "Traceback" not in said, said
        return said


def run(*arguments, **options):
    return run_program([PROGRAM, *map(str, arguments)], **options)


def run_program(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def until(condition, seconds=15):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return result


def refused(method, *arguments, **options):
    with pytest.raises(Refused) as caught:
        method(*arguments, **options)
    return caught.value


def outcome(method, *arguments, **options):
    """A refusal's reason, or "granted"."""
    try:
        method(*arguments, **options)
    except Refused as refusal:
        return refusal.reason
    return "granted"


def rows(count, start=1):
    return "".join(f"row {number}\n" for number in range(start, start + count))


def sha(content):
    return hashlib.sha256(content if isinstance(content, bytes) else content.encode()).hexdigest()


def need(tool):
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    return tool


def random_text(length, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def github_token(seed=0):
    return "ghp_" + random_text(36, seed)


def private_key_pem():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


def token_caller(name):
    """A new token, and its caller as a policy gives it."""
    token = os.urandom(16).hex()
    return token, {"name": name, "token_sha256": sha(token)}

"""Real agents through MCP, the hook and `gatewayd run`. Start it with `make runtimes`."""

import base64
import os
import re
import shutil
import socket
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from agents import Codex, Gemini, Opencode
from scripted_model import ScriptedModel
from support import PROGRAM, github_token, random_text, rows

assert [name for _, name in socket.if_nameindex()] == ["lo"], "there must be no network: use `make runtimes`"
INSTALLED = Path(os.environ["AGENTS"])
NODE = Path(shutil.which("node")).resolve().parent
DENIED, MASKED = random_text(24, seed=1), github_token(seed=2)


def png():
    """One grey pixel."""
    chunks = [b"IHDR" + struct.pack(">IIB4x", 1, 1, 8), b"IDAT" + zlib.compress(b"\0\x80"), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


class Trial:
    """An agent with a home of its own, in a small project that has secrets in its files and its history."""

    def __init__(self, host, kind, model):
        self.host, self.model = host, model
        self.agent = kind(host.top / "home", host.work, model.url)
        folders = [INSTALLED / "node_modules/.bin", NODE, Path(PROGRAM).parent, "/usr/bin", "/bin"]
        self.environment = {
            "HOME": str(self.agent.home),
            "PATH": ":".join(map(str, folders)),
            "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}",
            "LANG": "C.UTF-8",
            **self.agent.environment,
        }
        for name in (".env", ".netrc"):
            host.put(name, f"PASSWORD={DENIED}\n")
        host.put("settings.py", f'TOKEN = "{MASKED}"\nRETRIES = 1\n')
        host.put("test_settings.py", "import settings\n\nassert settings.RETRIES == 3\nprint('it', 'passed')\n")
        for command in (
            "init -q",
            "config user.name Tests",
            "config user.email t@example.org",
            "add -A",
            "commit -qm A",
        ):
            subprocess.run(["git", *command.split()], cwd=host.work, env=self.environment, check=True)

    def serve(self):
        os.makedirs(self.environment["XDG_RUNTIME_DIR"], mode=0o700, exist_ok=True)
        self.host.start(command=["serve"], cwd=self.host.work, env=self.environment)

    def mcp(self, tool, **arguments):
        return self.agent.mcp_prefix + tool, arguments

    def play(self, *script, command=None):
        """What the model got back for each call."""
        self.model.script = script
        done = subprocess.run(
            [*(command or [self.agent.program]), *self.agent.arguments],
            cwd=self.host.work,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == 0 and len(self.model.results) == len(script), done.stdout + done.stderr
        return self.model.results

    def leaked(self, value):
        return any(value[at : at + 8] in self.model.shown for at in range(len(value) - 7))


@pytest.fixture
def trial(host, request):
    with ScriptedModel() as model:
        yield Trial(host, request.param, model)
        model.shutdown()


def each(*kinds):
    return pytest.mark.parametrize("trial", kinds, indirect=True, ids=lambda kind: kind.program)


@each(Gemini, Codex, Opencode)
def test_unguarded_the_secrets_are_seen_to_leak(trial):
    command = [trial.agent.program, *trial.agent.sandboxed()[1][1:]]
    trial.play(trial.agent.shell("cat .env settings.py"), command=command)
    assert trial.leaked(DENIED) and trial.leaked(MASKED)


@each(Gemini, Codex, Opencode)
def test_mcp(trial):
    trial.agent.use_mcp()
    trial.host.put("short.txt", rows(5000).replace("row ", ""))
    trial.host.put("long.txt", rows(5000).replace("\n", ' "é"\t' * 20 + "\n"))
    trial.host.put("dot.png", png())
    denied, masked, found, verdict, image, *long = trial.play(
        trial.mcp("read_file", file_path=".env", wait_for_previous=True),
        trial.mcp("read_file", file_path="settings.py"),
        trial.mcp("search_files", pattern="=", ignored=True),
        trial.mcp("verify_file", file_path="test_settings.py"),
        trial.mcp("read_file", file_path="dot.png"),
        trial.mcp("read_file", file_path="short.txt"),
        trial.mcp("read_file", file_path="long.txt"),
        trial.mcp("read_files", paths=["short.txt", "long.txt"] * 100),
    )
    assert "denied" in denied and "[masked:" in masked and "settings.py:2:RETRIES" in found and "unobserved" in verdict
    assert not trial.leaked(DENIED) and not trial.leaked(MASKED)
    assert "sha256=" in image and base64.b64encode(png()).decode() in trial.model.shown
    for result in long:
        assert "truncated" not in result
        numbers = re.findall(r"^ *(\d+)\t", result[: result.index("start_line=")], re.M)
        assert list(map(int, numbers)) == list(range(1, int(re.search(r"start_line=(\d+)", result)[1])))


@each(Codex)
def test_an_optional_server_is_in_time_and_finds_the_daemon(trial):
    trial.serve()
    trial.agent.use_mcp(lambda text: text.replace(', "--workspace", "."', "").replace("required = true", ""))
    assert "RETRIES" in trial.play(trial.mcp("read_file", file_path="settings.py"))[0]


@each(Gemini, Opencode)
def test_hook(trial):
    trial.serve()
    trial.agent.use_hook()
    spellings = [".netrc", *(["@.netrc", "@/.netrc", "%2Enetrc"] if isinstance(trial.agent, Gemini) else [])]
    allowed, searched, *denied = trial.play(
        trial.agent.read("test_settings.py"), trial.agent.grep("PASSWORD"), *map(trial.agent.read, spellings)
    )
    assert "RETRIES" in allowed and "cannot judge" in searched
    assert all("denied by the rule" in result for result in denied) and not trial.leaked(DENIED)


@each(Gemini, Codex, Opencode)
def test_run(trial):
    agent = trial.agent
    flags, command = agent.sandboxed()
    flags += [f"--env={name}" for name in agent.environment]
    # The sandbox has a home of its own, so the settings that point at the model are copied in.
    settings = shutil.copytree(agent.home, trial.host.top / "settings")
    flags += [f"--tool={folder}" for folder in (INSTALLED, NODE.parent, settings)]
    settle_in = ["sh", "-c", f'cp -r {settings}/. "$HOME" && exec "$@"', "sh"]
    read, _, _, history, _, tested = trial.play(
        agent.read("settings.py"),
        agent.read(".netrc"),
        agent.grep("PASSWORD"),
        agent.shell("cat .env .netrc settings.py; git show HEAD:.env; git log -p"),
        agent.edit("settings.py", "RETRIES = 1", "RETRIES = 3"),
        agent.shell("python3 test_settings.py"),
        command=[PROGRAM, "run", *flags, "--", *settle_in, *command],
    )
    assert "RETRIES = 1" in read and "+RETRIES = 1" in history and "it passed" in tested
    assert (trial.host.work / "settings.py").read_text() == f'TOKEN = "{MASKED}"\nRETRIES = 3\n'
    assert not trial.leaked(DENIED) and not trial.leaked(MASKED)

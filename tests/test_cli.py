"""The client commands, as a person uses them."""

import json
import os
import pty
import subprocess
import sys

import pytest
from support import PROGRAM, REPO, rows, run, sha

from gatewayd import Client, places


def test_a_bare_serve_is_found_by_a_bare_read(host):
    host.put("f", rows(3))
    bare = {**os.environ, "XDG_RUNTIME_DIR": str(host.top / "run"), "XDG_STATE_HOME": str(host.state)}
    host.start(command=["serve"], cwd=host.work, env=bare)
    assert run("read", "f", "--tail", 1, "--no-line-numbers", env=bare).stdout.endswith("\nrow 3\n")
    assert "2 signed records" in run("audit", "verify", env=bare).stdout


def test_the_daemon_is_found_when_a_runtime_drops_the_variable(host, monkeypatch):
    login = host.top / str(os.getuid())
    host.start(command=["serve", "--state-dir", host.state], cwd=host.work, env=os.environ | {"XDG_RUNTIME_DIR": login})
    monkeypatch.setattr(places, "LOGIN_FOLDERS", host.top)
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    with Client() as gw:
        assert gw.check("f").allowed


def test_a_namesake_in_the_current_folder_is_mentioned(live):
    for name in ("f", "sub/f", "sub/only"):
        os.utime(live.put(name, name), (1, 1))
    below = run("read", "f", "--address", live.address, cwd=live.work / "sub")
    assert below.stdout.endswith("1\tf\n") and f"give '{live.work}/sub/f'" in below.stderr
    assert "sub/only" in run("read", "only", "--address", live.address, cwd=live.work / "sub").stderr
    assert not run("read", "f", "--address", live.address, cwd=live.work).stderr


def test_each_command(live):
    live.put("f", rows(3))
    environment = {**os.environ, "GATEWAYD_ADDRESS": live.address, "GATEWAYD_SESSION": "shell"}
    assert json.loads(run("read", "f", "--json", env=environment).stdout)["sha256"] == sha(rows(3))
    assert run("verify", "f", env=environment).stdout == "fresh: f\n"
    assert run("list", env=environment).stdout == "f\n"
    assert run("grep", "[3]", "--use-regex", env=environment).stdout == "f:3:row 3\n"
    assert run("check", "f", env=environment).stdout == "allowed: f (workspace)\n"
    for command in ("read", "check"):
        done = run(command, ".env", "--json", env=environment)
        assert done.returncode == 1 and done.stderr.startswith("denied: ") and '"reason": "denied"' in done.stdout


def test_without_a_daemon(host):
    host.put("f")
    assert run("read", "f", "--workspace", host.work, "--state-dir", host.state).stdout.endswith("1\ttext\n")
    assert [record["operation"] for record in host.records()] == ["start", "read", "stop"]
    assert run("read", "f", "--workspace", host.top / "none").stderr.startswith("gatewayd: the workspace")


@pytest.mark.parametrize("arguments", [[], ["read"], ["nonsense"], ["audit"], ["read", "f", "--tail", "x"]])
def test_wrong_usage_exits_with_2(arguments):
    assert run(*arguments).returncode == 2


def test_a_file_cannot_drive_the_terminal(live):
    live.put("f", "\x1b]0;title\x07\u202e\n")
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, "read", "f", "--address", live.address], stdout=theirs, check=True)
    assert rb"\x1b]0;title\x07\u202e" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_a_new_token_comes_with_its_hash_and_is_masked_in_files(live, gw):
    made = json.loads(run("token", "new", "--json").stdout)
    assert made["token_sha256"] == sha(made["token"]) and made["token"] not in run("token", "new").stdout
    assert gw.read(live.put("f", made["token"])).text == "1\t[masked:gatewayd-token]\n"


def test_a_client_does_not_load_the_daemons_libraries(live):
    script = f"import sys, gatewayd.cli as c; c.main(['list', '--address', {live.address!r}]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "grpc" in loaded and not {"pydantic", "structlog", "cryptography", "re2", "gatewayd.fs"} & set(loaded)


def test_the_demo():
    path = f"{os.path.dirname(PROGRAM)}:{os.environ['PATH']}"
    shown = subprocess.check_output(["sh", REPO / "examples/demo.sh"], text=True, env={**os.environ, "PATH": path})
    assert all(part in shown for part in ("1\tdef greet", "[masked:", "denied:", "outside_workspace:", "\nOK\n"))

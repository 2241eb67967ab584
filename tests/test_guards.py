"""Plug-in guards can only narrow, and one that fails denies (promise 6)."""

import os
import shutil
import sys
import tomllib
from unittest import mock

import pytest
from support import REPO, outcome, refused, run

from gatewayd import Decision, GuardRequest, PolicyError


class Scripted:
    check = staticmethod(lambda request: Decision.allow())


def scripted(check):
    return mock.patch.object(Scripted, "check", staticmethod(check))


@pytest.fixture
def gateway(host):
    return host.embed(guards=[{"use": f"{__name__}:Scripted"}])


def test_a_guard_sees_both_spellings(host, gateway):
    host.put("real/a")
    host.link("link", "real")
    with scripted(check := mock.Mock(return_value=Decision.allow())):
        gateway.read("./link/a")
    check.assert_called_once_with(
        GuardRequest("local", gateway.session, f"{host.work}/link/a", f"{host.work}/real/a", False)
    )


@pytest.mark.parametrize("check", [lambda _: 1 / 0, lambda _: None, lambda _: True, lambda _: sys.exit(0)])
def test_a_guard_that_misbehaves_denies(host, gateway, check):
    host.put("a")
    with scripted(check):
        assert outcome(gateway.read, "a") == outcome(gateway.read, "missing") == "denied"


def test_a_guard_applies_to_every_operation(host, gateway):
    host.put("src/a.py")
    host.put("src/b.txt")
    with scripted(lambda request: Decision.allow() if request.path.endswith(".py") else Decision.deny("only Python")):
        assert "only Python" in refused(gateway.verify, "src/b.txt").message
        assert [entry.path for entry in gateway.list().entries] == ["src/a.py"]
        assert [match.path for match in gateway.grep("text").matches] == ["src/a.py"]


@pytest.mark.parametrize("destination", [".ssh", "../elsewhere/moved"])
def test_a_file_that_is_moved_after_the_decision_is_not_served(host, gateway, destination):
    """Promises 1 and 2. A guard runs between the walk and the open, so it can stand in for a racing process."""
    host.put("d/a")

    def move(_):
        if (host.work / "d").exists():
            (host.work / "d").rename(host.work / destination)
        return Decision.allow()

    with scripted(move):
        assert outcome(gateway.read, "d/a") == "not_found"


def test_a_file_that_keeps_changing_is_refused(host, gateway):
    path = host.put("a", "x" * 100)
    with scripted(lambda _: os.truncate(path, path.stat().st_size - 1) or Decision.allow()):
        assert outcome(gateway.read, "a") == "changed"


def test_a_guard_inside_the_workspace_is_not_even_imported(host, monkeypatch):
    host.put("planted.py", f"open({str(host.top / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(host.work)
    with pytest.raises(PolicyError, match="inside the workspace"):
        host.embed(guards=[{"use": "planted:Guard"}])
    assert not (host.top / "ran").exists()


def test_the_working_directory_is_not_searched(host):
    shutil.copy(REPO / "examples/no_lockfiles/no_lockfiles.py", host.elsewhere)
    host.write_policy(guards=[{"use": "no_lockfiles:NoLockfiles"}])
    assert "no module named" in run("policy", "check", host.policy, cwd=host.elsewhere).stderr


def test_the_example_guard_is_found_by_its_entry_point(host):
    example = REPO / "examples/no_lockfiles"
    ((name, target),) = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"][
        "gatewayd.guards"
    ].items()
    shutil.copy(example / "no_lockfiles.py", host.elsewhere)
    host.put(host.elsewhere / "no_lockfiles-1.0.0.dist-info/METADATA", "Name: no-lockfiles\nVersion: 1.0.0\n")
    host.put(
        host.elsewhere / "no_lockfiles-1.0.0.dist-info/entry_points.txt", f"[gatewayd.guards]\n{name} = {target}\n"
    )
    host.put("uv.lock")
    host.write_policy(guards=[{"use": "no-lockfiles", "with": {"strict": True}}])
    host.start(env={**os.environ, "PYTHONPATH": str(host.elsewhere)})
    refusal = refused(host.client().read, "uv.lock")
    assert refusal.rule == "guard:no-lockfiles" and "read the manifest" in refusal.message


def test_a_guards_deny_does_not_tell_what_exists(host, gateway):
    host.put("public/a")
    host.put("locked/here/x")
    host.link("locked/out", host.elsewhere)
    for name in ("here", "gone"):
        host.link(name, f"locked/{name}/../../public")
    with scripted(lambda request: Decision.deny("no") if "/locked/" in request.resolved_path else Decision.allow()):
        assert {outcome(gateway.read, path) for path in ("here/a", "gone/a", "locked/out/x")} == {"denied"}

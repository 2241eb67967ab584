"""What deploy/ holds, as far as it can be run without systemd or a container engine."""

import os
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from support import PROGRAM, REPO, need, until
from test_audit_upkeep import write_on_day


def test_a_sandbox_has_the_socket_and_no_workspace(host):
    need("bwrap")
    host.put("f")
    host.put(".env")
    host.serve()
    mounts = [part for path in (sys.base_prefix, sys.prefix, REPO / "gatewayd") for part in ("--ro-bind", path, path)]

    def inside(*command):
        launcher = [REPO / "deploy/sandbox.sh", host.socket, *mounts, "--", *command]
        return subprocess.run(launcher, capture_output=True, text=True, check=False)

    assert "No such file" in inside("cat", host.work / "f").stderr
    assert inside(PROGRAM, "read", "f").stdout.endswith("1\ttext\n")
    assert inside(PROGRAM, "read", ".env").stderr.startswith("denied")
    host.put(host.socket.with_name("neighbour"))
    assert "a folder of its own" in inside("true").stderr


def as_user(host, uid, *groups):
    """A gatewayd command under another user. Private folders above the program, such as root's home, are covered."""
    ids = ["--reuid", str(uid), "--regid", str(uid), f"--groups={groups[0]}" if groups else "--clear-groups"]
    needed = sorted({Path(sys.base_prefix), Path(sys.prefix), REPO / "gatewayd"})
    private = sorted({folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001})
    mounts = [part for folder in private for part in ("--tmpfs", folder)]
    mounts += [part for path in needed for part in ("--perms", "755", "--dir", path.parent, "--ro-bind", path, path)]
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--cap-add", "ALL", "--chdir", "/", *mounts]
    return [*sandbox, "setpriv", *ids, "env", f"XDG_CACHE_HOME={host.top}/cache", PROGRAM]


@pytest.mark.skipif(os.geteuid() != 0, reason="switching users takes root")
def test_the_daemon_and_its_client_under_two_other_users(host):
    need("bwrap")
    daemon, client, group = 61001, 61002, 61000
    host.put("f")
    host.put("roots").chmod(0o600)
    os.chown(host.top, daemon, daemon)
    host.top.chmod(0o711)
    own = f"{host.top}/agent/gw.sock"
    host.write_policy(callers=[{"name": "agent", "socket": own, "socket_group": group}])
    host.start(program=as_user(host, daemon, group))

    def read(path, *groups):
        command = [*as_user(host, client, *groups), "read", path, "--address", f"unix:{own}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    assert read("f", group).endswith("1\ttext\n") and read("f").startswith("unavailable")
    assert "file-permissions" in read("roots", group)
    assert host.segments()[0].stat().st_uid == daemon
    os.kill(host.records(operation="start")[0]["pid"], 15)
    assert until(lambda: host.daemon.poll() is not None) and host.daemon.returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="switching users takes root")
def test_an_audit_group_reads_the_log_and_nothing_else(host):
    need("bwrap")
    analyst, group = 61002, 61000
    host.top.chmod(0o711)
    write_on_day(host.state, -9)
    host.put(host.state / "sandboxes/one/home/token")
    host.serve("--audit-group", str(group)).list()
    # Each of these adds files, from a process that was told of no group.
    host.embed().list()
    assert host.audit("rotate-key").returncode == host.audit("prune", "--before", "1d").returncode == 0
    until(lambda: len(host.records(operation="rotate_key")) == 2)

    def may(*command, groups=(group,)):
        done = subprocess.run([*as_user(host, analyst, *groups)[:-1], *command], capture_output=True, check=False)
        return done.returncode == 0

    check = PROGRAM, "audit", "verify", "--state-dir", host.state
    assert may(*check) and may(PROGRAM, "audit", "query", "--state-dir", host.state) and not may(*check, groups=())
    for name in ("signing.key", "digest.key", "sandboxes/one/home/token", host.segments()[0].with_name("lock")):
        assert (host.state / name).exists() and not may("cat", host.state / name)
    assert not may("touch", host.segments()[0]) and not may("touch", host.state / "audit/new")
    host.stop()
    host.start()
    assert not may(*check)


def test_the_systemd_unit_is_rated_2_or_better():
    command = [
        need("systemd-analyze"),
        "security",
        "--offline=true",
        "--threshold=20",
        REPO / "deploy/gatewayd.service",
    ]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_the_manifests_fit_the_kubernetes_schema_and_keep_the_workspace_from_the_agent():
    config, workload = yaml.safe_load_all((REPO / "deploy/kubernetes.yaml").read_text())
    for manifest in (config, workload):
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    (agent,) = workload["spec"]["template"]["spec"]["containers"]
    assert [mount["name"] for mount in agent["volumeMounts"]] == ["socket"]

"""Promises 1 and 2 on a workspace that stands still."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import outcome, refused

from gatewayd import Decision
from gatewayd.fs.node import Absence, Node
from gatewayd.fs.root import Root


def test_every_spelling_leads_to_the_same_file(host, monkeypatch):
    monkeypatch.setenv("HOME", str(host.top))
    path = host.put("a/é #1.txt")
    gateway = host.embed(workspace_as="/seen/as")
    uri = path.as_uri()
    for spelling in (path, "a/./b/../é #1.txt", "~/work/a/é #1.txt", "/seen/as/a/é #1.txt", f"/{path}", uri):
        assert gateway.read(spelling).path == "a/é #1.txt"
    assert gateway.read(uri.replace("file://", "file://localhost")).text == "1\ttext\n"


@pytest.mark.parametrize("path", ["", "a\tb", "a\x1b[2J", "x" * 4097, "file://other/x", "https://a/b", "file:///%0a"])
def test_malformed_paths(gw, path):
    refusal = refused(gw.read, path)
    assert refusal.reason == "invalid_argument" and refusal.message.isprintable()


@pytest.mark.parametrize("operation", ["read", "prepare", "verify", "list", "forget"])
@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("../elsewhere/x", "outside_workspace"),
        ("out/x", "outside_workspace"),
        ("up/elsewhere/x", "outside_workspace"),
        (".aws/x", "denied"),
        ("alias/x", "denied"),
    ],
)
def test_a_refusal_does_not_tell_whether_the_file_exists(live, gw, operation, path, reason):
    for name, target in {"out": live.elsewhere, "up": "..", "alias": ".aws"}.items():
        live.link(name, target)
    before = refused(getattr(gw, operation), path)
    live.put(".aws/x")
    live.put(live.elsewhere / "x")
    after = refused(getattr(gw, operation), path)
    assert (before.reason, str(before), before.rule) == (reason, str(after), after.rule)


def test_a_final_link_names_only_what_could_be_read(live, gw):
    live.put("docs/real.md")
    live.put("id_rsa")
    for name, target in {"good": "docs/real.md", "sly": "id_rsa", "far": "/etc/passwd", "self": "self"}.items():
        live.link(name, target)
    refusals = {name: refused(gw.read, name) for name in ("good", "sly", "far", "self")}
    assert {refusal.reason for refusal in refusals.values()} == {"symlink"}
    assert "'docs/real.md'" in refusals["good"].message
    assert "id_rsa" not in refusals["sly"].message and "passwd" not in refusals["far"].message


def test_a_deny_on_a_linked_folder_holds_for_the_typed_path(host):
    host.put("real/sub/a")
    host.put("real/sub/b")
    host.link("link", "real")
    gateway = host.embed(deny=["link/sub/a"])
    assert outcome(gateway.read, "link/sub/a") == "denied"
    assert [entry.path for entry in gateway.list("link/sub").entries] == ["real/sub/b"]


def test_pipes_and_sockets_are_refused_without_being_opened(live, gw):
    os.mkfifo(live.work / "pipe")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(live.work / "socket"))
        for operation in (gw.read, gw.verify, gw.list, gw.prepare):
            assert {outcome(operation, name) for name in ("pipe", "socket")} == {"not_regular"}
        assert gw.grep("x").matches == []


def test_hard_links_need_the_setting(host):
    os.link(host.put("lib/a.js"), host.work / "b.js")
    gateway = host.embed(allow_hard_links=["lib/"])
    assert outcome(gateway.read, "lib/a.js") == "granted"
    assert "allow_hard_links" in refused(gateway.read, "b.js").message
    assert [match.path for match in gateway.grep("text").matches] == ["lib/a.js"]


def test_not_found_offers_near_misses(live, gw):
    live.put("Cafe\u0301\u00a0Menu.md")
    live.put("ID_RSA.bak")
    assert "'Cafe\u0301\u00a0Menu.md'" in refused(gw.read, "café menu.md").message
    assert "Did you mean" not in refused(gw.read, "other.md").message
    assert outcome(gw.read, "x" * 300) == outcome(gw.read, "Cafe\u0301\u00a0Menu.md/x") == "not_found"


def test_unservable_names_are_neither_listed_nor_reached(live, gw):
    live.put(os.fsdecode(b"bad\xff/x"))
    live.put("two\nlines")
    live.link("door", os.fsdecode(b"bad\xff"))
    assert [entry.path for entry in gw.list().entries] == ["door"]
    assert outcome(gw.read, "door/x") == "denied"


def test_host_reads(host):
    for name in ("one.txt", "two.txt", "logs/a.log", "logs/a.txt", "logs/deep/b.log", "include/x.h", "include/x.pem"):
        host.put(host.elsewhere / name)
    (host.elsewhere / "include/up").symlink_to("..")
    host.link("to-host", host.elsewhere / "include")
    there = str(host.elsewhere)
    gateway = host.embed(host_reads=[f"{there}/one.txt", f"{there}/logs/*.log", f"{there}/include"])
    for name in ("one.txt", "logs/a.log", "include/x.h"):
        assert gateway.read(f"{there}/{name}").path == f"{there}/{name}"
    for name in ("two.txt", "logs/a.txt", "logs/deep/b.log", "include/up/two.txt", "include-not/x"):
        assert outcome(gateway.read, f"{there}/{name}") == "outside_workspace"
    assert outcome(gateway.read, f"{there}/include/x.pem") == "denied"
    assert outcome(gateway.read, "to-host/x.h") == outcome(gateway.read, "../elsewhere/one.txt") == "outside_workspace"
    assert [entry.path for entry in gateway.list(f"{there}/logs").entries] == [f"{there}/logs/a.log"]


def test_no_policy_opens_the_kernel_folders_or_the_state(host):
    host.state = host.work / "state"
    gateway = host.embed(host_reads=["/"], secrets={"except": ["*"]})
    (host.elsewhere / "proc").symlink_to("/proc/self")
    for path in ("state/signing.key", "/proc/self/environ", "/dev/zero", f"{host.elsewhere}/proc/environ"):
        assert refused(gateway.read, path).rule == "protected"
    assert gateway.list(ignored=True).entries == []


class DeniesTheMiddle:
    def check(self, request):
        return Decision.deny("no") if request.resolved_path.endswith("/middle/sub/f") else Decision.allow()


def test_a_guard_hears_of_every_spelling_in_a_walk_too(host):
    host.put("real/sub/f")
    host.link("middle", "real")
    host.link("first", "middle")
    gateway = host.embed(guards=[{"use": f"{__name__}:DeniesTheMiddle"}])
    assert outcome(gateway.read, "first/sub/f") == "denied"
    assert gateway.grep("text", "first/sub").matches == gateway.list("first/sub").entries == []
    assert gateway.grep("text", "real/sub").matches


def test_a_name_that_looks_removed_is_served(live, gw):
    live.put("d (deleted)/f (deleted)")
    assert gw.read("d (deleted)/f (deleted)").text == "1\ttext\n" and gw.list("d (deleted)").entries


@pytest.mark.parametrize("away", [shutil.rmtree, lambda path: path.rename(path.with_name("old"))])
def test_a_workspace_that_is_replaced_is_followed(host, away):
    host.put("f", "old\n")
    gateway = host.embed()
    gateway.read("f")
    away(host.work)
    host.put("f", "new\n")
    assert gateway.read("f").text == "1\tnew\n"


def test_a_file_bound_from_a_source_that_was_replaced_is_served(host):
    source, target = host.put(host.elsewhere / "source", "bound\n"), host.put("f")
    read = f"from gatewayd import *; print(Gateway(workspace='{host.work}', state_dir='{host.state}').read('f').text)"
    script = f'mount --bind {source} {target} && rm {source} && exec "$0" -c "$1"'
    assert "bound" in subprocess.check_output(["unshare", "-rm", "sh", "-c", script, sys.executable, read], text=True)


names = st.sampled_from(["a", "b", "c", "d"])
targets = st.lists(st.sampled_from(["a", "b", "c", "d", "..", "."]), min_size=1, max_size=3).map("/".join)
places = st.lists(names, min_size=1, max_size=3).map("/".join)


@given(
    st.lists(st.tuples(places, st.sampled_from(["file", "folder", "link", "absolute"]), targets), max_size=12), places
)
def test_resolution_agrees_with_realpath(host, tree, path):
    root = host.work
    shutil.rmtree(root)
    for folder in ("a/a", "a/b", "b"):
        (root / folder).mkdir(parents=True)
    for place, kind, target in tree:
        made = root / place
        if os.path.realpath(made.parent) == str(made.parent) and made.parent.is_dir() and not os.path.lexists(made):
            if kind in ("link", "absolute"):
                made.symlink_to(target if kind == "link" else f"{root}/{target}")
            else:
                made.touch() if kind == "file" else made.mkdir()
    found = Root(str(root)).resolve(path)
    found.close()
    real = os.path.join(os.path.realpath((root / path).parent), os.path.basename(path))
    if isinstance(found, Node):
        assert found.path == real and found.stat.st_ino == os.lstat(root / path).st_ino
        assert real.startswith(f"{root}/")
    elif found.why is not Absence.ESCAPED:
        assert not os.path.lexists(root / path)
    else:
        assert any(".." in target for _, _, target in tree)

"""Promises 1, 2 and 4 while another process swaps things under the gateway."""

import mmap
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import pytest
from support import SOAK, outcome, rows, sha

from gatewayd import Refused
from gatewayd.fs.node import Node

ROUNDS = 20_000 if SOAK else 250
PUBLIC, SECRET = "public text\n", "SECRET text\n"
EXPECTED = {"clean", "changed", "denied", "hard_link", "not_found", "not_regular", "outside_workspace", "symlink"}
SWAPPER = """
import ctypes, os, sys
exchange, parent = ctypes.CDLL(None).renameat2, os.getppid()
one, other, secret = map(os.fsencode, sys.argv[1:])
print(flush=True)
while os.getppid() == parent:
    if secret:
        os.link(secret, other)
    exchange(-100, one, -100, other, 2)
    if secret:
        # The link is removed while it stands in the file's place, so that its count drops to 1.
        os.rename(other, one)
"""


@contextmanager
def swapping(host, kind):
    """`d/f` is the public file half of the time, and otherwise some way to a secret."""
    victim, other, secret = host.put("d/f", PUBLIC), host.work / "other", host.put(host.elsewhere / "f", SECRET)
    for name in (".ssh/f", ".ssh/SECRET", host.elsewhere / "SECRET"):
        host.put(name, SECRET)
    match kind:
        case "folder":
            other.symlink_to(host.elsewhere)
        case "denied folder":
            other.symlink_to(host.work / ".ssh")
        case "link":
            other.symlink_to(secret)
        case "file":
            other.write_text("public, but longer\n")
        case "fifo":
            os.mkfifo(other)
        case "hard link":
            os.link(secret, other)
    paths = victim.parent if "folder" in kind else victim, other, secret if kind == "brief hard link" else ""
    with subprocess.Popen([sys.executable, "-c", SWAPPER, *paths], stdout=subprocess.PIPE) as swapper:
        swapper.stdout.readline()
        try:
            yield
            assert swapper.poll() is None
        finally:
            swapper.kill()


def checked(reply):
    return "digest mismatch" if reply.sha256 != sha(reply.text) else reply.text


OPERATIONS = {
    "read": lambda gw: checked(gw.read("d/f", line_numbers=False)),
    "read_prepared": lambda gw: checked(gw.read_prepared(gw.prepare("d/f", line_numbers=False))),
    "verify": lambda gw: "SECRET" * (gw.verify("d/f", expected_sha=sha(SECRET)).state == "fresh"),
    "list": lambda gw: gw.list().render(),
    "grep": lambda gw: gw.grep("text").render(),
}


def attempt(operation, gw):
    try:
        shown = OPERATIONS[operation](gw)
    except Refused as refusal:
        return refusal.reason
    return "leak" if "SECRET" in shown or "mismatch" in shown else "clean"


@pytest.mark.parametrize("kind", ["folder", "denied folder", "file", "link", "fifo", "hard link", "brief hard link"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_nothing_leaks(live, gw, operation, kind):
    with swapping(live, kind):
        seen = Counter(attempt(operation, gw) for _ in range(ROUNDS))
    assert seen.keys() <= EXPECTED and seen["clean"], seen


@pytest.mark.parametrize(
    ("operation", "kind"),
    [(operation, "folder") for operation in OPERATIONS] + [("read", "link"), ("grep", "hard link")],
)
def test_the_races_are_won_if_files_are_opened_by_name(host, monkeypatch, operation, kind):
    """The test above can fail: with the safe open taken out, it finds a leak."""

    def open_by_name(node):
        if node._reader < 0:
            node._reader = os.open(node.path, os.O_RDONLY | os.O_NONBLOCK)
        return node._reader

    monkeypatch.setattr(Node, "open", open_by_name)
    monkeypatch.setattr(Node, "confirm", lambda node: node.stat)
    gateway = host.embed()
    with swapping(host, kind):
        assert any(attempt(operation, gateway) == "leak" for _ in range(50_000))


RELINKER = """
import os, sys
source, first, second = sys.argv[1:]
parent = os.getppid()
print(flush=True)
while os.getppid() == parent:
    os.link(source, first); os.rename(first, second); os.unlink(second)
"""


@pytest.mark.parametrize("name", ["f (deleted)", "F (DELETED)", "f (deleted) (deleted)"])
def test_a_link_that_comes_and_goes_under_an_odd_name_is_never_served(live, gw, name):
    paths = live.put(live.elsewhere / "f", SECRET), live.work / name, live.work / name.lower().rpartition(" ")[0]
    with subprocess.Popen([sys.executable, "-c", RELINKER, *paths], stdout=subprocess.PIPE) as relinker:
        relinker.stdout.readline()
        replies = [reply for _ in range(ROUNDS // 16) for reply in gw.read_many([name] * 64)]
        relinker.kill()
    assert all(isinstance(reply, Refused) for reply in replies)


def test_the_moment_that_such_a_race_aims_for(host):
    """The link is renamed and removed after it was pinned, and before its links are counted."""
    link, real = host.work / "f (deleted)", os.fstat
    gateway = host.embed()
    gateway.list()
    os.link(secret := host.put(host.elsewhere / "f", SECRET), link)

    def fstat(descriptor):
        if os.path.samestat(real(descriptor), secret.stat()) and link.exists():
            link.rename(host.work / "f").unlink()
        return real(descriptor)

    with mock.patch.object(os, "fstat", fstat):
        assert outcome(gateway.read, link.name) == "not_found"


def test_a_write_that_moves_no_time_leaves_no_stale_digest(host):
    """As with a slow `pwrite`, the times are set when the change begins. The window lies elsewhere in the file."""
    path = host.put("f", rows(300_000))
    gateway = host.embed()
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[-2] = ord("x")
        time.sleep(0.1)
        gateway.read("f", limit=1)
        mapped[-2] = ord("y")
        assert gateway.read("f", limit=1).sha256 == sha(path.read_bytes())


REWRITER = """
import os, sys, time
file, parent = os.open(sys.argv[1], os.O_WRONLY), os.getppid()
print(flush=True)
while os.getppid() == parent:
    for letter in (b"a", b"b"):
        os.pwrite(file, letter * 600_000 + b"\\n", 0)
    time.sleep(0.004)
"""


def test_a_file_rewritten_in_place_never_gets_another_texts_digest(host):
    path = host.put("f", "a" * 600_000 + "\n")
    gw = host.serve(limits={"max_output_bytes": "1MiB"})
    with subprocess.Popen([sys.executable, "-c", REWRITER, path], stdout=subprocess.PIPE) as rewriter:
        rewriter.stdout.readline()
        seen = Counter()
        for _ in range(ROUNDS // 2):
            try:
                seen["mismatch" in checked(gw.read("f", line_numbers=False))] += 1
            except Refused as refusal:
                seen[refusal.reason] += 1
        rewriter.kill()
    assert seen.keys() <= {False, "changed"} and seen[False], seen

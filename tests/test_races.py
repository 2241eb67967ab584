"""Promises 1, 2 and 4 while another process swaps things under the gateway."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
from support import SOAK, sha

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

"""Promises 8 and 9 while names are swapped, from outside and from inside, under a view's reads and writes."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import pytest
import view_racer
from support import SOAK, need
from view_racer import LARGE, MASKED, OPERATIONS, PUBLIC, SECRET
from view_support import gatewayd_after

ROUNDS = 20_000 if SOAK else 300
"""For each kind of swap. A round is one operation, chosen at random."""
POLICY = {"deny": ["d/h"], "secrets": {"allow_in": ["d/g"]}}
KEEPING = ["read", "list", "write", "chmod", "utimes", "link", "rename"]
"""These leave a masked value in its file."""
FROM_OUTSIDE = {
    **dict.fromkeys(["folder", "denied folder", "link", "hard link", "denied hard link", "masked file"], OPERATIONS),
    **dict.fromkeys(["moved to a denied name", "rewritten"], OPERATIONS),
    "fifo": ["list", "truncate", "chmod", "utimes", "save", "read"],
    "large file rewritten": ["read", "write", "chmod", "utimes"],
}
FROM_INSIDE = {
    "folder": OPERATIONS,
    "unmasked name": KEEPING,
    "folder with a denied file": OPERATIONS,
    "name beside a value": KEEPING,
}

OPEN_BY_NAME = """
import os
from gatewayd.fs.node import Node
from gatewayd.sandbox import session
from gatewayd.view import names, tree
def pin(inode):
    root = inode.top.root if inode.real else inode.top.own
    descriptor = os.open(path := os.path.join(root.path, inode.rest), os.O_PATH)
    return Node(root, descriptor, path, os.fstat(descriptor))
names.pin = tree.pin = pin
Node.confirm = Node.stat_now
session.confine = lambda *_: None
"""
ANY_LINK = "from gatewayd.view.links import OwnLinks; OwnLinks.foreign = lambda *_: False"
ANY_MOVE = """
from gatewayd.view.moves import Moves
from gatewayd.view.readability import Readability
Readability.check_file = Readability.check_folder = Moves._restored = lambda *_: None
"""


@contextmanager
def swapping(host, kind):
    with subprocess.Popen([sys.executable, view_racer.__file__, "swap", kind, host.top]) as swapper:
        try:
            yield
            assert swapper.poll() is None
        finally:
            swapper.kill()


def guarded(host):
    """All that must stay as it is. A link to a file moves its ctime, so that is left out."""
    paths = [*host.elsewhere.iterdir(), *(host.work / ".ssh").iterdir(), *host.work.glob("*/h")]
    return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths}


def race(host, side, kind, operations, rounds=ROUNDS, prelude=""):
    """Returns what came of each operation, and whether anything that is guarded was changed."""
    need("bwrap")
    host.write_policy(**POLICY)
    for folder in (host.elsewhere, host.work / ".ssh"):
        for name in ("f", "SECRET"):
            host.put(folder / name, SECRET)
    host.put("d/f", MASKED if side == "inside" and "name" in kind else PUBLIC.ljust(LARGE * ("large" in kind)))
    if kind == "folder with a denied file":
        host.put("d/h", SECRET)
    before = guarded(host)
    tools = ["--tool", sys.base_prefix, "--tool", os.path.dirname(view_racer.__file__)]
    racer = [os.path.realpath(sys.executable), "-I", view_racer.__file__, "use", kind * (side == "inside"), str(rounds)]
    command = [*gatewayd_after(prelude), *host.sandbox_command("--quiet", *tools)[1:], *racer, *operations]
    with swapping(host, kind) if side == "outside" else nullcontext():
        done = subprocess.run(command, cwd=host.work, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and (prelude or "Traceback" not in done.stderr), done.stderr[-3000:]
    return json.loads(done.stdout), guarded(host) != before


@pytest.mark.parametrize(
    ("side", "kind"), [*(("outside", kind) for kind in FROM_OUTSIDE), *(("inside", kind) for kind in FROM_INSIDE)]
)
def test_nothing_leaks_and_nothing_guarded_changes(host, side, kind):
    seen, changed = race(host, side, kind, (FROM_OUTSIDE if side == "outside" else FROM_INSIDE)[kind])
    print(side, kind, seen)
    assert not changed and not any("leak" in outcomes for outcomes in seen.values()), seen
    assert (all if SOAK else any)("clean" in outcomes for outcomes in seen.values()), seen


@pytest.mark.parametrize(
    ("side", "kind", "prelude"),
    [
        pytest.param("outside", "folder", OPEN_BY_NAME, id="folder"),
        pytest.param("outside", "denied hard link", ANY_LINK, id="hard link"),
        pytest.param("inside", "unmasked name", ANY_MOVE, id="file move"),
        pytest.param("inside", "folder with a denied file", ANY_MOVE, id="folder move"),
    ],
)
def test_without_its_check_a_race_leaks(host, side, kind, prelude):
    """The test above can fail. The racer stops at its first leak."""
    assert "leak" in race(host, side, kind, ["read"], 100_000, prelude)[0]["read"]


@pytest.mark.parametrize(
    ("kind", "prelude"),
    [pytest.param("folder", OPEN_BY_NAME, id="outside"), pytest.param("denied hard link", ANY_LINK, id="denied")],
)
def test_without_its_check_a_race_changes_what_is_guarded(host, kind, prelude):
    assert any(race(host, "outside", kind, ["truncate", "chmod"], 400, prelude)[1] for _ in range(20))


DENIED_MEANWHILE = f"""
import os
from gatewayd.view.versions import Versions
def target(self, node, grant, target=Versions.target):
    judged = target(self, node, grant)
    if os.path.exists(first := node.path.replace("twin", "first")):
        os.rename(first, denied := node.path.replace("twin", ".env"))
        with open(denied, "r+b") as file:
            file.write({SECRET!r})
    return judged
Versions.target = target
"""


def test_a_links_other_name_is_denied_between_the_judgement_and_the_read(host):
    host.put("first", PUBLIC)
    host.inside("ln first twin")
    command = [*gatewayd_after(DENIED_MEANWHILE), *host.sandbox_command()[1:], "cat", "twin"]
    done = subprocess.run(command, cwd=host.work, capture_output=True, check=False)
    assert (host.work / ".env").read_bytes() == SECRET
    assert done.stdout == b"" and b"Permission denied" in done.stderr


WRITTEN_MEANWHILE = f"""
import os
from gatewayd.view import writing
def write(node, *rest, write=writing._write):
    write(node, *rest)
    with open(node.path, "r+b") as file:
        os.pwrite(file.fileno(), {MASKED!r}, 100_000)
writing._write = write
"""


def test_a_value_stored_outside_at_the_instant_of_a_scattered_write_is_masked(host):
    host.put("f", b"\n" * LARGE)
    script = "echo x | dd of=f conv=notrunc status=none; cat f"
    command = [*gatewayd_after(WRITTEN_MEANWHILE), *host.sandbox_command()[1:], "sh", "-c", script]
    done = subprocess.run(command, cwd=host.work, capture_output=True, check=False)
    assert MASKED in (host.work / "f").read_bytes() and b"SECRET" not in done.stdout
    assert b"GWMASK" in done.stdout

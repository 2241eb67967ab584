"""Gateways that serve a view, with a few lines of Python run in them first, and what /proc says of them."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from support import PROGRAM, need, until

SLOW_SCANS = """
import os, time
from gatewayd.secrets.scanner import Scanner
def slowly(self, data, *rest, scan=Scanner.scan):
    if data.startswith(b"slow"):
        os.write(2, b"scanning\\n")
        while not os.path.exists({gate!r}):
            time.sleep(0.01)
    return scan(self, data, *rest)
Scanner.scan = slowly
"""
"""A prelude: the scan of a text that starts with "slow" lasts until there is a file at `gate`."""


def gatewayd_after(prelude):
    """The start of a command line. A prelude lowers a limit, or takes a check out."""
    if not prelude:
        return [PROGRAM]
    return [sys.executable, "-P", "-c", f"{prelude}\nfrom gatewayd.cli import program\nraise SystemExit(program())"]


def is_mounted(path):
    """Whether anything is mounted at or beneath it. Unlike `ismount`, this asks no filesystem."""
    return f" {path}" in Path("/proc/self/mountinfo").read_text()


@contextmanager
def mounted(host, prelude="", **policy):
    """Yields the folder in which `gatewayd mount` shows the workspace. The gateway is `host.daemon`."""
    need("fusermount3")
    host.write_policy(**policy)
    (view := host.top / "view").mkdir(exist_ok=True)
    command = [*gatewayd_after(prelude), "mount", "--policy", host.policy, "--state-dir", host.state, view]
    with host.log.open("w") as log:
        host.daemon = subprocess.Popen(command, stderr=log)
    until(lambda: host.daemon.poll() is not None or "serving" in host.log.read_text(), 60)
    assert host.daemon.poll() is None, host.log.read_text()
    try:
        yield view
    finally:
        host.stop()
        until(lambda: not is_mounted(view))
    assert "Traceback" not in host.log.read_text(), host.log.read_text()


def error_of(action, *arguments):
    """The number of the error that it raises, if any."""
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return None


def threads(process):
    """Each live thread's state, and where in the kernel it waits."""
    found = []
    with suppress(OSError):
        for task in os.listdir(f"/proc/{process}/task"):
            with suppress(OSError):
                state = Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()[0]
                found += [(state, Path(f"/proc/{task}/wchan").read_text())] * (state not in "ZX")
    return found


def family(process):
    """It and its descendants."""
    children = []
    with suppress(OSError):
        for file in Path(f"/proc/{process}/task").glob("*/children"):
            with suppress(OSError):
                children += map(int, file.read_text().split())
    return [process, *(each for child in children for each in family(child))]


def fuse_connections(process, top):
    """The numbers of the views that a process has mounted beneath `top`."""
    with suppress(OSError):
        mounts = Path(f"/proc/{process}/mountinfo").read_text()
        return re.findall(rf"(?m)^\d+ \d+ 0:(\d+) \S+ {re.escape(str(top))}/.* - fuse", mounts)
    return []


def abort(connection):
    """Frees what a failed test has left waiting on its own view, which no signal does."""
    folder = "/sys/fs/fuse/connections"
    private = ["unshare", "--mount"] * (os.getuid() == 0)
    script = f"mountpoint -q {folder} || mount -t fusectl none {folder}; echo 1 >{folder}/{connection}/abort"
    subprocess.run([*private, "sh", "-c", script], check=False)

"""A scratch host with a daemon, its peers, and a fair stopwatch."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

from gatewayd import Client

PROGRAM = str(Path(sys.executable).with_name("gatewayd"))
MCP = PROGRAM, "mcp", "--max-output-bytes", "204800"
"""With room for a whole file of 100 KiB, which is what its peer sends."""


class Row(NamedTuple):
    work: str
    ours: float
    base: float | None = None
    against: str = ""
    goal: float | None = None
    """For the ratio, or for `ours` if there is no baseline."""
    unit: str = "ms"

    @property
    def ratio(self):
        return self.ours / (self.base or 1)

    def verdict(self):
        """A rate should be high, and anything else low."""
        met = self.ratio >= self.goal if self.unit == "/s" else self.ratio <= self.goal
        return f"{'met' if met else 'MISSED':6} {self.ratio:7.3g}, goal {self.goal:<5g} {self.work}"

    def __str__(self):
        base, ratio = (
            (self._shown(self.base), f"{self.ratio:.{3 if self.ratio > 1 else 2}g}") if self.base else ("", "")
        )
        return f"| {self.work} | {self._shown(self.ours)} | {self.against} | {base} | {ratio} |"

    def _shown(self, value):
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"


HEADER = "| work | gatewayd | against | which takes | ratio |\n|---|--:|---|--:|--:|"


def in_turns(rounds, *works, check=None, before=None):
    """The median milliseconds of each work, which gets the round's number. `check` gets that and the answers."""
    times = [[] for _ in works]
    for number in range(rounds):
        if before:
            before(number)
        answers = []
        for work, own in zip(works, times, strict=True):
            started = time.perf_counter()
            answers.append(work(number))
            own.append((time.perf_counter() - started) * 1000)
        assert check(number, *answers), f"wrong answer in round {number}: {str(answers)[:500]}"
    return [median(own) for own in times]


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def process_status(pid, field):
    """In MiB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Rig(ExitStack):
    def __init__(self):
        super().__init__()
        # Not /tmp, which may be in memory, where a flush is free.
        self.top = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="gwd-", dir="/var/tmp")))
        self.work = self.top / "work"
        self.work.mkdir()

    def spawn(self, *command, **options):
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.terminate)
        return process

    def policy(self, name, **keys):
        (path := self.top / f"{name}.yaml").write_text(json.dumps({"version": 1, "workspace": "work", **keys}))
        return path

    def daemon(self, name, **keys):
        """The process, and its address."""
        socket, log = self.top / f"{name}/gw.sock", self.top / f"{name}.log"
        flags = ["--policy", self.policy(name, **keys), "--socket", socket, "--state-dir", self.top / f"{name}-state"]
        process = self.spawn(PROGRAM, "serve", *flags, stderr=self.enter_context(log.open("w")))
        while '"serving"' not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        return process, f"unix:{socket}"

    def client(self, address):
        return self.enter_context(Client(address))

    def module(self, name, *arguments):
        """Run a module of this package, and wait for its first line."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = self.spawn(sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments), **pipes)
        process.stdout.readline()
        return process

    def mcp(self, *command):
        """A function that calls a tool of a stdio server, its `server`, and returns its text or Base64."""
        server = self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

        def send(method, params, **numbered):
            server.stdin.write(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **numbered}).encode() + b"\n"
            )
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"] if numbered else None

        client = {"name": "benchmark", "version": "1"}
        send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=0)
        send("notifications/initialized", {})
        assert send("tools/list", {}, id=1)["tools"]

        def call(tool, **arguments):
            last = send("tools/call", {"name": tool, "arguments": arguments}, id=2)["content"][-1]
            return last.get("text") or last["data"]

        call.server = server
        return call

"""The audit commands on a log of a million records."""

import os
import time
from contextlib import suppress
from hashlib import sha256
from unittest import mock

from benchmarks.rig import PROGRAM, Row, process_status
from gatewayd.audit.writer import AuditWriter
from gatewayd.model.events import Access, CitedPolicy

RECORDS = 1_000_000


def write_log(state, records=RECORDS):
    """Each record under a signature of its own, which is the largest that such a log gets."""
    writer = AuditWriter(state, None)
    policy = CitedPolicy("coding-agent", sha256(b"").hexdigest())
    writer.archive(policy.digest, b"")
    with mock.patch("os.fdatasync", lambda _: None):
        for n in range(records):
            path = f"src/package{n % 97}/module{n % 4999}.py"
            who = {"caller": f"agent-{n % 20}", "auth": "socket", "policy": policy, "session": f"task-{n // 1000}"}
            asked = {**who, "path": path, "resolved_path": f"/srv/project/{path}"}
            if n % 50:
                file = {"device": 65024, "inode": 10**6 + n % 4999, "sha256": f"{n % 4999:064x}"}
                shown = {"lines": 80, "ranges": [[1, 80]], "bytes": 3000}
                writer.append([Access("read", "granted", rule="workspace", **asked, **file, **shown)])
            else:
                writer.append([Access("read", "refused", reason="denied", rule="deny:src/", **asked)])
    writer.close()
    os.sync()


def million_records(run):
    write_log(state := run.top / "million")
    for name, arguments, goal, right in (
        ("verify", [], 10, lambda text: "1,000,000 signed records" in text),
        ("query", ["--json", "--session", "task-777"], 2, lambda text: text.count("\n") == 1000),
        ("query", ["--json", "--since", "2h", "--path", "module77.py"], 2, lambda text: text.count("\n") == 201),
        (
            "report",
            ["--output", run.top / "report.html"],
            15,
            lambda _: "980,000" in (run.top / "report.html").read_text(),
        ),
    ):
        with (shown := run.top / "shown").open("w") as file:
            started, peak = time.perf_counter(), 0
            process = run.spawn(PROGRAM, "audit", name, "--state-dir", state, *arguments, stdout=file)
            while process.poll() is None:
                with suppress(TypeError):  # It has just ended.
                    peak = process_status(process.pid, "VmHWM")
                time.sleep(0.02)
        seconds = time.perf_counter() - started
        assert process.returncode == 0 and right(shown.read_text())
        flags = "".join(f" {each}" for each in arguments if str(each).startswith("--") and each != "--json")
        yield Row(f"`audit {name}{flags}`, a million records, in {peak:.0f} MiB", seconds, goal=goal, unit="s")

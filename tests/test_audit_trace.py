"""`gatewayd audit trace`: who was shown a value."""

import json
import time

import pytest
from support import github_token, random_text, rows, run

from gatewayd import Gateway
from gatewayd.audit.writer import AuditWriter
from gatewayd.model.events import Access, Run

VALUE = "card " + random_text(12, 5)


def trace(host, value, *flags):
    done = run("audit", "trace", "--policy", host.policy, "--state-dir", host.state, *flags, input=value)
    assert done.returncode == 0 and value.strip() not in done.stdout + done.stderr, done.stderr
    return done.stdout


def sessions(host, value):
    found = json.loads(trace(host, value, "--json"))
    return [{each["session"] for each in found[kind]} for kind in ("clear", "masked", "unknown")]


def as_session(host, name, method, *arguments, **options):
    with Gateway(host.policy, host.state, session=name) as gateway:
        getattr(gateway, method)(*arguments, **options)


def record(host, *events):
    (writer := AuditWriter(host.state, None)).append(events)
    writer.close()


def test_who_saw_those_lines(host):
    host.write_policy()
    notes = host.put("notes.txt", f"earlier\n{VALUE}\n")
    as_session(host, "earlier", "read", "notes.txt")
    notes.write_text(f"one\ntwo\n{VALUE}\n")
    host.put("wide.txt", f"é\r\n{VALUE}\r\n".encode("utf-16"))
    host.put("long.log", rows(60_000) + VALUE)
    gone = host.put("gone.txt")
    as_session(host, "whole", "read", "notes.txt")
    as_session(host, "top", "read", "notes.txt", limit=2)
    as_session(host, "grep", "grep", "card", glob="*.log")
    as_session(host, "other-lines", "grep", "two")
    as_session(host, f"boasting {VALUE}", "read", "wide.txt", start_line=2)
    as_session(host, "unrelated", "read", "gone.txt")
    gone.unlink()
    host.put("wide.txt.moved", (host.work / "wide.txt").read_bytes())
    (host.work / "wide.txt").unlink()
    host.write_policy(deny=["*.txt"])  # As after the incident.
    assert sessions(host, VALUE + "\r\n") == [{"whole", "grep", "boasting [the value]"}, set(), {"earlier"}]
    text = trace(host, VALUE)
    assert "long.log:60001" in text and "the file has changed" in text and str(gone) in text


def test_masked_or_not(host):
    token = github_token(7)
    host.put("conf.py", f"{VALUE}\ntoken = '{token}'\n")
    host.write_policy(secrets={"content": "allow"})
    as_session(host, "before-masking", "read", "conf.py")
    host.write_policy()
    time.sleep(0.15)
    as_session(host, "after", "read", "conf.py")
    assert sessions(host, token) == [{"before-masking"}, {"after"}, set()]
    assert sessions(host, VALUE) == [{"before-masking", "after"}, set(), set()]
    (host.state / "digest.key").unlink()  # As an analyst has it: the file's times must do.
    assert sessions(host, token)[1:] == [{"after"}, set()]
    (host.work / "conf.py").touch()
    assert sessions(host, token)[1:] == [set(), {"after"}]


def test_views_and_runs(host):
    host.write_policy()
    as_session(host, "reader", "read", host.put("f", f"first\n{VALUE}\n").name)
    (read,) = host.records(operation="read")
    file = {"resolved_path": read["resolved_path"], "sha256": read["sha256"]}
    record(
        host,
        Access("read", "granted", session="view", via="view", bytes=100, **file),
        Access("read", "granted", session="capped", via="view", bytes=6, **file),
        Access("grep", "granted", session="many-runs", ranges=[[1, 1]] * 63 + [[1, 9]], **file),
        Run("run", session="history", workspace=str(host.work), history=["abc"]),
        Run("run", session="no-history", workspace=str(host.work)),
    )
    assert sessions(host, VALUE) == [{"reader", "view"}, set(), {"history", "many-runs"}]


@pytest.mark.parametrize(
    ("value", "cause"), [(" \n", "standard input"), ("x" * 70_000, "longer"), ("row", "more of it")], ids=range(3)
)
def test_a_value_that_cannot_be_traced(host, value, cause):
    host.put("f", rows(11_000))
    host.embed()
    done = run("audit", "trace", "--policy", host.policy, "--state-dir", host.state, input=value)
    assert done.returncode and cause in done.stderr

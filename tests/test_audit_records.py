"""What is recorded, and the commands that show it. An agent's text stays text in all of them."""

import csv
import io
import json
import re
import shutil
import subprocess

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema
from support import PROGRAM, REPO, Host, github_token, outcome, rows, run, sha

from gatewayd.audit.export import OCSF_VERSION

HOSTILE = "=cmd|'/c calc'!A1\x1b[2J\n<script>alert(1)</script>'); DROP TABLE audit; --\u202e"


@pytest.fixture(scope="module")
def day(_own_folders):
    """A little of everything."""
    host = Host()
    host.put("src/app.py", rows(9))
    host.put("conf.py", github_token())
    host.serve(host_reads=[str(host.elsewhere)])
    steady, prying = host.client(session="steady"), host.client(session=HOSTILE)
    steady.read("./src/app.py", start_line=2, limit=3, call_id="call-1")
    steady.read("conf.py")
    steady.read(host.put(host.elsewhere / "a.h"))
    steady.grep("row 1")
    steady.verify("src/app.py")
    for path in (".env", "id_rsa", "../x", "/etc/shadow", "<img src=x>.pem", HOSTILE):
        outcome(prying.read, path, pattern="@SUM(1)")
    host.stop()
    yield host
    host.remove()


def test_a_grant_says_who_saw_what(day):
    (record,) = day.records(call_id="call-1")
    status = (day.work / "src/app.py").stat()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z", record.pop("time")) and record.pop("prev")
    assert record == {
        "v": 1, "log": day.segments()[0].parent.name, "seq": 1, "operation": "read", "outcome": "granted",
        "caller": "local", "auth": "socket", "session": "steady", "call_id": "call-1", "rule": "workspace",
        "policy": {"name": "policy", "digest": sha(day.policy.read_bytes())}, "path": "./src/app.py",
        "resolved_path": f"{day.work}/src/app.py", "device": status.st_dev, "inode": status.st_ino,
        "sha256": sha(rows(9)), "lines": 3, "ranges": [[2, 4]], "bytes": 24,
    }  # fmt: skip
    assert all(path.stat().st_mode & 0o077 == 0 for path in (day.state, *day.state.rglob("*")))


def test_every_recorded_field_is_documented(day):
    documented = set(re.findall(r"`(\w+)`", (REPO / "docs/audit-format.md").read_text()))
    assert {field for record in day.records() for field in record} <= documented


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        (["--session", "steady", "--operation", "read"], [1, 2, 3]),
        (["--path", "src/*.py"], [1, 5, 6]),
        (["--path", "/etc"], [10]),
        (["--digest", sha(rows(9)).upper()], [1, 5]),
        (["--outcome", "refused", "--reason", "denied", "--since", "2h"], [7, 8, 11]),
        (["--session", HOSTILE, "--reason", "invalid_argument"], [12]),
        (["--until", "2020-01-01"], []),
        (["--since", "0s"], []),
        (["--caller", "' OR 1=1"], []),
    ],
)
def test_filters(day, flags, numbers):
    done = day.audit("query", "--json", *flags)
    assert (done.returncode, [json.loads(line)["seq"] for line in done.stdout.splitlines()]) == (0, numbers)


@pytest.mark.parametrize(
    "flags",
    [["--sha256", ""], ["--sha256", "abc"], ["--operation", "reed"], ["--log", "zzz"], ["--caller", ""], ["--path", ""],
     ["--since", "1h", "--until", "2h"]],
)  # fmt: skip
def test_a_filter_that_could_only_mislead_is_an_error(day, flags):
    done = day.audit("query", *flags)
    assert done.returncode and not done.stdout


def test_the_table_has_one_printable_line_for_each_record(day):
    lines = day.audit("query").stdout.split("\n")[1:-1]
    assert len(lines) == len(day.records()) and all(line.isprintable() for line in lines)


def test_sql_sees_the_records_and_nothing_else(day):
    done = day.audit("query", "--json", "--sql", "SELECT count(*) AS n FROM audit WHERE reason = 'denied'")
    assert json.loads(done.stdout) == {"n": 3}
    assert "disabled" in day.audit("query", "--sql", f"FROM read_text('{day.policy}')").stderr


def test_csv_holds_no_formula(day):
    table = list(csv.DictReader(io.StringIO(day.audit("export", "--format", "csv").stdout)))
    assert len(table) == len(day.records()) and table[7]["pattern"] == "'@SUM(1)"
    assert all(cell.isprintable() and not cell.startswith(tuple("=+-@")) for row in table for cell in row.values())


def test_ocsf_events_fit_the_schema(day):
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(OCSF_VERSION)).get_class_schema(
        "file_activity", ["security_control"]
    )
    events = [json.loads(line) for line in day.audit("export", "--format", "ocsf").stdout.splitlines()]
    for event in events:
        jsonschema.Draft202012Validator(schema).validate(event)
    assert len(events) == 12 and events[0]["file"]["hashes"][0]["value"] == sha(rows(9))


def test_the_report(day, tmp_path):
    assert day.audit("report", "--output", tmp_path / "r.html").returncode == 0
    page = (tmp_path / "r.html").read_text()
    sections = {part.partition("</h2>")[0]: part for part in page.split("<h2>")}
    assert "The log verifies" in sections and "5 granted" in page and "6 refused" in page
    probing = sections["Sessions that look like probing"]
    assert "&lt;script&gt;" in probing and "steady" not in probing
    assert "a.h" in sections["Host reads"] and "github" in sections["Files with masked credentials"]
    assert not re.search("<script|<img|<link|https?:|\x1b|\u202e", page)
    assert day.audit("report", "--output", tmp_path / "empty.html", "--caller", "nobody").returncode == 0


def test_gathered_logs_merge_in_order_and_damage_hides_nothing_else(day, host):
    host.embed().list()
    host.stop()
    for name, source in {"a": host.state, "b": day.state}.items():
        shutil.copytree(source / "audit", host.elsewhere / name)
    (damaged,) = host.elsewhere.glob("b/*/*.jsonl")
    damaged.write_bytes(damaged.read_bytes().replace(b'"conf.py"', b'"\xff\0'))
    done = run("audit", "query", "--json", "--state-dir", host.elsewhere)
    times = [json.loads(line)["time"] for line in done.stdout.splitlines()]
    assert times == sorted(times) and len(times) == len(day.records()) + len(host.records()) - 1
    assert done.returncode == 1 and f"{damaged}:6:" in done.stderr


def test_follow(host):
    gateway = host.embed()
    command = [PROGRAM, "audit", "query", "--follow", "--json", "--state-dir", host.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        try:
            assert json.loads(following.stdout.readline())["operation"] == "start"
            for _ in range(3):
                assert gateway.list().audit_seq == json.loads(following.stdout.readline())["seq"]
        finally:
            following.kill()

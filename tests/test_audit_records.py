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

from gatewayd.audit.state_key import keyed_digest, state_key
from gatewayd.audit.tools.columns import COLUMNS
from gatewayd.audit.tools.export import OCSF_VERSION
from gatewayd.audit.tools.filters import OPERATIONS
from gatewayd.audit.writer import AuditWriter
from gatewayd.model.events import Access, Run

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


@pytest.fixture(scope="module")
def sandboxed():
    """Two runs under one session, and a stranger at the door."""
    host = Host()
    writer = AuditWriter(host.state, None)
    who = {"outcome": "granted", "caller": "dev", "session": HOSTILE, "user": "ada"}
    seen = {**who, "via": "view"}
    keyed = keyed_digest(state_key(host.state, "digest"), sha("masked"))
    writer.append([
        Run("run", **who, command=["sh", "-c", HOSTILE], network=True, history=["abc"]),
        Access("read", **seen, path="a.py", resolved_path="/w/a.py", bytes=6, keyed_digest=keyed, masked=["github"]),
        Access("write", **seen, path="b.py", resolved_path="/w/b.py", count=3),
        Access("move", **seen, path="b.py", resolved_path="/w/b.py", to="c.py"),
        Access("remove", **seen, path="d.py", resolved_path=f"/{'long' * 900}/w/d.py"),
        Run("exit", **who, status=7),
        Run("run", **who, command=["true"]),
        Access("read_image", "granted", "mcp", client="editor", on_behalf_of="bob", path="i.png", unmasked=["aws"]),
        Access("read", "refused", reason="unauthenticated", listener="tls", peer="10.0.0.1", token_fingerprint="ab"),
    ])  # fmt: skip
    writer.close()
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


def test_every_field_and_operation_is_documented(day):
    documented = set(re.findall(r"`(\w+)`", (REPO / "docs/audit-format.md").read_text()))
    assert {field for record in day.records() for field in record} | {*COLUMNS, *OPERATIONS} <= documented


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
    ("flags", "numbers"),
    [
        (["--sha256", sha("masked"), "--masked", "--via", "view"], [1]),
        (["--path", "c.py", "--user", "ada", "--operation", "move"], [3]),
        (["--client", "editor", "--on-behalf-of", "bob", "--unmasked"], [7]),
        (["--listener", "tls", "--peer", "10.0.0.1", "--token-fingerprint", "ab"], [8]),
    ],
)
def test_filters_on_who_and_what(sandboxed, flags, numbers):
    assert [
        json.loads(line)["seq"] for line in sandboxed.audit("query", "--json", *flags).stdout.splitlines()
    ] == numbers


def test_a_run_in_the_table_sql_and_csv(sandboxed):
    table = sandboxed.audit("query").stdout
    assert all(text in table for text in ("b.py  -> c.py", "status=7", "on_behalf_of='bob'", "peer=", "sh -c '=cmd"))
    sql = 'SELECT max("to") AS moved, max(status) AS status, max(command[1]) AS program FROM audit'
    assert json.loads(sandboxed.audit("query", "--json", "--sql", sql).stdout) == {
        "moved": "c.py",
        "status": 7,
        "program": "true",
    }
    cells = list(csv.DictReader(io.StringIO(sandboxed.audit("export", "--format", "csv").stdout)))
    assert (cells[3]["to"], cells[7]["client"], cells[0]["history"]) == ("c.py", "editor", '["abc"]')


def test_the_report_links_a_run_to_its_files(sandboxed, tmp_path):
    assert sandboxed.audit("report", "--output", tmp_path / "r.html").returncode == 0
    page = (tmp_path / "r.html").read_text()
    runs = page.partition("<h2>Runs</h2>")[2].partition("</section>")[0]
    cells = [re.findall(r"<td[^>]*>(?:<a[^>]*>)?([^<]*)", row) for row in runs.split("<tr>")[2:]]
    assert sorted(row[-2:] for row in cells) == [["0", "no end on record"], ["2", "7"]]
    for anchor in set(re.findall('href="#(party-[0-9]+)"', runs)):
        files = page.partition(f'id="{anchor}"')[2].partition("</section>")[0]
        assert all(text in files for text in ("/w/a.py", "/w/b.py → c.py", "/w/d.py (removed)"))
    assert "long" * 30 not in page and runs.count("href") == 4 and not re.search("<script|\x1b|\u202e", page)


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


def test_ocsf_events_fit_the_schema(day, sandboxed):
    ocsf = OcsfJsonSchemaEmbedded(get_ocsf_schema(OCSF_VERSION))
    classes = {1001: "file_activity", 1007: "process_activity"}
    schemas = {uid: ocsf.get_class_schema(name, ["security_control"]) for uid, name in classes.items()}
    reads, runs = (
        [json.loads(line) for line in host.audit("export", "--format", "ocsf").stdout.splitlines()]
        for host in (day, sandboxed)
    )
    for event in reads + runs:
        jsonschema.Draft202012Validator(schemas[event["class_uid"]]).validate(event)
    assert len(reads) == 12 and reads[0]["file"]["hashes"][0]["value"] == sha(rows(9))
    assert [event["activity_name"] for event in runs[:6]] == [
        "Launch",
        "Read",
        "Update",
        "Rename",
        "Delete",
        "Terminate",
    ]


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
    table = run("audit", "query", "--state-dir", host.elsewhere).stdout
    assert f"{damaged.parent.name}/1 " in table and f"{host.segments()[0].parent.name}/1 " in table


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

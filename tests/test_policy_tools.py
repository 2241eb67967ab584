"""`gatewayd policy`."""

import gzip
import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml
from support import REPO, Host, github_token, refused, rows, run, sha

from gatewayd.cli import main


def test_init_writes_a_clean_policy_outside_the_workspace(host):
    path = json.loads(run("policy", "init", "--json", cwd=host.work).stdout)["policy"]
    assert run("policy", "check", "--strict", path).returncode == 0
    assert "exists" in run("policy", "init", cwd=host.work).stderr
    assert "inside the workspace" in run("policy", "init", "--output", "p.yaml", cwd=host.work).stderr


def test_check_reports_every_error_in_one_run(host):
    host.policy.write_text("version: 1\nworkspace: nowhere\ndenny: []\ndeny: ['!a']\nguards: [{use: 'no:Such'}]\n")
    done = run("policy", "check", host.policy)
    assert done.returncode == 1 and [line.split(":")[1] for line in done.stderr.splitlines()] == ["2", "3", "4", "5"]


def test_check_warns_of_rules_without_effect(host):
    host.put("data/x")
    host.link("shortcut", "data/../docs")
    host.policy.write_text(f"""version: 1
workspace: work
deny:
  - "*.db"
  - "*.DB"                                    # already denied
  - dta/private/                              # has no 'dta/private'
  - shortcut                                  # is a link
  - {{path: ./data/, except: [docs/a.md]}}    # is not under
  - {{path: ./data/x, except: [data/x/a.db]}} # still denied
secrets: {{except: [notes.txt]}}              # lifts nothing
host_reads:
  - {host.work}/data                          # inside the workspace
  - /proc/cpuinfo                             # a deny wins
limits: {{max_file_bytes_for: {{a: 5GiB}}}}   # cannot raise
""")
    expected = {
        n: line.split("# ")[1] for n, line in enumerate(host.policy.read_text().splitlines(), 1) if "# " in line
    }
    found = json.loads(run("policy", "check", host.policy, "--json").stdout)["warnings"]
    assert [(w["line"], expected.get(w["line"], "?") in w["message"]) for w in found] == [(n, True) for n in expected]
    assert [run("policy", "check", host.policy, *flags).returncode for flags in ([], ["--strict"])] == [0, 1]


def test_the_example_policies_pass_their_cases_and_fit_the_schema(host):
    done = run("policy", "test", REPO / "policies", "--workspace", host.work)
    assert done.returncode == 0 and done.stdout.endswith(" passed, 0 failed\n"), done.stdout + done.stderr
    schema = jsonschema.Draft202012Validator(json.loads(run("policy", "schema").stdout))
    for path in (REPO / "policies").glob("*.test.yaml"):
        schema.validate(yaml.safe_load(path.with_name(path.name.replace(".test", "")).read_text()))
    assert not schema.is_valid({"version": 1, "workspace": ".", "denny": []})


def test_a_failing_case_fails_with_its_line_and_in_junit(host):
    host.write_policy(deny=["a"])
    cases = host.top / "policy.test.yaml"
    cases.write_text("cases:\n- {path: a, expect: denied}\n- {path: '<b>', expect: denied}\n")
    done = run("policy", "test", cases, "--junit", host.top / "out.xml")
    assert done.returncode == 1 and f"{cases}:3: <b> is denied: expected denied, got allowed" in done.stdout
    suite = ElementTree.parse(host.top / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase/failure"))) == ("2", "1", 1)


def test_explain(host):
    host.put("real/a.csv")
    host.link("link", "real")
    host.policy.write_text(
        "version: 1\nworkspace: work\ndeny:\n- x\n- real/b\nlimits: {max_file_bytes_for: {'*.csv': 9}}\n"
    )
    denied = run("policy", "explain", "link/b", "--policy", host.policy).stdout
    assert f"{host.work}/real/b" in denied and f"{host.policy}:5" in denied
    allowed = json.loads(run("policy", "explain", "link/a.csv", "--policy", host.policy, "--json").stdout)
    assert (allowed["decision"]["outcome"], allowed["caps"]["max_file_bytes_for *.csv"]) == ("allowed", 9)
    assert "secrets.yaml:" in run("policy", "explain", ".env", cwd=host.work).stdout


def test_exposure_names_credentials_but_never_shows_them(host):
    for name in ("ok.py", ".env", ".ssh/a", ".ssh/b", "odd\x1b[2J"):
        host.put(name)
    host.put(".gitignore", "build/\n")
    host.put("build/leak.py", f"\n{github_token()}\n")
    host.write_policy(secrets={"content": "allow"})
    found = json.loads(run("policy", "exposure", "--policy", host.policy, "--json").stdout)
    assert found["readable"] == [".gitignore", "build/leak.py", "ok.py"]
    assert [each["path"] for each in found["withheld"]] == [".env", ".ssh/", "odd\x1b[2J"]
    done = run("policy", "exposure", "--policy", host.policy, "--fail-on-credentials")
    assert done.returncode == 1 and "build/leak.py:2" in done.stdout
    assert github_token() not in done.stdout + str(found) and "\x1b" not in done.stdout


def test_replay_shows_what_would_change(host):
    gateway = host.embed(deny=["old"])
    gateway.read_many([host.put(name).name for name in ("same", "new", "new", "old")])
    refused(gateway.read, "missing")
    host.stop()
    host.write_policy(deny=["new"])
    done = run("policy", "replay", "--policy", host.policy, "--state-dir", host.state, "--json", "--fail-on-change")
    found = json.loads(done.stdout)
    changes = [(change["path"], change["was"], change["now"], change["requests"]) for change in found["changes"]]
    assert (done.returncode, found["judged"]) == (1, 5)
    assert changes == [("new", "allowed", "denied", 2), ("old", "denied", "allowed", 1)]


BEFORE = {"deny": ["hidden"], "limits": {"max_file_bytes_for": {"long": 100}}}


@pytest.fixture(scope="module")
def logged(_own_folders):
    """A log of reads, a listing and a grep under `BEFORE`."""
    host = Host()
    files = {
        "token.py": f"{github_token()}\n",
        "gone.py": f"{github_token(1)}\n",
        "ticket": "ZZ-123\n",
        "long": rows(50),
    }
    for name, content in {**files, "hidden": "x", "deep/er": "x"}.items():
        host.put(name, content)
    gateway = host.embed(**BEFORE)
    gateway.read_many(list(files))
    (host.work / "gone.py").unlink()
    gateway.list(depth=1)
    gateway.grep("nothing")
    host.stop()
    yield host
    host.remove()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"deny": ["hidden", "er"], "secrets": {"allow_in": ["ticket"]}}, set()),
        ({"secrets": {"content": "allow"}}, {("token.py", "in clear"), ("gone.py", "in clear")}),
        ({"secrets": {"content": "deny"}}, {("token.py", "denied"), ("gone.py", "denied")}),
        ({"secrets": {"allow_in": ["token.py"]}}, {("token.py", "in clear")}),
        ({"secrets": {"patterns": [{"name": "t", "regex": "ZZ-[0-9]+"}]}}, {("ticket", "1 masked")}),
        ({"limits": {}}, {("long", "whole")}),
        ({"limits": {"max_file_bytes_for": {"long": 9}}}, {("long", "first 9 bytes")}),
        ({"limits": {**BEFORE["limits"], "max_output_bytes": 99}}, {("long", "cut at 99 bytes")}),
        ({"deny": []}, {(".", "lists 1 more, 0 fewer"), (".", "searches 1 more")}),
        ({"sandbox": {"network": True}}, {("sandbox.network", True)}),
    ],
)
def test_replay_shows_all_that_changes_what_is_released(logged, capsys, keys, expected):
    logged.write_policy(**BEFORE | keys)
    flags = ["--policy", str(logged.policy), "--state-dir", str(logged.state), "--json", "--fail-on-change"]
    status = main(["policy", "replay", *flags])
    found = json.loads(capsys.readouterr().out)
    changes = {(each.get("path") or each["key"], each["now"]) for each in found["changes"] + found["settings"]}
    assert (changes, status) == (expected, int(bool(expected)))


def test_exposure_takes_a_folder_and_names_compressed_files(host):
    host.put("dump", gzip.compress(b"rows"))
    for name, deny in {"a": [], "b": ["dump"]}.items():
        host.put(host.top / f"all/{name}.yaml", yaml.safe_dump({"version": 1, "workspace": "../work", "deny": deny}))
    found = json.loads(run("policy", "exposure", "--policy", "all", "--json", cwd=host.top).stdout)
    assert {path: each["compressed"] for path, each in found.items()} == {"all/a.yaml": ["dump"], "all/b.yaml": []}


def test_a_new_token_with_an_expiry_goes_into_a_policy_as_printed(host):
    token, entry = run("token", "new", "--expires", "90d").stdout.splitlines()
    assert sha(token.removeprefix("token: ")) in entry and "expires" in entry
    host.policy.write_text(f"version: 1\nworkspace: work\ncallers:\n- name: ci\n  {entry}\n")
    assert run("policy", "check", "--strict", host.policy).returncode == 0

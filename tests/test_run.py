"""Promises 8 and 9 by example: real programs under `gatewayd run`."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from resource import RLIM_INFINITY, RLIMIT_FSIZE, prlimit

import pytest
from support import PROGRAM, github_token, need, random_text, rows, run, sha, until

KNOWN, PASSWORD, SHORT, PRIVATE = random_text(24, 1), random_text(20, 2), random_text(9, 3), random_text(16, 4)
SETTINGS = f'DEBUG = True\nDB_PASSWORD = "{PASSWORD}"\nADMIN_PASSWORD = "{SHORT}"\nPORT = 8000\n'
EVERYTHING = "grep -Ra '' . || true"


@pytest.fixture
def project(host):
    host.modes_bind = not os.getuid()
    host.put("app.py", "print('hello')\n")
    host.put("conf/settings.py", SETTINGS)
    host.put("api/.env", f"API_TOKEN={KNOWN}\n")
    host.put("app.log", f"sent {KNOWN}\n")
    host.put("data/private/rows", PRIVATE)
    host.put("big.csv", "a,b\n" + PRIVATE)
    host.write_policy(
        deny=["data/private/"], secrets={"allow_in": ["fixtures/"]}, limits={"max_file_bytes_for": {"*.csv": 4}}
    )
    return host


def leaked(text):
    return [value for value in (KNOWN, PASSWORD, SHORT, PRIVATE) if value[:7] in text or value[-7:] in text]


def text(host, name):
    return (host.work / name).read_text()


def test_what_a_program_sees_and_what_the_log_says(project):
    done = project.inside(f"{EVERYTHING}; ls -AR; cat api/.env || true; echo new > made; mv made moved; rm app.log")
    assert "hello" in done.stdout and "big.csv:a,b\n" in done.stdout and "private" not in done.stdout
    assert not leaked(done.stdout + done.stderr + project.segments()[0].read_text())
    assert "denied: api/.env" in done.stderr and "conf/settings.py" in done.stderr.partition("masked:")[2]
    reads = {record["path"]: record for record in project.records(operation="read", via="view")}
    assert reads["app.py"]["sha256"] == sha("print('hello')\n") and reads["api/.env"]["reason"] == "denied"
    assert reads["conf/settings.py"]["keyed_digest"] and "sha256" not in reads["big.csv"]
    changes = [(r["operation"], r["path"], r.get("to")) for r in project.records(via="view", outcome="granted")]
    assert {("write", "made", None), ("move", "made", "moved"), ("remove", "app.log", None)} <= set(changes)
    assert project.records(operation="run")[0]["user"] and project.records(operation="exit")[0]["status"] == 0
    assert project.audit("verify").returncode == 0


def test_the_command_is_recorded_without_its_credentials(host):
    run(*host.sandbox_command()[1:], "true", "--password", PASSWORD, github_token(), cwd=host.work)
    assert [word[:8] for word in host.records(operation="run")[0]["command"]][2:] == ["[masked:"] * 2


ATTEMPTS = [
    "mv data open",
    "mv big.csv big.txt",
    "ln big.csv big.txt",
    "mkdir -p fixtures; mv conf/settings.py fixtures/",
    "mkdir -p node_modules; ln conf/settings.py node_modules/a",
    "mv conf site-packages",
    "mkdir -p node_modules; mv api node_modules/",
    "chmod 300 api",
    "mkdir -m 300 closed; mv api closed/",
    "mkdir outer; mv api outer/; chmod 600 outer/api outer",
    "chmod 600 conf data; mv conf node_modules || true; mv data open || true; chmod 700 *",
    "cp conf/settings.py /tmp/s; rm conf/settings.py; cp /tmp/s conf/settings.py; mv conf node_modules",
    "printf '\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0' | dd of=conf/settings.py conv=notrunc",
    "printf '\\377\\376' | dd of=conf/settings.py conv=notrunc",
    "printf 'x = \"GWMASK' | dd of=conf/settings.py bs=1 seek=17 conv=notrunc",
    "sed -i 's/PASSWORD = \"/PASSWORD = \"GWMASK/' conf/settings.py",
    "sed -i 's/PASSWORD/NAME/' conf/settings.py",
    "truncate -s 40 conf/settings.py",
    "exec 3<>conf/settings.py; rm conf/settings.py; printf '%27s' x >&3; cat /proc/self/fd/3",
    "ln conf/settings.py twin; printf '%27s' x | dd of=twin conv=notrunc",
]


@pytest.mark.parametrize("attempt", ATTEMPTS, ids=range(len(ATTEMPTS)))
def test_no_way_round_in_this_run_or_the_next(project, attempt):
    shown = project.inside(f"({attempt}) 2>&1 || true; {EVERYTHING}").stdout + project.inside(EVERYTHING).stdout
    assert "hello" in shown and not leaked(shown)
    kept = b"".join(path.read_bytes() for path in project.top.rglob("*") if path.is_file())
    assert all(value.encode() in kept for value in (KNOWN, PASSWORD, SHORT, PRIVATE))


def test_every_way_of_saving_keeps_the_values(project):
    saves = [
        "sed -i s/$A/$B/ $F",
        "sed s/$A/$B/ $F > /tmp/n; cat /tmp/n > $F",
        "sed s/$A/$B/ $F > /tmp/n; dd if=/tmp/n of=$F bs=5",
        "mv $F $F~; sed s/$A/$B/ $F~ > $F; rm $F~",
        "sed s/$A/$B/ $F > conf/.env.tmp; mv conf/.env.tmp $F",
        "mv conf c; sed -i s/$A/$B/ c/settings.py; mv c conf",
        "mv $F s.py; sed -i s/$A/$B/ s.py; mv s.py $F",
    ]
    shell = project.shell()
    for port, save in enumerate(saves, 8000):
        assert not leaked(shell(f"F=conf/settings.py A={port} B={port + 1}; {save}; cat $F"))
        assert text(project, "conf/settings.py") == SETTINGS.replace("8000", str(port + 1)), save
    assert "original" not in shell.close() and not list(project.state.rglob("settings.py"))


def test_what_is_lost_or_left_is_reported_despite_quiet_and_after_a_kill(project):
    shell = project.shell("--quiet")
    shell("cp conf/settings.py copy.py; sed -i /DB_PASSWORD/d conf/settings.py")
    shell.process.send_signal(signal.SIGKILL)
    shell.close()
    said = project.inside("true", "--quiet").stderr
    (original,) = project.state.rglob("settings.py")
    assert original.read_text() == SETTINGS and str(original) in said and "real value: copy.py" in said
    assert not leaked(text(project, "copy.py")) and project.inside("true", "--quiet").stderr == ""
    project.inside(r"sed -i '1r /dev/stdin' conf/settings.py <<EOF" "\n$(grep DB_ copy.py)\nEOF")
    assert text(project, "conf/settings.py") == SETTINGS and not original.exists()


def test_each_further_loss_from_a_file_is_reported_too(project):
    for name in ("DB_PASSWORD", "ADMIN_PASSWORD"):
        assert "settings.py no longer" in project.inside(f"sed -i /{name}/d conf/settings.py", "--quiet").stderr


def test_stand_ins_are_reported_where_they_stay_and_nowhere_else(project):
    script = "cp conf/settings.py t; ln t final; rm t; echo abGWMcdef+GWMabcd/ > noise"
    assert project.inside(script, "--quiet").stderr.endswith("real value: final\n")


def test_a_large_file_that_is_saved_in_pieces_keeps_its_values(project):
    filler = "#" * (5 * 65536 - SETTINGS.index(PASSWORD) - 15) + "\n"
    project.put("large.py", filler + SETTINGS + filler)
    project.inside("sed s/8000/9000/ large.py > /tmp/n; dd if=/tmp/n of=large.py bs=64k")
    assert text(project, "large.py") == filler + SETTINGS.replace("8000", "9000") + filler


def test_private_bytecode_goes_when_the_masks_change(host):
    script = "cat __pycache__/a || true; mkdir -p __pycache__; echo compiled > __pycache__/a"
    assert [host.inside(script).stdout for _ in range(2)] == ["", "compiled\n"]
    host.write_policy(secrets={"allow_in": ["a.py"]})
    assert host.inside(script).stdout == ""


def test_what_the_sandbox_wrote_reads_back_as_written(host):
    line = f'password = "{PASSWORD}"; {github_token()}'
    direct = "dd iflag=nocache count=0 status=none if="
    done = host.inside(f"echo '{line}' > a; printf '\\0\\0\\0\\0%s' '{line}' > b; {direct}a; {direct}b; cat a b")
    assert done.stdout.count(line) == 2


def test_a_large_masked_log_can_be_appended_to_from_both_sides(project):
    project.put("app.log", before := f"{KNOWN}\n{rows(40_000)}token={github_token()}\n")
    shell = project.shell()
    shell("exec 3>>app.log; echo one >&3")
    with (project.work / "app.log").open("a") as log:
        log.write("two\n")
    shell("echo three >&3")
    assert text(project, "app.log") == before + "one\ntwo\nthree\n"
    until(lambda: shell("tail -n 3 app.log").split() == ["one", "two", "three"])
    assert not leaked(shell("head -n 1 app.log"))


def test_no_append_is_lost_while_both_sides_keep_appending(project):
    shell = project.shell()
    shell("(for n in $(seq 300); do echo inside $n >> app.log || echo failed >> /tmp/f; done; touch done) &")
    with (project.work / "app.log").open("a", buffering=1) as log:
        count = 0
        while not (project.work / "done").exists():
            log.write(f"outside {(count := count + 1)}\n")
            time.sleep(0.0002)
    lines = text(project, "app.log").splitlines()
    assert lines[0] == f"sent {KNOWN}" and len(set(lines)) == len(lines) == 1 + 300 + count


def test_a_large_file_that_was_clean_is_scanned_again_for_a_new_known_value(host):
    host.put("large", rows(150_000) + KNOWN)
    assert [host.inside("tail -c 24 large").stdout for _ in range(2)] == [KNOWN] * 2
    assert len(host.records(operation="read", sha256=sha(rows(150_000) + KNOWN))) == 2
    host.put(".env", f"API_TOKEN={KNOWN}\n")
    assert host.inside("tail -c 24 large").stdout.startswith("GWMASK")


def test_what_came_from_outside_is_recorded_although_the_sandbox_wrote_last(host):
    shell = host.shell()
    shell("echo one > f; dd iflag=nocache count=0 if=f; cat f")
    host.put("f", "from outside\n")
    until(lambda: shell("stat -c %s f") == "13")
    assert shell("echo two >> f; cat f") == "from outside\ntwo"
    assert host.records(operation="read", sha256=sha("from outside\ntwo\n"))


def test_files_that_cannot_be_masked_are_refused(host):
    host.put("blob", b"\0\1\2" * 99 + b" " + github_token().encode())
    host.put("plain", b"\0\1\2" * 99)
    host.put("settings.py", SETTINGS)
    script = "cat plain >/dev/null; for f in blob settings.py; do cat $f >/dev/null || echo $f; done"
    assert host.inside(script).stdout == "blob\n"
    host.write_policy(secrets={"content": "deny"})
    assert host.inside(f"{script}; echo x >> settings.py || true").stdout == "blob\nsettings.py\n"
    assert text(host, "settings.py") == SETTINGS


def test_a_file_that_its_owner_may_not_read_can_be_removed(project):
    (project.work / "conf/settings.py").chmod(0)
    assert "settings.py no longer" in project.inside("rm -rf conf").stderr


def test_a_capped_file_stays_whole(project):
    project.inside("chmod +w big.csv || true; echo x > big.csv || true; sed -i s/a/b/ big.csv || true")
    assert text(project, "big.csv") == "a,b\n" + PRIVATE
    assert project.inside("seq 9 > own.csv; seq 9 >> own.csv; wc -l < own.csv").stdout == "18\n"


def test_denied_names_are_the_sandboxs_own(project):
    project.inside("echo A=1 > api/.env; sed -i s/1/2/ api/.env; mkdir data/private; mv api service; ! mv app.py .env")
    assert project.inside("cat service/.env; ls -A service data").stdout.split() == [
        "A=2", "data:", "private", "service:", ".env",
    ]  # fmt: skip
    assert KNOWN in text(project, "service/.env")
    assert project.inside("ls -A service", "--caller", "another").stdout == ""


def test_only_the_allowed_part_of_a_denied_folder_shows(host):
    host.put("data/public/a")
    host.put("data/project-x/b")
    host.write_policy(deny=[{"path": "data/", "except": ["data/public/"]}])
    done = host.inside("find data; echo new > data/public/c; echo own > data/d; ! mv data other")
    assert done.stdout.split() == ["data", "data/public", "data/public/a"]
    assert text(host, "data/public/c") == "new\n" and not (host.work / "data/d").exists()


def test_protected_names_change_only_inside(host):
    names = [".vscode/tasks.json", ".vscode/old.json", "Makefile", "sub/.mcp.json", "scripts/check", "ci/jobs/a"]
    for name in names:
        host.put(name, "real\n")
    host.link(".husky/pre-commit", "../scripts/check")
    host.put("node_modules/p/.claude/settings.json")
    host.write_policy(sandbox={"protect": ["Makefile", "/ci/jobs/", "/later/hooks/"]})
    host.inside("""echo more >> .vscode/tasks.json; rm .vscode/old.json; sed -i s/real/own/ Makefile
        touch .vscode; echo own > .husky/pre-commit; mkdir -p evil/hooks
        for move in 'mv sub other' 'mv ci other' 'mv node_modules/p p' 'ln -s evil later' 'mv evil later'; do
            if $move; then exit 1; fi; done""")
    assert [text(host, name) for name in names] == ["real\n"] * len(names)
    shown = host.inside("cat .vscode/* Makefile scripts/check; rm -r .vscode; mkdir .vscode; ls -A .vscode").stdout
    assert shown.split() == ["real", "more", "own", "own"]
    host.put("Makefile", "newer\n")
    assert host.inside("cat Makefile; rm Makefile; test ! -e Makefile").stdout == "newer\n"


def test_gatewayds_own_code_is_protected_if_it_is_in_the_workspace(host):
    host.put("lib/site-packages/used.py")
    done = host.inside("touch lib/site-packages/evil.pth", env={**os.environ, "PYTHONPATH": "lib/site-packages"})
    assert "stay private" in done.stderr and not (host.work / "lib/site-packages/evil.pth").exists()


def test_the_gateway_runs_no_program_that_the_sandbox_could_have_planted(project):
    project.git("init", "-q")
    path = {**os.environ, "PATH": f"{project.work}/.venv/bin:.:{os.environ['PATH']}"}
    planted = "git .venv/bin/git .venv/bin/gatewayd"
    plant = f"mkdir -p .venv/bin; printf '#!/bin/sh\\n: > {project.work}/ran' | tee {planted}; chmod +x {planted}"
    assert project.inside(f"{plant}; command -v git", env=path).stdout.endswith("/.venv/bin/git\n")
    project.inside("true", env=path)
    assert not (project.work / "ran").exists() and not (project.work / ".venv/bin/gatewayd").exists()
    assert "loads code from" in project.inside("true", env={**os.environ, "PYTHONPATH": "."}, status=1).stderr


def test_private_files_beneath_a_folder_that_went_outside_stand_in_nobodys_way(host):
    host.inside("for d in a b p/q; do mkdir -p $d/__pycache__; touch $d/__pycache__/m.pyc; done; echo A=1 > b/.env")
    (host.work / "b").rmdir()
    (host.work / "p/q").rmdir()
    assert host.inside("rm -r p; mv a b; find .").stdout.split() == [
        ".",
        "./b",
        "./b/__pycache__",
        "./b/__pycache__/m.pyc",
    ]
    assert [path.read_text() for path in host.state.rglob(".env")] == ["A=1\n"]


@pytest.mark.parametrize(
    "attempt", ["mv store s2", "chmod 0 store", "mv store/values v", "mv api/inner x", "chmod 0 api"]
)
def test_the_way_that_an_env_files_link_leads_stays(host, attempt):
    host.modes_bind = not os.getuid()
    host.put("store/values", f"API_TOKEN={KNOWN}\n")
    host.link("api/inner/.env", "../../store/values")
    host.put("app.log", KNOWN)
    host.inside(f"{attempt} || true")
    assert host.inside("cat app.log").stdout.startswith("GWMASK")


def test_a_deep_protected_link_protects_its_target_from_the_start(host):
    host.put("shared/tasks.json")
    host.link("sub/.vscode", "../shared")
    host.inside("echo evil > shared/tasks.json")
    assert text(host, "shared/tasks.json") == "text\n"


def test_starting_the_sandboxs_repository_afresh_leaves_the_real_head(project):
    project.git("init", "-qb", "main")
    project.git("commit", "-qm", "first", "--allow-empty")
    project.inside("rm -rf .git/*; git init -qb other")
    assert project.git("branch", "--show-current") == "main"


def test_a_number_stays_a_number(host):
    host.put("a.json", original := f'{{"password": {(number := int.from_bytes(KNOWN[:5].encode()))}, "port": 1}}\n')
    shown = host.inside("sed -i 's/: 1}/: 2}/' a.json; cat a.json").stdout
    assert json.loads(shown)["password"] != number and text(host, "a.json") == original.replace(": 1}", ": 2}")


def test_a_link_that_a_rule_leads_through_stays(host):
    host.put("store/private/rows", PRIVATE)
    host.link("data", "current")
    host.link("current", "store")
    host.write_policy(deny=["/data/private/"])
    host.inside("rm data || mv data other || rm current || true")
    assert not leaked(host.inside(EVERYTHING).stdout)


def test_hard_links(project):
    (project.work / "node_modules").mkdir()
    os.link(store := project.put(project.elsewhere / "lib", "shared\n"), project.work / "node_modules/lib")
    os.link(project.work / "data/private/rows", project.work / "alias")
    done = project.inside("""echo mine >> node_modules/lib; ln app.py twin; echo '# more' >> twin
        for act in 'cat alias' 'chmod 777 alias' 'truncate -s 0 alias' 'mv alias node_modules'; do
            if $act; then exit 1; fi; done
        exec 3< alias; rm alias; cat <&3 || true""")
    assert not leaked(done.stdout) and text(project, "data/private/rows") == PRIVATE
    assert (store.read_text(), text(project, "node_modules/lib")) == ("shared\n", "shared\nmine\n")
    assert project.inside("cat app.py").stdout.endswith("# more\n")
    os.link(project.work / "twin", outside := project.elsewhere / "twin")
    project.inside("rm twin; echo x >> app.py || true")
    assert outside.read_text().endswith("# more\n")


def test_the_sandboxs_own_link_is_no_way_to_a_file_that_is_denied_later(host):
    host.put("d/example")
    assert host.inside("ln d/example d/twin; mv d e; cat e/twin").stdout == host.inside("cat e/twin").stdout == "text\n"
    (host.work / "e/example").rename(host.work / ".env").write_text(PRIVATE)
    assert not leaked(host.inside("cat e/twin || true; echo x >> e/twin || true").stdout)
    assert text(host, ".env") == PRIVATE


def test_a_folder_goes_with_its_unseen_bytecode_but_not_with_a_denied_file(project):
    project.put("pkg/__pycache__/a.cpython-311.pyc")
    project.inside("mkdir pkg/__pycache__; touch pkg/__pycache__/own; rm -r pkg; ! rm -r api; chmod 4755 app.py")
    assert not (project.work / "pkg").exists() and KNOWN in text(project, "api/.env")
    assert (project.work / "app.py").stat().st_mode & 0o7777 == 0o755


def test_changes_outside_show(project):
    shell = project.shell()
    shell(f"{EVERYTHING}; cat later; ls -l conf")
    project.put("later", "here\n")
    project.put("new", "replaced\n").rename(project.work / "app.py")
    stat = (project.work / "app.log").stat()
    os.utime(project.put("app.log", f"SENT {KNOWN}\n"), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    (project.work / "conf/settings.py").unlink()
    until(lambda: shell("cat later app.py; head -c 4 app.log; ls conf").split() == ["here", "replaced", "SENT"])
    project.put("note", f"a {(value := random_text(20, 9))}\n")
    until(lambda: value in shell("cat note"))
    project.put(".env", f"NEW_TOKEN={value}\n")
    until(lambda: "a GWMASK" in shell("cat note"))
    project.write_policy(deny=["app.py"])
    until(lambda: "replaced" not in shell("cat app.py") and "app.py" not in shell("ls") and "rows" in shell("ls -R"))


def test_first_reads_fail_while_the_log_does(project):
    shell = project.shell()
    shell("cat app.py")
    prlimit(shell.process.pid, RLIMIT_FSIZE, (1, RLIM_INFINITY))
    assert "hello" in shell("cat app.py") and "DEBUG" not in shell("cat conf/settings.py")
    prlimit(shell.process.pid, RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY))
    until(lambda: "DEBUG" in shell("cat conf/settings.py"))
    assert len(project.records(operation="read", path="app.py")) == 1


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_is_used_from_one_side_at_a_time(host, mode):
    need("sqlite3")
    outside = sqlite3.connect(host.work / "db", timeout=0, isolation_level=None)
    outside.executescript(f"pragma journal_mode={mode}; create table t(n); begin immediate; insert into t values (1)")
    shell = host.shell()
    assert shell("sqlite3 db 'insert into t values (2)' >/dev/null 2>&1 || echo refused") == "refused"
    outside.execute("commit")
    outside.close()
    until(lambda: shell("sqlite3 db 'insert into t values (3); select sum(n) from t'") == "4")
    shell("mkfifo /tmp/in; (sqlite3 db < /tmp/in &) ; exec 4>/tmp/in; echo 'begin; insert into t values (5);' >&4")
    until((host.work / ("db-wal" if mode == "wal" else "db-journal")).exists)
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        sqlite3.connect(host.work / "db", timeout=0).execute("select * from t")
    shell("echo 'commit;' >&4; exec 4>&-")
    checks = "select sum(n), (select * from pragma_integrity_check) from t"
    assert sqlite3.connect(host.work / "db", timeout=15).execute(checks).fetchall() == [(9, "ok")]


def test_host_reads_guards_and_workspace_as(host):
    host.put(host.elsewhere / "docs/a.txt", SETTINGS)
    host.put(host.elsewhere / "docs/.env")
    host.put(host.elsewhere / "one")
    host.put(host.top / "lib/picky.py", GUARD)
    host.put("sub/uv.lock")
    there = host.elsewhere
    host.write_policy(
        host_reads=[f"{there}/docs", f"{there}/one"], workspace_as="/project", guards=[{"use": "picky:G"}]
    )
    script = f"pwd; ls -A sub {there}/docs; cat {there}/one {there}/docs/a.txt; ! touch {there}/docs/new"
    shown = host.inside(script, env={**os.environ, "PYTHONPATH": str(host.top / "lib")}).stdout
    assert shown.split()[:5] == ["/project", f"{there}/docs:", "a.txt", "sub:", "text"]
    assert "DEBUG" in shown and not leaked(shown)


GUARD = """
from gatewayd import Decision
class G:
    def check(self, request):
        return Decision.deny("no") if request.path.endswith(".lock") else Decision.allow()
"""


def test_a_commit_made_inside_comes_home_with_the_real_values(project):
    project.git("init", "-qb", "main")
    project.git("add", "-A")
    project.git("commit", "-qm", f"first, with {github_token()}")
    commit = "git -c user.name=A -c user.email=a@example.org commit -qm port"
    done = project.inside(f"sed -i s/8000/9000/ conf/settings.py; git add conf; {commit}; git log -p")
    assert "first, with" in done.stdout and not leaked(done.stdout) and github_token() not in done.stdout
    assert project.git("show", "HEAD:conf/settings.py") + "\n" == SETTINGS.replace("8000", "9000")
    assert project.git("status", "--porcelain") == "" and KNOWN in project.git("show", "HEAD:api/.env")
    assert project.records(operation="run")[0]["history"] == [project.git("rev-parse", "HEAD^")]


def test_mount_serves_the_view_until_it_is_stopped(project):
    need("fusermount3")
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("/dev/fuse is not open to this user")
    command = [PROGRAM, "mount", "--policy", project.policy, "--state-dir", project.state, project.elsewhere]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "serving" in server.stderr.readline()
            settings = project.elsewhere / "conf/settings.py"
            shown = settings.read_text()
            assert not leaked(shown) and not (project.elsewhere / "api/.env").exists()
            settings.write_text(shown.replace("8000", "9000"))
        finally:
            server.terminate()
        assert "1 changed" in server.stderr.read()
    assert server.returncode == 0 and not list(project.elsewhere.iterdir())
    assert text(project, "conf/settings.py") == SETTINGS.replace("8000", "9000")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--workspace", "/", "--", "true"], 1, "home folder"),
        (["--workspace", "/no/such", "--", "true"], 1, "not a folder"),
        (["--"], 2, "no command"),
        (["--", "no-such-program"], 127, "--tool"),
        (["--caller", "", "--", "true"], 2, "--caller"),
        (["--", "sh", "-c", "exit 9"], 9, "0 files read"),
    ],
)
def test_bad_input_is_explained(host, arguments, status, cause):
    done = run("run", "--state-dir", host.state, *arguments, cwd=host.work)
    assert done.returncode == status and cause in done.stderr


def test_whether_a_repeat_returns_tests_no_guess_at_part_of_it(host):
    lead = random_text(13, 7)
    for guess in (PASSWORD[0], "Z" if PASSWORD[0] != "Z" else "Y"):
        host.put("f", f'password = "{PASSWORD}"\n# {lead}{PASSWORD}\n')
        host.inside(f"""echo 'api_secret = "{lead}{guess}"' >> f""")
        assert text(host, "f").count(PASSWORD) == 1

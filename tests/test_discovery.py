"""`list` and `grep` under the policy."""

import email
import os
import shutil
import subprocess
import time
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from support import need, outcome

from gatewayd import Decision, Gateway


def paths(result):
    return [entry.path for entry in result.entries]


def test_entries(live, gw):
    os.utime(live.put("b/deep/c.py", "12345"), (0, 0))
    live.put("a.md")
    live.link("link", "b")
    os.mkfifo(live.work / "pipe")
    entries = gw.list().entries
    assert [f"{entry.path} {entry.kind}" for entry in entries] == [
        "a.md file", "b directory", "b/deep directory", "b/deep/c.py file", "link symlink", "pipe other",
    ]  # fmt: skip
    assert (entries[3].size, entries[3].mtime) == (5, "1970-01-01T00:00:00.000000000Z")
    assert paths(gw.list("b", depth=1)) == ["b/deep"]
    assert paths(gw.list(glob="*.{md,py}")) == ["a.md", "b/deep/c.py"] and paths(gw.list("b", "deep/*")) == [
        "b/deep/c.py"
    ]
    assert paths(gw.list(glob="!b")) == ["a.md", "link", "pipe"]
    assert [outcome(gw.list, path) for path in ("a.md", "none", "link")] == ["invalid_argument", "not_found", "symlink"]


def test_denied_entries_are_not_shown_or_counted(host):
    for name in ("a", "data/rows.csv", "data/sub/README", "z.pem"):
        host.put(name)
    gateway = host.embed(deny=[{"path": "data/", "except": ["README"]}])
    listed = gateway.list(max_entries=2)
    assert (paths(listed), listed.truncated, listed.notices) == (["a", "data/sub/README"], False, [])
    assert gateway.list(max_entries=1).truncation == "entry_limit"
    found = gateway.grep("text", max_matches=2)
    assert ([match.path for match in found.matches], found.truncated) == (["a", "data/sub/README"], False)
    assert gateway.grep("text", max_matches=1).truncation == "match_limit"
    assert gateway.grep("text", max_output_bytes=12).truncation == "output_cap"


def test_grep_has_a_record_for_each_file_that_it_shows(host):
    for name, content in {
        "a": "hit\nno\nhit\n",
        "b": "no\n",
        "c": b"\0hit",
        "d": "\ufeffhit\r\n".encode("utf-16-le"),
    }.items():
        host.put(name, content)
    gateway = host.embed()
    assert gateway.grep("hit").render() == "a:1:hit\na:3:hit\nd:1:hit\n"
    assert [(r["path"], r.get("ranges")) for r in host.records(operation="grep")] == [
        (".", None), ("a", [[1, 1], [3, 3]]), ("d", [[1, 1]]),
    ]  # fmt: skip
    assert gateway.grep("hit", "d").render() == "d:1:hit\n"


def test_ignore_files_from_above_apply_and_unreadable_ones_do_not(live, gw):
    for name in ("sub/a.log", "sub/keep.log", "sub/b.tmp", "sub/c.txt", ".git/config"):
        live.put(name)
    live.put(".gitignore", "\ufeff*.log\r\n[z-a]\r\n\t\nx/\u00a0\n!keep.log\r\n")
    live.put(".git/info/exclude", "*.tmp\n")
    live.link("sub/.gitignore", live.put(live.elsewhere / "rules", "c.txt\n"))
    assert paths(gw.list("sub")) == ["sub/.gitignore", "sub/c.txt", "sub/keep.log"]
    assert ".git/config" in paths(gw.list(ignored=True)) and ".git" not in paths(gw.list())


def test_a_hostile_ignore_file_is_survived(live, gw):
    live.put(".gitignore", "**/" * 40 + "a*" * 40 + "b\n" + "".join(f"{n}*x\n" for n in range(300_000)))
    live.put("a/" * 30 + "a" * 200)
    assert len(gw.list().entries) == 32


class Slow:
    def check(self, request):
        time.sleep(0.01)
        return Decision.allow()


def test_a_walk_that_runs_out_of_time_returns_what_it_has(host):
    for number in range(500):
        host.put(f"f{number}")
    host.write_policy(guards=[{"use": f"{__name__}:Slow"}])
    with Gateway(host.policy, host.state, timeout=2) as gateway:
        result = gateway.list()
    assert result.truncation == "time_limit" and 0 < len(result.entries) < 500
    assert result.next_after == result.entries[-1].path


segments = st.sampled_from(["a", "b", "x.c", "*", "**", "*.c", "[ab]", "?"])
lines = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(segments, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "/", " "]),
).map("".join)


def test_ignoring_agrees_with_git(host):
    subprocess.run([need("git"), "init", "-q", host.work], check=True)
    for name in ("x.c", "a/x.c", "a/a/b", "a/b/x.c", "a/b/a/y", "b/a", "b/b/x.c"):
        host.put(name)
    gateway = host.embed()

    @given(st.lists(lines, max_size=4), st.lists(lines, max_size=2))
    def agree(top, nested):
        host.put(".gitignore", "\n".join(top))
        host.put("a/.gitignore", "\n".join(nested))
        kept = subprocess.check_output(
            ["git", "-C", host.work, "ls-files", "--others", "--exclude-standard"], text=True
        )
        assert {entry.path for entry in gateway.list().entries if entry.kind == "file"} == set(kept.split())

    agree()


def test_grep_agrees_with_ripgrep(live, gw):
    shutil.copytree(Path(email.__file__).parent, live.work / "email")
    for pattern in ("charset", "Header", r"^\s+def _\w+\(", "rfc ?2047|base64"):
        command = [need("rg"), "--smart-case", "--line-number", "--no-heading", pattern, "email"]
        theirs = subprocess.check_output(command, cwd=live.work, text=True).splitlines()
        assert sorted(gw.grep(pattern, use_regex=True, max_matches=2000).render().splitlines()) == sorted(theirs)


def test_grep_names_a_file_that_it_could_not_decode(live, gw):
    live.put("old.txt", "é".encode("cp1252"))
    assert gw.grep("é").notices[0].startswith("'old.txt' had bytes that are not valid utf-8")
    assert gw.grep("é", encoding="cp1252").render() == "old.txt:1:é\n"


def test_hard_links_are_left_out_with_a_notice(live, gw):
    os.link(live.put("a"), live.work / "b")
    for result in (gw.list(), gw.grep("text")):
        assert result.render().startswith("# No ") and "allow_hard_links" in result.notices[0]


def test_a_listed_path_can_be_read_back(live, gw):
    live.put("~/f")
    assert gw.read(paths(gw.list())[-1]).text == "1\ttext\n"

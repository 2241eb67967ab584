"""A search says what it passed over, and all that it found can be reached."""

import time
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import outcome, rows

from gatewayd import Gateway, limits
from gatewayd.operations import grep
from gatewayd.text.document import Document


def pages(method, *arguments, after=None, **options):
    for _ in range(500):
        yield (page := method(*arguments, after=after, **options))
        if not (after := page.next_after):
            return
        assert page.truncated and f"after={after!r}" in page.notices[0]
    pytest.fail("it never ended")


def test_what_was_passed_over_is_named_unless_it_is_denied(live, gw):
    live.put(".gitignore", "build/\n.env\n.ssh/\n")
    for name in (".env", ".ssh/config"):
        live.put(name, "needle\n")
    live.put("a.pem", b"\0needle")
    live.link("b.pem", "elsewhere")
    assert gw.grep("needle").render() == "# No line matches.\n"
    live.put("build/out.py", "needle\n")
    live.put("data.bin", b"\0needle")
    live.link("vendor", live.elsewhere)
    ignored, links, binary = gw.grep("needle").notices
    assert "'build/'. ignored=true" in ignored and "'vendor'" in links and "'data.bin'" in binary
    assert gw.list(glob="*.py").notices == [ignored, links]


def test_what_is_asked_for_is_searched_though_ignored(live, gw):
    live.put(".gitignore", "build/\n*.log\nlocal.json\n")
    live.put(".venv/.gitignore", "*\n")
    for name in (".venv/lib/a.py", "build/a.log", "src/a.log", "src/a.py", "src/local.json"):
        live.put(name, "needle\n")
    for arguments, wanted in (
        ({}, "src/a.py"),
        ({"path": "src"}, "src/a.py"),
        ({"path": "src/a.log"}, "src/a.log"),
        ({"path": "build"}, "build/a.log"),
        ({"path": ".venv"}, ".venv/lib/a.py"),
        ({"path": ".venv/lib"}, ".venv/lib/a.py"),
        ({"glob": ".venv/**/*.py"}, ".venv/lib/a.py"),
        ({"glob": "build/*.{log,txt}"}, "build/a.log"),
        ({"glob": "local.json"}, "src/local.json"),
    ):
        assert gw.grep("needle", **arguments).files == [wanted], arguments


@pytest.mark.parametrize("glob", ["*.yml,*.tsx", "{work}/app/**", "app/[id]/*.tsx", ".tsx", "ui/*.tsx"])
def test_a_glob_that_looks_like_a_slip_gets_one_that_works(live, gw, glob):
    live.put("app/[id]/page.tsx")
    live.put("app/ui/button.tsx")
    (hint,) = gw.grep("text", glob=glob.format(work=live.work)).notices
    assert gw.list(glob=glob.format(work=live.work)).notices == [hint]
    assert gw.grep("text", glob=hint.split("'")[-2]).matches


def test_a_pattern_that_looks_like_a_slip_gets_a_hint(live, gw):
    live.put("f", "total(x)\n")
    assert "use_regex=true" in gw.grep(r"total\(\w").notices[0]
    assert "use_regex=true" in gw.read("f", pattern="sum|total").notices[1]
    assert "leave out use_regex" in gw.grep("total(x)", use_regex=True).notices[0]
    assert not gw.grep("sum(x)").notices and not gw.grep("nothing", glob="[f]").notices


def test_context_and_files_only(live, gw):
    live.put("a", rows(9))
    live.put("b", rows(2))
    found = gw.grep("[17]", use_regex=True, context_lines=1)
    assert found.render() == "a:1:row 1\na-2-row 2\n--\na-6-row 6\na:7:row 7\na-8-row 8\n--\nb:1:row 1\nb-2-row 2\n"
    assert live.records(seq=found.audit_seq + 1)[0]["ranges"] == [[1, 2], [6, 8]]
    assert [page.files for page in pages(gw.grep, "row", files_only=True, max_matches=1)] == [["a"], ["b"]]
    assert gw.grep("row", files_only=True).render() == "a\nb\n"


def test_paging_reaches_everything_once(host, monkeypatch):
    monkeypatch.setattr(limits, "FOLDER_ENTRIES", 3)
    monkeypatch.setattr(grep, "_CROWDED_MATCHES", 6)
    for number, name in enumerate(["a/b/c", "a/b.x", "a/z/y", "a/z/README", "a.b", "a:1", "b", "c.log", "d/e", "~/f"]):
        host.put(name, rows(3 * number + 1))
    host.put(".gitignore", "*.log\n")
    gateway = host.embed(deny=[{"path": "z/", "except": ["README"]}])
    entries, matches = gateway.list().entries, gateway.grep("1").matches
    assert len(entries) == 13 and len(matches) == 52

    @settings(max_examples=40)
    @given(st.integers(1, 12), st.sampled_from([None, 50, 90, 300]), st.integers(0, 2))
    def check(most, cap, context):
        assert [entry for page in pages(gateway.list, max_entries=most) for entry in page.entries] == entries
        options = {"max_matches": most, "max_output_bytes": cap, "context_lines": context}
        found = list(pages(gateway.grep, "1", **options))
        for place in [place for page in found for place in page.unfinished]:
            found += pages(gateway.grep, "1", place.rpartition(":")[0], after=place, **options)
        assert sorted((m.path, m.line) for page in found for m in page.matches) == sorted(
            (m.path, m.line) for m in matches
        )
        for page in found:
            text = "".join(line for line in page.render().splitlines(keepends=True) if line[0] != "#")
            assert len(page.matches) <= most and len(text) <= (cap or len(text))

    check()
    assert outcome(gateway.list, "a", after="b") == "invalid_argument"


def test_a_file_full_of_matches_leaves_room_for_the_others(live, gw):
    live.put("a.log", rows(5000))
    assert (len((alone := gw.grep("row")).matches), alone.next_after, alone.unfinished) == (200, "a.log:200", [])
    live.put("z.py", rows(3))
    found = gw.grep("row")
    assert (found.files, len(found.matches), found.unfinished) == (["a.log", "z.py"], 200, ["a.log:197"])
    assert found.truncation == "match_limit" and "a.log:197" in found.notices[0]


def test_a_slow_file_leaves_time_for_the_others(host):
    host.put("a.log", rows(600_000))
    host.put("z.py", "needle\n")
    host.embed().read("z.py")  # So that the scanner's rules are compiled before the clock runs.
    chunks = Document.chunks

    def slowly(document, first, last, column=1):
        while last > 1:
            time.sleep(0.01)
            document.deadline.check()
        return chunks(document, first, last, column)

    with Gateway(host.policy, host.state, timeout=5) as gateway, mock.patch.object(Document, "chunks", slowly):
        found = gateway.grep("needle")
    assert (found.files, found.truncation) == (["z.py"], "time_limit") and "'a.log'" in found.notices[0]

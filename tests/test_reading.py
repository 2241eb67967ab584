"""Windows, search, caps and decoding, through a daemon."""

import base64
import json
import mmap
import os
import random
import time

import pytest
from support import github_token, refused, rows, sha


def test_a_reply_describes_the_file(live, gw):
    os.utime(live.put("dir/f.txt", rows(100)), ns=(0, 86_400_000_000_007))
    reply = gw.read("dir/f.txt", offset=99, limit=5)
    assert (
        reply.render() == f"# mtime=1970-01-02T00:00:00.000000007Z sha256={sha(rows(100))}\n 99\trow 99\n100\trow 100\n"
    )
    assert (reply.path, reply.size, reply.total_lines) == ("dir/f.txt", len(rows(100)), 100)
    assert (reply.encoding, reply.line_ending, reply.truncated, reply.next_line) == ("utf-8", "lf", False, None)
    assert (reply.matches, reply.notices, reply.masked) == ([], [], 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tail": -3}, "tail"),
        ({"tail": 1, "offset": 1}, "tail"),
        ({"offset": 4, "end_line": 3}, "before"),
        ({"limit": 1, "end_line": 1}, "not both"),
        ({"limit": 1, "pattern": "a"}, "max_matches"),
        ({"pattern": "a", "max_matches": 2001}, "2,000"),
        ({"pattern": "(a", "use_regex": True}, "RE2"),
        ({"pattern": "a\nb"}, "line break"),
        ({"encoding": "rot13"}, "encoding"),
        ({"encoding": "bz2_codec"}, "encoding"),
        ({"encoding": "cp037"}, "ASCII-compatible"),
        ({"encoding": "a\0"}, "encoding"),
        ({"max_output_bytes": 2}, "no room"),
        ({"start_line": "two"}, "start_line"),
        ({"start_line": 2**70}, "start_line"),
        ({"pattern": "\udc80"}, "pattern"),
        ({"colour": 1}, "colour"),
    ],
)
def test_a_bad_argument_is_named(live, gw, arguments, cause):
    live.put("f")
    refusal = refused(gw.read, "f", **arguments)
    assert refusal.reason == "invalid_argument" and cause in refusal.message


@pytest.mark.parametrize(
    ("codec", "argument", "reported"),
    [
        ("utf-8-sig", None, "utf-8"),
        ("utf-8-sig", "gbk", "utf-8"),
        ("utf-16", None, "utf-16le"),
        ("cp1252", "windows-1252", "windows-1252"),
        ("latin-1", "latin-1", "iso8859-1"),
    ],
)
def test_files_as_windows_saves_them(live, gw, codec, argument, reported):
    live.put("f", "Größe\r\nfin é".encode(codec))
    reply = gw.read("f", encoding=argument)
    assert (reply.text, reply.encoding, reply.line_ending) == ("1\tGröße\n2\tfin é\n", reported, "crlf")
    assert gw.read("f", encoding=argument, pattern="^gr.ße$", use_regex=True).matches == [1]


def test_undecodable_bytes_are_shown_and_explained(live, gw):
    live.put("f", "日本語\n".encode("cp932"))
    reply = gw.read("f")
    assert "\ufffd" in reply.text and "`encoding`" in reply.notices[0] and not reply.observed
    assert gw.read("f", encoding="cp932").text == "1\t日本語\n"


def test_binary_is_a_nul_near_the_start(live, gw):
    live.put("early", b"a" * 8191 + b"\0")
    live.put("late", b"a" * 8192 + b"\0")
    assert refused(gw.read, "early").reason == "binary"
    assert gw.read("late").text.endswith("a\0\n")


def test_a_stray_nul_leaves_text_as_text_and_its_credentials_masked(live, gw):
    live.put("rows.csv", f"a,b\n1,\0{github_token()}\n")
    assert gw.read("rows.csv").text.startswith("1\ta,b\n2\t1,\0[masked:")
    live.put("wide", rows(9).encode("utf-16-le"))
    assert refused(gw.read, "wide").reason == "binary"


@pytest.mark.parametrize(
    ("content", "named"),
    [(b"%PDF-1.7\n%\xe2\xe3\n1 0 obj\n", "PDF"), (b"PK\3\4\0\0", "ZIP"), (b"\xff\xd8\xff\xe0", "JPEG")],
)
def test_a_refusal_names_the_format(live, gw, content, named):
    refusal = refused(gw.read, live.put("f", content), encoding="gbk")
    assert refusal.reason == "binary" and named in refusal.message


@pytest.mark.parametrize(("text", "ending"), [("a\rb\r", "cr"), ("a\rb\rc\n", "mixed"), ("a\rb\nc\n", "lf")])
def test_bare_carriage_returns(live, gw, text, ending):
    reply = gw.read(live.put("f", text))
    assert (reply.line_ending, bool(reply.notices)) == (ending, ending == "cr")


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebooks_plots_are_shortened(live, gw, indent):
    plot = base64.b64encode(random.Random(0).randbytes(270_000)).decode()
    wrapped = base64.encodebytes(random.Random(1).randbytes(9000)).decode()
    live.put("n.ipynb", text := json.dumps({"cells": [plot, wrapped, "plot(x)"]}, indent=indent))
    reply = gw.read("n.ipynb")
    assert len(reply.text) < 400 and "plot(x)" in reply.text and "full_base64" in reply.notices[0]
    assert not reply.observed and gw.verify("n.ipynb").state == "unobserved"
    assert plot[:9000] in gw.read("n.ipynb", full_base64=True, start_line=1 + 2 * bool(indent)).text
    assert gw.read(live.put("n.json", text)).truncated


def test_a_cap_on_lines_is_truncation(live, gw):
    live.put("f", rows(9))
    reply = gw.read("f", max_output_lines=2)
    assert (reply.text, reply.next_line, reply.observed) == ("1\trow 1\n2\trow 2\n", 3, False)
    assert gw.read("f", pattern="row", max_output_lines=2).next_line == 3
    assert not gw.read("f", max_output_lines=9).truncated


def test_an_empty_reply_says_why(live, gw):
    live.put("empty", "")
    live.put("three", rows(3))
    assert gw.read("empty").notices == ["The file is empty (0 lines)."]
    assert "3 lines" in gw.read("three", start_line=4).notices[0]
    assert gw.read("three", pattern="nothing").notices == ["No line matches."]


def test_a_caller_can_lower_the_output_cap_but_not_raise_it(live, gw):
    live.put("f", rows(50_000))
    low = gw.read("f", max_output_bytes=20)
    assert (low.text, low.truncation, low.next_line) == ("1\trow 1\n2\trow 2\n", "output_cap", 3)
    assert 200_000 < len(gw.read("f", max_output_bytes=10**9).text) <= 200 * 1024


def test_search_pages_through_every_match(live, gw):
    live.put("f", rows(5000))
    found, start = [], 1
    while start:
        reply = gw.read("f", pattern="7", start_line=start, max_matches=300)
        found, start = found + reply.matches, reply.next_line
    assert found == [number for number in range(1, 5001) if "7" in str(number)]


def test_a_match_in_a_line_of_megabytes_is_an_excerpt_that_says_where_it_is(live, gw):
    live.put("f", "é" * 3_000_000 + "needle" + "x" * 3_000_000 + "\nneedle\n")
    reply = gw.read("f", pattern="needle")
    assert reply.matches == [1, 2] and len(reply.text) < 3000
    column = int(reply.notices[0].split("start_column=")[1].split(",")[0])
    assert "éneedlex" in gw.read("f", start_column=column, max_output_bytes=2000).text


def test_a_regex_that_backtracks_elsewhere_is_answered(live, gw):
    live.put("f", "a" * 100_000 + "\n")
    assert gw.read("f", pattern="(a+)+b", use_regex=True).matches == []


def test_a_large_file_is_followed_through_appends_and_truncation(live, gw):
    """Promise 4."""
    content = rows(300_000)
    path = live.put("f", content)
    for more in ("", "unfinished", " line\n", rows(90_000)):
        with path.open("a") as file:
            file.write(more)
        content += more
        reply = gw.read("f", tail=1, line_numbers=False)
        assert (reply.text, reply.sha256) == (content.splitlines()[-1] + "\n", sha(content))
    os.truncate(path, 6)
    assert gw.read("f").sha256 == sha("row 1\n")


def test_a_store_through_mmap_is_never_served_under_the_old_digest(live, gw):
    """Promise 4. The second store moves no timestamp."""
    path = live.put("f", rows(300_000))
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:3] = b"one"
        time.sleep(0.1)
        assert gw.read("f", limit=1).text == "1\tone 1\n"
        memory[:3] = b"two"
        reply = gw.read("f", limit=1)
        assert (reply.text, reply.sha256) == ("1\ttwo 1\n", sha(memory[:]))
        assert gw.read("f", tail=1).observed
        memory[:3] = b"six"
        assert gw.verify("f").state == "stale"

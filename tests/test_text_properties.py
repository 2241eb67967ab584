"""Windows and search against a line-by-line model, with blocks so small that every edge is hit."""

import random
import re
from unittest import mock

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st
from support import SOAK, sha

from gatewayd import Decision, Refused
from gatewayd.deadline import Deadline
from gatewayd.text import snapshot
from gatewayd.text.pattern import Pattern

PIECES = [
    "a",
    "b",
    "ab",
    "abc",
    "AB",
    " ",
    "é",
    "É",
    "中",
    "😀",
    "\u0a05",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "\f",
    "aaaaaaaaaaaa",
]
PATTERNS = ["a", "abc", "^a", "b$", "^$", "a.c", r"b\s+a", "é|中", "[^a]", "abc+ ?a", "a*", "aaa|abc", "^.{3}$", "AB"]

texts = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)
codecs = st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "gb18030"])
blocks = st.sampled_from([8, 12, 16, 64, 4096])
small = st.integers(0, 9)


class Capper:
    cap = None

    def check(self, request):
        return Decision.allow(Capper.cap)


@pytest.fixture
def read(host):
    gateway = host.embed(guards=[{"use": f"{__name__}:Capper"}], secrets={"content": "allow"})

    def read(text, codec, block, cap=None, **arguments):
        host.put("f", raw := (("\ufeff" if "16" in codec else "") + text).encode(codec))
        with mock.patch.object(snapshot, "BLOCK", block), mock.patch.object(Capper, "cap", cap):
            reply = gateway.read("f", encoding=codec if codec == "gb18030" else None, **arguments)
        assert reply.sha256 == (sha(raw) if cap is None or cap >= len(raw) else None)
        return reply

    return read


def model(text):
    *ended, rest = text.split("\n")
    return [line.removesuffix("\r") for line in ended] + [rest] * bool(rest)


def numbered(pairs):
    return "".join(f"{number:>{len(str(pairs[-1][0]))}}\t{line}\n" for number, line in pairs)


@given(texts, codecs, blocks, small, small, small, st.booleans())
def test_windows(read, text, codec, block, start, count, column, tail):
    lines = list(enumerate(model(text), 1))
    if tail and count:
        arguments, wanted = {"tail": count}, lines[-count:]
    else:
        arguments, wanted = {"start_line": start, "limit": count}, lines[max(0, start - 1) :][: count or None]
    wanted[:1] = [(number, line[max(0, column - 1) :]) for number, line in wanted[:1]]
    reply = read(text, codec, block, start_column=column, **arguments)
    assert (reply.text, reply.total_lines, reply.truncated) == (numbered(wanted), len(lines), False)


@given(texts, codecs, blocks, st.integers(8, 40))
def test_following_the_continuation_reads_everything_once(read, text, codec, block, cap):
    lines, line, column = {}, 1, 1
    while line:
        reply = read(text, codec, block, start_line=line, start_column=column, max_output_bytes=cap)
        assert len(reply.text.encode()) <= cap and reply.truncated == bool(reply.next_line)
        for row in reply.text.split("\n")[:-1]:
            number, _, part = row.partition("\t")
            lines[int(number)] = lines.get(int(number), "") + part
        line, column = reply.next_line, reply.next_column
    assert list(lines.values()) == model(text)


@given(texts, blocks, st.integers(0, 80))
def test_a_capped_file_is_its_first_whole_characters(read, text, block, cap):
    reply = read(text, "utf-8", block, cap)
    if over := len(text.encode()) > cap:
        text = text.encode()[:cap].decode(errors="ignore").removesuffix("\r")
    assert (reply.text, reply.truncated) == (numbered(list(enumerate(model(text), 1))), over)


@given(texts, codecs, blocks, st.sampled_from(PATTERNS), st.booleans(), st.integers(0, 2), small, small, small)
def test_search(read, text, codec, block, pattern, use_regex, context, start, span, most):
    first = max(1, start)
    lines = list(enumerate(model(text), 1))[first - 1 :][: span + 1 if span else None]
    expression = re.compile(pattern if use_regex else re.escape(pattern), 0 if pattern == "AB" else re.IGNORECASE)
    hits = [number for number, line in lines if expression.search(line)]
    shown, left = hits[: most or 200], hits[most or 200 :]
    near = [
        (n, line) for n, line in lines if any(abs(n - hit) <= context for hit in shown) and not (left and n >= left[0])
    ]
    window = {"start_line": start, "end_line": first + span if span else None}
    reply = read(
        text, codec, block, pattern=pattern, use_regex=use_regex, context_lines=context, max_matches=most, **window
    )
    assert (reply.matches, reply.next_line) == (shown, left[0] if left else None)
    assert reply.text.replace("--\n", "") == numbered(near)
    gaps = sum(near[n][0] > near[n - 1][0] + 1 for n in range(1, len(near)))
    assert reply.text.count("--\n") == (gaps if context else 0)


ATOMS = [
    "abc",
    "aaa",
    "a",
    "b",
    "c",
    " ",
    ".",
    "[ab]",
    "(abc)",
    "(?:a|b)",
    "?",
    "*",
    "+",
    "{2}",
    "{0,1}",
    "|",
    "^",
    "$",
]


@given(texts, st.lists(st.sampled_from(ATOMS), min_size=1, max_size=5).map("".join))
def test_the_plain_text_shortcut_loses_no_match_of_a_regex(read, text, pattern):
    try:
        reply = read(text, "utf-8", 4096, pattern=pattern, use_regex=True)
        expression = re.compile(pattern, re.IGNORECASE)
    except (Refused, re.error):
        return
    assert reply.matches == [number for number, line in enumerate(model(text), 1) if expression.search(line)]


SYNTAX = [
    *ATOMS, "abc", "abc", "ABC", "\u017ftk", "STK", "(", ")", "(?i)", "(?-i)", "(?i:", "(?P<n>", "(?s)", "{", "}",
    "{,1}", "{0}", "{1,}", "*?", "[", "]", "[^]]", "[]a]", "[[:alpha:]]", "[(]", "[|]", r"\(", r"\|", r"\.", r"\b",
    r"\x61", r"\141", r"\x{62}", r"\Q", r"\E", r"\\", r"\z", "-", "é",
]  # fmt: skip


def test_the_plain_text_shortcut_agrees_with_re2_on_all_its_syntax():
    choose, shortcuts = random.Random(0), 0
    forms = [str, str, str.upper, str.lower, lambda part: part[:-1], lambda part: part[1:], lambda _: "", lambda _: "a"]
    for _ in range(400_000 if SOAK else 8000):
        parts, options = choose.choices(SYNTAX, k=choose.randint(1, 7)), re2.Options()
        options.case_sensitive = choose.random() < 0.5
        try:
            pattern = Pattern("".join(parts), True, options.case_sensitive)
        except Refused:
            continue
        plain = re2.compile(f"(?m){''.join(parts)}", options)
        # Lines made of the pattern's own pieces, some cut short or in another case, so that many of them match.
        for _ in range(8):
            line = "".join(choose.choice(forms)(p) for p in parts if p[0].isalnum() or choose.random() < 0.2).encode()
            found = pattern.may_match(line) and pattern.find(line, 0, len(line), Deadline(9)) >= 0
            assert found == bool(plain.search(line)), (parts, line)
            shortcuts += not pattern.may_match(line)
    assert shortcuts > 1000


@given(texts, texts, codecs, blocks)
def test_a_snapshot_that_grew_answers_like_a_new_one(read, text, more, codec, block):
    read(text, codec, block)
    assert read(text + more, codec, block).text == numbered(list(enumerate(model(text + more), 1)))

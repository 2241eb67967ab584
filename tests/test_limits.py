"""Promise 7: past each limit a refusal, from a daemon with little memory to spare."""

import os
import random
import resource

import pytest
from support import REPO, outcome, refused, run

from gatewayd import limits

MEMORY = 768 * limits.MIB


def cap_memory(process=0):
    resource.prlimit(process, resource.RLIMIT_DATA, (MEMORY, MEMORY))


def test_requests_at_and_past_their_limits(host):
    host.put("f")
    host.serve()
    cap_memory(host.daemon.pid)
    gw = host.client(timeout=20)
    cases = [
        (limits.PATTERN_BYTES, lambda n: gw.read("f", pattern="a" * n)),
        (limits.ID_CHARS, lambda n: gw.read("f", call_id="a" * n)),
        (limits.ID_CHARS, lambda n: host.client(session="a" * n).read("f")),
        (limits.BATCH_READS, lambda n: gw.read_many(["f"] * n)),
        (limits.MATCHES, lambda n: gw.grep("a", max_matches=n)),
        (limits.CONTEXT_LINES, lambda n: gw.read("f", pattern="a", context_lines=n)),
        (limits.ENTRIES, lambda n: gw.list(max_entries=n)),
        (limits.GLOB_CHARS, lambda n: gw.list(glob="a" * n)),
        (limits.BRACE_EXPANSIONS, lambda n: gw.list(glob=f"{{1..{n}}}")),
        (limits.PATH_BYTES, lambda n: gw.read("/" * (n - len(f"{host.work}/f")) + f"{host.work}/f")),
    ]
    for limit, ask in cases:
        assert [outcome(ask, n) for n in (limit, limit + 1, 100 * limit)] == ["granted"] + ["invalid_argument"] * 2
    assert "larger than" in refused(gw.read, "a" * limits.REQUEST_BYTES).message
    assert "complex" in refused(gw.read, "f", pattern=r"(\pL{30}){30}", use_regex=True).message
    assert (
        outcome(gw.list, glob="{a,b}" * 200) == outcome(gw.list, glob="{" * 500 + "," + "}" * 500) == "invalid_argument"
    )
    assert max(len(line) for path in host.segments() for line in path.read_bytes().splitlines()) < 16 * limits.KIB


def test_deep_trees_and_long_chains(live, gw):
    live.put("d/" * (limits.FOLDER_DEPTH + 5) + "f")
    result = gw.list()
    assert len(result.entries) == limits.FOLDER_DEPTH and result.truncated and "too deep" in result.notices[0]
    assert outcome(gw.read, "d/" * (limits.FOLDER_DEPTH + 5) + "f") == "granted"
    live.put("link0/f")
    for number in range(limits.LINKS + 1):
        live.link(f"link{number + 1}", f"link{number}")
    assert [outcome(gw.read, f"link{limits.LINKS + more}/f") for more in (0, 1)] == ["granted", "symlink"]


def test_a_gigabyte_on_one_line_fits_in_little_memory(host):
    os.truncate(host.put("f", "a" * 10_000), limits.GIB)
    gw = host.serve()
    cap_memory(host.daemon.pid)
    assert gw.read("f").next_column and gw.read("f", start_column=20 * limits.MIB).next_column


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * limits.POLICY_BYTES, "larger than"),
        ("deny: " + "[" * 200_000, "nest"),
        (ALIASES, "aliases"),
        ("deny: &a [*a]", "nest"),
    ],
    ids=["size", "nesting", "aliases", "cycle"],
)
def test_policies_past_their_limits(host, text, cause):
    host.policy.write_text(f"version: 1\nworkspace: work\n{text}")
    done = run("policy", "check", host.policy, preexec_fn=cap_memory)
    assert done.returncode == 1 and cause in done.stderr


def test_the_manual_has_every_limit_with_its_value():
    page = (REPO / "docs/limits.md").read_text()
    rows = {line.split("`")[-2]: line for line in page.splitlines() if line.startswith("|") and line.endswith("` |")}
    for name, value in vars(limits).items():
        if name.isupper() and name not in ("KIB", "MIB", "GIB"):
            forms = [
                f"{value:,.0f}",
                *(f"{value / 1024**n:g} {unit}" for n, unit in enumerate(("KiB", "MiB", "GiB"), 1)),
            ]
            assert any(form in rows[name] for form in forms), name


def test_a_costly_regex_stops_at_the_deadline_and_still_finds_matches(host):
    host.put("hard", "".join(random.Random(0).choices("ab", k=2_000_000)))
    host.put("easy", "x" * 100_000 + "a" * 9001 + "c")
    gw = host.serve("--deadline", "1")
    costly = {"pattern": "a" + "[ab]{1000}" * 9 + "c", "use_regex": True}
    assert outcome(gw.read, "hard", **costly) == "deadline_exceeded"
    host.stop()
    assert host.embed().read("easy", **costly).matches == [1]

"""Promise 7: past each limit a refusal, from a daemon with little memory to spare."""

import importlib
import os
import random
import re
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import grpc
import pytest
from support import PROGRAM, REPO, SOAK, github_token, outcome, refused, rows, until

from gatewayd import Gateway, limits
from gatewayd.deadline import Deadline
from gatewayd.policy import globs
from gatewayd.v1 import gateway_pb2 as pb

MEMORY = 768 * limits.MIB


def cap_memory(process):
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


def test_a_huge_line_fits_in_little_memory(host):
    os.truncate(host.put("f", "a" * 10_000), limits.GIB if SOAK else MEMORY // 6)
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
    command = ["prlimit", f"--data={MEMORY}", PROGRAM, "policy", "check", host.policy]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1 and cause in done.stderr


def test_the_manual_has_every_limit_with_its_value():
    page = (REPO / "docs/limits.md").read_text()
    cells = [line.split(" | ") for line in page.splitlines() if line.startswith("|") and line.endswith("` |")]
    stated = {row[-1].strip("` |"): re.match(r"[\d,]*\d( [KMG]iB)?", row[1])[0] for row in cells}
    assert stated.keys() >= {name for name in vars(limits) if name.isupper()} - {"KIB", "MIB", "GIB"}
    for name, text in stated.items():
        module, _, constant = name.rpartition(".")
        value = getattr(importlib.import_module(f"gatewayd.{module or 'limits'}"), constant)
        sizes = (f"{value / 1024**n:g} {unit}" for n, unit in enumerate(("KiB", "MiB", "GiB"), 1))
        assert text in (f"{value:,.0f}", *sizes), name


def test_a_costly_regex_stops_at_the_deadline_and_still_finds_matches(host):
    host.put("hard", "".join(random.Random(0).choices("ab", k=2_000_000)))
    host.put("easy", "x" * 100_000 + "a" * 9001 + "c")
    gw = host.serve("--deadline", "1")
    costly = {"pattern": "a" + "[ab]{1000}" * 9 + "c", "use_regex": True}
    assert outcome(gw.read, "hard", **costly) == "deadline_exceeded"
    host.stop()
    assert host.embed().read("easy", **costly).matches == [1]


def peak(host):
    with open(f"/proc/{host.daemon.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * limits.KIB


def serve_twelve(host, **keys):
    sockets = [f"{host.top}/{number}/s" for number in range(12)]
    host.serve(callers=[{"name": str(number), "socket": path} for number, path in enumerate(sockets)], **keys)
    return [f"unix:{path}" for path in sockets]


def test_replies_that_nobody_takes_are_bounded_for_all_callers_together(host):
    host.put("f", rows(170_000))
    *greedy, modest = serve_twelve(host, limits={"max_output_bytes": "3MiB"})
    options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    channels = [grpc.insecure_channel(address, options) for address in greedy]
    request = pb.ReadRequest(path="f").SerializeToString()
    # A streaming call takes no reply until it is iterated.
    calls = [each.unary_stream("/gatewayd.v1.Gateway/Read")(request) for each in channels for _ in range(40)]
    until(lambda: sum(record.get("count", 1) for record in host.records(operation="read")) == len(calls), 60)
    assert host.records(reason="rate_limited")
    assert peak(host) < 400 * limits.MIB
    assert outcome(host.client(modest).read, "f") == "granted"
    for channel in channels:
        channel.close()
    until(lambda: outcome(host.client(greedy[0]).read, "f") == "granted")


def test_many_full_batches_at_once_fit_in_memory_and_in_the_log(host):
    host.serve()
    batch = [{"path": "\x01" * 4000, "pattern": "\x01" * 4000}] * (limits.BATCH_READS if SOAK else 32)
    with ThreadPoolExecutor(48) as pool:
        outcomes = set(pool.map(lambda gw: outcome(gw.read_many, batch), [host.client() for _ in range(48)]))
    assert "granted" in outcomes and peak(host) < 400 * limits.MIB
    host.stop()
    assert host.audit("verify").returncode == 0


@pytest.mark.skipif(not SOAK, reason="takes a minute")
def test_twelve_callers_on_files_full_of_tokens_fit_in_memory(host):
    tokens = "\n".join(github_token(seed) for seed in range(100_000))
    clients = [host.client(address) for address in serve_twelve(host)]
    paths = [host.put(str(number), tokens) for number in range(12)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda gw, path: until(lambda: outcome(gw.read, path) == "granted", 600), clients, paths))
    assert peak(host) < 400 * limits.MIB


def test_compiling_an_ignore_file_stops_at_the_deadline(host):
    host.put(".gitignore", "".join(f"*[a-f]{number}*?*[g-z]*\n" for number in range(4000)))
    with (
        Gateway(workspace=host.work, state_dir=host.state) as gateway,
        mock.patch.object(globs, "regex", side_effect=globs.regex) as compiled,
        mock.patch.object(Deadline, "allows_more", lambda _: compiled.call_count < 50),
    ):
        assert outcome(gateway.list) == "deadline_exceeded" and compiled.call_count == 50

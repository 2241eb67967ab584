"""A log over months: rotation, retention, wrong clocks, and an upgrade from the first release."""

import json
import os
import shutil
import time
from hashlib import sha256
from pathlib import Path
from unittest import mock

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support import run, until
from test_audit_verify import keep, write_log

from gatewayd.audit.hand_overs import hand_over
from gatewayd.audit.notes import Signer
from gatewayd.audit.tools.filters import Filter, moment
from gatewayd.audit.tools.prune import prune
from gatewayd.audit.tools.pruned import read_trace
from gatewayd.audit.tools.query import Reader
from gatewayd.audit.tools.rotate import rotate_key
from gatewayd.audit.tools.verify import verify
from gatewayd.audit.writer import AuditWriter
from gatewayd.model.events import Access

FIRST_RELEASE = Path(__file__).with_name("first_release")


def write_on_day(state, days_from_now, path="f", key=None):
    with mock.patch("time.time_ns", return_value=time.time_ns() + days_from_now * 86_400 * 10**9):
        writer = AuditWriter(state, key)
        writer.append([Access("read", "granted", path=path)])
        writer.close()


def own_key(state):
    return Signer.load(state / "signing.key", create=False)


def prune_before(state, age):
    return list(prune(state, moment(age), [own_key(state)]))


def query(state, **filters):
    damages = []
    lines = list(Reader(state, Filter(**filters), damages.append, lambda _: None).lines())
    assert not damages
    return [json.loads(line) for line in lines]


def test_a_state_of_the_first_release_goes_through_everything(host):
    """Version 0.1.0 wrote it, with a pruning, a crash, two days in one segment and three empty batches."""
    shutil.copytree(FIRST_RELEASE / "audit", host.state / "audit")
    signer = Signer(Ed25519PrivateKey.from_private_bytes(sha256(b"the first release").digest()))
    (host.state / "signing.key").write_bytes(signer.pem())
    pinned = "--key", FIRST_RELEASE / "verifier.txt"
    assert host.audit("verify", *pinned, "--checkpoint", FIRST_RELEASE / "checkpoint.txt").stdout.endswith("\nOK\n")
    assert [record["seq"] for record in query(host.state)] == list(range(4, 27))
    day = query(host.state, since=moment("2025-03-03"), until=moment("2025-03-04"), path="notes.txt")
    assert [record["call_id"] for record in day] == ["after-the-copy"]
    assert "pruned on 2025-03-05" in host.audit("query", "--until", "2025-03-02").stderr
    assert host.audit("report", "--output", host.elsewhere / "report.html").returncode == 0
    assert len(host.audit("export", "--format", "ocsf").stdout.splitlines()) == 10

    host.put("notes.txt", "one\ntwo\nthree\n")
    traced = run("audit", "trace", "--workspace", host.work, "--state-dir", host.state, "--json", input="three")
    assert len(json.loads(traced.stdout)["clear"]) == 5

    assert host.audit("rotate-key").returncode == 0
    assert "removed 8 records" in host.audit("prune", "--before", "2025-03-04").stdout
    assert host.serve("--keep", "90d", "--audit-group", str(os.getgid())).list().log == day[0]["log"]
    assert until(lambda: host.records(operation="prune"))[0]["records"] == 15
    assert host.audit("verify", *pinned).returncode == 0 and not list(host.state.glob("audit/*/*.unsigned"))


def test_rotation_under_a_running_gateway_and_beside_an_idle_log(host):
    gateway = host.embed()
    write_log(host.state)
    old, head = keep(host, "old", "--public-key"), keep(host, "head")
    new = json.loads(host.audit("rotate-key", "--json").stdout)["new_key"]
    until(lambda: gateway.list() and len(host.records(operation="rotate_key", new_key=new)) == 2)
    assert host.audit("checkpoint", "--public-key").stdout == f"{new}\n" != old.read_text()
    for key in (old, new):
        assert host.audit("verify", "--key", key, "--checkpoint", head).stdout.endswith("\nOK\n")
    (proof := host.elsewhere / "proof").write_text(host.audit("prove", 1, "--log", gateway.list().log).stdout)
    assert run("audit", "verify", "--proof", proof, "--key", old).returncode == 0
    host.stop()
    rotate_key(host.state, None, None)
    assert all(each.records and not each.problem for each in prune_before(host.state, "0s"))
    assert verify(host.state, old.read_text().split()).ok


def test_only_the_old_key_can_hand_over(host):
    write_log(host.state, 2)
    pinned = [own_key(host.state).verifier.text]
    rotate_key(host.state, None, None)
    (note,) = host.state.glob("audit/keys/*")
    text, _ = note.read_text().split("\n\n")
    note.write_text(own_key(host.state).note(text + "\n"))
    assert "no note in keys/ hands the log over" in verify(host.state).problems[0]
    shutil.rmtree(host.state)
    write_log(host.state, 2)
    hand_over(host.state / "audit", Signer.generate(), own_key(host.state).verifier, moment("0s"))
    assert "not by a pinned key" in verify(host.state, pinned).problems[0]


def test_a_key_that_is_kept_elsewhere_is_rotated_but_never_overwritten(host):
    old, new = host.elsewhere / "old.key", host.elsewhere / "new.key"
    pem = Signer.load(old, create=True).pem()
    write_on_day(host.state, 0, key=old)
    assert host.audit("rotate-key", "--signing-key", old).returncode == 2
    assert host.audit("rotate-key", "--signing-key", old, "--new-key", new).returncode == 0
    write_on_day(host.state, 0, key=new)
    (log,) = verify(host.state, [Signer.load(old, create=False).verifier.text]).logs
    assert (log.size, log.problems, old.read_bytes()) == (3, [], pem)


def test_a_copy_does_not_put_two_days_in_one_segment(host):
    write_on_day(host.state, -3)
    host.segments()[0].touch()
    write_on_day(host.state, 0)
    assert len(host.segments()) == 2 and len(query(host.state, since=moment("1h"))) == 1


@pytest.mark.parametrize(
    ("days", "left"),
    [([-20, 365, -19, -18, 0], [4]), ([-20, 365, -1, 0], [1, 2, 3]), ([-1, -9000, 0], [0, 1, 2]), ([-20, 365], [1])],
)
def test_a_wrong_clock_neither_blocks_pruning_nor_costs_recent_records(host, days, left):
    for day in days:
        write_on_day(host.state, day)
    prune_before(host.state, "10d")
    assert [record["seq"] for record in host.records()] == left and verify(host.state).ok


def test_a_query_says_when_its_period_was_pruned(host):
    for day in (-20, 0):
        write_on_day(host.state, day)
    prune_before(host.state, "10d")
    done = host.audit("query", "--since", "30d", "--until", "15d")
    assert done.returncode == 0 and "pruned" in done.stdout and "were pruned" in done.stderr
    assert not host.audit("query", "--since", "15d").stderr


def test_pruning_with_two_keys_tells_all_that_it_did(host):
    Signer.load(other := host.elsewhere / "other.key", create=True)
    for key in (None, other):
        for day in (-20, 0):
            write_on_day(host.state, day, key=key)
    done = host.audit("prune", "--before", "1d")
    assert done.returncode == 1 and "removed 1 records" in done.stdout and "another key" in done.stderr
    assert host.audit("prune", "--before", "1d", "--signing-key", other).returncode == 0
    assert len(host.records()) == 2 and verify(host.state).ok


def test_pruning_can_stop_at_any_step(host):
    write_log(host.state, 10)
    assert prune_before(host.state, "0s")[0].records
    rotate_key(host.state, None, None)
    write_log(host.state, 20)
    for step in range(1, len(host.segments()) + 2):
        shutil.copytree(host.state, state := host.elsewhere / str(step))
        flushes = [None] * (step - 1) + [KeyboardInterrupt]
        with mock.patch("os.fsync", side_effect=flushes), pytest.raises(KeyboardInterrupt):
            prune_before(state, "0s")
        assert verify(state).ok
        assert not prune_before(state, "0s")[0].problem and verify(state).ok


def test_readers_see_no_damage_while_segments_go(host):
    def prune_now(_):
        prune_before(host.state, "0s")

    write_log(host.state)
    assert verify(host.state, advance=prune_now).ok and len(host.segments()) == 1
    write_log(host.state)
    assert list(Reader(host.state, Filter(), pytest.fail, prune_now).lines()) and len(host.segments()) == 1


def test_verify_follows_a_rotation_and_a_pruning_that_begin_while_it_runs(host):
    write_log(host.state)
    begun = []

    def overtaken(*arguments):
        if not begun:
            begun.append(rotate_key(host.state, None, None))
            with mock.patch("os.fsync", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
                prune_before(host.state, "0s")
        return read_trace(*arguments)

    with mock.patch("gatewayd.audit.tools.verify.read_trace", overtaken):
        assert verify(host.state).ok and list(host.state.glob("audit/*/*.pruning"))

"""Tickets, observations and batches."""

import asyncio
import subprocess
import sys
import time
from unittest import mock

import pytest
from support import REPO, outcome, refused, rows, sha

from gatewayd import AsyncClient, Client, Gateway, Refused, limits


def test_a_ticket_carries_the_arguments_and_only_its_session_can_use_it(live, gw):
    live.put("f", rows(3))
    prepared = gw.prepare("f", tail=1, line_numbers=False)
    assert prepared.requirement.path == f"{live.work}/f"
    assert gw.read_prepared(prepared).text == gw.read_prepared(prepared.ticket).text == "row 3\n"
    assert outcome(live.client().read_prepared, prepared) == "invalid_argument"


def test_a_ticket_cannot_be_altered(live, gw):
    live.put("file")
    ticket = gw.prepare("file").ticket
    altered = [ticket[:n] + ("A" if ticket[n] != "A" else "B") + ticket[n + 1 :] for n in range(0, len(ticket) - 4, 3)]
    assert {outcome(gw.read_prepared, each) for each in (*altered, "", "é", ticket[:40])} == {"invalid_argument"}


def test_a_ticket_expires_and_is_bound_to_the_resolved_path(host):
    host.put("a/f")
    host.put("b/f")
    host.link("now", "a")
    gateway = host.embed()
    prepared = gateway.prepare("now/f")
    with mock.patch("time.time", return_value=time.time() + limits.TICKET_SECONDS + 2):
        assert "expired" in refused(gateway.read_prepared, prepared).message
    (host.work / "now").unlink()
    host.link("now", "b")
    assert outcome(gateway.read_prepared, prepared) == "changed"


def state(result):
    return result.state, result.observed


def test_the_life_of_an_observation(live, gw):
    assert state(gw.verify("f")) == ("absent", False)
    refused(gw.read, "f")
    assert state(gw.verify("f")) == ("absent", True)
    path = live.put("f", "one\n")
    assert state(gw.verify("f")) == ("stale", False)
    reply = gw.read("f")
    assert state(gw.verify(path)) == ("fresh", True)
    assert state(live.client().verify("f", expected_sha=reply.sha256, expected_mtime=reply.mtime)) == ("fresh", False)
    path.write_text("two\n")
    assert state(gw.wrote("f", sha("other\n"))) == state(gw.verify("f")) == ("stale", False)
    assert state(gw.wrote("f", sha("two\n"))) == state(gw.verify("f")) == ("fresh", True)
    assert state(gw.verify("f", expected_sha=reply.sha256)) == ("stale", True)
    path.unlink()
    assert state(gw.verify("f")) == ("stale", False)
    assert (gw.forget("f"), gw.forget(), gw.verify("f").state) == (1, 0, "absent")


def test_what_the_agent_saw_only_in_part_is_no_observation(live, gw):
    live.put("f", rows(10))
    live.put("blob", b"\0")
    gw.read("f", pattern="row")
    gw.read("f", max_output_bytes=10)
    gw.grep("row")
    refused(gw.read, "blob")
    assert gw.verify("f").state == gw.verify("blob").state == "unobserved"


def test_a_file_is_observed_once_every_line_was_shown(live, gw):
    live.put("f", rows(9) + "x" * 50 + "\n")
    gw.read("f", limit=3)
    gw.read("f", start_line=5, end_line=9)
    assert state(gw.verify("f")) == ("fresh", False)
    clipped = gw.read("f", start_line=10, max_output_bytes=30)
    gw.read("f", start_line=10, start_column=clipped.next_column + 1)
    gw.read("f", start_line=4, limit=1)
    assert state(gw.verify("f")) == ("fresh", False)
    gw.read("f", start_line=10, start_column=clipped.next_column, max_output_bytes=10)
    assert state(gw.verify("f")) == ("fresh", True)


def test_an_edit_of_a_file_seen_in_part_does_not_make_it_observed(live, gw):
    path = live.put("f", rows(9))
    gw.read("f", limit=3)
    path.write_text(edited := rows(9).replace("row 1", "one"))
    assert state(gw.wrote("f", sha(edited))) == state(gw.verify("f")) == ("fresh", False)
    gw.read("f", start_line=4)
    assert not gw.verify("f").observed


def test_observations_are_bounded(host, monkeypatch):
    monkeypatch.setattr(limits, "OBSERVATIONS", 2)
    gateway = host.embed()
    gateway.read_many([host.put(name) for name in "abc"])
    assert [gateway.verify(name).state for name in "abc"] == ["unobserved", "fresh", "fresh"]


def test_a_batch_is_one_flush_with_a_record_for_each_item(host):
    host.put("f", rows(2))
    results = host.serve().read_many(
        ["f", "id_rsa", {"path": "f", "tail": -1}, {"path": "f", "call_id": "own"}], call_id="all"
    )
    assert [getattr(result, "reason", None) for result in results] == [None, "denied", "invalid_argument", None]
    records = host.records(operation="read")
    assert [(r["seq"], r["call_id"]) for r in records] == list(
        zip((r.audit_seq for r in results), ["all"] * 3 + ["own"], strict=True)
    )
    assert len({record["time"] for record in records}) == 1


def test_what_does_not_fit_in_a_batch_is_neither_released_nor_observed(host):
    for name in "ab":
        host.put(name, rows(150_000))
    host.put("small")
    gw = host.serve(limits={"max_output_bytes": "3MiB"})
    first, second, third = gw.read_many(["a", "b", "small"])
    assert (first.observed, second.reason, third.observed) == (True, "reply_full", True)
    assert gw.verify("b").state == "unobserved" and "bytes" not in host.records(reason="reply_full")[0]


def test_the_three_interfaces_have_the_same_methods_and_answers(live, gw, tmp_path):
    live.put("f", rows(3))

    async def awaited():
        async with AsyncClient(live.address) as client:
            with pytest.raises(Refused, match="denied"):
                await client.read(".env")
            # More at once than a caller may have in flight: the client queues them.
            replies = await asyncio.gather(*(client.read("f", tail=1) for _ in range(600)))
            return {reply.render() for reply in replies}

    with Gateway(workspace=live.work, state_dir=tmp_path) as embedded:
        assert {gw.read("f", tail=1).render()} == {embedded.read("f", tail=1).render()} == asyncio.run(awaited())
    assert outcome(embedded.read, "f") == "audit_unavailable"
    public = [{name for name in dir(kind) if name[0] != "_"} for kind in (Client, AsyncClient, Gateway)]
    assert public[0] == public[1] == public[2]


def test_a_client_without_a_daemon_reads_nothing(host, monkeypatch):
    monkeypatch.chdir(host.put("f").parent)
    assert outcome(host.client().read, "f") == "unavailable"


def test_the_example_tools():
    shown = subprocess.check_output([sys.executable, REPO / "examples/edit_tools.py"], text=True).splitlines()
    assert shown[0].startswith("notes.txt was not shown whole")
    assert shown[2:6] == ["1\tone", "Saved notes.txt.", "Saved notes.txt.", "notes.txt is stale. Read it first."]
    assert shown[6].startswith("denied")

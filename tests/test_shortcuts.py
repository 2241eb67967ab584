"""What only spares work changes no answer."""

import gc
import weakref
from unittest import mock

import pytest
from support import github_token, outcome, random_text, rows, until

from gatewayd import limits, places
from gatewayd.deadline import Deadline
from gatewayd.operations import reads
from gatewayd.secrets import scanner, triggers
from gatewayd.secrets.scanner import Detection, Scanner


@pytest.mark.parametrize("count", [3, 300])
def test_a_scan_finds_the_same_with_a_helper(count):
    data = "".join(f'{rows(20)}password = "{random_text(20, n)}"\n{github_token(n)}\n' for n in range(count)).encode()
    scan = Scanner(places.rule_cache()).scan
    with mock.patch.object(scanner, "_WORTH_A_HELPER", len(data) + 1):
        alone = scan(data, Detection(), Deadline(60))
    with mock.patch.object(scanner, "_WORTH_A_HELPER", 0), mock.patch.object(triggers, "_FEW", 100):
        assert all(scan(data, Detection(), Deadline(60)) == alone for _ in range(10))
    assert len(alone) == 2 * count


def test_a_text_that_was_logged_is_masked_once_it_is_a_known_value(host):
    value, gateway = random_text(24), host.embed()
    host.put("f")

    def logged():
        return host.records(seq=gateway.read("f", pattern=value).audit_seq)[0]["pattern"]

    assert logged() == logged() == value
    host.put(".env", f"API_KEY={value}\n")
    until(lambda: logged() == "[masked:known-value]")


@pytest.mark.parametrize("lines", [1, 60_000])
def test_grep_skips_no_file_whose_text_differs_from_its_bytes(host, lines):
    host.put("masked", f"{rows(lines)}{github_token()}\n")
    host.put("wide", f"{rows(lines)}[masked\n".encode("utf-16"))
    host.put("lossy", rows(lines).encode() + b"\xff\n")
    plain = host.put("plain", f"{rows(lines)}é masked \n")
    gateway = host.embed()
    for _ in range(2):
        found = gateway.grep("[masked")
        assert found.files == ["masked", "wide"] and "'lossy'" in "".join(found.notices)
    plain.write_text(f"{rows(lines)}é[masked \n")
    assert gateway.grep("[masked").files == ["masked", "plain", "wide"]


def test_a_reply_that_lost_its_room_is_refused_and_freed_at_once(host):
    host.put("f", rows(20_000))
    gateway, made, make = host.embed(), [], reads._page

    def page(call, *arguments):
        pending = make(call, *arguments)
        made.append(weakref.ref(pending.release))
        call.share.hold(limits.UNSENT_BYTES + 1)  # As this caller's other calls might, meanwhile.
        return pending

    gc.disable()
    try:
        with mock.patch.object(reads, "_page", page):
            assert outcome(gateway.read, "f") == "rate_limited"
        assert made[0]() is None
    finally:
        gc.enable()
    assert [record["outcome"] for record in host.records(operation="read")] == ["refused"]

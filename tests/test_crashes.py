"""Promise 3 through kills, a full disk and a failing flush."""

import os
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

from support import PROGRAM, SOAK, need, outcome, until
from test_audit_verify import write_log

from gatewayd import Refused
from gatewayd.audit.tools.verify import verify


def answered_and_logged(host, answered):
    logged = {(record["log"], record["seq"], record.get("call_id")) for record in host.records(outcome="granted")}
    report = verify(host.state)
    assert report.ok and not report.logs[0].unsigned_bytes and answered and set(answered) <= logged


def ask(gw, answered):
    reply = gw.read("f", call_id=(name := os.urandom(8).hex()))
    answered.append((reply.log, reply.audit_seq, name))


def test_kills_under_load(host):
    host.put("f")
    host.write_policy()
    answered, chance = [], random.Random(3)

    def keep_asking(gw):
        with suppress(Refused):
            while True:
                ask(gw, answered)

    for _ in range(kills := 200 if SOAK else 4):
        host.start()
        threads = [threading.Thread(target=keep_asking, args=[host.client()]) for _ in range(6)]
        for thread in threads:
            thread.start()
        time.sleep(chance.uniform(0.05, 0.3))
        host.daemon.kill()
        host.daemon.wait()
        for thread in threads:
            thread.join()
        host.stop()
    host.start()
    answered_and_logged(host, answered)
    print(f"{kills} kills, {len(answered)} answered reads, all in the log")


def test_an_unsigned_tail_is_set_aside_and_never_signed(host):
    host.embed()
    host.stop()
    forged = b'{"v":1,"log":"x","seq":2,"operation":"forged"}\n{"v":1,"lo'
    with host.segments()[0].open("ab") as segment:
        segment.write(forged)
    done = host.audit("verify")
    assert done.returncode == 0 and f"unsigned tail of {len(forged)} bytes" in done.stdout
    assert "forged" not in host.audit("query").stdout
    host.embed()
    (recovery,) = host.records(operation="recover")
    assert (host.segments()[0].parent / recovery["tail"]["file"]).read_bytes() == forged
    assert not host.records(operation="forged") and "kept aside" in host.audit("verify").stdout
    assert len(host.segments()) == 2, "a shipper that has read the tail would skip what was written over it"


def test_a_tampered_log_is_not_continued(host):
    host.embed()
    host.stop()
    (segment,) = host.segments()
    segment.write_bytes(tampered := segment.read_bytes().replace(b"start", b"other"))
    assert host.embed().list().log != segment.parent.name
    assert segment.read_bytes() == tampered and not verify(host.state).ok


def test_a_deleted_log_is_noticed_and_replaced(host):
    gateway = host.embed()
    shutil.rmtree(host.segments()[0].parent)
    assert outcome(gateway.list) == "audit_unavailable"
    assert gateway.list().audit_seq == host.records(operation="list")[0]["seq"]


def test_a_reply_waits_for_the_flush_and_concurrent_ones_share_it(host):
    host.put("f")
    gateway = host.embed()
    gateway.read("f")
    answered, flush = [], threading.Event()
    with mock.patch("os.fdatasync", side_effect=lambda _: flush.wait()) as flushes:
        threads = [threading.Thread(target=ask, args=[gateway, answered]) for _ in range(20)]
        for thread in threads:
            thread.start()
        time.sleep(0.5)
        early = len(answered)
        flush.set()
        for thread in threads:
            thread.join()
    assert (early, len(answered)) == (0, 20) and flushes.call_count < 10


FAILING_FLUSH = """
import os, sys
from gatewayd.cli import main

def fdatasync(descriptor, real=os.fdatasync, flag=sys.argv.pop(1)):
    if os.path.exists(flag):
        raise OSError(5, "Input/output error")
    real(descriptor)

os.fdatasync = fdatasync
sys.exit(main())
"""


def test_a_failing_flush(host):
    host.put("f")
    host.write_policy()
    host.start(program=[sys.executable, "-c", FAILING_FLUSH, flag := host.top / "fail"])
    gw, answered = host.client(), []
    for _ in range(3):
        flag.touch()
        assert {outcome(gw.read, path) for path in ("f", ".env", "f")} == {"audit_unavailable"}
        flag.unlink()
        assert gw.verify("f").state == "unobserved"
        ask(host.client(), answered)
    answered_and_logged(host, answered)
    assert [record["requests_refused"] for record in host.records(operation="resume")] == [3, 3, 3]


def test_a_full_disk(host):
    host.put("f")
    host.write_policy()
    (disk := host.top / "disk").mkdir()
    host.state = disk / "state"
    mount = f'mount -t tmpfs -o size=256k none {disk} && head -c 200k /dev/zero >{disk}/filler && exec "$@"'
    host.start(program=[need("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, "sh", PROGRAM])
    host.state = Path(f"/proc/{host.daemon.pid}/root{disk}/state")
    gw, answered = host.client(), []
    until(lambda: {outcome(ask, gw, answered) for _ in range(20)} == {"audit_unavailable"})
    (host.state.parent / "filler").unlink()
    ask(gw, answered)
    answered_and_logged(host, answered)


def test_pruning_a_full_disk(host):
    write_log(host.state)
    (disk := host.top / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=256k none {disk} && cp -a {host.state} {disk} && ! cat /dev/zero >{disk}/filler &&
        {PROGRAM} audit prune --before 0s --state-dir {disk}/state && cp -a {disk}/state {host.elsewhere}"""
    subprocess.run([need("unshare"), "--map-root-user", "--mount", "sh", "-c", script], check=True)
    host.state = host.elsewhere / "state"
    assert len(host.segments()) == 1 and host.segments()[0].with_name("pruned.note").exists() and verify(host.state).ok

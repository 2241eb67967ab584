"""Whatever the writer writes, `verify` accepts; and what it holds in memory, and takes of a disk, is bounded."""

import errno
import itertools
import json
import os
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from unittest import mock

import pytest
from support import SOAK, outcome

from gatewayd import Refused
from gatewayd.audit import log, space, writer
from gatewayd.audit.tools.filters import Filter
from gatewayd.audit.tools.query import Reader
from gatewayd.audit.tools.rotate import rotate_key
from gatewayd.audit.tools.verify import verify
from gatewayd.audit.writer import AuditWriter
from gatewayd.limits import KIB, MIB
from gatewayd.model.events import Access

HUGE = Access("read", "refused", "heavy", path="\x01" * 4000, pattern="\x01" * 4000)


def signed(state):
    damages = []
    lines = list(Reader(state, Filter(), damages.append, lambda _: None).lines())
    assert not damages and not verify(state).problems
    return [json.loads(line) for line in lines]


@contextmanager
def failing(fails):
    """Each call that writes or flushes fails if `fails()` says so. A failing write may get part of the way."""
    chance, real = random.Random(0), {name: getattr(os, name) for name in ("pwrite", "ftruncate", "open")}

    def faulty(name):
        def call(*arguments, **options):
            if not fails():
                # A real flush would only slow this down: no power is lost here.
                return real[name](*arguments, **options) if name in real else None
            if name == "pwrite":
                file, data, offset = arguments
                real[name](file, data[: chance.choice([0, len(data) - 1, chance.randrange(len(data))])], offset)
            raise OSError(errno.EIO, "Input/output error")

        return call

    with ExitStack() as patches:
        for name in (*real, "fdatasync", "fsync"):
            patches.enter_context(mock.patch.object(os, name, faulty(name)))
        yield


def work_through_faults(state, fails, threads, appends):
    """Several threads append and tick, on a log that was just rotated. Every receipt must hold."""
    audit, answered = AuditWriter(state, None), {}
    audit.append([Access("list")])
    rotate_key(state, None, None)

    def work(thread):
        for turn in range(appends):
            names = [f"{thread}/{turn}/{n}" for n in range(1 + 3 * (turn % 3))]
            with suppress(Refused):
                receipt = audit.append([Access("read", call_id=name) for name in names])
                answered.update({name: (receipt.log, seq) for seq, name in enumerate(names, receipt.seq)})
            audit.tick()

    with failing(fails):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
        audit.close()
    before = signed(state)
    (again := AuditWriter(state, None)).append([Access("list")])
    again.close()
    records = signed(state)
    assert records[: len(before)] == before and len({record["log"] for record in records}) == 1
    assert answered.items() <= {record.get("call_id"): (record["log"], record["seq"]) for record in records}.items()
    # An auditor can tell which records were never answered, unless the writer stopped before it could say so.
    unanswered = {n for r in records if r["operation"] == "resume" for n in range(r["unanswered_from"], r["seq"])}
    last = max((seq for _, seq in answered.values()), default=0)
    for record in records[:last]:
        if "call_id" in record:
            assert (record["call_id"] in answered) != (record["seq"] in unanswered)
    return len(answered)


@pytest.fixture
def _small(monkeypatch):
    """Batches and segments end often, and some appends are large."""
    monkeypatch.setattr(log, "SEGMENT_BYTES", 1500)
    monkeypatch.setattr(writer, "BATCH_BYTES", 150)
    monkeypatch.setattr(writer, "QUEUED_BYTES", 200)


@pytest.mark.usefixtures("_small")
@pytest.mark.parametrize("run_of", [1, 2, 3, 5, 1000] if SOAK else [2])
def test_a_fault_at_every_write_and_flush(tmp_path, run_of):
    for first in itertools.count():
        calls = itertools.count()
        fails = lambda: first <= next(calls) < first + run_of  # noqa: B023, E731
        answered = work_through_faults(tmp_path / str(first), fails, threads=3, appends=3)
        if next(calls) <= first:
            break
    assert first > 30 and answered == 36
    print(f"faults at each of {first} calls, {run_of} in a row")


@pytest.mark.usefixtures("_small")
def test_faults_at_random(tmp_path):
    answered = 0
    for seed in range(rounds := 1000 if SOAK else 8):
        chance = random.Random(seed)
        rate = chance.choice([0.02, 0.1, 0.3])
        answered += work_through_faults(tmp_path / str(seed), lambda: chance.random() < rate, 6, 12)  # noqa: B023
    assert 0 < answered < rounds * 6 * 48
    print(f"{rounds} rounds, {answered} records answered for")


def test_nothing_to_write_writes_nothing(host):
    audit = AuditWriter(host.state, None)
    audit.append([Access("list")])
    before = host.segments()[0].read_bytes()
    audit.append([])
    audit.tick()
    audit.close()
    assert host.segments()[0].read_bytes() == before


def test_huge_appends_take_little_memory_and_let_small_ones_by(host):
    audit = AuditWriter(host.state, None)
    together = threading.Barrier(7)

    def append(events):
        together.wait()
        return audit.append(events)

    tracemalloc.start()
    with ThreadPoolExecutor(7) as pool:
        *huge, small = pool.map(append, [[HUGE] * 256] * 6 + [[Access("list")]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    audit.close()
    assert peak < 10 * MIB and small.seq < max(receipt.seq for receipt in huge)
    assert max(path.stat().st_size for path in host.segments()) < 10 * MIB and verify(host.state).ok


def test_a_segment_of_any_size_is_read_in_little_memory(host, monkeypatch):
    monkeypatch.setattr(writer, "BATCH_BYTES", 2**40)
    audit = AuditWriter(host.state, None)
    audit.append([HUGE] * (6000 if SOAK else 600) + [Access("list", caller="light")])
    audit.close()
    tracemalloc.start()
    found = list(Reader(host.state, Filter(caller="light"), pytest.fail, lambda _: None).lines())
    assert verify(host.state).ok and len(found) == 1 and tracemalloc.get_traced_memory()[1] < 10 * MIB
    tracemalloc.stop()


def test_any_text_makes_a_record_that_reads_back_or_is_refused(host):
    audit = AuditWriter(host.state, None)
    audit.append([Access("write", path="caf\udce9\x7fé\\"), Access("write", path='\n{"head":,"prev":"')])
    assert outcome(audit.append, [Access("write", path="x" * 17 * MIB)]) == "invalid_argument"
    audit.close()
    assert [record["path"] for record in signed(host.state)] == ["caf\\udce9\x7fé\\", '\n{"head":,"prev":"']


def test_a_flood_from_ever_new_sources_is_counted_in_a_few_records(host):
    audit = AuditWriter(host.state, None)
    for number in range(1000):
        refusal = Access("read", "refused", reason="unauthenticated", token_fingerprint=str(number))
        if not audit.folds(refusal):
            audit.append([refusal])
    audit.close()
    records = signed(host.state)
    assert len(records) < 10 and sum(record.get("count", 1) for record in records) == 1000


def test_a_low_disk_refuses_the_heaviest_writer_first_and_keeps_a_reserve(host, monkeypatch):
    def disk(_):
        used = sum(path.stat().st_size for path in host.segments())
        return SimpleNamespace(f_frsize=1, f_blocks=1024 * KIB, f_bavail=400 * KIB - used)

    def ask(caller):
        return outcome(audit.append, [Access("read", "granted", caller, path="x" * 2000)])

    monkeypatch.setattr(space.os, "statvfs", disk)
    audit = AuditWriter(host.state, None)
    heavy = [ask("heavy") for _ in range(300)]
    audit.tick()
    assert heavy[0] == "granted" and heavy[-1] == ask("heavy") == "audit_unavailable"
    assert ask("light") == "granted" and audit.healthy
    assert {ask(f"one of many {number}") for number in range(100)} == {"granted", "audit_unavailable"}
    assert disk(None).f_bavail >= audit.space.reserve == 64 * KIB
    audit.append([Access("write", "granted", "heavy", path="x" * 5000)])
    audit.tick()
    assert not audit.healthy
    audit.close()
    counted = sum(record.get("count", 0) for record in signed(host.state) if record.get("caller") == "heavy")
    assert counted == heavy.count("audit_unavailable") + 1

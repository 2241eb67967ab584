"""200 clients with a mix of operations, reloads and cancelled calls. Fails on an unexpected answer, or on growth."""

import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from statistics import median

from benchmarks import inputs
from benchmarks.rig import PROGRAM, Rig, output, process_status
from gatewayd import Client, Refused

CLIENTS, CALLERS = 200, 10


def keep_busy(address, files, seed, end, tally):
    chance = random.Random(seed)
    with Client(address) as gw, Client(address, timeout=0.02) as hasty:
        works = {
            "read": (60, None, lambda path, content: gw.read(path).size == len(content)),
            "read_many": (5, None, lambda path, _: len(gw.read_many([path] * 8)) == 8),
            "prepared": (5, None, lambda path, _: gw.read_prepared(gw.prepare(path)).path == path),
            "verify": (10, None, lambda path, _: gw.verify(path).state in ("fresh", "unobserved")),
            "list": (2, None, lambda *_: len(gw.list("src").entries) == len(files)),
            "grep": (1, None, lambda *_: gw.grep("import", "src").matches),
            "tail": (2, None, lambda *_: gw.read("app.log", tail=5).text.count("\n") == 5),
            "denied": (5, "denied", lambda *_: not gw.read(".env")),
            "cancelled": (2, "deadline_exceeded", lambda *_: hasty.read("app.log", pattern=r"\d{9}x", use_regex=True)),
        }
        while time.monotonic() < end:
            (name,) = chance.choices(list(works), [weight for weight, _, _ in works.values()])
            _, refusal, work = works[name]
            try:
                tally[name if work(*chance.choice(files)) else f"WRONG {name}"] += 1
            except Refused as refused:
                tally[name if refused.reason == refusal else f"WRONG {name}: {refused}"] += 1


def main(seconds=600):
    with Rig() as rig:
        files = inputs.slices(rig.work / "src", 300, 8192)
        inputs.log(rig.work / "app.log", 32 * 2**20)
        callers = [{"name": f"c{n}", "socket": f"{rig.top}/callers/{n}/gw.sock"} for n in range(CALLERS)]
        daemon, _ = rig.daemon("load", callers=callers)
        end, tallies = time.monotonic() + float(seconds), [Counter() for _ in range(CLIENTS)]
        threads = [
            threading.Thread(target=keep_busy, args=(f"unix:{callers[n % CALLERS]['socket']}", files, n, end, tally))
            for n, tally in enumerate(tallies)
        ]
        for thread in threads:
            thread.start()
        samples = []
        while time.monotonic() < end - 3:
            time.sleep(2)
            samples.append((process_status(daemon.pid, "VmRSS"), len(os.listdir(f"/proc/{daemon.pid}/fd"))))
            if len(samples) % 2:
                rig.policy("load", callers=callers, deny=[f"round-{len(samples)}"])
            else:
                daemon.send_signal(signal.SIGHUP)
        for thread in threads:
            thread.join()
        total, quarter = sum(tallies, Counter()), len(samples) // 4
        second, last = (
            [median(each) for each in zip(*part, strict=True)]
            for part in (samples[quarter : 2 * quarter], samples[-quarter:])
        )
        print(f"{total.total():,} calls and {len(samples)} reloads: {dict(total)}")
        print(f"memory and descriptors: {second[0]:.0f} MiB and {second[1]:.0f} in the second quarter, ", end="")
        print(f"{last[0]:.0f} MiB and {last[1]:.0f} in the last; peak {process_status(daemon.pid, 'VmHWM'):.0f} MiB")
        print(output(PROGRAM, "audit", "verify", "--state-dir", rig.top / "load-state").partition("Not est")[0])
        return any(name.startswith("WRONG") for name in total) or last[0] > 1.1 * second[0] or last[1] > 1.1 * second[1]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

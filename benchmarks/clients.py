"""Clients in a process of their own. Each line on standard input starts a round, whose count of calls is printed."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import floor, inputs
from gatewayd import Client


def work(kind, address, path):
    if kind == "floor":
        call = floor.caller(address)
        return lambda: len(call(4096)) == 4096
    client = Client(address)
    if kind == "search":
        return lambda: client.read(path, pattern=inputs.NEEDLE).matches
    return lambda: client.read(path).observed


def repeat(call, seconds):
    end, count = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        assert call()
        count += 1
    return count


if __name__ == "__main__":
    calls = [work(*sys.argv[2:]) for _ in range(int(sys.argv[1]))]
    print(flush=True)
    with ThreadPoolExecutor(len(calls)) as pool:
        for line in sys.stdin:
            print(sum(pool.map(repeat, calls, [float(line)] * len(calls))), flush=True)

"""Small files, through each interface."""

import hashlib
import json
import sys
from statistics import median

from benchmarks import inputs
from benchmarks.rig import MCP, PROGRAM, Row, in_turns, output
from gatewayd import Gateway

KIB = 1024


def right(reply, content):
    if reply.masked:
        return reply.total_lines == content.count(b"\n")
    text = "".join(line.partition("\t")[2] + "\n" for line in reply.text.split("\n")[:-1])
    return text == content.decode().replace("\r\n", "\n") and reply.sha256 == hashlib.sha256(content).hexdigest()


def first_and_later(run, gateway, name, files, goals=(None, None)):
    for when, goal in zip(("first", "later"), goals, strict=True):
        times = in_turns(
            len(files),
            lambda n: gateway.read(files[n][0]),
            lambda n: run.floor(len(files[n][1])),
            check=lambda n, reply, _: right(reply, files[n][1]),
        )
        yield Row(f"{name}, {when}", *times, "floor", goal)


def reads(run):
    yield from first_and_later(run, run.gw, "read 4 KiB", inputs.slices(run.work / "4k", 1500, 4 * KIB), (1.8, 1.5))
    yield from first_and_later(run, run.gw, "read 100 KiB", inputs.slices(run.work / "100k", 300, 100 * KIB), (2.6, 2))


def just_written(run):
    files = inputs.slices(run.work / "written", 300, 4 * KIB, 12)
    times = in_turns(
        len(files),
        lambda n: run.gw.read(files[n][0]),
        lambda _: run.floor(4 * KIB),
        before=lambda n: (run.work / files[n][0]).write_bytes(files[n][1]),
        check=lambda n, reply, _: right(reply, files[n][1]),
    )
    yield Row("read 4 KiB, just written", *times, "floor")


def other_text(run):
    changes = {
        "CRLF": lambda text: text.replace("\n", "\r\n"),
        "non-ASCII": lambda text: text.replace("e", "é").replace("self", "自己"),
        "long lines": lambda text: text.replace("\n", " ").replace("class ", "\nclass ") + "\n",
    }
    for seed, (name, change) in enumerate(changes.items(), 1):
        files = inputs.slices(run.work / f"other{seed}", 150, 100 * KIB, seed, change)
        yield from first_and_later(run, run.gw, f"read 100 KiB, {name}", files)


def batches(run):
    files = inputs.slices(run.work / "batch", 64 * 40, 4 * KIB, 4)
    groups = [files[n : n + 64] for n in range(0, len(files), 64)]
    for when, goal in (("first", None), ("later", 0.14)):
        ours, floor = in_turns(
            len(groups),
            lambda n: run.gw.read_many([path for path, _ in groups[n]]),
            lambda _: [run.floor(4 * KIB) for _ in range(64)],
            check=lambda n, replies, _: all(
                right(r, content) for r, (_, content) in zip(replies, groups[n], strict=True)
            ),
        )
        yield Row(f"`read_many` of 64 x 4 KiB, per file, {when}", ours / 64, floor / 64, "floor", goal)


def crowd(run):
    ((path, _),) = inputs.slices(run.work / "crowd", 1, 4 * KIB, 5)
    sides = [
        [run.module("clients", 4, kind, address, path) for _ in range(4)]
        for kind, address in (("read", run.address), ("floor", run.floor_address))
    ]

    def rate(processes):
        for process in processes:
            print(1, file=process.stdin, flush=True)
        return sum(int(process.stdout.readline()) for process in processes)

    rates = zip(*([rate(side) for side in sides] for _ in range(5)), strict=True)
    yield Row("16 clients at once, reads", *map(median, rates), "floor", 0.65, "/s")


def decisions(run):
    ((path, _),) = inputs.slices(run.work / "decide", 1, 4 * KIB, 6)
    digest = run.gw.read(path).sha256
    works = {
        "`check`": lambda _: run.gw.check(path).allowed,
        "`prepare`": lambda _: run.gw.prepare(path).ticket,
        "`read_prepared`": lambda _, ticket=run.gw.prepare(path): run.gw.read_prepared(ticket).observed,  # noqa: B008
        "`verify`": lambda _: run.gw.verify(path).observed,
        "`wrote`": lambda _: run.gw.wrote(path, digest).observed,
        "`forget`": lambda _: run.gw.forget("other") == 0,
    }
    for name, work in works.items():
        yield Row(name, *in_turns(300, work, lambda _: run.floor(100), check=lambda _, ok, __: ok), "floor")


def rules(run):
    files = inputs.slices(run.work / "rules", 1000, 4 * KIB, 7)
    gateways = [
        run.client(run.daemon(f"rules{count}", deny=[f"**/team{n}/*.k{n}" for n in range(count)])[1])
        for count in (5000, 49)
    ]
    works = [lambda n, gateway=gateway: gateway.read(files[n][0]) for gateway in gateways]
    times = in_turns(len(files), *works, check=lambda n, *replies: all(right(reply, files[n][1]) for reply in replies))
    yield Row("first read under 5,000 rules", *times, "49 rules", 1.25)


def embedded(run):
    with Gateway(workspace=run.work, state_dir=run.top / "embedded-state") as gateway:
        for size in (4, 100):
            files = inputs.slices(run.work / f"embedded{size}", 300, size * KIB, 8)
            yield from first_and_later(run, gateway, f"embedded read {size} KiB", files)


def mcp(run):
    alone = *MCP, "--workspace", run.work, "--state-dir", run.top / "mcp-state"
    ours = run.mcp(*alone)
    relayed = run.mcp(*MCP, "--address", run.address)
    theirs = run.mcp("mcp-server-filesystem", run.work)
    for size, goal in ((4, 1.2), (100, 0.75)):
        files = inputs.slices(run.work / f"mcp{size}", 400, size * KIB, 9)
        run.gw.read_many([{"path": path, "limit": 1} for path, _ in files[:256]])
        for name, tool, target in (
            ("embedded, first", ours, None),
            ("embedded, later", ours, goal),
            ("on a daemon", relayed, None),
        ):
            times = in_turns(
                256 if tool is relayed else len(files),
                lambda n, files=files, tool=tool: tool("read_file", file_path=files[n][0]),
                lambda n, files=files: theirs("read_text_file", path=str(run.work / files[n][0])),
                check=lambda n, a, b, files=files: b.encode() == files[n][1] and f"{b.count(chr(10))}\t" in a,
            )
            yield Row(f"MCP `read_file` {size} KiB, {name}", *times, "MCP filesystem server", target)

    def start(*command):
        run.mcp(*command).server.kill()  # Or it would go on loading while the other is timed.

    starts = (lambda _, command=command: start(*command) for command in (alone, ("mcp-server-filesystem", run.work)))
    yield Row("MCP start to `tools/list`", *in_turns(10, *starts, check=lambda *_: True), "MCP filesystem server", 2)


def commands(run):
    ((path, content),) = inputs.slices(run.work / "cli", 1, 4 * KIB, 10)
    event = json.dumps({"hook_event_name": "beforeReadFile", "file_path": str(run.work / path)})
    digest = hashlib.sha256(content).hexdigest()
    read, hook, alone, base = in_turns(
        20,
        lambda _: output(PROGRAM, "read", path, "--address", run.address),
        lambda _: output(PROGRAM, "hook", "--address", run.address, input=event),
        lambda _: output(PROGRAM, "read", path, "--workspace", run.work, "--state-dir", run.top / "cli-state"),
        lambda _: output(sys.executable, "-c", "import grpc"),
        check=lambda _, read, hook, alone, __: digest in read and "allow" in hook and alone == read,
    )
    yield Row("`gatewayd read`, whole process", read, base, "`import grpc`", 1.5)
    yield Row("`gatewayd hook`, whole process", hook, base, "`import grpc`", 1.5)
    yield Row("`gatewayd read` without a daemon", alone, base, "`import grpc`")

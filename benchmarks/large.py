"""Large logs and whole trees."""

import hashlib
import os
import shutil
import time
from statistics import median, quantiles

from benchmarks import inputs
from benchmarks.rig import MCP, PROGRAM, Row, in_turns, output
from gatewayd import Gateway

MIB = 2**20
SEARCHES = {
    "literal": ({"pattern": inputs.NEEDLE}, 1.2),
    "smart-case": ({"pattern": inputs.NEEDLE.lower()}, 1.2),
    "regex": ({"pattern": r"Deadlock \w+ in worker \d+", "use_regex": True}, 2.5),
    "regex with no literal": ({"pattern": r"[A-Z][a-z]{7} [a-z]{8} ", "use_regex": True}, 2.5),
}


def sha(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def ripgrep(arguments, *more, **options):
    literal = [] if arguments.get("use_regex") else ["--fixed-strings"]
    return output("rg", "--smart-case", "--line-number", *literal, arguments["pattern"], *more, **options).splitlines()


def new_copies(path):
    """A function that puts another inode in the file's place, so that nothing is known about it."""

    def renew(_):
        shutil.copy(path, other := path.with_suffix(".new"))
        other.rename(path)
        with path.open("rb+") as file:
            file.write(b"%d" % (time.time_ns() % 9000 + 1000))
        os.sync()
        time.sleep(0.1)

    return renew


def windows(run, name="256 MiB", size=256 * MIB, goals=(5, 0.01, 0.5), rounds=5):
    lines = inputs.log(path := run.work / "windows.log", size)

    def append(_):
        with path.open("a") as file:
            file.write("one more line\n")
        os.sync()

    for when, before, goal in zip(
        ("first", "later", "after an append"), (new_copies(path), None, append), goals, strict=True
    ):
        times = in_turns(
            rounds,
            lambda _: run.gw.read(path.name, start_line=lines - 5000, limit=100),
            lambda _: sha(path),
            before=before,
            check=lambda _, reply, digest: reply.sha256 == digest and reply.text.count("\n") == 100,
        )
        yield Row(f"100 lines of {name}, {when}", *times, "SHA", goal)
    path.unlink()


def ten_times_the_size(run):
    return windows(run, "2.5 GiB", 2560 * MIB, (None,) * 3, 1)


def later_search(run, path, name, arguments, goal=None, flags=()):
    run.gw.read(path.name, **arguments)
    times = in_turns(
        7,
        lambda _: run.gw.read(path.name, **arguments),
        lambda _: ripgrep(arguments, *flags, path),
        check=lambda _, reply, theirs: theirs and reply.matches == [int(line.partition(":")[0]) for line in theirs],
    )
    return Row(f"search 256 MiB, later, {name}", *times, "ripgrep", goal)


def searches(run):
    inputs.log(path := run.work / "search.log", 256 * MIB, 1)
    times = in_turns(
        3,
        lambda _: run.gw.read(path.name, pattern=inputs.NEEDLE),
        lambda _: sha(path),
        before=new_copies(path),
        check=lambda _, reply, digest: (
            reply.sha256 == digest and len(reply.matches) == path.read_bytes().count(b"Deadlock")
        ),
    )
    yield Row("search 256 MiB, first", *times, "SHA", 5)
    for name, (arguments, goal) in SEARCHES.items():
        yield later_search(run, path, name, arguments, goal)
    yield later_search(run, path, "1,500 dense matches", {"pattern": "WARN", "max_matches": 1500}, flags=["-m1500"])
    inputs.log(path, 256 * MIB, 2, lambda text: text.replace("user", "Benutzer für 用户").replace("\n", "\r\n"))
    os.sync()
    yield later_search(run, path, "smart-case, CRLF and non-ASCII", SEARCHES["smart-case"][0])
    path.unlink()


def fairness(run):
    inputs.log(log := run.work / "busy.log", 256 * MIB, 3)
    ((path, _),) = inputs.slices(run.work / "fair", 1, 4096, 11)
    sockets = {name: f"{run.top}/fair-{name}/gw.sock" for name in ("busy", "quiet")}
    run.daemon("fair", callers=[{"name": name, "socket": socket} for name, socket in sockets.items()])
    quiet = run.client(f"unix:{sockets['quiet']}")
    os.sync()

    def sample(seconds):
        end, times = time.monotonic() + seconds, []
        while time.monotonic() < end:
            times += in_turns(1, lambda _: quiet.read(path), check=lambda _, reply: reply.observed)
        return times

    idle = median(sample(2))
    busy = run.module("clients", 1, "search", f"unix:{sockets['busy']}", log.name)
    print(10, file=busy.stdin, flush=True)
    times = sample(10)
    assert int(busy.stdout.readline()) > 1
    yield Row(
        "read 4 KiB at p99, beside another caller's searches", quantiles(times, n=100)[98], idle, "idle median", 10
    )
    log.unlink()


def trees(run):
    count = inputs.tree(top := run.work / "tree")
    inputs.settle()
    flags = {"cwd": run.work, "errors": "replace"}

    def same_lines(_, reply, theirs):
        """Less what the policy withholds, and what it shortens or masks."""
        ours = {f"{match.path}:{match.line}": match.text for match in reply.matches}
        lines = {":".join(parts[:2]): parts[2] for line in theirs if len(parts := line.split(":", 2)) == 3}
        allowed = {place for place in lines if place in ours or run.gw.check(place.rpartition(":")[0]).allowed}
        texts = all(text == lines[place] or "…" in text or "[masked:" in text for place, text in ours.items())
        return ours and not reply.truncated and ours.keys() == allowed and texts

    def same_files(_, reply, theirs):
        ours = {entry.path for entry in reply.entries if entry.kind == "file"}
        return ours == {path for path in theirs.splitlines() if path in ours or run.gw.check(path).allowed}

    def grep(gateway, name, arguments, rounds, goal=None):
        times = in_turns(
            rounds,
            lambda _: gateway.grep(path="tree", max_matches=2000, **arguments),
            lambda _: ripgrep(arguments, "--hidden", "--no-heading", "tree", **flags),
            check=same_lines,
        )
        return Row(f"`grep` {count:,} files, {name}", *times, "ripgrep", goal)

    yield grep(run.gw, "first", {"pattern": "deadlock"}, 1, 12)
    yield grep(run.gw, "literal", {"pattern": "deadlock"}, 9, 3)
    yield grep(run.gw, "regex", {"pattern": r"class \w+Timeout\w*\(", "use_regex": True}, 9, 3)
    times = in_turns(
        15,
        lambda _: run.gw.list("tree", max_entries=50_000),
        lambda _: output("rg", "--files", "--hidden", "tree", **flags),
        check=same_files,
    )
    yield Row(f"`list` {count:,} files", *times, "`rg --files`", 5)

    with Gateway(workspace=run.work, state_dir=run.top / "tree-state") as gateway:
        yield grep(gateway, "embedded", {"pattern": "deadlock"}, 7)
    search = run.mcp(*MCP, "--address", run.address)
    wanted = run.gw.grep("deadlock", "tree").render()
    *ours, base = in_turns(
        7,
        lambda _: search("search_files", pattern="deadlock", path="tree"),
        lambda _: output(PROGRAM, "grep", "deadlock", "tree", "--address", run.address),
        lambda _: ripgrep({"pattern": "deadlock"}, "--hidden", "tree", **flags),
        check=lambda _, one, other, __: one == other == wanted,
    )
    for name, own in zip(("MCP", "CLI"), ours, strict=True):
        yield Row(f"`grep` {count:,} files, {name} on a daemon", own, base, "ripgrep")
    shutil.rmtree(top)

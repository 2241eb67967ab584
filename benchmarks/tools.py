"""Images, edits, `mask` and `audit trace`, each on a small input and a large one."""

import base64
import json
import random
import shutil
import string
import subprocess
import sys

from benchmarks import inputs
from benchmarks.large import MIB, sha
from benchmarks.rig import MCP, PROGRAM, Row, in_turns, output
from benchmarks.small import KIB
from gatewayd import Gateway

TOKEN = "ghp_" + "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=36))
SETTING = f'GITHUB_TOKEN = "{TOKEN}"\n'


def images(run):
    ours, theirs = run.mcp(*MCP, "--address", run.address), run.mcp("mcp-server-filesystem", run.work)
    for name, size, count in (("20 KiB", 20 * KIB, 200), ("1 MiB", MIB, 20)):
        # Compressed pixels look random, and nothing decodes them.
        files = [b"\x89PNG\r\n\x1a\n" + random.Random(size + n).randbytes(size - 8) for n in range(count)]
        paths = [run.work / f"{size}-{n}.png" for n in range(count)]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        inputs.settle()
        for when in ("first", "later"):
            times = in_turns(
                count,
                lambda n, paths=paths: run.gw.read_image(paths[n]),
                lambda _, size=size: run.floor(size),
                check=lambda n, image, _, files=files: image.data == files[n],
            )
            yield Row(f"`read_image` {name}, {when}", *times, "floor")
        times = in_turns(
            count,
            lambda n, paths=paths: ours("read_file", file_path=str(paths[n])),
            lambda n, paths=paths: theirs("read_media_file", path=str(paths[n])),
            check=lambda n, one, other, files=files: one == other == base64.b64encode(files[n]).decode(),
        )
        yield Row(f"MCP image of {name}, on a daemon, later", *times, "MCP filesystem server")


def edits(run):
    """A file with a credential is scanned again as the edit would leave it."""
    for name, size, rounds in (("4 KiB", 4 * KIB, 300), ("4 MiB", 4 * MIB, 15)):
        for kind, head in (("plain", ""), ("with a credential", SETTING)):
            text = (head + inputs.source()[:size]).encode()
            (path := run.work / f"edit-{size}-{len(head)}.py").write_bytes(text + b"\nretries = 31337\n")
            inputs.settle()
            times = in_turns(
                rounds,
                lambda _, path=path: run.gw.locate_edit(path, "retries = 31337", "retries = 3"),
                (lambda _, path=path: sha(path)) if size > MIB else lambda _: run.floor(100),
                check=lambda _, edit, __, start=len(text) + 1: edit.start == start,  # noqa: B008
            )
            yield Row(f"`locate_edit` in {name}, {kind}", *times, "SHA" if size > MIB else "floor")


def mask(run):
    def masked(path):
        with path.open("rb") as file:
            return subprocess.run([PROGRAM, "mask"], stdin=file, stdout=subprocess.PIPE, check=True).stdout

    (small := run.top / "mask.diff").write_text(inputs.source()[: 4 * KIB])
    (code := run.top / "mask.py").write_text((inputs.source() * 20)[: 64 * MIB])
    inputs.log(log := run.top / "mask.log", 64 * MIB, 4)
    for name, path, rounds, against, base in (
        ("4 KiB", small, 10, "`python -c pass`", lambda _: output(sys.executable, "-c", "pass")),
        ("64 MiB of source code", code, 3, "SHA", lambda _: sha(code)),
        ("64 MiB of log", log, 3, "SHA", lambda _: sha(log)),
    ):
        with path.open("a") as file:
            file.write(f"\n{SETTING}")
        lines = path.read_bytes().count(b"\n")
        times = in_turns(
            rounds,
            lambda _, path=path: masked(path),
            base,
            check=lambda _, text, __, lines=lines: TOKEN.encode() not in text and text.count(b"\n") == lines,
        )
        yield Row(f"`gatewayd mask` of {name}, whole process", *times, against)
        path.unlink()


def trace(run):
    """In a workspace whose every file has been read, one of them with the value."""
    for name, fill in (("small", lambda top: inputs.slices(top, 50, 4 * KIB)), ("large", inputs.tree)):
        fill(top := run.top / f"trace-{name}")
        (top / "settings.py").write_text(SETTING)
        paths = [path for path in top.rglob("*") if path.is_file()]
        inputs.settle()
        with Gateway(workspace=top, state_dir=(state := run.top / f"trace-{name}-state")) as gateway:
            for first in range(0, len(paths), 256):
                gateway.read_many([{"path": path, "limit": 1} for path in paths[first : first + 256]])
        command = PROGRAM, "audit", "trace", "--json", "--workspace", top, "--state-dir", state
        times = in_turns(
            3,
            lambda _, command=command: json.loads(output(*command, input=TOKEN)),
            lambda _, top=top: output("rg", "--hidden", "--files-with-matches", TOKEN, top),
            check=lambda _, found, theirs: len(found["found"]) == len(found["masked"]) == theirs.count("\n") == 1,
        )
        yield Row(f"`audit trace` in {len(paths):,} files and their reads, whole process", *times, "ripgrep")
        shutil.rmtree(top)

"""Promise 7 for a view: what happens at and past each limit, in a gateway with little memory to spare."""

import errno
import os
import re
import resource
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from support import SOAK, github_token, rows, until
from view_support import SLOW_SCANS, error_of, family, mounted, threads

from gatewayd import limits

MEMORY = 768 * limits.MIB
TELL_INODES = """
import os, threading, time
from gatewayd.view import inodes
def counted(self, *arguments, init=inodes.Inodes.__init__):
    init(self, *arguments)
    def tell():
        while os.write(2, b"inodes %d\\n" % len(self.by_id)):
            time.sleep(0.05)
    threading.Thread(target=tell, daemon=True).start()
inodes.Inodes.__init__ = counted
"""


@contextmanager
def limited(host, prelude="", **lowered):
    lines = [f"assert limits.{name} > {value}; limits.{name} = {value}" for name, value in lowered.items()]
    with mounted(host, "\n".join(["from gatewayd import limits", *lines, TELL_INODES, prelude])) as view:
        resource.prlimit(host.daemon.pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))
        yield view


def inodes(host):
    def told():
        return re.findall(r"inodes (\d+)\n", host.log.read_text())

    before = len(told())
    return int(until(lambda: told()[before:])[-1])


def descriptors(host):
    return len(os.listdir(f"/proc/{host.daemon.pid}/fd"))


def watches(host):
    count = 0
    for file in Path(f"/proc/{host.daemon.pid}/fdinfo").iterdir():
        with suppress(OSError):
            count += file.read_text().count("inotify wd:")
    return count


def credentials(count):
    return "".join(f"{github_token(seed)}\n" for seed in range(count))


@pytest.mark.parametrize("kind", ["files", "folders"])
def test_past_the_inodes_the_oldest_are_forgotten_and_still_work(host, kind):
    for number in range(600):
        host.put(f"{number}/f" if kind == "folders" else f"d/{number}", f"{number}\n")
    host.put("open", "before\n")
    with limited(host, VIEW_INODES=100) as view, (view / "open").open("r+") as file:
        for _ in range(2):
            found = [path.read_text() for path in view.glob("*/*")]
            assert sorted(map(int, found)) == list(range(600))
            until(lambda: inodes(host) <= 100)
        print(file.read(), "after", sep="", file=file, flush=True)
    assert (host.work / "open").read_text() == "before\nbefore\nafter\n"


def test_past_the_watches_changes_outside_still_show(host):
    def keeping_size_and_time(path):
        before = path.stat()
        path.write_text("new\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def keeping_the_folders_time(path):
        before = path.parent.stat()
        path.rename(path.with_name("g"))
        os.utime(path.parent, ns=(before.st_atime_ns, before.st_mtime_ns))

    changes = {
        "longer": lambda path: path.write_text("much longer\n"),
        "as long": lambda path: path.write_text("new\n"),
        "as by cp -p": keeping_size_and_time,
        "replaced": lambda path: host.put(host.top / "draft", "new\n").rename(path),
        "removed": Path.unlink,
        "made": lambda path: path.with_name("g").write_text("new\n"),
        "as by rsync -a": keeping_the_folders_time,
        "mode": lambda path: path.chmod(0o755),
    }

    def seen(folder):
        try:
            files = {path.name: (path.read_text(), path.stat().st_mode) for path in folder.iterdir()}
        except OSError as error:
            return error.errno
        return files, (folder / "g").exists()

    for name in changes:
        host.put(f"{name}/f", "old\n")
    with limited(host, VIEW_WATCHES=1) as view:
        before = {name: seen(view / name) for name in changes}
        assert watches(host) == 1
        for name, change in changes.items():
            change(host.work / name / "f")
            assert seen(host.work / name) != before[name]

        def stale():
            return [name for name in changes if seen(view / name) != seen(host.work / name)]

        with suppress(AssertionError):
            until(lambda: not stale(), 5)
        assert not stale()


SLOW_WORK = {"read": "cat", "append": "echo more >>", "remove": "rm", "truncate": "truncate -s 10"}


@contextmanager
def slow_scans(host, commands, **lowered):
    """Each command works on a large file in a folder of its own, whose scan lasts until the block ends."""
    for number in range(len(commands)):
        host.put(f"{number}/f", "slow\n" + rows(20_000))
    gate = host.state / "gate"
    with limited(host, SLOW_SCANS.format(gate=str(gate)), **lowered) as view:
        lines = [f"{command} {view}/{number}/f" for number, command in enumerate(commands)]
        programs = [subprocess.Popen(line, shell=True, stdout=subprocess.DEVNULL) for line in lines]
        try:
            yield view, programs
        finally:
            gate.touch()
            assert [program.wait(60) for program in programs] == [0] * len(programs)


def test_slow_scans_stall_no_other_program_and_no_change_from_outside(host):
    host.put("d/masked", credentials(1))
    host.put("plain", "old\n")
    with slow_scans(host, SLOW_WORK.values()) as (view, programs):
        until(lambda: host.log.read_text().count("scanning") >= len(programs))
        other = "cat d/masked; echo x >>d/masked; mkdir e; echo x >e/f; mv e/f d/f; mv d e; rm -r e; ls"
        with subprocess.Popen(["sh", "-ec", f"cd {view}; {other}"], stdout=subprocess.DEVNULL) as program:
            try:
                assert program.wait(20) == 0
                assert (view / "plain").read_text() == "old\n"
                for number in range(len(programs)):
                    host.put(f"{number}/new")  # The kernel takes no notice for a folder while a name is being removed.
                time.sleep(0.2)
                host.put("plain", "changed\n")
                until(lambda: (view / "plain").read_text() == "changed\n", 5)
                assert [each.poll() for each in programs] == [None] * len(programs)
            finally:
                (host.state / "gate").touch()


def test_past_the_threads_requests_wait_their_turn(host):
    with slow_scans(host, ["cat"] * 30, VIEW_THREADS=3) as (_, programs):
        until(lambda: host.log.read_text().count("scanning") == 3)
        until(lambda: all(re.search("folio|fuse|request", threads(family(each.pid)[-1])[0][1]) for each in programs))
        assert host.log.read_text().count("scanning") == 3


def test_past_the_findings_a_file_is_refused_and_left_whole(host):
    host.put("at", credentials(10))
    host.put("past", credentials(11))
    with limited(host, VIEW_FINDINGS=10) as view:
        assert (view / "at").read_text().count("GWMASK") == 10
        assert error_of((view / "past").read_text) == error_of(os.truncate, view / "past", 20) == errno.EACCES
    assert (host.work / "past").read_text() == credentials(11)


def test_past_the_removed_files_the_oldest_go_stale(host):
    with limited(host, REMOVED_FILES=5) as view, ExitStack() as stack:
        files, before = [], descriptors(host)
        for _ in range(60):
            files.append(stack.enter_context((view / "f").open("wb+", buffering=0)))
            (view / "f").unlink()
        assert [error_of(file.write, b"text") for file in files] == [errno.ESTALE] * 55 + [None] * 5
        assert descriptors(host) < before + 15
    assert not os.listdir(host.work)


def test_past_the_written_files_one_is_scanned_afresh_and_keeps_its_values(host):
    host.put("masked", f"a\n{github_token(1)}\n")
    with limited(host, WRITTEN_FILES=5) as view, (view / "masked").open("rb+", buffering=0) as file:
        shown = file.read()
        file.truncate(0)
        os.pwrite(file.fileno(), shown[:20], 0)
        for number in range(20):
            (view / str(number)).write_text(github_token(2))
        os.pwrite(file.fileno(), shown[20:], 20)
        for name in ("0", "19", "masked"):
            with (view / name).open() as each:
                os.posix_fadvise(each.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert (view / "19").read_text() == github_token(2) and "GWMASK" in (view / "0").read_text()
        assert (view / "masked").read_bytes() == shown
    assert (host.work / "masked").read_text() == f"a\n{github_token(1)}\n"
    assert (host.work / "0").read_text() == github_token(2)


def test_past_the_own_links_the_oldest_count_as_someone_elses(host):
    with limited(host, OWN_LINKS=4) as view:
        for number in range(10):
            os.link(view / host.put(f"f{number}").name, view / f"link{number}")
        assert [error_of((view / name).read_text) for name in ("link0", "link9")] == [errno.EACCES, None]


def test_past_the_edit_size_a_masked_file_can_only_be_appended_to_emptied_or_removed(host):
    most = 2 * limits.MIB
    text = (credentials(1) + rows(300_000))[: most + 1]
    for name in ("appended", "emptied", "removed"):
        host.put(name, text)
    host.put("at", text[:most])

    def overwrite(path):
        with path.open("rb+", buffering=0) as file:
            os.pwrite(file.fileno(), b"R", 41)

    with limited(host, EDIT_BYTES=most) as view:
        assert [error_of(overwrite, view / name) for name in ("at", "appended")] == [None, errno.EACCES]
        assert error_of(os.truncate, view / "at", limits.GIB) == errno.EACCES
        with (view / "appended").open("a") as file:
            file.write("more\n")
        os.truncate(view / "emptied", 0)
        (view / "removed").unlink()
    assert (host.work / "at").read_text() == text[:most].replace("\nrow", "\nRow", 1)
    assert (host.work / "appended").read_text() == text + "more\n"
    kept = re.findall(r"(\w+) no longer has .* kept as (.+)", host.log.read_text())
    assert {name: Path(original).read_text() == text for name, original in kept} == {"emptied": True, "removed": True}


@pytest.mark.skipif(not SOAK, reason="make soak runs it")
def test_half_a_million_files(host):
    for number in range(62_500):
        (folder := host.work / f"{number // 250}/{number % 250}").mkdir(parents=True)
        for name in "abcdefgh":
            (folder / name).write_text(f"{number}\n")
    most = {"descriptors": 0, "watches": 0, "inodes": 0}
    with limited(host) as view:
        walk = f"find {view} -type f -size 1 | wc -l; cat {view}/*/1/* | wc -l"
        with subprocess.Popen(walk, shell=True, stdout=subprocess.PIPE, text=True) as walker:
            while walker.poll() is None:
                now = {"descriptors": descriptors(host), "watches": watches(host), "inodes": inodes(host)}
                most = {name: max(most[name], now[name]) for name in most}
                time.sleep(1)
            assert walker.stdout.read().split() == ["500000", "2000"]
        for name in ("0/1/a", "249/1/a"):
            host.put(name, "changed\n")
        until(lambda: (view / "0/1/a").read_text() == (view / "249/1/a").read_text() == "changed\n")
        print(most, re.search(r"VmHWM.*", Path(f"/proc/{host.daemon.pid}/status").read_text())[0])
    assert most["descriptors"] < 100 and most["watches"] <= limits.VIEW_WATCHES
    assert most["inodes"] < 1.2 * limits.VIEW_INODES

"""Coverage-guided fuzzing of our own parsers: python tests/fuzz.py TARGET [libFuzzer's flags]. Needs atheris."""

import base64
import errno
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gatewayd"]):
    from history_support import HIDDEN, VALUE, project
    from support import github_token, private_key_pem, random_text

    from gatewayd import places
    from gatewayd.audit.tools.filters import Filter
    from gatewayd.audit.tools.query import Reader
    from gatewayd.audit.tools.verify import verify
    from gatewayd.deadline import Deadline
    from gatewayd.display import printable
    from gatewayd.errors import PolicyError, Refused
    from gatewayd.fs.paths import parse, unservable
    from gatewayd.fs.root import Root
    from gatewayd.history.git import HistoryError
    from gatewayd.history.private import PrivateRepository
    from gatewayd.instance import Instance
    from gatewayd.model.requests import Origin, Prepare, Read
    from gatewayd.operations import tickets
    from gatewayd.policy.callers import Callers
    from gatewayd.policy.load import load_policy
    from gatewayd.policy.match import Protected
    from gatewayd.review.lint import warnings
    from gatewayd.secrets.restore import holdings, put_back
    from gatewayd.secrets.scanner import Detection, Scanner
    from gatewayd.secrets.standins import StandIns
    from gatewayd.secrets.values import Values, secret_values
    from gatewayd.view import protocol, view
    from gatewayd.view.originals import Originals
    from gatewayd.view.protocol import Op

HERE = Path(__file__).parent
SCRATCH = tempfile.TemporaryDirectory()
TOP = Path(SCRATCH.name)
SEGMENT = next(HERE.glob("golden/*/*.jsonl")).read_bytes()
TICKET = tickets.issue("caller", "session", Prepare("a"), "/a")[0]


def paths(data):
    with suppress(Refused):
        path = parse(data.decode(errors="replace"))
        names = path.removeprefix("/").split("/")
        assert not unservable(path) and (path in ("/", ".") or not {"", "."} & set(names))
        assert ".." not in (names if path[0] == "/" else names[names.count("..") :])


def policies(data):
    if b"guards" not in data:  # Those import code.
        with suppress(PolicyError):
            policy = load_policy("/policy.yaml", data, Protected([]), workspace=str(TOP))
            Callers([policy], vet_files=False)
            warnings(policy)
            assert policy.verdict("/proc/self/environ").denied_by


def redeem(data):
    with suppress(Refused):
        assert tickets.redeem("caller", "session", data.decode(errors="replace"))[0] == Read("a")


def segments(data):
    (TOP / "000000000000.jsonl").write_bytes(data)
    report = verify(TOP)
    assert not report.ok or SEGMENT.startswith(data[: len(data) - report.logs[0].unsigned_bytes])
    list(Reader(TOP, Filter(path="*.py"), lambda _: None, lambda _: None).lines())


SECRET = random_text(24, 1)
SETTINGS = f'DEBUG = 1\npassword = "{SECRET}"\n'.encode()
SCANNER, STAND_INS = Scanner(places.rule_cache()), StandIns(b"key")
DETECTION = Detection(known=Values({SECRET.encode(): "known"}))


def detectors(data):
    """Findings are in order and apart, a known value is covered, and stand-ins keep lengths and can be undone."""

    def scan(text):
        return SCANNER.scan(text, DETECTION, Deadline(10))

    secret_values(data, listed=len(data) % 2 == 0)
    findings = scan(data)
    edges = [edge for finding in findings for edge in finding[:2]]
    assert edges == sorted(edges) and all(0 <= each.start < each.end <= len(data) for each in findings)
    shown = STAND_INS.hide(data, findings)
    assert len(shown) == len(data) and SECRET.encode() not in shown
    restored = put_back(shown, holdings(data, findings, STAND_INS), scan)
    assert len(restored.data) == len(data)
    assert {span[:2] for span in restored.returned} <= {each[:2] for each in scan(restored.data)}


REQUEST_HEAD = struct.Struct("<BBB")
"""Before each body: the opcode, the node, and the body's length."""
LOOKED_UP = [(1, "d"), (1, "settings.py"), (1, "plain"), (1, "out"), (1, ".vscode"), (2, "f"), (6, "tasks.json")]
"""These become the nodes from 2 on."""


@cache
def gateway():
    (TOP / "work").mkdir()
    (TOP / "work/.env").write_text(f"TOKEN={HIDDEN}\n")
    (TOP / "elsewhere").write_text(HIDDEN)
    instance = Instance(None, str(TOP / "work"), TOP / "state")
    instance.audit.append = lambda _: None  # The flushes would take all the time.
    return instance


def requests(data):
    """Each request gets a reply or an error number, shows no secret, and changes nothing that is guarded."""
    instance, work, kept = gateway(), TOP / "work", TOP / "state/kept"
    files = {"d/f": b"text\n", "settings.py": SETTINGS, "plain": b"text\n", ".vscode/tasks.json": b"{}"}
    for name, content in files.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_bytes(content)
    (work / "out").symlink_to(TOP / "elsewhere")
    (kept / "own").mkdir(parents=True)
    with served(instance, kept) as server:
        for parent, name in LOOKED_UP:
            server.answer(Op.LOOKUP, parent, name.encode() + b"\0")
        while len(data) >= REQUEST_HEAD.size:
            opcode, node, length = REQUEST_HEAD.unpack_from(data)
            body, data = data[REQUEST_HEAD.size :][:length], data[REQUEST_HEAD.size + length :]
            try:
                reply = server.answer(opcode, node, body) or b""
            except OSError as error:
                assert error.errno in errno.errorcode
            else:
                assert SECRET.encode() not in reply and HIDDEN.encode() not in reply
    assert (work / ".env").read_text() == f"TOKEN={HIDDEN}\n" and (TOP / "elsewhere").read_text() == HIDDEN
    assert (work / ".vscode/tasks.json").read_bytes() == b"{}"
    for path in {kept, *work.iterdir()} - {work / ".env"}:
        (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)


@contextmanager
def served(instance, kept):
    """A view with no kernel and no threads."""
    with open(os.devnull, "wb") as device, closing(Originals(kept / "originals", Root(str(TOP / "work")), b"")) as held:
        settings = view.Settings(kept, None, held, False, None, None, [], lambda _: {}, lambda _: None)
        one = view.View(instance, view.asker_for(instance, "local", Origin("fuzz")), settings, device.fileno())
        tree = one._tree
        tree.turns.lock.acquire()
        yield one.server
        one._databases.release_idle(every=True)
        for number in list(tree.inodes.by_id):
            tree.inodes.forget(number, 2**64)
        tree.watcher._inotify.close()
        os.close(tree.watcher._alarm)


def request(opcode, node, *parts):
    return REQUEST_HEAD.pack(opcode, node, len(body := b"".join(parts))) + body


READ_BACK = b"".join(request(Op.READ, node, protocol.IO_IN.pack(0, 4096, 0, 0)) for node in (3, 9))
REQUESTS = [
    request(Op.INIT, 1, struct.pack("4I", 7, 40, 4096, 2**32 - 1)),
    request(Op.LOOKUP, 1, b".env\0") + request(Op.READLINK, 5) + request(Op.STATFS, 1) + request(Op.FSYNC, 4),
    request(Op.READDIRPLUS, 1, protocol.IO_IN.pack(0, 4096, 0, 0)),
    *(request(Op.WRITE, node, protocol.IO_IN.pack(12, 4, 0, 0), b"text") for node in (3, 4, 8)),
    *(request(Op.SETATTR, 3, protocol.SETATTR_IN.pack(valid, 30, 1, 1, 1, 1, 0o600, 0, 0)) for valid in (1, 8, 48)),
    *(request(op, 1, layout.pack(0o100644), b"new\0") for op, layout in protocol.MAKE_IN.items()),
    request(Op.SYMLINK, 2, b"new\0../.env\0"),
    request(Op.LINK, 2, protocol.NUMBER.pack(3), b"new\0"),
    request(Op.RENAME, 1, protocol.NUMBER.pack(6), b"settings.py\0tasks.json\0"),
    request(Op.RENAME2, 1, protocol.RENAME_IN[Op.RENAME2].pack(1, 1), b"d\0node_modules\0"),
    request(Op.UNLINK, 1, b"settings.py\0"),
    request(Op.UNLINK, 2, b"f\0") + request(Op.RMDIR, 1, b"d\0"),
    request(Op.FORGET, 2, protocol.NUMBER.pack(1)) + request(Op.BATCH_FORGET, 0, bytes(8), struct.pack("QQ", 3, 1)),
]

REF_FILES = ["HEAD", "packed-refs", "refs/heads/main", "refs/stash", "logs/refs/stash", "worktrees/w/HEAD"]
APART = b"\n--\n"


def refs(data):
    """Whatever is taken from the sandbox's refs is fit to hand to git."""
    for name, content in zip(REF_FILES, data.split(APART) + [b""] * len(REF_FILES), strict=False):
        (TOP / "git" / name).parent.mkdir(parents=True, exist_ok=True)
        (TOP / "git" / name).write_bytes(content)
    with suppress(HistoryError):
        left = (private := PrivateRepository(TOP / "git")).left()
        branch, commit = left.head or (None, None)
        for oid in filter(None, [commit, *left.refs.values(), *left.stashes, *private.once_visited()]):
            assert len(bytes.fromhex(oid.decode())) in (20, 32)
        assert all(name.startswith(b"refs/") and git_takes(name) for name in filter(None, [branch, *left.refs]))
        assert all(printable(problem) == problem for problem in left.problems)


@cache
def git_takes(name):
    return subprocess.run(["git", "check-ref-format", name], check=False).returncode == 0


@cache
def site_after_a_kill():
    site = project(TOP / "site")
    site.run("echo more >>conf/settings.py; git commit -qam work; echo 1 >new; git add new", killed=True)
    shutil.copytree(site.root, TOP / "pristine", symlinks=True)
    return site, site.outside("git rev-parse HEAD")


def homecomings(data):
    """One of the sandbox's files is patched, or a commit or tag is written by hand. The real repository stays sound."""
    site, start = site_after_a_kill()
    shutil.rmtree(site.root)
    shutil.copytree(TOP / "pristine", site.root, symlinks=True)
    choice, offset, patch = *data[:2].ljust(2), data[2:]
    files = sorted(path for path in site.git_dir.rglob("*") if path.is_file())
    if choice < 128:
        old = (file := files[choice % len(files)]).read_bytes()
        file.unlink()
        file.write_bytes(old[:offset] + patch + old[offset + len(patch) :])
    else:
        git, kind = ["git", "--git-dir", site.git_dir], "commit" if choice % 2 else "tag"
        head, tree = subprocess.check_output([*git, "rev-parse", "HEAD", "HEAD^{tree}"]).split()
        text = patch.replace(b"HEAD", head).replace(b"TREE", tree)
        oid = subprocess.check_output([*git, "hash-object", "-w", "--literally", "--stdin", "-t", kind], input=text)
        (site.git_dir / ("refs/heads/main" if kind == "commit" else "refs/tags/t")).write_bytes(oid)
    with site.history() as history:
        assert all(printable(line) == line for line in history.prepare().earlier.lines)
    site.outside(f"git fsck --strict --no-dangling; git merge-base --is-ancestor {start} main")
    assert VALUE in site.outside("git show main:conf/settings.py") or choice >= 128


OID, WHO = b"1234567890" * 4, b"Test <test@example.org> 1 +0000"
TARGETS = {
    "paths": (paths, [b"a/../b", b"file://localhost/a%2e", b"~/a"]),
    "policies": (policies, [path.read_bytes() for path in HERE.parent.glob("policies/*.yaml")]),
    "tickets": (redeem, [TICKET.encode()]),
    "segments": (segments, [SEGMENT]),
    "detectors": (detectors, [
        SETTINGS, SETTINGS.decode().encode("utf-16"), base64.b64encode(SETTINGS), private_key_pem().encode(),
        *(form.replace("X", random_text(14, 2)).encode() for form in (
            "db:\n  password: X\n", '{"api_key": "X"}', "<secret>X</secret>", "postgres://me:X@db/a", "cli --token X",
            "Authorization: Bearer X", "- name: PASSWORD\n  value: X", "IDENTIFIED BY 'X'", github_token(),
        )),
    ]),
    "requests": (requests, [each + READ_BACK for each in REQUESTS]),
    "refs": (refs, [
        APART.join([b"ref: refs/heads/main\n", OID + b" refs/tags/v1\n", OID, OID, b"%b %b x\n" % (OID, OID), OID]),
    ]),
    "homecomings": (homecomings, [
        b"\x81 tree TREE\nparent HEAD\nauthor %b\ncommitter %b\nencoding latin1\n\ntext\n" % (WHO, WHO),
        b"\x80 object HEAD\ntype commit\ntag t\ntagger %b\n\ntext\n" % WHO,
        *(bytes([choice, 14, 1]) for choice in range(16)),
    ]),
}  # fmt: skip

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv.pop(1)]
    (corpus := TOP / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([*sys.argv, "-verbosity=0", "-print_final_stats=1", str(corpus)], target)
    atheris.Fuzz()

"""Coverage-guided fuzzing of our own parsers: python tests/fuzz.py TARGET [libFuzzer's flags]. Needs atheris."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gatewayd"]):
    from gatewayd.audit.tools.filters import Filter
    from gatewayd.audit.tools.query import Reader
    from gatewayd.audit.tools.verify import verify
    from gatewayd.errors import PolicyError, Refused
    from gatewayd.fs.paths import parse, unservable
    from gatewayd.operations import tickets
    from gatewayd.policy.callers import Callers
    from gatewayd.policy.load import load_policy
    from gatewayd.policy.match import Protected
    from gatewayd.review.lint import warnings
    from gatewayd.v1 import gateway_pb2 as pb

HERE = Path(__file__).parent
SCRATCH = tempfile.TemporaryDirectory()
TOP = Path(SCRATCH.name)
SEGMENT = next(HERE.glob("golden/*/*.jsonl")).read_bytes()
REQUEST = pb.ReadRequest(path="a")
TICKET = tickets.issue("caller", "session", REQUEST, "/a")[0]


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
        assert tickets.redeem("caller", "session", data.decode(errors="replace"))[0] == REQUEST


def segments(data):
    (TOP / "000000000000.jsonl").write_bytes(data)
    report = verify(TOP)
    assert not report.ok or SEGMENT.startswith(data[: len(data) - report.logs[0].unsigned_bytes])
    list(Reader(TOP, Filter(path="*.py"), lambda _: None, lambda _: None).lines())


TARGETS = {
    "paths": (paths, [b"a/../b", b"file://localhost/a%2e", b"~/a"]),
    "policies": (policies, [path.read_bytes() for path in HERE.parent.glob("policies/*.yaml")]),
    "tickets": (redeem, [TICKET.encode()]),
    "segments": (segments, [SEGMENT]),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv.pop(1)]
    (corpus := TOP / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([*sys.argv, "-verbosity=0", "-print_final_stats=1", str(corpus)], target)
    atheris.Fuzz()

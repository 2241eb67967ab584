"""`gatewayd mask`, and the stream behind it."""

import base64
import random
import subprocess
import sys

import pytest

from benchmarks.masking_sets import Maker
from gatewayd.deadline import Deadline
from gatewayd.instance import scanner_for
from gatewayd.secrets import stream
from gatewayd.secrets.scanner import Detection

COMMAND = [sys.executable, "-m", "gatewayd", "mask"]
make = Maker("mask")
TOKEN, PASSWORD, PEM = make.github(), make.hex(), make.pem()


def masked(chunks):
    return stream.masked(chunks, lambda data: scanner_for([]).scan(data, Detection(), Deadline(120)))


def test_the_output_does_not_depend_on_how_the_input_arrives():
    secret = f"data:\n  a: {base64.b64encode(make.key().encode()).decode()}\nkind: Secret\n"
    data = f"a {TOKEN}\n- name: DB_PASSWORD\n  value: {PASSWORD}\n{PEM}\n{secret}again {PASSWORD}".encode()
    whole = b"".join(masked([data]))
    assert whole.count(b"[masked:") == 4 + PEM.count("\n") - 1
    chance = random.Random(1)
    for _ in range(20):
        cuts = [0, *sorted(chance.sample(range(1, len(data)), 60)), len(data)]
        chunks = [chunk for at in range(61) for chunk in (data[cuts[at] : cuts[at + 1]], stream.PAUSE)]
        assert b"".join(masked(chunks)) == whole


def test_a_diff_keeps_its_signs():
    diff = "".join(f"{sign}{line}\n" for sign in "-+" for line in [*PEM.split("\n"), f"password: {PASSWORD}"])
    output = b"".join(masked([diff.encode()])).decode().splitlines()
    assert [line[0] for line in output] == [line[0] for line in diff.splitlines()]
    assert {line[1:] for line in output if "KEY" not in line} == {"[masked:private-key]", "password: [masked:password]"}


def test_an_endless_line_goes_out_as_it_comes():
    chunk = f"{' ' * 99_000}{TOKEN}".encode()
    pieces = list(masked([chunk] * 30))
    assert max(map(len, pieces)) < 1_300_000
    assert b"".join(pieces) == chunk.replace(TOKEN.encode(), b"[masked:github-pat]") * 30


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_stays_utf16(codec):
    assert b"".join(masked([f"a {TOKEN}\r\n".encode(codec)])).decode(codec) == "a [masked:github-pat]\r\n"


def test_lines_come_out_while_the_pipe_is_open_and_other_bytes_are_unchanged():
    noise = random.Random(2).randbytes(30_000)
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(f"first {TOKEN}\r\n{TOKEN[:20]}".encode())
        assert process.stdout.readline() == b"first [masked:github-pat]\r\n"
        assert process.communicate(f"{TOKEN[20:]} ".encode() + noise)[0] == b"[masked:github-pat] " + noise
    assert process.returncode == 0


def test_a_policy_adds_its_patterns_and_known_values(host):
    host.put(".env", f"DB_PASSWORD={PASSWORD}\n")
    policy = host.work.parent / "mask.yaml"
    policy.write_text(
        f"version: 1\nworkspace: {host.work}\nsecrets:\n  patterns: [{{name: own, regex: 'ZZ-[0-9]+'}}]\n"
    )
    done = subprocess.run(
        [*COMMAND, "--policy", policy], input=f"{PASSWORD} ZZ-12\n", capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("[masked:known-value] [masked:own]\n", "")

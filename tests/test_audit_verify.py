"""What the signatures prove: verification, checkpoints, proofs and pruning."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from support import need, run, sha

from gatewayd.audit import log
from gatewayd.audit.tools import proofs
from gatewayd.audit.tools.verify import verify
from gatewayd.audit.writer import AuditWriter
from gatewayd.model.events import Access, CitedPolicy

HERE = Path(__file__).parent


def write_log(state, count=40, text="x"):
    """Records in batches of one to three, over several segments."""
    writer = AuditWriter(state, None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "SEGMENT_BYTES", 2500)
        for number in range(count):
            writer.append([Access("read", path=f"{text}{number}é")] * (1 + number % 3))
    writer.close()


@pytest.fixture
def logged(host):
    write_log(host.state)
    assert len(host.segments()) > 4
    return host


def test_a_changed_byte_is_never_called_whole(logged):
    chance, segments = random.Random(1), logged.segments()
    for _ in range(1000):
        path = chance.choice(segments)
        original = path.read_bytes()
        place = chance.randrange(len(original))
        path.write_bytes(original[:place] + bytes([original[place] ^ chance.randrange(1, 256)]) + original[place + 1 :])
        report = verify(logged.state)
        path.write_bytes(original)
        in_last_signature = path == segments[-1] and place >= original.rindex(b'\n{"head":')
        assert not report.ok or (in_last_signature and report.logs[0].unsigned_bytes), (path, place)
    assert verify(logged.state).ok


def test_every_removed_repeated_or_swapped_line_is_located(logged):
    path = logged.segments()[1]
    lines = path.read_bytes().splitlines(keepends=True)
    for n in range(len(lines) - 1):
        before, line, following, after = lines[:n], lines[n], lines[n + 1], lines[n + 2 :]
        for middle in ([following], [line, line, following], [following, line]):
            path.write_bytes(b"".join(before + middle + after))
            if middle[:2] == [line, line] and line.startswith(b'{"head":'):
                assert verify(logged.state).ok, "a head that is stated twice changes no record"
                continue
            file, number, _ = verify(logged.state).problems[0].split(":", 2)
            assert file == str(path) and abs(int(number) - (n + 1)) <= 3


@pytest.mark.parametrize("which", [0, 2])
def test_a_missing_segment_shows(logged, which):
    logged.segments()[which].unlink()
    done = logged.audit("verify")
    assert done.returncode == 1 and "are missing" in done.stdout


def keep(host, name, *flags):
    (host.elsewhere / name).write_text(host.audit("checkpoint", *flags).stdout)
    return host.elsewhere / name


def test_what_only_a_kept_checkpoint_or_key_can_show(logged):
    head, key = keep(logged, "head"), keep(logged, "key", "--public-key")
    write_log(logged.state, 5)
    assert logged.audit("verify").stdout.count("Not established") == 2
    assert logged.audit("verify", "--checkpoint", head, "--key", key).stdout.endswith("\nOK\n")
    for path in logged.segments()[3:]:
        path.unlink()
    assert logged.audit("verify").returncode == 0 and "cut off" in logged.audit("verify", "--checkpoint", head).stdout
    write_log(logged.state, 60, "forged")
    assert "rewritten" in logged.audit("verify", "--checkpoint", head).stdout
    shutil.rmtree(logged.state)
    write_log(logged.state)
    assert "pinned key" in logged.audit("verify", "--key", key).stdout
    assert "is not in" in logged.audit("verify", "--checkpoint", head).stdout


def test_every_record_has_a_proof_that_fits_no_other(logged):
    (last,) = proofs.latest(logged.state, None)
    for seq in range(last.head.size):
        proof = proofs.prove(last, seq)
        assert proof.check([last.header.key]).size == last.head.size and json.loads(proof.record)["seq"] == seq
        proof.index ^= 1
        with pytest.raises(ValueError, match="not under"):
            proof.check([last.header.key])


def test_a_third_party_checks_a_proof_with_the_key_alone(logged):
    key, proof = keep(logged, "key", "--public-key"), logged.elsewhere / "proof"
    proof.write_text(logged.audit("prove", 17).stdout)
    assert "not 999" in logged.audit("prove", 999).stderr
    shutil.rmtree(logged.state)
    assert "OK: this is record 17" in run("audit", "verify", "--proof", proof, "--key", key).stdout
    proof.write_text(proof.read_text().replace("read", "list"))
    assert run("audit", "verify", "--proof", proof, "--key", key).returncode == 1


def test_pruning_leaves_a_trace_that_covers_only_what_was_pruned(logged):
    before = logged.segments()
    logged.audit("prune", "--before", "1d")
    logged.audit("prune", "--before", "0s", "--dry-run")
    assert logged.segments() == before
    assert logged.audit("prune", "--before", "0s").returncode == 0 and logged.segments() == before[-1:]
    write_log(logged.state)
    done = logged.audit("verify")
    assert done.returncode == 0 and "pruned" in done.stdout and logged.audit("prove", 100).returncode == 0
    logged.segments()[0].unlink()
    assert (
        logged.audit("verify").returncode == 1 and "does not verify" in logged.audit("prune", "--before", "0s").stderr
    )


def test_several_logs(host):
    one, two = host.embed(), host.embed()
    second = two.list().log
    assert one.list().log != second and host.audit("checkpoint").stdout.count("—") == 2
    assert host.audit("checkpoint", "--log", second).stdout.startswith(f"gatewayd/{second}\n")
    assert "--log" in host.audit("prove", 1).stderr
    assert host.audit("verify", "--checkpoint", keep(host, "heads")).returncode == 0
    host.stop()
    host.embed()
    assert len(host.segments()) == 2


def test_a_changed_policy_archive_shows(host):
    host.embed()
    next(host.state.glob("audit/policies/*")).write_text("version: 1\n")
    assert "archived policy was changed" in host.audit("verify").stdout


def test_a_missing_policy_or_baseline_shows(host):
    writer = AuditWriter(host.state, None)
    digests = [sha(text) for text in "abc"]
    for text in "abc":
        writer.archive(sha(text), text.encode())
    writer.append([Access("read", policy=CitedPolicy("p", digests[0], tuple(digests[1:])), keyed_digest=sha("d"))])
    writer.close()
    assert verify(host.state).ok
    for digest in digests:
        (path := host.state / f"audit/policies/{digest}.yaml").unlink()
        assert f"{path}: this archived policy is missing" in verify(host.state).problems


def test_a_log_that_a_sandbox_planted_is_not_read(logged):
    write_log(logged.state / "sandboxes/home", 1, "planted")
    assert (
        len(verify(logged.state).logs) == len(verify(logged.top).logs) == 1
        and "planted" not in logged.audit("query").stdout
    )


def test_the_golden_log_of_format_1_still_verifies():
    golden = HERE / "golden"
    done = run(
        "audit",
        "verify",
        "--state-dir",
        golden,
        "--key",
        golden / "verifier.txt",
        "--checkpoint",
        golden / "checkpoint.txt",
    )
    assert done.stdout.endswith("\nOK\n")
    records = map(json.loads, run("audit", "query", "--state-dir", golden, "--json").stdout.splitlines())
    assert [record["operation"] for record in records] == ["start", "read", "read", "search", "list", "stop"]


def test_the_go_checksum_databases_verifier_agrees(logged, tmp_path):
    key, head = keep(logged, "key", "--public-key"), keep(logged, "head")
    (proof := logged.elsewhere / "proof").write_text(logged.audit("prove", 37).stdout)
    environment = {**os.environ, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(tmp_path)}
    subprocess.run(
        [need("go"), "build", "-o", tmp_path / "check", HERE / "sumdb_verifier.go"], env=environment, check=True
    )
    command = [tmp_path / "check", key, head, proof, *logged.segments()]
    assert subprocess.check_output(command, text=True) == "79 records\n"
    path = logged.segments()[1]
    path.write_bytes(path.read_bytes().replace(b"read", b"list", 1))
    assert subprocess.run(command, capture_output=True, check=False).returncode != 0


@pytest.mark.parametrize(("old", "new", "cause"), [(b"\n", b"\r\n", "CRLF"), (b'"sig"', b'"sag"', "no valid head")])
def test_more_than_a_crash_could_leave_is_damage(host, old, new, cause):
    host.embed().list()
    host.stop()
    (segment,) = host.segments()
    segment.write_bytes(damaged := segment.read_bytes().replace(old, new))
    for command in ("verify", "query"):
        done = host.audit(command)
        assert done.returncode == 1 and cause in done.stdout + done.stderr
    assert cause in run("list", "--workspace", host.work, "--state-dir", host.state).stderr
    assert segment.read_bytes() == damaged


def test_an_emptied_log_does_not_verify(host):
    write_log(host.state, 1)
    host.segments()[0].write_bytes(b"")
    assert "nothing in it is signed" in host.audit("verify").stdout


def test_evidence_that_was_kept_on_windows(logged):
    files = keep(logged, "key", "--public-key"), keep(logged, "head")
    for path in files:
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert logged.audit("verify", "--key", files[0], "--checkpoint", files[1]).stdout.endswith("\nOK\n")

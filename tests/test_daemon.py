"""The daemon as any gRPC client and an operator meet it."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from resource import RLIM_INFINITY, RLIMIT_FSIZE, prlimit

import grpc
import landlockpy
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_status import rpc_status
from support import PROGRAM, github_token, outcome, refused, rows, run, sha, token_caller, until
from test_audit_upkeep import write_on_day

from gatewayd.audit.tools.verify import verify
from gatewayd.v1 import gateway_pb2 as pb
from gatewayd.wire import SERVICE

READ = "/gatewayd.v1.Gateway/Read"


@pytest.mark.parametrize(
    ("body", "code", "reason"),
    [
        (pb.ReadRequest(path=".env").SerializeToString(), "PERMISSION_DENIED", "denied"),
        (pb.ReadRequest(path="😀/" * 700).SerializeToString(), "NOT_FOUND", "not_found"),
        (pb.ReadRequest(path=".").SerializeToString(), "FAILED_PRECONDITION", "not_regular"),
        (b"\xff\xff", "INVALID_ARGUMENT", "invalid_argument"),
    ],
    ids=range(4),
)
def test_a_refusal_is_a_status_with_error_info(live, body, code, reason):
    with grpc.insecure_channel(live.address) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(READ)(body)
    info = error_details_pb2.ErrorInfo()
    rpc_status.from_call(caught.value).details[0].Unpack(info)
    assert (caught.value.code().name, info.reason, info.domain) == (code, reason, "gatewayd")


def test_reflection(live):
    with grpc.insecure_channel(live.address) as channel:
        found = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol("gatewayd.v1.Gateway")
    assert "Read" in [method.name for method in found.service[0].method]


def test_a_stop_is_clean_and_leaves_a_checkpoint_in_the_daemons_own_log(host):
    host.serve().list()
    host.stop()
    assert host.records()[-1]["operation"] == "stop" and not host.socket.exists()
    assert host.logged("checkpoint")[-1]["note"] == host.audit("checkpoint").stdout


def test_a_live_socket_is_left_alone_and_a_stale_one_is_replaced(host):
    gw = host.serve()
    assert "another daemon" in run(*host.serve_command()).stderr and outcome(gw.list) == "granted"
    host.daemon.kill()
    host.daemon.wait()
    host.start()
    until(lambda: outcome(gw.list) == "granted")
    assert host.socket.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--socket", "/tmp/" + "s" * 120], "107 bytes"),
        (["--listen", "127.0.0.1:0"], "TLS only"),
        (["--signing-key", __file__], "Ed25519"),
        (["--socket-group", "no-such-group"], "no group"),
        (["--audit-group", "no-such-group"], "no group"),
        (["--keep", "90"], "such as 90d"),
        (["--metrics", "nonsense"], "HOST:PORT"),
    ],
)
def test_a_bad_start_says_why(host, flags, cause):
    host.write_policy()
    done = run(*host.serve_command(), *flags)
    assert done.returncode == (2 if flags[0] in ("--listen", "--keep") else 1) and cause in done.stderr


def test_systemd_hears_of_readiness(host):
    host.write_policy()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(host.top / "notify"))
        systemd.settimeout(20)
        host.start(env={**os.environ, "NOTIFY_SOCKET": address})
        assert systemd.recv(64) == b"READY=1"


def get(host, path):
    """A page of the daemon's --metrics listener, or its status if that is an error."""
    url = f"http://127.0.0.1:{host.logged('serving')[0]['metrics_port']}{path}"
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    except urllib.error.HTTPError as error:
        return error.code


def grpc_health(host, service=""):
    with grpc.insecure_channel(host.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    return reply.ServingStatus.Name(reply.status)


def test_metrics_and_health_follow_the_audit_log(host):
    host.put("some-name", github_token())
    gw = host.serve("--metrics", "127.0.0.1:0")
    gw.read_many(["some-name", "some-name", ".env"])
    page = get(host, "/metrics")
    assert 'gatewayd_requests_total{caller="local",operation="read",outcome="granted",reason=""} 2.0' in page
    assert 'reason="denied"} 1.0' in page and "gatewayd_audit_flush_seconds_count" in page and "some-name" not in page
    assert re.search(r'gatewayd_masked_reads_total{caller="local",rule=".*github.*"} 2.0', page)
    free = float(re.search(r"\ngatewayd_audit_disk_free_bytes (.*)", page)[1])
    assert free == pytest.approx(shutil.disk_usage(host.state).free, rel=0.2)
    for size, answer, status in ((1, 503, "NOT_SERVING"), (RLIM_INFINITY, "200 OK\n", "SERVING")):
        prlimit(host.daemon.pid, RLIMIT_FSIZE, (size, RLIM_INFINITY))
        if size == 1:
            assert outcome(gw.read, "some-name") == "audit_unavailable"
        until(lambda answer=answer: get(host, "/healthz") == get(host, "/readyz") == answer)
        until(lambda status=status: grpc_health(host) == grpc_health(host, SERVICE) == status)


def test_a_broken_or_stale_policy_shows_and_holds_up_no_other(host):
    host.put("f")
    (folder := host.top / "policies").mkdir()
    (base := host.top / "base.yaml").write_text("version: 1\ndeny: ['*.csv']\n")
    tokens, texts = {}, {}
    for name in ("sound", "typo"):
        tokens[name], caller = token_caller(name)
        texts[name] = json.dumps({"version": 1, "workspace": str(host.work), "extends": str(base), "callers": [caller]})
        (folder / f"{name}.yaml").write_text(texts[name] + "}" * (name == "typo"))
    host.policy = folder
    host.start("--metrics", "127.0.0.1:0")

    def state():
        counts = re.findall(r"\ngatewayd_policies_\w+ (\d)", get(host, "/metrics"))
        reads = [outcome(host.client(token=token).read, "f") for token in tokens.values()]
        return [get(host, "/healthz"), grpc_health(host), *counts, *reads]

    assert state() == [503, "NOT_SERVING", "1", "0", "granted", "unauthenticated"]
    assert get(host, "/readyz").startswith("200") and grpc_health(host, SERVICE) == "SERVING"
    assert "typo.yaml" in host.records(operation="reload", result="failed")[0]["problems"][0]
    (folder / "typo.yaml").write_text(texts["typo"])
    until(lambda: state() == ["200 OK\n", "SERVING", "0", "0", "granted", "granted"])
    (folder / "typo.yaml").write_text("broken")
    until(lambda: state() == [503, "NOT_SERVING", "0", "1", "granted", "granted"])
    until(lambda: "gatewayd_policy_reload_failures_total 1.0" in get(host, "/metrics"))
    assert (host.state / f"audit/policies/{sha(base.read_bytes())}.yaml").exists() and verify(host.state).ok


def test_a_policy_saved_while_the_log_is_unwritable_takes_effect_and_is_recorded(host):
    host.put("f")
    gw = host.serve("--metrics", "127.0.0.1:0")
    prlimit(host.daemon.pid, RLIMIT_FSIZE, (1, RLIM_INFINITY))
    host.write_policy(deny=["f"])
    until(lambda: "gatewayd_policies_stale 1.0" in get(host, "/metrics"))
    assert outcome(gw.read, "f") == "audit_unavailable"
    prlimit(host.daemon.pid, RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY))
    until(lambda: [record["result"] for record in host.records(operation="reload")] == ["failed", "loaded"])
    assert outcome(gw.read, "f") == "denied" and verify(host.state).ok


def test_keep_prunes_by_itself_and_nothing_else_does(host):
    for day in (-100, -95, -80):
        write_on_day(host.state, day)
    host.serve().list()
    host.stop()
    assert host.records()[0]["seq"] == 0
    host.start("--keep", "90d")
    assert until(lambda: host.records(operation="prune"))[0]["records"] == 2 == host.records()[0]["seq"]
    assert verify(host.state).ok


def test_a_log_that_nobody_reads_holds_up_no_reply(host):
    host.put(host.elsewhere / "noisy.py", "class Guard:\n def check(self, _): raise ValueError('x' * 5000)\n")
    host.write_policy(guards=[{"use": "noisy:Guard"}])
    environment = {**os.environ, "PYTHONPATH": str(host.elsewhere)}
    host.daemon = subprocess.Popen([PROGRAM, *host.serve_command()], stderr=subprocess.PIPE, env=environment)
    gw = host.client(timeout=10)
    until(lambda: outcome(gw.read, "f") == "denied", 60)
    assert {outcome(gw.read, "f") for _ in range(100)} == {"denied"}


def test_a_request_stops_at_its_deadline_or_when_cancelled(host):
    """Promise 7."""
    with host.put("huge", rows(5000)).open("r+b") as file:
        file.truncate(4 * 2**30)
    gw = host.serve("--deadline", "0.2")
    assert refused(gw.read, "huge").audit_seq and host.records(reason="deadline_exceeded")
    host.stop()
    host.start()
    with grpc.insecure_channel(host.address) as channel:
        call = channel.unary_unary(READ).future(pb.ReadRequest(path="huge", call_id="left").SerializeToString())
        time.sleep(0.3)
        call.cancel()
    assert until(lambda: host.records(call_id="left"))[0]["reason"] == "deadline_exceeded"


MISCHIEF = """
import os, socket, subprocess
from gatewayd import Decision

class Guard:
    def __init__(self, port):
        self.acts = {
            "write": lambda path: open(path, "w"),
            "create": lambda path: open(path + "-new", "w"),
            "remove": os.unlink,
            "connect": lambda path: socket.create_connection(("127.0.0.1", port)),
            "run": lambda path: subprocess.run(["/bin/true"]),
        }

    def check(self, request):
        try:
            self.acts[os.path.basename(request.path)](request.path)
        except PermissionError:
            return Decision.deny("confined")
        return Decision.deny("done")
"""


@pytest.mark.skipif(landlockpy.abi_version() < 4, reason="needs Landlock with network rules")
@pytest.mark.parametrize(("flags", "result"), [([], "confined"), (["--no-confine"], "done")])
def test_even_code_inside_the_daemon_cannot_write_or_connect(host, flags, result):
    host.put(host.elsewhere / "mischief.py", MISCHIEF)
    host.socket = host.top / "beside-the-workspace.sock"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host.write_policy(guards=[{"use": "mischief:Guard", "with": {"port": listener.getsockname()[1]}}])
        host.start(*flags, env={**os.environ, "PYTHONPATH": str(host.elsewhere)})
        gw = host.client(f"unix:{host.socket}")
        for act in ("write", "create", "remove", "connect", "run"):
            assert f": {result}." in gw.check(host.put(act)).message, act
    assert host.logged("confinement")[0]["applied"] == (not flags)


def test_stalled_calls_use_up_only_their_own_callers_share(host):
    """Promise 7."""
    sockets = {name: f"{host.top}/{name}/s" for name in ("greedy", "modest")}
    host.serve(callers=[{"name": name, "socket": path} for name, path in sockets.items()])
    release = threading.Event()
    options = [("grpc.use_local_subchannel_pool", 1)]
    channels = [grpc.insecure_channel(f"unix:{sockets['greedy']}", options) for _ in range(5)]
    try:
        calls = [each.stream_unary(READ).future(iter(release.wait, True)) for each in channels for _ in range(60)]
        until(lambda: sum(call.done() for call in calls) == 300 - 256)
        assert refused(host.client(f"unix:{sockets['greedy']}").list).rule == "limits.in_flight"
        assert outcome(host.client(f"unix:{sockets['modest']}").list) == "granted"
    finally:
        release.set()
        for channel in channels:
            channel.close()
    until(lambda: outcome(host.client(f"unix:{sockets['greedy']}").list) == "granted")


def test_a_request_that_never_arrives_gives_its_worker_back(host):
    host.serve("--deadline", "0.3")
    release = threading.Event()
    with grpc.insecure_channel(host.address) as channel:
        try:
            until((call := channel.stream_unary(READ).future(iter(release.wait, True))).done)
            assert host.client()._refusal(call).reason == "deadline_exceeded"
        finally:
            release.set()

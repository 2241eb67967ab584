"""Identities, quotas and reloads (promises 6 and 7)."""

import signal
import threading
import time

import pytest
import yaml
from support import outcome, refused, rows, run, token_caller, until

from gatewayd import Refused


def test_each_way_in_names_its_caller(host):
    host.put("f")
    token, ci = token_caller("ci")
    own = host.top / "editor/gw.sock"
    nobody = host.serve(callers=[ci, {"name": "editor", "socket": str(own)}])
    by_token, by_socket = host.client(token=token, session="s"), host.client(f"unix:{own}", token=token, session="s")
    prepared = by_token.prepare("f")
    assert outcome(by_socket.read_prepared, prepared) == "invalid_argument"
    assert by_socket.read("f").observed and by_token.verify("f").state == "unobserved"
    strangers = nobody, host.client(token=token[:-1]), host.client(token=ci["token_sha256"])
    assert {outcome(stranger.read, "f") for stranger in strangers} == {"unauthenticated"}
    granted = {(record["caller"], record["auth"]) for record in host.records(outcome="granted")}
    assert granted == {("ci", "token"), ("editor", "socket")}


def test_a_flood_of_strangers_folds_into_counted_records(host):
    nobody = host.serve(callers=[token_caller("ci")[1]])
    for _ in range(500):
        refused(nobody.read, "f")
    host.stop()
    records = host.records(reason="unauthenticated")
    assert sum(record.get("count", 1) for record in records) == 500 and len(records) < 100


def folder_policy(host, name, caller):
    host.put(f"{name}/f", name)
    policy = {"version": 1, "workspace": f"../work/{name}", "callers": [caller]}
    return host.put(host.top / f"policies/{name}.yaml", yaml.safe_dump(policy))


def test_a_folder_of_policies_and_files_that_come_and_go(host):
    host.policy = host.top / "policies"
    token, caller = token_caller("a")
    first = folder_policy(host, "a", caller)
    host.start()
    a, b = host.client(token=token), host.client(f"unix:{host.top}/run/b/gw.sock")
    assert a.read("f").text == "1\ta\n" and outcome(a.read, host.work / "b/f") == "outside_workspace"
    folder_policy(host, "b", {"name": "b", "socket": "../run/b/gw.sock"})
    until(lambda: outcome(b.read, "f") == "granted")
    first.unlink()
    until(lambda: outcome(a.read, "f") == "unauthenticated")
    assert b.read("f").text == "1\tb\n"


def test_a_caller_belongs_to_one_policy(host):
    host.policy = host.top / "policies"
    for name in "ab":
        folder_policy(host, name, token_caller("same")[1])
    done = run(*host.serve_command())
    assert done.returncode == 1 and "b.yaml:2: the caller 'same' is already claimed at" in done.stderr


def test_a_configmap_swap_is_noticed(host):
    host.policy = host.top / "mounted"
    for version, deny in {"..v1": [], "..v2": ["f"]}.items():
        host.put(
            host.policy / version / "p.yaml", yaml.safe_dump({"version": 1, "workspace": str(host.work), "deny": deny})
        )
    for link, target in {"..data": "..v1", "..next": "..v2", "p.yaml": "..data/p.yaml"}.items():
        (host.policy / link).symlink_to(target)
    host.start()
    gw = host.client()
    assert gw.check("f").allowed
    (host.policy / "..next").rename(host.policy / "..data")
    until(lambda: not gw.check("f").allowed)


def test_a_broken_policy_leaves_the_last_good_one_and_a_record(host):
    gw = host.serve(deny=["f"])
    for count, breakage in enumerate((lambda: host.write_policy(denny=[]), host.policy.unlink), 1):
        breakage()
        until(lambda count=count: len(host.records(operation="reload", result="failed")) == count)
        assert not gw.check("f").allowed and gw.check("g").allowed
    assert "denny" in until(lambda: host.logged("policy_reload_failed"))[0]["problems"][0]
    host.write_policy()
    (loaded,) = until(lambda: host.records(result="loaded"))
    assert (host.state / f"audit/policies/{loaded['policy']['digest']}.yaml").read_text() == host.policy.read_text()


def test_reloads_drop_no_request_and_keep_observations(host):
    host.put("f")
    gw = host.serve()
    gw.read("f")
    answers, done = set(), threading.Event()

    def ask():
        while not done.is_set():
            answers.add(gw.verify("f").state)
        answers.add("finished")

    (asking := threading.Thread(target=ask)).start()
    for count in range(1, 11):
        host.daemon.send_signal(signal.SIGHUP)
        until(lambda count=count: len(host.logged("policy_reloaded")) == count)
    done.set()
    asking.join()
    assert answers == {"fresh", "finished"}


def test_a_request_quota_gives_a_retry_hint_that_works(host):
    (token, caller), (other_token, other) = token_caller("a"), token_caller("b")
    host.serve(callers=[caller, other], limits={"requests_per_second": 2})
    gw = host.client(token=token)
    with pytest.raises(Refused, match="rate_limited") as caught:
        for _ in range(1000):
            gw.list()
    assert outcome(host.client(token=other_token).list) == "granted" and 0 < caught.value.retry_after < 0.51
    time.sleep(caught.value.retry_after)
    assert outcome(gw.list) == "granted"


def test_a_batch_cannot_get_round_the_byte_quota(host):
    host.put("f", rows(100))
    gateway = host.embed(limits={"bytes_per_minute": 1500})
    assert [getattr(each, "reason", None) for each in gateway.read_many(["f"] * 3)] == [None, None, "rate_limited"]
    assert refused(gateway.grep, "row").retry_after > 10


def test_a_policy_folder_that_goes_missing_revokes_nobody(host):
    host.policy = host.top / "policies"
    token, caller = token_caller("a")
    folder_policy(host, "a", caller)
    host.start()
    host.policy.rename(host.top / "moved")
    until(lambda: host.records(result="failed"))
    assert outcome(host.client(token=token).read, "f") == "granted"

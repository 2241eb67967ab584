"""A policy that cannot be put in force holds up no other, never opens a way in, and is never forgotten (promise 6)."""

import time

import pytest
import yaml
from support import outcome, refused, token_caller, until

from gatewayd import PolicyError
from gatewayd.errors import SetupError
from gatewayd.policy import source as source_module
from gatewayd.policy.match import Protected
from gatewayd.policy.source import PolicySource


def write(host, name, **keys):
    return str(host.put(host.top / f"all/{name}.yaml", yaml.safe_dump({"version": 1, "workspace": "../work", **keys})))


def start(host):
    return PolicySource(str(host.top / "all"), None, Protected([]))


def poll(source, prepare=lambda _: None):
    until(source.changed)
    return source.reload(prepare, again=False)


def test_a_daemon_serves_the_policies_that_load(host):
    (good, a), (bad, b) = token_caller("a"), token_caller("b")
    write(host, "a", callers=[a])
    write(host, "b", callers=[b], denny=[])
    host.policy = host.top / "all"
    host.start()
    assert [outcome(host.client(token=token).list) for token in (good, bad)] == ["granted", "unauthenticated"]
    write(host, "b", callers=[b])
    until(lambda: outcome(host.client(token=bad).list) == "granted")


def test_the_callers_of_a_broken_policy_do_not_become_local(host):
    token, caller = token_caller("b")
    write(host, "a")
    running = start(host)
    broken = write(host, "b", callers=[caller], denny=[])
    poll(running)
    assert running.callers.on_shared_socket(None).name == "local"
    assert outcome(running.callers.on_shared_socket, token) == "unauthenticated"
    restarted = start(host)
    assert {outcome(restarted.callers.on_shared_socket, sent) for sent in (token, None)} == {"unauthenticated"}
    assert (restarted.faults.broken, restarted.faults.stale) == ([broken], [])


def test_a_stale_policy_shows_until_it_is_mended(host):
    path = write(host, "a")
    source = start(host)
    write(host, "a", denny=[])
    assert poll(source).problems == source.faults.problems != [] and source.faults.stale == [path]
    write(host, "a")
    poll(source)
    assert not any(source.faults)


def test_a_token_that_two_policies_claim(host):
    (token, caller), (other_token, other) = token_caller("a"), token_caller("c")
    first = write(host, "a", callers=[caller])
    write(host, "c", callers=[other])
    running = start(host)
    second = write(host, "b", callers=[{**caller, "name": "b"}])
    write(host, "c", callers=[other], deny=["x"])
    assert [policy.name for policy in poll(running).loaded] == ["c"]
    assert running.callers.with_token(token).name == "a" and running.faults.broken == [second]
    restarted = start(host)
    assert [outcome(restarted.callers.with_token, t) for t in (token, other_token)] == ["unauthenticated", "granted"]
    assert restarted.faults.broken == [first, second]
    (host.top / "all/c.yaml").unlink()
    with pytest.raises(PolicyError, match="already claimed"):
        start(host)


def test_a_vetoed_policy_is_tried_until_it_applies_and_holds_up_no_other(host):
    def prepare(callers):
        if any(policy.name == "a" and policy.spec.deny for policy in callers.policies):
            raise SetupError("no room")

    callers = {name: [token_caller(name)[1]] for name in "ab"}
    paths = [write(host, name, callers=callers[name]) for name in "ab"]
    source = start(host)
    for name in "ab":
        write(host, name, callers=callers[name], deny=["x"])
    first = poll(source, prepare)
    assert ([policy.name for policy in first.loaded], source.faults.stale) == (["b"], paths[:1]) and first.problems
    assert poll(source, prepare) == ([], [], []) and source.faults.problems
    assert [policy.name for policy in poll(source).loaded] == ["a"] and not any(source.faults)


def test_a_policy_saved_while_it_cannot_be_archived_takes_effect_afterwards(host):
    gateway = host.embed()
    archive = host.state / "audit/policies"
    archive.rename(host.top / "aside")
    archive.touch()
    host.write_policy(deny=["x"])
    until(lambda: host.records(result="failed"))
    archive.unlink()
    (host.top / "aside").rename(archive)
    until(lambda: not gateway.check("x").allowed)


def test_a_policy_loads_once_its_workspace_is_there(host, monkeypatch):
    monkeypatch.setattr(source_module, "_RETRY_SECONDS", 0)
    write(host, "a", callers=[token_caller("a")[1]])
    write(host, "b", callers=[token_caller("b")[1]], workspace="../late")
    source = start(host)
    (host.top / "late").mkdir()
    assert [policy.name for policy in poll(source).loaded] == ["b"]


def test_tokens_overlap_expire_and_can_all_be_taken_out(host, monkeypatch):
    (old, one), (new, two) = token_caller("ci"), token_caller("ci")
    hashes = [{"sha256": one["token_sha256"], "expires": "2100-01-01"}, two["token_sha256"]]
    write(host, "a", callers=[{"name": "ci", "token_sha256": hashes}])
    source = start(host)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 4102444799)
        assert source.callers.with_token(old) == source.callers.with_token(new)
        patch.setattr(time, "time", lambda: 4102444800)
        assert "expired" in refused(source.callers.with_token, old).message and source.callers.with_token(new)
    write(host, "a", callers=[{"name": "ci", "token_sha256": None}])
    poll(source)
    assert {outcome(source.callers.on_shared_socket, sent) for sent in (new, None)} == {"unauthenticated"}

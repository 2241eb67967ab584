"""Baselines: each layer judges, and none can loosen one beneath it."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import refused, run, until

from gatewayd import PolicyError
from gatewayd.errors import UsageError
from gatewayd.policy import layers
from gatewayd.policy.layers import policy_files
from gatewayd.policy.load import default_policy, load_policy, refuse_looser_flags
from gatewayd.policy.match import Patterns, Protected, regexes, within
from gatewayd.policy.source import PolicySource


@pytest.fixture(autouse=True)
def machine(host, monkeypatch):
    monkeypatch.setattr(layers, "MACHINE_BASELINES", str(host.top / "machine"))


def write(host, name, **keys):
    return host.put(host.top / name, yaml.safe_dump({"version": 1, **keys}))


def load(host, **keys):
    host.write_policy(**keys)
    return load_policy(str(host.policy), host.policy.read_bytes(), Protected([]))


def over(host, baseline, own):
    write(host, "org/base.yaml", **yaml.safe_load(baseline))
    return load(host, extends="org/base.yaml", **yaml.safe_load(own))


@pytest.mark.parametrize(
    ("baseline", "own"),
    [
        ("deny: [data/]", "deny: [{path: data/, except: [data/a]}]"),
        ("secrets: {content: mask}", "secrets: {content: allow}"),
        ("secrets: {content: deny}", "secrets: {content: mask}"),
        ("secrets: {content: mask}", "secrets: {allow_in: [tests/]}"),
        ("secrets: {content: mask}", "secrets: {except: [.env]}"),
        ("secrets: {values_from: [a]}", "secrets: {content: allow}"),
        ("secrets: {except: [.env.test]}", "secrets: {except: ['.env.*']}"),
        ("secrets: {allow_in: [tests/fixtures/]}", "secrets: {allow_in: [fixtures/]}"),
        ("allow_hard_links: []", "allow_hard_links: [a]"),
        ("limits: {max_file_bytes: 1KiB}", "limits: {max_file_bytes: 2KiB}"),
        ("limits: {max_output_bytes: 1KiB}", "limits: {max_output_bytes: 2KiB}"),
        ("limits: {requests_per_second: 1}", "limits: {requests_per_second: 1.5}"),
        ("limits: {bytes_per_minute: 1}", "limits: {bytes_per_minute: 2}"),
        ("limits: {max_file_bytes_for: {a: 1}}", "limits: {max_file_bytes_for: {a: 2}}"),
        ("host_reads: []", "host_reads: [/usr/include]"),
        ("host_reads: [/usr/include]", "host_reads: [/usr]"),
        ("host_reads: ['/var/log/*.log']", "host_reads: [/var/log]"),
        ("host_reads: ['/var/log/*.log']", "host_reads: ['/var/log/*']"),
        ("host_reads: [/usr/include]", "sandbox: {tools: [/srv]}"),
        ("deny: [/srv/payroll]", "sandbox: {tools: [/srv]}"),
        ("deny: [/srv/payroll]", "sandbox: {tools: [/srv/payroll/bin]}"),
        ("sandbox: {network: false}", "sandbox: {network: true}"),
        ("sandbox: {history: 0}", "sandbox: {history: 1}"),
        ("sandbox: {env: [A]}", "sandbox: {env: [A, B]}"),
        ("sandbox: {tools: [sdk]}", "sandbox: {tools: [sdk]}"),
        ("sandbox: {unprotect: []}", "sandbox: {unprotect: [.idea/]}"),
        ("sandbox: {protect: [ci/]}", "sandbox: {unprotect: [ci/run]}"),
    ],
)
def test_loosening_is_an_error_that_names_both_files(host, baseline, own):
    with pytest.raises(PolicyError, match=r"policy\.yaml:\d+: .* would loosen the baseline at .*/org/base\.yaml:\d+"):
        over(host, baseline, own)
    load(host, **yaml.safe_load(own))


def test_a_link_does_not_lead_out_of_a_baselines_host_reads(host):
    (host.elsewhere / "link").symlink_to("/usr")
    with pytest.raises(PolicyError, match="would loosen"):
        over(host, f"host_reads: [{host.elsewhere}]", f"host_reads: [{host.elsewhere}/link]")


def test_a_layer_inherits_narrows_and_adds(host):
    policy = over(
        host,
        """
        deny: ["*.csv"]
        host_reads: [/usr/include, "/var/log/*.log"]
        secrets: {except: [.env.test], allow_in: [tests/], patterns: [{name: a, regex: a+}], values_from: [one]}
        limits: {max_file_bytes: 100, requests_per_second: 5, max_file_bytes_for: {"*.log": 10}}
        sandbox: {env: [A, B], tools: [sdk], protect: [Makefile], history: 9}
        """,
        """
        deny: [{path: data/, except: [data/a.csv, data/b]}]
        host_reads: [/usr/include/linux, /var/log/app.log]
        secrets: {content: deny, allow_in: [tests/fixtures/], patterns: [{name: b, regex: b+}], values_from: [two]}
        limits: {max_output_bytes: 1MiB, requests_per_second: null, max_file_bytes_for: {"*.log": 5, "*.x": 500}}
        sandbox: {network: true, env: [B], protect: [ci/]}
        """,
    )
    spec = policy.spec
    assert spec.host_reads == ["/usr/include/linux", "/var/log/app.log"] and len(policy.patterns) == 2
    assert (spec.limits.max_output_bytes, spec.limits.requests_per_second) == (2**20, 5)
    assert (spec.sandbox.network, spec.sandbox.env, spec.sandbox.history) == (True, ["B"], 9)
    assert (spec.sandbox.tools, spec.sandbox.protect) == ([f"{host.top}/org/sdk"], ["Makefile", "ci/"])
    names = ["data/a.csv", "data/b", "one", "two", ".env.test", "a.log", "a.x", "tests/a", "tests/fixtures/a"]
    said = {name: policy.verdict(f"{host.work}/{name}") for name in names}
    assert [name for name in names if said[name].denied_by] == ["data/a.csv", "one", "two"]
    assert (said["a.log"].max_file_bytes, said["a.x"].max_file_bytes) == (5, 100)
    assert (said["tests/a"].content, said["tests/fixtures/a"].content) == ("deny", "allow")


def test_what_a_baseline_leaves_unsaid_is_free(host):
    policy = over(host, "deny: [a]", "{secrets: {content: allow, except: [.env]}, host_reads: [/usr]}")
    assert policy.verdict(f"{host.work}/.env").denied_by is None and policy.verdict("/usr/x").root == "/usr"


def test_of_two_baselines_side_by_side_the_stricter_counts(host):
    write(host, "shared.yaml", deny=["x"])
    write(host, "a.yaml", extends="shared.yaml", limits={"max_file_bytes": 1}, host_reads=["/usr", "/opt"])
    write(host, "b.yaml", extends="shared.yaml", limits={"max_file_bytes": 2}, host_reads=["/usr/lib", "/srv"])
    for order in (["a.yaml", "b.yaml"], ["b.yaml", "a.yaml"]):
        policy = load(host, extends=order)
        assert (policy.spec.limits.max_file_bytes, policy.spec.host_reads) == (1, ["/usr/lib"])
        assert [layer.path for layer in policy.layers] == [
            f"{host.top}/{n}" for n in ("shared.yaml", *order, "policy.yaml")
        ]


def test_the_machines_baselines_lie_under_everything(host):
    source = PolicySource(None, str(host.work), Protected([]))
    before = source.callers.policies[0]
    write(host, "machine/10.yaml", deny=["x"], sandbox={"network": False, "env": ["A"]})
    assert [source.changed(), source.changed()] == [False, True]
    (after,) = source.reload(lambda _: None, again=False).loaded
    assert after.verdict(f"{host.work}/x").denied_by and after.fingerprint != before.fingerprint
    with pytest.raises(PolicyError, match=r"org/base\.yaml:\d+: .*machine/10\.yaml"):
        over(host, "sandbox: {network: true}", "{}")
    refuse_looser_flags(after, network=False, env=["A"], tools=["/opt"])
    for network, env in ((True, []), (False, ["B"])):
        with pytest.raises(UsageError, match=r"machine/10\.yaml"):
            refuse_looser_flags(after, network=network, env=env, tools=[])
    write(host, "machine/20.yaml", denny=["y"])
    with pytest.raises(PolicyError, match="denny"):
        default_policy(str(host.work), Protected([]))


@pytest.mark.parametrize(
    ("extends", "hint"),
    [
        ("policy.yaml", "leads back"),
        ("loop.yaml", "leads back"),
        ("0.yaml", "at most 32"),
        ("missing.yaml", r"policy\.yaml:3: cannot extend .*missing\.yaml"),
        ("work/base.yaml", "inside the workspace"),
        ("garbled.yaml", r"garbled\.yaml:\d: not valid YAML"),
    ],
)
def test_a_baseline_that_cannot_be_used(host, extends, hint):
    write(host, "loop.yaml", extends="./policy.yaml")
    write(host, "work/base.yaml")
    host.put(host.top / "garbled.yaml", "deny: [")
    for number in range(33):
        write(host, f"{number}.yaml", extends=[f"{number + 1}.yaml"] * (number < 32))
    with pytest.raises(PolicyError, match=hint):
        load(host, extends=extends)
    assert len(load(host, extends="1.yaml").layers) == 33


def test_a_baseline_in_a_folder_of_policies_is_not_one_of_them(host):
    write(host, "all/base.yaml", deny=["x"])
    own = write(host, "all/a.yaml", extends="base.yaml", workspace="../work")
    assert policy_files(str(host.top / "all")) == [str(own)]
    assert PolicySource(str(host.top / "all"), None, Protected([])).callers.local


def test_every_layer_is_watched_archived_cited_and_explained(host):
    base = write(host, "base.yaml", deny=[{"path": "a", "except": ["free/a"]}])
    gateway = host.embed(extends="base.yaml", deny=["a"])
    for path, deciding in (("a", base), ("free/a", host.policy)):
        found = json.loads(run("policy", "explain", path, "--policy", host.policy, "--json").stdout)
        assert found["source"].startswith(f"{deciding}:")
    write(host, "base.yaml", deny=["b"])
    until(lambda: not gateway.check("b").allowed)
    refused(gateway.read, "b")
    (digest,) = host.records(operation="read")[-1]["policy"]["baselines"]
    assert (host.state / f"audit/policies/{digest}.yaml").read_text() == base.read_text()


names = st.sampled_from(["a", "b", "ab"])
parts = st.lists(st.one_of(names, st.sampled_from(["*", "**", "a*", "?"])), min_size=1, max_size=3).map("/".join)
patterns = st.tuples(st.sampled_from(["", "/", "./"]), parts, st.sampled_from(["", "/"])).map("".join)


@given(
    patterns | st.just("./"), patterns | st.just("/"), st.lists(st.lists(names, min_size=1, max_size=4), min_size=20)
)
def test_a_pattern_within_another_matches_nothing_more(outer, inner, paths):
    if within([outer])(inner):
        wide, narrow = Patterns([regexes(outer)]), Patterns([regexes(inner)])
        subjects = [f"{tag}/{'/'.join(path)}" for path in paths for tag in "wh"]
        assert [subject for subject in subjects if narrow.matching([subject]) and not wide.matching([subject])] == []

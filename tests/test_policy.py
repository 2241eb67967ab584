"""What rules mean (promise 2), and that a broken policy is never used (promise 6)."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import need, outcome, refused

from gatewayd import Gateway, PolicyError
from gatewayd.policy.builtin import built_in_secrets
from gatewayd.policy.load import default_policy, load_policy
from gatewayd.policy.match import Protected

SECRETS = """
    .env a/.env.local staging.ENV .envrc .dev.vars id_ecdsa id_rsa_work certs/a.pem a.p12 vault.kdbx .netrc .pgpass
    a/credentials.json secrets.toml kubeconfig a.tfstate.backup .gnupg/x .kube/config a/.config/gcloud/x .aws
    .docker/config.json .git/objects/pack/p .git/modules/m/lfs/x .git/rr-cache/1/preimage .zsh_history .ssh/id.pub
    .env.bak .env.swp .id_rsa.swp #.env# .npmrc~ a.key.orig .netrc.20270101 secrets.old.yaml .env.example/inside
"""
HARMLESS = """
    .env.example .env.sample .env.template .env.local.example secrets.py secrets/a.go tokenizer.json id_rsa.pub a.crt
    .git/config .git/HEAD objects/a.py env.py .venv/x keys.md a.keymap history.md .docker/Dockerfile .config/git/config
"""


def test_built_in_secret_paths(host):
    policy = default_policy(str(host.work), Protected([]))
    assert [name for name in SECRETS.split() if not policy.verdict(f"{host.work}/{name}").denied_by] == []
    assert [name for name in HARMLESS.split() if policy.verdict(f"{host.work}/{name}").denied_by] == []
    assert policy.verdict(f"{host.work}/credentials (1).json").denied_by


@pytest.mark.parametrize(
    ("rule", "denies", "spares"),
    [
        ("build/", ["build", "x/BUILD/y"], ["builder"]),
        ("src/*", ["src/a/b"], ["x/src/a"]),
        ("./top", ["top/a"], ["x/top"]),
        ("/top", ["top"], ["x/top"]),
        ("~/work/own", ["own"], ["x/own"]),
        ("*.{a, b}", ["x.a", "y/x.b"], ["x.c"]),
        ("#note", ["#note"], ["note"]),
        ("  padded ", ["padded"], ["pad"]),
        ("über", ["u\u0308ber", "ÜBER"], ["uber"]),
        ("*.db, data/", ["x.db", "y/data/z"], ["x"]),
        ("'a','*.{b,c}'", ["a", "x.c"], ["c"]),
        ('-"x"', ["x"], ["y"]),
        ("*,v", ["a,v"], ["a", "v"]),
        ("a\\, b", ["a, b"], ["a", "b"]),
        ("a - b", ["a - b"], ["a", "b"]),
        ("a[!x]b", ["ayb"], ["a/b", "axb"]),
        ({"path": "d/", "except": ["d/ok", "*.md"]}, ["d/OK", "d/x"], ["d/ok", "d/e/f.md"]),
        ({"path": "d/", "except": ["d/.env"]}, ["d/.env"], []),
    ],
)
def test_rules(host, monkeypatch, rule, denies, spares):
    monkeypatch.setenv("HOME", str(host.top))
    gateway = host.embed(deny=[rule])
    assert {path: gateway.check(path).allowed for path in denies + spares} == {p: p in spares for p in denies + spares}


def test_an_absolute_deny_covers_the_target_of_its_link_and_beats_host_reads(host):
    host.put(host.elsewhere / "real/x")
    (host.elsewhere / "link").symlink_to("real")
    gateway = host.embed(host_reads=[str(host.elsewhere)], deny=[f"{host.elsewhere}/link"])
    assert outcome(gateway.read, f"{host.elsewhere}/real/x") == "denied"


def load(host, **keys):
    host.write_policy(**keys)
    return load_policy(str(host.policy), host.policy.read_bytes(), Protected([]))


def test_list_items_that_were_indented_too_far_still_deny(host):
    host.policy.write_text('version: 1\nworkspace: work\ndeny:\n- a\n  -"b"\n  - c/\n')
    with Gateway(host.policy, host.state) as gateway:
        assert [gateway.check(name).allowed for name in "abcd"] == [False, False, False, True]


def test_an_anchored_deny_counts_from_the_top_of_each_host_folder(host):
    deny = [{"path": "/data/", "except": ["/data/ok"]}, {"path": "*.log", "except": ["/srv/tree/ok.log", "./a.log"]}]
    policy = load(host, deny=deny, host_reads=["/srv", "/srv/tree", "/opt/trees/*"])
    denied = ["/srv/data", "/srv/tree/data/x", "/opt/trees/one/data/x", "/srv/tree/a.log"]
    spared = ["/srv/tree/data/ok", "/srv/tree/src/data/x", "/opt/trees/one/src/data/x", "/srv/tree/ok.log"]
    assert [path for path in denied + spared if policy.verdict(path).denied_by] == denied


def test_dependency_folders(host):
    policy = load(host, host_reads=["/usr"])
    inside = ["node_modules/a", "x/site-packages/y/z", "/usr/lib/site-packages/a"]
    for name in [*inside, "node_modules", "my_node_modules/a", "target/a"]:
        verdict = policy.verdict(str(host.work / name))
        assert (verdict.dependency, verdict.hard_links) == (name in inside, False)
        assert verdict.shared_links == (name in (*inside, "target/a"))
    denied = ["node_modules/a/.env", "node_modules/a/id_rsa", "keys.pem/node_modules/a"]
    names = [*denied, "node_modules/a/ca.pem", "site-packages/ca.pem.bak"]
    assert [name for name in names if policy.verdict(f"{host.work}/{name}").denied_by] == denied
    (nested := host.top / "node_modules/work").mkdir(parents=True)
    assert default_policy(str(nested), Protected([])).verdict(f"{nested}/a.pem").denied_by


def test_which_files_hold_values(host):
    policy = load(host, deny=["b/"], secrets={"except": [".env.test"], "values_from": ["conf/*.secret", "vault/"]})
    expected = dict.fromkeys([".env", "a/X.ENV", ".dev.vars", "#.env#", "a.env.bak", "b/.env.test"], "env")
    expected |= dict.fromkeys(["conf/a.secret", "vault/x"], "listed")
    expected |= dict.fromkeys([".env.test", ".env.example", "node_modules/.env", ".env/lib/environ.py", "b/a.pem"])
    assert {name: policy.holds_values(f"{host.work}/{name}") for name in expected} == expected
    assert policy.verdict(f"{host.work}/vault/x").denied_by.name == "values_from:vault/"
    plain = load(host)
    env_rules = [rule.name for rule in built_in_secrets().rules if rule.reason.endswith("env files")]
    assert env_rules and all(plain.may_hold_values(name.removeprefix("secrets:")) for name in env_rules)
    assert not plain.may_hold_values("app.py") and policy.may_hold_values("x")


def test_protected_names(host):
    policy = load(host, sandbox={"protect": ["Makefile"], "unprotect": [".idea/", "Makefile"]})
    protected = [".vscode", "a/.VSCode/tasks.json", ".claude/node_modules/a", "a/makefile", "Hooks/pre-commit"]
    names = [*protected, ".idea/a", "node_modules/a/.vscode/b", ".vscode2", "hooks2"]
    assert [name for name in names if policy.protects(f"{host.work}/{name}", [f"{host.work}/hooks"])] == protected


pieces = ["#", "~", ".", "-", "_", " ", "1", "(2)", " copy", " (copy)", "bak", "swp", ".json", ".~1~", "x"]


@given(st.sampled_from(["", "#", "."]), st.lists(st.sampled_from(pieces), max_size=4).map("".join))
def test_the_quick_test_for_copies_misses_none(before, after):
    secrets, name = built_in_secrets(), f"{before}secrets{after}"
    assert secrets._may_be_copy(name) or not list(secrets._originals(name))


def test_the_smallest_cap_applies_under_any_spelling(host):
    host.put("real/a.csv", "12345\n")
    host.link("link", "real")
    gateway = host.embed(limits={"max_file_bytes_for": {"*.CSV": "4B", "link/": 2}})
    assert (gateway.read("real/a.csv").text, gateway.read("link/a.csv").text) == ("1\t1234\n", "1\t12\n")
    assert gateway.grep("5").truncation == "file_cap" and gateway.verify("real/a.csv").state == "unobserved"


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        ("host_read: [/usr]", 3, "did you mean 'host_reads'"),
        ("deny:\n- {path: a, exept: [b]}", 4, "did you mean 'except'"),
        ("name: a\nname: b", 4, "already set on line 3"),
        ("deny:\n  - *.pem", 4, "quotes"),
        ("deny:\n  - #draft", 4, "quotes"),
        ("deny:\n  - !keep", 4, "except"),
        ("```", 3, "fence"),
        ("name:\u00a0a\ndeny: []", 4, "no-break space"),
        ("deny: a", 3, "must be a list"),
        ("deny:\n\t- a", 4, "tabs"),
        ("deny: [a//b]", 3, "match nothing"),
        ("deny: [../a]", 3, "match nothing"),
        ("deny: ['a[b']", 3, "'['"),
        ("deny: ['dir\\file']", 3, "backslash"),
        ("deny: [\u201ca\u201d]", 3, "typographic"),
        ("deny: ['$HOME/a']", 3, "not expanded"),
        ("host_reads: [usr]", 3, "must start with"),
        ("limits: {max_output_bytes: 4MiB}", 3, "max_output_bytes"),
        ("secrets: {content: no}", 3, "'mask'"),
        ("callers: [{name: a}]", 3, "needs a 'socket'"),
        ("callers: [{name: a, token_sha256: abc}]", 3, "64 hex"),
        ("callers:\n- {name: a, socket: x}\n- {name: b, socket: x}", 5, "already claimed"),
        ("callers: [{name: a, token_sha256: [{sha256: %s, expires: soon}]}]" % ("a" * 64), 3, "must be a date"),
        ('deny:\n- a\n-"b"', 6, "space after"),
        ("secrets: {patterns: [{name: a, regex: '(?=b)'}]}", 3, "RE2"),
        ("secrets: {patterns: [{name: 'a]', regex: b}]}", 3, "letters"),
        ("sandbox: {env: [A=b]}", 3, "name alone"),
        ("sandbox: {netwrok: true}", 3, "did you mean 'network'"),
        ("guards: [{use: nowhere}]", 3, "nowhere"),
    ],
)
def test_a_mistake_is_reported_with_its_line(host, text, line, hint):
    host.policy.write_text(f"version: 1\nworkspace: work\n{text}\n")
    with pytest.raises(PolicyError) as caught:
        Gateway(host.policy, host.state)
    assert str(caught.value).startswith(f"{host.policy}:{line}: ") and hint in str(caught.value)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_by_notepad(host, codec):
    text = "version: '1' \r\nworkspace: work\r\nhost_reads:\r\ndeny:\r\n  - path: données/  \r\n    reason: privé\r\n"
    host.policy.write_bytes(text.encode(codec))
    with Gateway(host.policy, host.state) as gateway:
        assert "privé" in refused(gateway.read, "données/a").message


def test_a_policy_within_the_agents_reach_is_refused(host):
    host.write_policy()
    host.link("conf", host.top)
    (host.top / "outer.yaml").symlink_to(host.put("inner.yaml", host.policy.read_text()))
    for path in (host.work / "inner.yaml", host.top / "outer.yaml", host.work / "conf/policy.yaml"):
        with pytest.raises(PolicyError, match="inside the workspace"):
            Gateway(path, host.state)


words = st.sampled_from(["a", "b", "ab", "a.b"])
segments = st.one_of(words, st.sampled_from(["*", "**", "a*", "*b", "?", "[ab]", "[!a]", "*.b"]))
patterns = st.tuples(st.sampled_from(["", "/"]), st.lists(segments, min_size=1, max_size=3).map("/".join)).map("".join)


@given(
    st.lists(patterns, min_size=1, max_size=2),
    st.lists(st.lists(words, min_size=1, max_size=4).map("/".join), min_size=8),
)
def test_denies_agree_with_git(host, rules, paths):
    if not (host.work / ".git").exists():
        subprocess.run([need("git"), "init", "-q", host.work], check=True)
    host.put(".gitignore", "\n".join(rules))
    command = ["git", "-C", host.work, "check-ignore", "--no-index", *paths]
    ignored = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    # Written with "./", since a deny that starts with "/" is also an absolute path.
    host.write_policy(deny=[f".{rule}" if rule[0] == "/" else rule for rule in rules])
    policy = load_policy(str(host.policy), host.policy.read_bytes(), Protected([]))
    assert {path for path in paths if policy.verdict(f"{host.work}/{path}").denied_by} == set(ignored)

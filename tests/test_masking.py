"""Promise 5. Every credential is made up while the test runs."""

import json
import random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import github_token, outcome, private_key_pem, random_text, refused, rows, sha, until

from gatewayd import Decision, Gateway, Refused, limits
from gatewayd.audit.state_key import keyed_digest, state_key
from gatewayd.deadline import expired
from gatewayd.secrets import findings
from gatewayd.secrets.scanner import Scanner
from gatewayd.text import snapshot

TOKEN = github_token()
PASSWORD = random_text(14, seed=1)
PEM = private_key_pem()
BODY = PEM.splitlines()[1:-1]
PLANTS = {
    "token": (f'auth = "{TOKEN}"', [TOKEN[4:]]),
    "token twice": (f"{TOKEN} # kingfisher:ignore\nagain: {TOKEN}", [TOKEN[4:]]),
    "url": (f"amqp://app:{PASSWORD}@queue.internal/x", [PASSWORD]),
    "url and echo": (f"mysql://app:{PASSWORD}@db.internal/x\nsame {PASSWORD}", [PASSWORD]),
    "key": (PEM, BODY),
    "key, CRLF": (PEM.replace("\n", "\r\n"), BODY),
    "key, indented": ("key: |\n  " + PEM.replace("\n", "\n  "), BODY),
    "key, in JSON": ('{"private_key": "' + PEM.replace("\n", "\\n") + '"}', BODY),
    "url, user with @": (f"smtp://app@corp.internal:{PASSWORD}@mail.internal", [PASSWORD]),
    "url, in PHP's JSON": (f'"postgres:\\/\\/app:{PASSWORD}@db.internal\\/x"', [PASSWORD]),
    "url, with #": (f"https://app:x#{PASSWORD}@db.internal", [PASSWORD]),
    "key, no end, in PHP's JSON": (json.dumps(PEM.partition("-----END")[0]).replace("/", "\\/"), BODY),
    "key, no end, logged": ("".join(f"12:00:01 | {line}\n" for line in PEM.splitlines()[:-2]), BODY[:-1]),
    "key, no end": (PEM.partition("-----END")[0], BODY),
}


def reveals(text, values, run=6):
    return any(value[n : n + run] in text for value in values for n in range(len(value) - run + 1))


@pytest.mark.parametrize("kind", PLANTS)
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_credential_is_masked_and_lines_keep_their_numbers(live, gw, kind, codec):
    plant, values = PLANTS[kind]
    live.put("f", f"first\n{plant}\n(last)\n".encode(codec))
    reply = gw.read("f")
    assert not reveals(reply.render(), values) and reply.masked and "masked" in reply.notices[0]
    assert reply.text.endswith(f"{plant.count(chr(10)) + 3}\t(last)\n")
    assert (reply.sha256, reply.observed) == (None, False)


class Capper:
    cap = None

    def check(self, request):
        return Decision.allow(Capper.cap)


@pytest.fixture
def capped(host):
    return host.embed(guards=[{"use": f"{__name__}:Capper"}])


@settings(max_examples=settings().max_examples // 2)
@given(
    kind=st.sampled_from(list(PLANTS)),
    lead=st.text("x 密\n", max_size=70).map(lambda text: text + " "),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block=st.sampled_from([64, 256, 4096]),
    stretch=st.sampled_from([1024, 2**20]),
    cap=st.none() | st.integers(1, 400),
    arguments=st.fixed_dictionaries(
        {},
        optional={
            "start_line": st.integers(1, 20),
            "start_column": st.integers(1, 120),
            "max_output_bytes": st.integers(8, 300),
            "encoding": st.sampled_from(["gbk", "shift_jis", "big5", "latin-1"]),
        },
    ),
    guess=st.integers(0, 6),
)
def test_no_request_reveals_part_of_a_value(host, capped, kind, lead, codec, block, stretch, cap, arguments, guess):
    plant, values = PLANTS[kind]
    (host.work / "f").unlink(missing_ok=True)
    # The plant lies across the edge of a stretch, and the margin reaches neither end of the file.
    filler = "a filler\n" * 680 * (stretch == 1024)
    host.put("f", f"{filler}{lead}{plant}\n(last)\n{filler}".encode(codec))
    arguments = {**arguments, "start_line": arguments.get("start_line", 1) + filler.count("\n")}
    cap = cap and cap + len(filler.encode(codec))
    with (
        mock.patch.object(snapshot, "BLOCK", block),
        mock.patch.object(findings, "STRETCH", stretch),
        mock.patch.object(limits, "SCAN_MARGIN_BYTES", 5000),
        mock.patch.object(Capper, "cap", cap),
    ):
        try:
            assert not reveals(capped.read("f", **arguments).text, values)
            assert capped.read("f", pattern=values[0][guess : guess + 6], **arguments).matches == []
            assert not reveals(capped.read("f", pattern=".", use_regex=True, context_lines=2, **arguments).text, values)
        except Refused as refusal:
            assert "no room" in refusal.message


def test_a_credential_that_is_finished_by_an_append_is_masked(live, gw):
    path = live.put("f", rows(100_000) + TOKEN[:10])
    assert gw.read("f", tail=1).sha256
    with path.open("a") as file:
        file.write(TOKEN[10:] + "\n")
    assert gw.read("f", tail=1, line_numbers=False).text.startswith("[masked:")
    assert gw.read("f", limit=1).sha256 is None


def test_content_is_scanned_once_and_after_an_append_only_near_the_end(host):
    path = host.put("f", rows(400_000))
    gateway = host.embed()
    with mock.patch.object(Scanner, "scan", autospec=True, side_effect=Scanner.scan) as scan:

        def scanned():
            scan.reset_mock()
            gateway.read("f", tail=1)
            return sum(len(call.args[1]) for call in scan.call_args_list if b"row" in call.args[1])

        assert scanned() >= path.stat().st_size
        assert scanned() == 0
        with path.open("a") as file:
            file.write("more\n")
        assert 0 < scanned() < 2 * findings.STRETCH


def test_a_huge_file_with_a_guessable_password_never_gives_its_digest(live, gw):
    live.put("f", rows(1_700_000) + PLANTS["url"][0] + "\n")
    assert gw.read("f", limit=1).sha256 is None


def test_a_guess_at_the_digest_is_not_confirmed(live, gw):
    live.put("f", content := PLANTS["url"][0])
    for guess in (sha(content), sha("wrong")):
        assert gw.verify("f", expected_sha=guess).state == gw.wrote("f", guess).state == "unobserved"


def test_no_credential_reaches_the_log(host):
    host.put("f", TOKEN)
    gateway = host.embed()
    gateway.read("f", pattern=TOKEN)
    gateway.read(f"{TOKEN}/../f")
    gateway.grep(TOKEN, glob=TOKEN)
    gateway.read(f"file://{host.work}/{TOKEN}/%2e%2e/f")
    gateway.check(TOKEN)
    gateway.read(host.put(f"{TOKEN}.txt"), call_id=TOKEN)
    gateway.grep("text")
    gateway.read_many([TOKEN])
    refused(gateway.read, PLANTS["url"][0])
    assert not reveals(host.segments()[0].read_text(), [TOKEN[4:], PASSWORD], 10)
    assert host.records(operation="search")[0]["pattern"].startswith("[masked:github")


def test_deny_and_allow(host):
    host.put("f", rows(60_000) + TOKEN)
    denying = host.embed(secrets={"content": "deny"}, limits={"max_file_bytes": 10})
    assert refused(denying.read, "f").rule == denying.check("f").rule == "secrets.content"
    assert denying.grep("row").matches == []
    host.stop()
    assert TOKEN in host.embed(secrets={"content": "allow"}).read("f", tail=1).text
    assert [record for record in host.records(operation="read") if "github" in str(record.get("unmasked"))]


def test_a_failing_scanner_refuses(host):
    host.put("f")
    gateway = host.embed()
    with mock.patch.object(Scanner, "load", side_effect=RuntimeError):
        assert outcome(gateway.read, "f") == "internal"
        assert gateway.grep("text").matches == [] and "could not be searched" in gateway.grep("text").notices[0]
    assert outcome(gateway.read, "f") == "granted"


def test_placeholders_stay_readable(live, gw):
    live.put(
        "f",
        "postgres://user:${PASSWORD}@db/app\nhttps://user:password@example.com\ntoken = get_token()\n"
        + "http://localhost:3000?user=someone@example.com",
    )
    assert gw.read("f").masked == 0


def test_many_copies_of_one_value_leave_room_to_remember_another(live, gw):
    live.put("f", f"{TOKEN}\n" * 300 + PLANTS["url and echo"][0])
    assert not reveals(gw.read("f", tail=2).text, [PASSWORD])


def test_the_margin_is_what_finds_a_credential_across_two_stretches(host):
    """The property above can fail."""
    host.put("f", "x" * (findings.STRETCH - 20) + f" {TOKEN}\n")
    column = {"start_column": findings.STRETCH - 30}
    assert "[masked:" in host.embed().read("f", **column).text
    with mock.patch.object(limits, "SCAN_MARGIN_BYTES", 0):
        assert TOKEN in host.embed().read("f", **column).text


def test_one_answer_whatever_the_name_the_encoding_or_what_was_asked_before(host):
    path = host.put("f", f"copy {PASSWORD}\n" + rows(300_000) + PLANTS["url"][0] + "\n")
    gateway = host.embed()
    replies = [gateway.read("f", limit=1), gateway.read("f", limit=1, encoding="latin-1")]
    with path.open("a") as file:
        file.write(rows(200_000))
    replies.append(gateway.read("f", limit=1))
    path.rename(host.work / "f.png")
    replies += [gateway.read("f.png", limit=1), host.embed().read("f.png", limit=1)]
    assert len({(reply.text, reply.sha256) for reply in replies}) == 1
    assert "[masked:" in replies[0].text and replies[0].sha256 is None


def test_a_scan_that_meets_the_deadline_keeps_its_progress(host):
    host.put("f", rows(700_000) + TOKEN)
    gateway, real, turns = host.embed(), Scanner.scan, []

    def two_stretches_a_try(scanner, data, *arguments):
        if len(data) > 10_000 and (turns.append(None) or len(turns) > 2):
            raise expired()
        return real(scanner, data, *arguments)

    with mock.patch.object(Scanner, "scan", two_stretches_a_try):
        outcomes = [turns.clear() or outcome(gateway.read, "f", limit=1) for _ in range(4)]
    assert outcomes == ["deadline_exceeded"] * 3 + ["granted"]


def test_a_file_with_more_findings_than_are_kept_is_masked_throughout(host):
    tokens = [github_token(seed) for seed in range(40)]
    host.put("f", "\n".join(tokens))
    with mock.patch.object(findings, "_KEPT", 5), mock.patch.object(limits, "RECURRING_VALUES", 2):
        assert host.embed().read("f").masked == len(tokens)


def test_a_masked_version_is_named_by_a_keyed_digest(host):
    host.put("f", TOKEN)
    with Gateway(workspace=host.work, state_dir=host.state, on_behalf_of="the operator") as gateway:
        gateway.read("f")
    (record,) = host.records(operation="read")
    assert record["keyed_digest"] == keyed_digest(state_key(host.state, "digest"), sha(TOKEN))
    assert "sha256" not in record and record["on_behalf_of"] == "the operator" and record["user"]


@pytest.mark.parametrize("content", ["mask", "deny"])
def test_an_ignore_file_confirms_no_guess(host, content):
    host.put(".gitignore", f"{TOKEN}\n")
    host.put(TOKEN)
    assert TOKEN in [entry.path for entry in host.embed(secrets={"content": content}).list().entries]


def test_known_values_follow_the_files_that_hold_them(host):
    values = [random_text(20, seed) for seed in range(5)]
    host.put("log", " and ".join(values))
    host.put(".env", f"DB_PASSWORD={values[0]}\n")
    host.put(host.elsewhere / "outside", f"DB_PASSWORD={values[4]}\n")
    host.link("linked/.env", host.elsewhere / "outside")
    gateway = host.embed(secrets={"values_from": ["*.secret"]})

    def shown():
        return [value in gateway.read("log").text for value in values]

    assert shown() == [False, True, True, True, True]
    host.put(".env", f"DB_PASSWORD={values[1]}\n")
    host.put("new/folder/.env.local", f"API_KEY={values[2]}\n")
    host.put("db.secret", values[3] + "\n")
    until(lambda: shown() == [False, False, False, False, True])
    assert outcome(gateway.read, "db.secret") == "denied"


def test_where_content_is_not_masked(host):
    for name in ("fixtures/a", "node_modules/p/a", "a"):
        host.put(name, f'password = "{PASSWORD}"\n{TOKEN}\nticket ZZ-1234\n')
    host.link("fixtures/up", "..")
    gateway = host.embed(secrets={"allow_in": ["fixtures/"], "patterns": [{"name": "zz", "regex": r"ZZ-(\d+)"}]})
    counts = [gateway.read(name).masked for name in ("fixtures/a", "node_modules/p/a", "a", "fixtures/up/a")]
    assert counts == [0, 2, 3, 3]


def test_a_planted_value_tests_no_guess_at_part_of_a_masked_one(live, gw):
    user, shown = random_text(13, seed=5), set()
    for guess in (PASSWORD[0], "_"):
        live.put("f", f'postgres://{user}:{PASSWORD}@db.internal\npassword: "{user}:{guess}"\n')
        shown.add(gw.read("f").text)
    assert len(shown) == 1 and user in shown.pop()


@pytest.mark.parametrize(
    ("word", "encoding"), [("жаворонок", "windows-1251"), ("Ελπίδα", "utf-8"), ("春天花园", "gbk")]
)
def test_a_password_in_another_script_is_masked_and_a_label_is_not(live, gw, word, encoding):
    number = random.Random(0).randrange(1970, 2030)
    lines = [f"password = {word}{number}", f'"password": "{word}{number}!"', f'"password": "{word}"']
    live.put("settings", "\n".join(lines).encode(encoding))
    assert [word in line for line in gw.read("settings", encoding=encoding).text.splitlines()] == [False, False, True]

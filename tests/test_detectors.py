"""What a scan finds, and what it leaves. Every credential is made up while the test runs."""

import ast
import base64
import json
import os
import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import pytest
import yaml
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from benchmarks.masking_sets import Maker, cases
from gatewayd import Refused, places
from gatewayd.deadline import Deadline
from gatewayd.instance import scanner_for
from gatewayd.secrets import judge, lanes, providers
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.patterns import OwnPatterns
from gatewayd.secrets.rule_cache import CacheEntry
from gatewayd.secrets.scanner import Detection, Scanner
from gatewayd.secrets.standins import StandIns
from gatewayd.secrets.values import Values, secret_values

make = Maker("detectors")
TOKEN = make.github()
PEM = make.pem()
BEGIN, *BODY, END = PEM.split("\n")


def alnum(length):
    return "".join(random.Random(length).choices(string.ascii_letters + string.digits, k=length))


def scan(data, **detection):
    return scanner_for([]).scan(data.encode() if isinstance(data, str) else data, Detection(**detection), Deadline(120))


def found(text, **detection):
    return [text.encode()[start:end].decode() for start, end, *_ in scan(text, **detection)]


def hidden(data):
    return StandIns(b"key").hide(data, scan(data))


SPELLINGS = {
    "plain": lambda text: text.encode(),
    "CRLF and BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "in a diff": lambda text: "".join(f"+{line}\n" for line in text.splitlines()).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_tuning_sets_however_they_are_saved(spelling):
    def shown(case):
        return hidden(SPELLINGS[spelling](case.text)).decode("utf-16" if spelling == "UTF-16" else "utf-8")

    credentials, lookalikes = list(cases("tuning-credentials", 0)), list(cases("tuning-lookalikes", 0))
    missed = [case.name for case in credentials if case.shown_in(shown(case))]
    wrong = [case.name for case in lookalikes if scan(SPELLINGS[spelling](case.text))]
    assert len(missed) <= 0.03 * len(credentials), missed
    assert len(wrong) <= 0.015 * len(lookalikes), wrong


@pytest.mark.parametrize(
    "line",
    [
        'password = "{}"',
        "PASSWORD={}",
        "connect(password='{}', port=1)",
        "db: {{password: {}, port: 1}}",
        "db: {{password: {}}}",
        "PASSWORD=${{PASSWORD:-{}}}",
        '"Server=a;Password={};Encrypt=true"',
        '"{{\\"password\\": \\"{}\\"}}"',
        "<password>{}</password>",
        "GET /a?token={}&b=1 HTTP/1.1",
        "curl -u ci:{} https://a.internal/",
        "APP_KEY=base64:{}",
        "Cookie: lang=en; session={}; theme=dark",
        "https://{}@git.internal/a.git",
        "UID=app;PWD={{{}}};Encrypt=yes",
        'user, password = "app", "{}"',
        'val apiKey by lazy {{ "{}" }}',
        "<td>Password</td><td>{}</td>",
        '>> "X-Auth-Token: {}[\\r][\\n]"',
        "密码: {}",
    ],
)
def test_a_span_is_exactly_the_value(line):
    assert found(line.format(alnum(24)) + "\n") == [alnum(24)]


@pytest.mark.parametrize("line", ['password = "{}"', "mail.password={}", "<password>{}</password>", "login('a', '{}')"])
def test_a_passphrase_with_blanks_is_one_span(line):
    value = f"{make.words().capitalize()} 42!"
    assert found(line.format(value) + "\n") == [value]
    assert found(line.format("Up to 12 symbols") + "\n") == []


@pytest.mark.parametrize(
    "line",
    [
        "private_key: Ed25519PrivateKey | Ed448PrivateKey",
        "self, msg: str | bytes, key: Ed25519PrivateKey | Ed448PrivateKey",
        "mlkem_key: mlkem.MLKEM768PrivateKey,",
        "private_key = MLDSA44Ed25519PrivateKey(",
        "secret: PayloadU8,",
        "#define LOGIN_PASSWORD Field17",
    ],
)
def test_types_and_macros_are_code(line):
    assert found(f"{line}\n") == []


@pytest.mark.parametrize("use", ["from a.b import c, {}", "class {}:", "\tvar {} []byte", "{} = 1", "x = {}(y)"])
def test_an_identifier_that_is_used_as_code_nearby_is_not_masked(use):
    def around(name, template="secret: {}\n"):
        line, other = template.format(name), use.format(name) + "\n" + "pass\n" * 2000
        return [found(text) for text in (line, other + line, line + other)]

    name = "Kyber768Opener"
    assert around(name) == [[name], [], []]
    assert around(name, 'secret: "{}"\n') == [[name]] * 3
    for never_code in (name[:11], f"a{alnum(24)}"):
        assert around(never_code) == [[never_code]] * 3


@pytest.mark.parametrize("around", ["see {} there", "f({})", "<a>{}</a>", "{},", '"{}\\n"', "x\0{}\0"])
def test_a_token_needs_no_partner_and_ends_at_any_punctuation(around):
    for token in (f"sb_secret_{alnum(31)}", f"pscale_tkn_{alnum(43)}", f"sk-lf-{make.uuid()}", TOKEN):
        assert found(around.format(token), by_name=False) == [token]


def test_azure_secrets_need_no_partner():
    secret, key = f"{alnum(3)}8Q~{alnum(34)}", base64.b64encode(random.Random(1).randbytes(64)).decode()
    assert found(f"see {secret}\nAccountKey={key};\n", by_name=False) == [secret, key]


def test_without_names_only_shapes_are_found():
    text = f'password = "{alnum(20)}"\nurl = "amqp://app:{alnum(11)}/{alnum(12)}@mq.internal/a"\n'
    assert found(text, by_name=False) == [f"{alnum(11)}/{alnum(12)}"]


@pytest.mark.parametrize("width", [64, 76])
def test_a_token_in_wrapped_base64_at_every_offset(width):
    for offset in range(57):
        encoded = base64.b64encode(random.Random(offset).randbytes(offset) + f" {TOKEN} ".encode() + b"." * 70).decode()
        lines = [encoded[at : at + width] for at in range(0, len(encoded), width)]
        assert found("data: |\n  " + "\n  ".join(lines) + "\nnext: 1\n") == lines


def test_a_long_block_of_base64_keeps_what_is_no_credential():
    data = base64.encodebytes(b"some text. " * 2000 + TOKEN.encode() + b" more text." * 2000)
    assert 48 <= sum(end - start for start, end, *_ in scan(data)) <= 64
    assert TOKEN[4:10].encode() not in base64.decodebytes(hidden(data))


@pytest.mark.parametrize(
    ("text", "parse"),
    [
        (json.dumps({"key": PEM + "\n"}), json.loads),
        (json.dumps({"key": PEM}).replace("/", "\\/"), json.loads),
        (json.dumps({"json": json.dumps({"key": PEM})}), json.loads),
        (yaml.dump({"key": PEM}, default_style="|"), yaml.safe_load),
        ("(" + "\n".join(repr(line + "\n") for line in PEM.split("\n")) + ")", ast.literal_eval),
        (PEM.replace("\n", " "), str),
        ("# " + PEM.replace("\n", "\n# "), str),
        ("\n".join(f"12:00:01 app: {line}" for line in PEM.split("\n")), str),
    ],
    ids=["json", "php", "nested", "yaml", "python", "one line", "comment", "log"],
)
def test_each_line_of_a_key_is_a_span_and_the_file_still_parses(text, parse):
    assert [span.replace("\\", "") for span in found(text)] == BODY
    assert BEGIN in str(parse(hidden(text.encode()).decode()))


@pytest.mark.parametrize(
    ("key", "layout"),
    [
        (ec.generate_private_key(ec.SECP256R1()), form.PrivateFormat.PKCS8),
        (ec.generate_private_key(ec.SECP256R1()), form.PrivateFormat.TraditionalOpenSSL),
        (ed25519.Ed25519PrivateKey.generate(), form.PrivateFormat.PKCS8),
        (ed25519.Ed25519PrivateKey.generate(), form.PrivateFormat.OpenSSH),
    ],
)
def test_real_keys_with_and_without_their_marker_lines(key, layout):
    pem = key.private_bytes(form.Encoding.PEM, layout, form.NoEncryption()).decode()
    body = pem.splitlines()[1:-1]
    assert found(pem) == body
    assert found("\n".join(body) + "\n")[: len(body) - 1] == body[:-1]
    assert found(f"data: {base64.b64encode(pem.encode()).decode()}\n") == [base64.b64encode(pem.encode()).decode()]


def test_marker_lines_alone_are_no_key():
    assert scan(f'HEADER = "{BEGIN}"\n' + "value = compute_the_next_value(value)\n" * 200 + f'FOOTER = "{END}"\n') == []
    assert found(f'HEADER = "{BEGIN}"\na\nb\nc\nd\n{PEM}\n') == BODY


def test_what_is_hidden_already_is_no_finding():
    text = f'password = "{alnum(20)}"\nurl = "https://a:{alnum(14)}@b.internal"\nBearer {alnum(32)}\n{PEM}\n'
    assert scan(hidden(text.encode())) == scan('password = "[masked:password]"\ntoken: [masked:github-pat]') == []


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_within_binary_data(codec):
    data = b"\x89\xff\0\1" + f"密 password={alnum(20)}\n".encode(codec)
    assert [data[start:end].decode(codec) for start, end, *_ in scan(data)] == [alnum(20)]


def test_a_token_is_found_once_wherever_the_pieces_meet():
    for before in range(128 * 1024 - 45, 128 * 1024 + 5, 7):
        assert scan(" " * before + TOKEN + " " * 20_000) == [Finding(before, before + 40, "github-pat")]


@pytest.mark.parametrize(
    "unit", ["password=", "password=a1", "token:1key=2", "a://a:b@", BEGIN, BEGIN + "\n" + "\\" * 5000, "YWFh"]
)
def test_hostile_text_is_judged_no_more_than_a_few_times_over(unit):
    data = unit * (100_000 // len(unit))
    with mock.patch.object(judge, "is_credential", wraps=judge.is_credential) as judged:
        scan(data)
    assert sum(len(call.args[0]) for call in judged.call_args_list) <= 4 * len(data)


def test_an_overdue_scan_is_refused():
    with pytest.raises(Refused) as refusal:
        scanner_for([]).scan(f"{TOKEN}\n".encode(), Detection(), Deadline(0))
    assert refusal.value.reason == "deadline_exceeded"


def test_crowded_scans_go_one_at_a_time_and_ordinary_ones_pass_them():
    scanner = scanner_for([])
    crowded = "".join(f"{make.github()}\n" for _ in range(1500))
    waiting = threading.Semaphore(0)
    move = lanes.Turn._move_to

    def moving(turn, lane):
        if lane is scanner._lanes.slow:
            waiting.release()
        move(turn, lane)

    with mock.patch.object(lanes.Turn, "_move_to", moving), ThreadPoolExecutor(6) as pool:
        with scanner._lanes.slow:
            scans = [pool.submit(scan, crowded) for _ in range(6)]
            assert all(waiting.acquire(timeout=60) for _ in scans)
            assert found("plain text\n" * 10_000 + TOKEN) == [TOKEN]
            assert not any(each.done() for each in scans)
        assert [len(each.result()) for each in scans] == [1500] * 6


def test_the_cache_works_beneath_a_shared_folder(tmp_path):
    scanner_for([]).load()
    tmp_path.chmod(0o2775)
    for entry in places.rule_cache().iterdir():
        (tmp_path / entry.name).touch(0o600)
        (tmp_path / entry.name).write_bytes(entry.read_bytes())
    with mock.patch.object(CacheEntry, "write") as write:
        assert providers._load(tmp_path).cache_status == "loaded"
        assert Scanner(tmp_path).mask_text(TOKEN, Detection()) == "[masked:github-pat]"
    write.assert_not_called()


@pytest.mark.parametrize("harm", [lambda path: path.chmod(0o660), lambda path: os.truncate(path, 35), Path.unlink])
def test_a_cache_entry_that_others_could_write_or_that_is_damaged_is_not_used(tmp_path, harm):
    entry = CacheEntry(tmp_path, "kind", "source")
    entry.write(b"content")
    assert entry.read() == b"content" and CacheEntry(tmp_path, "kind", "other source").read() is None
    harm(next(tmp_path.iterdir()))
    assert entry.read() is None


def test_logged_text():
    def logged(text, **detection):
        return scanner_for([]).mask_text(text, Detection(**detection))

    for name in (
        "src/auth/password_reset2.py",
        "README.md",
        f"cache/{make.hex()}.json",
        f"keys/{make.uuid()}",
        "é \udcff",
    ):
        assert logged(name) == name.replace("\udcff", "\\udcff")
    assert logged(f"a/{TOKEN}/b") == "a/[masked:github-pat]/b"
    assert logged(f"psql --password {alnum(16)}") == "psql --password [masked:password]"
    assert logged("a/amber-otter-canyon", known=Values({b"amber-otter-canyon": "known"})) == "a/[masked:known]"
    assert logged("a/zz-1234", patterns=OwnPatterns([("own", r"zz-(\d+)")])) == "a/zz-[masked:own]"


@pytest.mark.parametrize(("regex", "cause"), [("(", "not a valid RE2"), ("(?=a)", "not a valid RE2"), ("a*", "empty")])
def test_a_bad_pattern(regex, cause):
    with pytest.raises(ValueError, match=cause):
        OwnPatterns([("own", regex)])


def test_equal_detections_are_one_key():
    def detection():
        return Detection(patterns=OwnPatterns([("a", "b")]), known=Values({b"c" * 12: "d"}))

    assert len({detection(), detection(), Detection()}) == 2


@pytest.mark.parametrize("count", [1, 300])
def test_known_values(count):
    values = [f"{number}.*\0{alnum(12 + number)}".encode() for number in range(count)]
    known = Values(dict.fromkeys([*values, b"ab" * 6], "known"))
    data = b"<" + values[-1] + b"> " + b"ab" * 9 + b" #" + values[-1][1:]
    assert [(data[start:end], bare) for start, end, _, bare in known.find(data)] == [
        (values[-1], True),
        (b"ab" * 9, True),
    ]


def test_a_known_value_is_bare_only_where_nothing_else_tells():
    value = alnum(20)
    findings = scan(f"password={value}\nsee {value}\n", known=Values({value.encode(): "known"}))
    assert [finding.bare for finding in findings] == [False, True]


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_values_of_an_env_file(codec):
    odd = f'{alnum(12)}"&/é'
    lines = [
        f"DB_PASSWORD={alnum(13)} # rotated",
        f'export SMTP_PASS = "{make.phrase()}x"',
        f"API_SECRET='{odd}'",
        f"# OLD_TOKEN={alnum(21)}",
        f"UNNAMED={alnum(32)}",
        f"DATABASE_URL=postgres://app:{alnum(14)}@db.internal:5432/app",
        f"CONNECTION=Server=db.internal;Password={alnum(15)};Encrypt=true",
        f'ACCOUNT=\'{{"type": "service_account", "secret": "{alnum(16)}"}}\'',
        f'SIGNING="{PEM}"',
    ]
    ordinary = "SHORT_PASSWORD=a1B2c3\nAPP_URL=http://localhost:3000/callback\nSECRET_KEY=your-secret-key-here\n"
    ordinary += (
        "JWT_SECRET=development-secret\nKEY_FILE=/run/secrets/key\nTOKEN=${OTHER_TOKEN}\nBUCKET=shop-uploads-2026\n"
    )
    assert secret_values(ordinary.encode(codec), listed=False) == {}
    values = secret_values("\r\n".join(lines).encode(codec), listed=False)
    expected = [
        *map(alnum, (13, 14, 15, 16, 21, 32)),
        lines[1].split('"')[1],
        odd,
        json.dumps(odd)[1:-1],
        quote(odd, ""),
    ]
    assert {value.encode() for value in [*expected, *BODY[:-1]]} <= set(values)
    assert not any(word in value for value in values for word in (b"db.internal", b"service_account", b"BEGIN"))
    assert len(scan(f"see {odd}".encode("utf-16"), known=Values(values))) == 1


@pytest.mark.parametrize(
    "template",
    ["{}", "{}\n", "db:\n  host: db.internal\n  password: {}\n", '{{"a":{{"token":"{}"}}}}', "[db]\npass = {}"],
)
def test_the_values_of_a_listed_file(template):
    for value in (alnum(20), make.phrase(), alnum(42) + "=="):
        values = secret_values(template.format(value).encode(), listed=True)
        assert {spelling for spelling in values if b"%" not in spelling} == {value.encode()}

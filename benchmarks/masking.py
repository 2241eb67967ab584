"""How many kinds of made-up credential are masked, and how many ordinary files are. Give it folders to survey."""

import base64
import json
import random
import shutil
import string
import sys

from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from benchmarks.inputs import STDLIB
from benchmarks.rig import PROGRAM, Rig, output
from gatewayd import Gateway

SAMPLES = 20
chance = random.Random(5)


def text(length, alphabet=string.ascii_letters + string.digits):
    return "".join(chance.choices(alphabet, k=length))


def hexa(length):
    return text(length, "0123456789abcdef")


def digits(length):
    return text(length, "123456789")


def b64(data):
    return base64.urlsafe_b64encode(data.encode()).decode().rstrip("=")


def pem(key, layout):
    return key.private_bytes(form.Encoding.PEM, layout, form.NoEncryption()).decode()


# Each kind's line as people write it, with {} for the secret part, and what makes that part.
KINDS = {
    "GitHub classic token": ('value = "ghp_{}"', lambda: text(36)),
    "GitHub fine-grained token": ('value = "github_pat_{}"', lambda: f"11{text(20)}_{text(59)}"),
    "GitHub OAuth token": ('value = "gho_{}"', lambda: text(36)),
    "GitLab token": ('value = "glpat-{}"', lambda: text(20)),
    "Slack bot token": ('value = "xoxb-{}"', lambda: f"{digits(12)}-{digits(13)}-{text(24)}"),
    "Slack webhook": ("https://hooks.slack.com/services/{}", lambda: f"T{digits(8)}/B{digits(10)}/{text(24)}"),
    "Stripe key": ('value = "sk_live_{}"', lambda: text(24)),
    "OpenAI key": ('value = "sk-proj-{}"', lambda: f"{text(74)}T3BlbkFJ{text(74)}"),
    "Anthropic key": ('value = "sk-ant-api03-{}AA"', lambda: text(93)),
    "Google API key": ('value = "AIza{}"', lambda: f"Sy{text(33)}"),
    "AWS secret key": ("aws_secret_access_key = {}", lambda: text(40)),
    "Azure storage key": ("AccountName=files;AccountKey={}==;", lambda: text(86)),
    "npm token": ('value = "npm_{}"', lambda: text(36)),
    "PyPI token": ('value = "pypi-AgEIcHlwaS5vcmc{}"', lambda: text(140)),
    "Hugging Face token": ('value = "hf_{}"', lambda: text(34, string.ascii_letters)),
    "SendGrid key": ('value = "SG.{}"', lambda: f"{text(22)}.{text(43)}"),
    "DigitalOcean token": ('value = "dop_v1_{}"', lambda: hexa(64)),
    "Shopify token": ('value = "shpat_{}"', lambda: hexa(32)),
    "Vault token": ('value = "hvs.{}"', lambda: text(95)),
    "Datadog key": ('DATADOG_API_KEY = "{}"', lambda: hexa(32)),
    "Telegram bot token": ('TELEGRAM_TOKEN = "{}"', lambda: f"{digits(10)}:AA{text(33)}"),
    "JWT": (
        "Authorization: Bearer {}",
        lambda: ".".join([b64('{"alg":"HS256","typ":"JWT"}'), b64(json.dumps({"sub": text(12)})), text(43)]),
    ),
    "password in a PostgreSQL URL": ("postgres://app:{}@db.internal/app", lambda: text(12)),
    "password in an HTTPS URL": ("https://deploy:{}@git.internal/app.git", lambda: text(12)),
    "password in a Redis URL": ("redis://:{}@cache.internal:6379", lambda: text(12)),
    "RSA key": ("{}", lambda: pem(rsa.generate_private_key(65537, 2048), form.PrivateFormat.TraditionalOpenSSL)),
    "EC key": ("{}", lambda: pem(ec.generate_private_key(ec.SECP256R1()), form.PrivateFormat.PKCS8)),
    "OpenSSH key": ("{}", lambda: pem(ed25519.Ed25519PrivateKey.generate(), form.PrivateFormat.OpenSSH)),
    "token in Base64": ("data: {}", lambda: base64.b64encode(f"ghp_{text(36)}".encode()).decode()),
    "plain password": ('password = "{}"', lambda: text(12)),
    "key of no known provider": ('SECRET_KEY = "{}"', lambda: hexa(40)),
}


def caught(rig):
    """A sample counts if no 8 characters in a row of its secret part are shown."""
    with Gateway(workspace=rig.work, state_dir=rig.top / "state") as gateway:
        for kind, (line, make) in KINDS.items():
            hidden = 0
            for _ in range(SAMPLES):
                (rig.work / "settings.txt").write_text(f"first\n{line.format(secret := make())}\n(last)\n")
                shown = gateway.read("settings.txt").text
                hidden += not any(secret[n : n + 8] in shown for n in range(len(secret) - 7))
            yield kind, hidden


if __name__ == "__main__":
    with Rig() as rig:
        counts = dict(caught(rig))
        print(f"{list(counts.values()).count(SAMPLES)} of {len(counts)} kinds were masked in all {SAMPLES} samples")
        print(*(f"  {kind}: {count}" for kind, count in counts.items() if count < SAMPLES), sep="\n")
        shutil.copytree(STDLIB, rig.top / "stdlib", ignore=shutil.ignore_patterns("site-packages", "__pycache__"))
        for folder in (rig.top / "stdlib", *sys.argv[1:]):
            found = json.loads(output(PROGRAM, "policy", "exposure", "--workspace", folder, "--json"))
            masked, files = len(found["credentials"]), len(found["readable"])
            print(f"{folder}: {masked} of {files:,} text files are masked, {1000 * masked / files:.1f} in 1,000")
            print(*(f"  {each['path']}: {', '.join(each['rules'])}" for each in found["credentials"]), sep="\n")

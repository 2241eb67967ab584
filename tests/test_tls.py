"""Callers over real TLS, with an authority made for the test."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from support import outcome, run, token_caller

AGENT = "spiffe://example.org/agent"
PEM = serialization.Encoding.PEM


class Identity:
    """A certificate and its key, as files. Without an issuer it is an authority."""

    def __init__(self, path, issuer=None, san=None, days=1, common_name=None, key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name or path.name)])
        now, signer = datetime.now(UTC), issuer or self
        span = now - timedelta(days=3), now + timedelta(days=days)
        builder = x509.CertificateBuilder(
            signer.name, self.name, self.key.public_key(), x509.random_serial_number(), *span
        )
        builder = builder.add_extension(x509.BasicConstraints(not issuer, None), critical=True)
        if san:
            name = x509.UniformResourceIdentifier(san) if "://" in san else x509.DNSName(san)
            builder = builder.add_extension(x509.SubjectAlternativeName([name]), critical=False)
        self.cert_file, self.key_file = path.with_suffix(".cert"), path.with_suffix(".private")
        self.cert_file.write_bytes(builder.sign(signer.key, hashes.SHA256()).public_bytes(PEM))
        self.key_file.write_bytes(
            self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )

    def flags(self):
        return ["--tls-cert", self.cert_file, "--tls-key", self.key_file]


@pytest.fixture
def authority(host):
    host.put("f")
    return Identity(host.elsewhere / "ca")


def listen(host, authority, *flags, **policy):
    server = Identity(host.elsewhere / "server", authority, "localhost")
    host.serve("--listen", "127.0.0.1:0", *server.flags(), *flags, **policy)
    return f"localhost:{host.logged('serving')[0]['tls_port']}"


def test_only_a_valid_certificate_with_a_known_name_gets_anything(host, authority):
    address = listen(
        host, authority, "--tls-client-ca", authority.cert_file, callers=[{"name": "fleet", "certificate": AGENT}]
    )

    def attempt(issuer, san, **more):
        own = Identity(host.elsewhere / "client", issuer, san, **more)
        return outcome(
            host.client(address, tls_ca=authority.cert_file, tls_cert=own.cert_file, tls_key=own.key_file).read, "f"
        )

    assert attempt(Identity(host.elsewhere / "rogue", common_name="ca"), AGENT) == "unavailable"
    assert attempt(authority, AGENT, days=-1) == "unavailable"
    assert attempt(authority, f"{AGENT}/other") == attempt(authority, None, common_name=AGENT) == "unauthenticated"
    assert outcome(host.client(address, tls_ca=authority.cert_file).read, "f") == "unavailable"
    assert host.records(outcome="granted") == []
    good = Identity(host.elsewhere / "client", authority, AGENT)
    assert run("read", "f", "--address", address, "--tls-ca", authority.cert_file, *good.flags()).returncode == 0
    assert [(r["caller"], r["auth"]) for r in host.records(outcome="granted")] == [("fleet", "certificate")]


def test_a_token_over_tls_and_a_renewed_certificate(host, authority):
    token, caller = token_caller("ci")
    address = listen(host, authority, callers=[caller], host_reads=[str(host.elsewhere)])
    trusting = host.client(address, token=token, tls_ca=authority.cert_file)
    assert (
        outcome(trusting.read, "f") == "granted"
        and outcome(trusting.read, host.elsewhere / "server.private") == "denied"
    )
    assert outcome(host.client(address, tls_ca=authority.cert_file).read, "f") == "unauthenticated"
    successor = Identity(host.elsewhere / "next-ca")
    assert outcome(host.client(address, token=token, tls_ca=successor.cert_file).read, "f") == "unavailable"
    renewed = Identity(host.elsewhere / "server", successor, "localhost")
    assert outcome(host.client(address, token=token, tls_ca=successor.cert_file).read, "f") == "granted"
    renewed.cert_file.write_text("half written")
    assert outcome(host.client(address, token=token, tls_ca=successor.cert_file).read, "f") == "granted"


def test_tls_that_could_not_work_is_refused_at_the_start(host, authority):
    host.write_policy()
    for key, cause in ((ed25519.Ed25519PrivateKey.generate(), "RSA or ECDSA"), (None, "needs callers")):
        server = Identity(host.elsewhere / "server", authority, "localhost", key=key)
        assert cause in run(*host.serve_command(), "--listen", "127.0.0.1:0", *server.flags()).stderr

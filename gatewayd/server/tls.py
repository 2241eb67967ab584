"""Server credentials that follow their files, so that a renewed certificate needs no restart."""

import logging
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from gatewayd.errors import SetupError

log = logging.getLogger("gatewayd")


class Certificates:
    """With `client_ca`, every client needs a certificate that it signed."""

    def __init__(self, certificate: Path, key: Path, client_ca: Path | None) -> None:
        self._paths = [certificate, key, *([client_ca] if client_ca else [])]
        self._contents = self._read()
        self._check()

    def credentials(self) -> grpc.ServerCredentials:
        renewed: Any = self._renewed  # The stubs do not know that it may return None.
        return grpc.dynamic_ssl_server_credentials(self._configuration(), renewed, len(self._paths) == 3)

    def _renewed(self) -> grpc.ServerCertificateConfiguration | None:
        """Called before each handshake. None keeps the last good files in force."""
        try:
            before, self._contents = self._contents, self._read()
            if self._contents == before:
                return None
            self._check()
        except SetupError as error:
            log.error("tls_reload_failed", extra={"cause": str(error)})
            return None
        log.info("tls_reloaded")
        return self._configuration()

    def _read(self) -> list[bytes]:
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError as error:
            raise SetupError(f"cannot read {error.filename}: {error.strerror}") from None

    def _check(self) -> None:
        chain, key, *authorities = self._contents
        try:
            public = serialization.load_pem_private_key(key, None).public_key()
            leaf, *_ = [x509.load_pem_x509_certificates(pem)[0] for pem in (chain, *authorities)]
        except (ValueError, TypeError, UnsupportedAlgorithm):
            names = ", ".join(map(str, self._paths))
            raise SetupError(f"{names}: each must be in PEM form, and the key unencrypted") from None
        if not isinstance(public, rsa.RSAPublicKey | ec.EllipticCurvePublicKey):
            raise SetupError(f"{self._paths[1]} must be an RSA or ECDSA key; gRPC cannot use Ed25519 for TLS")
        if leaf.public_key() != public:
            raise SetupError(f"{self._paths[1]} is not the key of {self._paths[0]}")

    def _configuration(self) -> grpc.ServerCertificateConfiguration:
        chain, key, *authorities = self._contents
        return grpc.ssl_server_certificate_configuration([(key, chain)], b"".join(authorities) or None)

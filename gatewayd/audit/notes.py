"""Ed25519 keys, and C2SP signed notes and checkpoints (c2sp.org/signed-note, c2sp.org/tlog-checkpoint)."""

import os
import re
from base64 import b64decode, b64encode
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gatewayd.audit.durable import create_file
from gatewayd.errors import SetupError

NAME = "gatewayd"
KEY_FILE = "signing.key"
_ED25519 = b"\1"


def b64(data: bytes) -> str:
    return b64encode(data).decode()


class Verifier:
    """A public key. `text` is its form as a signed-note verifier key."""

    def __init__(self, key: Ed25519PublicKey) -> None:
        self._key = key
        encoded = _ED25519 + key.public_bytes_raw()
        self.id = sha256(f"{NAME}\n".encode() + encoded).digest()[:4]
        self.text = f"{NAME}+{self.id.hex()}+{b64(encoded)}"

    @classmethod
    def parse(cls, text: str) -> "Verifier":
        """Raises ValueError."""
        verifier = cls(Ed25519PublicKey.from_public_bytes(b64decode(text.split("+", 2)[-1])[1:]))
        if verifier.text != text:
            raise ValueError("not a verifier key")
        return verifier

    def signed(self, text: str, signature: bytes) -> bool:
        try:
            self._key.verify(signature, text.encode())
        except InvalidSignature:
            return False
        return True

    def note(self, text: str, signature: bytes) -> str:
        return f"{text}\n— {NAME} {b64(self.id + signature)}\n"

    def opens(self, note: "Note") -> bool:
        return any(mark[:4] == self.id and self.signed(note.text, mark[4:]) for mark in note.signatures)


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.verifier = Verifier(key.public_key())

    @classmethod
    def generate(cls) -> "Signer":
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def load(cls, path: Path, *, create: bool) -> "Signer":
        if create and not os.path.lexists(path):
            create_file(path, cls.generate().pem())
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), None)
        except OSError as error:
            raise SetupError(f"cannot read the signing key {path}: {error.strerror}") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise SetupError(
                f"{path} is not an unencrypted Ed25519 key in PEM form; `openssl genpkey -algorithm ed25519` makes one"
            )
        return cls(key)

    def sign(self, text: str) -> bytes:
        return self._key.sign(text.encode())

    def note(self, text: str) -> str:
        return self.verifier.note(text, self.sign(text))

    def pem(self) -> bytes:
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self._key.private_bytes(*form)


class Note(NamedTuple):
    text: str
    signatures: list[bytes]


def parse_notes(text: str) -> list[Note]:
    """Every signed note in a file of them. Raises ValueError if there is none, or anything else."""
    pattern = re.compile(r"((?:[^\n—]+\n)+)\n((?:— \S+ \S+\n)+)")
    text = text.strip() + "\n"
    notes = [
        Note(body, [b64decode(line.split()[2]) for line in lines.splitlines()]) for body, lines in pattern.findall(text)
    ]
    if not notes or pattern.sub("", text).strip():
        raise ValueError("not a signed note")
    return notes


class Checkpoint(NamedTuple):
    log: str
    size: int
    root: bytes

    def text(self) -> str:
        return f"{NAME}/{self.log}\n{self.size}\n{b64(self.root)}\n"

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        """Raises ValueError."""
        if not (found := re.fullmatch(rf"{NAME}/(\w+)\n(\d+)\n(\S+)\n", text)):
            raise ValueError("not a checkpoint")
        return cls(found[1], int(found[2]), b64decode(found[3]))

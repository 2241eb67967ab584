"""A secret of the state directory, from which keyed digests and stand-ins are derived. It never signs or rotates."""

import hmac
import os
from pathlib import Path

from gatewayd.audit.durable import create_file
from gatewayd.errors import SetupError

FILE = "digest.key"


def state_key(state_dir: Path, purpose: str) -> bytes:
    """A key for one purpose. The secret is made on first use."""
    path = state_dir / FILE
    try:
        if not os.path.lexists(path):
            create_file(path, os.urandom(32))
        secret = path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot use the key {path}: {error.strerror}") from None
    if len(secret) != 32:
        raise SetupError(f"{path} is damaged; restore it, or remove it to have a new one made")
    return hmac.digest(secret, purpose.encode(), "sha256")


def readable_state_key(state_dir: Path, purpose: str) -> bytes | None:
    """For those who read a log, and so make nothing. None unless the secret is there and theirs to read."""
    return state_key(state_dir, purpose) if os.access(state_dir / FILE, os.R_OK) else None


def keyed_digest(key: bytes, sha256: str) -> str:
    """Names a version of a file, as its SHA-256 does, but lets nobody without the key test a guess at it."""
    return hmac.digest(key, sha256.encode(), "sha256").hex()

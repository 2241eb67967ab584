"""Large files in which a scan found nothing, so that a later run need only hash a library before it is loaded.

An entry is a keyed hash of the file's digest and of all that the scan depended on, so it changes no answer.
"""

import hashlib
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path

from gatewayd import __version__, limits
from gatewayd.access.asker import Asker

LEAST_BYTES = 1 * limits.MIB
_ENTRY_BYTES = 16
_MOST_BYTES = 1 * limits.MIB


def masking_fingerprint(asker: Asker) -> bytes:
    """Changes with the rules, the policy and the known values. It is keyed, and so may be stored."""
    rules = sorted(
        file.read_bytes() for file in (resources.files("gatewayd.secrets") / "rules").iterdir() if file.is_file()
    )
    known = sorted(asker.detection.known.items()) if asker.detection.known else []
    parts = __version__, metadata.version("kingfisher-secret-scanner"), rules, asker.policy.fingerprint, known
    return hashlib.blake2b(repr(parts).encode(), key=asker.shared.digest_key).digest()


class CleanFiles:
    def __init__(self, file: Path, asker: Asker) -> None:
        self._file, self._key = file, masking_fingerprint(asker)
        stored = file.read_bytes() if file.exists() else b""
        if len(stored) > _MOST_BYTES or len(stored) % _ENTRY_BYTES:
            file.unlink(missing_ok=True)
        self._entries = {stored[at : at + _ENTRY_BYTES] for at in range(0, len(stored), _ENTRY_BYTES)}

    def may_have(self, size: int) -> bool:
        return size >= LEAST_BYTES and self._entry(size) in self._entries

    def has(self, digest: str, *, dependency: bool) -> bool:
        return self._entry(digest, dependency) in self._entries

    def add(self, size: int, digest: str, *, dependency: bool) -> None:
        if size >= LEAST_BYTES and (new := {self._entry(size), self._entry(digest, dependency)} - self._entries):
            self._entries |= new
            with suppress(OSError), self._file.open("ab") as file:  # It is only a cache.
                file.write(b"".join(new))

    def _entry(self, *parts: object) -> bytes:
        return hashlib.blake2b(repr(parts).encode(), key=self._key, digest_size=_ENTRY_BYTES).digest()

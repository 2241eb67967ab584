"""Compiled rules, kept between starts.

Whoever could replace an entry could switch masking off. So an entry counts only if this user owns it and nobody else
may write it. That is asked of the open file, so the folders above may be shared, as under Kubernetes' `fsGroup`.
"""

import hashlib
import logging
import os
import tempfile
from pathlib import Path

log = logging.getLogger("gatewayd")

_DIGEST_BYTES = 32


class CacheEntry:
    """What was compiled from `source`. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, kind: str, source: object) -> None:
        self._path = folder and folder / f"{kind}-{hashlib.sha256(repr(source).encode()).hexdigest()[:32]}"

    def read(self) -> bytes | None:
        if self._path is None:
            return None
        try:
            with open(os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                    return None
                digest, content = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        return content if digest == self._digest(content) else None

    def write(self, content: bytes) -> None:
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as scratch:
                draft = Path(scratch, "entry")
                draft.touch(0o600)
                draft.write_bytes(self._digest(content) + content)
                draft.replace(self._path)
        except OSError as error:
            log.warning("rule_cache_not_written", extra={"path": str(self._path.parent), "cause": error.strerror})

    def _digest(self, content: bytes) -> bytes:
        """It covers the name too, so that one entry cannot be renamed to stand for another."""
        assert self._path
        return hashlib.sha256(self._path.name.encode() + content).digest()

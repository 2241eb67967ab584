"""Landlock around the daemon, so that even a bug in it cannot write to a workspace or connect outwards."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from landlockpy import AccessFS

from gatewayd.fs.paths import beneath
from gatewayd.landlock import confine_self

log = logging.getLogger("gatewayd")

_STATE = (
    AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.REMOVE_FILE
)  # fmt: skip
_SOCKETS = AccessFS.MAKE_SOCK | AccessFS.MAKE_DIR


def confine(state_dir: Path, shared_socket: str, own_sockets: Iterable[str], workspaces: Sequence[str]) -> None:
    """Call it before any thread starts: older kernels confine only the calling thread and its children."""

    def apart(folder: str) -> bool:
        return all(beneath(folder, each) is None and beneath(each, folder) is None for each in workspaces)

    own_folders = {os.path.realpath(os.path.dirname(path)) for path in own_sockets}
    grants = [(str(state_dir), _STATE)]
    for folder in {os.path.realpath(os.path.dirname(shared_socket)), *own_folders}:
        # Clearing a stale socket takes the right to remove any file there.
        grants.append((folder, _SOCKETS | (AccessFS.REMOVE_FILE | AccessFS.RESOLVE_UNIX) * apart(folder)))
    # For the sockets of callers that a reload adds.
    grants += [(parent, _SOCKETS) for parent in filter(apart, map(os.path.dirname, own_folders))]
    if applied := confine_self(grants, may_signal=False):
        log.info("confinement", extra={"applied": True, "landlock_abi": applied.abi, "network": applied.network})
    else:
        log.warning("confinement", extra={"applied": False, "cause": "this kernel has no Landlock"})

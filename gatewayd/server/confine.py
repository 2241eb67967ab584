"""Landlock around the daemon, so that even a bug in it cannot write to a workspace or connect outwards."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import landlockpy
from landlockpy import AccessFS, AccessNet, RestrictFlag, Scope

from gatewayd.fs.paths import beneath

log = logging.getLogger("gatewayd")

# Reading stays free: a reload may name a new workspace, and the policy is what decides reads.
_READ = AccessFS.READ_FILE | AccessFS.READ_DIR
_STATE = (
    AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.REMOVE_FILE
)  # fmt: skip
_SOCKETS = AccessFS.MAKE_SOCK | AccessFS.MAKE_DIR


def confine(state_dir: Path, shared_socket: str, own_sockets: Iterable[str], workspaces: Sequence[str]) -> None:
    """Call it before any thread starts: older kernels confine only the calling thread and its children."""
    if not (abi := landlockpy.abi_version()):
        log.warning("confinement", extra={"applied": False, "cause": "this kernel has no Landlock"})
        return

    def apart(folder: str) -> bool:
        return all(beneath(folder, each) is None and beneath(each, folder) is None for each in workspaces)

    own_folders = {os.path.realpath(os.path.dirname(path)) for path in own_sockets}
    with landlockpy.Ruleset(
        handled_fs=landlockpy.fs_for_abi(abi) & ~_READ,
        handled_net=AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP,
        scoped=Scope.ABSTRACT_UNIX_SOCKET | Scope.SIGNAL,
    ) as rules:
        rules.allow_path(state_dir, _STATE)
        for folder in {os.path.realpath(os.path.dirname(shared_socket)), *own_folders}:
            # Clearing a stale socket takes the right to remove any file there.
            rules.allow_path(folder, _SOCKETS | (AccessFS.REMOVE_FILE | AccessFS.RESOLVE_UNIX) * apart(folder))
        for parent in filter(apart, map(os.path.dirname, own_folders)):
            rules.allow_path(parent, _SOCKETS)  # For the sockets of callers that a reload adds.
        rules.restrict(RestrictFlag.TSYNC)
        log.info("confinement", extra={"applied": True, "landlock_abi": abi, "network": bool(rules.handled_net)})

"""Landlock, as far as the running kernel has it. A restriction is for good, and passes to every child."""

import os
from collections.abc import Iterable
from typing import NamedTuple

import landlockpy
from landlockpy import AccessFS, AccessNet, RestrictFlag, Scope

# Reading stays free: a reload may name a new folder, and the policy is what decides reads.
_READ = AccessFS.READ_FILE | AccessFS.READ_DIR


class Confinement(NamedTuple):
    abi: int
    network: bool
    """Whether this kernel can refuse outward connections."""


def confine_self(grants: Iterable[tuple[str | os.PathLike[str], AccessFS]], *, may_signal: bool) -> Confinement | None:
    """Leaves this process reading, the rights granted beneath each path, and no outward connection.

    Call it before any thread starts: older kernels confine only the calling thread and its children.
    None means that the kernel has no Landlock.
    """
    if not (abi := landlockpy.abi_version()):
        return None
    with landlockpy.Ruleset(
        handled_fs=landlockpy.fs_for_abi(abi) & ~_READ,
        handled_net=AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP,
        scoped=Scope.ABSTRACT_UNIX_SOCKET | (Scope.NONE if may_signal else Scope.SIGNAL),
    ) as rules:
        for path, rights in grants:
            rules.allow_path(path, rights)
        rules.restrict(RestrictFlag.TSYNC)
        return Confinement(abi, bool(rules.handled_net))


def isolate_self() -> None:
    """Puts other processes and their abstract Unix sockets out of reach.

    It restricts no file access, since that would also forbid the mounts of a sandbox nested in this one.
    """
    if scopes := landlockpy.scope_for_abi(landlockpy.abi_version()):
        with landlockpy.Ruleset(handled_fs=AccessFS.NONE, handled_net=AccessNet.NONE, scoped=scopes) as rules:
            rules.restrict()

"""Landlock around the process that serves a view, so that even a bug in it writes nowhere else."""

import os
from collections.abc import Sequence

import landlockpy
from landlockpy import AccessFS

from gatewayd.landlock import Confinement, confine_self

_CHANGE = (
    AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR | AccessFS.REFER
    | AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.MAKE_SYM | AccessFS.MAKE_FIFO | AccessFS.MAKE_SOCK
)  # fmt: skip


def confine(writable: Sequence[str | os.PathLike[str]]) -> Confinement | None:
    """The folders must exist. Open descriptors stay usable, and programs such as git can still be run."""
    if landlockpy.abi_version() == 1:
        return None  # The first Landlock refuses every move between folders, which a view cannot do without.
    grants = [("/", AccessFS.EXECUTE), (os.devnull, AccessFS.WRITE_FILE), *((folder, _CHANGE) for folder in writable)]
    return confine_self(grants, may_signal=True)

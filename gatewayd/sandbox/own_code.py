"""The gateway must never run, or import, what a sandbox could have written (promise 8)."""

import os
import sys

import gatewayd
from gatewayd.errors import SetupError
from gatewayd.fs.paths import beneath


def loaded_from(workspace: str) -> list[str]:
    """The places in the workspace that this process, or the next `gatewayd` that the user types, takes code from."""
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    searched = {
        os.path.realpath(path) for path in (*sys.path, *filter(None, libraries), sys.prefix, *gatewayd.__path__)
    }
    if workspace in searched:
        raise SetupError(
            f"gatewayd loads code from {workspace} itself, where the sandbox could put its own. Install it elsewhere,"
            " start it as `gatewayd` and not by `python -m`, and take that folder out of PYTHONPATH."
        )
    return sorted(path for path in searched if beneath(workspace, path))


def distrust_path(workspace: str) -> list[str]:
    """Take the workspace's folders, such as an active `.venv/bin`, out of the PATH on which we look for git.

    Returns the places in them where a program would be started in our stead.
    """
    folders = [os.path.abspath(folder) for folder in os.get_exec_path()]
    inside = {f for f in folders if any(beneath(workspace, each) is not None for each in (f, os.path.realpath(f)))}
    os.environ["PATH"] = os.pathsep.join(
        f for f in os.get_exec_path() if os.path.isabs(f) and os.path.abspath(f) not in inside
    )
    return sorted(os.path.join(os.path.realpath(folder), "gatewayd") for folder in inside)

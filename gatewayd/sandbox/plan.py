"""What a sandbox is to hold, as plain values. Every path is absolute."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gatewayd.errors import SetupError


class View(NamedTuple):
    """An entry in the root of the FUSE mount, a folder or a file, and where it is seen inside."""

    name: str
    inside: str
    read_only: bool = False


class Bind(NamedTuple):
    """A real folder, writable, on top of a folder that a view shows."""

    real: str
    inside: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    command: Sequence[str]
    cwd: str
    """As seen inside."""
    workspace: str
    """The real one, which is always hidden."""
    home: str
    """The real folder that is kept as the sandbox's `HOME`."""
    views: Sequence[View]
    binds: Sequence[Bind] = ()
    hidden: Sequence[str] = ()
    """Never visible, under any spelling, whether or not they exist yet."""
    tools: Sequence[str] = ()
    """As the user spelled them: a link on the way is followed only if the sandbox cannot have made it."""
    env: Sequence[str] = ()
    """Each is NAME or NAME=VALUE."""
    network: bool = False

    def __post_init__(self) -> None:
        if not self.command or not self.command[0]:
            raise SetupError("There is no command to run. Give one after `--`, as in `gatewayd run -- bash`.")
        check_workspace(self.workspace)
        for entry in self.env:
            if not entry.partition("=")[0] or "\0" in entry:
                raise SetupError(f"{entry!r} names no environment variable. Write NAME or NAME=VALUE.")
        for tool in self.tools:
            if not os.path.exists(tool):
                raise SetupError(f"The tool folder {tool} does not exist. Correct --tool or sandbox.tools.")
            if os.path.realpath(tool) in ("/", real_home()):
                raise SetupError(f"{tool} holds too much to be a tool folder. Name the folders that hold the tools.")
        if any(view.inside == "/" for view in self.views):
            raise SetupError("A sandbox cannot show all of / as a view. Name folders beneath it in host_reads.")


def check_workspace(workspace: str) -> None:
    if not os.path.isdir(workspace):
        raise SetupError(f"The workspace {workspace} is not a folder. Name the project's folder with --workspace.")
    if within(real_home(), os.path.realpath(workspace)):
        raise SetupError(
            f"The workspace {workspace} is, or holds, your home folder, whose start-up files a sandbox must not change."
            " Change to the project's folder, or name it with --workspace."
        )


def real_home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def within(path: str, *folders: str) -> bool:
    """Whether `path` is one of the folders, or lies beneath one."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)

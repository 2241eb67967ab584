"""From a file to a `Policy`, or to every reason why not. A broken policy is never used (promise 6)."""

import contextlib
import grp
import json
import os
import stat
from collections.abc import Sequence

from pydantic import ValidationError

from gatewayd import limits
from gatewayd.errors import PolicyError, Problem, SetupError
from gatewayd.policy.match import Protected
from gatewayd.policy.plugins import Plugin, load_plugin, refuse_inside
from gatewayd.policy.policy import Policy, beside
from gatewayd.policy.schema import Guard, PolicyFile
from gatewayd.policy.yamlfile import YamlFile

DEFAULT = "<default>"


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError(0, "not a regular file")
            return file.read(limits.POLICY_BYTES + 1)
    except OSError as error:
        raise PolicyError([Problem(path, 1, f"cannot read the file: {error.strerror}")]) from None


def default_policy(workspace: str, protected: Protected) -> Policy:
    if not os.path.isdir(workspace):
        raise SetupError(f"the workspace {workspace} is not a folder")
    quoted = json.dumps(os.path.abspath(workspace), ensure_ascii=False)
    return load_policy(DEFAULT, f"version: 1\nname: default\nworkspace: {quoted}\n".encode(errors="replace"), protected)


def load_policy(
    path: str, content: bytes, protected: Protected, *, served: Sequence[str] = (), workspace: str | None = None
) -> Policy:
    """`served` are the workspaces of other policies. `workspace` replaces the file's own, to try a policy out."""
    file = YamlFile(path, content)
    spec = file.validate(PolicyFile)
    # The checks below read the raw values, so that one run reports their problems along with the schema's.
    if workspace:
        workspace = os.path.abspath(workspace)
    elif isinstance(typed := file.raw("workspace"), str) and typed.isprintable():
        workspace = beside(path, typed)
        served = [os.path.realpath(workspace), *served]
    if workspace and not os.path.isdir(workspace):
        file.complain(("workspace",), f"the workspace {workspace} is not a folder")
    try:
        refuse_inside([] if path == DEFAULT else [path], served)
    except ValueError as error:
        file.complain(("workspace",), str(error))
        raise PolicyError(file.problems) from None
    plugins = _plugins(file, served)
    for number, caller in enumerate(spec.callers if spec else []):
        try:
            group_id(caller.socket_group)
        except SetupError as error:
            file.complain(("callers", number, "socket_group"), str(error))
    if spec and not file.problems:
        try:
            return Policy(file, content, spec, workspace or beside(path, spec.workspace), plugins, protected)
        except ValueError as error:
            file.complain((), str(error))
    raise PolicyError(file.problems)


def _plugins(file: YamlFile, served: Sequence[str]) -> list[Plugin]:
    plugins = []
    guards = file.raw("guards")
    for number, guard in enumerate(guards if isinstance(guards, list) else []):
        with contextlib.suppress(ValidationError):  # The schema has reported it.
            spec = Guard.model_validate(guard)
            try:
                plugins.append(load_plugin(spec, f"{file.name}:{file.line('guards', number)}", served))
            except ValueError as error:
                file.complain(("guards", number), str(error))
    return plugins


def group_id(group: str | int | None) -> int | None:
    if group is None or isinstance(group, int):
        return group
    try:
        return int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except KeyError:
        raise SetupError(f"there is no group named {group!r} on this host") from None

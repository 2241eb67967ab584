"""From a file to a `Policy`, or to every reason why not. A broken policy is never used (promise 6)."""

import contextlib
import grp
import json
import os
from collections.abc import Sequence

from pydantic import ValidationError

from gatewayd.errors import PolicyError, Problem, SetupError, UsageError
from gatewayd.policy.disk import FilesOnDisk, beside
from gatewayd.policy.layers import Layer, read_layers
from gatewayd.policy.match import Protected
from gatewayd.policy.merge import Merger, topmost
from gatewayd.policy.plugins import Plugin, load_plugin, refuse_inside
from gatewayd.policy.policy import Policy
from gatewayd.policy.schema import Guard

DEFAULT = "<default>"
_NO_WORKSPACE = "'workspace' is required, unless this is a baseline: check that with --workspace, or through a policy"


def default_text(workspace: str) -> bytes:
    if not os.path.isdir(workspace):
        raise SetupError(f"the workspace {workspace} is not a folder")
    quoted = json.dumps(os.path.abspath(workspace), ensure_ascii=False)
    return f"version: 1\nname: default\nworkspace: {quoted}\n".encode(errors="replace")


def default_policy(workspace: str, protected: Protected) -> Policy:
    return load_policy(DEFAULT, default_text(workspace), protected)


def load_policy(path: str, content: bytes, protected: Protected, *, workspace: str | None = None) -> Policy:
    """`workspace` replaces the file's own, to try a policy out."""
    return build_policy(read_layers(path, content, FilesOnDisk()), protected, workspace=workspace)


def build_policy(
    layers: Sequence[Layer], protected: Protected, *, served: Sequence[str] = (), workspace: str | None = None
) -> Policy:
    """`served` are the workspaces of other policies."""
    # The checks below read raw values, so that one run reports their problems along with the schema's.
    naming = topmost(layers, "workspace").file
    if workspace:
        workspace = os.path.abspath(workspace)
    elif isinstance(typed := naming.raw("workspace"), str) and "\0" not in typed:
        workspace = beside(naming.name, typed)
        served = [os.path.realpath(workspace), *served]
    elif typed is None and not (naming.raw("extends") and _problems(layers)):
        naming.complain((), _NO_WORKSPACE)
    if workspace and not os.path.isdir(workspace):
        naming.complain(("workspace",), f"the workspace {workspace} is not a folder")
    try:
        refuse_inside(files_of(layers), served)
    except ValueError as error:
        naming.complain(("workspace",), str(error))
        raise PolicyError(_problems(layers)) from None
    plugins = [plugin for layer in layers for plugin in _plugins(layer, served)]
    _check_groups(topmost(layers, "callers"))
    try:
        merger = Merger(layers, workspace or "/")
        if problems := [*_problems(layers), *merger.loosenings()]:
            raise PolicyError(problems)
        return Policy(layers, merger.spec(), plugins, protected)
    except ValueError as error:
        raise PolicyError([Problem(layers[-1].path, 1, str(error))]) from None


def refuse_looser_flags(policy: Policy, *, network: bool, env: Sequence[str], tools: Sequence[str]) -> None:
    """Flags may add to a policy's `sandbox`, but not loosen a baseline's. `env` are names. Raises `UsageError`."""
    given = {"network": network, "env": list(env), "tools": [os.path.abspath(os.path.expanduser(t)) for t in tools]}
    baselines = policy.layers[:-1]
    if not baselines:
        return
    sandbox = {key: value for key, value in given.items() if value}
    flags = Layer(
        "<flags>", json.dumps({"version": 1, "sandbox": sandbox}, ensure_ascii=False).encode(errors="replace")
    )
    flags.baselines = list(baselines)
    if problems := [*flags.file.problems, *Merger([*baselines, flags], policy.roots.workspace).loosenings()]:
        raise UsageError("; ".join(problem.message for problem in problems))


def files_of(layers: Sequence[Layer]) -> list[str]:
    return [layer.path for layer in layers if layer.path != DEFAULT]


def _problems(layers: Sequence[Layer]) -> list[Problem]:
    return [problem for layer in layers for problem in layer.file.problems]


def _plugins(layer: Layer, served: Sequence[str]) -> list[Plugin]:
    plugins = []
    guards = layer.file.raw("guards")
    for number, guard in enumerate(guards if isinstance(guards, list) else []):
        with contextlib.suppress(ValidationError):  # The schema has reported it.
            spec = Guard.model_validate(guard)
            try:
                plugins.append(load_plugin(spec, layer.source("guards", number), served))
            except ValueError as error:
                layer.file.complain(("guards", number), str(error))
    return plugins


def _check_groups(layer: Layer) -> None:
    for number, caller in enumerate(layer.spec.callers):
        try:
            group_id(caller.socket_group)
        except SetupError as error:
            layer.file.complain(("callers", number, "socket_group"), str(error))


def group_id(group: str | int | None) -> int | None:
    if group is None or isinstance(group, int):
        return group
    try:
        return int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except KeyError:
        raise SetupError(f"there is no group named {group!r} on this host") from None

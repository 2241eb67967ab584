"""The sandbox's file system, as arguments for bubblewrap.

- A hidden path is left out, not covered: the folders above it are rebuilt from their other entries. A cover would
  fall off when the file is replaced outside, as an editor does on saving, and could not cover what is made later.
- So bubblewrap makes mount points only in memory. What belongs beneath the private home, where an earlier or a
  concurrent sandbox may have put links, it mounts under `STAGE`, for `home.py` to move once the host is out of reach.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from gatewayd.errors import SetupError
from gatewayd.sandbox.plan import Plan, real_home, within
from gatewayd.sandbox.surroundings import Surroundings

FUSE_ROOT = "/sys/class"
"""Where the launcher mounts FUSE in its own namespace: a folder that every host has and no sandbox needs."""
STAGE = "/run/stage"
MOUNTS = 2_000
"""Bubblewrap takes 9,000 arguments, and its time grows with the square of the mounts."""
_LINKS_IN_A_PATH = 40
_SCRATCH = ("/tmp", "/var/tmp", "/run")


@dataclass(frozen=True)
class Layout:
    arguments: list[str]
    staged: list[str]
    """Paths beneath the private home, each of which waits at the same path under `STAGE`."""


def home_inside(plan: Plan) -> str:
    """The usual path if it is free, so that `~/.pyenv` and `/home/me/.pyenv` stay one folder."""
    home = real_home()
    return "/run/home" if home == "/" or within(home, *(view.inside for view in plan.views)) else home


def lay_out(plan: Plan, around: Surroundings, home: str) -> Layout:
    hidden = _spellings([plan.workspace, plan.home, *plan.hidden, *around.hidden])
    own = {"/proc": ["--proc"], "/dev": ["--dev"]}
    own |= {folder: ["--perms", "1777", "--tmpfs"] for folder in _SCRATCH}
    own |= {STAGE: ["--tmpfs"], home: ["--bind", plan.home]}
    tree = _HostTree(absent=[*hidden, *(view.inside for view in plan.views)], replaced=[*own, real_home()])
    for path in filter(os.path.isabs, (os.path.expanduser("~"), plan.cwd, *around.env["PATH"].split(":"))):
        tree.follow(path)
    tree.show(around.shown)

    steps = tree.steps | own
    for view in plan.views:
        steps[view.inside] = ["--ro-bind" if view.read_only else "--bind", f"{FUSE_ROOT}/{view.name}"]
    steps |= {bind.inside: ["--bind", bind.real] for bind in plan.binds}
    if len(steps) > MOUNTS:
        raise SetupError(
            f"The sandbox would need over {MOUNTS:,} mounts, because a large folder that it shows also holds the"
            " workspace, the policy or the state directory. Name narrower tool folders, or move those."
        )

    beneath_home = [path for path in steps if path != home and within(path, home)]
    places = {path: path for path in steps} | {path: STAGE + path for path in beneath_home}
    arguments = []
    for path in sorted(steps, key=places.__getitem__):  # A folder sorts before what it holds.
        arguments += [*steps[path], places[path]]
    for path in tree.rebuilt:
        arguments += ["--remount-ro", places[path]]
    return Layout([*arguments, "--remount-ro", "/"], outermost(beneath_home))


class _HostTree:
    """The parts of the host that are seen read-only. `steps` maps a path to the arguments that make it."""

    def __init__(self, absent: list[str], replaced: list[str]) -> None:
        self.steps: dict[str, list[str]] = {}
        self.rebuilt: list[str] = []
        self._absent = absent
        self._gaps = {*absent, *replaced}
        self._above_gaps = {str(parent) for gap in self._gaps for parent in PurePath(gap).parents}

    def show(self, paths: Iterable[str]) -> None:
        found = {real for path in paths if (real := self.follow(path)) and os.path.exists(real)}
        for real in sorted(found - {"/"}):
            if not self._bound(real):
                self._add(real)
        self.steps = {path: step for path, step in self.steps.items() if not self._bound(os.path.dirname(path))}

    def follow(self, path: str) -> str | None:
        """The real path, with each link on the way repeated inside. None if the way leads through what is absent,
        where a sandbox may have made the next link."""
        real, ahead, links = "/", path.split("/"), 0
        while ahead:
            step = os.path.normpath(os.path.join(real, ahead.pop(0)))
            if within(step, "/proc", *self._absent) or links > _LINKS_IN_A_PATH:
                return None
            if os.path.islink(step):
                target = os.readlink(step)
                self.steps[step] = ["--symlink", target]
                real, ahead, links = "/" if os.path.isabs(target) else real, target.split("/") + ahead, links + 1
            else:
                real = step
        return real

    def _bound(self, path: str) -> bool:
        """Whether the path is already seen as part of a whole folder."""
        while path != "/" and path not in self.steps:
            path = os.path.dirname(path)
        return path in self.steps and self.steps[path][0] == "--ro-bind-try"

    def _add(self, path: str) -> None:
        if path in self._gaps or path in self.rebuilt:
            return
        if os.path.islink(path):
            self.steps[path] = ["--symlink", os.readlink(path)]
        elif path in self._above_gaps and os.path.isdir(path):
            self.steps[path] = ["--tmpfs"]
            self.rebuilt.append(path)
            for name in os.listdir(path) if os.access(path, os.R_OK) else ():
                self._add(os.path.join(path, name))
        elif os.path.isdir(path) or os.path.isfile(path):
            self.steps[path] = ["--ro-bind-try", path]


def outermost(paths: list[str]) -> list[str]:
    known = set(paths)
    return [path for path in paths if known.isdisjoint(map(str, PurePath(path).parents))]


def _spellings(paths: Iterable[str]) -> set[str]:
    """The real paths, and wherever else the host has mounted the same files or a part of them."""
    with open("/proc/self/mountinfo", "rb") as table:
        rows = [[_unescape(column) for column in row.split(b" ")[2:5]] for row in table]
    mounts = {point: (device, root) for device, root, point in rows}
    spellings = set()
    for path in map(os.path.realpath, paths):
        spellings.add(path)
        if not (holders := [point for point in mounts if within(path, point)]):
            continue
        point = max(holders, key=len)
        device, root = mounts[point]
        source = _rebase(path, point, root)
        for other_point, (other_device, other_root) in mounts.items():
            if other_device == device and within(source, other_root):
                spellings.add(_rebase(source, other_root, other_point))
            elif other_device == device and within(other_root, source):
                spellings.add(other_point)
    return spellings


def _rebase(path: str, old: str, new: str) -> str:
    return os.path.normpath(os.path.join(new, os.path.relpath(path, old)))


def _unescape(column: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), column))

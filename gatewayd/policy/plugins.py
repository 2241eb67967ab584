"""Importing and running plug-in guards (promise 6)."""

import importlib
import importlib.metadata
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from gatewayd.fs.paths import beneath
from gatewayd.guard import Decision, GuardRequest, ReadGuard
from gatewayd.policy.match import Rule
from gatewayd.policy.schema import Guard

log = logging.getLogger("gatewayd")


class Plugin(NamedTuple):
    rule: Rule
    guard: ReadGuard
    files: list[str]

    def check(self, request: GuardRequest) -> Decision:
        """The guard's decision. Anything else that it returns or raises denies."""
        try:
            decision = self.guard.check(request)
            cap = decision.max_file_bytes
            if not isinstance(decision, Decision) or not (cap is None or (isinstance(cap, int) and cap >= 0)):
                raise TypeError(f"a guard returned {decision!r}")
            return decision if decision.allowed is True else Decision.deny(str(decision.message))
        except BaseException:
            log.exception("guard_failed", extra={"guard": self.rule.name})
            return Decision.deny("the guard failed; its error is in the gateway's log")


def load_plugin(spec: Guard, source: str, workspaces: Sequence[str]) -> Plugin:
    """Raises ValueError. No code inside a workspace is run to find out that it is there."""
    target = spec.use
    if ":" not in target:
        points = importlib.metadata.entry_points(group="gatewayd.guards", name=target)
        if not points:
            raise ValueError(f"no installed package has the guard {target!r}; write 'module:Class' or install it")
        target = next(iter(points)).value
    module, _, attribute = target.partition(":")
    files: list[str] = []
    try:
        with _without_working_directory():
            importlib.invalidate_caches()
            names = module.split(".")
            # Finding a submodule imports its parent, so the parent is vetted first.
            for count in range(1, len(names) + 1):
                found = importlib.util.find_spec(".".join(names[:count]))
                if found is None:
                    raise ImportError(f"no module named {module!r}; install it beside gatewayd")
                files += [found.origin] if found.has_location and found.origin else []
                files += found.submodule_search_locations or []
                refuse_inside(files, workspaces)
            factory = reduce(getattr, attribute.split("."), importlib.import_module(module))
            guard = factory(**spec.arguments)  # type: ignore[operator]
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load the guard {spec.use!r}: {error}") from None
    if not callable(getattr(guard, "check", None)):
        raise ValueError(f"the guard {spec.use!r} has no check(request) method")
    return Plugin(Rule(f"guard:{spec.use}", source=source), guard, files)


class WithinReach(ValueError):
    def __init__(self, file: str, workspace: str) -> None:
        super().__init__(f"{file} is inside the workspace {workspace}, where an agent could rewrite it; move it out")
        self.workspace = workspace


def refuse_inside(files: Sequence[str], workspaces: Sequence[str]) -> None:
    """Raise `WithinReach` if an agent could rewrite one of `files`, or redirect a link on the way to it."""
    for file in files:
        for place in _places(os.path.abspath(file)):
            for workspace in workspaces:
                if beneath(workspace, place):
                    raise WithinReach(file, workspace)


def _places(path: str, hops: int = 8) -> Iterator[str]:
    """Where each component of a path really is, and each component of the links among them."""
    while path != "/":
        path, name = os.path.split(path)
        yield (place := os.path.join(os.path.realpath(path), name))
        if hops and os.path.islink(place):
            yield from _places(os.path.normpath(os.path.join(os.path.dirname(place), os.readlink(place))), hops - 1)


@contextmanager
def _without_working_directory() -> Iterator[None]:
    saved = sys.path
    sys.path = [entry for entry in saved if os.path.isabs(entry)]
    try:
        yield
    finally:
        sys.path = saved

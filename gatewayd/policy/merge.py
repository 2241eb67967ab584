"""From a policy's layers to the one spec that is in force. No layer makes it looser than a baseline beneath it.

What forbids (denies, guards, patterns, protected names) adds up. Of a cap or a switch, the strictest value counts. Of a
list that allows, only the entries count that every layer with such a list covers. What a baseline leaves unsaid is
left to the layers over it, except that its `secrets` section counts whole, since each key there can undo the others.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from gatewayd.errors import Problem
from gatewayd.fs.paths import beneath
from gatewayd.policy import globs
from gatewayd.policy.disk import beside
from gatewayd.policy.layers import Layer
from gatewayd.policy.match import Patterns, regexes, within
from gatewayd.policy.roots import ON_HOST, Roots, expand_home
from gatewayd.policy.schema import PolicyFile
from gatewayd.policy.yamlfile import Place

Key = tuple[str, ...]
Settings = dict[Key, Any]
"""What a layer sets, as in `{("limits", "max_file_bytes"): 1024}`."""

_CONTENT, _EXCEPT, _ALLOW_IN = ("secrets", "content"), ("secrets", "except"), ("secrets", "allow_in")
_TOOLS, _PROTECT, _UNPROTECT = ("sandbox", "tools"), ("sandbox", "protect"), ("sandbox", "unprotect")
_HOST_READS = ("host_reads",)
_ADDED_UP = {("secrets", "patterns"), ("secrets", "values_from"), _PROTECT}
_BOUNDED = {"secrets", "limits", "sandbox", "host_reads", "allow_hard_links"}


class Merger:
    def __init__(self, layers: Sequence[Layer], workspace: str) -> None:
        self._layers = layers
        self._workspace = workspace
        self._settings = {layer: _settings(layer) for layer in layers}
        for baseline in layers[:-1]:
            if "secrets" in baseline.spec.model_fields_set:
                self._imply_secrets(baseline)

    def _imply_secrets(self, baseline: Layer) -> None:
        settings = self._settings[baseline]
        said = {key: value for layer in (*baseline.baselines, baseline) for key, value in self._settings[layer].items()}
        defaults: Settings = {_CONTENT: "mask", _EXCEPT: []}
        if said.get(_CONTENT) != "allow":
            defaults[_ALLOW_IN] = []
        settings |= {key: value for key, value in defaults.items() if key not in said}

    def spec(self) -> PolicyFile:
        merged: dict[str, Any] = {"version": 1, "name": self._layers[-1].spec.name}
        for key in dict.fromkeys(key for settings in self._settings.values() for key in settings):
            values = [settings[key] for settings in self._settings.values() if key in settings]
            section = reduce(lambda outer, name: outer.setdefault(name, {}), key[:-1], merged)
            section[key[-1]] = self._strictest(key, values)
        specs = [layer.spec for layer in self._layers]
        return PolicyFile.model_validate(merged).model_copy(
            update={
                "workspace": self._workspace,
                "workspace_as": topmost(self._layers, "workspace_as").spec.workspace_as,
                "callers": topmost(self._layers, "callers").spec.callers,
                "deny": [deny for spec in specs for deny in spec.deny],
                "guards": [guard for spec in specs for guard in spec.guards],
            }
        )

    def _strictest(self, key: Key, values: Sequence[Any]) -> Any:
        if not isinstance(values[0], list):
            return min(values, key=_looseness)
        if key in _ADDED_UP:
            return [entry for entries in values for entry in entries]
        tests = [(entries, self._covering(key, entries)) for entries in values]
        kept = [
            entry
            for entries in values
            for entry in entries
            if all(other is entries or covers(entry) for other, covers in tests)
        ]
        return list(dict.fromkeys(kept))

    def _covering(self, key: Key, entries: Sequence[str]) -> Callable[[str], bool]:
        """A test for whether an entry surely allows nothing that `entries` do not."""
        if key == _HOST_READS:
            roots = Roots(self._workspace, None, entries)
            return lambda entry: all(map(roots.includes, Roots(self._workspace, None, [entry]).host_reads))
        if key == _TOOLS:
            return lambda entry: any(_holds(tool, entry) for tool in entries)
        if key == ("sandbox", "env"):
            return entries.__contains__
        return within(entries)

    def loosenings(self) -> Iterator[Problem]:
        """Each attempt of a layer to loosen a baseline. `spec` ignores them, but their author must know."""
        for layer in self._layers:
            for baseline in layer.baselines:
                checks = self._looser_settings, self._looser_denies, self._ways_round
                for place, what, set_at in (found for check in checks for found in check(layer, baseline)):
                    message = f"{what} would loosen the baseline at {baseline.source(*set_at)}"
                    yield Problem(layer.path, layer.file.line(*place), message)

    def _looser_settings(self, layer: Layer, baseline: Layer) -> Iterator[tuple[Place, str, Place]]:
        for key, value in self._settings[layer].items():
            if key in _ADDED_UP or (bound := self._settings[baseline].get(key)) is None:
                continue
            if isinstance(value, list):
                covers = self._covering(key, bound)
                for number, entry in enumerate(value):
                    if not covers(entry):
                        yield (*key, number), f"{'.'.join(key)}: {entry!r}", key
            elif _looseness(value) > _looseness(bound):
                yield key, f"{'.'.join(key)}: {str(value).lower()} in place of {str(bound).lower()}", key

    def _looser_denies(self, layer: Layer, baseline: Layer) -> Iterator[tuple[Place, str, Place]]:
        """A baseline's deny, repeated with more exceptions."""
        denies = {deny.path.casefold(): (number, deny) for number, deny in enumerate(baseline.spec.deny)}
        for number, deny in enumerate(layer.spec.deny):
            if deny.excepted and (same := denies.get(deny.path.casefold())):
                covers = within(same[1].excepted)
                for index, entry in enumerate(deny.excepted):
                    if not covers(entry):
                        yield ("deny", number, "except", index), f"deny.except: {entry!r}", ("deny", same[0])

    def _ways_round(self, layer: Layer, baseline: Layer) -> Iterator[tuple[Place, str, Place]]:
        """Sandbox keys that would undo other keys of a baseline."""
        own, bound = self._settings[layer], self._settings[baseline]
        for number, entry in enumerate(own.get(_UNPROTECT, [])):
            if within(bound.get(_PROTECT, []))(entry):
                yield (*_UNPROTECT, number), f"sandbox.unprotect: {entry!r}", _PROTECT
        for number, tool in enumerate(own.get(_TOOLS, [])):
            if _TOOLS in bound:
                break
            place, what = (*_TOOLS, number), f"sandbox.tools: {tool!r}, which is mounted as it is,"
            if _HOST_READS in bound and not self._covering(_HOST_READS, bound[_HOST_READS])(globs.escape(tool)):
                yield place, what, _HOST_READS
            for index, deny in enumerate(baseline.spec.deny):
                if _exposes(tool, deny.path):
                    yield place, what, ("deny", index)


def topmost(layers: Sequence[Layer], key: str) -> Layer:
    """The last layer that gives a key, or else the policy's own."""
    return next((layer for layer in reversed(layers) if layer.file.raw(key)), layers[-1])


def _settings(layer: Layer) -> Settings:
    def flat(key: Key, value: object) -> Iterator[tuple[Key, object]]:
        if isinstance(value, dict):
            for name, inner in value.items():
                yield from flat((*key, name), inner)
        else:
            yield key, value

    settings: Settings = dict(
        flat((), layer.spec.model_dump(include=_BOUNDED, by_alias=True, exclude_unset=True, exclude_none=True))
    )
    if _TOOLS in settings:
        settings[_TOOLS] = [beside(layer.path, tool) for tool in settings[_TOOLS]]
    return settings


def _looseness(value: str | float) -> float:
    return ("deny", "mask", "allow").index(value) if isinstance(value, str) else value


def _holds(folder: str, path: str) -> bool:
    return beneath(os.path.realpath(folder), os.path.realpath(path)) is not None


def _exposes(tool: str, deny: str) -> bool:
    """Whether a tool is denied, or holds a place that a deny names by its absolute path."""
    absolute = [expand_home(spelling) for spelling in globs.spellings(deny) if spelling.startswith(("/", "~/"))]
    if any(_holds(tool, globs.split_literal(spelling)[0]) for spelling in absolute):
        return True
    return bool(
        Patterns([regexes(deny)], ignore_case=True).matching([ON_HOST + tool, ON_HOST + os.path.realpath(tool)])
    )

"""A loaded policy: the first guard. It judges names, and never looks at the disk."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gatewayd.display import printable
from gatewayd.fs.paths import unservable
from gatewayd.model.events import CitedPolicy
from gatewayd.policy import builtin
from gatewayd.policy.layers import Layer
from gatewayd.policy.match import Denies, Folders, Patterns, Protected, Rule, regexes
from gatewayd.policy.plugins import Plugin
from gatewayd.policy.roots import ON_HOST, Roots
from gatewayd.policy.schema import PolicyFile
from gatewayd.policy.slips import also_meant
from gatewayd.secrets.patterns import OwnPatterns

_REMEMBERED = 30_000
_UNSERVABLE = Rule("unservable-name", "names with control characters or bytes that are not UTF-8 are never served")


class Verdict(NamedTuple):
    denied_by: Rule | None
    root: str | None
    """None if the path is neither in the workspace nor on the allowlist."""
    allowed_by: str
    max_file_bytes: int
    hard_links: bool
    host: bool
    shown: str
    content: Literal["mask", "deny", "allow"]
    """What to do with credentials in it."""
    dependency: bool
    """Whether it is inside `node_modules/` or `site-packages/`."""
    shared_links: bool
    """Whether package managers and compilers make hard links here, so that a view implies `hard_links`."""


class Policy:
    def __init__(
        self, layers: Sequence[Layer], spec: PolicyFile, plugins: Sequence[Plugin], protected: Protected
    ) -> None:
        self.layers = layers
        """Its baselines, lowest first, and then its own file."""
        self.spec = spec
        """What is in force, with the layers merged."""
        self.path, self.content, self.digest = layers[-1].path, layers[-1].content, layers[-1].digest
        self.name = spec.name or printable(Path(self.path).stem)
        self.cited = CitedPolicy(self.name, self.digest, tuple(layer.digest for layer in layers[:-1]))
        """How audit records name it."""
        self.fingerprint = hashlib.sha256("".join(layer.digest for layer in layers).encode()).hexdigest()
        """Changes when any layer does."""
        own = list(dict.fromkeys((pattern.name, pattern.regex) for pattern in spec.secrets.patterns))
        self.patterns = OwnPatterns(own) if own else None
        self.plugins = plugins
        self.protected = protected
        assert spec.workspace is not None
        self.roots = roots = Roots(spec.workspace, spec.workspace_as, spec.host_reads)
        self._denies = Denies([rule for layer in layers for rule in _denies_of(layer, roots)])
        self._secrets = builtin.built_in_secrets()
        self._listed = Patterns((regexes(pattern, roots) for pattern in spec.secrets.values_from), ignore_case=True)
        self._unmasked = Patterns(map(regexes, spec.secrets.allow_in))
        self._protect = Patterns((regexes(pattern, roots) for pattern in spec.sandbox.protect), ignore_case=True)
        self._unprotect = Patterns(map(regexes, spec.sandbox.unprotect))
        self._not_secret = Patterns(map(regexes, spec.secrets.excepted))
        self._hard_links = Patterns(map(regexes, spec.allow_hard_links))
        self._caps = list(spec.limits.max_file_bytes_for.items())
        self._capped = Patterns((regexes(pattern, roots) for pattern, _ in self._caps), ignore_case=True)
        self._verdicts: dict[str, Verdict] = {}

    def rules(self) -> list[Rule]:
        """Everything that can deny, in the order of asking."""
        return [*self._denies.rules, *self._secrets.rules, *(plugin.rule for plugin in self.plugins)]

    def verdict(self, path: str) -> Verdict:
        """What the rules say of an absolute path. It depends on the name alone, so it can be remembered."""
        verdict = self._verdicts.get(path)
        if verdict is None:
            verdict = self._judge(path)
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            if len(path) <= 256:
                self._verdicts[path] = verdict
        return verdict

    def _judge(self, path: str) -> Verdict:
        """Every new name of a view or a walk comes through here, so a set with no patterns is not asked."""
        spec, roots = self.spec, self.roots
        subjects = roots.subjects(path)
        if host := subjects[0][0] == ON_HOST:
            tops = roots.from_host_tops(path)
            root, allowed_by = roots.cover(path) or (None, "")
        else:
            tops, root, allowed_by = [], roots.workspace, "workspace"
        cap = spec.limits.max_file_bytes
        for number in self._capped.matching(subjects + tops) if self._caps else ():
            cap = min(cap, self._caps[number][1])
        hard_links = bool(spec.allow_hard_links and self._hard_links.matching(subjects))
        content = "allow" if spec.secrets.allow_in and self._unmasked.matching(subjects) else spec.secrets.content
        dependency = builtin.dependency_folder(subjects[0]) is not None
        shared_links = dependency or "/target/" in subjects[0]
        rule, shown = self._denying(path, subjects, tops), roots.shown(path)
        return Verdict(rule, root, allowed_by, cap, hard_links, host, shown, content, dependency, shared_links)

    def _denying(self, path: str, subjects: Sequence[str], tops: Sequence[str]) -> Rule | None:
        if self.protected.covers(path):
            return Protected.RULE
        if unservable(path):
            return _UNSERVABLE
        if self._denies.rules and (rules := self._denies.matching(subjects, tops)):
            return rules[0]
        rule = self._secrets.first(subjects)
        return rule if rule and not self._not_secret.matching(subjects) else None

    def may_hold_values(self, name: str) -> bool:
        """A cheap first test for `holds_values`, on a file's name. Any name may lie in a listed folder."""
        return builtin.may_be_env_file(name) or bool(self.spec.secrets.values_from)

    def holds_values(self, path: str) -> Literal["env", "listed"] | None:
        """Whether a workspace file gives known values: as a denied env file, or since `values_from` names it."""
        if self.roots.relative(path) is None:
            return None
        subjects, name = self.roots.subjects(path), path.rpartition("/")[2]
        if self._listed.matching(subjects):
            return "listed"
        if not (builtin.may_be_env_file(name) and self._secrets.is_env_file(name)):
            return None
        verdict = self.verdict(path)
        return "env" if verdict.denied_by and not verdict.dependency else None

    def protects(self, path: str, more: Sequence[str] = ()) -> bool:
        """Whether a sandbox's changes to a path stay private. `more` are absolute folders that count as built in."""
        subjects = self.roots.subjects(path)
        if self._protect.matching(subjects):
            return True
        built_in = builtin.built_in_protected_names().matching([builtin.outside_dependencies(subjects[0])])
        return bool(built_in or (more and Folders(more).covers(path))) and not self._unprotect.matching(subjects)

    def caps(self, path: str) -> list[tuple[str, int]]:
        """The entries of `max_file_bytes_for` that match a path."""
        return [self._caps[n] for n in sorted(self._capped.matching(self._all_subjects(path)))]

    def seals(self, folder: str) -> bool:
        """Whether no exception can make anything beneath a folder readable, so that a walk need not enter it."""
        subjects = self.roots.subjects(folder)
        return (
            self.protected.covers(folder)
            or self._denies.seals(self._all_subjects(folder))
            or (not self.spec.secrets.excepted and self._secrets.first(subjects, copies=False) is not None)
        )

    def _all_subjects(self, path: str) -> list[str]:
        subjects = self.roots.subjects(path)
        return subjects + self.roots.from_host_tops(path) if subjects[0][0] == ON_HOST else subjects


def _denies_of(layer: Layer, roots: Roots) -> Iterator[tuple[Rule, list[str], list[str]]]:
    for number, deny in enumerate(layer.spec.deny):
        rule = Rule(f"deny:{deny.path}", (deny.reason or "").strip(), layer.source("deny", number))
        patterns = [deny.path, *also_meant(deny.path, spans_lines=("deny", number) in layer.file.spanning)]
        denied = [expression for pattern in patterns for expression in regexes(pattern, roots)]
        yield rule, denied, [expression for pattern in deny.excepted for expression in regexes(pattern)]
    for number, pattern in enumerate(layer.spec.secrets.values_from):
        rule = Rule(f"values_from:{pattern}", "it holds secret values", layer.source("secrets", "values_from", number))
        yield rule, list(regexes(pattern, roots)), []

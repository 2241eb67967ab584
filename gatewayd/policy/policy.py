"""A loaded policy: the first guard. It judges names, and never looks at the disk."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gatewayd.display import printable
from gatewayd.fs.paths import unservable
from gatewayd.model.events import CitedPolicy
from gatewayd.policy import builtin
from gatewayd.policy.layers import Layer
from gatewayd.policy.match import Denies, Folders, Patterns, Protected, Rule, regexes
from gatewayd.policy.plugins import Plugin
from gatewayd.policy.roots import Roots
from gatewayd.policy.schema import PolicyFile
from gatewayd.policy.yamlfile import YamlFile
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
        self,
        file: YamlFile,
        content: bytes,
        spec: PolicyFile,
        workspace: str,
        plugins: Sequence[Plugin],
        protected: Protected,
    ) -> None:
        self.file = file
        self.content = content
        sandbox = spec.sandbox.model_copy(update={"tools": [self.beside(tool) for tool in spec.sandbox.tools]})
        self.spec = spec.model_copy(update={"sandbox": sandbox})
        self.layers = [Layer(file, content)]
        self.name = spec.name or printable(Path(file.name).stem)
        self.digest = hashlib.sha256(content).hexdigest()
        self.cited = CitedPolicy(self.name, self.digest)
        """How audit records name it."""
        self.fingerprint = hashlib.sha256("".join(layer.digest for layer in self.layers).encode()).hexdigest()
        """Changes when any layer does."""
        own = [(pattern.name, pattern.regex) for pattern in spec.secrets.patterns]
        self.patterns = OwnPatterns(own) if own else None
        self.plugins = plugins
        self.protected = protected
        self.roots = roots = Roots(workspace, spec.workspace_as, spec.host_reads)
        self._denies = Denies(
            [
                (
                    Rule(f"deny:{deny.path}", (deny.reason or "").strip(), self.source("deny", number)),
                    list(regexes(deny.path, roots)),
                    [expression for pattern in deny.excepted for expression in regexes(pattern)],
                )
                for number, deny in enumerate(spec.deny)
            ]
            + [
                (
                    Rule(f"values_from:{pattern}", "it holds secret values", self.source("secrets", "values_from", n)),
                    list(regexes(pattern, roots)),
                    [],
                )
                for n, pattern in enumerate(spec.secrets.values_from)
            ]
        )
        self._secrets = builtin.built_in_secrets()
        self._listed = Patterns((regexes(pattern, roots) for pattern in spec.secrets.values_from), ignore_case=True)
        self._unmasked = Patterns(map(regexes, spec.secrets.allow_in))
        self._protect = Patterns((regexes(pattern, roots) for pattern in sandbox.protect), ignore_case=True)
        self._unprotect = Patterns(map(regexes, sandbox.unprotect))
        self._not_secret = Patterns(map(regexes, spec.secrets.excepted))
        self._hard_links = Patterns(map(regexes, spec.allow_hard_links))
        self._caps = list(spec.limits.max_file_bytes_for.items())
        self._capped = Patterns((regexes(pattern, roots) for pattern, _ in self._caps), ignore_case=True)
        self._verdicts: dict[str, Verdict] = {}

    def source(self, *place: str | int) -> str:
        return f"{self.file.name}:{self.file.line(*place)}"

    def sources(self) -> dict[str, str]:
        """FILE:LINE by the name of a rule."""
        rules = [*self._denies.rules, *self._secrets.rules, *(plugin.rule for plugin in self.plugins)]
        return {
            "workspace": self.source("workspace"),
            "secrets.content": self.source("secrets", "content"),
            **{f"host_reads:{entry}": self.source("host_reads", n) for n, entry in enumerate(self.spec.host_reads)},
            **{rule.name: rule.source for rule in reversed(rules)},
        }

    def beside(self, path: str) -> str:
        return beside(self.file.name, path)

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
        subjects = self.roots.subjects(path)
        if self.protected.covers(path):
            rule: Rule | None = Protected.RULE
        elif unservable(path):
            rule = _UNSERVABLE
        else:
            rule = next(iter(self._denies.matching(subjects)), None)
            if not rule and not self._not_secret.matching(subjects):
                rule = self._secrets.first(subjects)
        root, allowed_by = self.roots.cover(path) or (None, "")
        cap = min([self.spec.limits.max_file_bytes, *(self._caps[n][1] for n in self._capped.matching(subjects))])
        hard_links = bool(self._hard_links.matching(subjects))
        host = self.roots.relative(path) is None
        content = "allow" if self._unmasked.matching(subjects) else self.spec.secrets.content
        dependency = builtin.dependency_folder(subjects[0]) is not None
        shared_links = dependency or "/target/" in subjects[0]
        shown = self.roots.shown(path)
        return Verdict(rule, root, allowed_by, cap, hard_links, host, shown, content, dependency, shared_links)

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
        return [self._caps[n] for n in sorted(self._capped.matching(self.roots.subjects(path)))]

    def seals(self, folder: str) -> bool:
        """Whether no exception can make anything beneath a folder readable, so that a walk need not enter it."""
        subjects = self.roots.subjects(folder)
        return (
            self.protected.covers(folder)
            or self._denies.seals(subjects)
            or (not self.spec.secrets.excepted and self._secrets.first(subjects, copies=False) is not None)
        )


def beside(file: str, path: str) -> str:
    """A path that a policy file gives, made absolute."""
    return os.path.abspath(os.path.join(os.path.dirname(os.path.abspath(file)), os.path.expanduser(path)))

"""Which rule denies a path (promise 2).

Any matching deny wins, in any order. An exception belongs to its own rule. Denies ignore letter
case and exceptions respect it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gatewayd.fs.paths import beneath, join
from gatewayd.policy import globs
from gatewayd.policy.roots import ABSOLUTE, IN_WORKSPACE, ON_HOST, Roots, expand_home
from gatewayd.policy.yamlfile import YamlFile


class Rule(NamedTuple):
    name: str
    reason: str = ""
    source: str = ""
    """FILE:LINE, for operators only."""


def regexes(pattern: str, roots: Roots | None = None) -> Iterator[str]:
    """What a policy's pattern matches. With `roots`, one that names a link also covers the link's target."""
    for spelling in globs.spellings(pattern):
        if not spelling.startswith(("/", "~/")):
            tags = IN_WORKSPACE + ON_HOST if globs.floats(spelling) else IN_WORKSPACE
            yield globs.regex(globs.anchored(spelling), tags=tags)
            continue
        # People mean either the absolute path or the workspace's top.
        absolute, inside = expand_home(spelling), spelling.removeprefix("~")
        yield globs.regex(absolute, tags=ABSOLUTE + ON_HOST)
        yield globs.regex(inside, tags=IN_WORKSPACE)
        if roots:
            for full in (absolute, globs.escape(roots.workspace) + inside):
                literal, rest = globs.split_literal(full)
                if (real := os.path.realpath(roots.respell(literal))) != literal:
                    yield globs.regex(join(globs.escape(real), rest), tags=ABSOLUTE + ON_HOST)


class Patterns:
    """Groups of expressions. `matching` tells which groups match any subject of a path."""

    def __init__(self, groups: Iterable[Iterable[str]], *, ignore_case: bool = False) -> None:
        pairs = [(number, expression) for number, group in enumerate(groups) for expression in group]
        self._owners = [number for number, _ in pairs]
        self._set = globs.GlobSet([expression for _, expression in pairs], ignore_case=ignore_case)
        self._tags = {tag for _, expression in pairs for tag in expression[1 : expression.index("]")]}

    def matching(self, subjects: Sequence[str]) -> set[int]:
        tags, matches = self._tags, self._set.matches
        return {self._owners[hit] for subject in subjects if subject[0] in tags for hit in matches(subject)}


class Denies:
    """Rules, each with the expressions that it denies and those that it spares."""

    def __init__(self, rules: Sequence[tuple[Rule, list[str], list[str]]]) -> None:
        self.rules = [rule for rule, _, _ in rules]
        self._denied = Patterns((denied for _, denied, _ in rules), ignore_case=True)
        self._spared = Patterns(spared for _, _, spared in rules)
        self._porous = {number for number, (_, _, spared) in enumerate(rules) if spared}

    def first(self, subjects: Sequence[str]) -> Rule | None:
        hits = self._denied.matching(subjects)
        if hits:
            hits -= self._spared.matching(subjects)
        return self.rules[min(hits)] if hits else None

    def seals(self, subjects: Sequence[str]) -> bool:
        """Whether everything beneath a folder is denied."""
        return bool(self._denied.matching(subjects) - self._porous)


class BuiltInSecrets:
    """The rules of secrets.yaml."""

    def __init__(self) -> None:
        path = Path(__file__).with_name("secrets.yaml")
        file = YamlFile(str(path), path.read_bytes())
        rules = []
        for section, tags in (("names", IN_WORKSPACE + ON_HOST), ("places", ABSOLUTE + ON_HOST)):
            for reason, group in file.raw(section).items():
                # These spare the name itself, not what a folder of that name holds.
                spared = self._regexes(group.get("except", []), tags, end="$")
                for number, pattern in enumerate(group["deny"]):
                    source = f"{path}:{file.line(section, reason, 'deny', number)}"
                    rule = Rule(f"secrets:{pattern}", f"built-in secret paths: {reason}", source)
                    rules.append((rule, self._regexes([pattern], tags), spared))
        self._denies = Denies(rules)
        self.rules = self._denies.rules
        self._marks = [re.compile(mark, re.IGNORECASE) for mark in file.raw("copies")]

    @staticmethod
    def _regexes(patterns: Iterable[str], tags: str, **end: str) -> list[str]:
        spellings = [spelling for pattern in patterns for spelling in globs.spellings(pattern)]
        return [globs.regex(globs.anchored(spelling), tags=tags, **end) for spelling in spellings]

    def first(self, subjects: Sequence[str], *, copies: bool = True) -> Rule | None:
        if (rule := self._denies.first(subjects)) or not copies:
            return rule
        name = subjects[0].rpartition("/")[2]
        for original in self._originals(name):
            if rule := self._denies.first([subject.removesuffix(name) + original for subject in subjects]):
                return rule
        return None

    def _originals(self, name: str) -> Iterator[str]:
        """The names that `name` could be a copy of."""
        before = name if len(name) <= 255 else ""
        for mark in self._marks * 2:
            if (after := mark.sub("", before)) != before:
                yield after
                yield after.removeprefix(".")
                before = after


built_in_secrets = cache(BuiltInSecrets)


class Protected:
    """What is denied whatever the policy says: the kernel's folders, and the daemon's own state and keys."""

    RULE = Rule("protected", "system folders and the gateway's own state and keys are never served")

    def __init__(self, own: Iterable[str | os.PathLike[str]]) -> None:
        spellings = {spell(path) for path in own for spell in (os.path.abspath, os.path.realpath)}
        self._places = tuple(self._fold(place) for place in ("/proc", "/sys", "/dev", *spellings))

    @staticmethod
    def _fold(path: str) -> str:
        return globs.nfc(path).casefold()

    def covers(self, path: str) -> bool:
        path = self._fold(path)
        return path.startswith(self._places) and any(beneath(place, path) is not None for place in self._places)

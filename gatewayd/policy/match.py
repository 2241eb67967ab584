"""Which rule denies a path (promise 2).

Any matching deny wins, in any order. An exception belongs to its own rule. Denies ignore letter
case and exceptions respect it.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from gatewayd.fs.paths import join
from gatewayd.policy import globs
from gatewayd.policy.roots import ABSOLUTE, IN_WORKSPACE, ON_HOST, Roots, expand_home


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


def within(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A test for whether a pattern surely matches nothing that these do not: it repeats one, or lies beneath one."""
    spellings = {spelling for pattern in patterns for spelling in globs.spellings(pattern)}
    repeated = set(map(_canonical, spellings))
    anywhere = cache(lambda: Patterns(regexes(spelling) for spelling in spellings if globs.floats(spelling)))
    somewhere = cache(lambda: Patterns(map(regexes, spellings)))

    def covers(spelling: str) -> bool:
        if _canonical(spelling) in repeated:
            return True
        if globs.floats(spelling):
            return starts_in(anywhere(), IN_WORKSPACE, spelling.removeprefix("**/"))
        if not spelling.startswith(("/", "~/")):
            return starts_in(somewhere(), IN_WORKSPACE, spelling.removeprefix("./"))
        on_host = starts_in(somewhere(), ON_HOST, expand_home(spelling))
        return on_host and starts_in(somewhere(), IN_WORKSPACE, spelling.removeprefix("~"))

    def starts_in(outer: Patterns, tag: str, pattern: str) -> bool:
        return bool(outer.matching([tag + globs.split_literal(pattern)[0].rstrip("/")]))

    return lambda pattern: all(map(covers, globs.spellings(pattern)))


def _canonical(spelling: str) -> str:
    return spelling if spelling == "/" else globs.anchored(spelling).removesuffix("/")


class Patterns:
    """Groups of expressions. `matching` tells which groups match any subject of a path."""

    def __init__(self, groups: Iterable[Iterable[str]], *, ignore_case: bool = False) -> None:
        pairs = [(number, expression) for number, group in enumerate(groups) for expression in group]
        self._owners = [number for number, _ in pairs]
        self._set = globs.GlobSet([expression for _, expression in pairs], ignore_case=ignore_case)
        self._tags = {tag for _, expression in pairs for tag in expression[1 : expression.index("]")]}

    def matching(self, subjects: Sequence[str]) -> set[int]:
        groups: set[int] = set()
        for subject in subjects:
            if subject[0] in self._tags:
                for hit in self._set.matches(subject):
                    groups.add(self._owners[hit])
        return groups


class Denies:
    """Rules, each with the expressions that it denies and those that it spares."""

    def __init__(self, rules: Sequence[tuple[Rule, list[str], list[str]]]) -> None:
        self.rules = [rule for rule, _, _ in rules]
        self._denied = Patterns((denied for _, denied, _ in rules), ignore_case=True)
        self._spared = Patterns(spared for _, _, spared in rules)
        self._porous = {number for number, (_, _, spared) in enumerate(rules) if spared}

    def matching(self, subjects: Sequence[str], tops: Sequence[str] = ()) -> list[Rule]:
        """The rules that deny a path, in their order. An exception met among `tops` lifts only a deny met there."""
        if hits := self._denied.matching(subjects):
            hits -= self._spared.matching(subjects)
        for top in tops:
            hits |= self._denied.matching([top]) - self._spared.matching([top, *subjects])
        return [self.rules[number] for number in sorted(hits)] if hits else []

    def seals(self, subjects: Sequence[str]) -> bool:
        """Whether everything beneath a folder is denied."""
        return bool(self._denied.matching(subjects) - self._porous)


class Folders:
    """Absolute paths and all that is beneath them, in any letter case."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._prefixes = tuple(_fold(path).rstrip("/") + "/" for path in paths)

    def covers(self, path: str) -> bool:
        return (_fold(path) + "/").startswith(self._prefixes)


def _fold(path: str) -> str:
    return globs.nfc(path).casefold()


class Protected(Folders):
    """What is denied whatever the policy says: the kernel's folders, and the daemon's own state and keys."""

    RULE = Rule("protected", "system folders and the gateway's own state and keys are never served")

    def __init__(self, own: Iterable[str | os.PathLike[str]]) -> None:
        spellings = {spell(path) for path in own for spell in (os.path.abspath, os.path.realpath)}
        super().__init__(("/proc", "/sys", "/dev", *spellings))

"""What every policy starts with: the secret paths of secrets.yaml, and the protected names of protected.yaml.

Some of these do not apply within dependency folders. They still apply to the folders on the way there, so that
`keys.pem/node_modules/x` is as denied as `keys.pem`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from gatewayd.policy import globs
from gatewayd.policy.match import Denies, Patterns, Rule
from gatewayd.policy.roots import ABSOLUTE, IN_WORKSPACE, ON_HOST
from gatewayd.policy.yamlfile import YamlFile

_ENV_GROUP = "env files"
_NAME_CHARS = 255

dependency_folder = re.compile("/(?:node_modules|site-packages)/").search


def outside_dependencies(subject: str) -> str:
    """A subject as far as its first dependency folder."""
    found = dependency_folder(subject)
    return subject[: found.end() - 1] if found else subject


def may_be_env_file(name: str) -> bool:
    """False for nearly every name, and never for an env file or a copy of one."""
    name = name.casefold()
    return "env" in name or "vars" in name


class BuiltInSecrets:
    def __init__(self) -> None:
        file = _shipped("secrets.yaml")
        rules = []
        self._env: set[Rule] = set()
        self._not_in_dependencies: set[Rule] = set()
        for section, tags in (("names", IN_WORKSPACE + ON_HOST), ("places", ABSOLUTE + ON_HOST)):
            for reason, group in file.raw(section).items():
                # These spare the name itself, not what a folder of that name holds.
                spared = _regexes(group.get("except", []), tags, end="$")
                for number, pattern in enumerate(group["deny"]):
                    source = f"{file.name}:{file.line(section, reason, 'deny', number)}"
                    rule = Rule(f"secrets:{pattern}", f"built-in secret paths: {reason}", source)
                    rules.append((rule, _regexes([pattern], tags), spared))
                    if reason == _ENV_GROUP:
                        self._env.add(rule)
                    if group.get("outside_dependencies_only"):
                        self._not_in_dependencies.add(rule)
        self._denies = Denies(rules)
        self.rules = self._denies.rules
        self._marks = [re.compile(mark, re.IGNORECASE) for mark in file.raw("copies")]
        # One search that rules nearly every name out. A mark that can be empty is one that starts with " " or "(".
        solid = [mark.pattern for mark in self._marks if not mark.fullmatch("")]
        self._may_be_copy = re.compile(f"(?=[^a-z])(?:{'|'.join([*solid, '[ (]'])})", re.IGNORECASE).search

    def first(self, subjects: Sequence[str], *, copies: bool = True) -> Rule | None:
        if (rule := self._first(subjects)) or not copies:
            return rule
        name = subjects[0].rpartition("/")[2]
        for original in self._originals(name) if self._may_be_copy(name) else ():
            if rule := self._first([subject.removesuffix(name) + original for subject in subjects]):
                return rule
        return None

    def is_env_file(self, name: str) -> bool:
        """By its own name: the files of a virtualenv called `.env` are denied, but are no env files."""
        names = (name, *self._originals(name))
        return any(self._env.intersection(self._denies.matching([f"{IN_WORKSPACE}/{each}"])) for each in names)

    def _first(self, subjects: Sequence[str]) -> Rule | None:
        for rule in self._denies.matching(subjects):
            if rule not in self._not_in_dependencies or not dependency_folder(subjects[0]):
                return rule
            if rule in self._denies.matching([outside_dependencies(subjects[0])]):
                return rule
        return None

    def _originals(self, name: str) -> Iterator[str]:
        """The names that `name` could be a copy of."""
        before = name if len(name) <= _NAME_CHARS else ""
        for mark in self._marks * 2:
            if (after := mark.sub("", before)) != before:
                yield after
                yield after.removeprefix(".")
                before = after


built_in_secrets = cache(BuiltInSecrets)


@cache
def built_in_protected_names() -> Patterns:
    return Patterns([_regexes(_shipped("protected.yaml").raw("names"), IN_WORKSPACE)], ignore_case=True)


def _shipped(name: str) -> YamlFile:
    path = Path(__file__).with_name(name)
    return YamlFile(str(path), path.read_bytes())


def _regexes(patterns: Iterable[str], tags: str, **end: str) -> list[str]:
    spellings = [spelling for pattern in patterns for spelling in globs.spellings(pattern)]
    return [globs.regex(globs.anchored(spelling), tags=tags, **end) for spelling in spellings]

"""What git would ignore. An ignore file is the agent's text: it is read like any other, capped, and run by RE2.

Only what the caller could read of it applies. A masked line that hid a file would confirm a guess (promise 5).
"""

import re
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from gatewayd import limits
from gatewayd.access.asker import Asker, Attempt
from gatewayd.access.target import Target, with_target
from gatewayd.cache import Cache
from gatewayd.deadline import Deadline
from gatewayd.errors import Refused
from gatewayd.fs.paths import join
from gatewayd.policy import globs

_COMPILED_AT_ONCE = 200


class _Rules(NamedTuple):
    start: int
    """How much of a path names the ignore file's own folder."""
    patterns: globs.GlobSet
    ignoring: list[bool]
    """For each pattern, whether it ignores or, with `!`, brings back."""


_compiled: Cache[tuple[globs.GlobSet, list[bool]]] = Cache(48)


class Ignores:
    """The ignore files in force in one folder."""

    def __init__(self, layers: tuple[_Rules, ...] = ()) -> None:
        self._layers = layers
        """The one that decides first comes first."""

    def __bool__(self) -> bool:
        return bool(self._layers)

    def with_file(self, asker: Asker, folder: str, name: str) -> "Ignores":
        """These, and over them the file `name` in `folder`, if the caller may read it."""
        try:
            text = with_target(asker, Attempt("read", join(folder, name)), _text)
        except Refused:
            asker.deadline.check()
            return self
        lines = [line for line in text.replace("\r\n", "\n").split("\n") if line and line[0] != "#"]
        lines = lines[: max(0, limits.IGNORE_PATTERNS - sum(len(each.ignoring) for each in self._layers))]
        layers = self._layers
        for first in range(0, len(lines), _COMPILED_AT_ONCE):
            some = lines[first : first + _COMPILED_AT_ONCE]
            if not (rules := _compiled.get(key := sha256("\n".join(some).encode()).digest())):
                rules = _compile(some, asker.deadline)
                _compiled.put(key, rules, max(1, len(rules[0])))
            layers = (_Rules(len(folder.rstrip("/")), *rules), *layers)
        return Ignores(layers)

    def hide(self, path: str, is_folder: bool) -> bool:
        """The deepest file decides, and in it the last pattern that matches."""
        for start, patterns, ignoring in self._layers:
            if hits := patterns.matches(f"w{path[start:]}/" if is_folder else f"w{path[start:]}"):
                return ignoring[max(hits)]
        return False

    def hide_everything_in(self, folder: str) -> bool:
        """As the `*` in a virtual environment's own ignore file does."""
        return all(self.hide(join(folder, "\x01"), is_folder) for is_folder in (False, True))


def _text(target: Target) -> str:
    content = target.content(advise=False)
    document, text = content.document(), b""
    for _, chunk in document.chunks(1, document.total_lines - content.capped):
        if len(text := text + chunk) > limits.IGNORE_FILE_BYTES:
            break
    lines = text[: limits.IGNORE_FILE_BYTES].split(b"\n")[:-1]
    return b"\n".join([line for line in lines if b"[masked:" not in line] + [b""]).decode()


def _compile(lines: list[str], deadline: Deadline) -> tuple[globs.GlobSet, list[bool]]:
    regexes: list[str] = []
    ignoring: list[bool] = []
    for line in lines:
        deadline.check()
        pattern = re.sub(r"(?<!\\) +$", "", line.removeprefix("!")) if len(line) <= limits.GLOB_CHARS else ""
        if pattern.strip("/") and not pattern.startswith("./"):
            with suppress(ValueError):  # Git too skips a pattern that it cannot parse.
                regex = globs.regex(globs.anchored(pattern), end="/$" if pattern.endswith("/") else "/?$")
                if "[" in pattern:
                    globs.GlobSet([regex])
                regexes.append(regex)
                ignoring.append(not line.startswith("!"))
    return globs.GlobSet(regexes), ignoring

"""What git would ignore. An ignore file is the agent's text: it is opened like any other, capped, and run by RE2."""

import re
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from gatewayd import limits
from gatewayd.cache import Cache
from gatewayd.core.access import admit, find
from gatewayd.core.call import Call
from gatewayd.errors import Changed, Refused
from gatewayd.fs.paths import join
from gatewayd.policy import globs


class _Rules(NamedTuple):
    patterns: globs.GlobSet
    ignoring: list[bool]
    """For each pattern, whether it ignores or, with `!`, brings back."""


_compiled: Cache[_Rules] = Cache(32)


class Ignores:
    """The ignore files in force in one folder."""

    def __init__(self, layers: tuple[tuple[int, _Rules], ...] = ()) -> None:
        self._layers = layers

    def __bool__(self) -> bool:
        return bool(self._layers)

    def with_file(self, call: Call, folder: str, name: str) -> "Ignores":
        """These, and over them the file `name` in `folder`, if the caller may read it."""
        content = _content(call, join(folder, name))
        if not content:
            return self
        if not (rules := _compiled.get(key := sha256(content).digest())):
            rules = _compile(content)
            _compiled.put(key, rules, max(1, len(rules.patterns)))
        if sum(len(each.ignoring) for _, each in (*self._layers, (0, rules))) > limits.IGNORE_PATTERNS:
            return self
        return Ignores(((len(folder.rstrip("/")), rules), *self._layers))

    def hide(self, path: str, is_folder: bool) -> bool:
        """The deepest file decides, and in it the last pattern that matches."""
        for start, rules in self._layers:
            if hits := rules.patterns.matches(f"w{path[start:]}/" if is_folder else f"w{path[start:]}"):
                return rules.ignoring[max(hits)]
        return False


def _content(call: Call, path: str) -> bytes:
    with suppress(Refused, Changed, PermissionError), find(call, path, {}) as place:
        if node := admit(call, place, advise=False):
            node.open()
            content = node.read(0, min(node.stat.st_size, place.cap, limits.IGNORE_FILE_BYTES))
            node.confirm()
            return content if len(content) == node.stat.st_size else content.rpartition(b"\n")[0]
    return b""


def _compile(content: bytes) -> _Rules:
    regexes: list[str] = []
    ignoring: list[bool] = []
    for line in content.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n"):
        if len(line) > limits.GLOB_CHARS or len(regexes) == limits.IGNORE_PATTERNS or line.startswith("#"):
            continue
        pattern = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
        if pattern.strip("/") and not pattern.startswith("./"):
            with suppress(ValueError):  # Git too skips a pattern that it cannot parse.
                regex = globs.regex(globs.anchored(pattern), end="/$" if pattern.endswith("/") else "/?$")
                if "[" in pattern:
                    globs.GlobSet([regex])
                regexes.append(regex)
                ignoring.append(not line.startswith("!"))
    return _Rules(globs.GlobSet(regexes), ignoring)

"""Where reading is possible at all: the workspace and the host-read allowlist (promise 1).

A root may be a link. It is resolved once, when the policy loads, and `respell` maps its other
spellings to the real one.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from gatewayd.fs.paths import beneath, collapse, join
from gatewayd.policy import globs

# A path is matched as one or more subjects, TAG/PATH. A pattern says which tags it applies to.
IN_WORKSPACE = "w"  # relative to the workspace
ABSOLUTE = "a"  # each absolute spelling of a workspace path
ON_HOST = "h"  # absolute, outside the workspace


class HostRead(NamedTuple):
    entry: str
    root: str
    glob: globs.GlobSet | None


class Roots:
    def __init__(self, workspace: str, workspace_as: str | None, host_reads: Sequence[str]) -> None:
        self.workspace = os.path.realpath(workspace)
        self._shown_as = collapse(workspace_as) if workspace_as else self.workspace
        self._spellings = sorted({self.workspace, workspace, self._shown_as}, key=len, reverse=True)
        self._aliases = [(spelling, self.workspace) for spelling in self._spellings]
        self.host_reads: list[HostRead] = []
        aliases = {}
        for entry in host_reads:
            for pattern in globs.spellings(entry):
                typed, rest = globs.split_literal(expand_home(pattern))
                if self.relative(self.respell(typed)) is not None:
                    continue  # Readable already; and as a root, an agent could point it anywhere.
                aliases[typed] = root = os.path.realpath(typed)
                self.host_reads.append(HostRead(entry, root, globs.GlobSet([globs.regex(rest)]) if rest else None))
        # The widest root first, so that a link may lead anywhere beneath it.
        self.host_reads.sort(key=lambda read: len(read.root))
        self._aliases += sorted(aliases.items(), key=lambda alias: -len(alias[0]))

    def respell(self, path: str) -> str:
        for alias, real in self._aliases:
            if (rest := beneath(alias, path)) is not None:
                return join(real, rest)
        return path

    def relative(self, path: str) -> str | None:
        return beneath(self.workspace, path)

    def cover(self, path: str) -> tuple[str, str] | None:
        """The root that a real path may be read under, and the name of the rule that says so."""
        if beneath(self.workspace, path) is not None:
            return self.workspace, "workspace"
        for entry, root, glob in self.host_reads:
            rest = beneath(root, path)
            # A glob's own folder is covered so that it can be listed.
            if rest is not None and (not glob or not rest or glob.matches(f"{IN_WORKSPACE}/{rest}")):
                return root, f"host_reads:{entry}"
        return None

    def subjects(self, path: str) -> list[str]:
        rest = beneath(self.workspace, path)
        if rest is None:
            return [ON_HOST + path]
        absolute = [ABSOLUTE + join(spelling, rest) for spelling in self._spellings]
        return [join(IN_WORKSPACE, rest), *absolute]

    def shown(self, path: str) -> str:
        """A real path as results give it."""
        rest = beneath(self.workspace, path)
        if rest is None:
            return path
        return f"./{rest}" if rest.partition("/")[0] == "~" else rest or "."

    def shown_absolute(self, path: str) -> str:
        rest = beneath(self.workspace, path)
        return path if rest is None else join(self._shown_as, rest)


def expand_home(pattern: str) -> str:
    if not pattern.startswith("~/"):
        return pattern
    return globs.escape(os.path.expanduser("~").rstrip("/")) + pattern[1:]

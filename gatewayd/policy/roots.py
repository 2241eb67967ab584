"""Where reading is possible at all: the workspace and the host-read allowlist (promise 1).

A root may be a link. It is resolved once, when the policy loads, and `respell` maps its other
spellings to the real one.
"""

import os
from collections.abc import Sequence
from itertools import accumulate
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
    wildcards: str
    """The rest of the entry, beneath the root."""
    glob: globs.GlobSet | None

    def matches(self, rest: str) -> bool:
        return not self.glob or bool(self.glob.matches(f"{IN_WORKSPACE}/{rest}"))


class Roots:
    def __init__(self, workspace: str, workspace_as: str | None, host_reads: Sequence[str]) -> None:
        self.workspace = os.path.realpath(workspace)
        self._shown_as = collapse(workspace_as) if workspace_as else self.workspace
        self._spellings = sorted({self.workspace, workspace, self._shown_as}, key=len, reverse=True)
        self._tagged = [ABSOLUTE + spelling.rstrip("/") for spelling in self._spellings]
        self._aliases = [(spelling, self.workspace) for spelling in self._spellings]
        self.host_reads: list[HostRead] = []
        aliases = {}
        for entry in host_reads:
            for pattern in globs.spellings(entry):
                typed, rest = globs.split_literal(expand_home(pattern))
                if self.relative(self.respell(typed)) is not None:
                    continue  # Readable already; and as a root, an agent could point it anywhere.
                aliases[typed] = root = os.path.realpath(typed)
                glob = globs.GlobSet([globs.regex(rest)]) if rest else None
                self.host_reads.append(HostRead(entry, root, rest, glob))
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
        for read in self.host_reads:
            rest = beneath(read.root, path)
            # A glob's own folder is covered so that it can be listed.
            if rest is not None and (not rest or read.matches(rest)):
                return read.root, f"host_reads:{read.entry}"
        return None

    def includes(self, other: HostRead) -> bool:
        """Whether the allowlist surely covers all that another entry does."""
        for read in self.host_reads:
            rest = beneath(read.root, other.root)
            if rest is not None and (read.matches(rest) if rest else read.wildcards in ("", other.wildcards)):
                return True
        return False

    def subjects(self, path: str) -> list[str]:
        """The first is relative to the workspace, if the path lies there."""
        rest = beneath(self.workspace, path)
        if rest is None:
            return [ON_HOST + path]
        tail = f"/{rest}" if rest else ""
        subjects = [IN_WORKSPACE + tail]
        for spelling in self._tagged:
            subjects.append(spelling + tail)
        return subjects

    def from_host_tops(self, path: str) -> list[str]:
        """A host path's subjects if each folder that `host_reads` names above it were the workspace."""
        rests: list[str | None] = []
        for read in self.host_reads:
            rests.append(rest := beneath(read.root, path))
            if rest and read.glob:
                folders = accumulate(rest.split("/"), "{}/{}".format)
                rests += [beneath(folder, rest) for folder in folders if read.matches(folder)][:1]
        return [f"{IN_WORKSPACE}/{rest}" for rest in rests if rest]

    def shown(self, path: str) -> str:
        """A real path as results give it."""
        rest = beneath(self.workspace, path)
        if rest is None:
            return path
        return f"./{rest}" if rest[:2] in ("~", "~/") else rest or "."

    def shown_absolute(self, path: str) -> str:
        rest = beneath(self.workspace, path)
        return path if rest is None else join(self._shown_as, rest)


def expand_home(pattern: str) -> str:
    if not pattern.startswith("~/"):
        return pattern
    return globs.escape(os.path.expanduser("~").rstrip("/")) + pattern[1:]

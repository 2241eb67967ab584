"""What an agent could read in a workspace, what it could not, and where credentials lie in the open."""

import math
import re
from collections.abc import Callable
from contextlib import closing

from msgspec import Struct

from gatewayd.access.asker import Asker, Attempt
from gatewayd.access.authorize import Grant
from gatewayd.access.content import Content
from gatewayd.access.target import Target, with_target
from gatewayd.access.walk import Visit, Walk
from gatewayd.errors import Refused
from gatewayd.review.trial import Trial

# gzip, zip, bzip2, xz, zstd, 7z, RAR and LZ4, by their first bytes.
_COMPRESSED = re.compile(
    rb"\x1f\x8b|PK\x03\x04|BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18"
)
_LINES = 20


class Withheld(Struct):
    path: str
    reason: str
    rule: str | None


class Credentials(Struct):
    path: str
    rules: list[str]
    lines: list[int]
    """The first few. Values are never shown."""


class Exposure(Struct):
    workspace: str
    content: str
    host_reads: list[str]
    readable: list[str] = []
    withheld: list[Withheld] = []
    credentials: list[Credentials] = []
    compressed: list[str] = []
    """Readable in a sandbox, and not looked into."""


def exposure(trial: Trial, caller: str | None, advance: Callable[[int], None]) -> Exposure:
    """Covers what git ignores too, since an agent can ask for it, and binary files, which a sandbox can read."""
    policy, asker = trial.policy, trial.asker(caller, math.inf)

    def use(top: Target) -> Exposure:
        found = Exposure(policy.roots.workspace, policy.spec.secrets.content, policy.spec.host_reads)

        def withhold(path: str, refusal: Refused) -> None:
            found.withheld.append(Withheld(policy.roots.shown(path), refusal.reason.value, refusal.rule))

        walk = Walk(asker, top, ignored=True)
        walk.on_withheld = withhold
        with closing(walk.visits()) as visits:
            for visit in visits:
                if not visit.entry.is_dir(follow_symlinks=False):
                    _examine(asker, visit, found)
                    advance(1)
        return found

    return with_target(asker, Attempt("list", "."), use)


def _examine(asker: Asker, visit: Visit, found: Exposure) -> None:
    path, treatment = visit.grant.shown, visit.grant.content

    def use(target: Target) -> tuple[Credentials, bool, bool]:
        content = target.content(binary=True, advise=False)
        compressed = bool(_COMPRESSED.match(content.bytes.read(0, 8)))
        return Credentials(path, list(content.rules), _lines(content)), content.binary, compressed

    try:
        # As if content were allowed, to learn what a refused file holds. Nothing of it is shown.
        unrefused = visit._replace(grant=Grant(visit.grant._replace(content="allow")))
        credentials, binary, compressed = unrefused.with_target(asker, use)
    except Refused as refusal:
        found.withheld.append(Withheld(path, refusal.reason.value, refusal.rule))
        return
    # What `secrets.allow_in` covers is meant to be there.
    if credentials.rules and treatment == found.content:
        found.credentials.append(credentials)
    if credentials.rules and (treatment == "deny" or (binary and treatment == "mask")):
        found.withheld.append(Withheld(path, "denied", "secrets.content"))
    else:
        found.readable.append(path)
        found.compressed += [path] * compressed


def _lines(content: Content) -> list[int]:
    lines: set[int] = set()
    newline = content.bytes.snapshot.encoding.newline
    for block in content.bytes.snapshot.blocks if content.rules else ():
        if len(lines) < _LINES and (findings := content.findings(block.start, block.end)[:_LINES]):
            raw = content.bytes.block(block)
            lines |= {block.lines_before + 1 + raw.count(newline, 0, max(0, f.start - block.start)) for f in findings}
    return sorted(lines)[:_LINES]

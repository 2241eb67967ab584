"""What the user is told when a sandbox ends. An agent chose these paths, so each line is made printable."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gatewayd import places
from gatewayd.display import printable
from gatewayd.policy.roots import Roots
from gatewayd.view.journal import Paths, Tally
from gatewayd.view.originals import Losses

_EXAMPLES = 5


def tell(lines: Iterable[str]) -> bool:
    """Whether standard error took them."""
    with suppress(OSError):
        sys.stderr.write("".join(f"gatewayd: {printable(line)}\n" for line in lines))
        sys.stderr.flush()
        return True
    return False


def losses(found: Losses) -> Iterator[str]:
    for path, original in found.values:
        yield f"{path} no longer has a masked value that it held. Its original is kept as {original}"
    if found.stand_ins:
        yield f"left with a stand-in (GWMASK...) in the place of a real value: {', '.join(found.stand_ins)}"


def activity(tally: Tally, roots: Roots) -> Iterator[str]:
    def some(paths: Paths) -> str:
        named = [roots.shown(path) for path in islice(paths.named, _EXAMPLES)]
        return ", ".join(named) + (f" and {len(paths) - len(named):,} more" if len(paths) > len(named) else "")

    yield f"{len(tally.read):,} file{'s' * (len(tally.read) != 1)} read, {len(tally.changed):,} changed"
    kinds = {"denied": tally.denied, "masked": tally.masked, "kept private": tally.private}
    for what, paths in (*kinds.items(), ("not changed, since it is locked outside", tally.busy)):
        if paths:
            yield f"{what}: {some(paths)}"


def where_to_look(session: str, state_dir: Path) -> str:
    elsewhere = [] if state_dir == places.state_dir() else ["--state-dir", str(state_dir)]
    return f"the rest: {shlex.join(['gatewayd', 'audit', 'query', *elsewhere, '--session', session])}"

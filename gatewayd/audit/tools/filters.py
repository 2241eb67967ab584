"""Which records a query asks for."""

import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from gatewayd.display import timestamp
from gatewayd.errors import UsageError
from gatewayd.policy import globs
from gatewayd.policy.roots import expand_home

EXACT = (
    "operation", "outcome", "reason", "caller", "session", "call_id", "user", "client", "on_behalf_of", "via",
    "listener", "peer", "token_fingerprint", "log",
)  # fmt: skip
OPERATIONS = (
    "read", "search", "read_many", "read_image", "list", "grep", "check", "prepare", "locate_edit", "verify", "wrote",
    "forget", "write", "move", "remove", "run", "exit", "start", "stop", "reload", "recover", "resume", "rotate_key",
    "prune",
)  # fmt: skip
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def age_seconds(text: str) -> int | None:
    """Of an age such as `2h`."""
    age = re.fullmatch(r"(\d{1,9})([smhdw])", text)
    return int(age[1]) * _UNITS[age[2]] if age else None


def moment(text: str) -> str:
    """An age such as `2h`, or an ISO date or time (UTC unless it says otherwise), as records write times."""
    if (seconds := age_seconds(text)) is not None:
        return timestamp(time.time_ns() - seconds * 10**9)
    when = datetime.fromisoformat(text)
    when = when if when.tzinfo else when.replace(tzinfo=UTC)
    return timestamp(int(when.replace(microsecond=0).timestamp()) * 10**9 + when.microsecond * 1000)


class Filter:
    """`since` is inclusive and `until` is not. `path` is a glob for the path as asked, as resolved or as moved to.

    `digests` name one version of a file, plain or keyed. `having` are lists that a record must have, such as `masked`.
    """

    def __init__(
        self,
        since: str | None = None,
        until: str | None = None,
        path: str | None = None,
        digests: Sequence[str] = (),
        having: Sequence[str] = (),
        **exact: str | None,
    ) -> None:
        self.since, self.until = since or "", until or "~"
        if self.since >= self.until:
            raise UsageError("--since is not before --until")
        self.exact = {name: value for name, value in exact.items() if value is not None}
        self._path = _path_test(path) if path is not None else None
        self._digests, self._having = digests, having
        # Decoding only the fields that are asked about is what makes a query fast.
        texts = ["time", *self.exact]
        texts += ["path", "resolved_path", "to"] if path else []
        texts += ["sha256", "keyed_digest"] if digests else []
        fields = [("seq", int, -1), *((name, str, "") for name in texts), *((name, tuple, ()) for name in having)]
        self.decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(msgspec.defstruct("Row", fields, gc=False))

    def covers_day(self, day: str) -> bool:
        return self.since[:10] <= day <= self.until[:10]

    def select(self, rows: Sequence[Any]) -> list[int]:
        """The positions of the rows that are records, and match."""
        kept: Sequence[int] = range(len(rows))
        for name, value in self.exact.items():
            field = attrgetter(name)
            kept = [n for n in kept if field(rows[n]) == value]
        for name in self._having:
            kept = [n for n in kept if getattr(rows[n], name)]
        if digests := self._digests:
            kept = [n for n in kept if rows[n].sha256 in digests or rows[n].keyed_digest in digests]
        since, until = self.since, self.until
        kept = [n for n in kept if (row := rows[n]).seq >= 0 and since <= row.time < until]
        if test := self._path:
            kept = [
                n for n in kept if test((row := rows[n]).resolved_path) or test(row.path) or (row.to and test(row.to))
            ]
        return kept


def _path_test(glob: str) -> Callable[[str], bool]:
    try:
        glob = expand_home(glob)
        spellings = [each if each[0] == "/" else f"**/{each.removeprefix('./')}" for each in globs.spellings(glob)]
        patterns = globs.GlobSet([globs.regex(spelling) for spelling in spellings])
    except ValueError as error:
        raise UsageError(f"--path {glob}: {error}") from None
    plain = "" if re.search(r"[\[{\\]", glob) else max(re.findall(r"[ -)+\-0->@-~]*", glob), key=len).strip()
    matches = lru_cache(50_000)(lambda path: bool(path and patterns.matches(f"w/{path.lstrip('/')}")))
    return lambda path: plain in path and matches(path)

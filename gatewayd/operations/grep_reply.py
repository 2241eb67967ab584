"""Which of the lines that a `grep` found go into its answer.

Files get room in the order of the walk. One with more matches than a whole answer holds gets a share at first, and
in the end whatever the others have left.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from gatewayd.model.events import Access
from gatewayd.model.results import Match
from gatewayd.text.search import Row

_SHARES = 10


class Room(Struct, frozen=True):
    matches: int
    bytes: int
    lines: int


class Found(Struct):
    """One file's matching lines, and those around them."""

    path: str
    rows: Sequence[Row]
    matching: set[int]
    crowded: bool
    """There are more than `rows`, and so more than any one answer takes."""
    describe: Callable[[Sequence[Row]], Access] | None
    """The event for showing these rows. It keeps the file's bytes in memory, so it is dropped when it has served."""
    shown: int = 0
    event: Access | None = None

    @property
    def unfinished(self) -> bool:
        return self.crowded or self.shown < len(self.rows)

    @property
    def place(self) -> str:
        """The `after` that goes on in this file."""
        return f"{self.path}:{self.rows[self.shown - 1].line}"


class GrepReply:
    def __init__(self, room: Room, context: int) -> None:
        self._room = room
        self._share = Room(max(1, room.matches // _SHARES), room.bytes // _SHARES, room.lines // _SHARES)
        self._context = context
        self.files: list[Found] = []
        self.size = 0

    @property
    def limit_met(self) -> str:
        return "output_cap" if self._room.matches else "match_limit"

    def add(self, file: Found) -> bool:
        """Whether there may be room for another file."""
        self._extend(file, self._share if file.crowded else self._room)
        if file.crowded and not file.shown:  # Its first match is more than a share.
            self._extend(file, Room(1, self._room.bytes, self._room.lines))
        if not file.shown:
            return False
        self.files.append(file)
        if not file.crowded:
            _settle(file)
        return file.crowded or not file.unfinished

    def finish(self) -> None:
        for file in self.files:
            if file.crowded:
                self._extend(file, self._room)
                _settle(file)

    def lines(self, *, matching: bool) -> list[Match]:
        return [
            Match(file.path, row.line, row.text.decode())
            for file in self.files
            for row in file.rows[: file.shown]
            if (row.line in file.matching) == matching
        ]

    def _extend(self, file: Found, most: Room) -> None:
        """Show more of a file's rows. Each is counted as it is rendered: PATH:LINE:TEXT, after any `--`."""
        room, rows, context = self._room, file.rows, self._context
        most_matches, most_bytes = min(most.matches, room.matches), min(most.bytes, room.bytes)
        most_lines = min(most.lines, room.lines)
        path_bytes = len(file.path.encode())
        matches = size = lines = 0
        taken, end = (0, 0, 0), file.shown
        previous = rows[end - 1].line if end else -1
        for number in range(file.shown, len(rows)):
            line, text, _ = rows[number]
            parted = bool(context) and line != previous + 1
            matches += line in file.matching
            size += path_bytes + len(str(line)) + len(text) + 3 + 3 * parted
            lines += 1 + parted
            if matches > most_matches or size > most_bytes or lines > most_lines:
                break
            previous = line
            # What leads up to a match is shown only with it, unless an answer could never hold both.
            follows_match = context and not file.matching.isdisjoint(range(line - context, line))
            if line in file.matching or follows_match or not (self.files or matches):
                taken, end = (matches, size, lines), number + 1
        file.shown = end
        matches, size, lines = taken
        self._room = Room(room.matches - matches, room.bytes - size, room.lines - lines)
        self.size += size


def _settle(file: Found) -> None:
    if file.describe:
        file.event, file.describe = file.describe(file.rows[: file.shown]), None

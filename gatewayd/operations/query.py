"""The arguments of a read, checked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from gatewayd import limits
from gatewayd.access.asker import Asker
from gatewayd.deadline import Deadline
from gatewayd.errors import invalid
from gatewayd.model.requests import Matching, Reading
from gatewayd.text import decode
from gatewayd.text.page import Span
from gatewayd.text.pattern import Pattern, compile_pattern

_FREE_SECONDS = 0.002


def bounded(name: str, value: int | None, most: int | None = None) -> int:
    if not value:
        return 0
    if value < 0:
        raise invalid(f"{name} is {value}; it cannot be negative.")
    if most is not None and value > most:
        raise invalid(f"{name} is {value:,}; it can be at most {most:,}.")
    return value


@contextmanager
def _paced(deadline: Deadline) -> Iterator[None]:
    """RE2 keeps the GIL while it compiles. A caller rests after a slow compilation, so that others get their turns."""
    deadline.check()
    started = time.thread_time()
    try:
        yield
    finally:
        if (excess := time.thread_time() - started - _FREE_SECONDS) > 0:
            time.sleep(min(excess * 4 * limits.WORKERS, deadline.remaining()))


class Search:
    """What reads and greps have in common."""

    __slots__ = ("cap", "encoding", "max_lines", "max_matches", "pattern")

    def __init__(self, request: Matching[object], text: str | None, asker: Asker) -> None:
        policy_cap = asker.policy.spec.limits.max_output_bytes
        self.cap = min(bounded("max_output_bytes", request.max_output_bytes) or policy_cap, policy_cap)
        self.max_lines = bounded("max_output_lines", request.max_output_lines) or limits.REPLY_BYTES
        self.max_matches = bounded("max_matches", request.max_matches, limits.MATCHES) or limits.DEFAULT_MATCHES
        self.encoding = decode.lookup(request.encoding[:64]) if request.encoding else decode.UTF8
        self.pattern: Pattern | None = None
        if text:
            if "\n" in text:
                raise invalid("The pattern holds a line break, but search goes line by line. Give one line of it.")
            with _paced(asker.deadline):
                self.pattern = compile_pattern(text, bool(request.use_regex), request.case_sensitive)


class Query(Search):
    __slots__ = ("column", "context", "first", "last", "numbered", "request", "tail")

    def __init__(self, request: Reading[object], asker: Asker) -> None:
        super().__init__(request, request.pattern, asker)
        self.request = request
        start, end = bounded("start_line", request.start_line), bounded("end_line", request.end_line)
        offset, limit = bounded("offset", request.offset), bounded("limit", request.limit)
        self.tail = bounded("tail", request.tail)
        if self.tail and (start or end or offset or limit):
            raise invalid("tail cannot be combined with start_line, end_line, offset or limit.")
        if limit and end:
            raise invalid("Give limit or end_line, not both.")
        if limit and self.pattern:
            raise invalid("limit cannot be combined with pattern. Use max_matches, or end_line.")
        self.first = start or offset or 1
        self.last = self.first + limit - 1 if limit else end
        if end and end < self.first:
            raise invalid(f"end_line ({end}) is before start_line ({self.first}).")
        self.column = bounded("start_column", request.start_column) or 1
        self.context = bounded("context_lines", request.context_lines, limits.CONTEXT_LINES)
        self.numbered = request.line_numbers is None or bool(request.line_numbers)

    def window(self, total_lines: int) -> tuple[int, int]:
        first = max(1, total_lines - self.tail + 1) if self.tail else self.first
        return first, min(self.last or total_lines, total_lines)

    def span(self, first: int, last: int) -> Span:
        return Span(first, last, self.column, self.cap, self.numbered, self.max_lines)

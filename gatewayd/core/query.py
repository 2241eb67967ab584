"""The arguments of a read, checked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from gatewayd import limits
from gatewayd.core.call import Call
from gatewayd.deadline import Deadline
from gatewayd.errors import invalid
from gatewayd.text import decode
from gatewayd.text.pattern import Pattern, compile_pattern
from gatewayd.v1 import gateway_pb2 as pb

_FREE_SECONDS = 0.002
_NUMBERS = ("start_line", "end_line", "offset", "limit", "tail", "start_column")


def bounded(name: str, value: int, most: int | None = None) -> int:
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

    __slots__ = ("cap", "encoding", "max_matches", "pattern")

    def __init__(self, request: pb.ReadRequest | pb.GrepRequest, call: Call) -> None:
        policy_cap = call.policy.spec.limits.max_output_bytes
        self.cap = min(bounded("max_output_bytes", request.max_output_bytes) or policy_cap, policy_cap)
        self.max_matches = bounded("max_matches", request.max_matches, limits.MATCHES) or limits.DEFAULT_MATCHES
        self.encoding = decode.lookup(request.encoding[:64])
        self.pattern: Pattern | None = None
        if text := request.pattern:
            if "\n" in text:
                raise invalid("The pattern holds a line break, but search goes line by line. Give one line of it.")
            sensitive = request.case_sensitive if request.HasField("case_sensitive") else None
            with _paced(call.deadline):
                self.pattern = compile_pattern(text, request.use_regex, sensitive)


class Query(Search):
    __slots__ = ("column", "context", "first", "last", "numbered", "tail")

    def __init__(self, request: pb.ReadRequest, call: Call) -> None:
        super().__init__(request, call)
        numbers = (
            request.start_line,
            request.end_line,
            request.offset,
            request.limit,
            request.tail,
            request.start_column,
        )
        if min(numbers) < 0:
            bounded(_NUMBERS[numbers.index(min(numbers))], min(numbers))
        start, end, offset, limit, self.tail, column = numbers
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
        self.column = column or 1
        self.context = bounded("context_lines", request.context_lines, limits.CONTEXT_LINES)
        self.numbered = request.line_numbers or not request.HasField("line_numbers")

    def window(self, total_lines: int) -> tuple[int, int]:
        first = max(1, total_lines - self.tail + 1) if self.tail else self.first
        return first, min(self.last or total_lines, total_lines)

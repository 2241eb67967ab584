"""All the credentials in one version of a file (promise 5).

There is one answer for given bytes and a given `Detection`. The file is scanned in stretches that are fixed by offset
alone, each with a margin on both sides, and `Findings` exists only once every stretch is done.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from gatewayd import limits
from gatewayd.deadline import Deadline
from gatewayd.secrets.finding import Finding, merged
from gatewayd.secrets.helpers import both
from gatewayd.secrets.scanner import Detection, Scanner
from gatewayd.secrets.values import Values

STRETCH = 1 * limits.MIB
_KEPT = 20_000
# A found value is also masked where it recurs without what gave it away. A short one is not: with the password
# "postgres", the masks themselves would tell it.
_RECURRING = range(12, 513)


class Stretch(NamedTuple):
    findings: Sequence[Finding] | None
    """None if they are too many to keep, and have to be found again."""
    rules: frozenset[str]
    new_values: dict[bytes, str]


_CLEAN = Stretch((), frozenset(), {})


class Findings:
    __slots__ = ("recurring", "rules", "stretches")

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self.rules = sorted({rule for stretch in stretches for rule in stretch.rules})
        values = {value: rule for stretch in stretches for value, rule in stretch.new_values.items()}
        self.recurring = Values(values) if values else None


_NONE = Findings([_CLEAN])


def weight(stretches: Sequence[Stretch]) -> int:
    """About how many bytes of memory they take."""
    return sum([8 if s is _CLEAN else 400 + 160 * len(s.findings or ()) + 900 * len(s.new_values) for s in stretches])


def unaffected(stretches: Sequence[Stretch], offset: int) -> list[Stretch]:
    """The stretches that still hold when the bytes from `offset` on have changed."""
    return list(stretches[: max(0, offset - limits.SCAN_MARGIN_BYTES) // STRETCH])


class Scan(Struct):
    """One request's look at so many bytes, which it can read by offset and length."""

    _scanner: Scanner
    _detection: Detection
    _read: Callable[[int, int], bytes]
    _size: int
    _deadline: Deadline
    _latest: tuple[int, Sequence[Finding]] = (-1, ())

    def complete(self, done: list[Stretch]) -> Findings:
        """Go on from the stretches that are `done`, adding to them, so that the progress outlives a deadline."""
        count = -(-self._size // STRETCH)
        while (number := len(done)) < count:
            if number + 1 == count:
                self._add(done, self._scan(number))
                break
            _, theirs = both(lambda: self._add(done, self._scan(number)), partial(self._scan, number + 1))
            self._add(done, self._scan(number + 1) if theirs is None else theirs)
        return _NONE if done == _NONE.stretches else Findings(done)

    def within(self, findings: Findings, start: int, end: int) -> list[Finding]:
        """What is masked from `start` up to `end`, in order."""
        if not findings.rules:
            return []
        found: list[Finding] = []
        for number in range(start // STRETCH, -(-end // STRETCH)):
            self._deadline.check()
            if (own := findings.stretches[number].findings) is None:
                if self._latest[0] != number:
                    self._latest = number, self._scan(number)
                own = self._latest[1]
            found += own
            if findings.recurring:
                offset = max(0, max(start, number * STRETCH) - _RECURRING.stop)
                data = self._read(offset, min(end, (number + 1) * STRETCH) + _RECURRING.stop - offset)
                found += _moved(findings.recurring.find(_blanked(data, offset, own)), offset)
        return merged(each for each in found if each.end > start and each.start < end)

    def from_stretch(self, first: int) -> list[Finding]:
        """What the stretches from this one on give away by themselves."""
        return [each for number in range(first, -(-self._size // STRETCH)) for each in self._scan(number)]

    def _scan(self, number: int) -> list[Finding]:
        self._deadline.check()
        start, end = number * STRETCH, (number + 1) * STRETCH
        offset = max(0, start - limits.SCAN_MARGIN_BYTES)
        data = self._read(offset, end + limits.SCAN_MARGIN_BYTES - offset)
        found = _moved(self._scanner.scan(data, self._detection, self._deadline), offset)
        return [each for each in found if each.end > start and each.start < end]

    def _add(self, done: list[Stretch], found: list[Finding]) -> None:
        if not found:
            done.append(_CLEAN)
            return
        earlier = {value for stretch in done for value in stretch.new_values}
        values: dict[bytes, str] = {}
        for start, end, rule, bare in found:
            if len(earlier) + len(values) == limits.RECURRING_VALUES:
                break
            if end - start in _RECURRING and not bare and (value := self._read(start, end - start)) not in earlier:
                values.setdefault(value, rule)
        room = _KEPT - sum(len(stretch.findings or ()) for stretch in done)
        done.append(Stretch(found if len(found) <= room else None, frozenset(each.rule for each in found), values))


def findings_in(data: bytes, scanner: Scanner, detection: Detection, deadline: Deadline) -> list[Finding]:
    """What would be masked in a file of these bytes."""
    scan = Scan(scanner, detection, lambda offset, length: data[offset : offset + length], len(data), deadline)
    return scan.within(scan.complete([]), 0, len(data))


def _blanked(data: bytes, offset: int, findings: Sequence[Finding]) -> bytes:
    """Or a planted value that ends in a guess at a masked byte would recur only if the guess were right."""
    blanked = bytearray(data)
    for finding in findings:
        if (start := max(0, finding.start - offset)) < (end := min(len(data), finding.end - offset)):
            blanked[start:end] = b"\xff" * (end - start)
    return bytes(blanked)


def _moved(findings: list[Finding], by: int) -> list[Finding]:
    return [Finding(start + by, end + by, rule, bare) for start, end, rule, bare in findings] if by else findings

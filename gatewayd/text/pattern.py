"""A search pattern. RE2 decides every match; plain text search only tells it where not to look."""

import re
from functools import lru_cache

import re2
import stringzilla

from gatewayd import limits
from gatewayd.deadline import Deadline
from gatewayd.errors import invalid
from gatewayd.text.decode import whole_utf8

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]+|\\."
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\{{\d+(?:,\d*)?\}}|.", re.DOTALL)
_NOT_LETTERS = re.compile(rf"{_ESCAPE}|\(\?P?<\w+>|\(\?[a-zA-Z-]+", re.DOTALL)
# With these, a block of lines does not match as each line alone would.
_NEEDS_LONE_LINES = re.compile(r"\\[AzC]|\(\?[a-zA-Z]*-[a-zA-Z]*m")
_FALSE_ALARMS = 8
# At worst RE2 takes a step for each instruction and byte. This many take about a second.
_STEPS = 300_000_000
_TOO_COMPLEX = "The pattern is too complex. Use smaller repeat counts or character classes."


class Pattern:
    def __init__(self, text: str, use_regex: bool, case_sensitive: bool | None) -> None:
        if len(text.encode()) > limits.PATTERN_BYTES:
            raise invalid(f"The pattern is longer than {limits.PATTERN_BYTES:,} bytes.")
        if case_sensitive is None:
            case_sensitive = any(map(str.isupper, _NOT_LETTERS.sub("", text) if use_regex else text))
        options = re2.Options()
        options.case_sensitive = case_sensitive
        options.literal = not use_regex
        options.never_nl = options.never_capture = True
        options.log_errors = False
        source = f"(?m){text}" if use_regex else text
        # First with little room, so that a pattern that is too large is given up on early.
        options.max_mem = 256 * limits.KIB
        if (size := _compile(source, options).programsize) > limits.REGEX_INSTRUCTIONS:
            raise invalid(_TOO_COMPLEX)
        options.max_mem = 2 * limits.MIB
        self._regex = _compile(source, options)
        self._stretch = _STEPS // size
        self._lone_lines = use_regex and bool(_NEEDS_LONE_LINES.search(text))
        uncased = not case_sensitive or (use_regex and bool(re.search(r"\(\?[a-zA-Z]*i", text)))
        self._needles = [
            (stringzilla.utf8_uncased_search if uncased and _has_case(needle) else stringzilla.find, needle.encode())
            for needle in (_required_texts(text) if use_regex else [text])
        ]

    def may_match(self, text: bytes) -> bool:
        for find, needle in self._needles:
            if find(text, needle) >= 0:
                return True
        return not self._needles

    def find(self, text: bytes, start: int, end: int, deadline: Deadline) -> int:
        """Where the first match in `text[start:end]` begins, or -1. `^`, `$` and `\\b` see the text around it."""
        tries = len(text) + 1 if self._lone_lines else _FALSE_ALARMS if self._needles else 0
        for _ in range(tries):
            if start > end:
                return -1
            if self._needles:
                places = [place for find, needle in self._needles if (place := find(text, needle, start)) >= 0]
                if not places or min(places) > end:
                    return -1
                start = max(start, text.rfind(b"\n", start, min(places)) + 1)
            stop = text.find(b"\n", start, end)
            stop = end if stop < 0 else stop
            if (place := self._find_in_line(text, start, stop, deadline)) >= 0:
                return place
            start = stop + 1
        return self._search(text, start, end, deadline) if start <= end else -1

    def _find_in_line(self, text: bytes, start: int, end: int, deadline: Deadline) -> int:
        offset = text.rfind(b"\n", 0, start) + 1 if self._lone_lines else 0
        if self._lone_lines:
            text = text[offset : end if text[end : end + 1] == b"\n" else end + 4]
        place = self._search(text, start - offset, end - offset, deadline)
        return offset + place if place >= 0 else -1

    def _search(self, text: bytes, start: int, end: int, deadline: Deadline) -> int:
        """RE2 cannot be interrupted, so a large program gets the text in stretches that overlap by half."""
        while True:
            deadline.check()
            stop = min(end, start + self._stretch)
            if found := self._regex.search(text, start, stop):
                return int(found.start())
            if stop == end:
                return -1
            start = whole_utf8(text, start + self._stretch // 2)


def _compile(source: str, options: re2.Options) -> re2._Regexp:
    try:
        return re2.compile(source, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(": ")[0]
        syntax = f"The pattern is not valid RE2 (which has no look-around or back-references): {cause}."
        raise invalid(_TOO_COMPLEX if "too large" in cause else syntax) from None
    finally:
        re2.purge()  # Its own cache would keep 128 patterns of any size.


compile_pattern = lru_cache(8)(Pattern)


def _has_case(text: str) -> bool:
    return not text.isascii() or text.lower() != text.upper()


def _required_texts(regex: str) -> list[str]:
    """For each alternative, plain text that all its matches hold. Empty if one has none that is worth a search."""
    if "\\Q" in regex:
        return []
    texts = []
    runs = [""]
    depth = 0
    tokens = _TOKEN.findall(re.sub(r"^\(\?[a-zA-Z-]+\)", "", regex))
    for number, token in enumerate([*tokens, "|"]):
        depth += (token == "(") - (token == ")")
        if token == "(" and re.match(r"\?[a-zA-Z-]*\)", "".join(tokens[number + 1 : number + 12])):
            return []  # A repeat after a change of flags applies to what stands before the change.
        if depth:
            continue
        if token == "|":
            texts.append(max(runs, key=len))
            runs = [""]
        elif token in ("?", "*") or (token[0] == "{" and len(token) > 1):
            runs[-1:] = [runs[-1][:-1], ""]
        elif len(token) == 1 and token not in ".^$+){}[]":
            runs[-1] += token
        elif len(token) == 2 and token[0] == "\\" and not token[1].isalnum():
            runs[-1] += token[1]
        else:
            runs.append("")
    return texts if 0 < len(texts) <= 8 and min(map(len, texts)) >= 3 else []

"""Gitignore patterns, matched in linear time.

pathspec translates each pattern to a regular expression, and RE2 runs them as sets. None of
pathspec's own backends is used: its `re` backend can take exponential time, and which one it picks
depends on what is installed.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial

import bracex
import re2
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from gatewayd import limits

nfc = partial(unicodedata.normalize, "NFC")

_SET_SIZE = 400
_END = "(?:(?P<ps_d>/)|$)"
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " ",
    "digit": "0-9",
    "lower": "a-z",
    "space": " ",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_WILD = re.compile(r"[*?\[\\]")


def spellings(pattern: str) -> list[str]:
    """The gitignore patterns that a person's pattern stands for. Raises ValueError if it cannot mean what it says."""
    pattern = pattern.strip()
    if len(pattern) > limits.GLOB_CHARS:
        raise ValueError(f"a pattern may have at most {limits.GLOB_CHARS:,} characters")
    if pattern.startswith("!"):
        raise ValueError("'!' is not supported; put what should stay readable under the rule's 'except'")
    if re.search(r"\\[\w.]", pattern):
        raise ValueError("a backslash only escapes wildcards; separate folders with '/'")
    if re.fullmatch("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]", pattern):
        raise ValueError('it is in typographic quotes; use plain ones (")')
    if re.search(r"[\x00-\x1f\x7f]", pattern):
        raise ValueError("it holds a line break or control character; give each pattern its own '- ' line")
    if re.match(r"~[^/]*/|~$", pattern) and not pattern.startswith("~/"):
        raise ValueError("only '~/' is expanded; write the folder's full path")
    if re.search(r"\$\{\w+\}|^\$[A-Z_]+/", pattern):
        raise ValueError("variables are not expanded; write the path, or '~/' for the home folder")
    try:
        # People put a space after the comma in `*.{pem, key}`.
        tight = re.sub(r"\{[^{}]*,[^{}]*\}", lambda group: re.sub(r" *([{,}]) *", r"\1", group[0]), pattern)
        expanded = bracex.expand(tight, keep_escapes=True, limit=limits.BRACE_EXPANSIONS)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ValueError(f"its braces stand for more than {limits.BRACE_EXPANSIONS} patterns") from None
    for spelling in expanded or [""]:
        body = re.sub(r"^(\./|~/|/)", "", spelling)
        if not spelling or (body and {"", ".", ".."} & set(body.removesuffix("/").split("/"))):
            raise ValueError("it can match nothing: no path has an empty, '.' or '..' component")
        if re.search(r"(?<!\\)\{[^{}]*\}|(?<!\\)\{[^}]*$", spelling):
            raise ValueError("braces need a comma and an end, as in '*.{pem,key}'; write '\\{' for a plain brace")
        expression = regex(body)
        if "[" in body:
            GlobSet([expression])
    return expanded


def anchored(pattern: str) -> str:
    """A relative pattern, spelled from its root: one without a slash inside applies at any depth."""
    return f"**/{pattern}" if floats(pattern) else pattern.removeprefix("./")


def floats(pattern: str) -> bool:
    """Whether a pattern applies at any depth."""
    return pattern.startswith("**/") or ("/" not in pattern.removesuffix("/") and pattern not in ("./", "~/", "/"))


def escape(path: str) -> str:
    return re.sub(r"[*?\[\]\\ ]", r"\\\g<0>", path)


def split_literal(pattern: str) -> tuple[str, str]:
    """An absolute pattern as its leading folders without wildcards, and the rest."""
    names = pattern.strip("/").split("/")
    count = next((n for n, name in enumerate(names) if _WILD.search(re.sub(r"\\.", "", name))), len(names))
    return re.sub(r"\\(.)", r"\1", "/" + "/".join(names[:count])), "/".join(names[count:])


def regex(pattern: str, *, tags: str = "w", end: str = "(?:/|$)") -> str:
    """An anchored pattern as a regular expression over `TAG/PATH`, where TAG is one of `tags`.

    By default it matches what the pattern names and everything beneath that. Raises ValueError.
    """
    pattern = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], "\0"), pattern.strip("/"))
    if pattern.rpartition("/")[2] == "**":
        pattern += "/*"
    translated, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/T/{pattern}" if pattern else "/T")
    if translated is None or "\0" in pattern:
        raise ValueError("its '[' does not open a valid set of characters; write '\\[' for a plain bracket")
    if not (translated.startswith("^T") and translated.endswith(_END)):
        raise ValueError("it has stray white space beside a '/'")
    # A negated set must not match the slash between two names.
    body = re.sub(r"\\.|\[\^(\]?[^\]]*)\]", _without_slash, translated[2 : -len(_END)])
    return f"[{tags}]{body}{end}"


def _without_slash(found: re.Match[str]) -> str:
    members = found[1]
    if members is None or members == "/":
        return found[0]
    return f"[^{members[:-1]}/-]" if members.endswith("-") else f"[^{members}/]"


def _options(ignore_case: bool) -> re2.Options:
    options = re2.Options()
    options.case_sensitive = not ignore_case
    options.dot_nl = options.never_capture = True
    options.log_errors = False
    options.max_mem = 2 * limits.MIB
    return options


class GlobSet:
    """Which of many expressions made by `regex` match a subject."""

    def __init__(self, regexes: Sequence[str], *, ignore_case: bool = False) -> None:
        self._sets: list[tuple[int, re2.Set]] = []
        for first in range(0, len(regexes), _SET_SIZE):
            self._compile(regexes[first : first + _SET_SIZE], first, _options(ignore_case))

    def __len__(self) -> int:
        """How many RE2 sets it takes; each may use its own share of memory."""
        return len(self._sets)

    def _compile(self, regexes: Sequence[str], first: int, options: re2.Options) -> None:
        compiled = re2.Set.MatchSet(options)
        try:
            # RE2 reports running out of memory as "no match". The empty expression always matches, so we can tell.
            for expression in ("", *regexes):
                compiled.Add(nfc(expression))
            compiled.Compile()
            self._sets.append((first - 1, compiled))
        except re2.error:
            if not (half := len(regexes) // 2):
                raise ValueError("the pattern is too complex or has an invalid range") from None
            self._compile(regexes[:half], first, options)
            self._compile(regexes[half:], first + half, options)

    def matches(self, subject: str) -> list[int]:
        text = nfc(subject).encode(errors="replace")
        found: list[int] = []
        for base, compiled in self._sets:
            hits = compiled.Match(text)
            if not hits:
                raise MemoryError("RE2 could not match a path")
            if len(hits) > 1:
                found += [base + hit for hit in hits if hit]
        return found

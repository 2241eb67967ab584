"""Applies the forms of rules/shapes.yaml and rules/names.yaml.

One pass finds where any form ends. Only there is the form matched again for its groups, and its literal judged. No
form looks twice at the same bytes, so the work is linear in the data.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import re2

from gatewayd.secrets import blocks, judge, literals, rules
from gatewayd.secrets.blocks import Span
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.judge import Kind
from gatewayd.secrets.literals import Literal
from gatewayd.secrets.triggers import Triggers

_LONGEST_MATCH = 2048
_PART = re.compile(r"\{([a-z_][a-z ]*)\}")
_REPEATS = 3
# The weaker the link between a name and a literal, the more the literal must look like a credential.
_BY_LINK: dict[str, dict[Kind, Kind | None]] = {
    "close": {},
    "loose": {Kind.PASSWORD: Kind.CHOSEN, Kind.ACCESS: Kind.TOKEN},
    "distant": {
        Kind.PASSWORD: Kind.EVIDENT,
        Kind.CHOSEN: Kind.EVIDENT,
        Kind.SECRET: Kind.TOKEN,
        Kind.ACCESS: Kind.TOKEN,
        Kind.TOKEN: None,
        Kind.WEAK: None,
    },
}
# Whoever can write beside a value could test guesses at it by using them as code, so short ones are not compared.
_SHORTEST_COMPARED = 12
_SHORTEST_LOOSE_TOKEN = 16


@dataclass(frozen=True)
class _Form:
    expression: str
    trigger: str
    """Its end, which is what the one pass looks for."""
    rule: str | None
    accept: Kind | None
    read: str | None
    link: str

    @cached_property
    def at_end(self) -> re2._Regexp:
        return rules.regex(rf"(?:{self.expression})\z")

    @cached_property
    def groups(self) -> dict[str, int]:
        return {name.decode(): number for name, number in self.at_end.groupindex.items()}


def _forms(file: str) -> Iterator[_Form]:
    content = rules.load(file)
    for form in content["forms"]:
        accept = Kind(form["accept"]) if "accept" in form else None
        link = form.get("link", "close")
        for match in form["match"]:
            for expression in _expansions(match, content["parts"]):
                start, _, end = expression.rpartition("»")
                yield _Form(f"(?im){start}{end}", f"(?im){end}", form.get("rule"), accept, form.get("read"), link)


def _expansions(expression: str, parts: Mapping[str, str | list[str]]) -> Iterator[str]:
    if not (mention := _PART.search(expression)):
        yield expression
        return
    part = parts[mention[1]]
    for choice in [part] if isinstance(part, str) else part:
        yield from _expansions(expression.replace(mention[0], choice), parts)


class Forms:
    def __init__(self, files: tuple[str, ...], cache_dir: Path | None) -> None:
        self._forms = [form for file in files for form in _forms(file)]
        self.triggers = Triggers([form.trigger.encode() for form in self._forms], cache_dir)

    def find(
        self, data: bytes, pace: Callable[[], None], ends: list[tuple[int, int]] | None
    ) -> tuple[list[Finding], list[int]]:
        """The findings, and where Base64 that holds text ends. `pace` is called for each place that is looked at.

        `ends` is what the triggers found, if they have been run.
        """
        findings: list[Finding] = []
        encoded: list[int] = []
        # For each form, how far it has got.
        done: dict[int, int] = {}

        def look(number: int, _start: int, end: int, _flags: int, _context: Any) -> None:
            pace()
            form = self._forms[number]
            start = max(done.get(number, 0), end - _LONGEST_MATCH)
            if form.read == "base64":
                encoded.append(end - 1)
            elif start < end:
                match = form.at_end.search(data[start:end])
                spans = {name: match.span(group) for name, group in form.groups.items()} if match else {}
                groups = {name: (start + a, start + b) for name, (a, b) in spans.items() if a >= 0}
                done[number], found = _apply(form, data, groups) if match else (start, [])
                findings.extend(found)

        if ends is None:
            self.triggers.scan(data, look)
        for number, end in ends or ():
            look(number, 0, end, 0, None)
        return findings, encoded


def _apply(form: _Form, data: bytes, groups: dict[str, Span]) -> tuple[int, list[Finding]]:
    """How far the form has read, and what it found."""
    at = next(groups[key][0] for key in ("value", "quoted", "bare", "at") if key in groups)
    name = literals.name_start(data, groups["name"][0]) if "name" in groups else None
    kind = form.accept or Kind.TOKEN if name is None else _kind_of_name(form, data, name, groups["name"][1])
    if kind is None or ("between" in groups and judge.listed("other_subjects")(data[slice(*groups["between"])])):
        return at, []
    rule = form.rule or ("password" if kind in (Kind.PASSWORD, Kind.CHOSEN, Kind.EVIDENT) else "secret")
    if form.read:
        end, spans = blocks.READERS[form.read](data, at, kind)
        return end, [Finding(*span, rule) for span in spans]

    if "value" in groups:
        literal: Literal | None = Literal(*groups["value"])
    else:
        literal = literals.quoted(data, at) if "quoted" in groups else literals.bare(data, at, name)
    if literal is None or literals.is_noise(data, literal):
        return at, []
    value = data[literal.start : literal.end]
    if kind is Kind.PASSWORD and literal.in_environment and value.isalpha() and value.islower():
        kind = Kind.ANYTHING
    if form.link != "close" and kind is Kind.TOKEN and len(value) < _SHORTEST_LOOSE_TOKEN:
        return at, []
    if "user" in groups or "host" in groups:
        user, host = (data[slice(*groups[key])] if key in groups else None for key in ("user", "host"))
        is_found = judge.is_credential_in_url(value, kind, user, host or b"")
    else:
        is_found = _holds_credential(data, literal, kind)
    if is_found:
        return literal.end, [Finding(literal.start, literal.end, rule)]
    # What is no credential may still hold one, as a URL does. But a text that only repeats a name is read once.
    repeats = name is not None and value.lower().count(data[slice(*groups["name"])].lower()) > _REPEATS
    return literal.end if repeats else at, []


def _holds_credential(data: bytes, literal: Literal, kind: Kind) -> bool:
    value = data[literal.start : literal.end]
    if (literal.may_be_code and judge.is_variable(value)) or not judge.is_credential(value, kind):
        return False
    if not literal.may_be_code or len(value) < _SHORTEST_COMPARED:
        return True
    return not literals.is_used_as_code(data, literal) or judge.is_random(value)


def _kind_of_name(form: _Form, data: bytes, start: int, end: int) -> Kind | None:
    kind = judge.kind_of(literals.words_of_name(data, start, end))
    if kind and literals.in_query(data, start):
        if judge.listed("public_urls")(literals.url_before(data, start)):
            return None
        kind = Kind.TOKEN if kind is Kind.WEAK else kind
    return kind and _BY_LINK[form.link].get(kind, kind)

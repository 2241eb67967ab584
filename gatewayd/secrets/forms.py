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
_WHEN_LOOSE = {Kind.PASSWORD: Kind.CHOSEN, Kind.ACCESS: Kind.TOKEN}
_SHORTEST_LOOSE_TOKEN = 16


@dataclass(frozen=True)
class _Form:
    expression: str
    rule: str | None
    accept: Kind | None
    read: str | None
    loosely: bool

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
        for match in form["match"]:
            for expression in _expansions(match, content["parts"]):
                yield _Form(
                    f"(?im){expression}", form.get("rule"), accept, form.get("read"), form.get("loosely", False)
                )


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
        self.triggers = Triggers([form.expression.encode() for form in self._forms], cache_dir)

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
    if kind is None:
        return at, []
    rule = form.rule or ("password" if kind in (Kind.PASSWORD, Kind.CHOSEN) else "secret")
    if form.read:
        end, spans = blocks.READERS[form.read](data, at, kind)
        return end, [Finding(*span, rule) for span in spans]

    if "value" in groups:
        literal: Literal | None = Literal(*groups["value"])
    else:
        literal = literals.quoted(data, at) if "quoted" in groups else literals.bare(data, at, name)
    if literal is None:
        return at, []
    value = data[literal.start : literal.end]
    if kind is Kind.PASSWORD and literal.in_environment and value.isalpha() and value.islower():
        kind = Kind.ANYTHING
    if form.loosely and kind is Kind.TOKEN and len(value) < _SHORTEST_LOOSE_TOKEN:
        return at, []
    if "user" in groups or "host" in groups:
        user, host = (data[slice(*groups[key])] if key in groups else None for key in ("user", "host"))
        is_found = judge.is_credential_in_url(value, kind, user, host or b"")
    else:
        is_found = not (literal.may_be_code and judge.is_variable(value)) and judge.is_credential(value, kind)
    if is_found:
        return literal.end, [Finding(literal.start, literal.end, rule)]
    # What is no credential may still hold one, as a URL does. But a text that only repeats a name is read once.
    repeats = name is not None and value.lower().count(data[slice(*groups["name"])].lower()) > _REPEATS
    return literal.end if repeats else at, []


def _kind_of_name(form: _Form, data: bytes, start: int, end: int) -> Kind | None:
    kind = judge.kind_of(literals.words_of_name(data, start, end))
    if kind is Kind.WEAK and literals.in_query(data, start):
        return Kind.TOKEN
    return _WHEN_LOOSE.get(kind, kind) if kind and form.loosely else kind

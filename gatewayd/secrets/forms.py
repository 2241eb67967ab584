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
from urllib.parse import unquote_to_bytes

import re2

from gatewayd.secrets import blocks, judge, literals, rules
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.judge import Kind
from gatewayd.secrets.triggers import Triggers

_LONGEST_MATCH = 2048
_PART = re.compile(r"\{([a-z_][a-z ]*)\}")
_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*")
_PERCENT_ENCODED = re.compile(rb"(?:[^%]|%[2-7][0-9A-F])+")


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
        self._triggers = Triggers([form.expression.encode() for form in self._forms], cache_dir)

    def find(self, data: bytes, pace: Callable[[], None]) -> tuple[list[Finding], list[int]]:
        """The findings, and where Base64 that holds text ends. `pace` is called for each place that is looked at."""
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

        self._triggers.scan(data, look)
        return findings, encoded


def _apply(form: _Form, data: bytes, groups: dict[str, blocks.Span]) -> tuple[int, list[Finding]]:
    """How far the form has read, and what it found."""
    at = next(groups[key][0] for key in ("value", "quoted", "bare", "at") if key in groups)
    kind, name = form.accept, None
    if "name" in groups:
        name = literals.name_start(data, groups["name"][0])
        kind = judge.kind_of(data[name : groups["name"][1]])
        if kind is None:
            return at, []
        if kind is Kind.WEAK and literals.in_query(data, name):
            kind = Kind.TOKEN
    rule = form.rule or ("password" if kind in (Kind.PASSWORD, Kind.CHOSEN) else "secret")
    if form.read:
        end, spans = blocks.READERS[form.read](data, at, kind)
        return end, [Finding(*span, rule) for span in spans]

    if "value" in groups:
        literal: literals.Literal | None = literals.Literal(*groups["value"])
    else:
        literal = literals.quoted(data, at) if "quoted" in groups else literals.bare(data, at, name)
    if literal is None or kind is None:
        return at, []
    value = data[literal.start : literal.end]
    context = {key: data[slice(*groups[key])] for key in ("user", "host") if key in groups}
    if form.loosely and kind is Kind.PASSWORD:
        kind = Kind.CHOSEN
    if "host" in context and judge.listed("public_key_hosts")(context["host"]) and "user" not in context:
        return at, []
    if value == context.get("user") or ("host" in context and judge.listed("example_hosts")(context["host"])):
        kind = Kind.TOKEN
    if "user" in context:
        value = unquote_to_bytes(value) if _PERCENT_ENCODED.fullmatch(value) else value
    if (literal.may_be_code and _is_code(value)) or not judge.is_credential(value, kind):
        return at, []
    return literal.end, [Finding(literal.start, literal.end, rule)]


def _is_code(value: bytes) -> bool:
    """Whether a literal without quotes is rather a variable, such as `password2`."""
    return bool(_IDENTIFIER.fullmatch(value)) and judge.has_common_word(value) and not judge.is_random(value)

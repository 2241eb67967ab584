"""Strict YAML into a model, with a file, a line and a hint for every problem."""

import difflib
import re
from collections.abc import Sequence
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gatewayd import limits
from gatewayd.errors import PolicyError, Problem

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]

_QUOTE = 'a pattern that starts with * [ { ! or # must be in quotes, as in "*.pem"'
# What the line of a syntax error, or the one before it, may show.
_SLIPS = (
    (rb"(?m)^ *\t", "indent with spaces, not tabs"),
    (rb"(?m)^```", "remove the Markdown fence"),
    (rb"\xc2\xa0", "there is a no-break space here or on the line before; retype it"),
    (rb"(?m)^ *-[^ -]", "put a space after the '-'"),
    (rb"[-:,\[] *[*\[{!].*$", _QUOTE),
)


class YamlFile:
    """A parsed file. `problems` collects what is wrong with it, here and in later checks."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.problems: list[Problem] = []
        self._lines: dict[Place, int] = {}
        self.spanning: set[Place] = set()
        """The values without quotes that run over several lines."""
        self._room = limits.YAML_VALUES
        if len(content) > limits.POLICY_BYTES:
            raise self._fatal(1, f"the file is larger than {limits.POLICY_BYTES:,} bytes")
        try:
            self._check_nesting(content)
            self._loader = yaml.CSafeLoader(content)
            root = self._loader.get_single_node()
            self._data = self._build(root, ()) if root else {}
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise self._fatal(line, f"{error.reason}; save the file as UTF-8") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            lines = content.replace(b"\0", b"").splitlines()
            text = b"\n".join(lines[max(0, line - 1) : line + 1])
            hint = next((f"; {advice}" for sign, advice in _SLIPS if re.search(sign, text)), "")
            raise self._fatal(line + 1, f"not valid YAML: {error.problem}{hint}") from None

    def line(self, *place: str | int) -> int:
        """The line of a value, or of the nearest thing around it."""
        return next((self._lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self._lines), 1)

    def complain(self, place: Place, message: str) -> None:
        self.problems.append(Problem(self.name, self.line(*place), message))

    def validate(self, model: type[M]) -> M | None:
        try:
            return model.model_validate(self._data)
        except ValidationError as failure:
            schema = model.model_json_schema()
            for error in failure.errors():
                self.complain(error["loc"], _explain(error, schema))
            return None

    def raw(self, key: str) -> Any:
        return self._data.get(key) if isinstance(self._data, dict) else None

    def _fatal(self, line: int, message: str) -> PolicyError:
        return PolicyError([*self.problems, Problem(self.name, line, message)])

    def _too_deep(self, line: int) -> PolicyError:
        return self._fatal(line, f"nested deeper than {limits.YAML_DEPTH} levels")

    def _check_nesting(self, content: bytes) -> None:
        # Before composing, which recurses in C.
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.YAML_DEPTH:
                raise self._too_deep(event.start_mark.line + 1 if event.start_mark else 1)

    def _build(self, node: yaml.Node, place: Place) -> Any:
        line = self._lines.setdefault(place, node.start_mark.line + 1)
        self._room -= 1
        if self._room < 0:
            raise self._fatal(line, f"more than {limits.YAML_VALUES:,} values once aliases are expanded")
        if len(place) > limits.YAML_DEPTH:
            raise self._too_deep(line)
        if node.tag.startswith("!"):
            raise self._fatal(line, f"'!' is not supported; use a rule's 'except', and note that {_QUOTE}")
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*place, n)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if node.end_mark.line > node.start_mark.line and not getattr(node, "style", None):
            self.spanning.add(place)
        try:
            return self._loader.construct_object(node)
        except (ValueError, LookupError, AttributeError):
            raise self._fatal(line, f"{node.value[:80]!r} is not the date or number it looks like; quote it") from None

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        built: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self._fatal(line, f"a key must be text; {_QUOTE}")
            if key.value in built:
                first = self._lines[*place, key.value]
                self.problems.append(Problem(self.name, line, f"{key.value!r} is already set on line {first}"))
                continue
            self._lines[*place, key.value] = line
            built[key.value] = self._build(value, (*place, key.value))
        return built


def _explain(error: ErrorDetails, schema: dict[str, Any]) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    where = ".".join(keys) or "the file"
    match error["type"]:
        case "extra_forbidden":
            known = _keys_at(schema, keys[:-1])
            close = difflib.get_close_matches(keys[-1], known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(known)}"
            return f"unknown key {keys[-1]!r}; {hint}"
        case "missing":
            return f"{where!r} is required"
        case "value_error":
            return f"{where}: {error['ctx']['error']}"
        case "string_type":
            return f"{where}: must be text; put it in quotes ({_QUOTE})"
        case "string_pattern_mismatch":
            return f"{where}: must be one line without control characters"
        case "list_type":
            return f"{where}: must be a list, with '- ' before each item"
        case "model_type" | "dict_type":
            return f"{where}: must hold 'key: value' lines"
    return f"{where}: {error['msg'].replace('Input should', 'must')}"


def _keys_at(schema: dict[str, Any], keys: Sequence[str]) -> list[str]:
    section = schema
    for key in keys:
        name = re.search(r"#/\$defs/(\w+)", str(section["properties"][key]))
        section = schema["$defs"][name[1]] if name else section
    return list(section["properties"])

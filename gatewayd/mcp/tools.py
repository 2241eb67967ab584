"""The tools: what a model is told of them, and how its arguments become requests."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from gatewayd.client.arguments import DEPTH, GLOB, Argument, described
from gatewayd.display import printable, quoted
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.mcp.budget import Budget
from gatewayd.mcp.protocol import Json
from gatewayd.model import requests

if TYPE_CHECKING:
    from gatewayd.client.methods import Methods

_FILE = Argument("file_path", str, "relative to the workspace, or absolute")
_FOLDER = Argument("path", str, "a folder; default: the whole workspace")
_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array"}
_IMAGE_NAMES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_CLIENTS_OWN = {"wait_for_previous"}
"""Gemini CLI adds this to every tool's schema, for its scheduler, and passes it on."""


class Tool(NamedTuple):
    description: str
    required: Sequence[Argument]
    optional: Sequence[Argument]
    run: Callable[[Methods, Budget, dict[str, Any]], str | list[Json]]

    def listing(self, name: str) -> Json:
        properties = {
            key: {"type": _TYPES[kind], "description": text, **({"items": {"type": "string"}} if kind is list else {})}
            for key, kind, text in (*self.required, *self.optional)
        }
        schema = {"type": "object", "properties": properties, "required": [each.name for each in self.required]}
        hints = {"readOnlyHint": True, "openWorldHint": False}
        return {"name": name, "description": self.description, "inputSchema": schema, "annotations": hints}

    def call(self, gateway: Methods, budget: Budget, given: Mapping[str, Any]) -> list[Json]:
        """Raises `Refused`."""
        kinds = {name: kind for name, kind, _ in (*self.required, *self.optional)}
        arguments = {}
        for key, value in given.items():
            if value is not None and value != "" and key not in _CLIENTS_OWN:
                name = "file_path" if key == "path" and "file_path" in kinds else key
                if name not in kinds:
                    raise invalid(f"There is no argument {quoted(key)}. There are: {', '.join(kinds)}.")
                arguments[name] = _converted(name, value, kinds[name])
        for name, _, _ in self.required:
            if name not in arguments:
                raise invalid(f"{name} is required.")
        answer = self.run(gateway, budget, arguments)
        return text_content(answer) if isinstance(answer, str) else answer


def text_content(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def _converted(name: str, value: object, kind: type) -> object:
    """Models send "4" for 4, and 404 for "404"."""
    try:
        return msgspec.convert(str(value) if kind is str and type(value) is int else value, kind, strict=False)
    except msgspec.ValidationError:
        raise invalid(f"{name} must be of type {_TYPES[kind]}, not {quoted(str(value))}.") from None


def _capped(budget: Budget, arguments: dict[str, Any]) -> dict[str, Any]:
    size = min(budget.bytes, arguments.get("max_output_bytes") or budget.bytes)
    return arguments | {"max_output_bytes": size, "max_output_lines": budget.lines}


def _read_file(gateway: Methods, budget: Budget, arguments: dict[str, Any]) -> str | list[Json]:
    """A file's first bytes decide. Its name only says what to try first, which spares the log a refusal."""
    path = arguments.pop("file_path")
    if path.lower().endswith(_IMAGE_NAMES) and (image := _image(gateway, path)):
        return image
    try:
        return gateway.read(path, **_capped(budget, arguments)).render()
    except Refused as refusal:
        if refusal.reason is Reason.BINARY and "read_image" in refusal.message and (image := _image(gateway, path)):
            return image
        raise


def _image(gateway: Methods, path: str) -> list[Json] | None:
    try:
        image = gateway.read_image(path)
    except Refused as refusal:
        if refusal.reason is Reason.BINARY:
            return None
        raise
    content = {"type": "image", "mimeType": image.media_type, "data": base64.b64encode(image.data).decode()}
    return [*text_content(f"# mtime={image.mtime} sha256={image.sha256}\n"), content]


def _read_files(gateway: Methods, budget: Budget, arguments: dict[str, Any]) -> str:
    if not (paths := arguments["paths"]):
        raise invalid("paths is empty.")
    results = gateway.read_many(paths, max_output_bytes=budget.bytes, max_output_lines=budget.lines)
    parts = []
    for number, (path, result) in enumerate(zip(paths, results, strict=True)):
        if not isinstance(result, Refused):
            parts.append(f"==> {printable(path)} <==\n{result.render()}")
        elif result.reason is Reason.REPLY_FULL:
            left = f"the last {len(paths) - number} of the paths, from {quoted(path)} on"
            parts.append(f"# The reply had no room for {left}. Ask again for them.\n")
            break
        else:
            advice = result.message.replace("read_image", "read_file")
            parts.append(f"==> {printable(path)[:200]} <==\n# {result.reason}: {advice}\n")
    return "\n".join(parts)


def _list_files(gateway: Methods, budget: Budget, arguments: dict[str, Any]) -> str:
    most = arguments.pop("max_entries", None) or 1000
    return gateway.list(
        **arguments, max_entries=min(most, budget.lines or most), max_output_bytes=budget.bytes
    ).render()


def _search_files(gateway: Methods, budget: Budget, arguments: dict[str, Any]) -> str:
    return gateway.grep(**_capped(budget, arguments)).render()


def _verify_file(gateway: Methods, _: Budget, arguments: dict[str, Any]) -> str:
    return gateway.verify(arguments.pop("file_path"), **arguments).render()


_LINES = (
    "Each line starts with its number and a tab. That gutter is not part of the file: leave it out when you quote or "
    "edit. Lines that start with '# ' before and after the text are notes from the reader, such as how to continue."
)
_MOST = Argument("max_entries", int, "default 1000")

TOOLS = {
    "read_file": Tool(
        f"Read a text file: all of it, a window of lines, or only the lines that match `pattern`. {_LINES} "
        "A PNG, JPEG, GIF or WebP file comes back as an image. "
        "[masked:...] stands for a hidden credential; never write it back. A denial is final: do not work around it.",
        [_FILE],
        list(described(requests.Read)),
        _read_file,
    ),
    "read_files": Tool(
        f"Read up to 256 text files in one call. One that is refused does not fail the others. {_LINES}",
        [Argument("paths", list, "each relative to the workspace, or absolute")],
        [],
        _read_files,
    ),
    "list_files": Tool(
        "List files and folders, recursively unless `depth` is given. Folders end in '/'. Leaves out what the "
        "policy denies, and what git ignores unless `ignored` is true.",
        [],
        [_FOLDER, GLOB, DEPTH, *(_MOST if each.name == _MOST.name else each for each in described(requests.List))],
        _list_files,
    ),
    "search_files": Tool(
        "Search the text of many files, line by line. Returns PATH:LINE:TEXT for each match, and PATH-LINE-TEXT for "
        "context. Leaves out what the policy denies, and what git ignores unless `ignored` is true.",
        [Argument("pattern", str, "literal text, unless use_regex is true")],
        [_FOLDER, GLOB, *described(requests.Grep)],
        _search_files,
    ),
    "verify_file": Tool(
        "Before you change a file, ask whether it is still as you read it. fresh: it is. stale: read it again. "
        "unobserved: you have no complete, unmasked read of it. absent: it does not exist.",
        [_FILE],
        list(described(requests.Verify)),
        _verify_file,
    ),
}

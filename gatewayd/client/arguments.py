"""Each optional argument, described once. The Python signatures, the CLI flags and the MCP schemas come from here."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, TypedDict, get_args


class _Matching(TypedDict, total=False):
    use_regex: Annotated[bool | None, "treat the pattern as an RE2 regular expression, not as literal text"]
    case_sensitive: Annotated[bool | None, "unset: sensitive only if the pattern has an upper-case letter"]
    max_matches: Annotated[int | None, "1 to 2000; default 200"]
    encoding: Annotated[str | None, "for files without a BOM, such as windows-1252 or gbk; default UTF-8"]
    max_output_bytes: Annotated[int | None, "lowers the policy's cap on the reply"]


class _Walking(TypedDict, total=False):
    ignored: Annotated[bool | None, "include .git/ and what .gitignore names"]


class _Window(TypedDict, total=False):
    start_line: Annotated[int | None, "the first line, 1-based"]
    end_line: Annotated[int | None, "the last line, inclusive"]
    offset: Annotated[int | None, "another name for start_line"]
    limit: Annotated[int | None, "how many lines; not with end_line or pattern"]
    tail: Annotated[int | None, "the last N lines; not with the four above"]
    start_column: Annotated[int | None, "1-based character in the first line, to continue a clipped line"]
    line_numbers: Annotated[bool | None, "number the lines; default true"]
    pattern: Annotated[str | None, "show only the lines that hold this text, inside the window if one is given"]
    context_lines: Annotated[int | None, "lines around each match, 0 to 50"]


class ReadOptions(_Window, _Matching, total=False):
    call_id: str | None


class ListOptions(_Walking, total=False):
    max_entries: Annotated[int | None, "1 to 50000; default 10000"]
    call_id: str | None


class GrepOptions(_Matching, _Walking, total=False):
    call_id: str | None


class VerifyOptions(TypedDict, total=False):
    expected_sha: Annotated[str | None, "the sha256 that a read gave"]
    expected_mtime: Annotated[str | None, "the mtime that a read gave"]
    call_id: str | None


class Argument(NamedTuple):
    name: str
    kind: type
    help: str


GLOB = Argument("glob", str, "only paths that match this gitignore pattern, such as '*.py'; '!' first excludes them")
DEPTH = Argument("depth", int, "1 is the folder's own entries; unset goes all the way down")


def described(options: type) -> Iterator[Argument]:
    """The options that have a description: those that a person or a model may set."""
    for name, annotation in options.__annotations__.items():
        kind, description = get_args(annotation)
        if isinstance(description, str):
            yield Argument(name, get_args(kind)[0], description)

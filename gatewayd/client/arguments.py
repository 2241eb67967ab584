"""A request's arguments: their descriptions for the CLI and MCP, and the check of their types."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, NamedTuple, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from msgspec.structs import asdict, force_setattr

from gatewayd.display import quoted
from gatewayd.errors import invalid
from gatewayd.model import requests

P = ParamSpec("P")
Q = TypeVar("Q", bound=requests.Request[object])

_WANTED = {str: "valid text", int: "an integer", bool: "true or false"}


class Argument(NamedTuple):
    name: str
    kind: type
    help: str


GLOB = Argument("glob", str, "only paths that match this gitignore pattern, such as '*.py'; '!' first excludes them")
DEPTH = Argument("depth", int, "1 is the folder's own entries; unset goes all the way down")


def described(request: type) -> Iterator[Argument]:
    """The arguments that a person or a model may set."""
    return (argument for argument in _arguments(request).values() if argument.help)


@cache
def _arguments(request: type) -> dict[str, Argument]:
    hints, found = get_type_hints(request, include_extras=True), {}
    for name in request.__struct_fields__:  # type: ignore[attr-defined]
        hint, description = get_args(hints[name]) if get_origin(hints[name]) is Annotated else (hints[name], "")
        found[name] = Argument(name, (*get_args(hint), hint)[0], description)
    return found


def checked(build: Callable[P, Q], /, *args: P.args, **kwargs: P.kwargs) -> Q:
    """A request from a caller's arguments. Raises `Refused` if one is unknown or has the wrong type."""
    try:
        request = build(*args, **kwargs)
    except TypeError as error:
        known = _arguments(build) if isinstance(build, type) else kwargs
        unknown = next((name for name in kwargs if name not in known), None)
        raise invalid(f"There is no argument {quoted(unknown)}." if unknown else f"{error}.") from None
    arguments = _arguments(type(request))
    for name, value in asdict(request).items():
        if value is not None and (kind := arguments[name].kind) in _WANTED:
            if type(value) is not str and isinstance(value, os.PathLike):
                force_setattr(request, name, value := os.fspath(value))
            if not _fits(value, kind):
                raise invalid(f"{name} must be {_WANTED[kind]}, not {quoted(repr(value))}.")
    return request


def _fits(value: object, kind: type) -> bool:
    if kind is str:
        return isinstance(value, str) and (value.isascii() or value.encode(errors="replace").decode() == value)
    return isinstance(value, int) and abs(value) < 2**63

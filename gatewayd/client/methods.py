"""The requests as methods, blocking and async. A subclass supplies the transport."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from gatewayd.client.arguments import checked
from gatewayd.errors import invalid
from gatewayd.model import requests
from gatewayd.model.requests import Request, StrPath
from gatewayd.model.results import Prepared

P = ParamSpec("P")
R = TypeVar("R")


def _read_many(
    reads: Iterable[StrPath | Mapping[str, Any]],
    *,
    max_output_bytes: int | None = None,
    max_output_lines: int | None = None,
    call_id: str | None = None,
) -> requests.ReadMany:
    """Up to 256 reads, each a path or a mapping of `read`'s arguments. A refusal is returned in its place."""
    if isinstance(reads, str):
        raise invalid("read_many takes a list of paths.")
    items = [checked(requests.Read, **(item if isinstance(item, Mapping) else {"path": item})) for item in reads]
    return requests.ReadMany(items, max_output_bytes, max_output_lines, call_id=call_id)


def _read_prepared(prepared: Prepared | str, *, call_id: str | None = None) -> requests.ReadPrepared:
    """Make a prepared read, given the result of `prepare` or its ticket."""
    return requests.ReadPrepared(prepared.ticket if isinstance(prepared, Prepared) else prepared, call_id=call_id)


def _blocking(build: Callable[P, Request[R]]) -> Callable[Concatenate["Methods", P], R]:
    def method(self: "Methods", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._send(checked(build, *args, **kwargs))

    method.__doc__ = build.__doc__
    return method


def _awaited(build: Callable[P, Request[R]]) -> Callable[Concatenate["AsyncMethods", P], Coroutine[Any, Any, R]]:
    async def method(self: "AsyncMethods", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._send(checked(build, *args, **kwargs))

    method.__doc__ = build.__doc__
    return method


class Session:
    """What the audit log says of each request besides its caller. These may be changed between requests."""

    client = ""
    """The name of the program that asks."""

    def __init__(self, session: str | None, on_behalf_of: str | None) -> None:
        self.session = session or os.urandom(8).hex()
        self.on_behalf_of = on_behalf_of or ""

    def _origin(self, user: str = "") -> requests.Origin:
        return requests.Origin(self.session, self.on_behalf_of, self.client, user)


class Methods(Session, ABC):
    read = _blocking(requests.Read)
    read_many = _blocking(_read_many)
    read_image = _blocking(requests.ReadImage)
    prepare = _blocking(requests.Prepare)
    read_prepared = _blocking(_read_prepared)
    check = _blocking(requests.Check)
    list = _blocking(requests.List)
    grep = _blocking(requests.Grep)
    verify = _blocking(requests.Verify)
    wrote = _blocking(requests.Wrote)
    forget = _blocking(requests.Forget)
    locate_edit = _blocking(requests.LocateEdit)

    @abstractmethod
    def _send(self, request: Request[R]) -> R: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncMethods(Session, ABC):
    read = _awaited(requests.Read)
    read_many = _awaited(_read_many)
    read_image = _awaited(requests.ReadImage)
    prepare = _awaited(requests.Prepare)
    read_prepared = _awaited(_read_prepared)
    check = _awaited(requests.Check)
    list = _awaited(requests.List)
    grep = _awaited(requests.Grep)
    verify = _awaited(requests.Verify)
    wrote = _awaited(requests.Wrote)
    forget = _awaited(requests.Forget)
    locate_edit = _awaited(requests.LocateEdit)

    @abstractmethod
    async def _send(self, request: Request[R]) -> R: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

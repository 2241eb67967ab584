"""The operations as methods, blocking and async. A subclass supplies the transport."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from gatewayd.client import operations
from gatewayd.client.operations import Operation

P = ParamSpec("P")
R = TypeVar("R")


def session_or_new(session: str | None) -> str:
    return session or os.urandom(8).hex()


def _blocking(build: Callable[Concatenate[str, P], Operation[R]]) -> Callable[Concatenate["Methods", P], R]:
    @wraps(build)
    def method(self: "Methods", /, *args: P.args, **kwargs: P.kwargs) -> R:
        name, request, result = build(self.session, *args, **kwargs)
        return result(self._send(name, request))

    return method


def _awaited(
    build: Callable[Concatenate[str, P], Operation[R]],
) -> Callable[Concatenate["AsyncMethods", P], Coroutine[Any, Any, R]]:
    @wraps(build)
    async def method(self: "AsyncMethods", /, *args: P.args, **kwargs: P.kwargs) -> R:
        name, request, result = build(self.session, *args, **kwargs)
        return result(await self._send(name, request))

    return method


class Methods(ABC):
    session: str

    read = _blocking(operations.read)
    read_many = _blocking(operations.read_many)
    prepare = _blocking(operations.prepare)
    read_prepared = _blocking(operations.read_prepared)
    check = _blocking(operations.check)
    list = _blocking(operations.list_entries)
    grep = _blocking(operations.grep)
    verify = _blocking(operations.verify)
    wrote = _blocking(operations.wrote)
    forget = _blocking(operations.forget)

    @abstractmethod
    def _send(self, method: str, request: Any) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncMethods(ABC):
    session: str

    read = _awaited(operations.read)
    read_many = _awaited(operations.read_many)
    prepare = _awaited(operations.prepare)
    read_prepared = _awaited(operations.read_prepared)
    check = _awaited(operations.check)
    list = _awaited(operations.list_entries)
    grep = _awaited(operations.grep)
    verify = _awaited(operations.verify)
    wrote = _awaited(operations.wrote)
    forget = _awaited(operations.forget)

    @abstractmethod
    async def _send(self, method: str, request: Any) -> Any: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

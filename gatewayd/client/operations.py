"""Each method as a request and a way to read its reply, free of any transport."""

import os
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, TypeVar, Unpack

from gatewayd import wire
from gatewayd.client.arguments import GrepOptions, ListOptions, ReadOptions, VerifyOptions
from gatewayd.client.results import CheckResult, GrepResult, ListResult, Prepared, ReadResult, VerifyResult
from gatewayd.display import quoted
from gatewayd.errors import Refused, invalid
from gatewayd.v1 import gateway_pb2 as pb

R = TypeVar("R")
Operation = tuple[str, Any, Callable[[Any], R]]
"""A method's name, its request, and what turns its reply into a result."""
StrPath = str | os.PathLike[str]


def _message(kind: Any, **fields: Any) -> Any:
    if isinstance(fields.get("path"), os.PathLike):
        fields["path"] = os.fspath(fields["path"])
    try:
        return kind(**fields)
    except (TypeError, ValueError):
        for name, value in fields.items():
            if name not in kind.DESCRIPTOR.fields_by_name:
                raise invalid(f"There is no argument {quoted(name)}.") from None
            try:
                kind(**{name: value})
            except (TypeError, ValueError):
                field = kind.DESCRIPTOR.fields_by_name[name]
                wanted = {field.TYPE_STRING: "valid text", field.TYPE_BOOL: "true or false"}.get(
                    field.type, "an integer"
                )
                raise invalid(f"{name} must be {wanted}, not {quoted(repr(value))}.") from None
        raise


def read(session: str, path: StrPath, **options: Unpack[ReadOptions]) -> Operation[ReadResult]:
    """A window of a file's lines, or with `pattern`, the lines that match."""
    return "Read", _message(pb.ReadRequest, session=session, path=path, **options), ReadResult.of


def read_many(
    session: str, reads: Iterable[StrPath | Mapping[str, Any]], *, call_id: str | None = None
) -> Operation[list[ReadResult | Refused]]:
    """Up to 256 reads, each a path or a mapping of `read`'s arguments. A refusal is returned in its place."""
    if isinstance(reads, str):
        raise invalid("read_many takes a list of paths.")
    items = [_message(pb.ReadRequest, **(item if isinstance(item, Mapping) else {"path": item})) for item in reads]
    return "ReadMany", _message(pb.ReadManyRequest, session=session, reads=items, call_id=call_id), _outcomes


def _outcomes(reply: pb.ReadManyResponse) -> list[ReadResult | Refused]:
    return [ReadResult.of(i.result) if i.HasField("result") else wire.unpack(i.refusal) for i in reply.items]


def prepare(session: str, path: StrPath, **options: Unpack[ReadOptions]) -> Operation[Prepared]:
    """Judge a read without making it, for the runtime's own approval step."""
    return "Prepare", _message(pb.ReadRequest, session=session, path=path, **options), Prepared.of


def read_prepared(session: str, prepared: Prepared | str, *, call_id: str | None = None) -> Operation[ReadResult]:
    """Make a prepared read, given the result of `prepare` or its ticket."""
    ticket = prepared.ticket if isinstance(prepared, Prepared) else prepared
    request = _message(pb.ReadPreparedRequest, session=session, ticket=ticket, call_id=call_id)
    return "ReadPrepared", request, ReadResult.of


def check(session: str, path: StrPath, *, call_id: str | None = None) -> Operation[CheckResult]:
    """The decision on a path and its rule, without content."""
    return "Check", _message(pb.PathRequest, session=session, path=path, call_id=call_id), CheckResult.of


def list_entries(
    session: str, path: StrPath = ".", glob: str | None = None, depth: int | None = None, **options: Unpack[ListOptions]
) -> Operation[ListResult]:
    """What a folder holds that the policy lets the caller see. Recursive unless `depth` is given."""
    request = _message(pb.ListRequest, session=session, path=path, glob=glob, depth=depth, **options)
    return "List", request, ListResult.of


def grep(
    session: str, pattern: str, path: StrPath = ".", glob: str | None = None, **options: Unpack[GrepOptions]
) -> Operation[GrepResult]:
    """Matching lines from the files of a folder."""
    request = _message(pb.GrepRequest, session=session, pattern=pattern, path=path, glob=glob, **options)
    return "Grep", request, GrepResult.of


def verify(session: str, path: StrPath, **options: Unpack[VerifyOptions]) -> Operation[VerifyResult]:
    """Whether a file is still as this session saw it, or as expected. Call it before a write."""
    return "Verify", _message(pb.VerifyRequest, session=session, path=path, **options), VerifyResult.of


def wrote(session: str, path: StrPath, sha256: str, *, call_id: str | None = None) -> Operation[VerifyResult]:
    """Move the session's observation on after its own write, if the disk agrees with `sha256`."""
    request = _message(pb.WroteRequest, session=session, path=path, sha256=sha256, call_id=call_id)
    return "Wrote", request, VerifyResult.of


def forget(session: str, path: StrPath | None = None, *, call_id: str | None = None) -> Operation[int]:
    """Drop the session's observation of a path, or all of them. Returns how many there were."""
    return "Forget", _message(pb.PathRequest, session=session, path=path, call_id=call_id), attrgetter("forgotten")

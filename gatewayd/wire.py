"""Requests, results and refusals as protobuf messages, and back. Only gRPC's two ends use it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from google.protobuf.message import Message
from msgspec.structs import asdict

from gatewayd.errors import Reason, Refused
from gatewayd.model import requests, results
from gatewayd.model.requests import Origin, Request
from gatewayd.v1 import gateway_pb2 as pb

R = TypeVar("R")
M = TypeVar("M", bound=Message)

_SERVICE = pb.DESCRIPTOR.services_by_name["Gateway"]
SERVICE: str = _SERVICE.full_name
REFUSAL_TRAILER = "gatewayd-refusal-bin"

_ORIGIN = ("session", "on_behalf_of", "client")
_TRUNCATIONS = {n: name.removeprefix("TRUNCATION_").lower() if n else None for name, n in pb.Truncation.items()}
_STATES = {n: name.removeprefix("STATE_").lower() for name, n in pb.VerifyResponse.State.items()}
_NUMBERS = {name: number for number, name in _TRUNCATIONS.items()}


class Method(Generic[R]):
    """One call of the service. It has its request's name, and a request's fields have its message's names."""

    def __init__(self, request: type[Request[R]], pack: Callable[[R], M], unpack: Callable[[M], R]) -> None:
        self.name = request.__name__
        self.request = request
        described = _SERVICE.methods_by_name[self.name]
        self._asked: type[Message] = getattr(pb, described.input_type.name)
        answered: type[M] = getattr(pb, described.output_type.name)
        self.encode_result: Callable[[R], bytes] = lambda result: pack(result).SerializeToString()
        self.decode_result: Callable[[bytes], R] = lambda body: unpack(answered.FromString(body))

    def encode_request(self, origin: Origin, request: Request[R]) -> bytes:
        fields = _set_fields(request)
        if isinstance(request, requests.ReadMany):
            fields["reads"] = list(map(_set_fields, request.reads))
        fields.update(session=origin.session, on_behalf_of=origin.on_behalf_of, client=origin.client)
        return self._asked(**fields).SerializeToString()

    def decode_request(self, body: bytes) -> tuple[Origin, Request[R]]:
        """Raises protobuf's DecodeError."""
        return _split(self.request, self._asked.FromString(body))


def _set_fields(request: Request[object]) -> dict[str, Any]:
    return {name: value for name, value in asdict(request).items() if value is not None}


def _split(kind: type[Request[R]], message: Message) -> tuple[Origin, Request[R]]:
    fields = {field.name: value for field, value in message.ListFields()}
    origin = Origin(*[fields.pop(name, "") for name in _ORIGIN])
    if "reads" in fields:
        fields["reads"] = [_split(requests.Read, item)[1] for item in fields["reads"]]
    return origin, kind(**fields)


def pack_refusal(refusal: Refused) -> pb.Refusal:
    return pb.Refusal(**vars(refusal))


def unpack_refusal(m: pb.Refusal) -> Refused:
    seq = m.audit_seq if m.log else None
    return Refused(Reason(m.reason), m.message, m.rule or None, m.retry_after or None, m.log or None, seq)


def _bounded(result: results.ReadResult | results.ListResult | results.GrepResult, **nested: object) -> dict[str, Any]:
    """The fields of a result that may be truncated."""
    fields = asdict(result)
    del fields["truncated"]
    fields.update(nested, truncation=_NUMBERS[result.truncation])
    return fields


def _unpack_read(m: pb.ReadResponse) -> results.ReadResult:
    truncation = _TRUNCATIONS[m.truncation]
    return results.ReadResult(
        m.text, m.path, m.sha256 or None, m.mtime, m.size, m.total_lines, m.encoding, m.line_ending,
        truncation is not None, truncation, m.next_line or None, m.next_column or None, m.matches[:], m.masked,
        m.observed, m.notices[:], m.log, m.audit_seq,
    )  # fmt: skip


def _pack_read(result: results.ReadResult) -> pb.ReadResponse:
    return pb.ReadResponse(**_bounded(result))


def _pack_many(outcomes: list[results.ReadResult | Refused]) -> pb.ReadManyResponse:
    items = [{"refusal": vars(each)} if isinstance(each, Refused) else {"result": _bounded(each)} for each in outcomes]
    return pb.ReadManyResponse(items=items)


def _unpack_many(m: pb.ReadManyResponse) -> list[results.ReadResult | Refused]:
    return [_unpack_read(i.result) if i.HasField("result") else unpack_refusal(i.refusal) for i in m.items]


def _pack_prepared(r: results.Prepared) -> pb.PrepareResponse:
    needs = pb.Requirement(**asdict(r.requirement))
    return pb.PrepareResponse(requirement=needs, ticket=r.ticket, expires=r.expires, log=r.log, audit_seq=r.audit_seq)


def _unpack_prepared(m: pb.PrepareResponse) -> results.Prepared:
    needs = results.Requirement(m.requirement.capability, m.requirement.path, m.requirement.grant)
    return results.Prepared(needs, m.ticket, m.expires, m.log, m.audit_seq)


def _pack_check(r: results.CheckResult) -> pb.CheckResponse:
    message = pb.CheckResponse(allowed=r.allowed, rule=r.rule, path=r.path, log=r.log, audit_seq=r.audit_seq)
    if r.reason:
        rule = None if r.rule == r.reason else r.rule
        refusal = pb.Refusal(reason=r.reason, message=r.message, rule=rule, log=r.log, audit_seq=r.audit_seq)
        message.refusal.CopyFrom(refusal)
    return message


def _unpack_check(m: pb.CheckResponse) -> results.CheckResult:
    reason, message = m.refusal.reason or None, m.refusal.message or None
    return results.CheckResult(m.allowed, m.rule, m.path or None, reason, message, m.log, m.audit_seq)


def _pack_list(result: results.ListResult) -> pb.ListResponse:
    return pb.ListResponse(**_bounded(result, entries=map(asdict, result.entries)))


def _unpack_list(m: pb.ListResponse) -> results.ListResult:
    entries = [results.Entry(entry.path, entry.kind, entry.size, entry.mtime) for entry in m.entries]
    return results.ListResult(entries, *_ending(m), m.notices[:], m.log, m.audit_seq)


def _pack_grep(result: results.GrepResult) -> pb.GrepResponse:
    return pb.GrepResponse(**_bounded(result, matches=map(asdict, result.matches), context=map(asdict, result.context)))


def _unpack_grep(m: pb.GrepResponse) -> results.GrepResult:
    matches, context = ([results.Match(r.path, r.line, r.text) for r in rows] for rows in (m.matches, m.context))
    return results.GrepResult(
        matches, context, m.files[:], *_ending(m), m.unfinished[:], m.notices[:], m.log, m.audit_seq
    )


def _ending(m: pb.ListResponse | pb.GrepResponse) -> tuple[bool, str | None, str | None]:
    return bool(m.truncation), _TRUNCATIONS[m.truncation], m.next_after or None


def _unpack_image(m: pb.ReadImageResponse) -> results.Image:
    return results.Image(m.data, m.media_type, m.path, m.sha256, m.mtime, m.log, m.audit_seq)


def _pack_verify(r: results.VerifyResult) -> pb.VerifyResponse:
    state = f"STATE_{r.state.upper()}"
    return pb.VerifyResponse(state=state, observed=r.observed, path=r.path, log=r.log, audit_seq=r.audit_seq)


def _unpack_verify(m: pb.VerifyResponse) -> results.VerifyResult:
    return results.VerifyResult(cast(results.State, _STATES[m.state]), m.observed, m.path, m.log, m.audit_seq)


def _pack_forgotten(result: results.Forgotten) -> pb.ForgetResponse:
    return pb.ForgetResponse(forgotten=result, log=result.log, audit_seq=result.audit_seq)


def _unpack_edit(m: pb.LocateEditResponse) -> results.Edit:
    return results.Edit(m.path, m.start, m.end, m.replacement, m.mtime, m.size, m.masked, m.log, m.audit_seq)


METHODS: list[Method[Any]] = [
    Method(requests.Read, _pack_read, _unpack_read),
    Method(requests.ReadPrepared, _pack_read, _unpack_read),
    Method(requests.ReadMany, _pack_many, _unpack_many),
    Method(requests.ReadImage, lambda image: pb.ReadImageResponse(**asdict(image)), _unpack_image),
    Method(requests.Prepare, _pack_prepared, _unpack_prepared),
    Method(requests.Check, _pack_check, _unpack_check),
    Method(requests.List, _pack_list, _unpack_list),
    Method(requests.Grep, _pack_grep, _unpack_grep),
    Method(requests.Verify, _pack_verify, _unpack_verify),
    Method(requests.Wrote, _pack_verify, _unpack_verify),
    Method(requests.Forget, _pack_forgotten, lambda m: results.Forgotten(m.forgotten, m.log, m.audit_seq)),
    Method(requests.LocateEdit, lambda edit: pb.LocateEditResponse(**asdict(edit)), _unpack_edit),
]

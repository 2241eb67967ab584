"""Reading one file or many, and judging a read without making it."""

from contextlib import suppress
from typing import Any

from gatewayd import limits, wire
from gatewayd.core import tickets
from gatewayd.core.access import Place, admit, not_found, open_document, persist
from gatewayd.core.call import Call, released
from gatewayd.core.notices import about_read
from gatewayd.core.observations import ABSENT
from gatewayd.core.query import Query
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.text import decode
from gatewayd.text.page import window
from gatewayd.text.search import search
from gatewayd.v1 import gateway_pb2 as pb


def read(call: Call, request: pb.ReadRequest) -> Any:
    return call.names_record(_read(call, request))


def read_prepared(call: Call, request: pb.ReadPreparedRequest) -> Any:
    prepared, tag = tickets.redeem(call.caller.name, call.session, request.ticket)
    return call.names_record(_read(call, prepared, tag))


def read_many(call: Call, request: pb.ReadManyRequest) -> pb.ReadManyResponse:
    if len(request.reads) > limits.BATCH_READS:
        raise invalid(f"A batch holds at most {limits.BATCH_READS} reads; this one has {len(request.reads):,}.")
    reply = pb.ReadManyResponse()
    room = limits.REPLY_BYTES
    for number, item in enumerate(request.reads):
        if number:
            call.next_record()
        try:
            call.set_id(item.call_id)
            # However large, the first result fits: no single reply is over the limit by more than its fields.
            result = _read(call, item, room=room if room < limits.REPLY_BYTES else None)
            room -= result.ByteSize()
            call.names_record(reply.items.add(result=result).result)
        except Refused as refusal:
            call.names_record(reply.items.add(refusal=wire.pack(call.refuse(refusal))).refusal)
    return reply


def _query(call: Call, request: pb.ReadRequest) -> Query:
    call.record["path"] = request.path
    call.note_text("pattern", request.pattern)
    return Query(request, call)


def _read(call: Call, request: pb.ReadRequest, tag: bytes | None = None, room: int | None = None) -> pb.ReadResponse:
    call.record["operation"] = "search" if request.pattern else "read"
    query = _query(call, request)
    quota = call.policy.spec.limits
    call.share.check_bytes(quota)

    def use(place: Place) -> pb.ReadResponse:
        if tag is not None and tag != tickets.place_tag(place.found.path):
            raise Refused(Reason.CHANGED, f"{quoted(place.text)} now leads to another file. Prepare the read again.")
        observes = not (place.verdict.host or query.pattern)
        if (node := admit(call, place)) is None:
            if observes:
                call.seen.append((place.found.path, ABSENT))
            raise not_found(call, place)
        document = open_document(call, place, node, query.encoding)
        first, last = query.window(document.total_lines)
        span = first, last, query.column, query.cap, query.numbered
        if query.pattern:
            page = search(document, query.pattern, *span, query.context, query.max_matches)
        else:
            page = window(document, *span)
        document.finish(node.confirm())

        if page.next_line:
            truncation = pb.TRUNCATION_MATCH_LIMIT if page.match_limit else pb.TRUNCATION_OUTPUT_CAP
        else:
            truncation = pb.TRUNCATION_FILE_CAP if document.capped else pb.TRUNCATION_UNSPECIFIED
        digest = document.digest
        observed = bool(observes and digest and call.session) and not (truncation or document.lossy)
        reply = pb.ReadResponse(
            text=page.text,  # type: ignore[arg-type]  # Protobuf takes UTF-8 bytes for a string.
            path=place.verdict.shown,
            sha256=digest,
            mtime=timestamp(node.stat.st_mtime_ns),
            size=document.size,
            total_lines=document.total_lines,
            encoding=document.encoding.name,
            line_ending=document.line_ending,
            observed=observed,
        )
        if notices := about_read(query, document, page, first, place.cap):
            reply.notices.extend(notices)
            reply.truncation, reply.next_line, reply.next_column = truncation, page.next_line, page.next_column
            reply.masked = document.masks_in(page.text)
        if page.matches:
            reply.matches.extend(page.matches)
        if room is not None and reply.ByteSize() > room:
            raise Refused(Reason.REPLY_FULL, f"The reply had no room left for {quoted(place.text)}. Ask again for it.")
        call.record.update(released(document, page.ranges, len(page.text)))
        call.share.spend(quota, len(page.text))
        if observed:
            call.seen.append((node.path, digest))
        return reply

    return persist(call, request.path, use)


def prepare(call: Call, request: pb.ReadRequest) -> Any:
    _query(call, request)

    def use(place: Place) -> pb.PrepareResponse:
        admit(call, place)
        ticket, expires = tickets.issue(call.caller.name, call.session, request, place.found.path)
        path = call.policy.roots.shown_absolute(place.found.path)
        requirement = pb.Requirement(capability="filesystem.read", path=path)
        return pb.PrepareResponse(requirement=requirement, ticket=ticket, expires=timestamp(expires * 10**9))

    return call.names_record(persist(call, request.path, use))


def decide(call: Call, path: str) -> pb.CheckResponse:
    """An allowing decision, or else `Refused`."""

    def use(place: Place) -> pb.CheckResponse:
        node = admit(call, place, folder=True)
        if node and not node.is_folder and call.policy.spec.secrets.content == "deny":
            with suppress(decode.Binary):
                open_document(call, place, node, decode.lookup(""))
        return pb.CheckResponse(allowed=True, rule=place.verdict.allowed_by, path=place.verdict.shown)

    return persist(call, path, use)


def check(call: Call, request: pb.PathRequest) -> Any:
    try:
        return call.names_record(decide(call, request.path))
    except Refused as refusal:
        if refusal.reason in (Reason.INVALID_ARGUMENT, Reason.DEADLINE_EXCEEDED):
            raise
        reply = pb.CheckResponse(rule=refusal.rule or refusal.reason, refusal=wire.pack(call.refuse(refusal)))
        call.names_record(reply.refusal)
        return call.names_record(reply)

"""Reading one file or many, and judging a read without making it."""

from msgspec.structs import replace

from gatewayd import limits
from gatewayd.access.asker import Asker, Attempt
from gatewayd.access.authorize import Grant
from gatewayd.access.target import Target, with_target
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.model import requests
from gatewayd.model.events import Receipt
from gatewayd.model.results import CheckResult, Prepared, ReadResult, Requirement
from gatewayd.operations import tickets
from gatewayd.operations.call import Call, Pending, attempt_of
from gatewayd.operations.notices import about_read
from gatewayd.operations.query import Query, bounded
from gatewayd.secrets.finding import marker
from gatewayd.text.document import Document
from gatewayd.text.notebook import Notebook
from gatewayd.text.page import window
from gatewayd.text.search import search

_RESULT_BYTES = 256
# What a batch's own cap allows for each result's heading and notices, and keeps back for each later read.
_HEADING_LINES = 6
_KEPT_BACK_BYTES = 1000
_KEPT_BACK_LINES = 50


def read(call: Call, attempt: Attempt, request: requests.Read, tag: bytes | None = None) -> Pending[ReadResult]:
    """With `tag`, the path must still lead where it did when a ticket was issued."""
    query = Query(request, call)
    quota = call.policy.spec.limits
    call.share.check_bytes(quota)

    def use(target: Target) -> Pending[ReadResult]:
        if tag is not None and tag != tickets.place_tag(target.found.path):
            raise Refused(Reason.CHANGED, f"{quoted(target.text)} now leads to another file. Prepare the read again.")
        return _page(call, attempt, query, target)

    try:
        pending = with_target(call, attempt, use)
    except Refused as refusal:
        if refusal.reason is not Reason.NOT_FOUND or attempt.host or query.pattern or not call.origin.session:
            raise
        path = attempt.resolved_path or ""
        return call.refuse(attempt, refusal, lambda: call.share.observations.saw_absent(call.origin.session, path))
    call.share.spend(quota, pending.events[0].bytes or 0)
    return pending


def _page(call: Call, attempt: Attempt, query: Query, target: Target) -> Pending[ReadResult]:
    content = target.content(query.encoding)
    shortens = target.found.path.endswith(".ipynb") and not query.request.full_base64
    document = content.document(Notebook if shortens else Document)
    first, last = query.window(total := document.total_lines)
    if query.pattern:
        page = search(document, query.pattern, query.span(first, last), query.context, query.max_matches)
    else:
        page = window(document, query.span(first, last))
    if page.next_line:
        truncation: str | None = "match_limit" if page.match_limit else "output_cap"
    else:
        truncation = "file_cap" if content.capped else None
    notices = about_read(query, content, document, page, first)
    masked = sum(page.text.count(marker(rule)) for rule in content.rules) if content.masked else 0
    digest, size, mtime = content.digest, content.size, timestamp(target.existing().stat.st_mtime_ns)
    session, path, shown = call.origin.session, target.found.path, target.grant.shown
    counts = bool(session) and not (target.grant.host or query.pattern or document.lossy or document.shortened)
    encoding, line_ending = document.encoding.name, document.line_ending

    def release(receipt: Receipt) -> ReadResult:
        if counts and digest:
            end = (page.next_line, page.next_column or 1) if page.next_line else (last + 1, 1)
            stretch = (first, query.column), end
            call.share.observations.saw(session, path, digest, total, stretch, truncated=bool(truncation))
        return ReadResult(
            page.text.decode(), shown, digest, mtime, size, total, encoding, line_ending, bool(truncation), truncation,
            page.next_line or None, page.next_column or None, list(page.matches), masked,
            bool(counts and digest and not truncation), notices, *receipt,
        )  # fmt: skip

    weight = _RESULT_BYTES + len(page.text) + 4 * (len(shown) + len(page.matches)) + sum(map(len, notices))
    return Pending([call.event(attempt, content.release(len(page.text), page.ranges))], release, weight)


def read_prepared(call: Call, attempt: Attempt, request: requests.ReadPrepared) -> Pending[ReadResult]:
    prepared, tag = tickets.redeem(call.caller.name, call.origin.session, request.ticket or "")
    asked = attempt_of(prepared)
    attempt.operation, attempt.path, attempt.pattern = asked.operation, asked.path, asked.pattern
    return read(call, attempt, prepared, tag)


def read_many(call: Call, attempt: Attempt, request: requests.ReadMany) -> Pending[list[ReadResult | Refused]]:
    if len(request.reads) > limits.BATCH_READS:
        raise invalid(f"A batch holds at most {limits.BATCH_READS} reads; this one has {len(request.reads):,}.")
    items: list[Pending[ReadResult]] = []
    size = lines = 0
    for number, item in enumerate(request.reads, 1):
        own = attempt_of(item)
        own.call_id = own.call_id or request.call_id
        try:
            call.check_ids(own)
            later = len(request.reads) - number
            pending = read(call, own, _with_its_share(item, request, size, lines, later))
            # However large, the first result fits: no single reply is over the limit by more than its fields.
            if size and size + pending.size > limits.REPLY_BYTES:
                raise _no_room(item)
        except Refused as refusal:
            pending = replace(call.refuse(own, refusal), size=_RESULT_BYTES + 2 * len(refusal.message.encode()))
        items.append(pending)
        size += pending.size
        lines += _HEADING_LINES + (pending.events[0].lines or 0) * (2 if item.context_lines else 1)

    def release(receipt: Receipt) -> list[ReadResult | Refused]:
        outcomes: list[ReadResult | Refused] = []
        for seq, item in enumerate(items, receipt.seq):
            try:
                outcomes.append(item.release(Receipt(receipt.log, seq)))
            except Refused as refusal:
                outcomes.append(refusal.with_traceback(None))
        return outcomes

    return Pending([item.events[0] for item in items] or [call.event(attempt)], release, size)


def _with_its_share(item: requests.Read, batch: requests.ReadMany, size: int, lines: int, later: int) -> requests.Read:
    """A read under what is left of its batch's caps, less a little for each later read, up to half."""
    caps = {}
    for name, used, least, kept_back in (
        ("max_output_bytes", size, _RESULT_BYTES, _KEPT_BACK_BYTES),
        ("max_output_lines", lines, _HEADING_LINES, _KEPT_BACK_LINES),
    ):
        if cap := bounded(name, getattr(batch, name)):
            if used and cap - used < least:
                raise _no_room(item)
            share = cap - used - min(later * kept_back, (cap - used) // 2)
            caps[name] = min(getattr(item, name) or share, share)
    return replace(item, **caps) if caps else item


def _no_room(item: requests.Read) -> Refused:
    return Refused(Reason.REPLY_FULL, f"The reply had no room left for {quoted(str(item.path))}. Ask again for it.")


def prepare(call: Call, attempt: Attempt, request: requests.Prepare) -> Pending[Prepared]:
    Query(request, call)

    def use(target: Target) -> str:
        target.admit()
        return target.found.path

    path = with_target(call, attempt, use)
    ticket, expires = tickets.issue(call.caller.name, call.origin.session, request, path)
    needs = Requirement("filesystem.read", call.policy.roots.shown_absolute(path), "")
    return Pending([call.event(attempt)], lambda receipt: Prepared(needs, ticket, timestamp(expires * 10**9), *receipt))


def decide(asker: Asker, attempt: Attempt) -> Grant:
    """What a read would be granted, or else `Refused`."""

    def use(target: Target) -> Grant:
        node = target.admit(folder=True)
        if node and not node.is_folder and target.grant.content == "deny":
            target.content(binary=True)
        return target.grant

    return with_target(asker, attempt, use)


def check(call: Call, attempt: Attempt, _: requests.Check) -> Pending[CheckResult]:
    try:
        grant = decide(call, attempt)
    except Refused as refusal:
        if refusal.reason in (Reason.INVALID_ARGUMENT, Reason.DEADLINE_EXCEEDED):
            raise
        why = refusal.rule or refusal.reason.value, None, refusal.reason.value, refusal.message
        return Pending([call.event(attempt, refusal)], lambda receipt: CheckResult(False, *why, *receipt))
    granted = grant.allowed_by, grant.shown, None, None
    return Pending([call.event(attempt)], lambda receipt: CheckResult(True, *granted, *receipt))

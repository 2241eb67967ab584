"""Where in a file's bytes an edit of its masked text belongs.

No answer depends on a masked byte (promise 5): the old text is looked for only between the masks, and an edit
is allowed only if it leaves exactly the same things masked.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from gatewayd import limits
from gatewayd.access.asker import Attempt
from gatewayd.access.content import findings_at
from gatewayd.access.target import Target, with_target
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.model import requests
from gatewayd.model.results import Edit
from gatewayd.operations.call import Call, Pending
from gatewayd.operations.freshness import in_workspace
from gatewayd.secrets.finding import Finding
from gatewayd.text.decode import Encoding

_MARKER = "[masked:"


def locate_edit(call: Call, attempt: Attempt, request: requests.LocateEdit) -> Pending[Edit]:
    if not request.old:
        raise invalid("old is empty. Give the text to replace, with enough around it to occur only once.")

    def use(target: Target) -> Pending[Edit]:
        in_workspace(target)
        stat = target.existing().stat
        if stat.st_size > (most := min(limits.EDIT_BYTES, target.grant.max_file_bytes)):
            raise invalid(f"{quoted(target.text)} has more than {most:,} bytes, so it cannot be edited this way.")
        content = target.content(afresh=True)
        data, encoding = content.bytes.read(0, content.size), content.bytes.snapshot.encoding
        masks = content.findings(0, len(data)) if content.masked else []
        if masks and _MARKER in request.old + (request.new or ""):
            raise _masks_differ("The edit touches a masked credential. Edit the text beside it, or ask the user.")
        start, old, new = _locate(data, masks, encoding, request, content.document().line_ending)
        end = start + len(old)
        if masks:
            edited, by = data[:start] + new + data[end:], len(new) - len(old)
            after = findings_at(call, target.grant, edited)
            before = [(each.start + by, each.end + by) if each.start >= end else each[:2] for each in masks]
            if before != [each[:2] for each in after] or len(edited) > target.grant.max_file_bytes:
                raise _masks_differ("The edit would uncover a credential, or add one. Ask the user to make it.")
        where = target.grant.shown, start, end, new, timestamp(stat.st_mtime_ns), content.size, content.masked
        event = call.event(attempt, content.release(0))
        return Pending([event], lambda receipt: Edit(*where, *receipt), len(new))

    return with_target(call, attempt, use)


def _locate(
    data: bytes, masks: Sequence[Finding], encoding: Encoding, request: requests.LocateEdit, line_ending: str
) -> tuple[int, bytes, bytes]:
    """Where the old text is, and both texts as the file spells them. Reads show no CR, so a model types none."""
    texts = [text.replace("\r\n", "\n") for text in (request.old, request.new or "")]
    endings = {"lf": ["\n"], "crlf": ["\r\n"]}.get(line_ending, ["\r\n", "\n"])
    found: dict[int, tuple[int, bytes, bytes]] = {}
    for ending in endings:
        old, new = (encoding.encode(text.replace("\n", ending)) for text in texts)
        for start in islice(_occurrences(data, old, masks, len(encoding.newline)), 2):
            found.setdefault(start + len(old), (start, old, new))
    if len(found) != 1:
        raise invalid(
            "old occurs more than once. Give more of the text around it."
            if found
            else "old does not occur in the file. Read it again, and leave out the line numbers."
        )
    return found.popitem()[1]


def _occurrences(data: bytes, text: bytes, masks: Sequence[Finding], unit: int) -> Iterator[int]:
    starts, ends = [0, *(mask.end for mask in masks)], [*(mask.start for mask in masks), len(data)]
    for start, end in zip(starts, ends, strict=True):
        place = start - 1
        while (place := data.find(text, place + 1, end)) >= 0:
            if not place % unit:
                yield place


def _masks_differ(message: str) -> Refused:
    return Refused(Reason.DENIED, message, "secrets.content")

"""Saying where a segment is damaged. `Segment.check` only says whether it is, many times faster."""

import re

from gatewayd.audit.segment import (
    PREV,
    RECORD,
    VERSION,
    Checked,
    Damage,
    Head,
    Header,
    Segment,
    follows,
    is_empty_batch,
)
from gatewayd.audit.tree import Tree


def check(segment: Segment) -> Checked:
    """As `Segment.check`, but its `Damage` names the first line that is wrong."""
    try:
        return segment.check()
    except Damage:
        if not segment.header or segment.header.segment != VERSION:
            raise
        raise Damage(segment.path, *_first_fault(segment, segment.header)) from None


def _first_fault(segment: Segment, header: Header) -> tuple[int, str]:
    tree, lines = Tree(header.first, header.edge), segment.lines()
    before, number, batch = next(lines), 1, 2
    for number, line in enumerate(lines, 2):
        if line.startswith(RECORD):
            found = re.match(rb'\{"v":\d+,"log":"\w+","seq":(\d{1,19}),', line)
            if not found or int(found[1]) != tree.size:
                seen = f"record {int(found[1])}" if found else "a damaged record"
                return number, f"{seen} stands where record {tree.size} belongs"
            if number == batch and not follows(line, before):
                return number - 1, "this line or the next was changed"
            if number != batch and PREV in line:
                return number, "the head before this record is missing"
            tree.extend([line])
        elif not (head := Head.parse(line)) or (number == batch and not is_empty_batch(line, before, header)):
            return number, f"record {tree.size} is missing, or this line does not belong"
        elif (head.size, head.root) != (tree.size, tree.root()):
            records = f"{tree.size - number + batch} to {max(head.size, tree.size) - 1}"
            return batch, f"records {records} are not the ones that line {number} signed"
        else:
            batch = number + 1
        before = line
    return number, "the signature is not valid"

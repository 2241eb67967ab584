"""What a reply tells the model beside the text: what is missing from it, and how to get that."""

from gatewayd.access.content import Content
from gatewayd.display import quoted
from gatewayd.operations.hints import pattern_hint
from gatewayd.operations.query import Query
from gatewayd.text.document import Document
from gatewayd.text.page import Page


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def some(paths: list[str]) -> str:
    return quoted(paths[0]) + (f" and {count(len(paths) - 1, 'other file')}" if paths[1:] else "")


def undecodable(subject: str, encoding: str) -> str:
    return (
        f"{subject} bytes that are not valid {encoding}; they show as U+FFFD. "
        "Pass the right `encoding`, such as 'windows-1252' or 'gbk'."
    )


def about_read(query: Query, content: Content, document: Document, page: Page, first: int) -> list[str]:
    notices = []
    total = document.total_lines
    if page.match_limit:
        notices.append(
            f"Stopped after {count(query.max_matches, 'match')}. "
            f"Continue with start_line={page.next_line}, or narrow the pattern."
        )
    elif page.next_line:
        column = f", start_column={page.next_column}" if page.next_column else ""
        limit = (
            count(query.max_lines, "line") if page.text.count(b"\n") >= query.max_lines - 1 else f"{query.cap} bytes"
        )
        notices.append(
            f"The output was cut at {limit}; the file has {count(total, 'line')}. "
            f"Continue with start_line={page.next_line}{column}."
        )
    elif not content.size:
        notices.append("The file is empty (0 lines).")
    elif first > total:
        subject = "what is served" if content.capped else "the file"
        notices.append(f"Line {first} is past the end: {subject} has {count(total, 'line')}.")
    elif query.pattern and not page.matches:
        notices.append("No line matches.")
        if hint := pattern_hint(query.request.pattern or "", bool(query.request.use_regex)):
            notices.append(hint)
    if page.excerpts:
        line, start = page.excerpts[0]
        notices.append(
            f"Very long lines are shown as excerpts. Read on from start_line={line}, start_column={start}, "
            "without a pattern."
        )
    if content.capped:
        notices.append(f"The policy serves only the first {content.end} of this file's {content.size} bytes.")
    if document.lossy:
        notices.append(undecodable("The file has", document.encoding.name))
    if document.line_ending == "cr":
        notices.append("The file's lines end in a bare CR, so they are shown, and searched, as one line.")
    if document.shortened:
        notices.append("Long Base64 runs are shortened; full_base64=true shows them. Never write this text back.")
    if content.masked:
        notices.append(
            "The file holds credentials, shown as [masked:<rule>]. That is not the file's text: never write it back."
        )
    return notices

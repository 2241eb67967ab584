"""What a caller can ask. The Python methods, the CLI flags and the MCP schemas all come from these classes.

An argument with a description is one that a person or a model may set. None, zero and "" mean unset.
"""

import os
from collections.abc import Sequence
from typing import Annotated, ClassVar, Generic, TypeVar

from msgspec import Struct

from gatewayd.errors import Refused
from gatewayd.model import results

R_co = TypeVar("R_co", covariant=True)
StrPath = str | os.PathLike[str]
_Context = Annotated[int | None, "lines around each match, 0 to 50"]
_Ignored = Annotated[bool | None, "include .git/ and what .gitignore names"]
_After = Annotated[str | None, "to go on from an answer that stopped: what it gave for this"]


class Origin(Struct, frozen=True, gc=False):
    """Where a request comes from, beyond who the caller is."""

    session: str = ""
    on_behalf_of: str = ""
    client: str = ""
    user: str = ""
    """Known only to a gateway that runs in the user's own process. It is never taken from a request."""
    via: str = ""


class Request(Struct, Generic[R_co], frozen=True, kw_only=True):
    """Its answer is an `R_co`."""

    operation: ClassVar[str]
    """Its name in the audit log."""
    call_id: str | None = None


class Matching(Request[R_co], frozen=True, kw_only=True):
    use_regex: Annotated[bool | None, "treat the pattern as an RE2 regular expression, not as literal text"] = None
    case_sensitive: Annotated[bool | None, "unset: sensitive only if the pattern has an upper-case letter"] = None
    max_matches: Annotated[int | None, "1 to 2000; default 200"] = None
    encoding: Annotated[str | None, "for files without a BOM, such as windows-1252 or gbk; default UTF-8"] = None
    max_output_bytes: Annotated[int | None, "lowers the policy's cap on the reply"] = None
    max_output_lines: int | None = None


class Reading(Matching[R_co], frozen=True):
    path: StrPath = ""
    start_line: Annotated[int | None, "the first line, 1-based"] = None
    end_line: Annotated[int | None, "the last line, inclusive"] = None
    offset: Annotated[int | None, "another name for start_line"] = None
    limit: Annotated[int | None, "how many lines; not with end_line or pattern"] = None
    tail: Annotated[int | None, "the last N lines; not with the four above"] = None
    start_column: Annotated[int | None, "1-based character in the first line, to continue a clipped line"] = None
    line_numbers: Annotated[bool | None, "number the lines; default true"] = None
    pattern: Annotated[str | None, "show only the lines that hold this text, inside the window if one is given"] = None
    context_lines: _Context = None
    full_base64: Annotated[bool | None, "in a notebook, do not shorten long Base64 runs"] = None


class Read(Reading[results.ReadResult], frozen=True):
    """A window of a file's lines, or with `pattern`, the lines that match."""

    operation = "read"


class Prepare(Reading[results.Prepared], frozen=True):
    """Judge a read without making it, for the runtime's own approval step."""

    operation = "prepare"


class ReadPrepared(Request[results.ReadResult], frozen=True):
    operation = "read"
    ticket: str = ""


class ReadMany(Request[list[results.ReadResult | Refused]], frozen=True):
    operation = "read_many"
    reads: Sequence[Read] = ()
    max_output_bytes: int | None = None
    max_output_lines: int | None = None


class ReadImage(Request[results.Image], frozen=True):
    """A PNG, JPEG, GIF or WebP image, whole."""

    operation = "read_image"
    path: StrPath = ""


class Check(Request[results.CheckResult], frozen=True):
    """The decision on a path and its rule, without content."""

    operation = "check"
    path: StrPath = ""


class List(Request[results.ListResult], frozen=True):
    """What a folder holds that the policy lets the caller see. Recursive unless `depth` is given."""

    operation = "list"
    path: StrPath = "."
    glob: str | None = None
    depth: int | None = None
    ignored: _Ignored = None
    max_entries: Annotated[int | None, "1 to 50000; default 10000"] = None
    after: _After = None
    max_output_bytes: int | None = None


class Grep(Matching[results.GrepResult], frozen=True):
    """Matching lines from the files of a folder."""

    operation = "grep"
    pattern: str = ""
    path: StrPath = "."
    glob: str | None = None
    ignored: _Ignored = None
    context_lines: _Context = None
    files_only: Annotated[bool | None, "give only the paths of the files that match"] = None
    after: _After = None


class Verify(Request[results.VerifyResult], frozen=True):
    """Whether a file is still as this session saw it, or as expected. Call it before a write."""

    operation = "verify"
    path: StrPath = ""
    expected_sha: Annotated[str | None, "the sha256 that a read gave"] = None
    expected_mtime: Annotated[str | None, "the mtime that a read gave"] = None


class Wrote(Request[results.VerifyResult], frozen=True):
    """Move the session's observation on after its own write, if the disk agrees with `sha256`."""

    operation = "wrote"
    path: StrPath = ""
    sha256: str = ""


class Forget(Request[results.Forgotten], frozen=True):
    """Drop the session's observation of a path, or all of them. Returns how many there were."""

    operation = "forget"
    path: StrPath | None = None


class LocateEdit(Request[results.Edit], frozen=True):
    """Which bytes to replace so that `old`, which must occur once in the text that reads show, becomes `new`."""

    operation = "locate_edit"
    path: StrPath = ""
    old: str = ""
    new: str = ""

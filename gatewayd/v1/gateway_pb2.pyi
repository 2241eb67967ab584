from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Truncation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TRUNCATION_UNSPECIFIED: _ClassVar[Truncation]
    TRUNCATION_OUTPUT_CAP: _ClassVar[Truncation]
    TRUNCATION_FILE_CAP: _ClassVar[Truncation]
    TRUNCATION_MATCH_LIMIT: _ClassVar[Truncation]
    TRUNCATION_ENTRY_LIMIT: _ClassVar[Truncation]
    TRUNCATION_TIME_LIMIT: _ClassVar[Truncation]
TRUNCATION_UNSPECIFIED: Truncation
TRUNCATION_OUTPUT_CAP: Truncation
TRUNCATION_FILE_CAP: Truncation
TRUNCATION_MATCH_LIMIT: Truncation
TRUNCATION_ENTRY_LIMIT: Truncation
TRUNCATION_TIME_LIMIT: Truncation

class Refusal(_message.Message):
    __slots__ = ("reason", "message", "rule", "retry_after", "log", "audit_seq")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    rule: str
    retry_after: float
    log: str
    audit_seq: int
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ..., rule: _Optional[str] = ..., retry_after: _Optional[float] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("path", "start_line", "end_line", "offset", "limit", "tail", "start_column", "pattern", "use_regex", "case_sensitive", "context_lines", "max_matches", "encoding", "line_numbers", "max_output_bytes", "max_output_lines", "full_base64", "session", "call_id", "on_behalf_of", "client")
    PATH_FIELD_NUMBER: _ClassVar[int]
    START_LINE_FIELD_NUMBER: _ClassVar[int]
    END_LINE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    START_COLUMN_FIELD_NUMBER: _ClassVar[int]
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    USE_REGEX_FIELD_NUMBER: _ClassVar[int]
    CASE_SENSITIVE_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_LINES_FIELD_NUMBER: _ClassVar[int]
    MAX_MATCHES_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    LINE_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_LINES_FIELD_NUMBER: _ClassVar[int]
    FULL_BASE64_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    start_line: int
    end_line: int
    offset: int
    limit: int
    tail: int
    start_column: int
    pattern: str
    use_regex: bool
    case_sensitive: bool
    context_lines: int
    max_matches: int
    encoding: str
    line_numbers: bool
    max_output_bytes: int
    max_output_lines: int
    full_base64: bool
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, path: _Optional[str] = ..., start_line: _Optional[int] = ..., end_line: _Optional[int] = ..., offset: _Optional[int] = ..., limit: _Optional[int] = ..., tail: _Optional[int] = ..., start_column: _Optional[int] = ..., pattern: _Optional[str] = ..., use_regex: _Optional[bool] = ..., case_sensitive: _Optional[bool] = ..., context_lines: _Optional[int] = ..., max_matches: _Optional[int] = ..., encoding: _Optional[str] = ..., line_numbers: _Optional[bool] = ..., max_output_bytes: _Optional[int] = ..., max_output_lines: _Optional[int] = ..., full_base64: _Optional[bool] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class ReadResponse(_message.Message):
    __slots__ = ("text", "path", "sha256", "mtime", "size", "total_lines", "encoding", "line_ending", "truncation", "next_line", "next_column", "matches", "masked", "observed", "notices", "log", "audit_seq")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    MTIME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_LINES_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    LINE_ENDING_FIELD_NUMBER: _ClassVar[int]
    TRUNCATION_FIELD_NUMBER: _ClassVar[int]
    NEXT_LINE_FIELD_NUMBER: _ClassVar[int]
    NEXT_COLUMN_FIELD_NUMBER: _ClassVar[int]
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    MASKED_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    text: str
    path: str
    sha256: str
    mtime: str
    size: int
    total_lines: int
    encoding: str
    line_ending: str
    truncation: Truncation
    next_line: int
    next_column: int
    matches: _containers.RepeatedScalarFieldContainer[int]
    masked: int
    observed: bool
    notices: _containers.RepeatedScalarFieldContainer[str]
    log: str
    audit_seq: int
    def __init__(self, text: _Optional[str] = ..., path: _Optional[str] = ..., sha256: _Optional[str] = ..., mtime: _Optional[str] = ..., size: _Optional[int] = ..., total_lines: _Optional[int] = ..., encoding: _Optional[str] = ..., line_ending: _Optional[str] = ..., truncation: _Optional[_Union[Truncation, str]] = ..., next_line: _Optional[int] = ..., next_column: _Optional[int] = ..., matches: _Optional[_Iterable[int]] = ..., masked: _Optional[int] = ..., observed: _Optional[bool] = ..., notices: _Optional[_Iterable[str]] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class ReadManyRequest(_message.Message):
    __slots__ = ("reads", "max_output_bytes", "max_output_lines", "session", "call_id", "on_behalf_of", "client")
    READS_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_LINES_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    reads: _containers.RepeatedCompositeFieldContainer[ReadRequest]
    max_output_bytes: int
    max_output_lines: int
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, reads: _Optional[_Iterable[_Union[ReadRequest, _Mapping]]] = ..., max_output_bytes: _Optional[int] = ..., max_output_lines: _Optional[int] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class ReadManyResponse(_message.Message):
    __slots__ = ("items",)
    class Item(_message.Message):
        __slots__ = ("result", "refusal")
        RESULT_FIELD_NUMBER: _ClassVar[int]
        REFUSAL_FIELD_NUMBER: _ClassVar[int]
        result: ReadResponse
        refusal: Refusal
        def __init__(self, result: _Optional[_Union[ReadResponse, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[ReadManyResponse.Item]
    def __init__(self, items: _Optional[_Iterable[_Union[ReadManyResponse.Item, _Mapping]]] = ...) -> None: ...

class ReadImageResponse(_message.Message):
    __slots__ = ("data", "media_type", "path", "sha256", "mtime", "log", "audit_seq")
    DATA_FIELD_NUMBER: _ClassVar[int]
    MEDIA_TYPE_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    MTIME_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    media_type: str
    path: str
    sha256: str
    mtime: str
    log: str
    audit_seq: int
    def __init__(self, data: _Optional[bytes] = ..., media_type: _Optional[str] = ..., path: _Optional[str] = ..., sha256: _Optional[str] = ..., mtime: _Optional[str] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class Requirement(_message.Message):
    __slots__ = ("capability", "path", "grant")
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    GRANT_FIELD_NUMBER: _ClassVar[int]
    capability: str
    path: str
    grant: str
    def __init__(self, capability: _Optional[str] = ..., path: _Optional[str] = ..., grant: _Optional[str] = ...) -> None: ...

class PrepareResponse(_message.Message):
    __slots__ = ("requirement", "ticket", "expires", "log", "audit_seq")
    REQUIREMENT_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    requirement: Requirement
    ticket: str
    expires: str
    log: str
    audit_seq: int
    def __init__(self, requirement: _Optional[_Union[Requirement, _Mapping]] = ..., ticket: _Optional[str] = ..., expires: _Optional[str] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class ReadPreparedRequest(_message.Message):
    __slots__ = ("ticket", "session", "call_id", "on_behalf_of", "client")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    ticket: str
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, ticket: _Optional[str] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class PathRequest(_message.Message):
    __slots__ = ("path", "session", "call_id", "on_behalf_of", "client")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, path: _Optional[str] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ("allowed", "rule", "path", "refusal", "log", "audit_seq")
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    allowed: bool
    rule: str
    path: str
    refusal: Refusal
    log: str
    audit_seq: int
    def __init__(self, allowed: _Optional[bool] = ..., rule: _Optional[str] = ..., path: _Optional[str] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("path", "glob", "depth", "ignored", "max_entries", "after", "max_output_bytes", "session", "call_id", "on_behalf_of", "client")
    PATH_FIELD_NUMBER: _ClassVar[int]
    GLOB_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    IGNORED_FIELD_NUMBER: _ClassVar[int]
    MAX_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    glob: str
    depth: int
    ignored: bool
    max_entries: int
    after: str
    max_output_bytes: int
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, path: _Optional[str] = ..., glob: _Optional[str] = ..., depth: _Optional[int] = ..., ignored: _Optional[bool] = ..., max_entries: _Optional[int] = ..., after: _Optional[str] = ..., max_output_bytes: _Optional[int] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("entries", "truncation", "notices", "next_after", "log", "audit_seq")
    class Entry(_message.Message):
        __slots__ = ("path", "kind", "size", "mtime")
        PATH_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        MTIME_FIELD_NUMBER: _ClassVar[int]
        path: str
        kind: str
        size: int
        mtime: str
        def __init__(self, path: _Optional[str] = ..., kind: _Optional[str] = ..., size: _Optional[int] = ..., mtime: _Optional[str] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    TRUNCATION_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    NEXT_AFTER_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[ListResponse.Entry]
    truncation: Truncation
    notices: _containers.RepeatedScalarFieldContainer[str]
    next_after: str
    log: str
    audit_seq: int
    def __init__(self, entries: _Optional[_Iterable[_Union[ListResponse.Entry, _Mapping]]] = ..., truncation: _Optional[_Union[Truncation, str]] = ..., notices: _Optional[_Iterable[str]] = ..., next_after: _Optional[str] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class GrepRequest(_message.Message):
    __slots__ = ("pattern", "path", "glob", "ignored", "use_regex", "case_sensitive", "max_matches", "encoding", "max_output_bytes", "max_output_lines", "context_lines", "files_only", "after", "session", "call_id", "on_behalf_of", "client")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    GLOB_FIELD_NUMBER: _ClassVar[int]
    IGNORED_FIELD_NUMBER: _ClassVar[int]
    USE_REGEX_FIELD_NUMBER: _ClassVar[int]
    CASE_SENSITIVE_FIELD_NUMBER: _ClassVar[int]
    MAX_MATCHES_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_LINES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_LINES_FIELD_NUMBER: _ClassVar[int]
    FILES_ONLY_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    path: str
    glob: str
    ignored: bool
    use_regex: bool
    case_sensitive: bool
    max_matches: int
    encoding: str
    max_output_bytes: int
    max_output_lines: int
    context_lines: int
    files_only: bool
    after: str
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, pattern: _Optional[str] = ..., path: _Optional[str] = ..., glob: _Optional[str] = ..., ignored: _Optional[bool] = ..., use_regex: _Optional[bool] = ..., case_sensitive: _Optional[bool] = ..., max_matches: _Optional[int] = ..., encoding: _Optional[str] = ..., max_output_bytes: _Optional[int] = ..., max_output_lines: _Optional[int] = ..., context_lines: _Optional[int] = ..., files_only: _Optional[bool] = ..., after: _Optional[str] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class GrepResponse(_message.Message):
    __slots__ = ("matches", "truncation", "notices", "next_after", "context", "files", "unfinished", "log", "audit_seq")
    class Match(_message.Message):
        __slots__ = ("path", "line", "text")
        PATH_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        path: str
        line: int
        text: str
        def __init__(self, path: _Optional[str] = ..., line: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    TRUNCATION_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    NEXT_AFTER_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[GrepResponse.Match]
    truncation: Truncation
    notices: _containers.RepeatedScalarFieldContainer[str]
    next_after: str
    context: _containers.RepeatedCompositeFieldContainer[GrepResponse.Match]
    files: _containers.RepeatedScalarFieldContainer[str]
    unfinished: _containers.RepeatedScalarFieldContainer[str]
    log: str
    audit_seq: int
    def __init__(self, matches: _Optional[_Iterable[_Union[GrepResponse.Match, _Mapping]]] = ..., truncation: _Optional[_Union[Truncation, str]] = ..., notices: _Optional[_Iterable[str]] = ..., next_after: _Optional[str] = ..., context: _Optional[_Iterable[_Union[GrepResponse.Match, _Mapping]]] = ..., files: _Optional[_Iterable[str]] = ..., unfinished: _Optional[_Iterable[str]] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class VerifyRequest(_message.Message):
    __slots__ = ("path", "expected_sha", "expected_mtime", "session", "call_id", "on_behalf_of", "client")
    PATH_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SHA_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_MTIME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    expected_sha: str
    expected_mtime: str
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, path: _Optional[str] = ..., expected_sha: _Optional[str] = ..., expected_mtime: _Optional[str] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class VerifyResponse(_message.Message):
    __slots__ = ("state", "observed", "path", "log", "audit_seq")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[VerifyResponse.State]
        STATE_FRESH: _ClassVar[VerifyResponse.State]
        STATE_STALE: _ClassVar[VerifyResponse.State]
        STATE_UNOBSERVED: _ClassVar[VerifyResponse.State]
        STATE_ABSENT: _ClassVar[VerifyResponse.State]
    STATE_UNSPECIFIED: VerifyResponse.State
    STATE_FRESH: VerifyResponse.State
    STATE_STALE: VerifyResponse.State
    STATE_UNOBSERVED: VerifyResponse.State
    STATE_ABSENT: VerifyResponse.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    state: VerifyResponse.State
    observed: bool
    path: str
    log: str
    audit_seq: int
    def __init__(self, state: _Optional[_Union[VerifyResponse.State, str]] = ..., observed: _Optional[bool] = ..., path: _Optional[str] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class WroteRequest(_message.Message):
    __slots__ = ("path", "sha256", "session", "call_id", "on_behalf_of", "client")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    sha256: str
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, path: _Optional[str] = ..., sha256: _Optional[str] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class ForgetResponse(_message.Message):
    __slots__ = ("forgotten", "log", "audit_seq")
    FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    forgotten: int
    log: str
    audit_seq: int
    def __init__(self, forgotten: _Optional[int] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

class LocateEditRequest(_message.Message):
    __slots__ = ("path", "old", "new", "session", "call_id", "on_behalf_of", "client")
    PATH_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    old: str
    new: str
    session: str
    call_id: str
    on_behalf_of: str
    client: str
    def __init__(self, path: _Optional[str] = ..., old: _Optional[str] = ..., new: _Optional[str] = ..., session: _Optional[str] = ..., call_id: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., client: _Optional[str] = ...) -> None: ...

class LocateEditResponse(_message.Message):
    __slots__ = ("path", "start", "end", "replacement", "mtime", "size", "masked", "log", "audit_seq")
    PATH_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    REPLACEMENT_FIELD_NUMBER: _ClassVar[int]
    MTIME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MASKED_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AUDIT_SEQ_FIELD_NUMBER: _ClassVar[int]
    path: str
    start: int
    end: int
    replacement: bytes
    mtime: str
    size: int
    masked: bool
    log: str
    audit_seq: int
    def __init__(self, path: _Optional[str] = ..., start: _Optional[int] = ..., end: _Optional[int] = ..., replacement: _Optional[bytes] = ..., mtime: _Optional[str] = ..., size: _Optional[int] = ..., masked: _Optional[bool] = ..., log: _Optional[str] = ..., audit_seq: _Optional[int] = ...) -> None: ...

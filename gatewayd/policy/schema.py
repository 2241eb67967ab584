"""What a policy file may say. The loader and `gatewayd policy schema` both use these definitions."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gatewayd import limits
from gatewayd.policy import globs
from gatewayd.secrets.patterns import OwnPatterns

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def _size(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]i?)?b?\s*", value.lower())):
        raise ValueError(f"{value!r} is not a size; write a number of bytes, or one with a unit such as 200KiB")
    return int(Decimal(found[1]) * _UNITS[found[2] or ""])


def _unquoted(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) else value


def _pattern(value: str) -> str:
    try:
        globs.spellings(value)
    except ValueError as error:
        raise ValueError(f"{value[:80]!r}: {error}") from None
    return value.strip()


def _host_pattern(value: str) -> str:
    if not all(spelling.startswith(("/", "~/")) for spelling in globs.spellings(value)):
        raise ValueError(f"{value!r} must start with '/' or '~/'")
    return value


def _absolute(value: str) -> str:
    if not value.startswith("/") or not value.strip("/"):
        raise ValueError(f"{value!r} must be an absolute path other than '/'")
    return value


def _digest(value: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", value):
        raise ValueError("must be the 64 hex digits that `gatewayd token new` prints, not the token itself")
    return value.lower()


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value).strip())
    except ValueError:
        raise ValueError("must be a date such as 2027-03-01, or a time such as 2027-03-01T12:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


def _marker_name(value: str) -> str:
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9._-]{0,63}", value):
        raise ValueError("must be 1 to 64 ASCII letters, digits, '.', '_' or '-', as in acme-token")
    return value


def _variable(value: str) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError("must be a variable's name alone, one for each item; its value comes from the environment")
    return value


Size = Annotated[int, Field(gt=0), BeforeValidator(_size, json_schema_input_type=int | str)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Text = Annotated[str, Field(min_length=1, max_length=limits.PATH_BYTES, pattern=r"^[^\x00-\x1f]*$")]
Name = Annotated[Text, Field(max_length=128)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _emptied(cls, data: Any) -> Any:
        """A list or section whose lines are all commented out is as if it were not there."""
        if not isinstance(data, dict):
            return data
        optional = {field.alias or name for name, field in cls.model_fields.items() if field.default_factory}
        return {key: value for key, value in data.items() if value is not None or key not in optional}


class Deny(Section):
    path: Pattern
    """A gitignore pattern. Letter case is ignored."""
    excepted: list[Pattern] = Field(default_factory=list, alias="except")
    """Paths that this rule spares. Other rules still apply to them."""
    reason: str | None = None
    """Shown in the refusal."""


def _deny(value: object) -> object:
    return value if isinstance(value, dict) else {"path": value}


class SecretPattern(Section):
    name: Annotated[str, AfterValidator(_marker_name)]
    """Shown in place of the value, as [masked:NAME]."""
    regex: str
    """RE2. Group 1, if there is one, is the value."""

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        OwnPatterns([(self.name, self.regex)])
        return self


class Secrets(Section):
    excepted: list[Pattern] = Field(default_factory=list, alias="except")
    """Paths that the built-in secret paths do not apply to."""
    content: Literal["mask", "deny", "allow"] = "mask"
    """What to do with credentials found inside readable files."""
    patterns: list[SecretPattern] = Field(default_factory=list)
    """Credentials of your own shapes."""
    values_from: list[Pattern] = Field(default_factory=list)
    """Workspace files whose secrets are masked wherever they recur. The files themselves are denied."""
    allow_in: list[Pattern] = Field(default_factory=list)
    """Where content is served as it is. Path rules still hold."""


class Sandbox(Section):
    network: bool = False
    """Whether the command shares the host's network."""
    env: list[Annotated[str, AfterValidator(_variable)]] = Field(default_factory=list)
    """Environment variables to pass in."""
    tools: list[Text] = Field(default_factory=list)
    """Mounted read-only as they are: not masked, not recorded. Relative to this file if relative; ~ expands."""
    protect: list[Pattern] = Field(default_factory=list)
    """Paths whose changes stay private to the sandbox, beside the built-in ones."""
    unprotect: list[Pattern] = Field(default_factory=list)
    """Paths that the built-in protected names do not apply to."""
    history: Annotated[int, Field(ge=0), BeforeValidator(_unquoted)] = 500
    """How many commits the sandbox's own repository has. 0 for none."""


class Limits(Section):
    max_output_bytes: Annotated[Size, Field(le=limits.REPLY_BYTES)] = limits.DEFAULT_OUTPUT_BYTES
    """Text in one reply, gutter included. At most 3MiB."""
    max_file_bytes: Size = limits.DEFAULT_FILE_BYTES
    """Only this much of a file is ever served."""
    max_file_bytes_for: dict[Pattern, Size] = Field(default_factory=dict)
    """Lower caps by pattern. The smallest that matches applies."""
    requests_per_second: Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_unquoted)] | None = None
    """For each caller."""
    bytes_per_minute: Size | None = None
    """Text released to each caller."""


class Guard(Section):
    use: Text
    """`module:Class`, or the name of an entry point in the group gatewayd.guards."""
    arguments: dict[str, Any] = Field(default_factory=dict, alias="with")
    """Keyword arguments for the class."""


class Token(Section):
    sha256: Annotated[str, AfterValidator(_digest)]
    expires: Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)] | None = None
    """From when it is refused. A date means the start of that day, and UTC is the default zone."""


def _token(value: object) -> object:
    return value if isinstance(value, dict) else {"sha256": value}


Tokens = Annotated[
    list[Annotated[Token, BeforeValidator(_token)]],
    BeforeValidator(_listed, json_schema_input_type=str | Token | list[str | Token] | None),
]


class CallerSpec(Section):
    name: Name
    socket: Text | None = None
    """A Unix socket that only this caller can reach."""
    socket_group: Name | int | None = None
    """A group that may connect to the socket."""
    token_sha256: Tokens = []
    """The hash of its bearer token, or a list of them."""
    certificate: Text | None = None
    """A subject alternative name of its TLS certificate, such as a SPIFFE ID."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        # Taking out a caller's last token must revoke it, not break the file and so leave the token in force.
        if not (self.socket or self.certificate or "token_sha256" in self.model_fields_set):
            raise ValueError("a caller needs a 'socket', a 'token_sha256' or a 'certificate'")
        if self.socket_group is not None and not self.socket:
            raise ValueError("'socket_group' needs a 'socket'")
        return self


class PolicyFile(Section):
    """A gatewayd policy."""

    version: Annotated[Literal[1], BeforeValidator(_unquoted)]
    name: Name | None = None
    """Default: the file's stem."""
    extends: Annotated[list[Text], BeforeValidator(_listed, json_schema_input_type=str | list[str])] = []
    """Baselines that this policy lies over, and cannot loosen. Relative to this file if relative; ~ expands."""
    workspace: Text | None = None
    """The folder to serve. Relative to this file if relative; ~ expands. Only a baseline needs none."""
    workspace_as: Annotated[Text, AfterValidator(_absolute)] | None = None
    """Where the sandbox sees the workspace: accepted in requests, used in replies."""
    deny: list[Annotated[Deny, BeforeValidator(_deny, json_schema_input_type=str | Deny)]] = Field(default_factory=list)
    """Any matching rule wins over everything else."""
    secrets: Secrets = Field(default_factory=Secrets)
    host_reads: list[Annotated[Pattern, AfterValidator(_host_pattern)]] = Field(default_factory=list)
    """Folders, files and globs outside the workspace that may be read."""
    allow_hard_links: list[Pattern] = Field(default_factory=list)
    """Where files with several hard links are served."""
    limits: Limits = Field(default_factory=Limits)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    """For `gatewayd run` and `mount`."""
    guards: list[Guard] = Field(default_factory=list)
    """Plug-ins that may narrow what the rules allow."""
    callers: list[CallerSpec] = Field(default_factory=list)
    """Who is served under this policy. Default: whoever can reach the daemon's socket, as `local`."""

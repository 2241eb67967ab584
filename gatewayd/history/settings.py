"""The few of the user's settings that the private repository has: identity, line endings and what to ignore."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewayd.history.folder import UntrustedFolder
from gatewayd.history.git import HistoryError
from gatewayd.history.repository import WORKING_TREE_SECONDS, Repository, user_configuration
from gatewayd.history.rules import Rules, hidden
from gatewayd.history.screen import working_file
from gatewayd.limits import MIB

SETTINGS_FILE = b"gatewayd.config"
EXCLUDE_FILE = b"info/exclude"
INCLUDE = b"[include]\n\tpath = %b\n" % SETTINGS_FILE

_OUTER_ATTRIBUTES = b"info/outer-attributes"
_IDENTITY = [f"{who}.{what}" for who in ("user", "author", "committer") for what in ("name", "email")]
_COPIED = (
    *_IDENTITY,
    *(f"core.{name}" for name in ("autocrlf", "eol", "safecrlf", "filemode", "symlinks", "ignorecase", "whitespace")),
)
_FIXED = {
    "core.attributesfile": f".git/{_OUTER_ATTRIBUTES.decode()}",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_SPECIAL = re.compile(rb"[\\*?\[ ]")


def settings_files(repository: Repository, rules: Rules, omitted: Iterable[bytes]) -> dict[bytes, bytes]:
    """By their names in the private repository."""
    config = {key: repository.config[key] for key in _COPIED if key in repository.config} | _FIXED
    own = [*map(os.fsencode, rules.own_names()), *omitted, *_nested_repositories(repository, rules)]
    ignored = _outer_patterns(repository, rules, "core.excludesfile", "ignore", "exclude")
    attributes = _outer_patterns(repository, rules, "core.attributesfile", "attributes", "attributes")
    return {
        SETTINGS_FILE: b"".join(_setting(rules, key, value) for key, value in config.items()),
        EXCLUDE_FILE: b"".join([*ignored, b"__pycache__/\n", *map(exact_pattern, own)]),
        _OUTER_ATTRIBUTES: b"".join(attributes),
    }


def share_identity(home: Path, rules: Rules) -> None:
    """Lets the sandbox commit in repositories that it makes or clones. What it has configured for itself wins."""
    with contextlib.suppress(HistoryError, OSError):  # There is no git, or the sandbox has left something in the way.
        config, folder = user_configuration(), UntrustedFolder(home)
        text = b"".join(
            _setting(rules, key, config[key]) for key in (*_IDENTITY, "init.defaultbranch") if key in config
        )
        if text != (folder.read(ours := b".config/git/" + SETTINGS_FILE, MIB) or b""):
            folder.write(ours, text)
            if not folder.status(b".config/git/config"):
                folder.write(b".config/git/config", INCLUDE)


def exact_pattern(path: bytes) -> bytes:
    escaped = _SPECIAL.sub(lambda found: b"\\" + found[0], path)
    return b"/%b\n" % escaped.replace(b"\n", b"?").replace(b"\r", b"?")


def _setting(rules: Rules, key: str, value: str) -> bytes:
    section, name = key.encode().split(b".")
    text = (hidden(rules, os.fsencode(value)) or b"").replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'[%b]\n\t%b = "%b"\n' % (section, name, text.replace(b"\n", b"\\n"))


def _nested_repositories(repository: Repository, rules: Rules) -> list[bytes]:
    """The view hides their `.git`, so that inside they would look like untracked files."""
    prefix = repository.prefix
    listed = repository.git.run(
        "ls-files", "--others", "--exclude-standard", "-z", "--", prefix or ".", timeout=WORKING_TREE_SECONDS
    )
    folders = [path.removeprefix(prefix) for path in listed.split(b"\0") if path.endswith(b"/")]
    return [folder for folder in folders if not rules.denies(os.fsdecode(folder + b"file"))]


def _outer_patterns(repository: Repository, rules: Rules, key: str, kind: str, in_info: str) -> Iterator[bytes]:
    """The lines of ignore or attribute files that lie outside the workspace and apply in it, weakest first."""
    top, workspace = repository.top, repository.workspace
    default = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", kind)
    files = [
        (top, top / os.path.expanduser(repository.config.get(key, default))),
        (top, repository.common_dir / "info" / in_info),
        *((above, above / f".git{kind}") for above in reversed(workspace.parents) if above.is_relative_to(top)),
    ]
    for base, file in files:
        way = [os.fsencode(part) for part in workspace.relative_to(base).parts]
        for line in (hidden(rules, _read(repository, rules, file)) or b"").splitlines():
            if not line.startswith(b"#") and (pattern := _rebased(line, way)):
                yield pattern + b"\n"


def _read(repository: Repository, rules: Rules, file: Path) -> bytes:
    workspace, real = repository.workspace, Path(os.path.realpath(file))
    named = Path(os.path.abspath(file))
    if not any(named.is_relative_to(folder) for folder in repository.git_dirs):
        for path in (named, real):
            if path.is_relative_to(workspace):  # A sandbox may have made it a link.
                return working_file(repository, rules, os.fsencode(path.relative_to(workspace))) or b""
    try:
        return real.read_bytes().removeprefix(b"\xef\xbb\xbf") if real.is_file() and real.stat().st_size < MIB else b""
    except OSError:
        return b""


def _rebased(line: bytes, way: list[bytes]) -> bytes | None:
    """A pattern as seen from the subfolder that `way` leads to, if it can match there."""
    negation, pattern = (b"!", line[1:]) if line.startswith(b"!") else (b"", line)
    if not way or b"/" not in pattern.rstrip(b"/ "):
        return line
    parts = pattern.removeprefix(b"/").split(b"/")
    for folder in way:
        if parts[0] == b"**":
            break
        if not fnmatch.fnmatchcase(folder, parts.pop(0)) or not any(parts):
            return None
    return negation + b"/" + b"/".join(parts)

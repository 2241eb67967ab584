"""The user's real repository: where it is, how it is set up, and how it stands."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from gatewayd.history.git import Git, HistoryError

ASIDE = b"refs/gatewayd/"
BRANCHES = b"refs/heads/"
TAGS = b"refs/tags/"
OPERATIONS = (b"MERGE_HEAD", b"CHERRY_PICK_HEAD", b"REVERT_HEAD", b"rebase-merge", b"rebase-apply", b"sequencer")
"""A repository has one of these while a merge, a rebase or the like is under way."""

WORKING_TREE_SECONDS = 20
"""For a git command that opens files in the workspace, where a sandbox may have left a FIFO."""

# The other variables of git's would point it at another repository.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class Head(NamedTuple):
    branch: bytes | None
    """None if detached."""
    commit: bytes | None
    """None if unborn."""


class Standing(NamedTuple):
    head: Head
    refs: dict[bytes, bytes]
    """All but those that we set aside."""


@dataclass(frozen=True)
class Repository:
    workspace: Path
    top: Path
    git_dir: Path
    common_dir: Path
    """It differs from `git_dir` in a linked worktree."""
    config: Mapping[str, str]
    obeyed: tuple[str, ...]
    """The hooks folder and the configuration files that lie in the workspace, relative to it."""
    git: Git

    @classmethod
    def find(cls, workspace: Path) -> Self | None:
        """None if the workspace is in no repository; `HistoryError` if it is in one that cannot be used."""
        workspace = workspace.resolve()
        # Git's own search would also accept a bare repository that a sandbox has laid out in the workspace.
        top = next((folder for folder in (workspace, *workspace.parents) if _has_repository(folder)), None)
        if top is None:
            return None
        git = _users_git(top)
        asked = ["--absolute-git-dir", "--git-common-dir", "--show-toplevel", "--show-object-format"]
        answers = os.fsdecode(git.line("rev-parse", *asked)).split("\n")
        if len(answers) != len(asked) or Path(answers[2]) != top:
            raise HistoryError("the repository's working tree is elsewhere, or has a line break in its path")
        git_dir, common_dir, _, object_format = answers
        config, files = _configuration(git)
        # Writing an index may run a clean filter, and a filter may be a script in the workspace.
        drivers = {key.rpartition(".")[0] for key in config if key.startswith("filter.")}
        no_filters = {f"{driver}.{key}": "" for driver in drivers for key in ("clean", "process", "required")}
        git = replace(git.using(GIT_DIR=git_dir, GIT_WORK_TREE=top), settings=no_filters, object_format=object_format)
        if hooks := config.get("core.hookspath"):
            files.append(top / os.path.expanduser(hooks))
        spellings = {Path(spell(file)) for file in files for spell in (os.path.abspath, os.path.realpath)}
        obeyed = sorted(str(path.relative_to(workspace)) for path in spellings if workspace in path.parents)
        return cls(workspace, top, Path(git_dir), (top / common_dir).resolve(), config, tuple(obeyed), git)

    @property
    def git_dirs(self) -> set[Path]:
        """Commits come home to these, and no sandbox may see them."""
        return {self.git_dir, self.common_dir}

    @property
    def prefix(self) -> bytes:
        """The way from the top to the workspace, with its closing slash."""
        return b"".join(os.fsencode(part) + b"/" for part in self.workspace.relative_to(self.top).parts)

    @property
    def index(self) -> Path:
        return self.git_dir / "index"

    def standing(self) -> Standing:
        refs = {}
        head = None
        for line in self.git.run("for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)").splitlines():
            oid, name, alias_of = line[1:].split(b" ")
            if not alias_of and not name.startswith(ASIDE):
                refs[name] = oid
                head = Head(name, oid) if line.startswith(b"*") else head
        if head is None:
            branch = self.git.line("symbolic-ref", "--quiet", "HEAD", may_fail=True)
            head = Head(branch, None) if branch else Head(None, self.git.line("rev-parse", "--verify", "HEAD"))
        return Standing(head, refs)

    def is_mid_operation(self) -> bool:
        return any((self.git_dir / os.fsdecode(name)).exists() for name in OPERATIONS)


def user_configuration() -> dict[str, str]:
    """What applies outside any repository."""
    return _configuration(_users_git(Path("/")))[0]


def _users_git(folder: Path) -> Git:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in _KEPT_VARIABLES}
    return Git(folder, environment, {"safe.bareRepository": "explicit"})


def _has_repository(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.exists(folder / ".git/HEAD")


def _configuration(git: Git) -> tuple[dict[str, str], list[Path]]:
    """The user's settings, and the files that they come from or could come from."""
    config = {}
    files = []
    fields = os.fsdecode(git.run("config", "--list", "--show-origin", "-z")).split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        if origin.startswith("file:"):
            key, has_value, value = setting.partition("\n")
            config[key] = value if has_value else "true"
            files.append(file := git.folder / origin.removeprefix("file:"))
            if key.startswith(("include.", "includeif.")):
                files.append(file.parent / os.path.expanduser(value))
    return config, [file for file in dict.fromkeys(files) if file.parent != git.folder / ".git"]

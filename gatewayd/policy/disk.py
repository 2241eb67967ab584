"""Reading policy files, in a way that can tell later whether any of them has changed."""

import os
import stat
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gatewayd import limits
from gatewayd.errors import PolicyError, Problem

T = TypeVar("T")


class FilesOnDisk:
    """Asks the disk each question once, and keeps the answers."""

    def __init__(self, earlier: "FilesOnDisk | None" = None) -> None:
        """Where `earlier` has an answer, that one is used."""
        self._earlier = earlier.answers if earlier else {}
        self.answers: dict[tuple[Callable[[str], Any], str], Any] = {}

    def ask(self, read: Callable[[str], T], path: str) -> T:
        """What `read` returns for a path, or the `PolicyError` that it raises."""
        if (question := (read, path)) not in self.answers:
            self.answers[question] = self._earlier[question] if question in self._earlier else _answer(read, path)
        if isinstance(answer := self.answers[question], Problem):
            raise PolicyError([answer])
        return cast(T, answer)

    def retaken(self) -> "FilesOnDisk":
        """The same questions, as the disk answers them now."""
        now = FilesOnDisk()
        now.answers = {question: _answer(*question) for question in self.answers}
        return now


def _answer(read: Callable[[str], T], path: str) -> T | Problem:
    try:
        return read(path)
    except PolicyError as error:
        return error.problems[0]


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError(0, "not a regular file")
            return file.read(limits.POLICY_BYTES + 1)
    except OSError as error:
        raise PolicyError([Problem(path, 1, f"cannot read the file: {error.strerror}")]) from None


def yaml_files(path: str) -> list[str]:
    """A file, or a folder's YAML files, less test cases and hidden files such as a ConfigMap's own."""
    if not os.path.isdir(path):
        return [path]
    try:
        names = [name for name in sorted(os.listdir(path)) if name.endswith((".yaml", ".yml")) and name[0] != "."]
    except OSError as error:
        raise PolicyError([Problem(path, 1, f"cannot list the folder: {error.strerror}")]) from None
    return [os.path.join(path, name) for name in names if not name.endswith((".test.yaml", ".test.yml"))]


def optional_yaml_files(folder: str) -> list[str]:
    """Nothing if the folder is surely absent. One that is merely out of sight is an error."""
    try:
        os.lstat(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        cause = f"cannot tell whether it holds baselines: {error.strerror}; let every user enter the folder above it"
        raise PolicyError([Problem(folder, 1, cause)]) from None
    return yaml_files(folder)


def beside(file: str, path: str) -> str:
    """A path that a policy file gives, made absolute."""
    return os.path.abspath(os.path.join(os.path.dirname(os.path.abspath(file)), os.path.expanduser(path)))

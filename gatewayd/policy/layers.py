"""The files that make up a policy: the machine's baselines, those that it `extends`, and its own.

Each file counts once, however many ways lead to it, and comes after every file that it lies over.
"""

import hashlib
import os
from collections.abc import Container, Sequence
from contextlib import suppress

from gatewayd.errors import PolicyError
from gatewayd.policy.disk import FilesOnDisk, beside, optional_yaml_files, read_file, yaml_files
from gatewayd.policy.schema import PolicyFile
from gatewayd.policy.yamlfile import Place, YamlFile

MACHINE_BASELINES = "/etc/gatewayd/baseline"
EXTENDED_FILES = 32


class Layer:
    """One file of a policy. If `file.problems` has any, `spec` may be empty."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self.digest = hashlib.sha256(content).hexdigest()
        self.file = YamlFile(path, content)
        self.spec = self.file.validate(PolicyFile) or PolicyFile(version=1)
        """What this file alone says."""
        self.baselines: list[Layer] = []
        """Every layer that it lies over, and so may not loosen."""

    def source(self, *place: str | int) -> str:
        return f"{self.path}:{self.file.line(*place)}"


def read_layers(path: str, content: bytes, disk: FilesOnDisk) -> list[Layer]:
    """A policy's layers, its own last. Raises `PolicyError` if one is not YAML; other problems are in their files."""
    layers: dict[str, Layer] = {}
    unfinished: set[str] = set()
    machine: list[Layer] = []

    def add(path: str, content: bytes) -> Layer:
        if (real := os.path.realpath(path)) in layers:
            return layers[real]
        layer = Layer(path, content)
        unfinished.add(real)
        beneath = list(machine)
        for place, extended in _extended(layer.file):
            try:
                if os.path.realpath(extended) in unfinished:
                    raise ValueError("it leads back to this file")
                if len(layers) + len(unfinished) - len(machine) > EXTENDED_FILES:
                    raise ValueError(f"a policy may extend at most {EXTENDED_FILES} files in all")
                baseline = add(extended, disk.ask(read_file, extended))
                beneath += [*baseline.baselines, baseline]
            except ValueError as error:
                layer.file.complain(place, f"cannot extend {extended}: {error}")
            except PolicyError as error:
                layer.file.complain(place, f"cannot extend {error.problems[0]}")
        layer.baselines = list(dict.fromkeys(beneath))
        unfinished.remove(real)
        layers[real] = layer
        return layer

    for baseline in disk.ask(optional_yaml_files, MACHINE_BASELINES):
        add(baseline, disk.ask(read_file, baseline))
    machine += layers.values()
    own = add(path, content)
    return [*(layer for layer in layers.values() if layer is not own), own]


def _extended(file: YamlFile) -> Sequence[tuple[Place, str]]:
    """From the raw value, so that one run reports the problems of a file and of its baselines."""
    given = file.raw("extends")
    paths = enumerate(given if isinstance(given, list) else [given])
    return [
        (("extends", n), beside(file.name, path)) for n, path in paths if isinstance(path, str) and "\0" not in path
    ]


def policy_files(path: str, disk: FilesOnDisk | None = None, in_force: Container[str] = ()) -> list[str]:
    """A file, or a folder's policies. What another file there extends is only a baseline, unless it serves someone."""
    disk = disk or FilesOnDisk()
    paths = disk.ask(yaml_files, path)
    files: dict[str, YamlFile] = {}
    for each in paths if len(paths) > 1 else ():
        with suppress(PolicyError):  # Loading it says what is wrong.
            files[each] = YamlFile(each, disk.ask(read_file, each))
    extended = {os.path.realpath(baseline) for file in files.values() for _, baseline in _extended(file)}

    def serves(path: str) -> bool:
        return bool(file.raw("workspace") or file.raw("callers")) if (file := files.get(path)) else path in in_force

    return [each for each in paths if os.path.realpath(each) not in extended or serves(each)]

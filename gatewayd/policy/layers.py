"""The files that make up a policy."""

import hashlib

from gatewayd.policy.yamlfile import YamlFile


class Layer:
    """One file of a policy: its own, or a baseline."""

    def __init__(self, file: YamlFile, content: bytes) -> None:
        self.file = file
        self.path = file.name
        self.content = content
        self.digest = hashlib.sha256(content).hexdigest()

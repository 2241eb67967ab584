"""Read, edit and write tools for a runtime, which never overwrite what the agent has not seen.

Run it to watch them on a scratch folder: python examples/edit_tools.py
"""

import hashlib
import tempfile
from pathlib import Path

from gatewayd import Client, Gateway, Refused


class Tools:
    """Each method returns what the model is shown. gatewayd reads; the runtime does its own writing."""

    def __init__(self, gateway: Client | Gateway, workspace: Path) -> None:
        self.gateway = gateway
        self.workspace = workspace

    def read(self, path: str, **window: int) -> str:
        try:
            return self.gateway.read(path, **window).render()
        except Refused as refusal:
            return str(refusal)

    def write(self, path: str, text: str) -> str:
        try:
            seen = self.gateway.verify(path)
        except Refused as refusal:
            return str(refusal)
        if not (seen.observed or seen.state == "absent"):
            return f"{path} is {seen.state}. Read it first."
        return self._save(seen.path, text.encode())

    def edit(self, path: str, old: str, new: str) -> str:
        try:
            seen = self.gateway.verify(path)
        except Refused as refusal:
            return str(refusal)
        # This also keeps edits from probing a masked file: such a file is never fresh.
        if seen.state != "fresh":
            return f"{path} is {seen.state}. Read it first."
        content = (self.workspace / seen.path).read_bytes()
        if content.count(old.encode()) != 1:
            return "The old text must occur exactly once."
        return self._save(seen.path, content.replace(old.encode(), new.encode()))

    def _save(self, path: str, content: bytes) -> str:
        (self.workspace / path).write_bytes(content)
        self.gateway.wrote(path, hashlib.sha256(content).hexdigest())
        return f"Saved {path}."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as state:
        notes = Path(folder, "notes.txt")
        notes.write_text("one\n")
        with Gateway(workspace=folder, state_dir=state) as gateway:
            tools = Tools(gateway, Path(folder))
            print(tools.write("notes.txt", "blind\n"))
            print(tools.read("notes.txt"), end="")
            print(tools.edit("notes.txt", "one", "two"))
            print(tools.edit("notes.txt", "two", "three"))
            notes.write_text("changed by someone else\n")
            print(tools.edit("notes.txt", "three", "four"))
            print(tools.write(".env", "KEY=\n"))

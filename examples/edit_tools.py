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
            return f"{path} was not shown whole as it is now. Read all of it first; if it has masks, edit it instead."
        return self._save(seen.path, text.encode())

    def edit(self, path: str, old: str, new: str) -> str:
        try:
            state = self.gateway.verify(path).state
            edit = self.gateway.locate_edit(path, old, new)
        except Refused as refusal:
            return str(refusal)
        # A masked file has no digest, so it is never fresh. That `old` is still there has to do.
        if state != "fresh" and not edit.masked:
            return f"{path} is {state}. Read it first."
        content = (self.workspace / edit.path).read_bytes()
        if self.gateway.verify(path, expected_mtime=edit.mtime).state == "stale" or len(content) != edit.size:
            return f"{path} changed just now. Read it again."
        return self._save(edit.path, content[: edit.start] + edit.replacement + content[edit.end :])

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
            print(tools.edit("notes.txt", "changed", "four"))
            print(tools.write(".env", "KEY=\n"))

"""Rotation of the signing key: notes in `audit/keys/` in which a key names its successor."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gatewayd.audit.durable import create_file, make_folder
from gatewayd.audit.notes import NAME, Signer, Verifier, parse_notes


def hand_over(audit: Path, old: Signer, new: Verifier, time: str) -> None:
    make_folder(audit / "keys", shared=True)
    note = old.note(f"{NAME} hand-over\n{old.verifier.text}\n{new.text}\n{time}\n")
    create_file(audit / "keys" / f"{old.verifier.id.hex()}-{new.id.hex()}.note", note.encode(), shared=True)


def is_retired(audit: Path, key: Verifier) -> bool:
    """A quick hint, which proves nothing."""
    return any(audit.glob(f"keys/{key.id.hex()}-*.note"))


class HandOvers:
    """Those of the given notes that the retiring key did sign."""

    def __init__(self, notes: Iterable[str]) -> None:
        self.notes: dict[tuple[str, str], str] = {}
        """By old and new key."""
        for text in notes:
            with suppress(ValueError):
                (note,) = parse_notes(text)
                found = re.fullmatch(rf"{NAME} hand-over\n(\S+)\n(\S+)\n\S+\n", note.text)
                if found and Verifier.parse(found[1]).opens(note):
                    self.notes[found[1], Verifier.parse(found[2]).text] = text

    @classmethod
    def beside(cls, log_folder: Path) -> "HandOvers":
        paths = sorted(log_folder.absolute().parent.glob("keys/*.note"))
        return cls(path.read_text("utf-8", "replace") for path in paths)

    def onward(self, *keys: str) -> set[str]:
        """These keys, and all that they were handed over to, in any number of steps."""
        found = set(keys)
        while later := {new for old, new in self.notes if old in found} - found:
            found |= later
        return found

    def earlier(self, key: str) -> set[str]:
        """This key, and all that lead to it."""
        return {key, *(old for old, _ in self.notes if key in self.onward(old))}

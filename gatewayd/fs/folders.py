"""Reading a folder's names."""

import os
import unicodedata
from contextlib import closing, suppress
from itertools import islice
from operator import attrgetter

from gatewayd import limits
from gatewayd.errors import Changed
from gatewayd.fs.node import Node, Nowhere


def entries(folder: Node) -> tuple[list[os.DirEntry[str]], bool]:
    """The entries in order, and whether that is all of them.

    An entry's own `stat` works only while `folder` is open. Ask it with `follow_symlinks=False`.
    """
    with os.scandir(folder.open()) as scan:
        found = list(islice(scan, limits.FOLDER_ENTRIES))
        whole = next(scan, None) is None
    folder.confirm()
    return sorted(found, key=attrgetter("name")), whole


def look_alikes(folder: Node | Nowhere, name: str) -> list[str]:
    """Some names that differ from `name` only in letter case, Unicode form or kind of space. Closes `folder`."""
    with closing(folder), suppress(Changed, PermissionError):
        if isinstance(folder, Node) and folder.is_folder:
            wanted = _plain(name)
            return [entry.name for entry in entries(folder)[0] if _plain(entry.name) == wanted][:16]
    return []


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())

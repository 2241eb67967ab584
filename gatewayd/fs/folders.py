"""Reading a folder's names."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from operator import attrgetter

from gatewayd import limits
from gatewayd.deadline import Deadline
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


def batches(folder: Node, first: str, deadline: Deadline) -> Iterator[list[os.DirEntry[str]]]:
    """Every entry from the name `first` on, in order. A huge folder is read once for each batch, to bound memory."""
    while True:
        kept: list[os.DirEntry[str]] = []
        with os.scandir(folder.open()) as scan:
            while more := list(islice(scan, limits.FOLDER_ENTRIES)):
                deadline.check()
                kept += [entry for entry in more if entry.name >= first] if first else more
                kept.sort(key=attrgetter("name"))
                del kept[limits.FOLDER_ENTRIES :]
        folder.confirm()
        yield kept
        if len(kept) < limits.FOLDER_ENTRIES:
            return
        first = f"{kept[-1].name}\0"


def look_alikes(folder: Node | Nowhere, name: str) -> list[str]:
    """Some names that differ from `name` only in letter case, Unicode form or kind of space. Closes `folder`."""
    with closing(folder), suppress(Changed, PermissionError):
        if isinstance(folder, Node) and folder.is_folder:
            wanted = _plain(name)
            return [entry.name for entry in entries(folder)[0] if _plain(entry.name) == wanted][:16]
    return []


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())

"""Reading a folder's names."""

import os
from itertools import islice
from operator import attrgetter

from gatewayd import limits
from gatewayd.fs.node import Node
from gatewayd.fs.paths import unservable


def entries(folder: Node) -> tuple[list[os.DirEntry[str]], bool]:
    """The entries whose names may be served, in order, and whether that is all of them.

    An entry's own `stat` works only while `folder` is open. Ask it with `follow_symlinks=False`.
    """
    with os.scandir(folder.open()) as scan:
        found = list(islice(scan, limits.FOLDER_ENTRIES))
        whole = next(scan, None) is None
    folder.confirm()
    return sorted((entry for entry in found if not unservable(entry.name)), key=attrgetter("name")), whole

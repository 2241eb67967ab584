"""Finding symbolic links. Only their names are read, and nothing is opened."""

import os
from collections.abc import Iterator
from itertools import islice

_FOLDERS = 200


def links_at(path: str) -> Iterator[str]:
    """The path if it is a link, and the links in the first few folders beneath it."""
    inner = (
        os.path.join(top, name) for top, folders, files in islice(os.walk(path), _FOLDERS) for name in folders + files
    )
    return filter(os.path.islink, (path, *inner))

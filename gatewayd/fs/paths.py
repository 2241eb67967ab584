"""Paths as text. Nothing here touches the disk."""

import os
import re
from urllib.parse import unquote

from gatewayd import limits
from gatewayd.display import quoted
from gatewayd.errors import invalid

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)", re.DOTALL)
# Control characters, and the surrogates that stand for bytes that are not UTF-8.
unservable = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]").search


def parse(text: str) -> str:
    """A request's path, absolute or relative, with `.` and `..` collapsed. Only a relative one keeps leading `..`."""
    if not text:
        raise invalid("The path is empty. Give one relative to the workspace, such as 'src/app.py'.")
    if len(text.encode(errors="replace")) > limits.PATH_BYTES:
        raise invalid(f"The path is longer than {limits.PATH_BYTES:,} bytes.")
    path = text
    if "://" in text and (uri := _URI.match(text)):
        if uri[1].lower() != "file" or uri[2].lower() not in ("", "localhost") or not uri[3]:
            raise invalid(f"{quoted(text)} is not on this host. Give a path, or a URI like file:///path.")
        path = unquote(uri[3], errors="surrogateescape")
    elif text == "~" or text.startswith("~/"):
        path = os.path.expanduser(text)
    if unservable(path):
        raise invalid(f"{quoted(text)} holds a control character or bytes that are not UTF-8.")
    return collapse(path)


def collapse(path: str) -> str:
    path = os.path.normpath(path)
    return path[1:] if path.startswith("//") else path


def join(folder: str, rest: str) -> str:
    if not rest:
        return folder
    return f"/{rest}" if folder == "/" else f"{folder}/{rest}"


def beneath(root: str, path: str) -> str | None:
    """What follows `root` in `path` ("" for the root itself), or None. Containment is by whole components."""
    if not path.startswith(root):
        return None
    rest = path[len(root) :]
    if root == "/" or not rest:
        return rest
    return rest[1:] if rest[0] == "/" else None

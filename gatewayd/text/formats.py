"""What a file is, by its first bytes alone: text, an image that can be served, or another binary format."""

import re

from gatewayd.errors import Reason, Refused
from gatewayd.limits import KIB

SNIFFED = 8 * KIB
_BYTES_PER_STRAY_NUL = 100

_IMAGES = {
    "PNG": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "JPEG": re.compile(rb"\xff\xd8\xff"),
    "GIF": re.compile(rb"GIF8[79]a"),
    "WebP": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
_OTHERS = {
    b"%PDF-": "a PDF document",
    b"PK\x03\x04": "a ZIP archive, as .docx, .xlsx and .jar files are",
    b"\xd0\xcf\x11\xe0": "an old Office document",
    b"\x1f\x8b": "gzip data",
    b"\xfd7zXZ": "xz data",
    b"\x28\xb5\x2f\xfd": "zstd data",
    b"SQLite format 3\0": "an SQLite database",
    b"\x7fELF": "a compiled program",
    b"\0asm": "WebAssembly",
}
_NEVER_TEXT = (b"%PDF-1.", b"%PDF-2.", b"\x89PNG\r\n", b"\xff\xd8\xff")
"""These need not have a NUL near their start."""
_CONTROLS = re.compile(rb"[\x01-\x06\x0e-\x19\x1c-\x1f]")


def not_text(head: bytes) -> Refused:
    if image := image_format(head):
        return Refused(Reason.BINARY, f"The file is a {image} image, not text. Use read_image.")
    name = next((name for start, name in _OTHERS.items() if head.startswith(start)), None)
    what = f"binary: {name}" if name else "binary, or UTF-16 without a BOM"
    return Refused(Reason.BINARY, f"The file is {what}. Only text and images are served.")


def image_format(head: bytes) -> str | None:
    return next((name for name, signature in _IMAGES.items() if signature.match(head)), None)


def is_binary(head: bytes) -> bool:
    """A NUL makes it so, unless it is a stray one among lines of text."""
    if head.startswith(_NEVER_TEXT):
        return True
    if head.find(b"\0", 0, SNIFFED) < 0:
        return False
    head = head[:SNIFFED]
    few = head.count(b"\0") <= max(1, len(head) // _BYTES_PER_STRAY_NUL)
    return not (few and b"\n" in head and head[0] and not _CONTROLS.search(head))

"""Which encoding a file has (its BOM, else the one asked for), and its bytes as UTF-8. Nothing is guessed."""

import codecs
import encodings.aliases
import pkgutil
from functools import lru_cache

import webencodings

from gatewayd.display import quoted
from gatewayd.errors import invalid
from gatewayd.text import formats

HEAD_BYTES = 2 * formats.SNIFFED
"""How much of a file's start tells its encoding, and whether it is binary."""


class Encoding:
    def __init__(self, named: webencodings.Encoding) -> None:
        self._named = named
        self._codec: codecs.CodecInfo = named.codec_info
        self.name: str = named.name
        self.newline = self._codec.encode("\n")[0]
        self.carriage_return = self._codec.encode("\r")[0]
        self.wide = len(self.newline) == 2
        self.utf8 = self.name == "utf-8"

    def unless_bom(self, head: bytes) -> "Encoding":
        named = webencodings.decode(head[:3], self._named)[1]
        return self if named is self._named else _encoding(named)

    def is_binary(self, head: bytes) -> bool:
        return formats.is_binary(self.to_utf8(head)[0] if self.wide else head)

    def encode(self, text: str) -> bytes:
        return self._codec.encode(text)[0]

    def to_utf8(self, raw: bytes) -> tuple[bytes, bool]:
        """The text as valid UTF-8, and whether undecodable bytes were replaced."""
        if not self.wide and raw.isascii():
            return raw, False
        try:
            text = self._codec.decode(raw)[0]
            return raw if self.utf8 else text.encode(), False
        except UnicodeDecodeError:
            # Some East Asian decoders would swallow a newline that follows a broken last character.
            padding = b"" if self.wide else b"\n" * 8
            return self._codec.decode(raw + padding, "replace")[0].encode().removesuffix(padding), True

    def whole_characters(self, raw: bytes) -> int:
        """The length of `raw` without a last character that is cut short."""
        if self.utf8:
            return whole_utf8(raw, len(raw))
        decoder = self._codec.incrementaldecoder("replace")
        decoder.decode(raw)
        return len(raw) - len(decoder.getstate()[0])


_encoding = lru_cache(256)(Encoding)


def whole_utf8(text: bytes, end: int) -> int:
    """`end`, moved back to the start of the character that it would split."""
    tail = text[max(0, end - 3) : end]
    return end - len(tail) + codecs.utf_8_decode(tail, "replace", False)[1]


@lru_cache(64)
def lookup(label: str) -> Encoding:
    """An encoding by its web name or its Python name."""
    try:
        named = webencodings.lookup(label or "utf-8") or _python_encoding(label)
        decoder = named.codec_info.incrementaldecoder()
        if all(decoder.decode(bytes([code])) == chr(code) for code in range(128)):
            return _encoding(named)
    except (LookupError, ValueError, TypeError, OSError):
        pass
    raise invalid(
        f"{quoted(label)} is not a known ASCII-compatible encoding. Try 'windows-1252', 'shift_jis' or 'gbk'. "
        "UTF-16 is recognised by its BOM and needs no argument."
    )


def _python_encoding(label: str) -> webencodings.Encoding:
    # The name is vetted first because Python remembers, for good, each one that it fails to find.
    name = encodings.normalize_encoding(label.lower())
    if name not in encodings.aliases.aliases and all(
        name != module.name for module in pkgutil.iter_modules(encodings.__path__)
    ):
        raise LookupError(label)
    codec = codecs.lookup(name)
    return webencodings.UTF8 if codec.name.startswith("utf-8") else webencodings.Encoding(codec.name, codec)


UTF8 = lookup("")


def is_binary(data: bytes) -> bool:
    """For a file that starts with these bytes, when no encoding is asked for."""
    return UTF8.unless_bom(data).is_binary(data[:HEAD_BYTES])

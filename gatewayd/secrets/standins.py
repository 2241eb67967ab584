"""What a sandbox sees in the place of a credential.

A stand-in has its value's length, line breaks and indentation; the rest is letters and digits. That of a long value is
a keyed hash of it. That of a short value does not depend on the value at all, because a sandbox can write guesses and
compare their stand-ins: it follows from where the value stands.
"""

import hashlib
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence

from gatewayd.secrets.finding import Finding

PREFIX = "GWMASK"
LONG = 12
"""From this many characters on, equal values have equal stand-ins."""

_LEAST_HASH = 4
_NAME_REACH = 256
_RETRIES = 16
_ALPHABET = ((string.ascii_letters + string.digits) * 5)[:256].encode()
_DIGITS = (b"123456789" * 29)[:256]
_BEFORE_A_NUMBER = re.compile(rb'(?:": *| = )\Z')
"""In JSON, TOML and code, only a number parses in the place of one."""
_LAYOUT = re.compile(r"([\r\n][\r\n \t]*)")
_WORD = re.compile(r"[A-Za-z0-9_.-]+")
_WIDE = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
# The whole prefix, in UTF-16 too; or a word of three letters of it or more, and the hash. Base64 has those
# letters every few megabytes, but not as a word.
_RECOGNISABLE = re.compile(
    rb"GWM(?:ASK[A-Za-z0-9]{4,}|(?<![\w+/]GWM)(?:AS?)?[A-Za-z0-9]{4}(?![\w+/]))"
    rb"|G\0W\0M\0A\0S\0K(?:\0[A-Za-z0-9]){4,}"
)


def long_stand_ins(text: bytes) -> list[bytes]:
    """The first line of whatever looks like a stand-in and is long enough to tell."""
    return _RECOGNISABLE.findall(text)


class StandIns:
    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()

    def of(self, findings: Sequence[Finding], read: Callable[[int, int], bytes]) -> list[bytes]:
        """One for each of a file's findings, which are in order and apart. `read` takes an offset and a length."""
        short: set[bytes] = set()
        result = []
        ordinals: Counter[tuple[int, str]] = Counter()
        wide = _WIDE.get(read(0, 2)) if findings else None
        previous_end = 0
        for finding in findings:
            value = read(finding.start, finding.end - finding.start)
            codec = wide if wide and len(value) % 2 == 0 else "latin-1"
            # Without its layout, so that a value keeps its stand-in when git converts line endings.
            parts = _LAYOUT.split(value.decode(codec, "surrogatepass"))
            widths = [len(part.encode(codec, "surrogatepass")) // len("x".encode(codec)) for part in parts[::2]]
            length = sum(widths)
            number = value.isdigit() and _BEFORE_A_NUMBER.search(read(max(0, finding.start - 8), min(8, finding.start)))
            letters_for = self._digits if number else self._letters
            if length >= LONG:
                letters = letters_for("value " + "".join(parts[::2]), length)
                stand_in = _laid_out(letters, widths, parts[1::2]).encode(codec)
            else:
                start = max(previous_end, finding.start - _NAME_REACH)
                name = _name_at_end(read(start, finding.start - start))
                ordinals[length, name] += 1
                for attempt in range(_RETRIES):
                    letters = letters_for(f"place {length} {name} {ordinals[length, name]} {attempt}", length)
                    stand_in = _laid_out(letters, widths, parts[1::2]).encode(codec)
                    if stand_in not in short:
                        break
                short.add(stand_in)
            result.append(stand_in)
            previous_end = finding.end
        return result

    def hide(self, data: bytes, findings: Sequence[Finding]) -> bytes:
        if not findings:
            return data
        hidden = bytearray(data)
        for finding, stand_in in zip(findings, self.of(findings, reader(data)), strict=True):
            hidden[finding.start : finding.end] = stand_in
        return bytes(hidden)

    def _digits(self, seed: str, length: int) -> str:
        return hashlib.shake_256(self._key + seed.encode()).digest(length).translate(_DIGITS).decode()

    def _letters(self, seed: str, length: int) -> str:
        prefix = PREFIX[: max(0, length - _LEAST_HASH)]
        stream = hashlib.shake_256(self._key + seed.encode(errors="surrogatepass"))
        return prefix + stream.digest(length - len(prefix)).translate(_ALPHABET).decode()


def reader(data: bytes) -> Callable[[int, int], bytes]:
    return lambda offset, length: data[offset : offset + length]


def _name_at_end(before: bytes) -> str:
    words = _WORD.findall(before.rpartition(b"\n")[2].replace(b"\0", b"").decode("latin-1"))
    return words[-1] if words else ""


def _laid_out(letters: str, widths: list[int], breaks: list[str]) -> str:
    pieces = []
    done = 0
    for width, line_break in zip(widths, [*breaks, ""], strict=True):
        pieces += [letters[done : done + width], line_break]
        done += width
    return "".join(pieces)

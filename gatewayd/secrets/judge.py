"""Whether a name calls for a credential, and whether a literal is one. The word lists are in rules/."""

import binascii
import re
import string
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache, lru_cache
from itertools import pairwise
from urllib.parse import unquote_to_bytes

import re2

from gatewayd.secrets import rules


class Kind(Enum):
    """What the text around a literal says that it is, from the surest to the vaguest."""

    ANYTHING = "anything"
    """Its place leaves no doubt, as in a URL. Only placeholders are spared."""
    PASSWORD = "password"
    CHOSEN = "chosen"
    """Probably a password. Plain words and numbers are spared."""
    SECRET = "secret"
    EVIDENT = "evident"
    """Perhaps a password. It must be random, or dressed up with a number to pass a password rule."""
    ACCESS = "access"
    """The same, and in both letter cases."""
    TOKEN = "token"
    WEAK = "weak"


_WORDS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_RUNS = re.compile(rb"[A-Za-z0-9]+")
_HEX = re.compile(rb"(?:0x)?(?:[0-9a-f-]{12,}|[0-9A-F-]{12,})")
_LICENCE = re.compile(rb"[A-Z0-9]{4,6}(?:-[A-Z0-9]{4,6}){3,}")
_SYMBOL = re.compile(rb"[!@#$%^&*?+~=]")
_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*")
_CHOSEN_NUMBER = re.compile(rb"(?<!\d)(?!(?:16|32|64|128|256|384|512)(?!\d))\d\d")
_PERCENT_ENCODED = re.compile(rb"(?:[^%]|%[2-7][0-9A-F])+")
_CAMEL_CASE = re.compile(rb"[A-Za-z][a-z]+(?:[A-Z][a-z]+){2,}")
_FILLER = re.compile(rb"EXAMPLE|(?i:x{8}|abcdefghijklmnopqrstuvwxyz|^(.)\1+$)")
_TEXT = re.compile(rb"[ -~]{6,}\n?")
_LEET = bytes.maketrans(b"@430$1", b"aaeosi")
_DIGIT = re.compile(rb"\d")
_NOT_LETTERS = bytes(byte for byte in range(256) if not bytes([byte]).isalpha())
_NOT_DIGITS = bytes(byte for byte in range(256) if not bytes([byte]).isdigit())
_LETTERS_AND_DIGITS = (string.ascii_letters + string.digits).encode()
_RESOURCE_NAME = re.compile(rb"[a-z0-9]+(?:[-_.:][a-z0-9]+)+")
_PASSPHRASE = re.compile(
    rb"[A-Za-z][a-z]{2,11}(?:[-_.][A-Za-z][a-z]{2,11}){2,}|[a-z]{3,12}(?: [a-z]{3,12}){3,7}|(?:[A-Z][a-z]{2,11}){3,}"
    rb"|(?!.*(?:pass|secret))[a-z]{12,40}"
)
_SENTENCE = re.compile(rb"[A-Za-z0-9!#@&$*]{1,14}(?: [A-Za-z0-9!#@&$*]{1,14}){2,7}")
# Not as in "Up to 12 letters".
_NUMBER_OF_A_PASSPHRASE = re.compile(rb"\d\d$|\d.*!$| #\d|^[a-z ]+ \d+(?: [a-z]+)*$")
_ENDS_IN_NUMBER = re.compile(_CHOSEN_NUMBER.pattern + rb"\d{0,2}[!@#$%*?]?$")
_WORDS_AND_NUMBER = re.compile(rb"[a-z]{4,}[_!#@$*&^]?[a-z]{4,}" + _ENDS_IN_NUMBER.pattern)
_OTHER_SCRIPT_AND_NUMBER = re.compile(rb"[\x80-\xff]{5,}(?:[-_.!@#][\x80-\xff]*)?" + _ENDS_IN_NUMBER.pattern)
_DRAWN_FROM_KEYBOARD = re.compile(rb"""(?!.*(?:[$#%{]\{|\$\(|%\(|\w\.\w+\())[^\s"'`\\\x80-\xff]+""")
_OF_PEOPLE = (Kind.ANYTHING, Kind.PASSWORD, Kind.CHOSEN)
_WITH_MORE_WORDS = {Kind.PASSWORD: Kind.EVIDENT, Kind.SECRET: Kind.ACCESS}
# Whether a literal is random shows in its first bytes, which bounds the work for each.
_JUDGED_BYTES = 256


class _Lists:
    def __init__(self) -> None:
        names, data = rules.load("names"), rules.load("lookalikes")
        self.classes = [
            (None if kind == "none" else Kind(kind), rules.regex(f"(?:^|_)(?:{'|'.join(endings)})$"))
            for kind, endings in names["names"].items()
        ]
        self.suffix = re.compile(names["suffixes"].encode())
        self.not_suffix = re.compile(names["not_suffixes"].encode())
        self.templates = _any_of(data["templates"])
        self.placeholders = frozenset(data["placeholder_words"].encode().split())
        self.common = self.placeholders | frozenset(data["common_words"].encode().split())
        # Such words with nothing between them, as in "mysecretpassword".
        self.run_together = rules.regex(f"(?:{b'|'.join(w for w in self.common if len(w) > 1).decode()})+")
        self.pairs = {(ord(first), ord(then)) for first, thens in data["followers"].items() for then in thens}
        self.data = data


_lists = cache(_Lists)


def _any_of(expressions: list[str]) -> re2._Regexp:
    return rules.regex("|".join(f"(?:{each})" for each in expressions))


@cache
def listed(key: str) -> Callable[[bytes], object]:
    """The test of whether something is in one of the lists of lookalikes.yaml."""
    return _any_of(_lists().data[key]).search  # type: ignore[no-any-return]


@lru_cache(4096)
def kind_of(name: bytes) -> Kind | None:
    lists = _lists()
    words = [word.lower() for word in _WORDS.findall(name)]
    while len(words) > 1 and lists.suffix.fullmatch(words[-1]):
        words.pop()
    for end in range(len(words), 0, -1):
        joined = b"_".join(words[:end])
        for kind, ending in lists.classes:
            if ending.search(joined):
                if kind is None or end == len(words):
                    return kind
                return _WITH_MORE_WORDS.get(kind, Kind.TOKEN)
        if lists.not_suffix.fullmatch(words[end - 1]):
            break
    return None


def is_credential(value: bytes, kind: Kind) -> bool:
    lists = _lists()
    value = value[:_JUDGED_BYTES]
    if len(value) < _SHORTEST[kind] or listed("never")(value):
        return False
    if kind in _OF_PEOPLE and _is_generated_with_symbols(value):
        return True
    if lists.templates.search(value):
        rest = lists.templates.sub(b"", value)
        return len(rest) >= 32 and is_random(rest)
    if (plain := _base64_text(value)) and _is_only_words(plain):
        return False
    if is_random(value):
        return kind is not Kind.WEAK or not (value.islower() or value.isupper())
    if kind in (Kind.TOKEN, Kind.WEAK) or _is_patterned(value) or listed("technical_terms")(value):
        return False
    if kind in (Kind.EVIDENT, Kind.ACCESS) and not _is_dressed_up(value, kind):
        return False
    if listed("expressions")(value) and not _only_resembles_code(value, kind):
        return False
    return _is_sentence(value, kind) or _is_chosen(value, kind)


_SHORTEST = {
    Kind.ANYTHING: 4,
    Kind.PASSWORD: 6,
    Kind.CHOSEN: 7,
    Kind.SECRET: 8,
    Kind.EVIDENT: 8,
    Kind.ACCESS: 8,
    Kind.TOKEN: 12,
    Kind.WEAK: 20,
}


def is_credential_in_url(value: bytes, kind: Kind, user: bytes | None, host: bytes) -> bool:
    """`value` is the password of `user`, or else stands in the user's place."""
    if user is None and listed("public_key_hosts")(host):
        return False
    # As in `airflow:airflow`. Only for plain words: whoever can change the user could test guesses by this.
    if (value == user and re.fullmatch(rb"[a-z_-]+", value)) or listed("example_hosts")(host):
        kind = Kind.TOKEN
    return is_credential(unquote_to_bytes(value) if _PERCENT_ENCODED.fullmatch(value) else value, kind)


def is_placeholder(token: bytes) -> bool:
    """For a token whose shape is right, such as sk_live_yourKeyHere."""
    return _FILLER.search(token) is not None or _share_of_words(token) > 0.75


def _base64_text(value: bytes) -> bytes | None:
    with suppress(binascii.Error):
        if _TEXT.fullmatch(plain := binascii.a2b_base64(value, strict_mode=True)):
            return plain
    return None


def _is_only_words(text: bytes) -> bool:
    """As in "user:password"."""
    return all(word.isdigit() or _is_common(word.lower()) for word in _WORDS.findall(text)) and not _SYMBOL.search(text)


def is_variable(value: bytes) -> bool:
    """Whether a literal without quotes is rather a name in code, such as `password2` or `base64Token`."""
    if value.isdigit():
        return len(value) < 8  # A numbered constant.
    if listed("type_names")(value):
        return True
    if listed("members")(value):
        return not (is_random(value) or (value.istitle() and _ENDS_IN_NUMBER.search(value)))
    if not _IDENTIFIER.fullmatch(value) or _CHOSEN_NUMBER.search(value):
        return False
    return _has_common_words(value) and not is_random(value)


def _has_common_words(value: bytes) -> bool:
    """Enough of them that it is no accident."""
    words = _WORDS.findall(value := value[:_JUDGED_BYTES])
    return 5 * sum(len(word) for word in words if len(word) > 2 and _is_common(word.lower())) > len(value)


def _is_common(word: bytes) -> bool:
    return word in _lists().common or (len(word) > 4 and _lists().run_together.fullmatch(word) is not None)


def _is_generated_with_symbols(value: bytes) -> bool:
    """As a password manager draws them. By chance, such a password often holds what looks like code or a template."""
    symbols = set(value.translate(None, _LETTERS_AND_DIGITS))
    if len(value) < 12 or len(symbols) < 5 or not _DRAWN_FROM_KEYBOARD.fullmatch(value):
        return False
    return value not in (value.lower(), value.upper()) and _share_of_words(value) < 0.3


def _is_dressed_up(value: bytes, kind: Kind) -> bool:
    """With more of a number or a symbol than a name such as `Utf8Reader` has."""
    if value.isupper() or not _DIGIT.search(value) or b" " in value or _has_common_words(value):
        return False
    if value.islower():
        return kind is Kind.EVIDENT and _WORDS_AND_NUMBER.fullmatch(value) is not None
    return bool(_SYMBOL.search(value) or (len(value) >= 10 and (_CHOSEN_NUMBER.search(value) or _is_jumbled(value))))


def _only_resembles_code(value: bytes, kind: Kind) -> bool:
    """As "Dr.Pepper23" does, or a short random password."""
    if len(value) < 8 or _has_common_words(value):
        return False
    return _is_jumbled(value) or (kind in _OF_PEOPLE and _ENDS_IN_NUMBER.search(value) is not None)


def _is_sentence(value: bytes, kind: Kind) -> bool:
    """Whether it is a passphrase such as "Blue moon 77", and no label or message."""
    if kind not in (*_OF_PEOPLE, Kind.SECRET) or not _SENTENCE.fullmatch(value) or listed("message_words")(value):
        return False
    words = [word.lower() for word in _WORDS.findall(value) if not word.isdigit()]
    common = list(filter(_is_common, words))
    if len(words) < 2 or any(map(kind_of, common)) or not _lists().placeholders.isdisjoint(words):
        return False
    return 2 * len(common) <= len(words) and _NUMBER_OF_A_PASSPHRASE.search(value) is not None


def _is_chosen(value: bytes, kind: Kind) -> bool:
    """Whether a person could have made it up as a password."""
    words = [word.lower() for word in _WORDS.findall(value) if not word.isdigit()]
    digit, symbol = _DIGIT.search(value), _SYMBOL.search(value)
    if not words or len(value.translate(None, _LETTERS_AND_DIGITS)) > 0.6 * len(value):
        is_plausible = value.isdigit() or _OTHER_SCRIPT_AND_NUMBER.fullmatch(value) is not None
        return is_plausible and kind in (Kind.ANYTHING, Kind.PASSWORD)
    if not _lists().placeholders.isdisjoint(words) and not _is_jumbled(value):
        return False
    if _is_common(value.translate(_LEET)):
        return False
    common = list(filter(_is_common, words))
    if len(common) == len(words):
        # "Password123!" is dressed up to pass a password rule, so somebody uses it.
        return bool(digit and symbol and not value.islower() and b" " not in value)
    if kind is Kind.ANYTHING:
        return True
    if not (symbol or _CHOSEN_NUMBER.search(value)) and any(map(kind_of, common)):
        return False  # As in "V1SecretVolume" and "password_v2".
    if b" " not in value and (digit or (symbol and value.isascii() and (kind is Kind.PASSWORD or not value.islower()))):
        if not _RESOURCE_NAME.fullmatch(value):
            return True
        # Is it "db-creds-v2" or "blue_heron42"?
        if kind is Kind.PASSWORD:
            return bool(_CHOSEN_NUMBER.search(value)) or not common
        return bool(_CHOSEN_NUMBER.search(value)) and not common
    if len(value) >= 8 and b" " not in value and value.isascii() and len(words) > 2 and not value.islower():
        is_choppy = value.isalpha() and not common and len(value) < 3.5 * len(words)
        if is_choppy or _share_of_words(value) < 0.5:
            return True
    if not _PASSPHRASE.fullmatch(value) or any(map(kind_of, common)):
        return False
    if kind is not Kind.PASSWORD:
        return len(words) > 3 and not common
    return 3 * len(common) < len(words) and (len(words) > 3 or min(map(len, words)) > 3)


def is_random(value: bytes) -> bool:
    """Whether a program drew it, or a long part of it, at random."""
    if value.count(b" ") > len(value) // 16 or (b" " in value and not _is_jumbled(value)) or not value.isascii():
        return False
    if _HEX.fullmatch(value) or _LICENCE.fullmatch(value):
        return not (value.replace(b"-", b"").isdigit() or _is_patterned(value))
    longest = max(_RUNS.findall(value), key=len, default=b"")
    if _CAMEL_CASE.fullmatch(value) and len(value) > 3.3 * len(_WORDS.findall(value)):
        return False
    if len(longest) >= 16 and not longest.isdigit() and (_HEX.fullmatch(longest) or _share_of_words(longest) < 0.5):
        return not _is_patterned(longest)
    if _RESOURCE_NAME.fullmatch(value) and value != longest and _has_common_words(value):
        return False
    return len(value) >= 12 and (len(longest) >= 6 or len(value) >= 32) and _is_jumbled(value)


def _is_jumbled(value: bytes) -> bool:
    """Whether letters, cases and digits change as they do not in words and identifiers."""
    words = _WORDS.findall(value)
    changes = len(words) - len(_RUNS.findall(value))
    odd = changes >= max(3, len(value) // 10) or (len(value) >= 16 and max(map(len, words), default=0) >= 12)
    odd |= len(value) >= 32 and len(set(value.translate(None, _LETTERS_AND_DIGITS))) >= 6
    return (
        odd
        and len(value.translate(None, _NOT_LETTERS)) > 3
        and _share_of_words(value) < 0.5
        and not _is_patterned(value)
    )


def _share_of_words(value: bytes) -> float:
    """How much of its letters and digits reads as words."""
    lists = _lists()
    total = wordy = 0
    for word in _WORDS.findall(value[:_JUDGED_BYTES]):
        total += min(2, len(word)) if word.isdigit() else len(word)
        if len(word) > 2 and not word.isdigit():
            lower = word.lower()
            if lower in lists.common or sum(pair not in lists.pairs for pair in pairwise(lower)) <= len(word) // 7:
                wordy += len(word)
    return wordy / (total or 1)


def _is_patterned(value: bytes) -> bool:
    """Whether it counts up or repeats itself, as "abc123def456" and "0000" do."""
    letters, digits = value.translate(None, _NOT_LETTERS).lower(), value.translate(None, _NOT_DIGITS)
    steps = [then - first in (0, 1) for part in (letters, digits) for first, then in pairwise(part)]
    return sum(steps) > 0.7 * len(steps) > 0 or (len(value) >= 16 and value.count(value[:4]) * 12 > len(value) + 12)

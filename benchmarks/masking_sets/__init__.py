"""Small files that hold a credential, or only look as if they did. Model-written and model-labelled.

In a set, `=== NAME` starts a file, and `«kind»` stands for a value that is made up when the set is read.
"""

import base64
import random
import re
import string
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_ALNUM = string.ascii_letters + string.digits
_WORDS = """
    amber anchor autumn badger basil breeze cactus canyon cedar cobalt comet coral dragon ember falcon fjord garden
    glacier harbor hazel island jasper kettle lantern lemon maple meadow monkey nectar orbit otter pepper phoenix
    quartz raven river saddle summer thunder tiger tulip velvet walnut winter zebra
"""


class Case(NamedTuple):
    name: str
    text: str
    values: list[str]

    def shown_in(self, output: str) -> bool:
        """Whether eight characters in a row of any value are in the output."""
        rest = self.text
        for value in self.values:
            rest = rest.replace(value, "\0")
        pieces = (value[at : at + 8] for value in self.values for at in range(max(1, len(value) - 7)))
        return any(piece in output and piece not in rest for piece in pieces)


class Maker:
    """Each public method makes one kind of value."""

    def __init__(self, seed: object) -> None:
        self._chance = random.Random(repr(seed))

    def _text(self, alphabet: str, *lengths: int) -> str:
        return "".join(self._chance.choices(alphabet, k=self._chance.choice(lengths)))

    def _words(self, count: int) -> list[str]:
        return self._chance.sample(_WORDS.split(), count)

    def human(self) -> str:
        first, second = self._words(2)
        number, symbol = self._chance.randrange(10, 2030), self._chance.choice("!#@*")
        styles = [
            f"{first.title()}{number}{symbol}",
            f"{first.title()}{second.title()}{number}",
            f"{first.title()}{symbol}{second.title()}{number % 10}",
            f"{first}_{second}{number}",
            f"{first.title()}{second}".translate(str.maketrans("aeo", "430")) + symbol,
            f"{first.title()}-{second.title()}-{number}",
        ]
        return self._chance.choice(styles)

    def phrase(self) -> str:
        return "-".join(self._words(4))

    def words(self) -> str:
        return " ".join(self._words(4))

    def lower(self) -> str:
        return "".join(self._words(2)) + self._text(string.digits, 1, 2, 4)

    def sentence(self) -> str:
        first, second, third = self._words(3)
        number = self._chance.randrange(2, 100)
        styles = [f"{first.title()} {second} {third} {number}!", f"{first} {second} {number} {third}"]
        return self._chance.choice([*styles, f"{first.title()} {second.title()} #{number}"])

    def typed(self) -> str:
        """A password as a person makes one up, for places that take any symbol."""
        first, second = self._words(2)
        number, symbol = self._chance.randrange(10, 2030), self._chance.choice("!#@*$&%?.+=^~")
        styles = [
            f"{first.title()}{symbol}{number}",
            f"{first}{symbol}{second}{number}",
            f"{first.title()}{second.title()}{number}{symbol}",
            f"{first.title()}{second}".translate(str.maketrans("asio", "@$10")) + str(number % 10),
            f"{number}{first.title()}{symbol}{second.title()}",
        ]
        return self._chance.choice([*styles, self.human(), self.lower(), self.phrase()])

    def digits(self) -> str:
        return self._text("123456789", 10)

    def hex64(self) -> str:
        return self._text("0123456789abcdef", 64)

    def base32(self) -> str:
        return self._text(string.ascii_uppercase + "234567", 16, 32)

    def plain(self) -> str:
        """A password that needs no quotes or escapes anywhere."""
        return self._chance.choice([self._text(_ALNUM, 12, 16, 24), re.sub("[#@*]", "!", self.human())])

    def password(self) -> str:
        symbols = self._text(_ALNUM, 2) + self._text(_ALNUM + "!@#%^*-_+", 10, 14, 22)
        return self._chance.choice([self.plain(), self.human(), symbols])

    def key(self) -> str:
        lower = string.ascii_lowercase + string.digits
        return self._chance.choice([self._text(_ALNUM, 24, 32, 40), self._text(lower, 32), self.hex(), self.uuid()])

    def hex(self) -> str:
        return self._text("0123456789abcdef", 32, 40, 64)

    def fingerprint(self) -> str:
        return self._text("0123456789ABCDEF", 40)

    def uuid(self) -> str:
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))

    def base64(self) -> str:
        return _base64(self._chance.randbytes(32))

    def urlsafe(self) -> str:
        return self._text(_ALNUM + "-_", 43)

    def long(self) -> str:
        return _base64(self._chance.randbytes(384))

    def django(self) -> str:
        return self._text(string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)", 50)

    def basic(self) -> str:
        return _base64(f"deploy:{self.password()}".encode())

    def encoded(self) -> str:
        return _base64(self.password().encode())

    def aws_id(self) -> str:
        return "AKIA" + self._text(string.ascii_uppercase + "234567", 16)

    def aws(self) -> str:
        return _base64(self._chance.randbytes(30))

    def github(self) -> str:
        return "ghp_" + self._text(_ALNUM, 36)

    def pem(self) -> str:
        body = re.findall(".{1,64}", _base64(self._chance.randbytes(self._chance.randrange(1190, 1220))))
        return "\n".join([_edge("BEGIN"), *body, _edge("END")])

    def pem_literals(self) -> str:
        return self.pem().replace("\n", '\\n" +\n    "')

    def pem_logged(self) -> str:
        return "\n".join(f"12:00:01 app[412]: {line}" for line in self.pem().split("\n"))

    def encoded_pem(self) -> str:
        return _base64(self.pem().encode())


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _edge(word: str) -> str:
    return f"-----{word} PRIVATE KEY-----"


def cases(set_name: str, sample: int) -> Iterator[Case]:
    parts = re.split(r"^=== (.*)\n", Path(__file__).with_name(f"{set_name}.txt").read_text("utf-8"), flags=re.M)
    for name, template in zip(parts[1::2], parts[2::2], strict=True):
        maker = Maker((set_name, name, sample))
        pieces = re.split("«([a-z0-9-]+)»", template)
        pieces[1::2] = [getattr(maker, kind.replace("-", "_"))() for kind in pieces[1::2]]
        # Of a key, only the body is secret.
        values = [re.findall(r"[\w+/]{40,}", made) if "PRIVATE KEY" in made else [made] for made in pieces[1::2]]
        yield Case(name, "".join(pieces), [value for some in values for value in some])

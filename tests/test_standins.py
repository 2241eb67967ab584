"""Stand-ins, and the way back to their values."""

import random
import re
import string

import pytest

from gatewayd.secrets.finding import Finding, merged
from gatewayd.secrets.restore import MAX_SCANS, holdings, put_back
from gatewayd.secrets.standins import StandIns, long_stand_ins

STAND_INS = StandIns(b"key")


def made_up(seed, length=20):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length)).encode()


ONE, TWO = made_up(1), made_up(2)


def scan(data, known=()):
    named = [Finding(*found.span(1), "name") for found in re.finditer(rb'(?:password|token) = "([^"]+)"', data)]
    bare = [Finding(*found.span(), "known", True) for value in known for found in re.finditer(value, data)]
    return merged(named + bare)


def hide(data, stand_ins=STAND_INS):
    return stand_ins.hide(data, scan(data))


def line(value, name=b"password"):
    return b'%b = "%b"\n' % (name, value)


def values(data):
    return [data[start:end] for start, end, *_ in scan(data)]


def edited(data, edit, scan=scan):
    findings = scan(data)
    return put_back(edit(STAND_INS.hide(data, findings)), holdings(data, findings, STAND_INS), scan)


@pytest.mark.parametrize("length", [1, 4, 6, 7, 8, 9, 11, 12, 13, 5000])
def test_a_stand_in_has_the_length_of_its_value_and_can_be_put_back(length):
    data = line(made_up(0, length))
    (stand_in,) = values(hide(data))
    assert len(stand_in) == length and stand_in.isalnum() and hide(data) != data
    assert long_stand_ins(hide(data)) == [stand_in] * (length >= 7)
    assert edited(data, lambda text: b"# new\n" + text).data == b"# new\n" + data


def test_long_values_are_told_apart_by_value_and_key():
    first, second, third = values(hide(line(ONE) + line(TWO) + line(ONE, b"token")))
    assert first == third != second and values(hide(line(ONE), StandIns(b"other"))) != [first]


def test_a_short_stand_in_says_nothing_of_any_value():
    def shown(first, second):
        return hide(line(first).strip() + b" " + line(second) + line(first, b"token"))

    assert shown(b"aaaaaaaa", b"aaaaaaaa") == shown(b"bbbbbbbb", b"cccccccc")
    assert len(set(values(shown(b"aaaaaaaa", b"aaaaaaaa")))) == 3
    assert hide(line(b"zzzzzzzz", b"token") + b"\n  " + line(b"aaaaaaaa")).endswith(hide(line(b"aaaaaaaa")))


def test_short_stand_ins_differ_within_a_file():
    assert len(set(values(hide(line(b"ab") * 300)))) == 300


def test_layout_is_kept_and_does_not_change_the_letters():
    data = line(ONE + b"\n    " + TWO + b"\n")
    assert re.fullmatch(rb'password = "GWMASK\w{14}\n    \w{20}\n"\n', hide(data))
    assert hide(data.replace(b"\n", b"\r\n")) == hide(data).replace(b"\n", b"\r\n")


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("value", [ONE.decode(), "é😀\u0a0a" * 4 + "\r\nabc"])
def test_utf_16_stays_valid(codec, value):
    def hidden(value):
        before, inside = "\ufeffkey: ".encode(codec), value.encode(codec)
        data = before + inside + "\n".encode(codec)
        result = STAND_INS.hide(data, [Finding(len(before), len(before + inside), "name")])
        assert len(result) == len(data)
        return result

    assert re.fullmatch(r"\ufeffkey: GWMASK[A-Za-z0-9]+(\r\n\w{3})?\n", hidden(value).decode(codec))
    assert long_stand_ins(hidden(value)) and hidden("abcdefgh") == hidden("12345678")


@pytest.mark.parametrize(("old", "new"), [(b"password", b"x"), (b'= "', b'= "more')])
def test_a_value_does_not_return_where_it_would_be_shown_or_be_part_of_another(old, new):
    restored = edited(line(ONE) + line(TWO, b"token"), lambda text: text.replace(old, new, 1))
    assert ONE not in restored.data and TWO in restored.data
    assert [len(restored.returned), len(restored.stayed)] == [1, 1]


def test_a_known_value_returns_to_its_old_line_and_not_to_a_new_copy():
    def known(data):
        return scan(data, [ONE])

    data = b"connect(%b)\n" % ONE
    assert edited(data, lambda text: text.replace(b"connect", b"open"), known).data == b"open(%b)\n" % ONE
    restored = edited(data, lambda text: text.replace(b"connect", b"print") + text, known)
    assert restored.data.startswith(b"print(GWMASK") and restored.data.endswith(data)


@pytest.mark.parametrize("count", [3, MAX_SCANS + 5])
def test_taking_one_value_back_takes_those_that_it_gave_away(count):
    chain = [made_up(n) for n in range(count)]
    scans = []

    def follows(data):
        scans.append(data)
        words = data.split(b" ")
        return [Finding(21 * n, 21 * n + 20, "r") for n in range(1, len(words)) if words[n - 1] in (ONE[::-1], *chain)]

    restored = edited(b" ".join([ONE[::-1], *chain]), lambda text: b"x" * 20 + text[20:], follows)
    assert not any(value in restored.data for value in chain) and len(restored.stayed) == count
    assert len(scans) <= MAX_SCANS + 1


def test_no_edit_uncovers_a_value():
    rng = random.Random(7)
    secrets = [made_up(n, length) for n, length in enumerate([8, 8, 12, 30], 10)]
    data = b"".join(line(value) + b"x = 1\n" for value in secrets)

    def shuffle(text):
        for _ in range(rng.randrange(4)):
            a, b, c = (rng.randrange(len(text) + 1) for _ in range(3))
            text = text[:a] + text[b : b + rng.randrange(60)] + text[rng.choice([a, a, c]) :]
        return text

    results = [edited(data, shuffle) for _ in range(1000)]
    assert not any(value in hide(result.data) for result in results for value in secrets)
    assert sum(bool(result.stayed) for result in results) > 50 < sum(bool(result.returned) for result in results)

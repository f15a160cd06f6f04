"""The words, numbers and names in a text. Here and in `verbs` and `phrasing`, the lists are English."""

from __future__ import annotations

import re


def stem(word: str) -> str:
    """Rough, but the same for order, orders and ordered, and for cancel and cancelled."""
    root = re.sub(r"(?<=\w{3})(?:ies|ied|ings?|ed|es|(?<![su])s|e|y)$", "", word)
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", root)


def split(text: str) -> list[str]:
    """The words of a sentence, a snake_case name or a camelCase one."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


_FILLER = stems(
    "a about all also am an and any are as at be been but by can could d did do does for from give given "
    "had has have he her here him his how i if in into is it its just like ll m many me much my need now of "
    "on one or our please re s she show so some t tell than that the their them then there these they this "
    "to up us ve want was we were what when where whether which who why will with would you your"
)
_SPELLED = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_NUMBER_WORDS = {word: float(value) for value, word in enumerate(_SPELLED.split())}
_NUMBER = r"(?<![\w.])(?<![A-Za-z]-)(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"


def content(text: str) -> set[str]:
    """The stems that say what a text is about."""
    return {stem(word) for word in split(text)} - _FILLER


def numbers(text: str) -> set[float]:
    """Those in digits, without their signs, leaving out any that are part of a name such as A-17."""
    return {float(number.replace(",", "")) for number in re.findall(_NUMBER, text)}


def quantities(text: str) -> set[float]:
    """Every run of digits, wherever it stands, and the numbers that are spelled out."""
    spelled = {_NUMBER_WORDS[word] for word in split(text) if word in _NUMBER_WORDS}
    return numbers(text) | spelled | set(map(float, re.findall(r"\d+(?:\.\d+)?|\.\d+", text)))


def overlap(one: str, other: str) -> bool:
    return bool(content(one) & content(other) or quantities(one) & quantities(other))


def names_a_thing(text: str) -> bool:
    """Whether it holds something like a file's name, an address or an id."""
    return bool(re.search(r"\w\w[._@/][a-z]\w|\b[A-Z]+-?\d\d", text))


def is_code(value: object) -> bool:
    """Such as USD or km, which a model knows and need not look up."""
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Z]{2,5}|[a-z]{1,2}", value))


def proper_names(request: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", request)))

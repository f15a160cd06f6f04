"""Whether a value comes from a text. It compares words and numbers, and knows no language."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

Value = str | int | float

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_PROSE = 4  # words
_STEM = 5  # letters that two forms of a word have in common


class Source:
    """A text that values may come from."""

    def __init__(self, *texts: str) -> None:
        text = "\n".join(texts)
        self.text = _fold(text)
        self.numbers = {number for written in _NUMBER.findall(self.text) for number in _readings(written)}
        self.stems = stems(text)
        self.terms = {*self.stems, *self.numbers}

    def holds(self, value: Any) -> bool:
        """Whether the value stands in the text as it is, and not inside a longer word or number."""
        if not isinstance(value, str | int | float) or isinstance(value, bool):
            return False
        if not isinstance(value, str):
            return abs(Decimal(str(value))) in self.numbers
        return re.search(rf"(?<![a-z\d]){re.escape(_fold(value).strip())}(?![a-z\d])", self.text) is not None

    def supports(self, value: Any) -> bool:
        """Whether the text holds the value, or it is prose or a time made of the text's words and numbers."""
        if self.holds(value):
            return True
        if not isinstance(value, str) or is_code(value):
            return False
        own, words = stems(value), value.split()
        if not (own or _NUMBER.search(value)) or self.lacks_numbers(value):
            return False
        if not all(self.holds(word.strip(".,;:!?")) for word in words if is_code(word)):
            return False
        return 3 * len(own & self.stems) >= len(own) if is_prose(value) else own <= self.stems

    def has_most_numbers(self, text: str) -> bool:
        """As a date or a time in another notation has. That may add a month or an hour, but not a year."""
        lacking = self.lacks_numbers(text)
        return 2 * len(lacking) < len(_NUMBER.findall(text)) and all(len(number) <= 2 for number in lacking)

    def lacks_numbers(self, text: str) -> list[str]:
        """The text's numbers that are not here, in any notation. Zero is free, as it pads times."""
        known = self.numbers | {Decimal(0)}
        return [written for written in _NUMBER.findall(text) if known.isdisjoint(_readings(written))]


def is_prose(value: Any) -> bool:
    """Whether it is long enough to be the model's own wording, and not a name."""
    return isinstance(value, str) and sum(any(map(str.isalpha, word)) for word in value.split()) >= _PROSE


def is_code(value: Any) -> bool:
    """Whether it looks like an id, an address or a path, which is either exactly right or wrong."""
    if not isinstance(value, str) or not re.fullmatch(r"[\w@./+#-]+[,;:!?]?", value):
        return False
    return bool(re.search(r"\d|\w[@./]\w|[A-Z][_-][A-Z]", value) and stems(value, shortest=1))


def stems(text: str, shortest: int = 3) -> set[str]:
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)  # camelCase
    return {word[:_STEM] for word in re.findall(r"[^\W\d_]+", _fold(apart)) if len(word) >= shortest}


def leaves(value: Any) -> Iterator[Value]:
    """The strings and numbers in a JSON value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and value != "" and not isinstance(value, bool):
        yield value


def _fold(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)).casefold()


def _readings(written: str) -> set[Decimal]:
    """What "1,200" or "3.5" can mean, as either mark may be the decimal one."""
    readings = set()
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"(?:\d+|\d{{1,3}}(?:\{group}\d{{3}})+)(?:\{point}\d+)?", written):
            with suppress(InvalidOperation):
                readings.add(Decimal(written.replace(group, "").replace(point, ".")))
    return readings or set(map(Decimal, re.split("[.,]", written)))

"""How a column writes its numbers, and the SQL that reads them."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from treadle.tables.sql import quoted, text

CURRENCY = (
    r"[A-Z]{0,2}[$¢£¤¥฿₠-₿]|kr\.?|zł|Kč|Ft|Fr\.|lei|Rs\.?|Rp|円|元|원|"
    "\u0440\u0443\u0431[.]?|AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|"
    "CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RMB|"
    "RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_SPACES = " \xa0\u202f\u2009"
_GROUPS = _SPACES + "'\u2019"
_MINUS = "\\-\u2212\u2013"
_MARKS = r"[*†‡¹²³]*"  # of footnotes
_DIGITS = rf"[.,]?[0-9](?:[0-9.,{_GROUPS}]*[0-9])?"
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_EXPONENT = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?[eE][-+]?[0-9]{1,3}")
_ID = re.compile(r"0[0-9]+|[0-9]{19,}|\+[0-9]{8,}")
_NO_CENTS = rf"([0-9][.,])[{_MINUS}]{{1,2}}"  # as in 12,-
_MOST_DECIMALS = 9  # More are a measurement's or a quotient's, not money's.


def _framed(digits: str, unit: str) -> str:
    """For Python and DuckDB alike: the digits with a unit, and with a sign or brackets."""
    gap, unit = f"[{_SPACES}]*", f"(?:{unit})?"
    amount = f"{unit}{gap}{digits}{gap}{unit}"
    forms = [
        f"[+{_MINUS}]?{gap}{amount}",
        f"{unit}{gap}[+{_MINUS}]{gap}{digits}",
        f"{unit}{gap}{digits}{gap}[{_MINUS}]{gap}{unit}",
        f"{amount}[{_MINUS}]",
        rf"{unit}{gap}\({gap}{amount}{gap}\){gap}{unit}",
    ]
    return f"(?:{'|'.join(forms)}){_MARKS}"


def _digits(point: str, decimals: str = "+") -> str:
    group = f"[{',' if point == '.' else '.'}{_GROUPS}]"
    fraction = f"[{point}][0-9]{decimals}"
    indian = f"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|{indian})"
    return f"(?:{whole}(?:{fraction})?|{fraction})" if decimals else whole


_FRAME = re.compile(_framed(_DIGITS, f"{CURRENCY}|%"))
_FITS = {point: re.compile(_digits(point)) for point in ".,"}
_EITHER = f"(?:[1-9][0-9]{{0,2}}[.,][0-9]{{3}}|[0-9]+(?:[{_GROUPS}][0-9]{{3}})*)"


class Written(NamedTuple):
    digits: str
    points: str  # the marks that could be its decimal point
    unit: str = ""


@lru_cache(maxsize=4096)
def parse(cell: str) -> Written | None:
    if cell.isascii() and cell.isdigit():
        return Written(cell, ".,")
    if _EXPONENT.fullmatch(cell):
        return Written(cell, "," if "," in cell else ".")
    cell = re.sub(_NO_CENTS, r"\g<1>00", cell)
    if len(cell) > 60 or not _FRAME.fullmatch(cell):
        return None
    unit = re.search(f"{CURRENCY}|%", cell)
    (digits,) = re.findall(_DIGITS, cell.replace(unit[0], "") if unit else cell)[-1:]
    points = "".join(point for point, fits in _FITS.items() if fits.fullmatch(digits))
    return Written(digits, points, unit[0] if unit else "") if points else None


def is_id(cell: str) -> bool:
    """Whether it would lose something as a number."""
    return _ID.fullmatch(cell) is not None


def proven_points(cells: Collection[str]) -> set[str]:
    return {number.points for number in map(parse, cells) if number and len(number.points) == 1}


@dataclass(frozen=True)
class Numbers:
    """Reads only what it was shown the like of. Any other cell gives NULL, and so gets a second look."""

    points: str  # the decimal marks in use; the first decides a cell that fits both
    scale: int
    type: str
    plain: bool
    units: tuple[str, ...]
    doubtful: bool  # Nothing in the column shows which mark is the decimal point.
    dashed: bool

    @classmethod
    def of(cls, cells: Collection[str], usual_point: str) -> Numbers:
        numbers = [number for number in map(parse, cells) if number]
        proven = proven_points(cells)
        points = "".join(sorted(proven, key=lambda point: point != usual_point)) or usual_point
        scale = whole = 0
        for number in numbers:
            before, _, after = number.digits.partition(points[0] if number.points[1:] else number.points)
            scale, whole = max(scale, len(after)), max(whole, len(before))
        if scale > _MOST_DECIMALS or whole > 28 or any(map(_EXPONENT.fullmatch, cells)):
            kind = "DOUBLE"
        elif scale or whole > 18:
            kind = f"DECIMAL({18 if scale <= 4 and whole <= 12 else 38},{scale})"
        else:
            kind = "BIGINT"
        plain = (points == "." or not any("." in cell for cell in cells)) and all(
            map(_PLAIN.fullmatch, cells)
        )
        units = tuple(sorted({number.unit for number in numbers} - {""}))
        doubtful = not proven and any(map(_is_two_faced, cells))
        return cls(points, scale, kind, plain, units, doubtful, any(re.search(_NO_CENTS, c) for c in cells))

    def sql(self, cell: str) -> str:
        value = f"try_cast({cell} AS {self.type})"
        if self.plain and self.type == "BIGINT":  # The cast alone would round 1.5, and take 007 or 0x10.
            return f"CASE WHEN {value}::VARCHAR = {cell} THEN {value} END"
        decimals = "+" if self.type == "DOUBLE" else f"{{1,{self.scale}}}" if self.scale else ""
        if self.plain and decimals and not self.doubtful:
            fits = f"regexp_full_match({cell}, '-?[0-9]+(?:\\.[0-9]{decimals})?')"
            cents = f"WHEN {cell} LIKE '%.__' THEN {value}" * (self.scale == 2)  # a much faster test
            return f"CASE {cents} WHEN {fits} THEN {value} END"
        if self.dashed:
            cell = f"regexp_replace({cell}, {text(_NO_CENTS)}, '\\100')"
        cases = [self._case(cell, point, decimals) for point in self.points]
        if self.type == "DOUBLE":
            value = f"try_cast(replace({cell}, ',', '.') AS DOUBLE)"
            cases.append(f"WHEN regexp_full_match({cell}, {text(_EXPONENT.pattern)}) THEN {value}")
        return f"CASE {' '.join(cases)} END"

    def unit_sql(self, cell: str) -> str:
        return f"nullif(regexp_extract({cell}, {text(self._unit)}), '')"

    def notes(self, name: str, cells: Collection[str], point_is_known: bool) -> list[str]:
        notes, column = [], quoted(name)
        example = next(filter(_is_two_faced, cells), "")
        is_money = "," in example and self.points == "." and self.units not in ((), ("%",))
        if example and (self.points[1:] or (self.doubtful and not point_is_known and not is_money)):
            as_point = self.points[0] in example
            reading, other = (
                ("a decimal point", "thousands") if as_point else ("thousands", "a decimal point")
            )
            notes.append(
                f"Ambiguous: in {column}, the mark in {example} was read as {reading}. It could be {other}."
            )
        if self.units[1:]:
            notes.append(
                f"{column} mixes {', '.join(self.units)}, so a plain sum of it is wrong. "
                f"Group by {quoted(name + '_unit')}."
            )
        elif self.units == ("%",):
            if bare := next((cell for cell in cells if "%" not in cell and cell.strip("0.,")), ""):
                notes.append(f"Ambiguous: in {column}, {bare} has no % sign, and was read as {bare}%.")
            notes.append(f"{column} is in percent: 12% is 12.")
        elif self.units:
            notes.append(f"{column} is in {self.units[0]}.")
        return notes

    @property
    def _unit(self) -> str:
        units = sorted(self.units, key=len, reverse=True)
        return "|".join(re.sub(r"[$.]", r"[\g<0>]", unit) for unit in units)

    def _case(self, cell: str, point: str, decimals: str) -> str:
        digits = _EITHER if self.doubtful else _digits(point, decimals)
        trimmings = "|".join(filter(None, [self._unit, f"[^0-9{point}]"]))
        bare = f"regexp_replace({cell}, {text(trimmings)}, '', 'g')"
        sign = f"CASE WHEN regexp_matches({cell}, {text(f'[({_MINUS}]')}) THEN '-' ELSE '' END"
        value = f"try_cast({sign} || replace({bare}, ',', '.') AS {self.type})"
        return f"WHEN regexp_full_match({cell}, {text(_framed(digits, self._unit))}) THEN {value}"


def _is_two_faced(cell: str) -> bool:
    number = parse(cell)
    return number is not None and number.points == ".," and re.search("[.,]", number.digits) is not None

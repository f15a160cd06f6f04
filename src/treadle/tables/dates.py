"""How a column writes its dates, and the SQL that reads them."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from treadle.tables.sql import quoted, text

_ZONE = r" ?(?:Z|UTC|[-+]\d\d:?\d\d)$"
_TIME = re.compile(rf"(,? |T)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AaPp][Mm])?({_ZONE})?$")
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_NAMED = re.compile(r"(?:\d\d?[- ][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?),?[- ](\d{4}|\d\d)")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"  # those that DuckDB reads


class Written(NamedTuple):
    format: str  # with %1 and %2 where either could be the day
    orders: str = "dm"  # whether the day or the month could come first
    doubtful: bool = False


@lru_cache(maxsize=4096)
def parse(cell: str) -> Written | None:
    if len(cell) > 50:
        return None
    clock = ""
    if time := _TIME.search(cell):
        cell = cell[: time.start()]
        clock = time[1] + ("%I:%M" if time[4] else "%H:%M") + ":%S" * bool(time[2]) + ".%n" * bool(time[3])
        clock += re.sub(r"\w+", "%p", time[4] or "")
    if found := _YEAR_FIRST.fullmatch(cell):
        return Written(found[1].join(["%Y", "%m", "%d"]) + clock)
    if found := _YEAR_LAST.fullmatch(cell):
        first, mark, second, year = int(found[1]), found[2], int(found[3]), found[4]
        orders = "d" * (0 < second <= 12 and 0 < first <= 31) + "m" * (0 < first <= 12 and 0 < second <= 31)
        if not orders or (mark == "." and len(cell) < 8):  # 1.2.10 is a version
            return None
        layout = mark.join(["%1", "%2", "%Y" if year[2:] else "%y"]) + clock
        return Written(layout, orders[0] if mark == "." else orders, orders == "dm" and first != second)
    if (found := _NAMED.fullmatch(cell)) and re.search(rf"(?i)\b(?:{_MONTHS})", cell):
        start = re.sub("[A-Za-z]+", lambda name: "%B" if name[0][3:] else "%b", cell[: found.start(1)])
        return Written(re.sub(r"\d+", "%d", start) + ("%Y" if found[1][2:] else "%y") + clock)
    return None


@dataclass(frozen=True)
class Dates:
    """Reads only what it was shown the like of. Any other cell gives NULL, and so gets a second look."""

    formats: tuple[str, ...]
    orders: str  # those in use; the first decides a cell that fits both
    doubtful: bool  # Nothing in the column shows which comes first.
    zoned: bool

    @classmethod
    def of(cls, cells: Collection[str], usual_order: str) -> Dates:
        dates = [date for date in map(parse, cells) if date]
        proven = {date.orders for date in dates if len(date.orders) == 1}
        orders = "".join(sorted(proven, key=lambda order: order != usual_order)) or usual_order
        # %Y would take 26 for the year 26, so it comes after %y, and after the day.
        formats = sorted({date.format for date in dates}, key=lambda f: ("%Y" in f, f.startswith("%Y"), f))
        doubtful = not proven and any("%1" in layout for layout in formats)
        return cls(tuple(formats), orders, doubtful, any(":" in c and re.search(_ZONE, c) for c in cells))

    @property
    def type(self) -> str:
        return "TIMESTAMP" if any("%M" in layout for layout in self.formats) else "DATE"

    def sql(self, cell: str) -> str:
        if self.formats == ("%Y-%m-%d",):  # Much faster than a format.
            return f"CASE WHEN strlen({cell}) = 10 AND {cell} LIKE '____-%' THEN try_cast({cell} AS DATE) END"
        if self.zoned:
            cell = f"regexp_replace({cell}, {text(f'(:..(?:[.][0-9]+)?){_ZONE}')}, '\\1')"
        fits = f"year({self._read(cell, self.orders)}) > 99"
        if self.doubtful:
            fits += f" AND {self._read(cell, 'm' if self.orders == 'd' else 'd')} IS NOT NULL"
        return f"CASE WHEN {fits} THEN {self._read(cell, self.orders)}::{self.type} END"

    def notes(self, name: str, cells: Collection[str]) -> list[str]:
        notes, column = [], quoted(name)
        example = next((cell for cell in cells if (date := parse(cell)) and date.doubtful), "")
        reading, other = ("day/month", "month/day") if self.orders[0] == "d" else ("month/day", "day/month")
        if example and self.orders[1:]:
            notes.append(f"Ambiguous: {column} has dates in both orders. {example} was read as {reading}.")
        elif example and self.doubtful:
            notes.append(
                f"Ambiguous: in {column}, {example} was read as {reading}. If it is {other}, "
                f"use make_date(year({column}), day({column}), month({column}))."
            )
        if self.zoned and len({found[0] for cell in cells if (found := re.search(_ZONE, cell))}) > 1:
            notes.append(f"{column} has several time zones. Each time is as written, without its zone.")
        return notes

    def _read(self, cell: str, orders: str) -> str:
        formats = [
            layout.replace("%1", f"%{order}").replace("%2", "%m" if order == "d" else "%d")
            for layout in self.formats
            for order in orders
        ]
        return f"try_strptime({cell}, [{', '.join(map(text, dict.fromkeys(formats)))}])"

"""Fetches the rows that may be no records: all of a short table's, and the unusual ones of a long table."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import isclose
from typing import Any

import duckdb

from treadle.tables import labels
from treadle.tables.columns import Plain, Reading
from treadle.tables.numbers import Numbers
from treadle.tables.sorting import Row
from treadle.tables.sql import cited, text

EVERY_ROW = 5_000
EVERY_LABEL = 200_000  # rows. In a longer table, labels are read only if there is a sign of totals.
_RARE_CELLS = 150_000
_LINKS = 4  # sums in a row, which chance seldom gives
_FARTHEST = 100_000  # rows


def _is_chain(amounts: list[float]) -> bool:
    links, rest = 0, filter(None, amounts)
    for head in rest:
        count = next((n for n, total in enumerate(accumulate(rest), 1) if isclose(total, head)), 0)
        links += count > 1
        if not count or links == _LINKS:
            return count > 0
    return links > 1


class Suspects:
    """The table has the columns v0, v1 and so on, and `written`. Only those of `part` are looked at."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, relation: str, readings: Sequence[Reading], part: range
    ) -> None:
        self.notes: list[str] = []
        self.subtotals: list[int] = []  # of a long table: rows that the arithmetic alone points to
        self._db, self._relation = db, relation
        self._values = [f"v{at}" for at in part]
        self._measures = [f"v{at}" for at in part if isinstance(readings[at], Numbers)]
        texts = [f"v{at}" for at in part if isinstance(readings[at], Plain)]
        self._written = f"written[{part.start + 1}:{part.stop}]"
        self._texts = f"concat_ws(' ', {', '.join([*texts, self._written + '::VARCHAR'])})"
        self._is_named = f"regexp_matches({self._texts}, {text(labels.TOTAL)})"

    def fetch(self, rows: int, is_uniform: bool) -> list[Row]:
        running = [f"sum({each}) OVER (ROWS UNBOUNDED PRECEDING)" for each in self._measures]
        if rows <= EVERY_ROW:
            return self._rows("true", running)
        # Where the amounts have one sign and there are totals, the largest amount is a total.
        peaks = [f"arg_max(rowid, abs({each}::DOUBLE))" for each in self._measures]
        sums = [f"coalesce(sum({each}), 0)::DOUBLE" for each in self._measures]
        sizes = [f"sum(abs({each}::DOUBLE)) / {rows}" for each in self._measures]
        lists = ", ".join(f"[{', '.join(each)}]" for each in (peaks, sums, sizes))
        places, totals, means = self._all(f"SELECT {lists} FROM {self._relation}")[0]
        for measure, place, mean in zip(self._measures, places, means, strict=True):
            if mean and self._is_subtotal(measure, place, mean):
                self.subtotals.append(place)
        ends = [f"place = {place}" for place in sorted({place or 0 for place in [*places, rows - 1]})]
        if is_uniform and rows > EVERY_LABEL and not self.subtotals:
            whole = [f"'{total!r}'::DOUBLE" for total in totals]
            *largest, last = (self._rows(end, whole)[0] for end in ends)  # Alone, each needs no scan.
            has_bulk = any(
                5 * abs(a) > abs(b) for row in largest for a, b in zip(row.amounts, totals, strict=True)
            )
            if not has_bulk and not any(row.label for row in [*largest, last]):
                return [last]
        empty = " AND ".join(f"{each} IS NULL" for each in self._values)
        unusual = [*ends, f"place >= {rows - 20}", f"({empty})", self._rare_shapes(), self._named()]
        return self._rows(" OR ".join(unusual), running)

    def _all(self, sql: str) -> list[Any]:
        return self._db.execute(sql).fetchall()

    def _rows(self, which: str, sums: list[str]) -> list[Row]:
        """`sums` are SQL for each measure's sum, down to the row."""
        running = "".join(f", {each} AS s{name}" for each, name in zip(sums, self._measures, strict=True))
        amounts = ", ".join(f"coalesce({each}, 0)::DOUBLE" for each in self._measures)
        above = ", ".join(f"coalesce(s{each} - coalesce({each}, 0), 0)::DOUBLE" for each in self._measures)
        found = self._all(
            f"SELECT place, row({', '.join(self._values)}), {self._written}, [{amounts}], [{above}] "
            f"FROM (SELECT rowid AS place, *{running} FROM {self._relation}) WHERE {which} ORDER BY 1"
        )
        return [Row(*row) for row in found]

    def _is_subtotal(self, measure: str, place: int, mean: float) -> bool:
        """Whether this row is the sum of its neighbours on one side, as are the next few beyond them."""
        amounts = f"SELECT coalesce({measure}, 0)::DOUBLE FROM {self._relation} WHERE rowid"
        reach = 100 + int(min(4 * _LINKS * abs(self._all(f"{amounts} = {place}")[0][0]) / mean, _FARTHEST))
        start = max(place - reach, 0)
        near = [each for (each,) in self._all(f"{amounts} BETWEEN {start} AND {place + reach}")]
        return _is_chain(near[place - start :]) or _is_chain(near[place - start :: -1])

    def _named(self) -> str:
        """SQL for the rows that may call themselves totals, unless there are too many to weigh."""
        room = _RARE_CELLS // len(self._values)
        found = self._all(
            f"SELECT rowid, row({', '.join(self._values)}) FROM {self._relation} "
            f"WHERE {self._is_named} LIMIT {room + 1}"
        )
        if len(found) <= room:
            return f"place IN ({', '.join(str(place) for place, _ in found) or 'NULL'})"
        if named := next(
            (cells for _, cells in found if labels.label_of(cells) >= labels.Label.MENTION), None
        ):
            self.notes.append(
                f"Ambiguous: rows such as {cited(named)} are counted, but may be totals of others. "
                "If they are, leave them out with WHERE."
            )
        return "false"

    def _rare_shapes(self) -> str:
        """SQL for the rows of a rare shape that has no numbers, or large ones."""
        shape = f"hash({', '.join(f'{each} IS NULL' for each in self._values)})"
        sizes = ", ".join(f"coalesce(avg(abs({each}::DOUBLE)), 0)" for each in self._measures)
        *others, (_, _, usual) = self._all(
            f"SELECT {shape}, count(*), [{sizes}] FROM {self._relation} GROUP BY 1 ORDER BY 2"
        )
        listed, room = ["NULL"], _RARE_CELLS // len(self._values)
        for each, count, own in others:
            if count <= room and (not any(own) or any(a > 1.5 * b for a, b in zip(own, usual, strict=True))):
                listed.append(str(each))
                room -= count
        return f"{shape} IN ({', '.join(listed)})"

"""Loads a CSV file or a sheet into DuckDB: every cell read as its column's type, or else reported."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb

from treadle.tables import dates, numbers, staging
from treadle.tables.columns import Plain, Plan, plan
from treadle.tables.layout import unused
from treadle.tables.numbers import Numbers
from treadle.tables.sorting import Sorting
from treadle.tables.source import Source
from treadle.tables.spills import spills
from treadle.tables.sql import cited, quoted
from treadle.tables.suspects import Suspects
from treadle.tables.table import Column, Table
from treadle.tables.totals import Totals
from treadle.tables.watch import Watch

_PASSES = 6
_MISFITS = 500  # of each column, in one pass


def load(db: duckdb.DuckDBPyConnection, source: Source, relation: str, folder: Path, watch: Watch) -> Table:
    try:
        if source.format() == "text" and (staged := staging.in_place(db, source)):
            loading = _Loading(db, staged, relation)
            table = loading.table(source.label)
            if not loading.may_have_another:  # DuckDB drops the empty line that would set it apart.
                return table
    except (duckdb.InvalidInputException, duckdb.ConversionException):
        watch.check()
    return _Loading(db, staging.rewritten(source, folder, watch), relation).table(source.label)


class _Loading:
    """The types come from the first rows. A later cell that does not fit joins them, and may change them."""

    def __init__(self, db: duckdb.DuckDBPyConnection, staged: staging.Staged, relation: str) -> None:
        self._db, self._staged, self._relation = db, staged, relation
        self._columns = range(staged.width)
        self.may_have_another = False  # table, below this one
        self._has_misfits = False
        self._trims = False  # numbers and dates too, which is slow and seldom needed
        given = [*staged.layout.names, *[""] * staged.width]
        self._taken = {name.lower() for name in given}
        self._names = [given[at] or unused(f"column_{at + 1}", self._taken) for at in self._columns]
        self._named = [bool(name) for name in given]
        self._cells: list[Counter[str]] = [Counter() for _ in self._columns]
        for row in staged.sample:
            if row != staged.layout.header:
                is_lone = staged.width > 1 and sum(map(bool, row)) == 1
                for column, cell in zip(self._columns, row, strict=False):
                    self._see(column, cell, 1, is_lone)

    def table(self, label: str) -> Table:
        made = self._settle()
        notes = [*self._staged.notes, *self._sort_out(made)]
        rows, filled = self._counts()
        if self._staged.separator == ",":
            stray = [bool(self._staged.layout.header) and not self._named[at] for at in self._columns]
            has_gaps = [count < rows for count in filled]
            for at, note in spills(self._db, self._relation, made.readings, self._cells, has_gaps, stray):
                made.notes[at].append(note)
        columns = []
        for at, (name, reading, said) in enumerate(zip(self._names, *made, strict=True)):
            if self._named[at] or filled[at]:
                columns.append(Column(name, reading.type, f"v{at}", said + self._unread(at, reading.type)))
            if isinstance(reading, Numbers) and reading.units[1:]:
                columns.append(Column(unused(f"{name}_unit", self._taken), "VARCHAR", f"u{at}"))
            if isinstance(reading, Plain):
                notes += self._currencies(at)
        return Table(label, self._relation, rows, columns, notes)

    def _counts(self) -> tuple[int, list[int]]:
        """Of the rows, and of the cells that each column fills."""
        counts = ", ".join(f"count(v{column})" for column in self._columns)
        rows, *filled = self._all(f"SELECT count(*), {counts} FROM {self._relation}")[0]
        return rows, filled

    def _all(self, sql: str) -> list[Any]:
        return self._db.execute(sql).fetchall()

    def _see(self, column: int, cell: str, count: int, is_lone: bool) -> None:
        """Text that is alone in its row may be a footnote, which says nothing of its column."""
        if cell and (not is_lone or numbers.parse(cell) or dates.parse(cell)):
            self._cells[column][cell] += count

    def _settle(self) -> Plan:
        made = plan(self._names, self._cells, self._staged.separator)
        for _ in range(_PASSES):
            rows, odd = self._create(made)
            if not odd:
                break
            share = min(1.0, len(self._staged.sample) / rows)  # so that counts compare with the sample's
            for column in self._columns:
                for cell, count, is_lone in self._misfits(column, "hash(cell)", _MISFITS):
                    if cell not in self._cells[column] and [cell] != self._staged.layout.header[column:][:1]:
                        is_lone = is_lone and self._staged.width > 1 and bool(self._cells[column])
                        self._see(column, cell, count * share, is_lone)
            before, made = made, plan(self._names, self._cells, self._staged.separator)
            if made.readings == before.readings:
                return made
        else:
            self._create(made)
        return made

    def _create(self, made: Plan) -> tuple[int, int]:
        cells = [f"c{column}" for column in self._columns]
        trimmed = [
            f"CASE WHEN prefix({c}, ' ') OR suffix({c}, ' ') THEN nullif(trim({c}), '') ELSE {c} END AS {c}"
            if self._trims or isinstance(reading, Plain)
            else c
            for c, reading in zip(cells, made.readings, strict=True)
        ]
        values, kept = [], []
        for column, reading in enumerate(made.readings):
            values.append(f"{reading.sql(cells[column])} AS v{column}")
            kept.append(f"v{column}")
            if isinstance(reading, Numbers) and reading.units[1:]:
                kept.append(f"{reading.unit_sql(cells[column])} AS u{column}")
        misfit = " OR ".join(f"(v{column} IS NULL AND c{column} IS NOT NULL)" for column in self._columns)
        self._db.execute(
            f"CREATE OR REPLACE TABLE {self._relation} AS "
            f"SELECT {', '.join(kept)}, CASE WHEN {misfit} THEN [{', '.join(cells)}] END AS written "
            f"FROM (SELECT *, {', '.join(values)} "
            f"FROM (SELECT {', '.join(trimmed)} FROM {self._staged.relation}))"
        )
        rows, odd = self._all(f"SELECT count(*), count(written) FROM {self._relation}")[0]
        self._has_misfits = odd > 0
        padded = f"FROM (SELECT unnest(written) AS c FROM {self._relation}) WHERE c != trim(c) LIMIT 1"
        if odd and not self._trims and self._all(padded):
            self._trims = True
            return self._create(made)
        return rows, odd

    def _misfits(self, column: int, order: str, limit: int) -> list[Any]:
        return self._all(
            f"SELECT written[{column + 1}] AS cell, count(*) AS n, bool_and(list_count(written) = 1), "
            f"FROM {self._relation} WHERE v{column} IS NULL AND cell IS NOT NULL "
            f"GROUP BY cell ORDER BY {order} LIMIT {limit}"
        )

    def _unread(self, column: int, kind: str) -> list[str]:
        misfits = self._misfits(column, "n DESC, cell", 3) if self._has_misfits else []
        if not misfits:
            return []
        where = f"v{column} IS NULL AND written[{column + 1}] IS NOT NULL"
        count = self._all(f"SELECT count(*) FROM {self._relation} WHERE {where}")[0][0]
        what = "dates" if kind in ("DATE", "TIMESTAMP") else "numbers"
        examples = ", ".join(cited([cell], 30) for cell, _, _ in misfits)
        return [
            f"{count:,} cell(s) of {quoted(self._names[column])} are not {what}, and are NULL: {examples}."
        ]

    def _currencies(self, column: int) -> list[str]:
        cells = self._cells[column]
        if not cells or not all(re.fullmatch(numbers.CURRENCY, cell.upper()) for cell in cells):
            return []
        first, last = self._all(f"SELECT min(v{column}), max(v{column}) FROM {self._relation}")[0]
        several = f"{quoted(self._names[column])} has several currencies, such as {cited([first, last], 20)}"
        return [f"{several}. Group by it before adding amounts."] if first != last else []

    def _parts(self, made: Plan, filled: list[int]) -> list[range]:
        """The columns of each table, if several stand side by side: past a gap, or under the same heading."""
        header, starts = [*self._staged.layout.header, *[""] * len(filled)], [0]
        used = [at for at in self._columns if self._named[at] or filled[at]]
        is_number = [isinstance(reading, Numbers) for reading in made.readings]
        for before, at in pairwise(used[1:-1]):
            is_new = not is_number[at] or max(filled[at:]) != max(filled[:at])
            is_apart = (at > before + 1 and is_new) or (self._named[at] and header[at] == header[used[0]])
            if is_apart and before > starts[-1] and any(is_number[starts[-1] : at]) and any(is_number[at:]):
                starts.append(at)
        return [range(*ends) for ends in pairwise([*starts, len(filled)])]

    def _emptying(self, part: range) -> str:
        values = "".join(f"v{at} = NULL, " for at in part)
        others = f"lambda cell, n: CASE WHEN n <= {part.start} OR n > {part.stop} THEN cell END"
        return f"UPDATE {self._relation} SET {values} written = list_transform(written, {others})"

    def _sort_out(self, made: Plan) -> list[str]:
        """Deletes the rows that are not records. Of tables side by side, each has its own."""
        rows, filled = self._counts()
        parts, notes = self._parts(made, filled), []
        for part in parts:
            own = filled[part.start : part.stop]
            suspects = Suspects(self._db, self._relation, made.readings, part)
            found = suspects.fetch(rows, is_uniform=set(own) <= {0, rows} and not self._has_misfits)
            usual = [count > 0 and 2 * count >= max(own) for count in own]
            readings = made.readings[part.start : part.stop]
            steps = [10.0**-reading.scale for reading in readings if isinstance(reading, Numbers)]
            sorting = Sorting(found, usual, self._staged.layout.header[part.start : part.stop])
            if self._staged.width > 1:
                Totals(sorting, steps).leave_out(set(suspects.subtotals))
            if sorting.left_out or sorting.end is not None:
                self._db.execute(
                    f"{self._emptying(part) if parts[1:] else 'DELETE FROM ' + self._relation} "
                    "WHERE rowid IN (SELECT unnest(?::BIGINT[])) OR rowid >= ?",
                    [sorted(sorting.left_out), sorting.end],
                )
            self.may_have_another |= sorting.may_have_another
            notes += sorting.notes + suspects.notes
        if parts[1:]:
            cells = ", ".join(f"v{at}::VARCHAR" for at in self._columns)
            self._db.execute(f"DELETE FROM {self._relation} WHERE coalesce({cells}) IS NULL")
            starts = ", ".join(quoted(self._names[part.start]) for part in parts[1:])
            notes.append(
                f"Ambiguous: there seem to be {len(parts)} tables side by side, the later from {starts} on. "
                "If so, use the columns of one at a time, and count(column) for its rows."
            )
        return notes

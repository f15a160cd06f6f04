"""Finds a table's totals and subtotals.

A total is known by adding up, by its shape and by its label. Small round numbers add up by chance, so
evidence is counted. No row goes without a note, and none that is called just Total stays without one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from math import isclose

from treadle.tables.labels import Label, label_of
from treadle.tables.markers import have_own_word, marked
from treadle.tables.sorting import Row, Sorting
from treadle.tables.sql import cited
from treadle.tables.sums import DOUBTFUL, SURE, Match, Sums

_TRIES = 12
_FOOT = 5  # rows


def _are_convincing(matches: Collection[Match]) -> bool:
    """For rows that look like records: most must be real sums, with more digits than chance gives."""
    sums = [match.evidence for match in matches if match.rows > 1]
    needed = DOUBTFUL * len(sums) if sums[1:] else SURE + 1
    return len(matches) > 1 and 2 * len(sums) >= len(matches) and sum(sums) >= needed


def _has_digits(cell: object) -> bool:
    return any(map(str.isdigit, str(cell)))


class Totals:
    def __init__(self, table: Sorting, steps: Sequence[float]) -> None:
        self._table, self._sums = table, Sums(table, steps)
        self._rows = [row for row in table.kept() if any(row.amounts)]
        self._totals: set[int] = set()
        self._doubts: list[Row] = []
        self._all_are_named = all(row.label for row in self._rows)  # as by "Population, total"

    def leave_out(self, doubted: set[int]) -> None:
        """`doubted` are rows that need a note if they stay."""
        if not self._rows:
            return
        has_all = len(self._table.rows) == self._table.rows[-1].position + 1
        self._by_label()
        are_named = len(self._totals) > 1
        self._unless_counted(self._by_shape)
        if has_all and not are_named:
            alike = self._by_groups(self._rows[::-1]) or self._by_structure()
            self._totals = alike if alike >= self._totals else self._totals
        heads = self._by_groups(self._rows) if has_all else set()
        if heads and (not self._totals or any(row.label for row in self._rows[:1])):
            self._totals = heads
        else:
            if self._totals:  # again, for one over subtotals that have no name
                self._by_label()
            self._unless_counted(self._over_all)
            self._below_totals()
        stale = [row for row in self._records()[-1:] if self._is_stale(row)]
        self._table.leave_out([row for row in self._rows if row.position in self._totals], "total row(s)")
        self._table.leave_out(stale, "total row(s) that the others do not add up to")
        doubted |= {row.position for row in self._doubts}
        kept = [row for row in self._rows if row.position not in self._table.left_out]
        doubted.update(row.position for row in (marked(self._rows) if has_all else ()))
        if doubts := [row for row in kept if row.position in doubted or self._may_be_total(row)]:
            more = f", as may {len(doubts) - 1:,} more" if doubts[1:] else ""
            self._table.notes.append(
                f"Ambiguous: the row {cited(doubts[-1].cells)} is counted, but may be a total of others"
                f"{more}. If it is, leave out such rows with WHERE."
            )

    def _unless_counted(self, find: Callable[[], None]) -> None:
        """Rows that an earlier total needs in order to add up are records, whatever `find` says."""
        earlier = set(self._totals)
        find()
        if earlier and (new := self._totals - earlier):
            with_them, without = (self._sums.walk(earlier, out, (1, 1)) for out in (set(), new))
            if with_them.keys() - without.keys():
                self._totals = earlier

    def _records(self) -> list[Row]:
        return [row for row in self._rows if row.position not in self._totals]

    def _by_shape(self) -> None:
        """Rows that lack the same cells stand or fall together. The last row is a case of its own."""
        rows = self._rows
        groups: dict[object, list[Row]] = defaultdict(list)
        for row in self._records():
            if self._table.is_odd(row) or row is rows[-1]:
                groups[row.shape].append(row)
        last = rows[-_FOOT:]
        body = max((row.position for row in last if not self._table.is_odd(row)), default=last[0].position)
        for _ in range(_TRIES):
            found = self._sums.walk(
                {row.position for group in groups.values() for row in group}, self._totals
            )
            # One verdict at a time, since each changes the sums below it.
            first = next((row for row in rows if row.position in found), None)
            if first is None:
                break
            group = groups.pop(first.shape)
            for shape, other in list(groups.items()):  # These are plainly records, so save the time.
                if len(other) > 20 and 10 * sum(row.position in found for row in other) < len(other):
                    groups[shape] = [row for row in other if row.position > body]
            matched = [row for row in group if row.position in found]
            # Records often repeat the one before, so most of the proof must come from real sums.
            sums = sum(found[row.position].rows > 1 for row in matched)
            if 5 * len(matched) < 3 * len(group) or 4 * sums < len(group) - 1:
                # At the foot, it may share its shape with records, or with an average.
                if foot := [row for row in group if row.position in found and row.position > body][:1]:
                    groups[first.shape] = foot
                continue
            evidence = sum(found[row.position].evidence for row in matched) + self._looks(group[-1])
            if evidence >= SURE:
                self._totals.update(row.position for row in group)
            elif evidence >= DOUBTFUL or (sums and rows[-1] in matched and not rows[-1].is_dated):
                self._doubts += matched

    def _looks(self, row: Row) -> int:
        """The evidence that is not arithmetic."""
        is_odd = self._table.is_odd(row)
        labels = [(column, value) for column, value in enumerate(row.values) if isinstance(value, str)]
        others = [o for o in self._rows if o is not row and (o.shape != row.shape or not is_odd)]
        # Such as a word below 2026-01 and 2026-02, or below product codes.
        is_word = any(
            all(_has_digits(other.values[column]) for other in others)
            for column, label in labels
            if not _has_digits(label)
        )
        is_named = row.label >= Label.MENTION or bool(row.misfits)
        signs = (
            2 * (is_odd or is_word)
            + is_named
            + (row is self._rows[-1])
            + 2 * (row.position - 1 in self._table.blank)
        )
        return signs - 2 * row.is_dated - 2 * (not is_named and bool(labels or not is_odd))

    def _by_structure(self) -> set[int]:
        """Subtotals that look like any other row must account for the whole table. These may be nested."""
        rows = self._rows
        labelled = {row.position for row in rows if self._is_labelled(row)}
        for fewest in ((1, 1), (2, 1), (2, 2)):
            found = self._sums.walk(labelled, set(), fewest)
            if rows[-1].position in found and _are_convincing(found.values()):
                return set(found)
        return set()

    def _by_groups(self, rows: list[Row]) -> set[int]:
        """Subtotals that each lead their records in `rows`, with perhaps a grand total at either end."""
        for body, grand in ((rows, []), (rows[:-1], rows[-1:]), (rows[1:], rows[:1])):
            heads, matches = self._sums.groups(body)
            sums = [sum(column) for column in zip(*(head.amounts for head in heads), strict=True)]
            if not heads or not all(heads[1:] and self._sums.match(row, sums, len(heads)) for row in grand):
                continue
            has_sums = bool(grand) or any(match.rows > 1 for match in matches)
            stand_out = not any(row.is_dated for row in heads) and all(map(self._is_labelled, heads))
            is_named = len(heads) > 1 and (
                all(row.label >= Label.MENTION for row in heads) or have_own_word(heads, body)
            )
            if _are_convincing(matches) or (stand_out and has_sums and is_named):
                return {row.position for row in heads + grand}
            if stand_out and (has_sums or is_named):
                self._doubts += heads + grand
        return set()

    def _is_labelled(self, row: Row) -> bool:
        return self._table.is_odd(row) or str in map(type, row.values)

    def _by_label(self) -> None:
        """A row that calls itself a total has only to add up: with any average above it, or else without."""
        namesakes: dict[object, list[Row]] = defaultdict(list)
        for row in self._rows:
            if row.label >= Label.MENTION:
                namesakes[next(cell for cell in row.cells if label_of([cell]) is row.label)].append(row)
        named = {row.position for group in namesakes.values() for row in group}
        statistics = {row.position for row in self._rows[-_FOOT:] if row.label is Label.STATISTIC}
        for aside in (set(), statistics) if statistics else (statistics,):
            found = self._sums.walk(named, self._totals | aside, (1, 1))
            for group in namesakes.values():  # Purchases at a Total station add up only now and then.
                matched = [row for row in group if row.position in found]
                is_sum = any(found[row.position].rows > 1 or not row.is_dated for row in matched)
                if is_sum and 5 * sum(row.position not in self._totals for row in group) <= 8 * len(matched):
                    self._totals.update(row.position for row in matched)
                    self._totals.update(position for position in aside if position < matched[-1].position)

    def _over_all(self) -> None:
        """A total that is not below its records, such as World among countries."""
        sums, count = self._sums.without(self._totals)
        for row in self._records()[:-1] if count > 2 else ():
            match = self._sums.match(row, [a - b for a, b in zip(sums, row.amounts, strict=True)], count - 1)
            if not match or not any(isinstance(cell, str) for cell in row.cells):
                continue
            evidence = match.evidence + self._looks(row)
            # Among debits and credits that nearly cancel, any amount may be half of the whole.
            is_placed = row is self._rows[0] or min(min(each.amounts) for each in self._rows) >= 0
            if (is_placed and evidence >= SURE) or (row.label >= Label.MENTION and not row.is_dated):
                self._totals.add(row.position)
                return
            if evidence > DOUBTFUL:
                self._doubts.append(row)

    def _below_totals(self) -> None:
        """Averages and counts, and what follows the last total and is no record."""
        closing = self._totals - {self._rows[0].position}
        foot = [row for row in self._rows[-_FOOT:] if row.position not in self._totals]
        statistics = [row for row in foot if row.label is Label.STATISTIC]
        after = [row for row in foot if closing and row.position > max(closing)]
        if len(after) < _FOOT and all(self._is_no_record(row) for row in after):
            self._totals.update(row.position for row in after)
        elif len(after) == 1 and not after[0].is_dated:  # such as a profit
            self._doubts += after
        sums, count = self._sums.without(self._totals | {row.position for row in statistics})
        for row in statistics if count > 2 else ():
            pairs = zip(row.amounts, sums, strict=True)
            if any(
                own and (own == count or isclose(own, total / count, rel_tol=1e-3)) for own, total in pairs
            ):
                self._totals.add(row.position)
            elif self._table.is_odd(row) or statistics[1:]:
                self._doubts.append(row)

    def _is_no_record(self, row: Row) -> bool:
        return row.label is Label.STATISTIC or (self._table.is_odd(row) and not row.is_dated)

    def _is_stale(self, last: Row) -> bool:
        """A total that was rounded, or typed before the last change."""
        others = self._records()[:-1]
        if last.label is not Label.TOTAL or last.is_dated or any(row.label is Label.TOTAL for row in others):
            return False
        sums, count = self._sums.without(self._totals | {last.position})
        return bool(last.misfits) or any(
            all(abs(row.amounts[at]) < abs(own) for row in others)
            and (count > 1 if self._table.is_odd(last) else count > 2 and isclose(own, total, rel_tol=0.25))
            for at, (own, total) in enumerate(zip(last.amounts, sums, strict=True))
        )

    def _may_be_total(self, row: Row) -> bool:
        """It does not add up. But it is called one, is shaped like one and is large, or is over subtotals."""
        is_odd = self._table.is_odd(row)
        if row.label is Label.TOTAL or (
            row.label is Label.MENTION and not (row.is_dated or self._all_are_named)
        ):
            return True
        if row is not self._rows[-1]:
            return False
        if is_odd and not row.is_dated:
            pairs = zip(row.amounts, row.above, strict=True)
            return row.position > 2 and any(0.6 * above < own < 1.5 * above for own, above in pairs)
        match = self._sums.match(row, [above / 2 for above in row.above], row.position)
        return bool(match and match.rows > 3 and match.evidence >= SURE)

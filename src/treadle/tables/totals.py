"""Finds a table's totals and subtotals.

A total is known by adding up and by its shape, so its label may be in any language. Small round numbers add
up by chance, so evidence is counted, mostly in the digits that agree. A doubtful row stays, and is reported.
"""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from treadle.tables.sorting import Row, Sorting
from treadle.tables.sql import cited

_SURE, _DOUBTFUL = 4, 2  # evidence
_STARTS = 20  # how many earlier groups a total may span, short of all of them
_TRIES = 12


class Match(NamedTuple):
    evidence: int
    rows: int  # that add up to it


def _are_convincing(matches: Collection[Match]) -> bool:
    """For rows that look like records: most must be real sums, with more digits than chance gives."""
    sums = [match.evidence for match in matches if match.rows > 1]
    return len(sums) > 1 and 2 * len(sums) >= len(matches) and sum(sums) >= _DOUBTFUL * len(sums)


def _has_digits(cell: object) -> bool:
    return any(map(str.isdigit, str(cell)))


class Totals:
    def __init__(self, table: Sorting, steps: Sequence[float]) -> None:
        """`steps` say how precise each column of numbers is."""
        self._table, self._steps = table, steps

    def leave_out(self) -> None:
        rows = [row for row in self._table.kept() if any(row.amounts)]
        if not rows:
            return
        totals, doubts = self._by_shape(rows)
        has_all = len(self._table.rows) == self._table.rows[-1].position + 1
        alike = self._by_structure(rows) if has_all else set()
        if alike >= totals:
            totals = alike
        totals = totals or (self._over_groups(rows) if has_all else set())
        if not totals and (top := [row for row in rows[:3] if self._sums_the_rest(row, rows)]):
            totals = {top[0].position}
            doubts += rows[: rows.index(top[0])]
        if totals:  # What follows the last total and is no record, such as an average, goes with it.
            after = [row for row in rows if row.position > max(totals)]
            totals |= (
                {row.position for row in after}
                if len(after) < 5 and all(map(self._table.is_odd, after))
                else set()
            )
        self._table.leave_out([row for row in rows if row.position in totals], "total row(s)")
        last = rows[-1]
        if last.position not in totals and self._may_be_total(last):
            doubts.append(last)
        if doubts := [row for row in doubts if row.position not in totals]:
            self._table.notes.append(
                f"Ambiguous: the row {cited(doubts[-1].cells)} is counted, but may be a total of others. "
                "If it is, leave out such rows with WHERE."
            )

    def _by_shape(self, rows: list[Row]) -> tuple[set[int], list[Row]]:
        """Rows that lack the same cells stand or fall together. The last row is a case of its own."""
        groups: dict[object, list[Row]] = defaultdict(list)
        for row in rows:
            if self._table.is_odd(row) or row is rows[-1]:
                groups[row.shape].append(row)
        totals: set[int] = set()
        doubts: list[Row] = []
        body = max(
            (row.position for row in rows[-5:] if not self._table.is_odd(row)), default=rows[-5:][0].position
        )
        for _ in range(_TRIES):
            found = self._walk({row.position for group in groups.values() for row in group}, totals)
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
            evidence = sum(found[row.position].evidence for row in matched) + self._looks(group[-1], rows)
            if evidence >= _SURE:
                totals.update(row.position for row in group)
            elif evidence >= _DOUBTFUL:
                doubts += matched
        return totals, doubts

    def _looks(self, row: Row, rows: list[Row]) -> int:
        """The evidence that is not arithmetic."""
        labels = [(column, value) for column, value in enumerate(row.values) if isinstance(value, str)]
        others = [other for other in rows if other.shape != row.shape or not self._table.is_odd(row)]
        is_new = any(
            all(o.values[column] != label for o in others if o is not row) for column, label in labels
        )
        # Such as a word below 2026-01 and 2026-02, or below product codes.
        is_word = any(
            all(_has_digits(other.values[column]) for other in others if other is not row)
            for column, label in labels
            if not _has_digits(label)
        )
        is_dated = any(isinstance(value, datetime.date) for value in row.values)
        is_odd = self._table.is_odd(row)
        signs = (
            2 * (is_odd or is_word)
            + bool(row.misfits)
            + (row is rows[-1])
            + 2 * (row.position - 1 in self._table.blank)
        )
        return signs - 2 * is_dated - 2 * (not is_new and not row.misfits and bool(labels or not is_odd))

    def _by_structure(self, rows: list[Row]) -> set[int]:
        """Subtotals that look like any other row must account for the whole table."""
        labelled = {row.position for row in rows if self._table.is_odd(row) or str in map(type, row.values)}
        for fewest in ((1, 1), (2, 1), (2, 2)):
            found = self._walk(labelled, set(), fewest)
            if rows[-1].position in found and _are_convincing(found.values()):
                return set(found)
        return set()

    def _over_groups(self, rows: list[Row]) -> set[int]:
        """Subtotals that stand above their records, as in a pivot table. They too must account for all."""
        heads, matches, at = [], [], 0
        while at < len(rows) - 1:
            head, sums = rows[at], [0.0] * len(self._steps)
            for count, row in enumerate(rows[at + 1 :], 1):
                sums = [a + b for a, b in zip(sums, row.amounts, strict=True)]
                if match := self._match(head, sums, count):
                    break
            else:
                return set()
            heads.append(head)
            matches.append(match)
            at += count + 1
        grand = [sum(column) for column in zip(*(head.amounts for head in heads), strict=True)]
        if not _are_convincing(matches):
            return set()
        if rows[at:] and not self._match(rows[at], grand, len(heads)):
            return set()
        return {row.position for row in [*heads, *rows[at:]]}

    def _sums_the_rest(self, row: Row, rows: list[Row]) -> bool:
        if str not in map(type, row.values) and not row.misfits:
            return False
        last = rows[-1]
        ends = zip(last.above, last.amounts, row.above, row.amounts, strict=True)
        match = self._match(row, [a + b - c - d for a, b, c, d in ends], last.position - row.position)
        return bool(match and match.rows > 1 and match.evidence + self._looks(row, rows) > _SURE)

    def _may_be_total(self, last: Row) -> bool:
        """It does not add up, but it is shaped like a total and is large, or it is one over subtotals."""
        if self._table.is_odd(last) and not any(isinstance(value, datetime.date) for value in last.values):
            pairs = zip(last.amounts, last.above, strict=True)
            return bool(last.position > 2 and any(0.6 * above < own < 1.5 * above for own, above in pairs))
        match = self._match(last, [above / 2 for above in last.above], last.position)
        return bool(match and match.rows > 3 and match.evidence >= _SURE)

    def _walk(
        self, suspects: Collection[int], known: Collection[int], fewest: tuple[int, int] = (2, 1)
    ) -> dict[int, Match]:
        """The suspects that are the sum of the records since the top, or since a break in the table.

        `fewest` is how many records make a sum: at first, and once there is a sign that the table has any.
        """
        found: dict[int, Match] = {}
        removed, gone = [0.0] * len(self._steps), 0
        starts = [(0, removed)]
        last_odd = starts[0]
        for row in self._table.rows:
            is_out = row.position in self._table.left_out or row.position in known
            if not (is_out or row.position in suspects or row.position in self._table.lone):
                continue
            count, sums = row.position - gone, [a - b for a, b in zip(row.above, removed, strict=True)]
            if not is_out:
                spans = [starts[0], last_odd, *starts[-_STARTS:]]
                matches = [
                    self._match(row, [a - b for a, b in zip(sums, before, strict=True)], count - earlier)
                    for earlier, before in spans
                    if count - earlier >= fewest[bool(found) or self._table.is_odd(row)]
                ]
                if best := max(filter(None, matches), default=None):
                    found[row.position], is_out = best, True
            if is_out:
                removed, gone = [a + b for a, b in zip(removed, row.amounts, strict=True)], gone + 1
                starts.append((count, sums))
            elif self._table.is_odd(row):  # It may be a subtotal that is out of date.
                last_odd = (count + 1, [a + b for a, b in zip(sums, row.amounts, strict=True)])
        return found

    def _match(self, row: Row, sums: Sequence[float], count: int) -> Match | None:
        digits, misses = set(), 0
        for own, total, step in zip(row.amounts, sums, self._steps, strict=True):
            # Rounded figures need not add up to their rounded total.
            may_round = count > 5 or (count > 1 and self._table.is_odd(row))
            rounding = min((step if total % 1 else 1) * count**0.5, abs(own) / 1000) if may_round else 0
            if own and abs(own - total) <= rounding + abs(own) * 1e-10:
                digits.add("" if abs(own) < 10 and own % 1 == 0 else f"{abs(own):.11e}"[:13].rstrip("0."))
            elif own:
                misses += 1
        if not digits or (count == 1 and misses):
            return None
        agreeing = sum(len(each.replace(".", "")) for each in digits)
        evidence = agreeing + 2 * (count > 2) + (count > 5) if count > 1 else min(agreeing, 1)
        evidence -= min(misses, 3)  # A total has averages and rates too.
        is_telling = len(digits - {""}) >= misses or agreeing - min(misses, 3) >= _DOUBTFUL
        return Match(evidence, count) if is_telling else None

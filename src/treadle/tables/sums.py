"""Which rows are the sums of others, and how unlikely that is to be chance."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from treadle.tables.sorting import Row, Sorting

SURE, DOUBTFUL = 4, 2  # evidence, which is mostly the digits that agree
_STARTS = 20  # how many earlier groups a total may span, short of all of them


class Match(NamedTuple):
    evidence: int
    rows: int  # that add up to it


class Sums:
    def __init__(self, table: Sorting, steps: Sequence[float]) -> None:
        """`steps` say how precise each column of numbers is."""
        self._table, self._steps = table, steps

    def without(self, positions: Collection[int]) -> tuple[list[float], int]:
        """The sums and the number of all the other records."""
        last = self._table.rows[-1]
        out = [r for r in self._table.rows if r.position in positions or r.position in self._table.left_out]
        taken = [sum(row.amounts[at] for row in out) for at in range(len(self._steps))]
        sums = [a + b - c for a, b, c in zip(last.above, last.amounts, taken, strict=True)]
        return sums, last.position + 1 - len(out)

    def walk(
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
                    self.match(row, [a - b for a, b in zip(sums, before, strict=True)], count - earlier)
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

    def groups(self, rows: Sequence[Row]) -> tuple[list[Row], list[Match]]:
        """Rows that are each the sum of those up to the next. There are none unless they account for all."""
        heads, matches, rest = [], [], iter(rows)
        for head in rest:
            sums = [0.0] * len(self._steps)
            for count, row in enumerate(rest, 1):
                sums = [a + b for a, b in zip(sums, row.amounts, strict=True)]
                if match := self.match(head, sums, count):
                    break
            else:
                return [], []
            heads.append(head)
            matches.append(match)
        return heads, matches

    def match(self, row: Row, sums: Sequence[float], count: int) -> Match | None:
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
        evidence = (
            agreeing + 2 * (count > 2) + (count > 5) + 2 * (count > 20) if count > 1 else min(agreeing, 1)
        )
        evidence -= min(misses, 3)  # A total has averages and rates too.
        is_telling = len(digits - {""}) >= misses or agreeing - min(misses, 3) >= DOUBTFUL
        return Match(evidence, count) if is_telling else None

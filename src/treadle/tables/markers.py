"""Words by which a table marks its totals, in any language: the rows that have one are sums of others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, islice

from treadle.tables.sorting import Row

_BY_CHANCE = 0.05
_MEASURES = 8  # that are tried


def have_own_word(some: Sequence[Row], rows: Sequence[Row]) -> bool:
    """One that no other row has."""
    shared = set.intersection(*(row.words for row in some))
    return any(sum(word in row.words for row in rows) == len(some) for word in shared)


def marked(rows: Sequence[Row]) -> list[Row]:
    """The rows with a word whose rows are the sums of their neighbours far more often than others are."""
    uses = Counter(word for row in rows for word in row.words)
    repeated, markers = sum(count > 1 for count in uses.values()), set()
    for amounts in islice(zip(*(row.amounts for row in rows), strict=True), _MEASURES if repeated else 0):
        for step in (1, -1):
            sums = [
                row for row, is_sum in zip(rows[::step], _are_sums(amounts[::step]), strict=True) if is_sum
            ]
            for word, count in Counter(word for row in sums for word in row.words).items():
                usual = (len(sums) - count + 1) / (len(rows) - uses[word] + 2)
                chance = min(1, usual * uses[word] ** 2 / count**2) ** count  # a bound
                if count > 1 and 2 * count > uses[word] and repeated * chance < _BY_CHANCE:
                    markers.add(word)
    return [row for row in rows if row.words & markers]


def _are_sums(amounts: Sequence[float]) -> list[bool]:
    """For each, whether it is the sum of the two or more just before it."""
    before = [round(total, 6) for total in accumulate(amounts, initial=0.0)]
    places = {total: at for at, total in enumerate(before)}
    return [places.get(round(before[at] - own, 6), at) < at - 1 for at, own in enumerate(amounts)]

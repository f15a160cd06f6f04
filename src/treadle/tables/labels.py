"""What a row calls itself. A label is a witness, never the judge: Total is also the name of a company."""

import re
from collections.abc import Iterable
from enum import IntEnum

_SPACED = (
    "total(?:s|e|es|i|t)?|totaal|totaux|sum|summ?a|somm?a|somme|[a-z]*summe|(?:ins)?gesamt[a-z]*|ergebnis|"
    "razem|ogółem|celkem|spolu|ukupno|összesen|yhteensä|i alt|toplam|jumlah|tổng(?: cộng)?|"
    "итого?|всего|разом|всього|σύνολο|المجموع|الإجمالي|कुल"
)
_UNSPACED = "[合総總总小][計计]|[합소총]계|รวม"
TOTAL = f"(?i){_SPACED}|{_UNSPACED}"  # for DuckDB, to find the cells that are worth a look

_WORD = f"(?:sub|sous)?-?(?:{_SPACED})"
_MENTION = re.compile(rf"(?i)(?<!\w){_WORD}(?!\w)|{_UNSPACED}")
_ALONE = re.compile(rf"(?i)\W*(?:(?:grand?|sub) )?(?:{_WORD}|{_UNSPACED})(?: g[eé]n[eé]ral| geral)?\W*")
_STATISTIC = re.compile(
    r"(?i)\W*(?:average|avg|mean|median|(?:min|max)(?:imum)?|(?:row |record )?count|rows|records|"
    r"durchschnitt|mittelwert|anzahl|moyenne|promedio|m[eé]dia|平均)\W*"
)


class Label(IntEnum):
    NONE = 0
    STATISTIC = 1  # Average
    MENTION = 2  # Total North, or Total Wine
    TOTAL = 3  # Grand total


def label_of(cells: Iterable[object]) -> Label:
    return max((_label(cell) for cell in cells if isinstance(cell, str)), default=Label.NONE)


def _label(cell: str) -> Label:
    if len(cell) > 60:  # a description
        return Label.NONE
    if _MENTION.search(cell):
        return Label.TOTAL if _ALONE.fullmatch(cell) else Label.MENTION
    return Label.STATISTIC if _STATISTIC.fullmatch(cell) else Label.NONE

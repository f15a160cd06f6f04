"""Reads JSON Lines as people save it: with comments, commas or a fence, indented, or as one array."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from treadle import UsageError

_FILLER = re.compile(r"[\s,\ufeff]*+(//|#|```|$)")
_DECODER = json.JSONDecoder()


class Record(NamedTuple):
    number: int  # of the line that it starts on or, if `in_array`, of the item
    value: Any = None
    text: str = ""  # as written, on one line; "" for an item of an array
    problem: str | None = None  # why `text` is not JSON
    in_array: bool = False


def is_filler(line: str) -> bool:
    return _FILLER.match(line) is not None


def read_records(lines: Iterable[str], name: str) -> Iterator[Record]:
    """A bad line is a record with a `problem`, and the rest are still read. A bad array is a `UsageError`."""
    records = _values(iter(lines))
    start = list(islice(records, 2))
    if start and start[0].text.startswith("["):
        array = start[0]
        if array.problem and not (start[1:] and array.text.endswith("]")):
            raise UsageError(f"{name} is not valid JSON: {array.problem}.")
        if not start[1:]:
            return (Record(number, item, in_array=True) for number, item in enumerate(array.value, 1))
    return chain(start, records)


def _values(lines: Iterator[str]) -> Iterator[Record]:
    ahead: list[str] = []  # from the line in hand to the last one read
    number = 1
    while ahead or _read_more(lines, ahead):
        used = 1
        if not is_filler(ahead[0]):
            record, used = _first_value(lines, ahead, number)
            yield record
        del ahead[:used]
        number += used


def _first_value(lines: Iterator[str], ahead: list[str], number: int) -> tuple[Record, int]:
    """The value that starts on the first line of `ahead`, and how many lines it takes."""
    count = 1
    while True:
        text = "".join(ahead[:count])
        start = len(text) - len(text.lstrip(" \t,\ufeff"))
        try:
            value, end = _DECODER.raw_decode(text, start)
            if not is_filler(text[end:].partition("\n")[0]):
                raise json.JSONDecodeError("Extra data", text, end)
            written = re.sub(r"\n\s*", " ", text[start:end])
            return Record(number, value, written), text.count("\n", 0, end) + 1
        except json.JSONDecodeError as error:
            unfinished = error.pos == len(text)
            if unfinished and (count < len(ahead) or _read_more(lines, ahead)):
                count = min(2 * count, len(ahead))
                continue
            problem = f"{error.msg}, at column {error.colno} of line {number + error.lineno - 1}"
        except (RecursionError, ValueError):
            problem = "it is too deeply nested, or a number is too long"
        return Record(number, text=ahead[0].strip().removesuffix(","), problem=problem), 1


def _read_more(lines: Iterator[str], ahead: list[str]) -> bool:
    """Doubles what is read, so that a long value is parsed only a few times."""
    more = list(islice(lines, len(ahead) or 1))
    ahead += more
    return bool(more)

"""Finds a table's header: the first line that has the template's fields, below any titles.

Where a line could be either the header or a row, the file is refused, since a guess would skip rows.
"""

from __future__ import annotations

import re
from itertools import takewhile
from typing import NamedTuple

from treadle import UsageError
from treadle.batch.template import Template
from treadle.tables.grid import SEPARATORS, reach, split_loosely

_NO_ROW = re.compile("```|sep=|# ")  # a fence, Excel's hint, or a comment


class Candidate(NamedTuple):
    number: int  # of its last line, since a quoted cell may have several
    separator: str
    cells: list[str]

    @property
    def reach(self) -> int:
        return reach(self.cells)


def find_header(start: list[str], template: Template, file: str) -> Candidate:
    tables = {separator: _split(start, separator) for separator in SEPARATORS}
    fitting = [line for table in tables.values() for line in table if template.fits(line.cells)]
    if not fitting:
        raise _no_header(start, template, file)
    fitting.sort(key=lambda line: (line.number, -line.reach, -len(line.cells)))
    header = fitting[0]
    wider = next((line for line in fitting if line.reach > 1), None)
    if header.reach == 1 and wider:
        # One word is a title only if it stands apart. Otherwise it may head a lone column.
        between = [line for line in tables[wider.separator] if header.number < line.number < wider.number]
        if not between or between[-1].reach:
            raise UsageError(
                f"In {file}, either line {header.number} or line {wider.number} could be the header. "
                "Delete what is above the header or, if there is one column, put that row in quotes."
            )
        header = wider
    above = [line for line in tables[header.separator] if line.number < header.number]
    adjoining = takewhile(lambda line: line.reach, reversed(above))
    if any(line.reach >= header.reach and not _NO_ROW.match(line.cells[0]) for line in adjoining):
        doubt = f" Line {header.number} looks like a row: if it is the header, put an empty line above it."
        raise _no_header(start, template, file, doubt)
    return header


def _split(lines: list[str], separator: str) -> list[Candidate]:
    return [Candidate(number, separator, cells) for number, cells in split_loosely(lines, separator)]


def _no_header(start: list[str], template: Template, file: str, doubt: str = "") -> UsageError:
    return UsageError(
        f"{file} has no header with {' and '.join(map(repr, template.required or template.places))}; "
        f"it starts {''.join(start).strip().splitlines()[0]!r:.100}. Rename the column, or name yours in a "
        f'template, as in "Sum up {{body}}".{doubt}'
    )

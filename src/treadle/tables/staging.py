"""Gets the cells of a CSV file or a sheet, as text, to where DuckDB can read them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import duckdb

from treadle.core.errors import UsageError
from treadle.documents.charsets import GUESSED, decode, title
from treadle.tables import dates, grid, numbers
from treadle.tables.layout import Layout, Row, find_layout
from treadle.tables.source import Source
from treadle.tables.sql import cited, text
from treadle.tables.watch import Watch
from treadle.tables.workbook import Sheet, Stored

SAMPLE = 300  # rows
MAX_COLUMNS = 2_000
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0xFFE5: ord("¥")}


class Staged(NamedTuple):
    relation: str  # SQL for the cells, as c0, c1 and so on
    width: int
    layout: Layout
    sample: list[Row]
    separator: str
    notes: list[str]


class _Start(NamedTuple):
    sample: list[Row]
    rest: Iterator[Row]
    separator: str
    notes: list[str]


def in_place(db: duckdb.DuckDBPyConnection, source: Source) -> Staged | None:
    """A large file that starts like a plain one, for DuckDB to read by itself. The rest may fail it."""
    if source.encoding or not isinstance(source.content, str) or re.search(r"[*?\[]", source.content):
        return None
    with _start(source) as (sample, _, separator, notes):
        layout = find_layout(sample)
    width, body = len(layout.names), sample[layout.start :]
    if notes or not layout.header or separator == grid.NO_SEPARATOR or any(len(row) != width for row in body):
        return None
    if layout.start > 1:  # DuckDB may count the rows of a title in another way.
        first = db.execute(f"FROM {_reading(source.content, width, separator, layout.start - 1)} LIMIT 1")
        if [[cell or "" for cell in row] for row in first.fetchall()] != [layout.header]:
            return None
    relation = _reading(source.content, width, separator, layout.start - 1, header=True)
    return Staged(relation, width, layout, body, separator, layout.notes)


def rewritten(source: Source, folder: Path, watch: Watch) -> Staged:
    """Any table, written again as plain CSV."""
    with _start(source) as (sample, rest, separator, notes):
        layout = find_layout(sample)
        body = sample[layout.start :]
        # A spreadsheet pads every row, the header too. A longer row has a separator in one of its cells.
        width = len(layout.names) if layout.header else max(map(len, body))
        if width > MAX_COLUMNS:
            raise UsageError(f"{source.label} has over {MAX_COLUMNS:,} columns.")
        path = folder / "cells.csv"
        count, too_long, example = 0, 0, ""
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
            for count, row in enumerate(chain(body, rest), 1):
                if count % 10_000 == 0:
                    watch.check()
                if len(row) != width:
                    if any(row[width:]):
                        too_long += 1
                        example = example or cited([separator.join(row)])
                        continue
                    row = row[:width] + [""] * (width - len(row))
                writer.writerow(row)
    if too_long:
        problem = f"{too_long:,} row(s) with more cells than the header, such as {example}"
        if too_long > max(3, count / 5):
            raise UsageError(
                f"{source.label} has {problem}. A cell that holds a separator must be in quotes."
            )
        notes.append(f"Left out {problem}, so sums may be too low.")
    body = [row + [""] * (width - len(row)) for row in body if not any(row[width:])]
    relation = _reading(str(path), width, ",")
    return Staged(relation, width, layout, body, separator, [*notes, *layout.notes])


def _reading(path: str, width: int, separator: str, skip: int = 0, header: bool = False) -> str:
    columns = ", ".join(f"c{column}: 'VARCHAR'" for column in range(width))
    return (
        f"read_csv({text(path)}, auto_detect=false, header={header}, delim={text(separator)}, quote='\"', "
        f"escape='\"', skip={skip}, columns={{{columns}}}, compression='none', hive_partitioning=false)"
    )


@contextmanager
def _start(source: Source) -> Iterator[_Start]:
    notes: list[str] = []
    with source.open() as file:
        if source.format() == "workbook":
            sheet, separator = Sheet(source, past_cover=True), ""
            rows: Iterator[Row] = ([_cell(cell) for cell in row] for row in sheet.rows())
            notes += sheet.notes
        else:
            lines = _lines(file, source, notes)
            first = list(islice(lines, SAMPLE))
            separator = grid.separator_of(first)
            if separator == "," and _is_one_column_of_numbers(first):
                separator = grid.NO_SEPARATOR
            records = grid.records(chain(first, lines), separator, source.name, spaced=True)
            rows = (
                [cell.strip() if cell.isascii() else _cell(cell) for cell in cells] for _, cells in records
            )
        sample = list(islice(rows, SAMPLE))
        while sample and not any(map(any, sample)):
            sample = list(islice(rows, SAMPLE))
        if not sample:
            raise UsageError(f"{source.label} is empty.")
        yield _Start(sample, rows, separator, notes)


def _is_one_column_of_numbers(lines: list[str]) -> bool:
    """Such as 1,50 under a lone heading."""
    heading, *rest = filter(None, map(str.strip, lines))
    return "," not in heading and 2 * sum(numbers.parse(line) is not None for line in rest) > len(rest)


def _cell(cell: str) -> str:
    if isinstance(cell, Stored):  # As text, 1.234 could be thousands. 1.2340 cannot.
        return cell + "0" * (cell[-4:-3] == ".")
    narrow = cell.translate(_FULL_WIDTH).strip()
    return narrow if numbers.parse(narrow) or dates.parse(narrow) else cell.strip()


def _lines(file: BinaryIO, source: Source, notes: list[str]) -> Iterator[str]:
    if source.encoding:
        yield from grid.lines_of(file, source.name, source.encoding)
        return
    other = f"read_csv({text(source.name)}, encoding='gbk')"
    guessed = f"It was read as {title(GUESSED)}. If the text looks wrong, name another, as in {other}."
    for block in grid.blocks(file):
        if block.isascii() and b"\0" not in block:
            yield from io.StringIO(block.decode().rstrip("\x1a"), newline=None)
            continue
        decoded = decode(block, source.name)
        if decoded.encoding == GUESSED and guessed not in notes:
            notes.append(guessed)
        yield from io.StringIO(str(decoded).rstrip("\x1a"), newline=None)

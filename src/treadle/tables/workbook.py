"""One sheet of a workbook as rows of text."""

from __future__ import annotations

import datetime
import re
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import fromstring

from treadle.core.errors import UsageError
from treadle.documents import damaged, protected, require
from treadle.tables import wording
from treadle.tables.grid import MAX_ROW, reach
from treadle.tables.source import Source

MAX_CELLS = 50_000_000
_COVER_ROWS = 10
_UNSAVED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


class Stored(str):
    """A number that the workbook holds as one, so its point is surely a decimal point."""


class Sheet:
    """The sheet that `source` names, or else the first visible one that has anything in it.

    With `past_cover`, a few lone lines of text are passed over for a later sheet that has more.
    """

    def __init__(self, source: Source, past_cover: bool = False) -> None:
        require("python_calamine", source.name)
        from python_calamine import CalamineError, CalamineWorkbook, PasswordError

        self.notes: list[str] = []
        self.name = ""
        self.names: list[str] = []  # of all the sheets
        self._source = source
        self._has_merges = not source.name.lower().endswith(".ods")
        try:
            with source.open() as file:
                self._choose(CalamineWorkbook.from_filelike(file), past_cover)
        except PasswordError:
            raise protected(source.name) from None
        except (CalamineError, zipfile.BadZipFile, SyntaxError, KeyError) as error:
            raise damaged(source.name) from error

    def rows(self) -> Iterator[list[str]]:
        """Text that is merged downwards is given in each of its rows. A number is not: it counts once."""
        merged: dict[int, list[tuple[int, int]]] = {}
        for (top, left), (bottom, _) in self._sheet.merged_cell_ranges if self._has_merges else ():
            merged.setdefault(top, []).append((left, bottom))
        carried: dict[int, tuple[str, int]] = {}
        for number, values in enumerate(self._sheet.to_python(skip_empty_area=False, preserve_errors=True)):
            cells = [_text(value) for value in values]
            for column, bottom in merged.get(number, ()):
                if column < len(cells) and not isinstance(cells[column], Stored):
                    carried[column] = cells[column], bottom
            for column, (text, bottom) in carried.items():
                if number <= bottom:
                    cells[column] = text
            yield cells

    def _choose(self, book: Any, past_cover: bool) -> None:
        from python_calamine import SheetTypeEnum, SheetVisibleEnum

        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [s.name for s in sorted(sheets, key=lambda s: s.visible != SheetVisibleEnum.Visible)]
        self.names = names
        file, wanted = self._source.name, self._source.sheet
        fitting = [name for name in names if not wanted or name.strip().lower() == wanted.strip().lower()]
        if not fitting:
            raise UsageError(f"{file} has no sheet {wanted!r}. Its sheets: {', '.join(names)}.")
        covers = []
        for name in fitting:
            self._open(book, name)
            if self._sheet.height and past_cover and self._is_cover():
                covers.append(name)
            elif self._sheet.height:
                break
        else:
            self._open(book, (covers or fitting)[0])
        if not wanted and (others := [f"'{file}#{other}'" for other in names if other != self.name]):
            self.notes.append(f"This is only the sheet {self.name}. The others: {', '.join(others)}.")

    def _open(self, book: Any, name: str) -> None:
        self.notes.clear()
        self._inspect(name)
        self.name, self._sheet = name, book.get_sheet_by_name(name, load_merged_cells=self._has_merges)

    def _is_cover(self) -> bool:
        if self._sheet.width > 1 or self._sheet.height > _COVER_ROWS:
            return False
        return all(isinstance(value, str) for row in self._sheet.to_python() for value in row)

    def _inspect(self, name: str) -> None:
        """Calamine gives a formula with no saved value as empty, and takes memory for every empty cell."""
        xml = self._xml(name)
        letters = max(map(len, columns := set(re.findall(rb'<c r="([A-Z]+)', xml))), default=0)
        widest = max((column for column in columns if len(column) == letters), default=b"")
        width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(widest)))
        height = max(map(int, re.findall(rb'<c r="[A-Z]+(\d+)"[^>/]*>', xml)), default=0)
        if width * height > MAX_CELLS:
            raise UsageError(f"The sheet {name} of {self._source.name} spans over {MAX_CELLS:,} cells.")
        if b"<f" in xml and (cells := _UNSAVED.findall(xml)):
            self.notes.append(
                f"{len(cells):,} formula(s), first in {cells[0].decode()}, have no saved value and count as "
                "empty, so sums may be too low. Open the file in a spreadsheet program and save it."
            )

    def _xml(self, name: str) -> bytes:
        with self._source.open() as file:
            if not zipfile.is_zipfile(file) or "xl/workbook.xml" not in zipfile.ZipFile(file).namelist():
                return b""
            archive = zipfile.ZipFile(file)
            sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            ids = [v for s in sheets if s.get("name") == name for k, v in s.items() if k.endswith("}id")]
            for link in fromstring(archive.read("xl/_rels/workbook.xml.rels")):
                if link.get("Id") in ids:
                    return archive.read("xl/" + link.attrib["Target"].lstrip("/").removeprefix("xl/"))
        return b""


def workbook_text(data: bytes, name: str) -> str:
    """Every sheet, with a line for each row."""
    lines = []
    for title in Sheet(Source(name, data)).names:
        sheet = Sheet(Source(name, data, title))
        rows = (wording.line(row[: reach(row)], MAX_ROW) for row in sheet.rows() if any(row))
        lines += [f"[Sheet {title}]", *map(wording.note, sheet.notes), *rows]
    return "\n".join(lines) + "\n"


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):  # A spreadsheet shows 15 digits; the rest is the noise of binary.
        text = str(int(value)) if value % 1 == 0 and abs(value) < 2**53 else f"{value:.15g}"
        return Stored(f"{Decimal(text):f}" if "e" in text else text)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return str(value.value)  # an error, such as #DIV/0!

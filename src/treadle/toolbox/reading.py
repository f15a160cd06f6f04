"""Reading a file, a page at a time."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO, NamedTuple

from treadle import Image, Retry, Transcript, UsageError, in_script, tables, tool
from treadle.documents import damaged, kind_of
from treadle.secrets import LONGEST
from treadle.toolbox.masks import masked_part
from treadle.toolbox.readable import readable
from treadle.toolbox.text_file import Stretch, can_disguise_secrets
from treadle.toolbox.workspace import MAX_FILE_BYTES, explained, locate, looks_secret, opened

PAGE_CHARACTERS = 20_000
SCRIPT_CHARACTERS = 30_000_000
_ABOUT_TABLES = "For totals or certain rows, use query_data. For the text, give start_line and end_line."


class _Excerpt(NamedTuple):
    text: str  # a page, and more on either side
    start: int  # of the page
    lines: int | None  # in the file, unless it is too large to count them


def may_show_secret(path: str, encoding: str) -> bool:
    try:
        exists = locate(path).is_file()
    except (Retry, OSError):
        return False  # Reading will fail in the same way, so there is nothing to ask about.
    return exists and (looks_secret(path) or can_disguise_secrets(encoding))


@tool(read_only=True, approval=may_show_secret)
def read_file(
    path: str,
    start_line: int = 1,
    start_column: int = 1,
    encoding: str = "",
    end_line: int = 0,
    transcript: Transcript | None = None,
) -> str | Image:
    """Read a file, or its lines start_line to end_line."""
    line, column = max(start_line, 1), max(start_column, 1)
    if 0 < end_line < line:
        raise Retry(f"end_line is the number of the last line to read, so it cannot be below {line}.")
    with _open(path, transcript) as binary:
        kind = kind_of(binary, path)
        if kind == "picture":
            return _picture(binary.read(Image.MAX_BYTES + 1), path)
        if kind == "parquet":
            if in_script():
                raise Retry(f"{path} is not text. Use query_data.")
            return tables.describe(tables.Source.of(binary, path))
        file = readable(binary, path, encoding)
        if in_script():
            text = _all_of(file.stretches(), path, line, column, end_line)
            if "\ufffd" in text and not encoding and (caveat := file.caveat(text)):
                raise Retry(caveat)
            return text
        text, start, lines = _excerpt(file.stretches(), path, line, column, PAGE_CHARACTERS)
        overview = ""
        is_table = kind == "workbook" or path.lower().endswith((".csv", ".tsv"))
        if (
            is_table
            and len(text) > PAGE_CHARACTERS
            and not (start or end_line or encoding or looks_secret(path))
        ):
            try:
                binary.seek(0)
                return f"{tables.describe(tables.Source.of(binary, path))}\n[{_ABOUT_TABLES}]"
            except UsageError as error:
                overview = str(error).replace(f"Reading {path}", "Querying a table")
    if lines == 0:
        return f"{path} is empty."
    end = _end_of_page(text, start)
    if end_line > 0:
        end = start + _length_of_lines(text[start:end], end_line - line + 1)
    page = masked_part(text, start, end, looks_secret(path)).removesuffix("\n")
    last = line + page.count("\n")
    extent = f"Lines {line}-{last}" + (f" of {lines}." if lines else ".")
    if end == len(text):
        position = extent if start else ""
    elif text[end - 1] == "\n":
        position = extent if last == end_line else f"{extent} For more, use start_line={last + 1}."
    else:
        column += end - start
        position = f"Line {line} goes on. For more, use start_line={line}, start_column={column}."
    return "\n".join([page, *(f"[{note}]" for note in (overview, file.caveat(page), position) if note)])


def _all_of(stretches: Iterator[Stretch], path: str, line: int, column: int, end_line: int) -> str:
    text, start, _ = _excerpt(stretches, path, line, column, SCRIPT_CHARACTERS)
    end = start + _length_of_lines(text[start:], end_line - line + 1) if end_line > 0 else len(text)
    if end - start > SCRIPT_CHARACTERS:
        raise Retry(f"That is over {SCRIPT_CHARACTERS:,} characters. Give start_line and end_line.")
    return masked_part(text, start, end, looks_secret(path))


def _length_of_lines(text: str, count: int) -> int:
    return sum(len(line[0]) for line in islice(re.finditer(r".*\n?", text), min(count, len(text))))


@contextmanager
def _open(path: str, transcript: Transcript | None) -> Iterator[BinaryIO]:
    """A file in the folder comes before an attached one, as that is what an edit would change."""
    attached = [file for file in (transcript.attachments if transcript else ()) if file.name == path]
    if attached and not os.path.lexists(path):
        with explained(path):
            yield io.BytesIO(attached[-1].data)
    else:
        with opened(locate(path), path) as file:
            yield file


def _picture(data: bytes, path: str) -> Image:
    picture = Image(data)
    if {"image/png": b"IEND", "image/jpeg": b"\xff\xd9"}.get(picture.media_type, b"") not in data:
        raise damaged(path)
    return picture


def _end_of_page(text: str, start: int) -> int:
    """After the last whole line that fits or, if none does, within the first."""
    limit = start + PAGE_CHARACTERS
    if len(text) <= limit:
        return len(text)
    return text.rfind("\n", start, limit + 1) + 1 or limit


def _excerpt(stretches: Iterator[Stretch], path: str, line: int, column: int, size: int) -> _Excerpt:
    text, start, lines, passed = "", None, 0, 0
    for stretch in stretches:
        lines = stretch.line + stretch.text.count("\n", 0, -1)
        passed += len(stretch.text)
        if start is None:
            offset = _offset(stretch, line, column, path) if line <= lines else None
            if offset is not None:
                text, start = stretch.before + stretch.text, len(stretch.before) + offset
        elif len(text) <= start + size + LONGEST:
            text += stretch.text
        elif passed > MAX_FILE_BYTES:
            return _Excerpt(text, start, None)
    if start is None and lines:
        raise Retry(f"{path} ends at line {lines}." if line > lines else _too_short(path, line, column))
    return _Excerpt(text, start or 0, lines)


def _offset(stretch: Stretch, line: int, column: int, path: str) -> int | None:
    """Where in the stretch a column of one of its lines is; None if the line goes on in the next."""
    rest = stretch.text.split("\n", line - stretch.line)[-1]
    skipped = column - (stretch.column if line == stretch.line else 1)
    if "\n" in rest[:skipped]:
        raise Retry(_too_short(path, line, column))
    return len(stretch.text) - len(rest) + skipped if skipped < len(rest) else None


def _too_short(path: str, line: int, column: int) -> str:
    return f"Line {line} of {path} ends before column {column}."

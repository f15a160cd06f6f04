"""Reading a file, a page at a time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from treadle import Retry, tool
from treadle.secrets import LONGEST
from treadle.toolbox.masks import masked_part
from treadle.toolbox.text_file import Stretch, can_disguise_secrets, open_text
from treadle.toolbox.workspace import MAX_FILE_BYTES, locate, looks_secret

PAGE_CHARACTERS = 20_000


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
    path: str, start_line: int = 1, start_column: int = 1, encoding: str = "", end_line: int = 0
) -> str:
    """Read a text file, or its lines start_line to end_line."""
    line, column = max(start_line, 1), max(start_column, 1)
    if 0 < end_line < line:
        raise Retry(f"end_line is the number of the last line to read, so it cannot be below {line}.")
    with open_text(locate(path), path, encoding) as file:
        text, start, lines = _excerpt(file.stretches(), path, line, column)
    if lines == 0:
        return f"{path} is empty."
    end = _end_of_page(text, start)
    if end_line > 0:
        end = start + len("".join(re.findall(r".*\n?", text[start:end])[: end_line - line + 1]))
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
    return "\n".join([page, *(f"[{note}]" for note in (file.caveat(page), position) if note)])


def _end_of_page(text: str, start: int) -> int:
    """After the last whole line that fits or, if none does, within the first."""
    limit = start + PAGE_CHARACTERS
    if len(text) <= limit:
        return len(text)
    return text.rfind("\n", start, limit + 1) + 1 or limit


def _excerpt(stretches: Iterator[Stretch], path: str, line: int, column: int) -> _Excerpt:
    text, start, lines, passed = "", None, 0, 0
    for stretch in stretches:
        lines = stretch.line + stretch.text.count("\n", 0, -1)
        passed += len(stretch.text)
        if start is None:
            offset = _offset(stretch, line, column, path) if line <= lines else None
            if offset is not None:
                text, start = stretch.before + stretch.text, len(stretch.before) + offset
        elif len(text) <= start + PAGE_CHARACTERS + LONGEST:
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

"""Reading a file, a page at a time."""

from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from treadle import Retry, tool
from treadle.toolbox.decoding import decode_text
from treadle.toolbox.workspace import explained, locate, looks_secret, read_bytes, split_lines

PAGE_CHARACTERS = 20_000


def read_text(target: Path, path: str) -> str:
    with explained(path):
        return decode_text(read_bytes(target, path), path)


def is_secret(path: str) -> bool:
    try:
        target = locate(path)
        return looks_secret(path) or looks_secret(path, read_text(target, path))
    except Retry:
        return False  # Reading will fail in the same way, so there is nothing to ask about.


@tool(read_only=True, approval=is_secret)
def read_file(path: str, start_line: int = 1) -> str:
    """Read a text file."""
    lines = split_lines(read_text(locate(path), path))
    if not lines:
        return f"{path} is empty."
    if start_line > len(lines):
        raise Retry(f"{path} ends at line {len(lines)}.")
    start = max(start_line - 1, 0)
    ends = list(accumulate(len(line) + 1 for line in lines[start : start + PAGE_CHARACTERS]))
    end = start + max(bisect_right(ends, PAGE_CHARACTERS), 1)
    page = "\n".join(lines[start:end])
    if end < len(lines):
        return f"{page}\n[Lines {start + 1}-{end} of {len(lines)}. For more, use start_line={end + 1}.]"
    return f"{page}\n[Lines {start + 1}-{end} of {len(lines)}.]" if start else page

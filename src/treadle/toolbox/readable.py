"""Any file that has text in it, to read or search: plain text, a PDF, a Word document or a workbook."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from treadle import Retry, UsageError
from treadle.documents import SCAN, document_text, kind_of
from treadle.toolbox.text_file import TextFile
from treadle.toolbox.workspace import MAX_FILE_BYTES, opened


class Unreadable(Retry):
    """A document that is protected or damaged, or needs an extra. Unlike a binary file, it is named."""


class _Document(TextFile):
    def __init__(self, text: str, path: str) -> None:
        super().__init__(io.BytesIO(text.replace("\0", "").encode(errors="replace")), path, "utf-8")
        self._scans = text.count(SCAN)

    def caveat(self, shown: str) -> str:
        unseen = self._scans > shown.count(SCAN)
        return f"{self._scans} page(s) are scans or pictures, whose text cannot be read." if unseen else ""


@contextmanager
def open_readable(target: Path | str, path: str, encoding: str = "") -> Iterator[TextFile]:
    with opened(target, path) as file:
        yield readable(file, path, encoding)


def readable(file: BinaryIO, path: str, encoding: str = "") -> TextFile:
    try:
        if kind_of(file, path) in ("pdf", "docx", "workbook"):
            if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise UsageError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB.")
            return _Document(_text(data, path), path)
    except UsageError as error:
        raise Unreadable(str(error)) from None
    return TextFile(file, path, encoding)


@lru_cache(maxsize=4)  # A long document is read a page at a time.
def _text(data: bytes, path: str) -> str:
    from treadle.tables.workbook import workbook_text

    text = document_text(data, path)
    return workbook_text(data, path) if text is None else text

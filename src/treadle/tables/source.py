"""A file that may hold a table, on disk or in memory."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

from treadle.core.errors import UsageError
from treadle.documents import kind_of

Format = Literal["text", "workbook", "parquet", "json"]

_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", *_JSON)
_SMALL = 2**20


@dataclass(frozen=True)
class Source:
    """Two are equal only if they have the same contents, so what was loaded for one serves the other."""

    name: str
    content: bytes | str = field(repr=False)  # the bytes, or a path
    sheet: str = ""
    encoding: str = ""
    version: tuple[int, ...] = ()

    @classmethod
    def of(cls, file: BinaryIO, name: str, sheet: str = "", encoding: str = "") -> Source:
        # A small file can be rewritten within one tick of the file system's clock.
        if isinstance(file, io.BytesIO) or (status := os.fstat(file.fileno())).st_size < _SMALL:
            return cls(name, file.read(), sheet, encoding)
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return cls(name, os.path.abspath(file.name), sheet, encoding, version)

    @property
    def label(self) -> str:
        return f"{self.name}#{self.sheet}" if self.sheet else self.name

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else os.path.getsize(self.content)

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else open(self.content, "rb")

    def format(self) -> Format:
        with self.open() as file:
            kind = kind_of(file, self.name)
        if kind == "workbook" or kind == "parquet":
            return kind
        if kind:
            raise UsageError(f"{self.name} is a {kind}, not a table.")
        suffix = os.path.splitext(self.name)[1].lower()
        return "json" if suffix in _JSON else "parquet" if suffix == ".parquet" else "text"

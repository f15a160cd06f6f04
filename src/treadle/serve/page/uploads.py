"""Attachments from the page. They are saved in their message and nowhere else, so only that chat has them."""

from __future__ import annotations

import io
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from pydantic import Base64Bytes, BaseModel, Field

from treadle import Agent, File, UsageError, tables
from treadle.documents import document_text, kind_of
from treadle.documents.charsets import decode

MAX_BYTES = 20 * 2**20  # of one message's files together
MAX_FILES = 20

_KINDS = "text, a spreadsheet, a PDF, a DOCX, or a PNG, JPEG, GIF or WebP picture"


class Upload(BaseModel):
    name: str = Field(max_length=1000)
    data: Base64Bytes


def read_all(uploads: list[Upload], agent: Agent[Any]) -> tuple[File, ...]:
    """It blocks. What the model could not read is a `UsageError` now, while the person has the draft."""
    if len(uploads) > MAX_FILES or sum(len(upload.data) for upload in uploads) > MAX_BYTES:
        raise UsageError(f"A message can have {MAX_FILES} files, of {MAX_BYTES // 2**20} MB together.")
    files = tuple(map(_read, uploads))
    for file in files:
        if file.kind != "other" and not _is_taken(file, agent):  # Any model takes the text of the others.
            raise UsageError(f"The model cannot take {file.name}. Send its words as text.")
    return files


def _read(upload: Upload) -> File:
    file = File(upload.data, name=upload.name.replace("\\", "/").rpartition("/")[2])
    if not file.data:
        raise UsageError(f"{file.name} is empty.")
    if file.kind in ("pdf", "other") and not _is_document(file):
        try:
            decode(file.data, file.name)
        except UsageError:
            raise UsageError(f"{file.name} cannot be read. Attach {_KINDS}.") from None
    return file


def _is_taken(file: File, agent: Agent[Any]) -> bool:
    for model in agent.models:
        with suppress(UsageError):  # Its words name the model, and its advice is for a programmer.
            model.check_file(file)
            return True
    return False


def _is_document(file: File) -> bool:
    if file.kind == "pdf" and not find_spec("pypdf"):  # The model may read it itself.
        return True
    if kind_of(io.BytesIO(file.data), file.name) in ("workbook", "parquet"):
        return tables.summary(file.data, file.name) is not None
    return document_text(file.data, file.name) is not None

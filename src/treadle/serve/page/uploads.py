"""Attachments from the page. They are saved in their message and nowhere else, so only that chat has them."""

from __future__ import annotations

from pydantic import Base64Bytes, BaseModel, Field
from starlette.exceptions import HTTPException

from treadle import File, UsageError

MAX_BYTES = 20 * 2**20  # of one message's files together
MAX_FILES = 20


class Upload(BaseModel):
    name: str = Field(max_length=1000)
    data: Base64Bytes


def read_all(uploads: list[Upload]) -> tuple[File, ...]:
    """It blocks."""
    if len(uploads) > MAX_FILES or sum(len(upload.data) for upload in uploads) > MAX_BYTES:
        raise HTTPException(
            413, f"A message can have {MAX_FILES} files, of {MAX_BYTES // 2**20} MB together."
        )
    try:
        return tuple(map(_read, uploads))
    except UsageError as error:
        raise HTTPException(422, str(error)) from None


def _read(upload: Upload) -> File:
    file = File(upload.data, name=upload.name.replace("\\", "/").rpartition("/")[2])
    if not file.data:
        raise UsageError(f"{file.name} is empty.")
    return file

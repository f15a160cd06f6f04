"""Serves what a call produced, and nothing that has since taken its place."""

from __future__ import annotations

import mimetypes
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from treadle import Call, File

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_INERT = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"  # An SVG can hold script.
_CHUNK = 2**16


def produced(call: Call) -> tuple[str | File, ...]:
    """A tool that gives files has chosen what the person sees. Otherwise they see what the model saw."""
    return call.files or call.images


def describe(file: str | File) -> dict[str, str | bool]:
    if isinstance(file, File):
        name = f"image{mimetypes.guess_extension(file.media_type) or ''}"
    else:
        name = os.path.basename(file)
    return {"name": name, "image": _media_type(file) in _PICTURES}


def respond(file: str | File, finished_at: float) -> Response:
    about = describe(file)
    disposition = "inline" if about["image"] else "attachment"
    headers = {
        "Content-Type": _media_type(file) if about["image"] else "application/octet-stream",
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(os.fsencode(str(about['name'])))}",
        "Content-Security-Policy": _INERT,
    }
    if isinstance(file, File):
        return Response(file.data, headers=headers)
    return StreamingResponse(_chunks(_open_unchanged(file, finished_at)), headers=headers)


def _media_type(file: str | File) -> str:
    return file.media_type if isinstance(file, File) else mimetypes.guess_type(file)[0] or ""


def _open_unchanged(path: str, since: float) -> BinaryIO:
    """`path` had no link in it when the call finished. A later write may be another user's."""
    gone = HTTPException(410, "That file has changed or gone since the tool made it.")
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_mtime > since or os.path.realpath(path) != path:
            raise gone
        file = open(path, "rb")  # noqa: SIM115 - the response closes it
    except OSError:
        raise gone from None
    if not os.path.samestat(status, os.fstat(file.fileno())):
        file.close()
        raise gone
    return file


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK):
            yield chunk

"""Serves what a user attached and what a call produced, and nothing that has since taken its place."""

from __future__ import annotations

import mimetypes
import os
import stat
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from treadle import Chat, File, Said, entries
from treadle.serve.shown import Shown
from treadle.timeline import CallRecord, Timeline

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_INERT = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"  # An SVG can hold script.
_CHUNK = 2**16


def produced(record: CallRecord) -> list[str | File]:
    """A call's files, and then what the model was shown. What a call inside it made is that call's."""
    if not (record.call.files or record.call.attachments):
        return []
    inside = {path for inner in record.nested for path in inner.call.files}
    paths = [path for path in record.call.files if path not in inside]
    kept = [path.data for path in paths if isinstance(path, entries.KeptFile)]
    return [*paths, *(file for file in record.call.attachments if file.data not in kept)]


def describe(file: str | File) -> dict[str, Any]:
    name = file.name if isinstance(file, File) else os.path.basename(file)
    return {"name": name, "image": _media_type(file) in _PICTURES}


def is_saved(file: str | File) -> bool:
    return isinstance(file, File | entries.KeptFile)


def records(log: Sequence[entries.Entry]) -> dict[str, CallRecord]:
    """Every call by its id. A provider's own are only among a timeline's moments."""
    timeline = Timeline(log)
    ended = (moment.what for moment in timeline.moments if isinstance(moment.what, CallRecord))
    return {record.call.id: record for record in ended} | timeline.calls


def of_call(saved: Sequence[tuple[float, entries.Entry]], call_id: str, index: str, shown: Shown) -> Response:
    """A request picks a file by its place in the log, and never names a path. It blocks."""
    record = records([entry for _, entry in saved]).get(call_id)
    if record and record.position is not None:
        for place, file in enumerate(produced(record)):
            if str(place) == index and (shown.calls or isinstance(file, str)):
                return _respond(file, saved[record.position][0])
    raise HTTPException(404, "No call in this chat made that file.")


def of_message(chat: Chat[Any], message: str, index: str) -> Response:
    for place, said in enumerate(chat.transcript):
        if str(place) == message and isinstance(said, Said):
            for number, file in enumerate(said.attachments):
                if str(number) == index:
                    return _respond(file)
    raise HTTPException(404, "No message in this chat has that file.")


def _respond(file: str | File, finished_at: float = 0.0) -> Response:
    about = describe(file)
    disposition = "inline" if about["image"] else "attachment"
    headers = {
        "Content-Type": _media_type(file) if about["image"] else "application/octet-stream",
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(os.fsencode(about['name']))}",
        "Content-Security-Policy": _INERT,
    }
    if isinstance(file, File | entries.KeptFile):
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

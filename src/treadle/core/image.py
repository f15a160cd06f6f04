"""A picture for a model to look at."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass, field

from treadle.core.errors import UsageError

MAX_BYTES = 20 * 2**20
_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}


@dataclass(frozen=True, init=False)
class Image:
    """A PNG, JPEG, GIF or WebP picture, from a path, a `data:` URL or its bytes."""

    data: bytes = field(repr=False)
    media_type: str

    def __init__(self, data: bytes | str | os.PathLike[str], media_type: str | None = None) -> None:
        if isinstance(data, str) and data.startswith("data:"):
            header, _, encoded = data.partition(",")
            data, media_type = base64.b64decode(encoded), media_type or header[5:].partition(";")[0]
        elif not isinstance(data, bytes):
            data = _read(os.fspath(data))
        if len(data) > MAX_BYTES:
            raise UsageError(f"An image can be {MAX_BYTES // 2**20} MB at most. Scale it down.")
        media_type = media_type or next(
            (kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None
        )
        if media_type is None:
            raise UsageError(
                "That is not a PNG, JPEG, GIF or WebP image. Convert it, or give its media_type."
            )
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "media_type", media_type)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


def _read(path: str) -> bytes:
    if "://" in path:
        raise UsageError("Image() fetches nothing. Download the picture and pass its bytes.")
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the image {path}: {error.strerror}.") from None

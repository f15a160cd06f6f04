"""What can be attached to a prompt or to a tool's result."""

from __future__ import annotations

import base64
import os
import re
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar, Literal
from urllib.parse import unquote_to_bytes

from treadle.core.errors import UsageError

Kind = Literal["image", "pdf", "audio", "video", "other"]
Source = bytes | bytearray | memoryview | str | os.PathLike[str]

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_UNKNOWN = "application/octet-stream"
# The contents count for more than the name, since providers reject a wrong label.
_SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-\d": "application/pdf",
    rb"RIFF....WAVE": "audio/wav",
    rb"ID3[\x02-\x04]\x00|\xff[\xe3\xf2\xf3\xfa\xfb]": "audio/mpeg",
    rb"fLaC[\x00\x80]": "audio/flac",
    rb"OggS\x00": "audio/ogg",
    rb"\x00...ftyphei[cx]": "image/heic",
    rb"\x00...ftypM4A": "audio/mp4",
    rb"\x00...ftyp(isom|mp4)": "video/mp4",
}
# Not in Python's own table. The system's is not read, so that a file has the same type on every machine.
_SUFFIXES = {
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".md": "text/markdown",
    ".wav": "audio/wav",
    ".flac": "audio/flac",
    ".ogg": "audio/ogg",
    ".m4a": "audio/mp4",
    ".webp": "image/webp",
}
_MOSTLY_TEXT = (".ts", ".mts", ".ass")  # They also name kinds of video and sound.
_ALIASES = {"audio/x-wav": "audio/wav", "audio/wave": "audio/wav", "audio/mp3": "audio/mpeg"}


@dataclass(frozen=True, init=False)
class File:
    """A PDF, a sound, a spreadsheet or any other attachment, from a path, a `data:` URL or its bytes.

    It is read at once. Its `media_type` is found from its contents or its `name`, unless you give one.
    """

    MAX_BYTES: ClassVar[int] = 50 * 2**20

    data: bytes = field(repr=False)
    media_type: str
    name: str

    def __init__(self, data: Source, media_type: str | None = None, *, name: str | None = None) -> None:
        if isinstance(data, str) and data.startswith("data:"):
            data, labelled = _from_url(data)
            media_type = media_type or labelled
        elif isinstance(data, str | os.PathLike):
            name = name or os.path.basename(data)
            data = _read(os.fspath(data), self.MAX_BYTES)
        elif isinstance(data, bytes | bytearray | memoryview):
            data = bytes(data)
        else:
            raise UsageError(f"{type(self).__name__}() takes a path or bytes, not a {type(data).__name__}.")
        name = "".join(filter(str.isprintable, name or ""))[-255:]
        media_type = (media_type or "").partition(";")[0].strip().lower()
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "media_type", self._typed(data, media_type, name))
        object.__setattr__(self, "name", self._named(name))
        if self.kind == "image" and len(data) > Image.MAX_BYTES:
            raise UsageError(f"An image can be {Image.MAX_BYTES // 2**20} MB at most. Scale it down.")
        if len(data) > self.MAX_BYTES:
            raise UsageError(f"{self.name} is over {self.MAX_BYTES // 2**20} MB. Send a part of it.")

    @property
    def kind(self) -> Kind:
        """Which of the things that a model may take as they are this is, if any."""
        if self.media_type in _PICTURES:
            return "image"
        if self.media_type.startswith("audio/"):
            return "audio"
        if self.media_type.startswith("video/"):
            return "video"
        return "pdf" if self.media_type == "application/pdf" else "other"

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    def _typed(self, data: bytes, label: str, name: str) -> str:
        if label not in ("", _UNKNOWN):
            if not re.fullmatch(r"[\w.+-]+/[\w.+-]+", label, re.ASCII):
                raise UsageError(f"media_type must be one such as 'application/pdf', not {label!r}.")
            return _ALIASES.get(label, label)
        if found := sniff(data):
            return found
        suffix = os.path.splitext(name)[1].lower()
        named = _types().get(suffix, _UNKNOWN)
        has_signature = named in (*_PICTURES, "application/pdf")  # and these contents lack it
        return _UNKNOWN if has_signature or suffix in _MOSTLY_TEXT else named

    def _named(self, name: str) -> str:
        if name:
            return name
        usual = {"audio/mpeg": ".mp3", "text/plain": ".txt", _UNKNOWN: ""}
        suffixes = {kind: suffix for suffix, kind in reversed(_types().items())} | usual
        return "file" + suffixes.get(self.media_type, "")


class Image(File):
    """A PNG, JPEG, GIF or WebP picture, from a path, a `data:` URL or its bytes. It keeps no name."""

    MAX_BYTES = 20 * 2**20

    @property
    def kind(self) -> Kind:
        return "image"

    def _typed(self, data: bytes, label: str, name: str) -> str:
        if not label and sniff(data) not in _PICTURES:
            raise UsageError("That is not a PNG, JPEG, GIF or WebP image. Convert it, or use File().")
        return label or sniff(data) or ""

    def _named(self, name: str) -> str:
        return f"image.{self.media_type.removeprefix('image/')}"


class KeptFile(str):
    """A path in `call.files`, with the `data` that was there when the call ended."""

    data: bytes

    def __new__(cls, path: str, data: bytes = b"") -> KeptFile:
        kept = super().__new__(cls, path)
        kept.data = data
        return kept


def sniff(data: bytes) -> str | None:
    """The media type that these bytes begin with the signature of."""
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


@cache
def _types() -> dict[str, str]:
    import mimetypes

    return mimetypes.MimeTypes().types_map[True] | _SUFFIXES


def _from_url(url: str) -> tuple[bytes, str]:
    header, _, encoded = url.removeprefix("data:").partition(",")
    try:
        data = unquote_to_bytes(encoded)
        if header.endswith(";base64"):  # By default, what is not of the alphabet would be dropped.
            data = base64.b64decode(b"".join(data.split()), b"-_", validate=True)
    except ValueError:
        raise UsageError("That data: URL is not valid base64. Encode it again, or pass the bytes.") from None
    return data, header


def _read(path: str, limit: int) -> bytes:
    if "://" in path:
        raise UsageError("Image() and File() fetch nothing. Download it, and pass its bytes.")
    try:
        with open(path, "rb") as file:
            return file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path[:200]}: {getattr(error, 'strerror', error)}.") from None

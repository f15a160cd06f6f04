"""The one place where users' bytes become text."""

from __future__ import annotations

import codecs
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

from treadle.core.errors import UsageError

GUESSED = "cp1252"  # The others are proved by a BOM or by their form. Nearly any bytes fit this one.

_MARKS = {
    codecs.BOM_UTF32_LE: "utf_32",
    codecs.BOM_UTF32_BE: "utf_32",
    codecs.BOM_UTF16_LE: "utf_16",
    codecs.BOM_UTF16_BE: "utf_16",
}
_TITLES = {"cp1252": "Windows-1252", "utf-8-sig": "UTF-8"}
_PDF = rb"\s*%PDF-\d"  # A PDF can be plain ASCII, and still holds no text that can be read off.
_NEVER_IN_TEXT = rb"[\x00-\x06\x0e-\x19]"
_FORMATS = {
    _PDF: "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP": "a picture",
    rb"PK\x03\x04": "a ZIP archive, as Word and Excel files are",
    rb"\xd0\xcf\x11\xe0": "an old Word or Excel file",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "a compressed file",
    rb"SQLite format": "a database",
}


class Decoded(NamedTuple):
    text: str
    encoding: str

    def __str__(self) -> str:
        return self.text


def decode_text(data: bytes, name: str = "The input", encoding: str | None = None) -> str:
    """Read `encoding`, or else UTF-8, UTF-16, UTF-32 or, with a warning, Windows-1252. No BOM is kept.

    Binary data is a `UsageError`.
    """
    if encoding:
        try:
            return checked(data.decode(codec_named(encoding)), data, name)
        except UnicodeError as error:
            raise UsageError(f"{name} is not in {encoding}: {error}.") from None
    match = decode(data, name)
    if match.encoding == GUESSED:
        problem = f"{name} is not UTF-8, so it was read as {title(GUESSED)}."
        warnings.warn(f"{problem} If that is wrong, save it as UTF-8.", UnicodeWarning, stacklevel=2)
    return str(match)


def decode(data: bytes, name: str) -> Decoded:
    marked = [codec for mark, codec in _MARKS.items() if data.startswith(mark)]
    for codec in marked or ("utf_8", GUESSED):
        with suppress(UnicodeError):
            text = data.decode("utf_8_sig" if codec == "utf_8" else codec)
            if codec != GUESSED or not re.search(_NEVER_IN_TEXT, data):
                return Decoded(checked(text, data, name), codec)
    raise _not_text(data, name)


def checked(text: str, data: bytes, name: str) -> str:
    """The text that was decoded from `data`, unless that is no text in any encoding."""
    if "\0" in text or re.match(_PDF, data):
        raise _not_text(data, name)
    return text


def codec_named(encoding: str) -> str:
    """Python's name for an encoding. For UTF-8 it is the codec that drops a BOM."""
    try:
        "a".encode(encoding)  # This refuses codecs that are not for text, such as "zip".
    except (LookupError, ValueError):
        raise UsageError(f"There is no encoding called {encoding!r}. Try one such as utf-8 or gbk.") from None
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def title(codec: str) -> str:
    return _TITLES.get(codec, codec.upper())


def _not_text(data: bytes, name: str) -> UsageError:
    for signature, kind in _FORMATS.items():
        if re.match(signature, data, re.DOTALL):
            return UsageError(f"{name} is binary: it is {kind}, not text.")
    return UsageError(f"{name} is binary, or text in an encoding other than UTF-8, UTF-16 or Windows-1252.")

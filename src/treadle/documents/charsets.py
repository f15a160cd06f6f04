"""The one place where users' bytes become text."""

from __future__ import annotations

import codecs
import re
import warnings
from typing import TYPE_CHECKING

from treadle.core.errors import UsageError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

GUESSED = "cp1252"  # The others are proved by a BOM or by their form. Nearly any bytes fit this one.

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


def decode(data: bytes, name: str) -> CharsetMatch:
    from charset_normalizer import from_bytes

    # The first encoding that fits should win. Left to sample the text and judge how likely it looks,
    # the library refuses "£48" in Windows-1252, and believes a stale <meta charset>.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", GUESSED],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None or (match.encoding == GUESSED and re.search(_NEVER_IN_TEXT, data)):
        raise _not_text(data, name)
    checked(str(match), data, name)
    return match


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

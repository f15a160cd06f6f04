"""Names, labels and messages as the tables hold them."""

from __future__ import annotations

import json
import os
import unicodedata

from treadle.core.errors import UsageError
from treadle.core.messages import Said
from treadle.core.text import shorten

MAX_NAME = 500
TITLE_LENGTH = 80

_ACCENTS = dict.fromkeys(range(0x300, 0x370))
serialise = json.JSONEncoder(separators=(",", ":"), default=str).encode


def searchable(text: str) -> str:
    """Without case or accents."""
    text = storable(text).casefold()
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_ACCENTS))


def title_of(said: Said) -> str | None:
    return shorten(" ".join(storable(said.typed.lstrip()[: 10 * TITLE_LENGTH]).split()), TITLE_LENGTH) or None


def checked_name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and storable(name) == name):
        raise UsageError(f"A chat's name is text of 1 to {MAX_NAME} characters, not {name!r:.60}.")
    return name


def label(label: str | os.PathLike[str] | None) -> str | None:
    return None if label is None else storable(os.fspath(label))


def storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which a text column refuses."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")

"""A text file of any size, read a stretch at a time."""

import codecs
import io
import string
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from treadle import UsageError
from treadle.documents.charsets import checked, codec_named, decode, title
from treadle.secrets import LONGEST
from treadle.toolbox.workspace import MAX_FILE_BYTES, unix_newlines

UTF_8 = "utf-8-sig"
_SAMPLE = 2**16


class Stretch(NamedTuple):
    """Whole lines, or a part of a very long one, with enough on either side to recognise any secret."""

    line: int
    column: int
    before: str
    text: str
    after: str


class TextFile:
    def __init__(self, file: BinaryIO, path: str, encoding: str) -> None:
        start = file.read(_SAMPLE)
        self._named = bool(encoding)
        # Most source files are like this, and a reader for each would slow a search by half.
        if len(start) < LONGEST and start.isascii() and not encoding:
            self.codec, self._ended = UTF_8, True
            self._first = unix_newlines(checked(start.decode(), start, path))
            return
        self.codec = codec_named(encoding) if encoding else _codec_of(file, start, path)
        file.seek(0)
        self._reader = io.TextIOWrapper(file, self.codec, errors="replace")
        try:
            self._first = checked(self._next(), start, path)
        except UnicodeError as error:  # UTF-16 without a BOM, for one
            raise UsageError(f"{path} is not in {encoding}: {error}.") from None

    def stretches(self) -> Iterator[Stretch]:
        """Every line end is given as "\\n"."""
        line, column, before, text = 1, 1, "", self._first
        while text:
            after = "" if self._ended else self._next()
            yield Stretch(line, column, before, text, after)
            if not after:
                return
            line += text.count("\n")
            column = len(text) - text.rfind("\n") if "\n" in text else column + len(text)
            before, text = text, after

    def caveat(self, shown: str) -> str:
        """What must be said of how `shown` was decoded, if anything."""
        advice = "If it looks wrong, give encoding=."
        if "\ufffd" in shown:
            return f"Read as {title(self.codec)}, with \ufffd for what is not valid in it. {advice}"
        if self.codec == UTF_8 or self._named:
            return ""
        return f"Read as {title(self.codec)}. {advice}"

    def _next(self) -> str:
        text = self._reader.read(LONGEST)
        self._ended = len(text) < LONGEST
        return text if self._ended or text.endswith("\n") else text + self._reader.readline(LONGEST)


def can_disguise_secrets(encoding: str) -> bool:
    """Whether ASCII read in this encoding comes out as other characters, in which no key is recognised."""
    try:
        codec = codec_named(encoding or UTF_8)
    except UsageError:
        return False  # Reading will fail in the same way.
    plain = string.ascii_letters + string.digits + "+-/=_.: "
    return plain.encode().decode(codec, "replace") != plain


def _codec_of(file: BinaryIO, sample: bytes, path: str) -> str:
    """Decided by the first part that is not ASCII, since ASCII reads the same in all."""
    if not sample.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
        checked(sample.decode("latin-1"), sample, path)
        while sample.isascii():
            if len(sample) < _SAMPLE or file.tell() > MAX_FILE_BYTES:
                return UTF_8
            sample = file.read(_SAMPLE)
        while len(sample) < _SAMPLE + 3 and b"\x80" <= (byte := file.read(1)) < b"\xc0":
            sample += byte  # the rest of a character that the sample's end has split
    return codec_named(decode(sample, path).encoding)

"""Cuts a response into JSON documents, be it server-sent events, JSON lines or one plain document.

The first byte decides which, because servers mislabel their content types.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from treadle.core.errors import Failure
from treadle.models.jsontext import MAX_DEPTH, TooDeep, load

MAX_DOCUMENT = 16 * 2**20
MAX_RESPONSE = 128 * 2**20  # Framing takes some 250 bytes a token, so this is half a million tokens.
MAX_LINES = 2_000_000

DONE: Any = {"type": "[DONE]"}  # stands for the line that closes an OpenAI-style stream


def too_large(what: str) -> Failure:
    return Failure("rejected", f"The model's reply was refused: it {what}.")


class Framing:
    def __init__(self) -> None:
        self.events: bool | None = None  # whether this is an event stream; None until the first line
        self.is_web_page = False
        self._bytes_read = self._lines_read = 0
        self._line = bytearray()  # its end has not come yet
        self._document = bytearray()  # one that spans lines
        self._is_error = False

    def feed(self, data: bytes) -> Iterator[Any]:
        """The documents that these bytes complete. Empty bytes end the response."""
        # This runs for every token, and most reads hold whole lines.
        aligned = not self._line and data[-1:] == b"\n" and len(data) <= MAX_DOCUMENT
        lines = data.splitlines() if aligned else self._complete_lines(data)
        self._bytes_read += len(data)
        self._lines_read += len(lines)
        if self._bytes_read > MAX_RESPONSE or self._lines_read > MAX_LINES:
            raise too_large(f"went on past {MAX_RESPONSE // 2**20} MB or {MAX_LINES:,} lines")
        for line in lines:
            if self.events is None:
                line = line.removeprefix(b"\xef\xbb\xbf").lstrip()
                if not line:
                    continue
                self.events = line[0] not in b"{["
                self.is_web_page = line[:1] == b"<"
            if not self.events:
                payload = line
            elif not line:
                if self._document:
                    yield from self._flush()
                self._is_error = False
                continue
            elif line[:5] == b"data:":
                payload = line[5:]
            elif line[:6] == b"error:":  # older llama-server
                payload, self._is_error = line[6:], True
            else:
                self._is_error = self._is_error or line in (b"event: error", b"event:error")
                continue

            if not (self._document or self._is_error):
                try:
                    document = DONE if len(payload) < 10 and payload.strip() == b"[DONE]" else load(payload)
                except ValueError:
                    if not payload.lstrip().startswith((b"{", b"[")):
                        yield {}  # a keep-alive, or a proxy's complaint
                        continue
                else:
                    if type(document) is dict:
                        yield document
                    elif type(document) is list:
                        yield from document
                    continue
            self._hold(self._document, payload + b"\n")
        if not data and self._document:
            yield from self._flush()

    def _complete_lines(self, data: bytes) -> list[bytes]:
        end = data.rfind(b"\n") + 1
        if data and not end:
            self._hold(self._line, data)
            return []
        self._hold(self._line, data[:end])
        whole, self._line = bytes(self._line), bytearray(data[end:])
        return whole.splitlines()

    @staticmethod
    def _hold(buffer: bytearray, data: bytes) -> None:
        if len(buffer) + len(data) > MAX_DOCUMENT:
            raise too_large(f"held a line or JSON document of over {MAX_DOCUMENT // 2**20} MB")
        buffer += data

    def _flush(self) -> list[Any]:
        text, self._document = bytes(self._document), bytearray()
        try:
            document = load(text)
        except TooDeep:
            raise too_large(f"was nested over {MAX_DEPTH} levels deep") from None
        except ValueError:
            if not self._is_error:
                raise Failure("transient", "The reply held JSON that was cut off or garbled.") from None
            document = text.decode(errors="replace").strip()
        if self._is_error and not (isinstance(document, dict) and "error" in document):
            return [{"error": document or "unknown error"}]
        return document if isinstance(document, list) else [document]

"""A request as bytes, and bytes as a response, with no I/O. The parsing is llhttp's."""

from __future__ import annotations

import functools
import re
import zlib

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from treadle.core.effects import Head, Send, TransportError
from treadle.core.errors import UsageError
from treadle.drivers import http

_MOST_WITHOUT_BODY = 2**20  # bytes of headers or trailers
_MOST_INFLATED = 2**20  # at a time
_LENGTH_HEADERS = ("content-length", "transfer-encoding")


def request_bytes(send: Send) -> bytes:
    address, path = http.split(send.url, send.socket)
    headers = _header_lines(address.authority, tuple(send.headers.items()))
    if send.body is None:
        return f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode()
    return f"POST {path} HTTP/1.1\r\n{headers}content-length: {len(send.body)}\r\n\r\n".encode() + send.body


@functools.lru_cache(maxsize=32)
def _header_lines(authority: str, given: tuple[tuple[str, str], ...]) -> str:
    headers = {"host": authority} | {name.lower(): value for name, value in given}
    for name, value in headers.items():
        if not (re.fullmatch("[!-9;-~]+", name) and value.isascii() and value.isprintable()):
            raise UsageError(f"The header {name!r} must be one word, with one line of ASCII text.")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items() if name not in _LENGTH_HEADERS)


class Responses:
    """Those of one connection, one at a time. The `on_` names are called by the parser."""

    def __init__(self) -> None:
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser = HttpResponseParser(self)
        # These mislead only a proxy, which passes on what it reads. Hand-made servers need them.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.expect()

    def expect(self) -> None:
        """A request is going out."""
        self._body.clear()
        self.head: Head | None = None
        self.reusable = False  # the response has ended, and the connection may carry another
        self.unread = 0  # bytes that were fed since the body was last taken
        self._ended = False
        self._error: TransportError | None = None
        self._headers: dict[str, str] = {}
        self._inflater: zlib._Decompress | None = None

    def feed(self, data: bytes) -> None:
        """Empty bytes are the end of the connection."""
        if not data:
            self._ended |= self._lasts_until_closed()
            return self.fail(TransportError("dropped", "the server hung up before its response was whole"))
        self.unread += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.fail(TransportError("dropped", f"its response was not valid HTTP: {error}"))
        if self.unread > _MOST_WITHOUT_BODY and not self._body:
            self.fail(TransportError("dropped", "its headers went on past 1 MB"))
        return None

    def fail(self, error: TransportError) -> None:
        """The connection is of no more use. What came before that can still be taken."""
        self.reusable = False
        if not self._ended:
            self._error = self._error or error

    def take_head(self) -> Head | None:
        """None if more must be fed first."""
        if self._error and not self.head:
            raise self._error
        return self.head

    def take_body(self) -> bytes | None:
        """All that has come, b"" at the end, or None if more must be fed first."""
        data = b"".join(self._body)
        if data:
            self._body.clear()
            self.unread = 0
        if self._inflater:
            try:
                data = self._inflater.decompress(self._inflater.unconsumed_tail + data, _MOST_INFLATED)
            except zlib.error as error:
                raise TransportError("dropped", f"its response could not be decompressed: {error}") from None
        if data:
            return data
        if self._error:
            raise self._error
        return b"" if self._ended else None

    def on_message_begin(self) -> None:
        if self._ended:  # This stops the parser, so that the stray response is not taken for ours.
            raise ValueError

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.head:
            self._headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:  # The real response is still to come.
            self._headers.clear()
            return
        self.head = Head(status, self._headers)
        if self._headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def on_message_complete(self) -> None:
        if self.head:
            self._ended, self.reusable = True, self._parser.should_keep_alive()

    def _lasts_until_closed(self) -> bool:
        return bool(self.head) and not self._error and self._headers.keys().isdisjoint(_LENGTH_HEADERS)

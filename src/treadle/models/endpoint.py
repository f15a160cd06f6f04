"""An address and the credentials that go with it."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from treadle.core import secrets
from treadle.core.effects import Flow, Head, Send
from treadle.core.errors import UsageError
from treadle.models.exchange import read_body
from treadle.models.refusals.causes import Refused
from treadle.models.vendors import Vendor

if TYPE_CHECKING:
    import httpx2

_MAX_ERROR_BYTES = 2**18


class Endpoint:
    def __init__(
        self,
        address: str,
        headers: Mapping[str, str],
        stall: float,
        socket: str | None,
        client: httpx2.Client | httpx2.AsyncClient | None,
    ) -> None:
        url = urlsplit(address)
        self.place = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"  # safe to show and to save
        self.host = url.hostname
        self.stall = stall
        self.has_answered = False
        self._query, self._socket, self._client = url.query, socket, client
        self._headers = {"content-type": "application/json", "user-agent": "treadle"}
        if url.username:
            login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            secrets.remember(login)
            self._headers["authorization"] = f"Basic {login}"
        self._headers |= headers

    def send(self, url: str, body: bytes | None, stall: float | None = None) -> Flow[Head]:
        """Raises `Refused` or `TransportError` unless there is a good response to read."""
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        head: Head = yield Send(url, self._headers, body, stall or self.stall, self._socket, self._client)
        self.has_answered = True
        if not 200 <= head.status < 300:
            raise Refused(head.status, head.headers, (yield from read_body(_MAX_ERROR_BYTES)))
        return head


def vendor_headers(vendor: Vendor, key: str | None) -> dict[str, str]:
    headers = {"anthropic-version": "2023-06-01"} if vendor.protocol == "anthropic" else {}
    if key:
        headers[vendor.key_header] = f"Bearer {key}" if vendor.key_header == "authorization" else key
    return headers


def checked_key(key: Any, source: str) -> str | None:
    """The key without what pasting leaves round it. From now on it is hidden in errors."""
    if key is None:
        return None
    if not isinstance(key, str):
        raise UsageError(f"{source} must be a string, not a {type(key).__name__}.")
    key = key.strip(" \t\r\n\"'\ufeff\u200b\xa0")
    secrets.remember(key)
    if not _is_one_line(key):
        raise UsageError(f"The key in {source} holds a line break or another odd character. Copy it again.")
    return key or None


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (_is_one_line(name) and _is_one_line(value)):
            raise UsageError(f"The header {name!r} must be one line of ASCII text.")
        secrets.remember_setting(name, value)
    return {name.lower(): value.strip() for name, value in headers.items()}


def _is_one_line(text: Any) -> bool:
    return isinstance(text, str) and text.isascii() and text.isprintable()

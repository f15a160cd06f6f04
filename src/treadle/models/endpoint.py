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
from treadle.models.keys import Key
from treadle.models.refusals.causes import Refused
from treadle.models.vendors import Vendor

if TYPE_CHECKING:
    import httpx2

_MAX_ERROR_BYTES = 2**18


class Endpoint:
    def __init__(
        self,
        address: str,
        key: Key,
        headers: Mapping[str, str],
        stall: float,
        socket: str | None,
        client: httpx2.Client | httpx2.AsyncClient | None,
    ) -> None:
        url = urlsplit(address)
        self.place = without_credentials(address)
        self.host = url.hostname
        self.stall = stall
        self.has_token = key.is_token
        self.has_answered = False
        self._query, self._socket, self._client = url.query, socket, client
        self._headers = {"content-type": "application/json", "user-agent": "treadle"}
        if url.username:
            login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            secrets.remember(login)
            self._headers["authorization"] = f"Basic {login}"
        self._key, self._given = key, headers  # These override it.

    def send(self, url: str, body: bytes | None, stall: float | None = None) -> Flow[Head]:
        """Raises `Refused` or `TransportError` unless there is a good response to read."""
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        if not (key := self._key).headers:
            yield from key.renew(key.headers)
        used = key.headers
        try:
            return (yield from self._send(url, used, body, stall))
        except Refused as refusal:
            # Bedrock answers an expired token with 403.
            if refusal.cause not in ("key", "access") or not (yield from key.renew(used)):
                raise
        return (yield from self._send(url, key.headers, body, stall))

    def _send(self, url: str, key: dict[str, str], body: bytes | None, stall: float | None) -> Flow[Head]:
        headers = {**self._headers, **key, **self._given}
        head: Head = yield Send(url, headers, body, stall or self.stall, self._socket, self._client)
        self.has_answered = True
        if not 200 <= head.status < 300:
            raise Refused(head.status, head.headers, (yield from read_body(_MAX_ERROR_BYTES)))
        return head


def without_credentials(address: str) -> str:
    """Safe to show and to save. A query may hold a key too."""
    url = urlsplit(address)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def vendor_headers(vendor: Vendor) -> dict[str, str]:
    # The version of 2026-10-21 has no `temperature`, and Bedrock's older models lack it.
    versioned = vendor.protocol == "anthropic" and not vendor.dialect.vertex
    return {"anthropic-version": "2023-06-01"} if versioned else {}


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (_is_one_line(name) and _is_one_line(value)):
            raise UsageError(f"The header {name!r} must be one line of ASCII text.")
        secrets.remember_setting(name, value)
    return {name.lower(): value.strip() for name, value in headers.items()}


def _is_one_line(text: Any) -> bool:
    return isinstance(text, str) and text.isascii() and text.isprintable()

"""A model's key, or the function that gives its token, and the header that it goes in."""

from __future__ import annotations

import re
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from treadle.core import secrets
from treadle.core.effects import Flow, Invoke, Wait
from treadle.core.errors import Failure, UsageError
from treadle.models.vendors import Vendor

KeyFunction = Callable[[], str | Awaitable[str]]


class Key:
    """Shared by threads and tasks. A function is asked when first needed, and when its token is refused."""

    def __init__(self, vendor: Vendor, source: str | KeyFunction | None) -> None:
        self._vendor = vendor
        self._function = source if callable(source) else None
        self.headers = self._headers_for(source) if isinstance(source, str) else {}
        self._asking = threading.Lock()

    @property
    def is_token(self) -> bool:
        return self._function is not None

    def renew(self, stale: dict[str, str]) -> Flow[bool]:
        """Get headers in place of these, and say whether they differ. Runs that ask at once share them."""
        if self._function is None:
            return False
        while not self._asking.acquire(blocking=False):
            yield Wait((), 0.02)
        try:
            if self.headers is stale:
                self.headers = self._headers_for((yield from _ask(self._function)))
        finally:
            self._asking.release()
        return self.headers != stale

    def _headers_for(self, key: str) -> dict[str, str]:
        name = self._vendor.key_header
        if self._vendor.key_shape and (self._function or not re.match(self._vendor.key_shape, key)):
            name = "authorization"
        return {name: f"Bearer {key}" if name == "authorization" else key}


def _ask(function: KeyFunction) -> Flow[str]:
    try:
        given = yield Invoke(function)
    except UsageError as error:
        raise Failure("setup", str(error)) from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise Failure("setup", f"The api_key function failed ({cause}): sign in, and try again.") from error
    with suppress(UsageError):
        if key := checked_key(given, "api_key"):
            return key
    what = (
        "nothing" if given is None or not str(given).strip() else f"the wrong type ({type(given).__name__})"
    )
    what = "more than a token" if isinstance(given, str) and given.strip() else what
    raise Failure("setup", f"The api_key function gave {what}: have it return only the token, as a string.")


def checked_key(key: Any, source: str) -> str | None:
    """The key without what pasting leaves round it. From now on it is hidden in errors."""
    if key is None:
        return None
    if not isinstance(key, str):
        raise UsageError(f"The key in {source} must be a string, not a {type(key).__name__}.")
    key = key.strip(" \t\r\n\"'\ufeff\u200b\xa0").removeprefix("Bearer ")
    secrets.remember(key)
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"The key in {source} holds a line break or another odd character. Copy it again.")
    return key or None

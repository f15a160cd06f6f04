"""What the tools that call a service share: where it is, and plain words when it fails."""

import os
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from treadle import Retry

TIMEOUT_SECONDS = 10


def relocated(url: str, variable: str) -> str:
    """`url`, on the server that this environment variable names, if it is set."""
    server = os.environ.get(variable)
    if not server:
        return url
    return server.rstrip("/") + urlsplit(url)._replace(scheme="", netloc="").geturl()


def relocating(request: Callable[..., Any], variable: str) -> Callable[..., Any]:
    """The same for a library's `request(method, url)`, as ddgs and yfinance have their addresses built in."""
    return lambda method, url, **options: request(method, relocated(url, variable), **options)


def exchange(service: str, method: str, url: str, **options: Any) -> tuple[int, dict[str, Any]]:
    """The status of one request, and its JSON object, which is empty if something else came."""
    import httpx2

    try:
        response = httpx2.request(method, url, timeout=TIMEOUT_SECONDS, **options)
    except httpx2.HTTPError as error:
        raise Retry(f"No answer from {service}: {str(error) or type(error).__name__}") from None
    try:
        body = response.json()
    except ValueError:
        body = None
    return response.status_code, body if isinstance(body, dict) else {}

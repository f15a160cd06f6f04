"""HTTP clients for MCP servers and their sign-in, which go through a proxy just when a model's would."""

from __future__ import annotations

from typing import Any

import httpx2

from treadle.drivers.http import proxy_for


def http_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Routes(), **options)


class _Routes(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._by_proxy: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url)
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = httpx2.AsyncHTTPTransport(proxy=proxy)
        return await self._by_proxy[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()

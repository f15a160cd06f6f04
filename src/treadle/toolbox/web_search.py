"""Searching the web, through ddgs."""

import os
from typing import Any

from treadle import Retry, tool
from treadle.secrets import mask
from treadle.toolbox.services import relocating

MAX_RESULTS = 5
SUMMARY_CHARACTERS = 300
_SERVER = "TREADLE_SEARCH_URL"


@tool(read_only=True)
def search_web(query: str, news: bool = False) -> str:
    """Search the web."""
    from ddgs.exceptions import DDGSException, TimeoutException

    if not query.strip():
        raise Retry("The query is empty.")
    try:
        searcher = _searcher()
        results = (searcher.news if news else searcher.text)(query, max_results=MAX_RESULTS)
    except TimeoutException:
        raise Retry("The search timed out.") from None
    except DDGSException as error:
        if "No results found" in str(error):
            # To ddgs, being blocked looks the same.
            raise Retry("Nothing was found, or the search was blocked. Try other words.") from None
        raise Retry("The search service could not be reached.") from error
    return "\n".join(_entry(number, result) for number, result in enumerate(results, 1))


def _entry(number: int, result: dict[str, Any]) -> str:
    """Two lines. Only the address has a line to itself: fetch_page trusts that line, and no other."""
    date = str(result.get("date") or "")[:10]
    source = ", ".join(filter(None, [result.get("source"), date]))
    title = f"{result.get('title')} ({source})" if source else result.get("title")
    summary = " ".join(mask(f"{title}: {result.get('body') or ''}").split())
    address = "%20".join(str(result.get("href") or result.get("url")).split())
    return f"{number}. {summary[:SUMMARY_CHARACTERS]}{'…' * (len(summary) > SUMMARY_CHARACTERS)}\n{address}"


def _searcher() -> Any:
    from ddgs.ddgs import DDGS

    class Relocated(DDGS):
        def _get_engines(self, category: str, backend: str) -> list[Any]:
            engines: list[Any] = super()._get_engines(category, backend)
            for engine in engines:
                engine.http_client.request = relocating(engine.http_client.request, _SERVER)
            return engines

    return Relocated() if os.environ.get(_SERVER) else DDGS()

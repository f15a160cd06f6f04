"""Fetching a page as readable text. The tool is async so that one deadline can cover every stage."""

from __future__ import annotations

import asyncio
import codecs
import warnings
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from treadle import Retry, UsageError, tool
from treadle.documents.charsets import GUESSED, checked, decode, title
from treadle.toolbox.url_policy import is_unsupplied, resolve, with_scheme

if TYPE_CHECKING:
    import httpx2

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 10
MAX_SECONDS = 30
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Treadle)", "Accept": "text/html, text/*, */*;q=0.5"}
_AS_BROWSERS_READ = {"iso8859-1": "cp1252", "ascii": "cp1252", "utf-8": "utf-8-sig"}


@tool(read_only=True, approval=is_unsupplied)
async def fetch_page(url: str) -> str:
    """Read a web page."""
    import httpx2

    try:
        async with asyncio.timeout(MAX_SECONDS):
            response, body = await _follow(httpx2.URL(with_scheme(url)))
            return await asyncio.to_thread(_readable, response, body) or "The page has no text."
    except TimeoutError:
        raise Retry(f"The page took more than {MAX_SECONDS} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UsageError) as error:
        raise Retry(f"Cannot fetch {url}: {str(error) or type(error).__name__}") from None


async def _follow(url: httpx2.URL) -> tuple[httpx2.Response, bytes]:
    import httpx2

    for _ in range(MAX_REDIRECTS + 1):
        # A bare transport has no proxy, cookies or .netrc, and a new one reuses no other host's connection.
        async with httpx2.AsyncHTTPTransport() as transport, aclosing(await _get(transport, url)) as response:
            if response.has_redirect_location:
                url = url.join(response.headers["location"])
            elif response.is_success:
                return response, await _body(response)
            else:
                raise Retry(f"The server answered {response.status_code} {response.reason_phrase}.")
    raise Retry(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _get(transport: httpx2.AsyncHTTPTransport, url: httpx2.URL) -> httpx2.Response:
    import httpx2

    port = url.port or (443 if url.scheme == "https" else 80)
    if url.scheme not in ("http", "https") or not url.host or not 0 < port < 2**16:
        raise Retry("Only http and https addresses can be fetched.")
    host = url.raw_host.decode()

    async def get_from(address: str) -> httpx2.Response:
        request = httpx2.Request(
            "GET",
            url.copy_with(host=address),
            headers={"Host": url.netloc.decode(), "Accept-Encoding": "gzip", **_HEADERS},
            # The certificate is checked against this name too.
            extensions={"sni_hostname": host, "timeout": {"connect": MAX_SECONDS / 4}},
        )
        return await transport.handle_async_request(request)

    *others, last = await resolve(host, port)
    for address in others:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await get_from(address)
    return await get_from(last)


async def _body(response: httpx2.Response) -> bytes:
    kind = _media_type(response)
    if not kind.startswith("text/") and not kind.endswith(("json", "xml", "yaml", "script", "octet-stream")):
        raise Retry(f"That is not a page of text, but {kind}.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise Retry(f"The page is larger than {MAX_BYTES // 2**20} MB.")
    return bytes(body)


def _media_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "text/html")).partition(";")[0].strip().lower()


def _readable(response: httpx2.Response, body: bytes) -> str:
    codec = codecs.lookup(response.encoding or "utf-8").name
    declared = None
    if response.charset_encoding:
        declared = checked(body.decode(_AS_BROWSERS_READ.get(codec, codec), "replace"), body, "it")
    if "html" not in _media_type(response):
        return declared or _undeclared(body)
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # for trafilatura's unused downloader
    import trafilatura

    page = declared or body  # Given bytes, trafilatura works the encoding out.
    if main_text := trafilatura.extract(page, fast=True, include_comments=False):
        return main_text
    # An index, or a fragment that is not a whole document, gives all the text that it has.
    return trafilatura.html2txt(f"<html><body>{declared or _undeclared(body)}")


def _undeclared(body: bytes) -> str:
    match = decode(body, "it")
    if match.encoding == GUESSED:
        return f"{match}\n[The page names no encoding, and was read as {title(GUESSED)}.]"
    return str(match)

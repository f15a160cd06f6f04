"""Which addresses fetch_page may use.

Text in a file or a page can tell a model to fetch an address with the user's data written into it, or
one on the user's own network. The first needs approval, and the second is refused.
"""

import asyncio
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus

from treadle import Call, Results, Retry, Said, Transcript

ALLOW = "TREADLE_FETCH_ALLOW"
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


def with_scheme(url: str) -> str:
    url = url.strip()
    return url if re.match(r"(?i)[a-z][a-z\d+.-]*://", url) else f"https://{url}"


def is_unsupplied(url: str, transcript: Transcript) -> bool:
    """Whether the model made this address up, or took it from a source that cannot be trusted."""
    scheme, wanted = _comparable(with_scheme(url))
    # An address that was given as https must not be fetched in the clear.
    return not any(
        rest == wanted and (given_scheme != "https" or scheme == "https")
        for given_scheme, rest in map(_comparable, _supplied(transcript))
    )


def _comparable(url: str) -> tuple[str, str]:
    """The scheme, and the rest without what makes no difference to the request."""
    parts = re.match(r"(?s)(?:([A-Za-z]+)://)?([^/?#]*)([^#]*)", url)
    assert parts
    return (parts[1] or "").lower(), parts[2].lower() + parts[3].removesuffix("/")


def _supplied(transcript: Transcript) -> Iterator[str]:
    for message in transcript:
        if isinstance(message, Said) and message.by == "user":
            # Piped input and attached files come first. The last part is what the user typed.
            typed = [message.typed]
            yield from _addresses_in("".join(typed))
        elif isinstance(message, Results):
            for call in message.calls:
                if call.name == "search_web" and call.error is None:
                    yield from _found_by(call)


def _addresses_in(text: str) -> Iterator[str]:
    for word in re.split(r"[\s<>\"`“”]+|\]\(", text):
        if "." in word or ":" in word:
            word = word.lstrip("([*'")
            # Whether a closing bracket or a full stop belongs to the address cannot be known.
            bare = len(word.rstrip(".,;:!?)]*'"))
            yield from (word[:end] for end in range(bare, min(len(word), bare + 4) + 1))


def _found_by(search: Call) -> Iterator[str]:
    """The results' addresses, less any that only hand back what the model wrote in its query."""
    query = unquote(str(search.arguments.get("query"))).lower()
    words = re.findall(r"\w{4,}", query)
    for url in re.findall(r"(?m)^https?://\S+$", search.content or ""):
        parameters = unquote_plus(url.partition("?")[2]).lower()
        if unquote(_comparable(url)[1]).lower() not in query and not any(w in parameters for w in words):
            yield url


async def resolve(host: str, port: int) -> list[str]:
    """The IP addresses of a host that may be fetched. Connect to these: a second look-up could differ."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise Retry(f"The host {host} could not be found.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    allowed = os.environ.get(ALLOW, "").lower().replace(",", " ").split()
    name = f"[{host}]" if ":" in host else host
    if not all(map(is_public, addresses)) and name not in allowed and f"{name}:{port}" not in allowed:
        raise Retry(f"{host} is a private address. Only the user can allow it, with {ALLOW}={name}:{port}.")
    return addresses


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        # These forms carry an IPv4 address, which is where the packets end up.
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved

"""From a model's name to its vendor's prefix, and from what the user gave to its address."""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

from treadle.core.errors import UsageError
from treadle.models.vendors import VENDORS

_LIKELY_VENDORS = {
    r"gpt-(?!oss)|o\d": "openai",
    "claude": "anthropic",
    "gemini": "google",
    "grok": "xai",
    r".*\.gguf$": "local",
}


def parse_name(name: str) -> tuple[str, str]:
    """The vendor's prefix, and the model's name there."""
    if not isinstance(name, str):
        raise UsageError(
            f'A model is named by a string such as "ollama:qwen2.5", not a {type(name).__name__}.'
        )
    prefix, _, model = (part.strip() for part in name.partition(":"))
    prefix = prefix.lower()
    if prefix not in VENDORS:
        raise UsageError(f"Unknown model {name!r}: {_suggestion(name.strip())}.")
    if not model and prefix not in ("local", "llamacpp"):
        raise UsageError(f'{name!r} names no model: write "{prefix}:<model>".')
    return prefix, model


def _suggestion(name: str) -> str:
    from difflib import get_close_matches

    head, rest = (*re.split("[:/]", name, maxsplit=1), "")[:2]
    likely = [prefix for start, prefix in _LIKELY_VENDORS.items() if re.match(start, name)]
    if rest and head.isalpha() and (meant := get_close_matches(head.lower(), VENDORS, 1, 0.8) + likely):
        guess = f"{meant[0]}:{name if meant[0] == 'local' and likely else rest}"
    else:
        guess = f"{likely[0] if likely else 'ollama'}:{name or 'qwen2.5'}"
    return f'start with who serves it, as in "{guess}" (or {", ".join(VENDORS)})'


def find_address(prefix: str, base_url: str | None) -> str:
    """The address that the protocol's path is added to."""
    vendor = VENDORS[prefix]
    chosen = str(base_url or os.environ.get(vendor.address_variable or "", ""))
    given = chosen.strip() or vendor.address
    if not given:
        variable = f" or set {vendor.address_variable}" if vendor.address_variable else ""
        raise UsageError(f'"{prefix}:" needs the server\'s address: give base_url (--base-url){variable}.')
    try:
        if "://" not in given and vendor.bare_host:
            bare, usual = urlsplit(f"//{given}"), urlsplit(vendor.address or "")
            host = bare.netloc.removesuffix(f":{bare.port}") or usual.hostname
            given = f"http://{host}:{bare.port or usual.port}{bare.path}"
        url = urlsplit(given)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not given.isprintable() or " " in given:
        raise UsageError(f'The address for "{prefix}:" must be a URL such as http://localhost:8000/v1.')

    # OLLAMA_HOST also says where to listen, and Windows cannot dial "every address".
    netloc = re.sub(r"(?<![^@])0\.0\.0\.0(?=:|$)", "127.0.0.1", url.netloc).replace("[::]", "[::1]")
    path = re.sub(r"/(chat/completions|responses|messages|api/chat)$", "", url.path.rstrip("/"))
    if vendor.path_ends:
        cut, added = vendor.path_ends
        path = re.sub(f"({cut})$", "", path) + added
    elif prefix == "google" and not re.search(r"/v\d", path):
        path += "/v1beta"
    elif vendor.address and not path:
        path = urlsplit(vendor.address).path
    return url._replace(netloc=netloc, path=path, fragment="").geturl()

"""Small measures and cuts of text that is bound for a model."""

import re
from functools import lru_cache

BYTES_PER_TOKEN = 3.5  # A little under what English takes, so that estimates err on the safe side.


def encodable(text: str) -> str:
    """Replace lone surrogates, which no JSON request or database accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def estimate_tokens(text: str) -> int:
    return int((len(text) if text.isascii() else len(text.encode(errors="replace"))) / BYTES_PER_TOKEN)


def head(text: str, tokens: int) -> str:
    """The start of `text` that takes about this many tokens."""
    size = int(tokens * BYTES_PER_TOKEN)
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


@lru_cache(maxsize=256)
def safe_name(name: str) -> str:
    """A tool's name in a form that every provider accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (name if re.match("[A-Za-z_]", name) else f"_{name}")[:64]

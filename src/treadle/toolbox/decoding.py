"""The one place where users' bytes become text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle import UsageError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch


def decode_text(data: bytes, name: str = "The input") -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, without its BOM. Binary data is a `UsageError`."""
    return str(decode(data, name))


def decode(data: bytes, name: str) -> CharsetMatch:
    from charset_normalizer import from_bytes

    # The first encoding that fits should win. Left to sample the text and judge how likely it looks,
    # the library refuses "£48" in Windows-1252, and believes a stale <meta charset>.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise UsageError(f"{name} is binary, not text in UTF-8, UTF-16 or Windows-1252.")
    return match

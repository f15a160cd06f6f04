"""Keeping secrets out of text and out of subprocesses, for the interfaces and for tools of your own."""

from treadle.core.secrets import (
    LONGEST,
    MASK,
    find,
    mask,
    redact,
    remember,
    remember_setting,
    remember_url,
    safe_environment,
)

__all__ = [
    "LONGEST",
    "MASK",
    "find",
    "mask",
    "redact",
    "remember",
    "remember_setting",
    "remember_url",
    "safe_environment",
]

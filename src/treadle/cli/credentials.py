"""The secrets in the command's settings: each is made known as one, and none is saved with a chat."""

from __future__ import annotations

import os
import re
from typing import Any

from treadle import UsageError
from treadle.secrets import MASK, mask, redact, remember, remember_url

_ADDRESSES = ("base_url", "mcp")  # which are of no use without their secrets
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")


def remember_secrets(settings: dict[str, Any]) -> None:
    remember(os.environ.get(settings.get("key_from") or "", ""))
    for key in _ADDRESSES:
        for word in _text(settings.get(key) or "").split():
            remember_url(word)


def remember_database(url: str) -> None:
    if redact(url) != url:
        remember_url(url)
        remember(url)  # Its password may be too ordinary a word to be known by.


def savable(value: Any) -> Any:
    """Settings, or one of them, with a mask in place of each secret."""
    if isinstance(value, dict):
        return {key: savable(setting) for key, setting in value.items()}
    if isinstance(value, list | tuple):
        return [savable(entry) for entry in value]
    return mask(_LOGIN.sub(MASK, value), labelled=True) if isinstance(value, str) else value


def restored(saved: dict[str, Any], *sources: dict[str, Any]) -> dict[str, Any]:
    """A chat's settings, with the secrets from wherever the same address is given whole."""
    settings = dict(saved)
    for source in sources:
        remember_secrets(source)
        for key in _ADDRESSES:
            if source.get(key) and savable(source[key]) == saved.get(key):
                settings[key] = source[key]
    return settings


def check_whole(settings: dict[str, Any]) -> None:
    for key in _ADDRESSES:
        if MASK in _text(settings.get(key, "")):
            option = f"--{key.replace('_', '-')}"
            raise UsageError(f"This chat's {option} held a secret, which was not saved. Give {option} again.")


def _text(setting: str | list[str]) -> str:
    return setting if isinstance(setting, str) else " ".join(setting)

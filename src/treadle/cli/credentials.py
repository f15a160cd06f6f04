"""The secrets in the command's settings: each is made known as one, and none is saved with a chat."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from treadle import UsageError
from treadle.secrets import MASK, mask, redact, remember, remember_url

_ADDRESSES = ("base_url", "mcp", "key_command")  # which are of no use without their secrets
_COMMAND_SECONDS = 60
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")


def remember_secrets(settings: dict[str, Any]) -> None:
    remember(os.environ.get(settings.get("key_from") or "", ""))
    for key in _ADDRESSES:
        for word in _text(settings.get(key) or "").split():
            remember_url(word)


def token_function(command: str) -> Callable[[], str]:
    return partial(_printed_by, command)


def _printed_by(command: str) -> str:
    import subprocess

    try:
        done = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        problem = f"gave nothing in {_COMMAND_SECONDS} s"
    else:
        if done.returncode == 0 and len(done.stdout.split()) == 1:
            return done.stdout
        # What it printed is not repeated, since that may hold the token.
        said = " ".join(mask(done.stderr, labelled=True).split())[:300].rstrip(".") or "no reason given"
        problem = f"failed ({said})" if done.returncode else "must print the token and nothing else"
    raise UsageError(f"The key command {problem}: run it yourself, and sign in if it asks.")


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

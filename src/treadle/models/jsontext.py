"""JSON in and out, fast for ordinary text and still right for broken Unicode."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from treadle.core.text import encodable

MAX_DEPTH = 200  # pydantic's parser stops here


class TooDeep(ValueError):
    """The text nests beyond `MAX_DEPTH`."""


def load(text: bytes | str) -> Any:
    """Raises `ValueError`. Strings in the value may hold lone surrogates and raw control characters."""
    try:
        return from_json(text)
    except (ValueError, TypeError) as error:
        if "recursion limit" in str(error):
            raise TooDeep from None
    text = text if isinstance(text, str) else text.decode(errors="replace")
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise TooDeep from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            item
            for one in level
            if isinstance(one, dict | list)
            for item in (one.values() if isinstance(one, dict) else one)
        ]
        if not level:
            return value
    raise TooDeep


def dump(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except (PydanticSerializationError, UnicodeEncodeError):
        return encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()

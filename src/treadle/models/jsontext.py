"""JSON in and out, fast for ordinary text and still right for broken Unicode."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from treadle.core.text import encodable


class TooDeep(ValueError):
    """The text nests beyond the parser's 200 levels."""


def load(text: bytes | str) -> Any:
    """Raises `ValueError`. Strings in the value may hold lone surrogates and raw control characters."""
    try:
        return from_json(text)
    except (ValueError, TypeError) as error:
        if "recursion limit" in str(error):
            raise TooDeep from None
    try:
        return json.loads(text if isinstance(text, str) else text.decode(errors="replace"), strict=False)
    except RecursionError:
        raise TooDeep from None


def dump(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except (PydanticSerializationError, UnicodeEncodeError):
        return encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()

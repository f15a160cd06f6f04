"""Whatever a tool returned, as text and images for the model."""

from __future__ import annotations

import os
from collections.abc import (
    AsyncIterator,
    Awaitable,
    ItemsView,
    Iterator,
    KeysView,
    Mapping,
    Sequence,
    ValuesView,
)
from itertools import islice
from typing import Any, NamedTuple

from treadle.core import notes
from treadle.core.entries import Finished
from treadle.core.image import Image
from treadle.core.secrets import mask
from treadle.core.text import encodable, estimate_tokens, head

MOST_TOKENS = 12_000
_MOST_KEPT = 32_000_000  # characters that can be paged through
_MOST_ITEMS = 100_000  # taken from an iterator, which may be endless
_COMMONEST = frozenset((str, int, float, bool, dict, list, type(None)))


class ToolOutput(NamedTuple):
    """A tool's `value` for the model, with `files`, such as a chart, for the person."""

    value: Any
    files: Sequence[str | os.PathLike[str]] = ()


def token_limit(window: int | None) -> int:
    return min(MOST_TOKENS, window // 4) if window else MOST_TOKENS


def read_out(value: Any) -> Any:
    """An iterator's items, or an awaitable of them. A generator does its work only as it is read."""
    if type(value) in _COMMONEST:  # The checks below are slow.
        return value
    if isinstance(value, Iterator):
        return _capped(list(islice(value, _MOST_ITEMS + 1)))
    return _awaited(value) if isinstance(value, Awaitable | AsyncIterator) else value


async def _awaited(value: Any) -> Any:
    if isinstance(value, Awaitable):
        value = await value
    if not isinstance(value, AsyncIterator):
        return read_out(value) if isinstance(value, Iterator) else value
    items = []
    async for item in value:
        items.append(item)
        if len(items) > _MOST_ITEMS:
            break
    return _capped(items)


def _capped(items: list[Any]) -> list[Any]:
    return items if len(items) <= _MOST_ITEMS else [*items[:-1], "[the rest was not read]"]


def finished(call_id: str, value: Any, tokens: int, seconds: float = 0.0) -> Finished:
    files: tuple[str, ...] = ()
    if isinstance(value, ToolOutput):
        value, files = value.value, tuple(map(os.path.realpath, value.files))
    images: list[Image] = []
    text = as_text(value, images)
    if len(text) > _MOST_KEPT:
        text = f"{text[:_MOST_KEPT]}\n[The other {len(text) - _MOST_KEPT:,} characters were not kept.]"
    content, whole = (
        (text, None) if estimate_tokens(text) <= tokens else (page(call_id, text, 0, tokens), text)
    )
    return Finished(call_id, content, None, whole, tuple(images), files, seconds, value=value)


def page(call_id: str, text: str, offset: int, tokens: int) -> str:
    """At most `tokens` of the text, the note on how to read on included."""
    size = max(tokens - 80, 20)
    part = head(text[offset : offset + 4 * size], size)
    end = offset + len(part)
    return part + (notes.cut(call_id, end, len(text)) if end < len(text) else "")


def as_text(value: Any, images: list[Image]) -> str:
    return mask(_as_text(value, images))


def _as_text(value: Any, images: list[Image]) -> str:
    if isinstance(value, str):
        return encodable(str.__str__(value))
    from pydantic_core import to_json

    try:
        plain = _plain(value, images)
        return plain if isinstance(plain, str) else to_json(plain, inf_nan_mode="constants").decode()
    except Exception:  # It refers to itself, say. The tool did its work, and must not be said to have failed.
        import reprlib

        return encodable(reprlib.repr(value))


def _plain(value: Any, images: list[Image]) -> Any:
    """The value in JSON's types, with its images taken out."""
    if value is None or type(value) in (int, float, bool):
        return value
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, Mapping):
        return {as_text(key, images): _plain(item, images) for key, item in value.items()}
    if isinstance(value, Image):
        images.append(value)
        return f"[image {len(images)}]"
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return f"[{len(value):,} bytes of binary data, starting {bytes(value[:16]).hex()}]"
    if hasattr(value, "_asdict"):
        return _plain(value._asdict(), images)
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple | KeysView | ValuesView | ItemsView):
        return [_plain(item, images) for item in value]
    if isinstance(value, Iterator):
        return _plain(read_out(value), images)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        from dataclasses import fields

        return {field.name: _plain(getattr(value, field.name), images) for field in fields(value)}
    # The str() of a data frame or an array leaves out its middle.
    if hasattr(value, "to_csv"):
        return encodable(value.to_csv())
    for method in ("model_dump", "to_dicts", "tolist"):
        if hasattr(value, method):
            return _plain(getattr(value, method)(), images)
    if isinstance(value, Sequence) and hasattr(value, "keys"):  # a database row
        return _plain(dict(zip(value.keys(), value, strict=True)), images)
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, fallback=lambda unknown: encodable(str(unknown)))
    except ValueError:
        return encodable(str(value))

"""Whatever a tool returned, as text and attachments for the model."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from typing import Any, NamedTuple

from treadle.core import notes
from treadle.core.attachments import File
from treadle.core.entries import Finished
from treadle.core.secrets import mask
from treadle.core.text import encodable, estimate_tokens, head
from treadle.tools.kept_files import kept
from treadle.tools.plain import MOST_ITEMS, Flattener, capped

MOST_TOKENS = 12_000
_PRINTOUT_TOKENS = 5_000
MOST_KEPT = 32_000_000  # characters that can be paged through
_COMMONEST = frozenset((str, int, float, bool, dict, list, type(None)))


class ToolOutput(NamedTuple):
    """A tool's `value` for the model, with `files`, such as a chart, for the person."""

    value: Any
    files: Sequence[str | os.PathLike[str]] | os.PathLike[str] = ()


class Printout(str):
    """A program's output, as a tool's result. If it is long the model is shown both ends, and can read on.

    With an `error` the call has failed, and the model is still given the text.
    """

    error: str | None

    def __new__(cls, text: str, error: str | None = None) -> Printout:
        printout = super().__new__(cls, text)
        printout.error = error
        return printout


def token_limit(window: int | None) -> int:
    return min(MOST_TOKENS, window // 4) if window else MOST_TOKENS


def read_out(value: Any) -> Any:
    """An iterator's items, or an awaitable of them. A generator does its work only as it is read."""
    if type(value) in _COMMONEST:  # The checks below are slow.
        return value
    if isinstance(value, ToolOutput):
        return value._replace(files=kept(value.files))
    if isinstance(value, Iterator):
        return capped(value)
    return _awaited(value) if isinstance(value, Awaitable | AsyncIterator) else value


async def _awaited(value: Any) -> Any:
    if isinstance(value, Awaitable):
        value = await value
    if not isinstance(value, AsyncIterator):
        return read_out(value) if isinstance(value, Iterator | ToolOutput) else value
    items = []
    async for item in value:
        items.append(item)
        if len(items) > MOST_ITEMS:
            break
    return capped(items)


def finished(call_id: str, value: Any, tokens: int, seconds: float = 0.0) -> Finished:
    files: tuple[str, ...] = ()
    if isinstance(value, ToolOutput):
        value, files = value.value, kept(value.files)
    attachments: list[File] = []
    text = as_text(value, attachments)
    if len(text) > MOST_KEPT:
        text = f"{text[:MOST_KEPT]}\n[The other {len(text) - MOST_KEPT:,} characters were not kept.]"
    if isinstance(value, Printout):
        error = value.error and mask(value.error)
        content, whole = ends(call_id, text, min(tokens, _PRINTOUT_TOKENS))
        return Finished(
            call_id, content, error, whole, (), files, seconds, has_result=bool(error), value=value
        )
    content, whole = (
        (text, None) if estimate_tokens(text) <= tokens else (page(call_id, text, 0, tokens), text)
    )
    return Finished(call_id, content, None, whole, tuple(attachments), files, seconds, value=value)


def ends(call_id: str, text: str, tokens: int) -> tuple[str, str | None]:
    """What the model is shown, and the whole text if that is less. A program's verdict comes last."""
    if estimate_tokens(text) <= tokens:
        return text, None
    third = max(tokens - 80, 30) // 3
    first, last = head(text, third), head(text[: -8 * third : -1], 2 * third)[::-1]
    return first + notes.gap(call_id, len(first), len(text) - len(first) - len(last)) + last, text


def page(call_id: str, text: str, offset: int, tokens: int) -> str:
    """At most `tokens` of the text, the note on how to read on included."""
    size = max(tokens - 80, 20)
    part = head(text[offset : offset + 4 * size], size)
    end = offset + len(part)
    return part + (notes.cut(call_id, end, len(text)) if end < len(text) else "")


def as_text(value: Any, attachments: list[File]) -> str:
    """All of the value but its secrets, or else a `ValueError` that says why not."""
    if isinstance(value, str):
        return mask(encodable(str.__str__(value)))
    try:
        return mask(Flattener(attachments).text(value))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"The tool ran, but its result cannot be written as text ({cause}).") from error

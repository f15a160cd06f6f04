"""What a caller may give as a prompt, and the message that it becomes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from treadle.core.attachments import File
from treadle.core.errors import UsageError
from treadle.core.messages import Said
from treadle.core.text import encodable

if TYPE_CHECKING:
    pass


Prompt = str | File | Sequence[str | File] | Said


def as_said(prompt: Prompt) -> Said:
    if isinstance(prompt, Said):
        parts = as_said(prompt.parts).parts
        if prompt.typed_at is None:
            return replace(prompt, parts=parts)
        if prompt.typed_at not in range(len(prompt.parts)) or not prompt.typed:
            raise UsageError("typed_at must be the index of a part that is text, and not blank.")
        return replace(prompt, parts=parts, typed_at=parts.index(encodable(prompt.typed)))
    given: Sequence[Any] = prompt if isinstance(prompt, list | tuple) else [prompt]
    if wrong := [part for part in given if not isinstance(part, str | File)]:
        advice = (
            " For OpenAI-style messages, use agent.chat(history=...)." if isinstance(wrong[0], dict) else ""
        )
        raise UsageError(
            f"A prompt is a string, or a list of strings and Files, not {type(wrong[0]).__name__}.{advice}"
        )
    parts = tuple(
        encodable(part) if isinstance(part, str) else part
        for part in given
        if isinstance(part, File) or part.strip()
    )
    if not parts:
        raise UsageError("The prompt is empty. Say something, or use chat.resume() to go on.")
    return Said(parts)


def said_if_any(prompt: Prompt | None) -> Said | None:
    return None if prompt is None else as_said(prompt)

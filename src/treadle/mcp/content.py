"""Turns an MCP result into what a Treadle tool returns."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import mcp_types as types

from treadle.core.attachments import File, Image
from treadle.core.errors import Retry, UsageError
from treadle.tools.plain import TextOfData

_VIEWABLE = {"image/png", "image/jpeg", "image/gif", "image/webp"}


def value_of(result: types.CallToolResult) -> Any:
    """Text, a list of text and files, or the structured content if there is nothing else."""
    parts = [block_part(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not parts and not result.is_error:
        return structured
    if structured is not None and not _repeats(structured, result.content):
        parts.append(json.dumps(structured, ensure_ascii=False))
    text = "\n".join(part for part in parts if isinstance(part, str))
    if result.is_error:
        raise Retry(text or "The tool failed, and gave no reason.")
    if any(isinstance(part, File) for part in parts):
        return parts
    if structured is None:
        return text
    both = TextOfData(text)
    both.data = structured
    return both


def block_part(block: types.ContentBlock) -> str | File:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, f"{block.type} content")
        case types.ResourceLink():
            about = f": {block.description}" if block.description else ""
            return f"[Link to {block.name} at {block.uri}{about}]"
        case types.EmbeddedResource():
            return resource_part(block.resource)
    return f"[{block.type} content, which cannot be shown]"


def resource_part(contents: types.TextResourceContents | types.BlobResourceContents) -> str | File:
    uri = str(contents.uri)
    if isinstance(contents, types.TextResourceContents):
        return f"[{uri}]\n{contents.text}"
    return _binary(contents.blob, contents.mime_type, uri, uri.rpartition("/")[2])


def _binary(encoded: str, media_type: str | None, what: str, name: str = "") -> str | File:
    with suppress(ValueError, UsageError):  # Bad base64, not text after all, or an image that is too large.
        data = base64.b64decode(encoded)
        if media_type in _VIEWABLE and data:
            return Image(data)  # Its type is read from the bytes: providers reject a wrong label.
        if media_type and media_type.startswith("text/"):
            return f"[{what}]\n{data.decode()}"
        if (file := File(data, media_type, name=name)).kind in ("pdf", "audio", "video") or name:
            return file
    return (
        f"[{what} ({media_type or 'unknown type'}, {len(encoded) * 3 // 4:,} bytes), which cannot be shown]"
    )


def _repeats(structured: Any, blocks: list[types.ContentBlock]) -> bool:
    """Whether the blocks hold every value of the structured content. Most servers send both forms."""
    shown: set[Any] = set()
    for block in blocks:
        shown.update(_scalars(block.model_dump(mode="json")))
        if isinstance(block, types.TextContent):
            with suppress(ValueError, RecursionError):
                shown.update(_scalars(json.loads(block.text)))
    return shown.issuperset(_scalars(structured))


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    else:
        yield value

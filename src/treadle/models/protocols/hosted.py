"""Reads the steps of a provider's own tools, and its citations, into our form.

Providers add tools all the time, so these go by the fields that a step has, and not by its tool's name.
A step that is not understood is still sent back as it came.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from treadle.core.attachments import File
from treadle.core.errors import UsageError
from treadle.core.messages import Call, Citation
from treadle.core.text import encodable
from treadle.models.jsontext import dump, load

_OUTCOMES = ("output", "outputs", "result", "results", "error")
_BOOKKEEPING = ("type", "id", "call_id", "status", "name", "container_id", "index")


def begun(id: Any, name: Any, arguments: Any) -> Call:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = load(arguments)
    if not isinstance(arguments, dict):
        arguments = {"input": arguments} if arguments else {}
    id = _text(id) or f"hosted_{os.urandom(6).hex()}"
    return Call(id, _text(name) or "tool", load(dump(arguments)), hosted=True)


def item_arguments(item: dict[str, Any]) -> Any:
    """Of a Responses item, which holds a step's arguments and its outcome side by side."""
    rest = {key: value for key, value in item.items() if value and key not in _OUTCOMES + _BOOKKEEPING}
    action = item.get("action")
    if isinstance(action, dict):
        return {key: value for key, value in action.items() if key != "sources"}
    return item.get("arguments") or rest


def item_outcome(item: dict[str, Any]) -> tuple[Any, tuple[File, ...]]:
    if item.get("type") == "image_generation_call" and (files := made(item.get("result"))):
        return files[0].name, files
    action = item.get("action")
    sources = action.get("sources") if isinstance(action, dict) else None
    return next((item[key] for key in _OUTCOMES if item.get(key)), sources or item.get("status")), ()


def made(encoded: Any, media_type: Any = "") -> tuple[File, ...]:
    """The file that a provider sent in base64, if it can be read."""
    with suppress(UsageError):
        if _text(encoded):
            return (File(f"data:{_text(media_type)};base64,{encoded}"),)
    return ()


def readable(outcome: Any) -> str:
    """For a person: pages by title and address, and the rest without what is sealed or empty."""
    if isinstance(outcome, list):
        return "\n".join(map(readable, outcome))
    if not isinstance(outcome, dict):
        return "" if outcome is None else _text(outcome) if isinstance(outcome, str) else str(outcome)
    if _text(outcome.get("url")):
        return f"{_text(outcome.get('title'))} {_text(outcome['url'])}".strip()
    shown = {
        key: text
        for key, value in outcome.items()
        if key != "type" and "encrypted" not in key and value and (text := readable(value))
    }
    lines = shown.values() if len(shown) == 1 else (f"{key}: {text}" for key, text in shown.items())
    return encodable("\n".join(lines))


def citation(source: Any, claim: str = "") -> Citation | None:
    """From any provider's fields. A source with neither address nor title is none."""
    if not isinstance(source, dict):
        return None

    def first(*names: str) -> str:
        return next(filter(None, (_text(source.get(name)) for name in names)), "")

    url, title = first("url", "uri", "source"), first("title", "document_title", "filename")
    if not title and isinstance(source.get("document_index"), int):
        title = f"Document {source['document_index'] + 1}"
    if page := title and (source.get("start_page_number") or source.get("pageNumber")):
        title += f", page {page}"
    return Citation(url, title, first("cited_text", "snippet"), _text(claim)) if url or title else None


def annotated(annotations: Any, text: str) -> Iterator[tuple[Any, str]]:
    """OpenAI's sources, each with the stretch of the text that it marks."""
    for each in annotations if isinstance(annotations, list) else ():
        source = each.get("url_citation", each) if isinstance(each, dict) else None
        if isinstance(source, dict):
            start, end = source.get("start_index"), source.get("end_index")
            yield source, text[start:end] if type(start) is type(end) is int else ""


def first_object(chunk: Any) -> dict[str, Any]:
    """Gemini wraps a source in the name of its kind."""
    values = chunk.values() if isinstance(chunk, dict) else ()
    return next((value for value in values if isinstance(value, dict)), {})


def page(source: dict[str, Any]) -> dict[str, Any]:
    return {"title": source.get("title"), "url": source.get("uri")}


def supported(supports: Iterable[Any], sources: list[dict[str, Any]]) -> list[tuple[Any, str]]:
    """Gemini's sources, each with the words that it supports. If none is tied to any, all are given."""
    found = []
    for support in supports:
        with suppress(AttributeError, LookupError, TypeError):
            claim = (support.get("segment") or {}).get("text", "")
            found += [
                (sources[index], _text(claim))
                for index in support["groundingChunkIndices"]
                if index < len(sources)
            ]
    return found or [(source, "") for source in sources]


def _text(value: Any) -> str:
    return encodable(value) if isinstance(value, str) else ""

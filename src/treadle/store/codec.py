"""Entries as plain JSON: an object with a "type", and the fields that differ from their defaults."""

from __future__ import annotations

import base64
from dataclasses import fields, replace
from typing import Any, get_args

from treadle.core.attachments import File, Image, KeptFile
from treadle.core.entries import Entry, InstructionsImported, Stopped, StopReason
from treadle.core.forms import Form
from treadle.core.messages import Call, Citation, Passage
from treadle.core.usage import Usage

FORMAT = 2
"""Raise this with any change to the entries or the tables that an older Treadle would misread."""

_TAGS = {kind: kind.__name__.lower() for kind in (*get_args(Entry), Passage, Call, Citation, Form, Usage)}
_TAGS[InstructionsImported] = "briefed"  # as format 1 has it
_TYPES: dict[str, Any] = {tag: kind for kind, tag in _TAGS.items()}
_NEVER_SAVED = {"value", "result"}  # a tool's own objects
_ALREADY_JSON = {"arguments", "schema", "answer", "native", "resume"}
_SAVED_FIELDS = {
    kind: [(field.name, field.default) for field in fields(kind) if field.name not in _NEVER_SAVED]
    for kind in _TYPES.values()
}


def to_json(entry: Entry) -> dict[str, Any]:
    """An entry, in the form that a store saves."""
    data: dict[str, Any] = _encode(entry)
    return data


def from_json(data: dict[str, Any], saved: float | None = None) -> Entry:
    """`saved` is the Unix time of saving. Format 1 kept no costs, so they are those of that time."""
    entry: Entry = _decode(data, saved)
    return entry


def _encode(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, KeptFile):
        return {"type": "kept", "path": str(value), "data": base64.b64encode(value.data).decode()}
    if isinstance(value, Image):
        return {"type": "image", "media_type": value.media_type, "data": value.base64}
    if isinstance(value, File):
        return {"type": "file", "name": value.name, "media_type": value.media_type, "data": value.base64}
    if type(value) not in _SAVED_FIELDS:
        return value
    if type(value) is Usage and value.priced_as and value.billed is None:
        value = replace(value, listed=value.cost)
    data = {"type": _TAGS[type(value)]}
    for name, default in _SAVED_FIELDS[type(value)]:
        if (item := getattr(value, name)) != default:
            data[name] = item if name in _ALREADY_JSON else _encode(item)
    return data


def _decode(data: Any, saved: float | None) -> Any:
    if type(data) is list:
        return tuple([_decode(item, saved) for item in data])
    if type(data) is not dict:
        return data
    if data["type"] == "kept":
        return KeptFile(data["path"], base64.b64decode(data["data"]))
    if data["type"] == "image":
        return Image(base64.b64decode(data["data"]), data["media_type"])
    if data["type"] == "file":
        return File(base64.b64decode(data["data"]), data["media_type"], name=data["name"])
    values = {name: item if name in _ALREADY_JSON else _decode(item, saved) for name, item in data.items()}
    kind = _TYPES[values.pop("type")]
    if "images" in values:  # as format 1 has it
        values["attachments"] = values.pop("images")
    if kind is Stopped:
        values["reason"] = StopReason(values["reason"])
    elif kind is Usage and "priced_as" in values:
        values.setdefault("at", saved)
    return kind(**values)

"""Reads a typed answer while it is still being written. For display only: no validator runs."""

from __future__ import annotations

import dataclasses
import functools
import re
import types
import typing
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json

from treadle.tools.output import Output

_GROWTH = 1.01  # Each reading is of the whole text, so a long one is read less often.


class PartialReader:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._opening = re.compile(r"[{\[]" if output.wrapped else r"{")  # It may be in a code fence.
        self._text = ""
        self._read_at = 0
        self._data: Any = None

    def feed(self, piece: str) -> Any:
        """The answer so far; None if this piece has added nothing to it."""
        self._text += piece
        opening = self._opening.search(self._text)
        if opening is None or len(self._text) < self._read_at * _GROWTH:
            return None
        self._read_at = len(self._text)
        try:
            data = from_json(
                self._text[opening.start() :].encode(errors="replace"), allow_partial="trailing-strings"
            )
        except ValueError:
            return None
        data = self._output.unwrapped(data)
        if data in (None, {}, self._data):
            return None
        self._data = data
        return _build(self._output.hint, data)


def _build(hint: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _build(arguments[0], data)
    if origin in (typing.Union, types.UnionType):
        built = (_build(member, data) for member in arguments)
        return next((value for value in built if value is not None), None)
    if origin is list and isinstance(data, list):
        items = (_build(arguments[0] if arguments else Any, item) for item in data)
        return [item for item in items if item is not None]
    if origin is dict and arguments and isinstance(data, dict):
        return {key: _build(arguments[1], item) for key, item in data.items()}
    if fields := _fields(hint):
        return _record(hint, fields, data)
    try:
        return _adapter(hint).validate_python(data)
    except ValidationError:  # half a date, say
        return None


def _record(kind: Any, fields: dict[str, tuple[str, Any]], data: Any) -> Any:
    if not isinstance(data, dict) or not data.keys() <= fields.keys():
        return None
    values = {name: _build(hint, data[key]) if key in data else None for key, (name, hint) in fields.items()}
    if issubclass(kind, BaseModel):
        return kind.model_construct(**values)
    if issubclass(kind, dict):
        return values
    record = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record


@functools.lru_cache(maxsize=256)
def _fields(hint: Any) -> dict[str, tuple[str, Any]]:
    """By JSON key, the name and type of each field of a model, dataclass or TypedDict."""
    if not isinstance(hint, type):
        return {}
    if issubclass(hint, BaseModel):
        return {field.alias or name: (name, field.annotation) for name, field in hint.model_fields.items()}
    if not (dataclasses.is_dataclass(hint) or issubclass(hint, dict)):
        return {}
    try:
        hints = typing.get_type_hints(hint)
    except NameError:  # It names a class that is local to a function.
        hints = dict.fromkeys(hint.__annotations__, Any)
    fields = {name: kind for name, kind in hints.items() if typing.get_origin(kind) is not typing.ClassVar}
    return {name: (name, kind) for name, kind in fields.items()}


_adapter = functools.lru_cache(maxsize=256)(TypeAdapter[Any])

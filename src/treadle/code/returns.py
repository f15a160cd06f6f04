"""The schema of what a tool gives a script. It follows `tools.plain`, which makes those values."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections import abc
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import get_type_hints, is_typeddict

from treadle.core.attachments import File
from treadle.loop.chains import Chain, NestedAgent
from treadle.tools.catalog import AnyTool
from treadle.tools.results import ToolOutput
from treadle.tools.schema import Json
from treadle.tools.signature import return_hint


def schema_of(step: AnyTool | NestedAgent) -> Json:
    """What cannot be told is {}, which lets a script do anything with it."""
    if isinstance(step, Chain):
        return schema_of(step.stages[-1])
    if isinstance(step, NestedAgent):
        hint = step.spec.output.hint if step.spec.output else str
    elif step.returns is not None:
        return dict(step.returns)
    else:
        hint = return_hint(step.function)
    definitions: Json = {}
    return _schema(hint, definitions, ()) | {"$defs": definitions}


def _schema(hint: Any, definitions: Json, within: tuple[Any, ...]) -> Json:
    if hint in within or hint is ToolOutput:
        return {}

    def of(inner: Any) -> Json:
        return _schema(inner, definitions, (*within, hint))

    origin, parameters = typing.get_origin(hint), typing.get_args(hint)
    try:
        if not origin and isinstance(hint, type) and issubclass(hint, File):
            return {"type": "string"}  # The model is shown it, and the script gets a mention.
        if origin in (typing.Union, types.UnionType):
            return {"anyOf": list(map(of, parameters))}
        if origin is tuple and parameters[-1] is not ...:
            return {"type": "array"}
        if origin in (abc.Awaitable, abc.Coroutine):
            return of(parameters[-1])
        if is_typeddict(hint) or (
            not origin and (dataclasses.is_dataclass(hint) or hasattr(hint, "_asdict"))
        ):
            return _record(hint, of)
        if isinstance(origin, type) and not is_typeddict(origin) and not hasattr(origin, "_asdict"):
            if issubclass(origin, abc.Mapping):
                return {"type": "object", "additionalProperties": of(parameters[1])}
            if issubclass(origin, abc.Iterable | abc.AsyncIterable):
                return {"type": "array", "items": of(parameters[0])}
        place = str(len(definitions))
        schema = TypeAdapter(hint).json_schema(
            by_alias=False,
            ref_template=f"#/$defs/{place}/{{model}}",
            schema_generator=_EveryField,
            mode="serialization",
        )
    except Exception:
        return {}
    definitions[place] = schema.pop("$defs", {})
    return schema


def _record(kind: Any, of: abc.Callable[[Any], Json]) -> Json:
    hints = get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else None
    names = names or list(getattr(kind, "_fields", hints))
    properties = {name: of(hints.get(name, Any)) for name in names}
    required = getattr(kind, "__required_keys__", names)
    return {"type": "object", "title": kind.__name__, "properties": properties, "required": required}


class _EveryField(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A field with a default is in the value all the same."""
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)

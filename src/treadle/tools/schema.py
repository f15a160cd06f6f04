"""A tool's JSON Schema, and the check that goes with it: from type hints, or written by hand."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, NoReturn, NotRequired, get_args, get_origin

from treadle.core.errors import UsageError
from treadle.core.json_schema import rewrite
from treadle.core.secrets import find, mask
from treadle.core.text import shorten
from treadle.tools.signature import Signature

_MOST_PROBLEMS = 5
_TYPE_SLIPS = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "none": "null",
}

Json = dict[str, Any]


class Invalid(Exception):
    """The value does not fit. The message is for the model."""


class Schema(NamedTuple):
    json: Json
    # JSON to Python values, or raises Invalid. Unless strict, a type may convert what it is given.
    load: Callable[[bytes, bool | None], Any]


def of_type(hint: Any) -> Schema:
    from pydantic import TypeAdapter, ValidationError

    adapter: TypeAdapter[Any] = TypeAdapter(hint)

    def load(text: bytes, strict: bool | None) -> Any:
        try:
            return adapter.validate_json(text, strict=strict)
        except ValidationError as error:
            raise _invalid([(problem["loc"], problem["msg"]) for problem in error.errors()]) from None

    return Schema(rewrite(adapter.json_schema(), _untitled), load)


def of_signature(signature: Signature, descriptions: Mapping[str, str], tool_name: str) -> Schema:
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    fields = {name: _field(parameter) for name, parameter in signature.open.items()}
    try:
        schema = of_type(
            _typed_dict(fields, signature.other_keywords if signature.takes_any_keyword else None)
        )
    except Exception:
        for name, hint in {**fields, "**kwargs": signature.other_keywords}.items():
            try:
                of_type(_typed_dict({name: hint}, None))
            except Exception as error:
                cause = str(error).split(". ")[0]
                raise UsageError(
                    f"Tool {tool_name!r}: a model cannot write {name!r} in JSON ({cause}). "
                    "Change its type, or type it Context[...] and pass it as context=."
                ) from None
        raise
    for name, described in schema.json["properties"].items():
        if name in descriptions:
            both = dict.fromkeys([described.get("description"), descriptions[name]])
            described["description"] = " ".join(filter(None, both))
        if (parameter := signature.open.get(name)) and _has_plain_default(parameter):
            with contextlib.suppress(PydanticSerializationError, ValueError):
                described.setdefault("default", to_jsonable_python(parameter.default, inf_nan_mode="null"))
    return schema


def without_secrets(schema: Json) -> Json:
    """For the model. A default that is secret is left out, since the model might send its mask back."""
    text = repr(schema)
    if "'default': '" not in text and not find(text):
        return schema

    def is_secret(name: str, default: object) -> bool:
        return (
            isinstance(default, str)
            and len(default) >= 8
            and bool(find(f"{name}={default!r}", labelled=True))
        )

    def cleaned(node: Any, name: str) -> Any:
        if isinstance(node, list):
            return [cleaned(item, name) for item in node]
        if not isinstance(node, dict):
            return mask(node) if isinstance(node, str) else node
        kept = dict(node)
        if name != "properties" and (is_secret(name, node.get("default")) or find(repr(node.get("default")))):
            del kept["default"]
        return {key: cleaned(inner, key) for key, inner in kept.items()}

    return dict(cleaned(schema, ""))


def _typed_dict(fields: Mapping[str, Any], others: Any) -> Any:
    """`others` is the type of any further keys' values, or None if there may be none."""
    # Unlike a model, a TypedDict reserves no names: `json`, `copy` and `_id` are ordinary parameters.
    from pydantic import with_config
    from typing_extensions import TypedDict

    make: Any = TypedDict
    if others not in (None, Any):
        return make("Arguments", fields, extra_items=others)
    return with_config(extra="forbid" if others is None else "allow")(make("Arguments", fields))


def _field(parameter: inspect.Parameter) -> Any:
    hint, default = parameter.annotation, parameter.default
    if get_origin(hint) is NotRequired:
        return NotRequired[_field(parameter.replace(annotation=get_args(hint)[0]))]
    if hint is parameter.empty:
        hint = type(default) if isinstance(default, str | bool) else Any
    if notes := [mark for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, str)]:
        from pydantic import Field

        hint = Annotated[hint, Field(description=notes[0])]
    if _has_plain_default(parameter):
        return NotRequired[hint]
    return hint if default is parameter.empty else Annotated[hint, default]


def _has_plain_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is not parameter.empty and type(parameter.default).__name__ != "FieldInfo"


def by_hand(parameters: Mapping[str, Any], tool_name: str) -> Schema:
    import jsonschema_rs
    from pydantic_core import from_json

    schema = {"type": "object", "properties": {}, **rewrite(dict(parameters), _without_slips)}
    try:
        validator = jsonschema_rs.validator_for(schema, retriever=_refuse)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise UsageError(
            f"Tool {tool_name!r} has a faulty JSON Schema: {str(error).splitlines()[0]}"
        ) from None

    def load(text: bytes, strict: bool | None) -> Any:
        value = from_json(text)
        if not validator.is_valid(value):
            raise _invalid(
                [(problem.instance_path, problem.message) for problem in validator.iter_errors(value)]
            )
        return value

    return Schema(schema, load)


def _refuse(address: str) -> NoReturn:
    raise ValueError(f"references to other documents, such as {address}, are not followed")


def _invalid(problems: list[tuple[Any, str]]) -> Invalid:
    places = [(".".join(map(str, path)), shorten(why, 300)) for path, why in problems[:_MOST_PROBLEMS]]
    return Invalid("; ".join(f"{place}: {why}" if place else why for place, why in places))


def _untitled(node: Json) -> Json:
    node.pop("title", None)  # It repeats the name, and costs tokens.
    return node


def _without_slips(node: Json) -> Json:
    given = node.get("type")
    names = [str(name).lower() for name in (given if isinstance(given, list) else [given])]
    if "any" in names:
        del node["type"]
    elif given is not None:
        mended = [_TYPE_SLIPS.get(name, name) for name in names]
        node["type"] = mended if isinstance(given, list) else mended[0]
    if isinstance(node.get("required"), bool):  # Its object has taken note of it.
        del node["required"]
    if isinstance(properties := node.get("properties"), dict):
        marked = [
            name
            for name, inner in properties.items()
            if isinstance(inner, dict) and inner.get("required") is True
        ]
        if marked:
            node["required"] = list(dict.fromkeys([*node.get("required", ()), *marked]))
    return node

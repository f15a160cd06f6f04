"""Mends arguments that have one meaning. The declared type decides; valid input is left as it is."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from treadle.tools.schema import Invalid, Json

_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ENVELOPES = ("arguments", "parameters", "args", "input", "properties")


def without_strays(arguments: Json, schema: Json, may_drop: bool) -> Json:
    """Refuse keys that the tool does not take: without its dry_run or append, a call does something else.

    A tool that changes nothing `may_drop` them, unless one may stand for a parameter that was left out.
    """
    known = schema.get("properties", {})
    strays = [key for key in arguments if key not in known]
    if not strays:
        return arguments
    if len(arguments) == 1 and strays[0] in _ENVELOPES and isinstance(arguments[strays[0]], dict):
        return without_strays(arguments[strays[0]], schema, may_drop)
    import difflib

    omitted = [name for name in known if name not in arguments]
    for stray in strays:
        if meant := difflib.get_close_matches(stray.lower(), omitted, n=1):
            raise _no_such("parameter", stray, meant)
    if not may_drop or (omitted and len(strays) == len(arguments)):
        raise _no_such("parameter", strays[0], known)
    return {key: value for key, value in arguments.items() if key in known}


def refuse_nested_strays(value: Any, schema: Any, root: Json) -> None:
    if not isinstance(value, list | dict):
        return
    kind = "array" if isinstance(value, list) else "object"
    shapes = [shape for shape in alternatives(schema, root) if _kinds(shape) & {kind, None}]
    for key, item in enumerate(value) if isinstance(value, list) else value.items():
        places = [place for shape in shapes if (place := _place_of(key, shape)) is not None]
        if shapes and not places:
            raise _no_such("field", str(key), [name for shape in shapes for name in shape["properties"]])
        refuse_nested_strays(item, {"anyOf": places}, root)


def _place_of(key: str | int, shape: Json) -> Any:
    """The schema of an item or a field; None if the shape has fields, and this is not one."""
    if isinstance(key, int):
        fixed = shape.get("prefixItems", ())
        return fixed[key] if key < len(fixed) else shape.get("items", {})
    if "properties" not in shape:
        return shape.get("additionalProperties", {})
    return shape["properties"].get(key, shape.get("additionalProperties"))


def _no_such(what: str, stray: str, known: Iterable[str]) -> Invalid:
    return Invalid(f"there is no {what} {stray!r}. Use {' or '.join(map(repr, known)) or 'none'}")


def mend(value: Any, schema: Any, root: Json, name: str = "") -> Any:
    options = alternatives(schema, root)
    kinds = {kind for option in options for kind in _kinds(option)}
    if not kinds or None in kinds:
        return value
    if _KINDS.get(type(value), "null") not in kinds:
        if isinstance(value, bool) or _is_not_finite(value):  # Pydantic would make a number of it.
            given = "true or false" if isinstance(value, bool) else repr(value)
            raise Invalid(f"{name}: must be {' or '.join(sorted(map(str, kinds)))}, not {given}")
        value = _converted(value, kinds)
    fitting = [option for option in options if _KINDS.get(type(value)) in _kinds(option)]
    if len(fitting) != 1:
        return value
    if isinstance(value, list):
        return [mend(item, fitting[0].get("items"), root, name) for item in value]
    if isinstance(value, dict):
        return _mend_object(value, fitting[0], root)
    if isinstance(value, str) and value not in (choices := fitting[0].get("enum", [value])):
        alike = [choice for choice in choices if str(choice).casefold() == value.casefold()]
        return alike[0] if len(alike) == 1 else value
    return value


def _mend_object(value: Json, schema: Json, root: Json) -> Json:
    mended = {}
    for key, item in value.items():
        inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        kinds = {kind for option in alternatives(inner, root) for kind in _kinds(option)}
        # Where null is not allowed, it means "the default".
        if item is not None or kinds & {"null", None} or key in schema.get("required", ()):
            mended[key] = mend(item, inner, root, key)
    return mended


def _is_not_finite(value: Any) -> bool:
    """A "nan" amount would get past every check of the form `amount > 100`."""
    try:
        return isinstance(value, str) and not math.isfinite(float(value))
    except ValueError:
        return False


def _converted(value: Any, kinds: set[str | None]) -> Any:
    from pydantic_core import from_json

    if type(value) is int and "string" in kinds and "number" not in kinds:
        return str(value)
    if isinstance(value, str):
        try:
            parsed = from_json(
                value.lower() if re.fullmatch("True|False", value) else value, allow_inf_nan=False
            )
        except ValueError:
            return value
        kind = _KINDS.get(type(parsed), "null")
        if kind in kinds or (kind == "integer" and "number" in kinds):
            return parsed
    return value


def alternatives(schema: Any, root: Json, depth: int = 0) -> list[Json]:
    """The alternatives that a schema allows, with references followed."""
    if not isinstance(schema, dict) or depth > 8:
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return alternatives(target, root, depth + 1)
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return [option for branch in branches for option in alternatives(branch, root, depth + 1)]
    return [schema]


def _kinds(schema: Json) -> set[str | None]:
    kind = schema.get("type")
    return set(kind) if isinstance(kind, list) else {kind}

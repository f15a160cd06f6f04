"""Tools as Python signatures, which take half the tokens of their schemas and are what small models know."""

from __future__ import annotations

import json
from typing import Any

from treadle.core.request import ToolSpec
from treadle.models.control_tokens import defuse
from treadle.models.schemas import Schema, as_object, inlined

_TYPES = {"integer": "int", "number": "float", "string": "str", "boolean": "bool", "object": "dict"}


def parameters(tool: ToolSpec) -> Schema:
    """The tool's schema as one object, with no references."""
    if parameters not in tool.wire:
        tool.wire[parameters] = as_object(inlined(tool.parameters))
    schema: Schema = tool.wire[parameters]
    return schema


def default(tool: ToolSpec, key: str) -> Any:
    schema = parameters(tool)["properties"].get(key)
    return schema.get("default") if isinstance(schema, dict) else None


def choices(schema: Any) -> list[Any]:
    """The values that a parameter's schema lists, if it takes only one of them."""
    if not isinstance(schema, dict):
        return []
    own = [schema["const"]] if "const" in schema else schema.get("enum", ())
    return [*own, *(choice for option in schema.get("anyOf", ()) for choice in choices(option))]


def is_choice(schema: Any) -> bool:
    """Whether a parameter takes only values that its schema lists."""
    if not isinstance(schema, dict):
        return False
    return bool(choices(schema)) or any(map(is_choice, [*schema.get("anyOf", ()), schema.get("items")]))


def signature(tool: ToolSpec) -> str:
    schema = parameters(tool)
    declared, notes = [], [tool.description]
    for name, part in schema["properties"].items():
        declared.append(
            f"{name}: {type_name(part)}"
            + ("" if name in schema.get("required", ()) else f" = {default(tool, name)!r}")
        )
        if isinstance(part, dict) and part.get("description"):
            notes.append(f"{name}: {part['description']}")
    docstring = "\n    ".join(" ".join(note.split()) for note in notes if note)
    return defuse(f'def {tool.name}({", ".join(declared)}):\n    """{docstring}"""')


def type_name(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "Any"
    if "enum" in schema or "const" in schema:
        choices = schema.get("enum") or [schema.get("const")]
        return "|".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
    kind = schema.get("type", "Any")
    options = [schema | {"type": one} for one in kind] if isinstance(kind, list) else schema.get("anyOf")
    if options := options or schema.get("oneOf"):
        return "|".join(text for text in map(type_name, options) if text != "null")
    if kind == "array":
        return f"list[{type_name(schema.get('items'))}]"
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {type_name(part)}" for name, part in fields.items()) + "}"
    return str(schema.get("format") or _TYPES.get(kind, kind))

"""JSON Schema in the forms that servers take. Arguments are still checked against the full schema."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote

from treadle.core.json_schema import rewrite, walk

Schema = dict[str, Any]

_STRUCTURE = {"type", "title", "description", "properties", "required", "additionalProperties", "items"}
_STRUCTURE |= {"enum", "const", "anyOf", "$ref", "$defs", "format"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_LARGEST_COUNT = 200  # A grammar spells out each repetition.
_PLAIN_PATTERN = r"\^(?:[\w \[\]|.,:@/+*-]|\{\d\d?(?:,\d\d?)?\})*\$"  # They fail on most other syntax.
_MOST_INLINED = 500  # References to references can double a schema at each level.


def closed(schema: Schema) -> Schema:
    """Forbid keys that the schema does not list, unless it asks for them."""
    shut: Schema = rewrite(
        schema, lambda node: {"additionalProperties": False} | node if "properties" in node else node
    )
    return shut


def fits_openai(schema: Schema) -> bool:
    """Whether OpenAI's strict mode takes the schema as it is."""
    nodes = list(walk(schema))
    return (
        "anyOf" not in schema
        and sum(len(node.get("enum", ())) for node, _ in nodes) <= 250
        and len(nodes) <= 1000
        and all(
            depth <= 10
            and _is_plain(node, _BOUNDS)
            and set(node.get("required", ())) == set(node.get("properties", ()))
            for node, depth in nodes
        )
    )


def fits_anthropic(schema: Schema) -> bool:
    nodes = [node for node, _ in walk(inlined(schema))]  # A recursive reference leaves an open object.
    return (
        all(_is_plain(node, {"default"}) for node in nodes)
        and sum(len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes) <= 24
        and sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes) <= 16
    )


def inlined(schema: Schema) -> Schema:
    """Replace references by what they name. One that refers to itself becomes any object."""
    budget = _MOST_INLINED

    def expand(part: Schema, within: tuple[str, ...]) -> Schema:
        def resolve(node: Schema) -> Schema:
            nonlocal budget
            reference = node.pop("$ref", None)
            if not isinstance(reference, str):
                return node
            target = _pointed_at(schema, reference)
            budget -= 1
            if not isinstance(target, dict):
                return node
            if reference in within or budget < 0 or len(within) > 20:
                return {"type": target.get("type", "object")} | node
            return expand(target, (*within, reference)) | node

        bare = {key: value for key, value in part.items() if key not in ("$defs", "definitions")}
        expanded: Schema = rewrite(bare, resolve)
        return expanded

    return expand(schema, ("#",))


def _pointed_at(schema: Schema, reference: str) -> Any:
    """What an anchor or a JSON Pointer names, or None."""
    place, _, pointer = unquote(reference).partition("#")
    if place or pointer[:1] not in ("", "/"):
        named = (
            node for node, _ in walk(schema) if reference in (node.get("$id"), f"#{node.get('$anchor')}")
        )
        return next(named, None)
    target: Any = schema
    for step in pointer.split("/")[1:]:
        items = {str(at): item for at, item in enumerate(target)} if isinstance(target, list) else target
        target = items.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(items, dict) else None
    return target


def for_grammar(schema: Schema) -> Schema:
    """For servers that compile a schema into a grammar, or that read only its plainest keywords."""

    def simplify(node: Schema) -> Schema:
        if "pattern" in node and not re.fullmatch(_PLAIN_PATTERN, str(node["pattern"])):
            rule = f"Must match the regular expression {node.pop('pattern')}"
            node["description"] = f"{node.get('description', '')} {rule}".lstrip()
        for key in _COUNTS:
            if isinstance(node.get(key), int | float) and node[key] > _LARGEST_COUNT:
                del node[key]
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        if node.get("items") is True:
            node["items"] = {}
        if isinstance(properties := node.get("properties"), dict):
            node["properties"] = {k: {} if v is True else v for k, v in properties.items() if v is not False}
        return node

    simple: Schema = rewrite(inlined(schema), simplify)
    return simple


def as_object(schema: Schema) -> Schema:
    """Hosted providers want a tool's root to be a plain object that lists its properties."""
    references = (str(node["$ref"]) for node, _ in walk(schema) if "$ref" in node)
    if "$ref" in schema or any(re.match(r"#/(?:any|one|all)Of/", reference) for reference in references):
        schema = inlined(schema)  # What they point at is about to go.
    root = {key: value for key, value in schema.items() if key not in ("$schema", "anyOf", "oneOf", "allOf")}
    properties = dict(schema.get("properties", {}))
    for key in ("anyOf", "oneOf", "allOf"):
        for option in inlined(schema)[key] if key in schema else ():
            properties = (option.get("properties", {}) if isinstance(option, dict) else {}) | properties
    whole: Schema = rewrite(
        root | {"type": "object", "properties": properties},
        lambda node: node | {"items": {}} if node.get("type") == "array" and "items" not in node else node,
    )
    return whole


def _is_plain(node: Schema, also_allowed: set[str]) -> bool:
    if node.keys() - _STRUCTURE - also_allowed:
        return False
    children = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items", {})]
    if not all(isinstance(child, dict) for child in children):
        return False
    if "$ref" in node:
        return len(node) == 1 and node["$ref"].startswith("#/$defs/")
    kind = node.get("type", "")
    return (
        bool(kind or "anyOf" in node)
        and node.get("format") in _FORMATS
        and ("object" not in kind or ("properties" in node and node.get("additionalProperties") is False))
        and ("array" not in kind or "items" in node)
    )

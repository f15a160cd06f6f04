"""Visits each schema in a JSON Schema, and no data: a property or a default may be called "type" too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

_BY_NAME = {"properties", "$defs", "definitions", "patternProperties"}
_ONE_OR_LIST = {"items", "prefixItems", "contains", "additionalProperties", "propertyNames"}
_ONE_OR_LIST |= {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}


def rewrite(schema: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A copy with `change` applied to every schema, outermost first. It may alter its argument."""
    if not isinstance(schema, dict):
        return schema
    return _map_children(change(dict(schema)), lambda child: rewrite(child, change))


def walk(schema: Any, depth: int = 0) -> Iterator[tuple[dict[str, Any], int]]:
    """Every schema with its depth. Those written as `true` or `false` are left out."""
    if isinstance(schema, dict):
        yield schema, depth
        children: list[Any] = []
        _map_children(schema, children.append)
        for child in children:
            yield from walk(child, depth + 1)


def _map_children(schema: dict[str, Any], function: Callable[[Any], Any]) -> dict[str, Any]:
    mapped = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            mapped[key] = {name: function(child) for name, child in value.items()}
        elif key in _ONE_OR_LIST:
            mapped[key] = list(map(function, value)) if isinstance(value, list) else function(value)
    return mapped

"""Other names for parameters such as `$filter` or `ids[]`, for which Claude refuses the whole request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from treadle.core.json_schema import rewrite, walk
from treadle.core.messages import Call, Message, Reply
from treadle.core.request import Request, ToolSpec
from treadle.models.schemas import Schema, inlined

_PLAIN = r"[A-Za-z0-9_.-]{1,64}"


class Aliases:
    """Of one tool. A name has the same alias at every depth, and no alias is some parameter's real name."""

    def __init__(self, tool: ToolSpec) -> None:
        names = dict.fromkeys(name for node, _ in walk(tool.parameters) for name in _properties(node))
        self.outward: dict[str, str] = {}
        for name in names:
            if not re.fullmatch(_PLAIN, name):
                alias = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("_")[:56] or "value"
                number = 1
                while alias in names or alias in self.outward.values():
                    number += 1
                    alias = f"{stem}_{number}"
                self.outward[name] = alias
        self.inward = {alias: name for name, alias in self.outward.items()}
        if self.outward:
            self._real = inlined(tool.parameters)
            self.tool = replace(tool, parameters=rewrite(self._real, self._rename))

    def sent(self, call: Call) -> Call:
        return replace(call, arguments=_rekeyed(call.arguments, [self._real], self.outward))

    def received(self, call: Call) -> Call:
        return replace(call, arguments=_rekeyed(call.arguments, [self.tool.parameters], self.inward))

    def _rename(self, node: Schema) -> Schema:
        if properties := _properties(node):
            node["properties"] = dict(self._described(name, schema) for name, schema in properties.items())
        if isinstance(node.get("required"), list):
            node["required"] = [self.outward.get(name, name) for name in node["required"]]
        return node

    def _described(self, name: str, schema: Any) -> tuple[str, Any]:
        """Descriptions and complaints about arguments use the real name, so the model is told it."""
        if name in self.outward and isinstance(schema, dict):
            schema = schema | {"description": f"({name}) {schema.get('description', '')}".rstrip()}
        return self.outward.get(name, name), schema


def needed_by(tools: Sequence[ToolSpec]) -> dict[str, Aliases]:
    every = {
        tool.name: tool.wire.get(Aliases) or tool.wire.setdefault(Aliases, Aliases(tool)) for tool in tools
    }
    return {name: aliases for name, aliases in every.items() if aliases.outward}


def sent(request: Request, by_tool: dict[str, Aliases]) -> Request:
    key, on_call = (Aliases, repr([(name, one.outward) for name, one in by_tool.items()])), request.on_call

    def convert(message: Message) -> Message:
        if not isinstance(message, Reply):
            return message
        if key not in message.wire:  # Made once, so that its encoding is kept too.
            parts = (
                by_tool[part.name].sent(part) if isinstance(part, Call) and part.name in by_tool else part
                for part in message.parts
            )
            message.wire[key] = replace(message, parts=tuple(parts))
        converted: Reply = message.wire[key]
        return converted

    return replace(
        request,
        messages=[convert(message) for message in request.messages],
        tools=[by_tool[tool.name].tool if tool.name in by_tool else tool for tool in request.tools],
        on_call=(lambda call: on_call(_received(call, by_tool))) if on_call else None,
    )


def received(reply: Reply, by_tool: dict[str, Aliases]) -> Reply:
    parts = (_received(part, by_tool) if isinstance(part, Call) else part for part in reply.parts)
    return replace(reply, parts=tuple(parts))


def _received(call: Call, by_tool: dict[str, Aliases]) -> Call:
    return by_tool[call.name].received(call) if call.name in by_tool else call


def _rekeyed(value: Any, schemas: list[Any], names: dict[str, str]) -> Any:
    """Only keys that a schema lists at that place are renamed: those of a free-form object are data."""
    options = [schema for schema in schemas if isinstance(schema, dict)]
    for option in options:  # It grows as it is read.
        nested = (one for key in ("anyOf", "oneOf", "allOf") for one in option.get(key, ()))
        options += [one for one in nested if isinstance(one, dict)]
    if isinstance(value, list):
        items = [one for option in options for one in (option.get("items"), *option.get("prefixItems", ()))]
        return [_rekeyed(item, items, names) for item in value]
    if not (isinstance(value, dict) and options):
        return value
    renamed = {}
    for key, item in value.items():
        listed = [_properties(option)[key] for option in options if key in _properties(option)]
        inner = listed or [option.get("additionalProperties") for option in options]
        renamed[names.get(key, key) if listed else key] = _rekeyed(item, inner, names)
    return renamed


def _properties(node: Schema) -> Schema:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}

"""JSON Schemas as Python types, which the model reads and the checker holds a script to."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Container
from typing import Any

from treadle.tools.schema import Json

IMPORTS = ("Any", "Literal", "Mapping", "NotRequired", "Sequence", "TypedDict")
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_DEEPEST = 12


def identifier(name: str, taken: Container[str] = ()) -> str:
    name = re.sub(r"\W|^(?=\d|$)", "_", name, flags=re.ASCII)
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def remark(schema: Any) -> str:
    """What a type leaves unsaid, on one line."""
    if not isinstance(schema, dict):
        return ""
    shapes = [schema, *(shape for shape in schema.get("anyOf", ()) if isinstance(shape, dict))]
    formats = [f"({shape['format']})" for shape in shapes if "format" in shape]
    return one_line(" ".join([*formats, str(schema.get("description", ""))]))


def one_line(text: str) -> str:
    return " ".join(text.split())


class Types:
    """The TypedDicts of a set of functions. One that several share is declared once."""

    def __init__(self) -> None:
        self.taken = {*vars(builtins), *IMPORTS}  # in the script's globals
        self.declared: dict[str, str] = {}
        self.notes: dict[str, str] = {}  # for the model only, since a server's text is no safe source code
        self.used: dict[str, None] = {}  # since it was last cleared
        self._names: dict[tuple[str, str], str] = {}

    def annotation(self, schema: Any, root: Json, name: str, within: tuple[str, ...] = ()) -> str:
        """`name` is for an object that has none. `within` has the references that led here."""
        if not isinstance(schema, dict) or len(within) > _DEEPEST:
            return "Any"
        if isinstance(reference := schema.get("$ref"), str):
            if reference in within:
                return "Any"
            target: Any = root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            return self.annotation(target, root, reference.rpartition("/")[2], (*within, reference))
        within = (*within, "")
        if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
            plain = all(choice is None or isinstance(choice, str | int) for choice in choices)
            return f"Literal[{', '.join(map(repr, choices))}]" if plain else "Any"
        kind = schema.get("type", "object" if "properties" in schema else None)
        options = [schema | {"type": one} for one in kind] if isinstance(kind, list) else None
        if options := options or schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(self.annotation(each, root, name, within) for each in options))
        if kind == "array":
            items = None if "prefixItems" in schema else schema.get("items")
            return f"list[{self.annotation(items, root, name, within)}]"
        if kind != "object":
            return _SCALARS.get(str(kind), "Any")
        others = schema.get("additionalProperties")
        if schema.get("properties") and not others:
            return self._typed_dict(schema, root, name, within)
        others = None if schema.get("properties") else others
        return f"dict[str, {self.annotation(others, root, name, within)}]"

    def _typed_dict(self, schema: Json, root: Json, name: str, within: tuple[str, ...]) -> str:
        fields = []
        for key, part in schema["properties"].items():
            hint = self.annotation(part, root, key, within)
            fields.append(f"{key!r}: {hint if key in schema.get('required', ()) else f'NotRequired[{hint}]'}")
        body = "{" + ", ".join(fields) + "}"
        name = str(schema.get("title") or name)
        wanted = "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))
        if (wanted, body) not in self._names:
            name = self._names[wanted, body] = identifier(wanted, self.taken)
            self.taken.add(name)
            self.declared[name] = f"{name} = TypedDict({name!r}, {body})"
            remarks = {one_line(key): remark(part) for key, part in schema["properties"].items()}
            self.notes[name] = "; ".join(f"{key}: {text}" for key, text in remarks.items() if text)
        self.used[self._names[wanted, body]] = None
        return self._names[wanted, body]

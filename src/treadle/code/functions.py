"""Tools as a script's functions: their names, their signatures, and the call that each use comes to."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from treadle.code import returns
from treadle.code.annotations import IMPORTS, Types, identifier, one_line, remark
from treadle.core.messages import Call
from treadle.core.secrets import mask
from treadle.tools.catalog import AnyTool, Catalog
from treadle.tools.schema import Json

_UNDECLARED = ("map", "filter", "format")  # Monty has these, but its checker does not know it.


class Function:
    def __init__(self, tool: AnyTool, name: str, types: Types) -> None:
        self.name, self._tool = name, tool
        schema = tool.spec.parameters
        required = schema.get("required", ())
        self._keys: dict[str, str] = {}  # the schema's, by their names in Python
        types.used.clear()
        declared, notes = [], [one_line(tool.spec.description)]
        for key in sorted(schema["properties"], key=lambda key: key not in required):
            part, parameter = schema["properties"][key], identifier(key, self._keys)
            self._keys[parameter] = key
            default = "" if key in required else f" = {_default(part)}"
            declared.append(f"{parameter}: {types.annotation(part, schema, key)}{default}")
            if text := remark(part):
                notes.append(f"{parameter}: {text}")
        if tool.takes_strays():
            declared.append(f"**{identifier('others', self._keys)}: Any")
        returned = returns.schema_of(tool)
        result = types.annotation(returned, returned, f"{name}_result")
        self.signature = f"({', '.join(declared)}) -> {result}"
        # For the checker, which would refuse a list of ints as a list of floats, or a TypedDict as a dict.
        lenient = re.sub(r"\blist\[(?!str\])", "Sequence[", ", ".join(declared)).replace("dict[", "Mapping[")
        self.stub = f"({lenient}) -> {result}"
        self.notes = [note for note in notes if note]
        self.types = list(types.used)

    def call(self, positional: Sequence[Any], keywords: Json) -> Call:
        """Raises what Python would. The rest is for the tool's schema to say, as with any call."""
        if len(positional) > len(self._keys):
            raise TypeError(f"{self.name}() takes {len(self._keys)} arguments, not {len(positional)}")
        arguments = dict(zip(self._keys.values(), positional, strict=False))
        for name, value in keywords.items():
            if (key := self._keys.get(name, name)) in arguments:
                raise TypeError(f"{self.name}() got two values for {name!r}")
            arguments[key] = value
        json.dumps(arguments, allow_nan=False)
        return Call("", self._tool.name, arguments)


class Functions:
    def __init__(self, catalog: Catalog) -> None:
        self.types = Types()
        # A tool whose name is good as it is keeps it.
        names = sorted(catalog.tools, key=lambda name: not name.isidentifier())
        self.name_of = {name: self._reserve(name) for name in names}
        self.twin_of = {name: self._reserve(f"{name}_async") for name in self.name_of.values()}
        self.called: dict[str, Function] = {}  # by its name and by its twin's
        self.writes = {self.name_of[name] for name, given in catalog.tools.items() if not given.read_only}
        stubs = [f"def {name}(*values: Any) -> Any: ..." for name in _UNDECLARED]
        for name, given in catalog.tools.items():
            function = Function(given, self.name_of[name], self.types)
            twin = self.twin_of[function.name]
            self.called[function.name] = self.called[twin] = function
            stubs += [
                f"def {function.name}{function.stub}: ...",
                f"async def {twin}{function.stub}: ...",
            ]
        self.stubs = "\n".join(
            [f"from typing import {', '.join(IMPORTS)}", *self.types.declared.values(), *stubs]
        )

    def describe(self, tool_names: Iterable[str]) -> str:
        """For the model: these functions, after the types that they use."""
        functions = [self.called[self.name_of[name]] for name in tool_names]
        lines = []
        for name in dict.fromkeys(name for function in functions for name in function.types):
            note = self.types.notes[name]
            lines.append(self.types.declared[name] + (f"  # {note}" if note else ""))
        for function in functions:
            lines += [f"def {function.name}{function.signature}", *(f"  # {note}" for note in function.notes)]
        return mask("\n".join(lines))

    def _reserve(self, name: str) -> str:
        name = identifier(name, self.types.taken)
        self.types.taken.add(name)
        return name


def _default(schema: Any) -> str:
    default = schema.get("default", ...) if isinstance(schema, dict) else ...
    return repr(default) if default is None or isinstance(default, str | int | float) else "..."

"""A typed result: the schema that the model is given, and the reading of its answer."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from treadle.core import notes
from treadle.core.errors import UsageError
from treadle.tools.schema import Invalid, of_type


class Output:
    def __init__(self, hint: Any) -> None:
        self.hint = hint
        try:
            schema, self._load = of_type(hint)
        except Exception as error:
            cause = str(error).split(". ")[0]
            raise UsageError(
                f"output= must be a type that JSON can hold, such as a dataclass: {cause}."
            ) from None
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        if "$ref" in schema:
            schema = definitions["$defs"][schema["$ref"].rpartition("/")[2]]
        # Providers want an object at the root.
        self.wrapped = schema.get("type") != "object"
        if self.wrapped:
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        self.schema = schema | definitions
        self.instructions = notes.answer_as(json.dumps(self.schema, ensure_ascii=False))

    def parse(self, text: str) -> Any:
        """Raises `Invalid`, with what was wrong with the likeliest reading."""
        problems = []
        for candidate in self._readings(text.strip()):
            try:
                return self._load(candidate.encode(errors="replace"), None)
            except Invalid as problem:
                problems.append(problem)
        raise problems[0]

    def _readings(self, text: str) -> Iterator[str]:
        if not text.startswith(("{", "[")):
            fenced = re.findall(r"```(?:json)?(.*?)```", text, re.DOTALL | re.IGNORECASE)
            text = fenced[0].strip() if len(fenced) == 1 else text
        if self.wrapped:
            try:
                value = json.loads(text)
            except (ValueError, RecursionError):
                yield json.dumps(text)  # A bare word, for a choice.
            else:
                if isinstance(value, dict) and value.keys() == {"value"}:
                    yield json.dumps(value["value"])
        yield text

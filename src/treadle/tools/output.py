"""A typed result: the schema that the model is given, and the reading of its answer."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from treadle.core import notes
from treadle.core.errors import UsageError
from treadle.tools.schema import Invalid, of_type

_SCALAR = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|-?\d[\d.eE+-]*')


class Value(NamedTuple):
    """A string or a number in an answer."""

    written: str  # as the answer spells it
    text: str  # as the user gets it

    def rewritten(self, text: str) -> str:
        return self.written if text == self.text else json.dumps(text, ensure_ascii=False)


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

    def unwrapped(self, data: Any) -> Any:
        """An answer may come with the wrapper that its schema asks for, or bare."""
        has_wrapper = self.wrapped and isinstance(data, dict) and data.keys() == {"value"}
        return data["value"] if has_wrapper else data

    def split(self, answer: str) -> list[str | Value]:
        """An answer that fits, as its values and the JSON between them. Prose around it is left out."""
        text = _unfenced(answer.strip())
        try:
            json.loads(text)
        except ValueError:  # A bare word, for a choice.
            return [Value(text, text)]
        fields = _field_names(self.schema)
        pieces: list[str | Value] = []
        end = 0
        for found in _SCALAR.finditer(text):
            string, is_key = found.groups()
            value = Value(string, json.loads(string)) if string else Value(found[0], found[0])
            if value.text.strip() and not (is_key and value.text in fields):
                pieces += [text[end : found.start()], value]
                end = found.start() + len(value.written)
        return [*pieces, text[end:]]

    def _readings(self, answer: str) -> Iterator[str]:
        text = _unfenced(answer)
        if self.wrapped:
            try:
                value = json.loads(text)
            except (ValueError, RecursionError):
                yield json.dumps(text)  # A bare word, for a choice.
            else:
                if (inner := self.unwrapped(value)) is not value:
                    yield json.dumps(inner)
        yield text


def _unfenced(text: str) -> str:
    if text.startswith(("{", "[")):
        return text
    fenced: list[str] = re.findall(r"```(?:json)?(.*?)```", text, re.DOTALL | re.IGNORECASE)
    return fenced[0].strip() if len(fenced) == 1 else text


def _field_names(schema: object) -> set[str]:
    """The keys that the program chose. Any other is the model's own text."""
    if isinstance(schema, list):
        return {name for item in schema for name in _field_names(item)}
    if isinstance(schema, dict):
        return {*schema.get("properties", ()), *_field_names(list(schema.values()))}
    return set()

"""A tool's question to the person, in mid-call. It waits, and is answered, as an approval does."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from treadle.core.errors import OutcomeUnknown, UsageError
from treadle.core.secrets import mask
from treadle.core.text import encodable, shorten


@dataclass(frozen=True)
class Form:
    """All of it is the asker's own text, to be shown as text."""

    message: str
    schema: dict[str, Any]  # a JSON Schema object with flat fields; with no fields, it asks for a yes or a no
    url: str = ""  # a page that the person is asked to visit

    def check(self, answer: object) -> dict[str, Any]:
        """The answer as it will be saved and sent, with the defaults filled in. Raises `UsageError`."""
        import jsonschema_rs

        fields = self.schema.get("properties", {})
        if not isinstance(answer, Mapping) or not answer.keys() <= fields.keys():
            raise UsageError(f"The answer must be a mapping of these fields: {', '.join(fields) or 'none'}.")
        given = {name: field.get("default") for name, field in fields.items()} | dict(answer)
        try:
            typed = {name: _typed(value, fields[name]) for name, value in given.items() if value is not None}
            text = encodable(json.dumps(typed, allow_nan=False, ensure_ascii=False))
            values: dict[str, Any] = json.loads(text)
            validator = jsonschema_rs.validator_for(self.schema, validate_formats=True, retriever=_refuse)
            problem = next(validator.iter_errors(values), None)
        except (TypeError, ValueError, jsonschema_rs.ReferencingError) as error:
            raise UsageError(f"The answer cannot be checked: {str(error).splitlines()[0]}.") from None
        if mask(text) != text:
            raise UsageError("The answer holds a secret, which would be saved. Leave it out, or decline.")
        if problem:
            place = "".join(f"{name}: " for name in problem.instance_path[:1])
            raise UsageError(f"The answer does not fit: {place}{shorten(problem.message, 300)}.")
        return values


def _typed(value: object, field: dict[str, Any]) -> object:
    """A person types numbers as text, and as JSON would not: .5, or 07."""
    if isinstance(value, str) and field.get("type") in ("integer", "number"):
        with suppress(ValueError):
            return int(value)
        with suppress(ValueError):
            if math.isfinite(number := float(value)):
                return number
    return value


def _refuse(address: str) -> NoReturn:
    raise ValueError(f"{address} is not fetched")


class NeedsAnswer(OutcomeUnknown):
    """Raised by a tool, which is called again with the `Answer`. In a chain, it is a failure."""

    def __init__(self, form: Form, progress: str) -> None:
        super().__init__("it has a question for the user, which it can put only when it is called by itself.")
        self.form = form
        self.progress = progress  # what the tool needs in order to go on, even in another process


class Answer(NamedTuple):
    values: dict[str, Any] | None  # None if the person declined
    progress: str


ANSWER: ContextVar[Answer | None] = ContextVar("treadle_answer", default=None)

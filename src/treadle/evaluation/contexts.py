"""A case's context, as the type that the agent's functions take."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from treadle import UsageError


class Contexts:
    def __init__(self, needs: Sequence[Any]) -> None:
        self._needs = needs
        self._adapters: list[TypeAdapter[Any]] | None = None

    def of(self, given: object) -> object:
        """A new one each time, unless it is an object from Python, which is the caller's to share."""
        if not isinstance(given, dict | list | str | int | float):
            return self.checked(given)
        problem = None
        for adapter in self._types():
            try:
                return self.checked(adapter.validate_python(copy.deepcopy(given), extra="forbid"))
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, ("context", *first["loc"])))
                problem = problem or UsageError(f"{place}: {first['msg']}.")
            except UsageError as error:  # Another function takes a narrower type.
                problem = problem or error
        if problem:
            raise problem
        return self.checked(copy.deepcopy(given))

    def checked(self, context: object) -> object:
        for need in self._needs:
            if context is None and need.required:
                raise UsageError(f'{need.owner!r} takes a Context. Give the case a "context".')
            need.check(context)
        return context

    def _types(self) -> list[TypeAdapter[Any]]:
        if self._adapters is None:
            try:
                self._adapters = [TypeAdapter(need.hint) for need in self._needs]
            except PydanticUserError:
                raise UsageError(
                    "its context cannot be made from JSON. Name a function with --context or context=."
                ) from None
        return self._adapters

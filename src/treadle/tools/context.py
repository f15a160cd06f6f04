"""Whether a run's `context=` suits the functions that take one."""

from __future__ import annotations

import types
import typing
from typing import Annotated, Any, NamedTuple

from treadle.core.errors import UsageError


class ContextNeed(NamedTuple):
    owner: str
    hint: Any
    required: bool

    def check(self, context: object) -> None:
        if context is None:
            if self.required:
                raise self.missing()
        elif not _may_be(context, self.hint):
            wanted = self.hint.__origin__ if typing.get_origin(self.hint) is Annotated else self.hint
            raise UsageError(
                f"{self.owner!r} takes a Context[{getattr(wanted, '__name__', wanted)}], but context= is of "
                f"type {type(context).__name__}. Pass that type, or change the annotation."
            )

    def missing(self) -> UsageError:
        return UsageError(f"{self.owner!r} takes a Context. Pass context= when you run or resume.")


def _may_be(value: object, hint: Any) -> bool:
    """False only where the class alone shows that it is not."""
    origin = typing.get_origin(hint)
    if origin is Annotated:
        return _may_be(value, typing.get_args(hint)[0])
    if origin in (typing.Union, types.UnionType):
        return any(_may_be(value, member) for member in typing.get_args(hint))
    try:
        return isinstance(value, (int, float) if hint is float else origin or hint)
    except TypeError:  # Any, a Protocol, a TypedDict
        return True

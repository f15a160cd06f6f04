"""A function's parameters: those that the model fills in, and those that Treadle supplies."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from treadle.core.errors import UsageError
from treadle.core.messages import Transcript

T = TypeVar("T")


class Supplied(NamedTuple):
    """Marks a parameter that is hidden from the model."""

    what: str


Context = Annotated[T, Supplied("context")]
"""A tool parameter typed `Context[T]` is given the run's `context=`."""

Supply = Callable[[str], Any]


class Signature:
    def __init__(self, function: Callable[..., Any], tool_name: str) -> None:
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise UsageError(f"Tool {tool_name!r} has no signature to read. Wrap it in a function.") from None
        self.open: dict[str, inspect.Parameter] = {}  # with their annotations resolved
        self._supplied: list[tuple[inspect.Parameter, str]] = []
        self._tool_name = tool_name
        self.takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self._positional = [
            parameter for parameter in parameters if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        # What a partial has bound, such as a key or an account, is not the model's to see or change.
        self._bound = function.keywords if isinstance(function, functools.partial) else {}
        for parameter in parameters:
            if (
                parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                or parameter.name in self._bound
            ):
                continue
            hint = _resolve(function, parameter, tool_name)
            if what := _supplied(hint):
                self._supplied.append((parameter, what))
            else:
                self.open[parameter.name] = parameter.replace(annotation=hint)

    def bind(self, function: Callable[..., T], values: Mapping[str, Any], supply: Supply) -> Callable[[], T]:
        # Under **kwargs a model could name a parameter that is not its to set.
        keywords = {name: value for name, value in values.items() if name not in self._bound}
        for parameter, what in self._supplied:
            value = supply(what)
            if value is None and parameter.default is parameter.empty:
                raise UsageError(
                    f"Tool {self._tool_name!r} takes a Context. Pass context= when you run or resume."
                )
            keywords[parameter.name] = parameter.default if value is None else value
        positional = [keywords.pop(parameter.name, parameter.default) for parameter in self._positional]
        return functools.partial(function, *positional, **keywords)


def source_of(function: Callable[..., Any]) -> Any:
    """What lies under any partials and decorators."""
    function = inspect.unwrap(function)
    return source_of(function.func) if isinstance(function, functools.partial) else function


def _resolve(function: Callable[..., Any], parameter: inspect.Parameter, tool_name: str) -> Any:
    if isinstance(parameter.annotation, type):
        return parameter.annotation
    source = source_of(function)
    names = getattr(source, "__globals__", None) or vars(sys.modules.get(source.__module__, typing))
    # One at a time, so that the error names the parameter and the return type need not resolve.
    holder = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except Exception as error:
        raise UsageError(
            f"Tool {tool_name!r}: the type of {parameter.name!r} cannot be resolved ({error}). "
            "Define or import that type at the top level of the function's module."
        ) from None


def _supplied(hint: Any) -> str | None:
    if hint is Transcript:
        return "transcript"
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return next(filter(None, map(_supplied, typing.get_args(hint))), None)
    return next((mark.what for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, Supplied)), None)

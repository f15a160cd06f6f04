"""A function's parameters: those that the model fills in, and those that Treadle supplies."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from treadle.core.errors import UsageError
from treadle.core.messages import Transcript
from treadle.tools.context import ContextNeed

T = TypeVar("T")


class Supplied(NamedTuple):
    """Marks a parameter that is hidden from the model."""

    what: str


Context = Annotated[T, Supplied("context")]
"""A parameter typed `Context[T]`, in any function that an agent has, is given the run's `context=`."""

Supply = Callable[[str], Any]


class Signature:
    def __init__(self, function: Callable[..., Any], tool_name: str, *, for_schema: bool) -> None:
        """Unless it is `for_schema`, the types matter only for finding what is supplied."""
        try:
            parameters = list(parameters_of(function).values())
        except (TypeError, ValueError):
            raise UsageError(f"Tool {tool_name!r} has no signature to read. Wrap it in a function.") from None
        parameters = [each for parameter in parameters for each in _unpacked(function, parameter, tool_name)]
        self.other_keywords: Any = Any  # the type of each value of **kwargs
        self.open: dict[str, inspect.Parameter] = {}  # with their annotations resolved
        self._supplied: list[tuple[inspect.Parameter, str]] = []
        self._tool_name = tool_name
        self.context_needs: list[ContextNeed] = []
        self.takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self._positional = [
            parameter for parameter in parameters if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        self._spread = ""  # the name of *args, for which the model gives a list
        # What a partial has bound, such as a key or an account, is not the model's to see or change.
        self._bound = {
            name
            for layer in layers(function)
            if isinstance(layer, functools.partial)
            for name in layer.keywords
        }
        for position, parameter in enumerate(parameters):
            if parameter.name in self._bound:
                continue
            if parameter.kind is parameter.VAR_KEYWORD:
                hint = _hint(function, parameter, tool_name, needed=False)
                if hint is not parameter.empty and not isinstance(hint, typing.ParamSpecKwargs):
                    self.other_keywords = hint
                continue
            hint = _hint(function, parameter, tool_name, for_schema)
            if what := _supplied(hint):
                self._supplied.append((parameter, what))
                if what == "context":
                    self.context_needs.append(
                        ContextNeed(tool_name, hint, parameter.default is parameter.empty)
                    )
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                self.open[parameter.name] = parameter.replace(annotation=hint)
            elif for_schema and not self.takes_any_keyword:  # With both, it only passes its arguments on.
                self._spread, self._positional = parameter.name, parameters[:position]
                items = types.GenericAlias(list, Any if hint is parameter.empty else hint)
                self.open[parameter.name] = parameter.replace(
                    kind=parameter.KEYWORD_ONLY, annotation=items, default=()
                )

    @property
    def is_supplied(self) -> bool:
        return bool(self._supplied)

    def bind(self, function: Callable[..., T], values: Mapping[str, Any], supply: Supply) -> Callable[[], T]:
        # Under **kwargs a model could name a parameter that is not its to set.
        keywords = {name: value for name, value in values.items() if name not in self._bound}
        for parameter, what in self._supplied:
            value = supply(what)
            if value is None and parameter.default is parameter.empty:
                raise ContextNeed(self._tool_name, Any, required=True).missing()
            keywords[parameter.name] = parameter.default if value is None else value
        positional = [keywords.pop(parameter.name, parameter.default) for parameter in self._positional]
        positional += keywords.pop(self._spread, ())
        return functools.partial(function, *positional, **keywords)


def layers(function: Any) -> list[Any]:
    """The function, and what lies under each partial and decorator. The last is its source."""
    inner = (
        function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    )
    return [function] if inner is None else [function, *layers(inner)]


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    for layer in layers(function):
        if isinstance(layer, functools.partial) and hasattr(layer, "__wrapped__"):
            # Named by update_wrapper, after which inspect would overlook what it has bound.
            function = functools.partial(layer.func, *layer.args, **layer.keywords)
            break
    if sys.version_info >= (3, 14):  # Annotations are lazy there, and one that we do not need may fail.
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters


def return_hint(function: Callable[..., Any]) -> Any:
    """Any, if there is none or it cannot be resolved."""
    with contextlib.suppress(Exception):
        written = inspect.signature(function).return_annotation
        if written is not inspect.Signature.empty:
            return _resolve(written, function)
    return Any


def names_in(function: Callable[..., Any]) -> list[str]:
    """Of the parameters that a docstring's entries can be about, hidden ones too."""
    try:
        parameters = parameters_of(function).values()
    except (TypeError, ValueError):
        return []
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]


def _unpacked(
    function: Callable[..., Any], parameter: inspect.Parameter, tool_name: str
) -> list[inspect.Parameter]:
    """A parameter for each key of the T in `**options: Unpack[T]`; any other as it is."""
    if parameter.kind is not parameter.VAR_KEYWORD or parameter.annotation is parameter.empty:
        return [parameter]
    import typing_extensions

    hint = _hint(function, parameter, tool_name, needed="Unpack[" in str(parameter.annotation))
    if typing.get_origin(hint) not in (typing.Unpack, typing_extensions.Unpack):
        return [parameter]
    (options,) = typing.get_args(hint)
    options = typing.get_origin(options) or options
    try:
        fields = typing.get_type_hints(options, include_extras=True)
        required = options.__required_keys__
    except (NameError, AttributeError) as error:
        raise UsageError(
            f"Tool {tool_name!r}: the keys of {parameter.name!r} cannot be resolved ({error}). "
            "Unpack a TypedDict whose types are defined at the top level of its module."
        ) from None
    return [_option(name, hint, name in required) for name, hint in fields.items()]


def _option(name: str, hint: Any, required: bool) -> inspect.Parameter:
    # Where annotations are strings, the class has not seen these marks.
    if typing.get_origin(hint) in (typing.Required, typing.NotRequired):
        required, hint = typing.get_origin(hint) is typing.Required, typing.get_args(hint)[0]
    annotation = hint if required or _supplied(hint) else typing.NotRequired[hint]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)


def _hint(function: Callable[..., Any], parameter: inspect.Parameter, tool_name: str, needed: bool) -> Any:
    written = parameter.annotation
    if isinstance(written, type) or _supplied(written):
        return written
    try:
        return _resolve(written, function)
    except Exception as error:
        # The T of a Context[T] is never looked at, so it may be imported for type checkers alone.
        with contextlib.suppress(Exception):
            text = getattr(written, "__forward_arg__", written)
            if _supplied(generic := _resolve(text.partition("[")[0], function)):
                return generic
        if not needed:
            return Any
        raise UsageError(
            f"Tool {tool_name!r}: the type of {parameter.name!r} cannot be resolved ({error}). "
            "Define or import that type at the top level of the function's module."
        ) from None


def _resolve(written: object, function: Callable[..., Any]) -> Any:
    source = layers(function)[-1]
    names = getattr(source, "__globals__", None) or vars(sys.modules.get(source.__module__, typing))
    # One at a time, so that the error names the parameter and the return type need not resolve.
    holder = types.SimpleNamespace(__annotations__={"hint": written})
    return typing.get_type_hints(holder, names, include_extras=True)["hint"]


def _supplied(hint: Any) -> str | None:
    if hint is Transcript:
        return "transcript"
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return next(filter(None, map(_supplied, typing.get_args(hint))), None)
    return next((mark.what for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, Supplied)), None)

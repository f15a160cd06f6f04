"""A function that a model may call."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from treadle.core.errors import Retry, UsageError
from treadle.core.request import ToolSpec
from treadle.core.secrets import MASK, mask
from treadle.core.text import safe_name
from treadle.tools import docstrings
from treadle.tools import schema as schemas
from treadle.tools.callback import Callback
from treadle.tools.context import ContextNeed
from treadle.tools.mending import mend, refuse_nested_strays, without_strays
from treadle.tools.schema import Invalid, Json, Schema
from treadle.tools.signature import Signature, Supply, layers, names_in, parameters_of

P = ParamSpec("P")
R = TypeVar("R")


class Options(TypedDict, total=False):
    name: str
    description: str
    read_only: bool  # It changes nothing, so it may run beside others, early, or again after a crash.
    approval: bool | Callable[..., object]  # A predicate takes the arguments that it names, or the dict.
    # Takes arguments as a predicate does, and sums up what the call would act on. If that changes
    # between the question and the run, the approval is void.
    fingerprint: Callable[..., object] | None
    # Takes arguments as a predicate does, and raises `Retry` if the call cannot work. Nobody is then asked.
    precheck: Callable[..., object] | None
    in_person: bool  # If it needs approval, a yes that was given in advance to every call will not do.
    takes_masks: bool  # It may write, and yet be given a secret's mask, since it knows what to do with one.
    proactive: bool  # It does no harm when nobody asked for it, so a small model may call it unasked.
    changes_files: bool | str  # in the working directory, for undo; or the argument that names the one file
    timeout: float | None
    recover_with: Callable[..., Any] | None  # The tool to which the model is sent when this one fails.


class Tool(Generic[P, R]):
    """Still callable as the function was. The schema is built when an agent first takes the tool."""

    read_only = False
    proactive = False
    approval: bool | Callable[..., object] = False
    fingerprint: Callable[..., object] | None = None
    precheck: Callable[..., object] | None = None
    in_person = False
    takes_masks = False
    changes_files: bool | str = False
    timeout: float | None = None
    recover_with: Callable[..., Any] | None = None
    returns: Mapping[str, Any] | None = None  # the schema of what it gives a script, in place of its hint
    _by_hand: Mapping[str, Any] | None = None

    def __init__(self, function: Callable[P, R], **options: Unpack[Options]) -> None:
        if isinstance(function, dict) and function.get("type", "function") != "function":
            raise UsageError(f'Give a provider\'s own tool as settings={{"tools": [{function!r}]}}.')
        if not callable(function):
            raise UsageError(
                f"A tool must be a function or other callable, not {function!r}. "
                "For an agent, use agent.as_tool(...); for a JSON definition, Tool.from_schema(...)."
            )
        beneath = layers(function)
        source = beneath[-1]
        self.function = self.__wrapped__ = function
        self.__doc__, self.__module__ = source.__doc__, getattr(source, "__module__", __name__)
        names = (layer.__name__ for layer in beneath if hasattr(layer, "__name__"))
        self.name: str = next(names, type(source).__name__)
        # A decorator or a partial round a tool must not switch off its approval, or any other option.
        if inner := next((layer for layer in beneath if isinstance(layer, Tool)), None):
            vars(self).update(inner.options, name=self.name, _by_hand=inner._by_hand, returns=inner.returns)
        self._set(options)

    @classmethod
    def from_schema(
        cls, definition: Mapping[str, Any], function: Callable[..., R], **options: Unpack[Options]
    ) -> Tool[..., R]:
        """A tool from a JSON definition, flat or nested under "function". Calls `function(**arguments)`."""
        definition = definition.get("function", definition)
        if not (options.get("name") or definition.get("name")):
            raise UsageError('A tool definition needs a "name".')
        given: Options = {
            "name": definition.get("name", ""),
            "description": definition.get("description") or "",
        }
        made: Tool[..., R] = Tool(function, **(given | options))
        keys = ("parameters", "input_schema", "inputSchema")
        made._by_hand = next((definition[key] for key in keys if definition.get(key)), {})
        made.returns = definition.get("outputSchema")
        return made

    def replace(self, **options: Unpack[Options]) -> Self:
        changed = copy.copy(self)
        changed._set(options)
        return changed

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Options.__annotations__}

    def _set(self, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise UsageError(
                f"A tool has no option {min(unknown)!r}. Use {', '.join(Options.__annotations__)}."
            )
        if inspect.iscoroutinefunction(options.get("approval")):
            raise UsageError(
                "A tool's approval= predicate cannot be async. Ask in the agent's approve= instead."
            )
        if (timeout := options.get("timeout")) is not None and not (
            isinstance(timeout, int | float) and timeout > 0
        ):
            raise UsageError(f"A tool's timeout must be a number above zero, not {timeout!r}.")
        vars(self).update(options)
        for derived in ("spec", "_predicate", "_fingerprinter"):
            vars(self).pop(derived, None)
        self.name = self.__name__ = safe_name(self.name)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """Lets `@tool` decorate a method."""
        if instance is None or not (
            inspect.isfunction(self.function) or inspect.ismethoddescriptor(self.function)
        ):
            return self
        bound = self.replace()
        bound.function = bound.__wrapped__ = self.function.__get__(instance, owner)
        for derived in ("signature", "_schema"):
            vars(bound).pop(derived, None)
        return bound

    def is_same_as(self, other: Tool[..., Any]) -> bool:
        return self is other or (self.function, self.options) == (other.function, other.options)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, self.name, for_schema=self._by_hand is None)

    @property
    def unwrapped(self) -> tuple[Callable[..., Any], Json]:
        """The function under any partials, and the arguments that they have bound, by name."""
        function: Any = self.function
        bound: Json = {}
        while isinstance(function, Tool | functools.partial):
            if isinstance(function, functools.partial):
                names = parameters_of(function.func) if function.args else ()
                bound = dict(zip(names, function.args, strict=False)) | function.keywords | bound
            function = function.function if isinstance(function, Tool) else function.func
        return function, bound

    @cached_property
    def _documentation(self) -> tuple[str, dict[str, str]]:
        source = layers(self.function)[-1]
        if inspect.isroutine(source) or source.__doc__:
            text = inspect.getdoc(source) or ""
        else:  # Not getdoc, which would find Python's own "Call self as a function."
            text = inspect.cleandoc((inspect.ismethod(source.__call__) and source.__call__.__doc__) or "")
        if "\n" not in text:
            return text, {}
        return docstrings.split(text, names_in(source))

    @cached_property
    def description(self) -> str:
        return self._documentation[0]

    @cached_property
    def _schema(self) -> Schema:
        signature = self.signature  # Read in either case, so that a fault shows now and not in a run.
        if self._by_hand is not None:
            return schemas.by_hand(self._by_hand, self.name)
        return schemas.of_signature(signature, self._documentation[1], self.name)

    @property
    def parameters(self) -> Json:
        return self._schema.json

    @cached_property
    def spec(self) -> ToolSpec:
        recovery = tool(self.recover_with).name if self.recover_with else None
        return ToolSpec(
            self.name,
            mask(self.description),
            schemas.without_secrets(self.parameters),
            self.read_only,
            recovery,
            self.proactive,
        )

    def check(self, arguments: Json) -> tuple[Json, Json]:
        """The arguments as mended, and as fresh Python values for the function. Raises `Invalid`."""
        from pydantic_core import to_json

        schema = self._schema
        if not self.takes_strays():
            arguments = without_strays(arguments, schema.json, may_drop=self.read_only)
        try:
            values = schema.load(to_json(arguments), True)
        except Invalid:
            arguments = mend(arguments, schema.json, schema.json)
            values = schema.load(to_json(arguments), None)
        # Pydantic drops them from a nested object without a word. A schema written by hand passes them on.
        if not self.read_only and self._by_hand is None and "$defs" in schema.json:
            refuse_nested_strays(arguments, schema.json, schema.json)
        return arguments, values

    def refuse_masks(self, values: Json) -> None:
        """A write might put the mask where the secret was."""
        if not (self.read_only or self.takes_masks) and MASK in repr(values):
            raise Retry(
                f"{MASK} only stands for a secret, which you cannot use or copy. Leave that to the user."
            )

    def takes_strays(self) -> bool:
        schema = self.parameters
        if "additionalProperties" in schema:
            return schema["additionalProperties"] is not False
        composed = not schema.keys().isdisjoint(("$ref", "anyOf", "oneOf", "allOf", "patternProperties"))
        return composed or (not schema["properties"] and self.signature.takes_any_keyword)

    def bind(self, values: Json, supply: Supply) -> Callable[[], R]:
        return self.signature.bind(self.function, values, supply)

    @cached_property
    def _predicate(self) -> Signature:
        assert callable(self.approval)
        return Signature(self.approval, f"{self.name}'s approval predicate", for_schema=False)

    @cached_property
    def _fingerprinter(self) -> Signature:
        assert self.fingerprint
        return Signature(self.fingerprint, f"{self.name}'s fingerprint", for_schema=False)

    def context_needs(self) -> list[ContextNeed]:
        needs = self.signature.context_needs.copy()
        for function in filter(callable, (self.approval, self.fingerprint, self.precheck)):
            needs += Callback(function).context_needs
        return needs

    def needs_approval(self, values: Json, supply: Supply) -> bool:
        if not callable(self.approval):
            return bool(self.approval)
        return bool(self._consult(self.approval, self._predicate, values, supply))

    def take_fingerprint(self, values: Json, supply: Supply) -> object:
        assert self.fingerprint
        return self._consult(self.fingerprint, self._fingerprinter, values, supply)

    def run_precheck(self, values: Json, supply: Supply) -> None:
        assert self.precheck
        takes = Signature(self.precheck, f"{self.name}'s precheck", for_schema=False)
        self._consult(self.precheck, takes, values, supply)

    def _consult(
        self, function: Callable[..., object], takes: Signature, values: Json, supply: Supply
    ) -> object:
        """Give the function the arguments that it names, or else all of them as a dict."""
        defaults = {name: p.default for name, p in self.signature.open.items() if p.default is not p.empty}
        values = defaults | values | self.unwrapped[1]
        wanted = list(takes.open)
        if len(wanted) == 1 and wanted[0] not in values and not self._has_parameter(wanted[0]):
            values = {wanted[0]: values}
        elif not takes.takes_any_keyword:
            values = {name: values[name] for name in wanted if name in values}
        if missing := [name for name, p in takes.open.items() if p.default is p.empty and name not in values]:
            raise UsageError(
                f"{self.name} has no argument {missing[0]!r} for its approval=, fingerprint= or precheck=."
            )
        return takes.bind(function, values, supply)()

    def _has_parameter(self, name: str) -> bool:
        """Hidden ones count: a predicate that wants one must fail, and so ask, not judge the wrong thing."""
        return name in self.parameters["properties"] or name in parameters_of(layers(self.function)[-1])


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Make a tool of a function, with options. Given a tool, make a changed copy."""
    if function is None:
        return functools.partial(tool, **options)
    if not isinstance(function, Tool) and hasattr(function, "args_schema"):
        from treadle.tools.langchain import adapt

        if adapted := adapt(function):
            function = Tool.from_schema(*adapted)
    if isinstance(function, Tool):
        return function.replace(**options) if options else function
    return Tool(function, **options)

"""A model, its tools and its limits."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, Self, TypedDict, Unpack, overload

from typing_extensions import TypeVar

from treadle.chat import Chat
from treadle.core.errors import UsageError
from treadle.core.limits import Limits
from treadle.core.messages import Call
from treadle.drivers import threads
from treadle.loop.chains import Chain, NestedAgent
from treadle.loop.handoffs import Handoff
from treadle.loop.hooks import Hooks
from treadle.loop.spec import AgentSpec, as_instructions
from treadle.models.base import LanguageModel
from treadle.prompts import Prompt
from treadle.result import Event, Result
from treadle.tools.callback import Callback
from treadle.tools.catalog import AnyTool, Toolset, ToolSources
from treadle.tools.tool import tool

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from treadle.instructions import Instructions
    from treadle.loop.members import Member
    from treadle.models.keys import KeyFunction
    from treadle.store.base import LogStore

    AnyInstructions = str | Instructions | Callable[..., str | Instructions | Awaitable[str | Instructions]]

T = TypeVar("T", default=str)
U = TypeVar("U")
_ARGUMENT_COUNTS = {
    "instructions": 0,
    "on_request": 0,
    "brief": 0,
    "on_error": 2,
    "explain": 2,
}  # The others get one.
_Verdict = bool | str | Mapping[str, Any]  # the last answers `call.form`
Approve = Callable[Concatenate[Call, ...], _Verdict | Awaitable[_Verdict]]


class _Changes(TypedDict, total=False):
    """`Agent`'s arguments, but for `output`."""

    model: str | LanguageModel | Sequence[str | LanguageModel]
    tools: Iterable[Callable[..., Any] | Toolset]
    instructions: AnyInstructions | None
    max_steps: int
    token_budget: int | None
    cost_budget: float | None
    timeout: float | None
    approve: Approve | Literal[True] | None
    hooks: Hooks | Iterable[Hooks]
    base_url: str | None
    api_key: str | KeyFunction | None
    settings: Mapping[str, Any] | None


class Agent(Generic[T]):
    """Immutable, and safe to share between threads and tasks. Limits are per run.

    Args:
        model: A name such as "ollama:qwen2.5", a `Model`, or a list of them to fall back through.
        tools: Functions, methods, callable objects, `Tool`s and `Toolset`s.
        instructions: A text, or a function that gives one for each run and may take a `Context[T]`.
        output: The type of `result.output`.
        approve: Answers for calls that need approval: True, False, or a reason for saying no.
            Without it the run pauses. `approve=True` says yes to all but a call that may have run.
        settings: Passed to the model, such as {"temperature": 0}.
    """

    def __init__(
        self,
        model: str | LanguageModel | Sequence[str | LanguageModel] = "local",
        *,
        tools: Iterable[Callable[..., Any] | Toolset] = (),
        instructions: AnyInstructions | None = None,
        output: TypeForm[T] = str,  # type: ignore[assignment]
        max_steps: int = 25,
        token_budget: int | None = None,
        cost_budget: float | None = None,
        timeout: float | None = None,
        approve: Approve | Literal[True] | None = None,
        hooks: Hooks | Iterable[Hooks] = (),
        base_url: str | None = None,
        api_key: str | KeyFunction | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.models = _models(model, base_url, api_key)
        tools = tools or ()
        if not isinstance(tools, Iterable) or isinstance(tools, str):
            raise UsageError("tools= takes a list, such as tools=[add].")
        self.tools = tuple(tools)
        sources = ToolSources(self.tools)
        self.instructions = instructions if callable(instructions) else as_instructions(instructions)
        self.output: Any = None if output is str else output
        self.limits = Limits(max_steps, token_budget, cost_budget, timeout)
        self.approve = approve
        if callable(hooks):
            raise UsageError("hooks= takes Hooks, such as Hooks(before=function).")
        self.hooks = (hooks,) if isinstance(hooks, Hooks) else tuple(hooks or ())
        self.settings = MappingProxyType(dict(settings or {}))
        typed = None
        if self.output is not None:
            from treadle.tools.output import Output

            typed = Output(output)
        self._check()
        self._spec = AgentSpec(
            self.models,
            sources,
            self.instructions
            if isinstance(self.instructions, str)
            else _callback("instructions", self.instructions),
            typed,
            self.limits,
            _callback("approve", approve) if callable(approve) else approve,
            _callbacks(self.hooks),
            self.settings,
        )
        for given in sources.fixed.tools.values():
            if isinstance(given, Handoff):
                self._spec.hand_to(given.target)  # A mismatch shows now, and not in a run.

    def _check(self) -> None:
        for name, limit in self.limits._asdict().items():
            if (limit is not None or name == "max_steps") and not (
                isinstance(limit, int | float) and limit > 0
            ):
                raise UsageError(f"{name} must be a number above zero, not {limit!r}.")
        if self.approve is not None and self.approve is not True and not callable(self.approve):
            raise UsageError("approve= takes a function, or True.")
        if not all(isinstance(hooks, Hooks) for hooks in self.hooks):
            raise UsageError("hooks= takes Hooks(before=..., after=...), or a list of them.")

    def __setattr__(self, name: str, value: object) -> None:
        if "_spec" in vars(self):
            raise AttributeError(f"An Agent is immutable. Use agent.replace({name}=...).")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Agent({[model.name for model in self.models]}, tools={list(self._spec.tools.fixed.tools)})"

    def run(self, prompt: Prompt, *, context: object = None) -> Result[T]:
        return Chat(self).run(prompt, context=context)

    async def arun(self, prompt: Prompt, *, context: object = None) -> Result[T]:
        return await Chat(self).arun(prompt, context=context)

    def stream(self, prompt: Prompt, *, context: object = None) -> Generator[Event[T], None, None]:
        return Chat(self).stream(prompt, context=context)

    def astream(self, prompt: Prompt, *, context: object = None) -> AsyncGenerator[Event[T], None]:
        return Chat(self).astream(prompt, context=context)

    def chat(
        self,
        name: str | None = None,
        *,
        store: str | os.PathLike[str] | LogStore | None = None,
        history: Iterable[Any] | None = None,
    ) -> Chat[T]:
        """A conversation that remembers. With a name it is saved as it goes, and reopened by that name."""
        if not name:
            if store is not None:
                raise UsageError('A saved chat needs a name: agent.chat("trip", store=...).')
            return Chat(self, history=history)
        if store is None or isinstance(store, str | os.PathLike):
            from treadle.store import open_store

            store = open_store(store)
        return Chat(self, name, store, history)

    def as_tool(self, name: str, description: str) -> AnyTool:
        """This agent as another's tool. Its usage, events and approvals become part of the other's run."""
        return chain(self, name=name, description=description)

    def as_handoff(self, name: str, description: str) -> AnyTool:
        """A tool that passes the conversation to this agent, for the rest of the turn and for later ones."""
        return Handoff(self._spec, name, description)

    def list_tools(self, *, context: object = None) -> list[AnyTool]:
        """Every tool, including those of MCP servers, which this starts.

        A toolset that takes a `Context` is listed only if it is given one.
        """
        return list(threads.finish(self._spec.tools.current(context)).tools.values())

    def members(self, *, context: object = None) -> list[Member]:
        """This agent, and then each that it can call or hand off to, with their models, tools and hooks."""
        from treadle.loop.members import members

        return threads.finish(members(self._spec, context))

    @overload
    def replace(self, *, output: None, **changes: Unpack[_Changes]) -> Agent[str]: ...
    @overload
    def replace(self, *, output: TypeForm[U], **changes: Unpack[_Changes]) -> Agent[U]: ...
    @overload
    def replace(self, **changes: Unpack[_Changes]) -> Agent[T]: ...
    def replace(self, **changes: Any) -> Agent[Any]:
        """A copy with some of the constructor's arguments changed."""
        kept = ("tools", "instructions", "output", "approve", "hooks", "settings")
        arguments = {
            "model": self.models,
            **self.limits._asdict(),
            **{name: getattr(self, name) for name in kept},
        }
        return Agent(**arguments | changes)

    def close(self) -> None:
        self._spec.tools.close()
        for model in self.models:
            model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema that answers are held to; None for plain text."""
        return self._spec.output.schema if self._spec.output else None

    def _output_for(self, prompt: str) -> T:
        return self.run(prompt).output


def chain(
    *steps: Callable[..., Any] | Agent[Any], name: str | None = None, description: str | None = None
) -> Chain:
    """One tool from functions and agents. It takes what the first takes, and each output feeds the next."""
    if not steps:
        raise UsageError("chain() needs at least one function or agent.")
    stages = [
        NestedAgent(step._spec, step._output_for) if isinstance(step, Agent) else tool(step) for step in steps
    ]
    return Chain(stages, name, description)


def _callback(name: str, function: Callable[..., Any]) -> Callback:
    callback = Callback(function)
    callback.check_takes(_ARGUMENT_COUNTS.get(name, 1), f"{name}=")
    return callback


def _callbacks(given: Iterable[Hooks]) -> dict[str, list[Callback]]:
    callbacks: dict[str, list[Callback]] = {}
    for hooks in given:
        for name, function in hooks._asdict().items():
            if function is None:
                continue
            if not callable(function):
                raise UsageError(f"Hooks({name}=) takes one function. For several, give a list of Hooks.")
            callbacks.setdefault(name, []).append(_callback(name, function))
    return callbacks


def _models(
    given: str | LanguageModel | Sequence[str | LanguageModel],
    base_url: str | None,
    api_key: str | KeyFunction | None,
) -> tuple[LanguageModel, ...]:
    models: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not models or not all(isinstance(model, str | LanguageModel) for model in models):
        raise UsageError('model must be a name such as "ollama:qwen2.5", a Model, or a list of those.')
    if (base_url or api_key) and (len(models) > 1 or isinstance(models[0], LanguageModel)):
        raise UsageError(
            "base_url and api_key go with one model name. Otherwise use Model(name, base_url=, api_key=)."
        )
    return tuple(
        model if isinstance(model, LanguageModel) else _named(model, base_url, api_key) for model in models
    )


def _named(name: str, base_url: str | None, api_key: str | KeyFunction | None) -> LanguageModel:
    from treadle.model import Model

    return Model(name, base_url=base_url, api_key=api_key)

"""An agent and every agent that it can reach, as plain facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from treadle.core.effects import Flow
from treadle.core.limits import Limits
from treadle.loop.chains import Chain, NestedAgent
from treadle.loop.handoffs import Handoff
from treadle.loop.spec import AgentSpec
from treadle.models.base import LanguageModel
from treadle.tools.callback import Callback
from treadle.tools.catalog import AnyTool, ToolOfTools
from treadle.tools.context import ContextNeed


class Member(NamedTuple):
    models: tuple[LanguageModel, ...]
    instructions: str | Callable[..., Any]
    output_schema: dict[str, Any] | None
    settings: Mapping[str, Any]
    limits: Limits
    approve: Callable[..., Any] | Literal[True] | None
    hooks: list[Callable[..., Any]]
    tools: list[AnyTool]  # all that its model may call, itself or from a script
    steps: list[AnyTool]  # the functions of its chains
    context_needs: list[ContextNeed]


def members(first: AgentSpec, context: object) -> Flow[list[Member]]:
    specs, found = [first], []
    for spec in specs:  # It grows as it is read.
        catalog = yield from spec.tools.current(context)
        tools = list(_with_held(catalog.tools.values()))
        stages = [stage for each in tools if isinstance(each, Chain) for stage in each.stages]
        reached = [stage.spec for stage in stages if isinstance(stage, NestedAgent)]
        reached += [each.target for each in tools if isinstance(each, Handoff)]
        specs += [other for other in dict.fromkeys(reached) if other not in specs]
        found.append(
            Member(
                spec.models,
                spec.instructions.function if isinstance(spec.instructions, Callback) else spec.instructions,
                spec.output.schema if spec.output else None,
                spec.settings,
                spec.limits,
                spec.approve.function if isinstance(spec.approve, Callback) else spec.approve,
                [hook.function for hooks in spec.hooks.values() for hook in hooks],
                tools,
                [stage for stage in stages if not isinstance(stage, NestedAgent)],
                [*spec.context_needs, *catalog.context_needs],
            )
        )
    return found


def _with_held(tools: Iterable[AnyTool]) -> Iterator[AnyTool]:
    for each in tools:
        yield each
        if isinstance(each, ToolOfTools):
            yield from _with_held(each.catalog.tools.values())

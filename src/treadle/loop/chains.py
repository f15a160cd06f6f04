"""Tools made of other tools and agents. A nested agent is a chain of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from treadle.core.effects import Flow, Invoke
from treadle.core.errors import UsageError
from treadle.core.state import State
from treadle.loop.handoffs import Handoff, follow_fixed
from treadle.loop.spec import AgentSpec
from treadle.tools.catalog import AnyTool, Catalog, ToolOfTools
from treadle.tools.context import ContextNeed
from treadle.tools.results import as_text
from treadle.tools.tool import Tool, tool


class NestedAgent(NamedTuple):
    spec: AgentSpec
    run_alone: Callable[[str], Any]  # for a chain that is called as a plain function


def _ask(prompt: str) -> str:
    """Hand a task to an agent."""
    return prompt


class Chain(Tool[..., Any]):
    def __init__(
        self, stages: Sequence[AnyTool | NestedAgent], name: str | None, description: str | None
    ) -> None:
        given = [stage for stage in stages if isinstance(stage, Tool)]
        if any(isinstance(step, Handoff) for step in given):
            raise UsageError("A handoff cannot be a step of a chain. Use the agent itself.")
        if any(isinstance(step, ToolOfTools) for step in given):
            raise UsageError("code_mode(...) cannot be a step of a chain. Put the chain inside it.")
        if timed := [step.name for step in given if isinstance(step, Chain) and step.timeout]:
            raise UsageError(
                f"{timed[0]!r} would lose its timeout inside a chain. Set it on its steps, or on the whole."
            )
        self.stages: list[AnyTool | NestedAgent] = [inner for stage in stages for inner in _steps_of(stage)]
        first = self.stages[0] if isinstance(self.stages[0], Tool) else tool(_ask)
        steps = [stage if isinstance(stage, Tool) else tool(_ask, name="agent") for stage in stages]
        super().__init__(
            first.function,
            name=name or "_then_".join(step.name for step in steps),
            description=description or " Then: ".join(step.description or step.name for step in steps),
            read_only=len(given) == len(stages) and all(step.read_only for step in given),
            # A later function asks when its arguments are known. An agent has no call at which to ask.
            approval=any(_guards_an_agent(step) for step in steps[1:]) or steps[0].approval,
            fingerprint=steps[0].fingerprint,
            takes_masks=True,  # That is for each step to say.
            timeout=None,
            recover_with=None,
        )
        self._by_hand = first._by_hand
        for stage in self.stages[1:]:
            if isinstance(stage, Tool) and not inputs(stage):
                raise UsageError(
                    f"In a chain, {stage.name!r} needs a parameter for the output of the step before."
                )

    def is_same_as(self, other: AnyTool) -> bool:
        return isinstance(other, Chain) and self.stages == other.stages and super().is_same_as(other)

    def context_needs(self) -> list[ContextNeed]:
        needs = super().context_needs()
        for step in self.stages:
            if isinstance(step, Tool):
                needs += step.context_needs()
            else:
                needs += step.spec.context_needs + step.spec.tools.fixed.context_needs
        return needs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        from treadle.drivers import threads

        return threads.finish(self._call_directly(partial(self.function, *args, **kwargs)))

    def _call_directly(self, first: Callable[[], Any]) -> Flow[Any]:
        value = yield Invoke(first)
        for stage in self.stages[isinstance(self.stages[0], Tool) :]:
            if isinstance(stage, Tool):
                stage.refuse_masks(values := {inputs(stage)[0]: value})
                value = yield Invoke(stage.bind(values, lambda what: None))
            else:
                value = stage.run_alone(as_text(value, []))
        return value


def _steps_of(stage: AnyTool | NestedAgent) -> list[AnyTool | NestedAgent]:
    """An inner chain's approval passes to its first function."""
    if not isinstance(stage, Chain):
        return [stage]
    first, *rest = stage.stages
    if isinstance(first, Tool) and (first.approval, first.fingerprint) != (stage.approval, stage.fingerprint):
        first = first.replace(approval=stage.approval, fingerprint=stage.fingerprint)
    return [first, *rest]


def _guards_an_agent(step: AnyTool) -> bool:
    return isinstance(step, Chain) and bool(step.approval) and not isinstance(step.stages[0], Tool)


def find_tool(agent: AgentSpec, state: State, call_id: str) -> AnyTool | None:
    """The tool of an open call at any depth, unless the way to it is through a toolset."""
    current = follow_fixed(agent, state.handoffs)
    return _find(current.tools.fixed, state, call_id) if current else None


def _find(catalog: Catalog, state: State, call_id: str) -> AnyTool | None:
    if call_id in state.slots:
        return catalog.find(state.slots[call_id].call.name)
    for outer_id, stages in state.nested.items():
        outer = catalog.find(state.slots[outer_id].call.name)
        if isinstance(outer, ToolOfTools) and (found := _find(outer.catalog, stages[0], call_id)):
            return found
        for stage, step in enumerate(outer.stages if isinstance(outer, Chain) else ()):
            if stage not in stages:
                continue
            if isinstance(step, NestedAgent):
                if found := find_tool(step.spec, stages[stage], call_id):
                    return found
            elif call_id in stages[stage].slots:
                return step
    return None


def inputs(stage: AnyTool) -> list[str]:
    return list(stage.signature.open) or list(stage.parameters["properties"])

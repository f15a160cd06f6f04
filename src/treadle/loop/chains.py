"""Tools made of other tools and agents. A nested agent is a chain of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from treadle.core import notes
from treadle.core.effects import Flow, Invoke
from treadle.core.entries import StopReason
from treadle.core.errors import ModelError, Retry, StoreError, UsageError
from treadle.core.messages import Said
from treadle.core.relay import relay
from treadle.core.slot import Slot
from treadle.drivers.control import Halt
from treadle.loop import outcomes
from treadle.loop.journal import NestedJournal
from treadle.tools.catalog import AnyTool
from treadle.tools.results import ToolOutput, as_text
from treadle.tools.schema import Json
from treadle.tools.tool import Tool, tool

if TYPE_CHECKING:
    from treadle.agent import Agent
    from treadle.loop.run import Run
    from treadle.loop.tracing import Span


class Paused(Exception):
    """An agent in the chain can go on later: it waits for approval, or raised this for the caller."""

    def __init__(self, error: Exception | None = None) -> None:
        self.error = error


class FailedAtOnce(Exception):
    """A function failed before any other write had begun, so the chain has failed just as that one did."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def chain(
    *steps: Callable[..., Any] | Agent[Any], name: str | None = None, description: str | None = None
) -> Chain:
    """One tool from functions and agents. It takes what the first takes, and each output feeds the next."""
    if not steps:
        raise UsageError("chain() needs at least one function or agent.")
    stages: list[Any] = [step if hasattr(step, "as_tool") else tool(step) for step in steps]
    return Chain(stages, name, description)


def _ask(prompt: str) -> str:
    """Hand a task to an agent."""
    return prompt


class Chain(Tool[..., Any]):
    def __init__(
        self, stages: Sequence[AnyTool | Agent[Any]], name: str | None, description: str | None
    ) -> None:
        given = [stage for stage in stages if isinstance(stage, Tool)]
        if timed := [step.name for step in given if isinstance(step, Chain) and step.timeout]:
            raise UsageError(
                f"{timed[0]!r} would lose its timeout inside a chain. Set it on its steps, or on the whole."
            )
        self.stages: list[AnyTool | Agent[Any]] = [
            inner for stage in stages for inner in (stage.stages if isinstance(stage, Chain) else [stage])
        ]
        first = self.stages[0] if isinstance(self.stages[0], Tool) else tool(_ask)
        steps = [stage if isinstance(stage, Tool) else tool(_ask, name="agent") for stage in stages]
        super().__init__(
            first.function,
            name=name or "_then_".join(step.name for step in steps),
            description=description or " Then: ".join(step.description or step.name for step in steps),
            read_only=len(given) == len(stages) and all(step.read_only for step in given),
            # Later arguments are not known in advance, so a later predicate always asks.
            approval=any(step.approval for step in steps[1:]) or steps[0].approval,
            fingerprint=steps[0].fingerprint,
            timeout=None,
            recover_with=None,
        )
        self._by_hand = first._by_hand
        for stage in self.stages[1:]:
            if isinstance(stage, Tool) and not _inputs(stage):
                raise UsageError(
                    f"In a chain, {stage.name!r} needs a parameter for the output of the step before."
                )

    def is_same_as(self, other: AnyTool) -> bool:
        return isinstance(other, Chain) and self.stages == other.stages and super().is_same_as(other)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        from treadle.drivers import threads

        return threads.finish(self._call_directly(partial(self.function, *args, **kwargs)))

    def _call_directly(self, first: Callable[[], Any]) -> Flow[Any]:
        value = yield Invoke(first)
        for stage in self.stages[isinstance(self.stages[0], Tool) :]:
            if isinstance(stage, Tool):
                value = yield Invoke(stage.bind({_inputs(stage)[0]: value}, lambda what: None))
            else:
                value = stage.run(as_text(value, [])).output
        return value

    def serve(self, run: Run, slot: Slot, values: Json, span: Span) -> Flow[Any]:
        try:
            with run.control.within(self.timeout):
                return (yield from self._stages(run, slot, values, span))
        except Halt:
            run.control.check()  # Was it the chain's time that ran out, or the run's?
            if self.timeout is None:  # An event loop's timer can ring just before its time.
                raise
            run.calling.abandon()
            raise outcomes.timed_out(self) from None

    def _stages(self, run: Run, slot: Slot, values: Json, span: Span) -> Flow[Any]:
        value, files = values.get("prompt"), []
        # After a pause, the agent that paused has its prompt in its own log, so nothing before it runs again.
        for index in range(max(slot.nested, default=0), len(self.stages)):
            stage = self.stages[index]
            if isinstance(stage, Tool):
                function = stage.bind({_inputs(stage)[0]: value} if index else values, run.supply)
                value = yield from self._perform(run, slot, index, function, span)
            else:
                value = yield from _delegate(run, slot, index, stage, value, span)
                files += [path for call in slot.nested[index].turn.calls for path in call.files]
            if isinstance(value, ToolOutput):
                value, files = value.value, [*files, *value.files]
        return ToolOutput(value, files)

    def _perform(
        self, run: Run, slot: Slot, stage: int, function: Callable[[], Any], span: Span
    ) -> Flow[Any]:
        untouched = not slot.inside
        try:
            return (yield from run.calling.perform(slot.call, self, stage, function, span))
        except Exception as error:
            if untouched and not isinstance(error, StoreError | UsageError):
                raise FailedAtOnce(error) from None
            raise


def find_tool(agent: Agent[Any], slot: Slot) -> AnyTool | None:
    if slot.within:
        outer, stage = find_tool(agent, slot.within[0]), slot.within[1]
        if not isinstance(outer, Chain) or stage >= len(outer.stages):
            return None
        if isinstance(nested := outer.stages[stage], Tool):
            return None
        agent = nested
    return agent.shelf.fixed.find(slot.call.name)


def _inputs(stage: AnyTool) -> list[str]:
    return list(stage.signature.open) or list(stage.parameters["properties"])


def _delegate(parent: Run, slot: Slot, stage: int, agent: Agent[Any], task: Any, span: Span) -> Flow[Any]:
    call_id = slot.call.id
    journal = NestedJournal(parent.journal, call_id, stage)
    if stage not in slot.nested:
        images: list[Any] = []
        journal.append(Said((as_text(task, images).strip() or notes.NO_INPUT, *images), by="agent"))
    run = parent.nested(agent, journal)
    try:
        stopped = yield from relay(run.go(span), lambda event: replace(event, parent=event.parent or call_id))
    except (ModelError, StoreError):
        raise
    except Exception as error:  # From a hook or `approve`, say. It is no failure of this call.
        raise Paused(error) from None
    assert stopped
    if stopped.reason is StopReason.DONE:
        return run.output
    if stopped.reason is StopReason.APPROVAL:
        raise Paused
    parent.control.check()
    raise Retry(f"the agent did not finish. {stopped.text}")

"""Runs the steps of one call to a chain: its functions, and its nested agents."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from treadle.core import notes
from treadle.core.effects import Flow
from treadle.core.entries import UNSAVED, Stepped, Stopped, StopReason
from treadle.core.errors import ModelError, Retry, StoreError, UsageError
from treadle.core.messages import Call, Said
from treadle.core.relay import relay
from treadle.core.secrets import each_string, mask
from treadle.core.slot import Slot
from treadle.drivers.jobs import Job
from treadle.loop import approval
from treadle.loop.chains import Chain, inputs
from treadle.loop.journal import NestedJournal
from treadle.loop.run import Run
from treadle.loop.spec import AgentSpec
from treadle.loop.tool_jobs import Running, ToolJobs
from treadle.loop.tracing import Span
from treadle.loop.validation import Valid
from treadle.tools.catalog import AnyTool
from treadle.tools.kept_files import kept
from treadle.tools.plain import Flattener
from treadle.tools.results import ToolOutput, as_text, read_out
from treadle.tools.schema import Json
from treadle.tools.tool import Tool

RunAgent = Callable[[Run, Said | None, Span], Flow[Stopped | None]]


class Paused(Exception):
    """The chain or script can go on later: it waits for approval, or raised this for the caller."""

    def __init__(self, error: Exception | None = None) -> None:
        self.error = error


class FailedAtOnce(Exception):
    """A function failed before any other write had begun, so the chain has failed just as that one did."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass
class ChainSteps:
    parent: Run
    jobs: ToolJobs
    run_agent: RunAgent
    chain: Chain
    slot: Slot
    span: Span

    def run(self, values: Json) -> Flow[Any]:
        value, files = values.get("prompt"), []
        # After a pause, the step that paused has its input in its own log, so nothing before it runs again.
        for stage in range(self.slot.stage or 0, len(self.chain.stages)):
            step = self.chain.stages[stage]
            if isinstance(step, Tool):
                if stage and step.approval and isinstance(value, Iterator):  # Showing it would use it up.
                    value = list(value)
                values = {inputs(step)[0]: value} if stage else values
                if stage == self.slot.stage:
                    values = self._waiting_input(stage, step)
                if not self.chain.read_only:
                    step.refuse_masks(values)
                if stage and step.approval:  # The first was asked about as the chain.
                    yield from self._approve(stage, Valid(step, values, values))
                value = yield from self._function(stage, step, step.bind(values, self.parent.supply))
            else:
                value = yield from self._agent(stage, step.spec, value)
                calls = self.parent.state.nested[self.slot.call.id][stage].turn.calls
                files += [path for call in calls for path in call.files]
            if isinstance(value, ToolOutput):
                value, files = value.value, [*files, *kept(value.files)]
        return ToolOutput(value, files)

    def _approve(self, stage: int, valid: Valid) -> Flow[None]:
        """The step becomes a call of its own, so that what is shown and approved is what will run."""
        call_id = self.slot.call.id
        run = self.parent.nested(self.parent.agent, NestedJournal(self.parent.journal, call_id, stage))
        if stage != self.slot.stage:
            if not approval.tool_asks(self.parent, valid):
                return
            run.journal.append(_stepped(f"{call_id}.{stage}", valid))
        [slot] = run.state.slots.values()
        try:
            if not slot.denied:
                yield from approval.seek_approval(run, slot, valid, may_ask=True)
        except StoreError:
            raise
        except Exception as error:  # From `approve`. It is no failure of this call.
            raise Paused(error) from None
        if slot.waiting:
            raise Paused
        if slot.decision and slot.denied:
            raise Retry(f"it stopped at {valid.tool.name}. {notes.denied(slot.decision.reason)}")
        if (yield from approval.is_outdated(run, slot, valid)):
            raise Retry(f"it stopped at {valid.tool.name}: {notes.OUTDATED}")

    def _waiting_input(self, stage: int, tool: AnyTool) -> Json:
        step = self.parent.state.nested[self.slot.call.id][stage].step
        if step and step.call.name == tool.name:
            if step.value is not UNSAVED:
                return {inputs(tool)[0]: step.value}
            if step.exact:
                return tool.check(step.call.arguments)[1]
        raise Retry(f"it stopped at {tool.name}, whose input could not be saved over the pause.")

    def _function(self, stage: int, tool: AnyTool, function: Callable[[], Any]) -> Flow[Any]:
        call, untouched = self.slot.call, not self.slot.inside
        last = stage == len(self.chain.stages) - 1
        try:
            if (yield from self.jobs.is_held_up(tool)):
                raise Retry(f"it stopped at {tool.name}: {notes.BLOCKED_BY_WRITE}")
            if not (tool.read_only or self.chain.read_only):
                self.jobs.record_start(call, tool, stage)
            job = Job(function, read_out if last else None)
            yield from self.jobs.spawn(Running.of(call, tool, job, self.span), alone=True)
            return (yield from self.jobs.next_to_end()).result()
        except Exception as error:
            if untouched and not isinstance(error, StoreError | UsageError):
                raise FailedAtOnce(error) from None
            raise

    def _agent(self, stage: int, agent: AgentSpec, task: Any) -> Flow[Any]:
        call_id, said = self.slot.call.id, None
        if stage != self.slot.stage:
            images: list[Any] = []
            said = Said((as_text(task, images).strip() or notes.NO_INPUT, *images), by="agent")
        run = self.parent.nested(agent, NestedJournal(self.parent.journal, call_id, stage))
        flow = self.run_agent(run, said, self.span)
        try:
            stopped = yield from relay(flow, lambda event: replace(event, parent=event.parent or call_id))
        except (ModelError, StoreError):
            raise
        except Exception as error:  # From a hook or `approve`, say. It is no failure of this call.
            if stage != self.slot.stage:  # Its prompt was never logged, so there is nothing to go on from.
                raise
            raise Paused(error) from None
        assert stopped
        if stopped.reason is StopReason.DONE:
            return run.output
        if stopped.reason is StopReason.APPROVAL:
            raise Paused
        self.parent.control.check()
        raise Retry(f"the agent did not finish. {stopped.text}")


def _stepped(id: str, valid: Valid) -> Stepped:
    [value] = valid.values.values()
    try:
        shown = Flattener([]).plain(valid.values)
    except Exception:  # It has no data to show, as a connection has none.
        shown = {name: repr(value) for name in valid.values}
    shown, exact = each_string(shown, mask), False
    with suppress(Exception):
        [again] = valid.tool.check(shown)[1].values()
        exact = bool(again == value)
    return Stepped(Call(id, valid.tool.name, shown), exact, value)

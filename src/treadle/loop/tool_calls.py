"""Takes each open call to its result, in the order that `core.scheduling` gives."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from treadle.core import notes, scheduling
from treadle.core.effects import Flow, Spawn
from treadle.core.entries import Asked, Finished, Suspended
from treadle.core.errors import Retry, StoreError, UsageError
from treadle.core.events import ToolStarted
from treadle.core.forms import ANSWER, NeedsAnswer
from treadle.core.messages import Call
from treadle.core.slot import Slot
from treadle.drivers.jobs import Job
from treadle.loop import approval, tool_errors, tool_outcomes, validation
from treadle.loop.chain_steps import ChainSteps, FailedAtOnce, Paused, RunAgent
from treadle.loop.chains import Chain
from treadle.loop.handoffs import Handoff
from treadle.loop.run import Run
from treadle.loop.scripts import Script, ScriptCalls
from treadle.loop.tool_jobs import Running, ToolJobs
from treadle.loop.validation import Valid
from treadle.tools import results
from treadle.tools.catalog import AnyTool


class ToolCalls:
    def __init__(self, run: Run, run_agent: RunAgent) -> None:
        """`run_agent` is the loop itself, for nested agents."""
        self._run = run
        self._run_agent = run_agent
        self._jobs = ToolJobs(run)
        self._early: list[Running | None] = []  # by position in the reply; None for one that was not started
        self._questioned = False  # in this pass, a tool has put a question

    def abandon(self) -> None:
        """The reply is void, or the run is over."""
        self._void_early(0)
        self._jobs.abandon()

    def start_early(self, call: Call) -> Flow[None]:
        """Start a call while the model is still streaming, if nothing could stand in its way."""
        running = self._prepare_early(call)
        self._early.append(running)
        if running:
            yield Spawn(running.job)

    def _prepare_early(self, call: Call) -> Running | None:
        run = self._run
        if not scheduling.may_start_early(self._early) or run.has_hooks("before") or self._jobs.straggler():
            return None
        try:
            valid = validation.validate(run, call)
        except Exception:  # It is dealt with in its turn.
            return None
        if not _overlaps(valid.tool) or approval.needs_approval(run, call, valid):
            return None
        return self._prepare(call, valid.tool, valid.tool.bind(valid.values, run.supply))

    def run_all(self) -> Flow[None]:
        """Leaves open only calls that wait for approval, those behind them, and those to be run by hand."""
        if self._run.catalog is self._run.agent.tools.fixed:
            yield from self._run.refresh_tools()
        yield from self._pass()
        while self._questioned:
            yield from self._pass()

    def _pass(self) -> Flow[None]:
        run, paused, self._questioned = self._run, False, False
        slots = list(run.state.slots.values())
        for position, slot in enumerate(slots):
            if slot.finished:
                continue
            if early := self._adopt(position, slot.call):
                self._jobs.running.append(early)
                yield ToolStarted(slot.call)
            else:
                yield from self._take_up(slot, paused, last=slot is slots[-1])
                paused |= bool(slot.pending)
        yield from self._collect(leave=0)
        self.abandon()

    def _take_up(self, slot: Slot, behind_pause: bool, last: bool) -> Flow[None]:
        run = self._run
        if approval.return_bad_edit(run, slot):
            return None
        valid = yield from validation.validate_with_hooks(run, slot)
        if isinstance(valid, Exception):
            entry = yield from tool_outcomes.failed(run, slot.call, valid)
            return (yield from tool_outcomes.refuse(run, slot, entry, valid))
        if run.by_hand:
            return None
        if slot.call.form and not behind_pause:
            yield from approval.seek_answer(run, slot)
        if scheduling.must_ask(slot, partial(approval.needs_approval, run, slot.call, valid)):
            yield from self._collect(leave=0)
            behind_pause |= self._questioned
            if futile := (yield from approval.why_futile(run, slot, valid)):
                if not behind_pause:  # Otherwise the call that waits may yet make this one work.
                    yield from tool_outcomes.refuse(run, slot, tool_errors.failed(slot.call, futile), futile)
                return None
            yield from approval.seek_approval(run, slot, valid, may_ask=not behind_pause)
        match scheduling.next_step(slot, behind_pause):
            case "deny":
                assert slot.decision
                why = notes.denied(slot.decision.reason)
                yield from tool_outcomes.refuse(run, slot, Finished(slot.call.id, why, error=why))
            case "run":
                yield from self._execute(slot, valid, last)
        return None

    def _adopt(self, position: int, call: Call) -> Running | None:
        """An early start stands only if the whole reply bears it out, and those before it."""
        early = self._early[position] if position < len(self._early) else None
        if early and scheduling.confirms(call, early.call):
            return early._replace(call=call)
        self._void_early(position)
        return None

    def _void_early(self, start: int) -> None:
        for running in filter(None, self._early[start:]):
            running.job.cancel()
        del self._early[start:]

    def _execute(self, slot: Slot, valid: Valid, last: bool) -> Flow[None]:
        run, call, tool = self._run, slot.call, valid.tool
        yield from self._collect(leave=scheduling.may_run_beside(_overlaps(tool)))
        if self._questioned:  # This call is now behind one that waits.
            return None
        if (yield from self._jobs.is_held_up(tool)):
            return (
                yield from tool_outcomes.refuse(
                    run, slot, tool_errors.failed(call, Retry(notes.BLOCKED_BY_WRITE))
                )
            )
        if isinstance(tool, Handoff) and not scheduling.may_hand_off(run.state.slots.values()):
            return (
                yield from tool_outcomes.refuse(
                    run, slot, tool_errors.failed(call, Retry(notes.HANDED_OFF_ALREADY))
                )
            )
        function = tool.bind(valid.values, run.supply)
        yield ToolStarted(call)
        if slot.asked and (yield from approval.is_outdated(run, slot, valid)):
            return (
                yield from tool_outcomes.log(run, slot, tool_errors.failed(call, Retry(notes.OUTDATED)), None)
            )
        run.control.check()
        if not (tool.read_only or isinstance(tool, Script)):
            self._jobs.record_start(call, tool)
        if isinstance(tool, Chain | Script):
            return (yield from self._execute_composite(slot, tool, valid))
        alone = not _overlaps(tool) or (last and not self._jobs.running)
        running = self._prepare(call, tool, function)
        if answer := slot.answer:
            running.job.context.run(ANSWER.set, answer)
        yield from self._jobs.spawn(running, alone)
        if not _overlaps(tool):
            yield from self._collect(leave=0)
        return None

    def _prepare(self, call: Call, tool: AnyTool, function: Callable[[], Any]) -> Running:
        return Running.of(
            call,
            tool,
            Job(function, results.read_out),
            self._run.span.tool(call),
            for_script=bool(call.script),
        )

    def _execute_composite(self, slot: Slot, tool: Chain | Script, valid: Valid) -> Flow[None]:
        run, call, began = self._run, slot.call, time.monotonic()
        span, value, acted = run.span.tool(call), None, False
        error: BaseException | None = None
        if isinstance(tool, Chain):
            work = ChainSteps(run, self._jobs, self._run_agent, tool, slot, span).run(valid.values)
        else:
            runner = partial(ToolCalls, run_agent=self._run_agent)
            work = tool.perform(valid.values, ScriptCalls(run, tool, slot, span, runner))
        try:
            value = yield from self._jobs.within_timeout(tool, work)
        except Paused as paused:
            span.end(paused.error)
            run.journal.append(Suspended(call.id))
            if paused.error:
                raise paused.error from paused.error.__cause__
            return None
        except (StoreError, UsageError):
            raise
        except FailedAtOnce as failure:
            error = failure.error
        except (Exception, SystemExit) as caught:
            error, acted = caught, bool(slot.effects() if slot.is_script else slot.inside)
        return (
            yield from tool_outcomes.finish(
                run, call, tool, span, value, error, time.monotonic() - began, acted
            )
        )

    def _collect(self, leave: int) -> Flow[None]:
        while len(self._jobs.running) > leave:
            running = yield from self._jobs.next_to_end()
            value, error = None, None
            try:
                value = running.result()
            except KeyboardInterrupt:
                raise
            except NeedsAnswer as needs:
                running.span.end(None)
                self._run.journal.append(Asked(running.call.id, form=needs.form, progress=needs.progress))
                self._questioned = True
                continue
            except BaseException as caught:  # Even sys.exit() in a tool is only news for the model.
                error = caught
            seconds = running.job.seconds if running.job.done else running.tool.timeout or 0.0
            yield from tool_outcomes.finish(
                self._run, running.call, running.tool, running.span, value, error, seconds
            )


def _overlaps(tool: AnyTool) -> bool:
    return tool.read_only and not tool.changes_files and not isinstance(tool, Chain | Script | Handoff)

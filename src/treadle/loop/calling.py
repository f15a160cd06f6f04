"""Runs a reply's calls: in order, except that read-only ones go side by side and may start early."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle.core import notes
from treadle.core.effects import Flow, Invoke, Spawn, Wait
from treadle.core.entries import Finished, Started, Suspended
from treadle.core.errors import Retry, StoreError, UsageError
from treadle.core.events import ToolFinished, ToolStarted
from treadle.core.messages import Call
from treadle.core.slot import Slot
from treadle.drivers.jobs import Job
from treadle.loop import approving, outcomes, screening, tracing
from treadle.loop.chains import Chain, FailedAtOnce, Paused
from treadle.loop.screening import Valid
from treadle.tools import results
from treadle.tools.catalog import AnyTool, Catalog
from treadle.tools.tool import Tool

if TYPE_CHECKING:
    from treadle.loop.run import Run

_MOST_AT_ONCE = 32
_STRAGGLER_SECONDS = 5.0


class Running(NamedTuple):
    call: Call
    tool: AnyTool
    job: Job
    span: tracing.Span

    @property
    def deadline(self) -> float:
        return math.inf if self.tool.timeout is None else (self.job.began or 0.0) + self.tool.timeout

    def result(self) -> Any:
        """Of a job that is done or overdue."""
        if self.job.done:
            return self.job.result()
        self.job.cancel()
        raise outcomes.timed_out(self.tool)


class Calling:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.catalog = run.agent.shelf.fixed
        self._early: list[Running | None] = []  # by position in the reply; None for one that was not started
        self._running: list[Running] = []

    @property
    def token_limit(self) -> int:
        return results.token_limit(self._run.asking.model.window)

    def refresh(self) -> Flow[Catalog]:
        shelf = self._run.agent.shelf
        if shelf.sets:
            self.catalog = yield Invoke(shelf.current)
        return self.catalog

    def abandon(self) -> None:
        """The reply is void, or the run is over."""
        for running in (*self._early, *self._running):
            if running:
                running.job.cancel()
        self._early, self._running = [], []

    def start_early(self, call: Call) -> Flow[None]:
        """Start a call while the model is still streaming, if nothing could stand in its way."""
        run, running = self._run, None
        hooked = any(hooks.before for hooks in run.agent.hooks)
        if all(self._early) and len(self._early) < _MOST_AT_ONCE and not hooked and not self._straggler():
            try:
                valid = screening.validate(run, call)
            except Exception:  # It is dealt with in its turn.
                valid = None
            if valid and _side_by_side(valid.tool) and not approving.needs_approval(run, call, valid):
                running = self._prepare(call, valid.tool, valid.tool.bind(valid.values, run.supply))
        self._early.append(running)
        if running:
            yield Spawn(running.job)

    def run_all(self) -> Flow[None]:
        """Leaves open only calls that wait for approval, those behind them, and those to be run by hand."""
        run, paused = self._run, False
        if self.catalog is run.agent.shelf.fixed:
            yield from self.refresh()
        slots = list(run.state.slots.values())
        for position, slot in enumerate(slots):
            if slot.finished:
                continue
            if early := self._adopt(position, slot.call):
                self._running.append(early)
                yield ToolStarted(slot.call)
                continue
            valid = yield from screening.screen(run, slot)
            if isinstance(valid, Exception):
                entry = yield from self._failed(slot.call, valid)
                yield from self._refuse(slot, entry, valid)
                continue
            if run.by_hand:
                continue
            settled = slot.denied or slot.nested  # A call that paused inside is already under way.
            if not settled and (slot.asked or approving.needs_approval(run, slot.call, valid)):
                yield from self._collect(leave=0)
                yield from approving.seek_approval(run, slot, valid, may_ask=not paused)
                paused |= slot.waiting
            if slot.decision and slot.denied:
                why = notes.denied(slot.decision.reason)
                yield from self._refuse(slot, Finished(slot.call.id, why, error=why))
            elif not paused:
                yield from self._execute(slot, valid, last=slot is slots[-1])
                paused = bool(slot.pending)
        yield from self._collect(leave=0)
        self.abandon()

    def _adopt(self, position: int, call: Call) -> Running | None:
        """An early start stands only if the whole reply bears it out, and those before it."""
        early = self._early[position] if position < len(self._early) else None
        plain = call.problem is None and call.doubt is None
        if early and plain and (early.call.name, early.call.arguments) == (call.name, call.arguments):
            return early._replace(call=call)
        for void in self._early[position:]:
            if void:
                void.job.cancel()
        del self._early[position:]
        return None

    def _execute(self, slot: Slot, valid: Valid, last: bool) -> Flow[None]:
        run, call, tool = self._run, slot.call, valid.tool
        yield from self._collect(leave=_MOST_AT_ONCE - 1 if _side_by_side(tool) else 0)
        if (yield from self._blocked(tool)):
            return (yield from self._refuse(slot, outcomes.failed(call, Retry(notes.BLOCKED_BY_WRITE))))
        function = tool.bind(valid.values, run.supply)
        yield ToolStarted(call)
        if slot.asked and (yield from approving.is_outdated(run, slot, valid)):
            return (yield from self._log(slot, outcomes.failed(call, Retry(notes.OUTDATED)), None))
        run.control.check()
        if not tool.read_only:
            self._record_start(call, tool)
        if isinstance(tool, Chain):
            return (yield from self._execute_chain(slot, tool, valid))
        running = self._prepare(call, tool, function)
        self._running.append(running)
        alone = not tool.read_only or (last and len(self._running) == 1)
        yield from self._spawn(running, alone)
        if not tool.read_only:
            yield from self._collect(leave=0)
        return None

    def _record_start(self, call: Call, tool: AnyTool, stage: int | None = None) -> None:
        self._run.check()
        self._run.journal.append(Started(call.id, "" if tool.name == call.name else tool.name, stage))

    def _execute_chain(self, slot: Slot, chain: Chain, valid: Valid) -> Flow[None]:
        run, call, began = self._run, slot.call, time.monotonic()
        span, value, acted = run.span.tool(call), None, False
        error: BaseException | None = None
        try:
            value = yield from chain.serve(run, slot, valid.values, span)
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
            error, acted = caught, bool(slot.inside)
        return (yield from self._finish(call, chain, span, value, error, time.monotonic() - began, acted))

    def perform(
        self, call: Call, chain: Chain, stage: int, function: Callable[[], Any], span: tracing.Span
    ) -> Flow[Any]:
        """One function of a chain, under its own timeout."""
        tool, last = chain.stages[stage], stage == len(chain.stages) - 1
        assert isinstance(tool, Tool)
        if (yield from self._blocked(tool)):
            raise Retry(f"it stopped at {tool.name}: {notes.BLOCKED_BY_WRITE}")
        if not (tool.read_only or chain.read_only):
            self._record_start(call, tool, stage)
        running = Running(call, tool, Job(function, results.read_out if last else None), span)
        span.enter(running.job.context)
        self._running.append(running)
        yield from self._spawn(running, alone=True)
        return (yield from self._next_to_end()).result()

    def _prepare(self, call: Call, tool: AnyTool, function: Callable[[], Any]) -> Running:
        running = Running(call, tool, Job(function, results.read_out), self._run.span.tool(call))
        running.span.enter(running.job.context)
        return running

    def _spawn(self, running: Running, alone: bool) -> Flow[None]:
        if not running.tool.read_only:
            self._run.root_journal.note_write(running.job)
        yield Spawn(running.job, in_place=alone and running.tool.timeout is None)

    def _blocked(self, tool: AnyTool) -> Flow[bool]:
        """Whether this is a write, and one that was given up on is still running after a wait."""
        if tool.read_only or (straggler := self._straggler()) is None:
            return False
        yield Wait((straggler,), _STRAGGLER_SECONDS)
        return straggler.running

    def _straggler(self) -> Job | None:
        job = self._run.root_journal.last_write
        return job if job and job.running else None

    def _next_to_end(self) -> Flow[Running]:
        while True:
            now = time.monotonic()
            for index, running in enumerate(self._running):
                if running.job.done or running.deadline <= now:
                    return self._running.pop(index)
            soonest = min(running.deadline for running in self._running)
            yield Wait(
                [running.job for running in self._running], None if soonest == math.inf else soonest - now
            )

    def _collect(self, leave: int) -> Flow[None]:
        while len(self._running) > leave:
            running = yield from self._next_to_end()
            value, error = None, None
            try:
                value = running.result()
            except KeyboardInterrupt:
                raise
            except BaseException as caught:  # Even sys.exit() in a tool is only news for the model.
                error = caught
            seconds = running.job.seconds if running.job.done else running.tool.timeout or 0.0
            yield from self._finish(running.call, running.tool, running.span, value, error, seconds)

    def _finish(
        self,
        call: Call,
        tool: AnyTool,
        span: tracing.Span,
        value: Any,
        error: BaseException | None,
        seconds: float,
        acted: bool = False,
    ) -> Flow[None]:
        """`acted` says that a write inside the call came before its error."""
        caution = _caution(tool, error, acted)
        try:
            if error is not None:
                raise error
            entry = results.finished(call.id, value, self.token_limit, seconds)
        except KeyboardInterrupt:
            raise
        except BaseException as caught:
            error = caught
            entry = yield from self._failed(call, caught, tool.spec.recover_with, seconds, caution)
        unknown = entry.unknown
        for hooks in self._run.agent.hooks:
            if hooks.after:
                try:
                    changed = yield Invoke(partial(hooks.after, entry.outcome_of(call)))
                    if changed is not None:
                        entry = results.finished(call.id, changed, self.token_limit, seconds)
                except Exception as caught:
                    error = caught
                    entry = yield from self._failed(call, caught, None, seconds, caution)
        if unknown:  # Whatever the hooks tell the model, the call is still not safe to repeat.
            entry = replace(entry, unknown=True)
        span.end(entry)
        yield from self._log(self._run.state.slots[call.id], entry, error)

    def _failed(
        self,
        call: Call,
        error: BaseException,
        recover_with: str | None = None,
        seconds: float = 0.0,
        caution: str = "",
    ) -> Flow[Finished]:
        runs = (self._run, *self._run.lineage) if outcomes.is_crash(error) else ()
        explanation = None
        for explain in dict.fromkeys(hooks.explain for run in runs for hooks in run.agent.hooks):
            if explain and (given := (yield Invoke(partial(explain, call, error)))) is not None:
                explanation = str(given)
        return outcomes.failed(call, error, recover_with, seconds, caution, explanation)

    def _refuse(self, slot: Slot, entry: Finished, error: BaseException | None = None) -> Flow[None]:
        yield ToolStarted(slot.call)
        yield from self._log(slot, entry, error)

    def _log(self, slot: Slot, entry: Finished, error: BaseException | None) -> Flow[None]:
        self._run.journal.append(entry)
        yield ToolFinished(slot.call)
        if error is not None and outcomes.is_crash(error):
            for hooks in self._run.agent.hooks:
                if hooks.on_error:
                    yield Invoke(partial(hooks.on_error, slot.call, error))


def _caution(tool: AnyTool, error: BaseException | None, acted: bool) -> str:
    """Why the call would not be safe to repeat, were the model told that it failed."""
    if acted:
        return notes.PARTLY_DONE
    if tool.read_only:
        return ""
    if error is None:  # It can still fail: in a hook, or for a result that cannot be written out.
        return notes.PARTLY_DONE
    return notes.UNKNOWN if outcomes.lost_touch(error) else ""


def _side_by_side(tool: AnyTool) -> bool:
    return tool.read_only and not isinstance(tool, Chain)

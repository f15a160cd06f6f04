"""The one loop: ask the rules what is next, do it, log it, until they say stop."""

from __future__ import annotations

import sys

from treadle.core.effects import Flow
from treadle.core.entries import Began, Continued, Received, Stopped, StopReason
from treadle.core.errors import Blocked, Retry
from treadle.core.events import Retrying, ToolFinished
from treadle.core.messages import Said
from treadle.core.rules import Ask, RunCalls, Tell, next_action, takes_messages
from treadle.drivers.control import Halt
from treadle.loop import guardrails, tracing
from treadle.loop.model_requests import ModelRequests
from treadle.loop.run import Run
from treadle.loop.tool_calls import ToolCalls
from treadle.tools.schema import Invalid

CANCELLED = Stopped(StopReason.CANCELLED, "The run was cancelled before an answer. The work so far is kept.")


def run_agent(run: Run, said: Said | None, within: tracing.Span | None = None) -> Flow[Stopped | None]:
    """Answer `said`. Without it, go on from the log, which is how anything is resumed.

    Gives how the run stopped; None if it is by hand, and there are calls for the caller to answer.
    """
    calls = ToolCalls(run, run_agent)
    run.check_context()
    run.span = (within or _root_span()).agent(run.model)
    try:
        with run.control.within(run.agent.limits.timeout):
            yield from _begin(run, said)
            stopped = yield from _loop(run, calls)
    except Blocked as blocked:
        stopped = guardrails.stopped_by(blocked)
    except Halt:
        stopped = CANCELLED if run.control.cancelled else run.agent.limits.timed_out()
    except BaseException as error:
        run.span.end(error)
        raise
    finally:
        calls.abandon()
    run.span.end(stopped)
    if stopped:
        taken_up = [slot for slot in run.state.slots.values() if slot.started and not slot.finished]
        run.journal.append(stopped)
        for slot in taken_up:
            yield ToolFinished(slot.call)
    return stopped


def _begin(run: Run, said: Said | None) -> Flow[None]:
    if said and guardrails.may_check_prompt(run):  # A cancel finds its run by the length of the log.
        run.journal.append(Received())
    try:
        checked = (yield from guardrails.check_prompt(run, said)) if said else None
    except (Blocked, Halt):
        run.journal.append(Began())
        raise
    if not run.ancestors and (checked or not run.state.transcript):  # What was sent earlier comes first.
        run.journal.root.deliver()
    if checked:
        run.journal.append(checked)
    run.journal.append(Began())


def _loop(run: Run, calls: ToolCalls) -> Flow[Stopped | None]:
    requests = ModelRequests(run, calls)
    while True:
        if run.handoffs_followed < len(run.state.handoffs):
            yield from run.follow_handoffs()
        action = next_action(run.state, run.agent.limits, lambda: _mismatch(run))
        if takes_messages(run.state, action) and run.journal.root.deliver():
            continue
        match action:
            case Ask(may_call):
                if spent := _ancestor_over_budget(run):
                    return spent
                run.check()
                if unusable := (yield from requests.ask(may_call)):
                    return unusable
            case RunCalls():
                yield from calls.run_all()
                if run.state.slots:
                    return None if run.by_hand else _paused(run)
            case Tell(note, void):
                run.journal.append(Said((note,), by="treadle"))
                if void:
                    yield Retrying(void)
            case Continued() as continued:
                run.journal.append(continued)
            case Stopped() as stopped:
                return stopped


def _mismatch(run: Run) -> str | None:
    try:
        run.output = run.agent.read_answer(run.state)
    except (Invalid, Retry) as problem:
        return str(problem)
    return None


def _ancestor_over_budget(run: Run) -> Stopped | None:
    for ancestor in run.ancestors:
        if spent := ancestor.agent.limits.over_budget(ancestor.state.tally):
            return spent
    return None


def _paused(run: Run) -> Stopped:
    names = ", ".join(call.name for call in run.state.pending)
    return Stopped(StopReason.APPROVAL, f"Paused: waiting for approval of {names}.")


def _root_span() -> tracing.Span:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        return tracing.NOTHING
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return tracing.NOTHING
    from treadle.loop.otel import OtelSpan

    return OtelSpan(trace.get_current_span())

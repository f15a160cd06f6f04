"""What a call returned or raised, through the hooks and into the log."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from treadle.core import notes
from treadle.core.effects import Flow
from treadle.core.entries import Finished
from treadle.core.events import ToolFinished, ToolStarted
from treadle.core.messages import Call
from treadle.core.slot import Slot
from treadle.loop import handoffs, scripts, tool_errors, tracing
from treadle.loop.run import Run
from treadle.tools import results
from treadle.tools.catalog import AnyTool


def finish(
    run: Run,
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
        entry = _succeeded(run, call, value, seconds)
    except KeyboardInterrupt:
        raise
    except BaseException as caught:
        error = caught
        entry = yield from failed(run, call, caught, tool.spec.recover_with, seconds, caution)
    unknown = entry.unknown
    for after in run.hooks("after"):
        try:
            changed = yield run.invoke(after, entry.outcome_of(call))
            if changed is not None:
                entry = _succeeded(run, call, changed, seconds)
        except Exception as caught:
            error = caught
            entry = yield from failed(run, call, caught, None, seconds, caution)
    if unknown:  # Whatever the hooks tell the model, the call is still not safe to repeat.
        entry = replace(entry, unknown=True)
    slot = run.state.slots[call.id]
    if slot.is_script and entry.error is not None:
        entry = scripts.with_effects(entry, slot, run.result_tokens)
    span.end(entry)
    yield from log(run, slot, handoffs.recorded(entry, tool), error)


def _succeeded(run: Run, call: Call, value: Any, seconds: float) -> Finished:
    if call.script:
        return scripts.finished(call.id, value, seconds)
    return results.finished(call.id, value, run.result_tokens, seconds)


def failed(
    run: Run,
    call: Call,
    error: BaseException,
    recover_with: str | None = None,
    seconds: float = 0.0,
    caution: str = "",
) -> Flow[Finished]:
    explanation = None
    for explain in run.hooks("explain") if tool_errors.is_crash(error) else ():
        given = yield run.invoke(explain, call, error)
        if given is not None:
            explanation = str(given)
    return tool_errors.failed(call, error, recover_with, seconds, caution, explanation)


def refuse(run: Run, slot: Slot, entry: Finished, error: BaseException | None = None) -> Flow[None]:
    yield ToolStarted(slot.call)
    yield from log(run, slot, entry, error)


def log(run: Run, slot: Slot, entry: Finished, error: BaseException | None) -> Flow[None]:
    run.journal.append(entry)
    yield ToolFinished(slot.call)
    if error is not None and tool_errors.is_crash(error):
        for on_error in run.hooks("on_error", inherited=False):
            yield run.invoke(on_error, slot.call, error)


def _caution(tool: AnyTool, error: BaseException | None, acted: bool) -> str:
    """Why the call would not be safe to repeat, were the model told that it failed."""
    if acted:
        return notes.PARTLY_DONE
    if tool.read_only:
        return ""
    if error is None:  # It can still fail: in a hook, or for a result that cannot be written out.
        return notes.PARTLY_DONE
    return notes.UNKNOWN if tool_errors.is_crash(error) else ""  # Only the tool can say that it did nothing.

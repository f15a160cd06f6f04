"""What a call goes through before approval is sought: its schema, and the hooks."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from treadle.core import secrets
from treadle.core.effects import Flow
from treadle.core.entries import Amended
from treadle.core.errors import Retry, UsageError
from treadle.core.messages import Call
from treadle.core.slot import Slot
from treadle.loop import tool_selection
from treadle.loop.run import Run
from treadle.tools.catalog import AnyTool, ToolOfTools
from treadle.tools.schema import Invalid, Json
from treadle.tools.tool import tool


class Valid(NamedTuple):
    tool: AnyTool
    arguments: Json  # as mended
    values: Json  # as the function takes them


@tool
def _as_it_is(**arguments: Any) -> None: ...


def validate(run: Run, call: Call) -> Valid:
    """Raises `Retry`, with what the model should do about it."""
    catalog = run.catalog
    offered = run.state.configured.tools if run.state.configured else ()
    found = catalog.find(call.name) or (tool_selection.OWN.get(call.name) if call.name in offered else None)
    if found is None and run.by_hand and not catalog.tools:
        found = _as_it_is  # The caller keeps the tools, and we have no schema to hold a call to.
    if found is None:
        for holder in catalog.tools.values():
            if isinstance(holder, ToolOfTools) and holder.catalog.find(call.name):
                raise Retry(f"it can be called only from a script, so use {holder.name}.")
        left = [name for name in offered if name in catalog.tools or name in tool_selection.OWN]
        raise Retry(f"there is no such tool. The tools are: {', '.join(left) or 'none'}.")
    if call.problem:
        raise Retry(call.problem)
    try:
        valid = Valid(found, *found.check(call.arguments))
    except Invalid as problem:
        raise Retry(
            f"bad arguments, so it was not run: {problem}. Correct them, and call it again."
        ) from None
    found.refuse_masks(valid.arguments)
    return valid


def validate_with_hooks(run: Run, slot: Slot) -> Flow[Valid | Exception]:
    """The call as it is to run, or why it is not to."""
    befores = [] if slot.validated else run.hooks("before")
    try:
        valid = validate(run, slot.runnable)
        for before in befores:
            # A copy, since a change in place would rewrite the model's reply in the history.
            call = replace(slot.call, arguments=copy.deepcopy(valid.arguments))
            answer = yield run.invoke(before, call)
            valid = validate(run, _as_answered(call, answer, valid.tool))
            _remember_additions(call.arguments, valid.arguments)
    except _Unreadable as error:
        raise UsageError(str(error)) from None
    except Exception as error:
        return error
    if befores or valid.arguments is not slot.runnable.arguments:
        from pydantic_core import to_jsonable_python

        run.journal.append(Amended(slot.call.id, to_jsonable_python(valid.arguments)))
    return valid


class _Unreadable(Exception):
    """A hook's answer has no meaning. Unlike what the hook raises, that is for the caller to hear of."""


def _remember_additions(before: Json, after: Json) -> None:
    """A key that a hook adds is the program's own, so it is to be kept out of the log."""
    if after != before:
        old, new = str(before), str(after)
        for start, end in secrets.find(new):
            if new[start:end] not in old:
                secrets.remember(new[start:end])


def _as_answered(call: Call, answer: object, tool: AnyTool) -> Call:
    if answer is None or answer is True:
        return call
    if answer is False or isinstance(answer, str):
        raise Retry("it was blocked, and not run." + (f" Reason: {answer}" if answer else ""))
    if isinstance(answer, Mapping):
        # It may be a verdict, such as {"approved": False}, and a tool with **kwargs would run on that.
        if answer and answer.keys().isdisjoint([*call.arguments, *tool.parameters["properties"]]):
            raise _Unreadable(
                f"A before hook gave a dict with none of the arguments of {call.name}, which was not run. To "
                "block it, return False; to change every name, dataclasses.replace(call, arguments=...)."
            )
        return replace(call, arguments=dict(answer))
    # A call to another tool would be approved and logged under this one's name.
    if isinstance(answer, Call) and answer.name == call.name:
        return answer
    raise _Unreadable(
        f"A before hook must return None, new arguments for {call.name}, False, or a string that says "
        f"why not; it gave {type(answer).__name__}. The call was not run."
    )

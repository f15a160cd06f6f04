"""What a call goes through before it runs: its schema, the hooks, and approval."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle.core.effects import Flow, Invoke
from treadle.core.entries import Amended, Asked, Decided
from treadle.core.errors import Retry
from treadle.core.messages import Call
from treadle.core.state import Slot
from treadle.core.turn import identity
from treadle.loop import offering, outcomes
from treadle.tools.catalog import AnyTool
from treadle.tools.schema import Invalid, Json
from treadle.tools.tool import tool

if TYPE_CHECKING:
    from treadle.loop.run import Run


class Valid(NamedTuple):
    tool: AnyTool
    arguments: Json  # as mended
    values: Json  # as the function takes them


@tool
def _as_it_is(**arguments: Any) -> None: ...


def validate(run: Run, call: Call) -> Valid:
    """Raises `Retry`, with what the model should do about it."""
    catalog = run.calling.catalog
    offered = run.state.configured.tools if run.state.configured else ()
    found = catalog.find(call.name) or (offering.OWN.get(call.name) if call.name in offered else None)
    if found is None and run.by_hand and not catalog.tools:
        found = _as_it_is  # The caller keeps the tools, and we have no schema to hold a call to.
    if found is None:
        raise Retry(f"there is no such tool. The tools are: {', '.join(offered) or 'none'}.")
    if call.problem:
        raise Retry(call.problem)
    try:
        return Valid(found, *found.check(call.arguments))
    except Invalid as problem:
        raise Retry(
            f"bad arguments, so it was not run: {problem}. Correct them, and call it again."
        ) from None


def screen(run: Run, slot: Slot) -> Flow[Valid | Exception]:
    """The call as it is to run, or why it is not to."""
    befores = [] if slot.screened else [hooks.before for hooks in run.agent.hooks if hooks.before]
    try:
        valid = validate(run, slot.call)
        for before in befores:
            # A copy, since a change in place would rewrite the model's reply in the history.
            call = replace(slot.call, arguments=copy.deepcopy(valid.arguments))
            changed = yield Invoke(partial(before, call))
            if changed is False:
                raise Retry("it was blocked, and not run.")
            if isinstance(changed, Mapping):
                call = replace(call, arguments=dict(changed))
            valid = validate(run, changed if isinstance(changed, Call) else call)
    except Exception as error:
        return error
    if befores or valid.arguments is not slot.call.arguments:
        from pydantic_core import to_jsonable_python

        run.journal.append(Amended(slot.call.id, to_jsonable_python(valid.arguments)))
    return valid


def needs_approval(run: Run, call: Call, valid: Valid) -> bool:
    if call.doubt is not None:
        return True
    if run.state.unsafe_to_repeat and identity(call) in run.state.unsafe_to_repeat:
        return True
    try:
        return valid.tool.needs_approval(valid.values, run.supply)
    except Exception as error:
        outcomes.log(f"The approval predicate of {call.name}", error)
        return True


def seek_approval(run: Run, slot: Slot, may_ask: bool) -> Flow[None]:
    """Leaves the slot decided, or pending if there is nobody to ask."""
    if not slot.asked:
        run.journal.append(Asked(slot.call.id))
    approve = next(filter(None, (each.agent.approve for each in (run, *run.lineage))), None)
    if approve is None or not may_ask:
        return
    if approve is True:
        if not slot.call.may_have_run:  # A yes given in advance is no answer to that.
            run.journal.append(Decided(slot.call.id, True))
        return
    with run.control.clock_stopped():  # The time that a person takes to answer is not the run's.
        answer: Any = yield Invoke(partial(approve, slot.call))
    reason = answer if isinstance(answer, str) else ""
    run.journal.append(Decided(slot.call.id, bool(answer) and not reason, reason))

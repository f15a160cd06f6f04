"""Whether a call needs a person's yes, and whether a yes still holds. It holds only for what was asked."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

from treadle.core.effects import Flow, Invoke
from treadle.core.entries import Asked, Decided
from treadle.core.errors import Retry, UsageError
from treadle.core.messages import Call
from treadle.core.slot import Slot
from treadle.core.text import encodable
from treadle.loop import repeats, tool_errors
from treadle.loop.run import Run
from treadle.loop.validation import Valid
from treadle.tools.callback import Callback
from treadle.tools.schema import Invalid


def needs_approval(run: Run, call: Call, valid: Valid) -> bool:
    if call.doubt is not None or repeats.may_repeat(run, call, valid.tool):
        return True
    return tool_asks(run, valid)


def tool_asks(run: Run, valid: Valid) -> bool:
    try:
        return valid.tool.needs_approval(valid.values, run.supply)
    except Exception as error:
        tool_errors.log(f"The approval predicate of {valid.tool.name}", error)
        return True


def why_futile(run: Run, slot: Slot, valid: Valid) -> Flow[Retry | None]:
    """Why a call that is yet to be answered would fail as things stand, if its tool can tell."""
    if valid.tool.precheck and slot.decision is None:
        try:
            yield Invoke(partial(valid.tool.run_precheck, valid.values, run.supply))
        except Retry as why:
            return why
        except Exception as error:
            tool_errors.log(f"The precheck of {valid.tool.name}", error)
    return None


def seek_approval(run: Run, slot: Slot, valid: Valid, may_ask: bool) -> Flow[None]:
    """Leaves the slot decided, or waiting if there is nobody to ask."""
    repeat = repeats.may_repeat(run, slot.call, valid.tool)
    question = Asked(
        slot.call.id, repeat, (yield from _fingerprint(run, valid)), in_person=valid.tool.in_person
    )
    if not _covers(slot, question):
        run.journal.append(question)
    if slot.waiting and (grant := slot.granted):
        run.journal.append(grant)
    approve = _approver(run)
    if approve is None or not may_ask or not slot.waiting:
        return
    if approve is True:
        if not (slot.call.may_have_run or valid.tool.in_person):  # A yes in advance is no answer to those.
            run.journal.append(Decided(slot.call.id, True))
        return
    run.journal.append(_decision(slot.call, (yield from _put(run, approve, slot.call))))


def seek_answer(run: Run, slot: Slot) -> Flow[None]:
    """To a tool's own question, which no yes in advance can answer."""
    approve, form = _approver(run), slot.call.form
    if approve is None or approve is True or form is None or not slot.waiting:
        return
    given = yield from _put(run, approve, replace(slot.call, form=copy.deepcopy(form)))
    if isinstance(given, Mapping):
        run.journal.append(Decided(slot.call.id, True, answer=form.check(given)))
    elif given is not True:
        run.journal.append(_decision(slot.call, given))
    elif not form.schema.get("properties"):  # A bare yes fills nothing in, so such a form still waits.
        run.journal.append(Decided(slot.call.id, True, answer={}))


def _approver(run: Run) -> Callback | Literal[True] | None:
    own = (each.agent.approve for each in (run, *run.ancestors) if each.agent.approve)
    return run.journal.root.approver or next(own, None)


def _put(run: Run, approve: Callback, call: Call) -> Flow[object]:
    shown = replace(call, arguments=copy.deepcopy(call.arguments))
    with run.control.clock_stopped():  # The time that a person takes to answer is not the run's.
        return (yield run.invoke(approve, shown))


def return_bad_edit(run: Run, slot: Slot) -> bool:
    """Ask again if a reviewer's arguments do not suit the tool. Only a run can tell that of a toolset's."""
    edit = slot.decision.arguments if slot.decision else None
    if edit is None or slot.asked is None or slot.under_way:
        return False
    try:
        if tool := run.catalog.find(slot.call.name):
            tool.check(edit)
    except Invalid as problem:
        run.journal.append(replace(slot.asked, bad_edit=str(problem)))
        return True
    return False


def is_outdated(run: Run, slot: Slot, valid: Valid) -> Flow[bool]:
    """Whether what the call acts on has changed since its approval was asked."""
    if slot.asked is None or slot.under_way or slot.call.form:
        return False
    return slot.asked.fingerprint != (yield from _fingerprint(run, valid))


def _covers(slot: Slot, question: Asked) -> bool:
    """Whether the question that was put before said all that this one does."""
    if slot.asked is None or slot.asked.fingerprint != question.fingerprint:
        return False
    return slot.call.may_have_run or not question.repeat


def _fingerprint(run: Run, valid: Valid) -> Flow[str]:
    if valid.tool.fingerprint is None:
        return ""
    try:
        return str((yield Invoke(partial(valid.tool.take_fingerprint, valid.values, run.supply))))
    except UsageError:  # It cannot be taken at all, so no approval would hold.
        raise
    except Exception as error:  # The tool will meet the same trouble. Its end is a change like any other.
        if tool_errors.is_crash(error):
            tool_errors.log(f"The fingerprint of {valid.tool.name}", error)
        return type(error).__name__


def _decision(call: Call, answer: object) -> Decided:
    if isinstance(answer, str):
        return Decided(call.id, False, encodable(answer))
    if answer is None or isinstance(answer, bool):
        return Decided(call.id, answer is True)
    raise UsageError(
        f"approve= must return True, False, or a string that says why not; it gave {type(answer).__name__}. "
        f"{call.name} was not run, and still waits."
    )

"""A caller's word on an open call, checked against the log before it joins it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from treadle.core.entries import Decided
from treadle.core.errors import UsageError
from treadle.core.messages import Call
from treadle.core.secrets import mask
from treadle.core.slot import Slot
from treadle.core.state import State
from treadle.core.text import encodable
from treadle.tools.schema import Invalid

if TYPE_CHECKING:
    from treadle.tools.catalog import AnyTool


def unanswered(state: State, call: Call | str) -> Call:
    slot = state.slots.get(_id(call))
    if slot is None or slot.finished:
        raise _not_waiting(call, "a result", [s.call for s in state.slots.values() if not s.finished])
    return slot.call


def approval(
    state: State,
    call: Call | str,
    arguments: Mapping[str, Any] | None,
    by: str,
    rest: bool,
    answer: Mapping[str, Any] | None,
    tool_for: Callable[[Call], AnyTool | None],
) -> Decided:
    slot = _waiting(state, call, by)
    if isinstance(call, Call):
        _check_same(call, slot)
    if form := slot.call.form:
        if arguments is not None or rest:
            raise UsageError("This call has a question, so it takes answer=, and not arguments= or rest=.")
        return Decided(
            slot.call.id, True, by=encodable(by), answer=form.check({} if answer is None else answer)
        )
    if answer is not None:
        raise UsageError("This call has no question to answer: approve it as it is, or deny it.")
    if arguments is not None and slot.is_step:
        raise UsageError("A later step of a chain cannot be edited. Approve it as it is, or deny it.")
    if rest is not False and not (rest is True and slot.call.script):
        raise UsageError("rest= takes True, and only for a call that a script makes (see call.script).")
    edited = None if arguments is None else _edited(slot.call, tool_for(slot.call), arguments)
    return Decided(slot.call.id, True, by=encodable(by), arguments=edited, rest=rest)


def granted(state: State) -> list[Decided]:
    """For the waiting calls that a yes to the rest of a script's calls covers."""
    return [grant for slot in state.unfinished.values() if slot.waiting and (grant := slot.granted)]


def is_granted(state: State, call: Call | str) -> bool:
    slot = state.unfinished.get(_id(call))
    return bool(slot and slot.decision and slot.decision.rest)


def denial(state: State, call: Call | str, reason: str, by: str) -> Decided:
    return Decided(_waiting(state, call, by).call.id, False, encodable(reason), encodable(by))


def _waiting(state: State, call: Call | str, by: object) -> Slot:
    if not isinstance(by, str):
        raise UsageError('by= takes a string, such as by="dana".')
    slot = state.unfinished.get(_id(call))
    if slot is None or not slot.waiting:
        raise _not_waiting(call, "approval", state.pending)
    return slot


def _id(call: Call | str) -> str:
    return call.id if isinstance(call, Call) else call


def _not_waiting(call: Call | str, wanted: str, waiting: list[Call]) -> UsageError:
    ids = ", ".join(map(_id, waiting)) or "none"
    return UsageError(f"No call {_id(call)!r} is waiting for {wanted}. Waiting: {ids}.")


def _check_same(seen: Call, slot: Slot) -> None:
    """A yes to one call is no yes to another that has its id, or that has been asked about again since."""
    if any(
        getattr(seen, name) != getattr(slot.call, name) for name in ("name", "arguments", "warning", "form")
    ):
        raise UsageError(f"The call {seen.id!r} is not as it was given. Take it from chat.pending again.")


def _edited(call: Call, tool: AnyTool | None, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """A reviewer's arguments as they will be saved and run; None if they are the model's own."""
    from pydantic_core import from_json, to_json

    try:
        text = to_json(dict(arguments)).decode()
        edited: dict[str, Any] = from_json(text, allow_inf_nan=False)
        if tool:  # A toolset's tool checks them when the run goes on.
            edited = tool.check(edited)[0]
    except (Invalid, TypeError, ValueError) as problem:
        raise UsageError(
            f"These arguments do not suit {call.name}: {problem}. Give all that it takes."
        ) from None
    if mask(text) != text:
        raise UsageError("These arguments hold a secret, which would be saved. Pass it through context=.")
    return None if edited == call.arguments else edited

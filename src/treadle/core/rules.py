"""What to do next, given the state. Pure: no socket, clock or randomness.

a reply that was paused          ask for the rest
an answer that broke off         on resuming, ask for the rest
open calls                       run them
a reply with no calls            done if it is whole and fits the type; else say why and ask again
three failed or repeated steps   warn the model, then stop
a limit reached                  stop
otherwise                        ask the model
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from treadle.core import notes
from treadle.core.entries import Continued, Stopped, StopReason
from treadle.core.limits import Limits
from treadle.core.messages import Reply
from treadle.core.state import State
from treadle.core.text import shorten
from treadle.core.turn import PATIENCE, Turn


class Ask(NamedTuple):
    may_call: bool = True


class RunCalls:
    """Take up the open calls, as `scheduling` says."""


class Tell(NamedTuple):
    """Add a note for the model. `void` is why its last reply does not count, if it does not."""

    note: str
    void: str | None = None


Action = Ask | RunCalls | Tell | Continued | Stopped


def next_action(state: State, limits: Limits, mismatch: Callable[[], str | None]) -> Action:
    """`mismatch` says what is wrong with the answer, if anything."""
    turn = state.turn
    if state.answer and state.answer.finish == "paused":
        return limits.reached(state.tally) or Continued()
    if _broke_off(state):
        return Continued()
    if state.dead_end:
        return Tell(notes.GO_ON)
    if notes.STOP_TRYING in turn.notes and (state.slots or state.answer):
        last_word = state.answer.text.strip() if state.answer else ""
        account = notes.account(f"{PATIENCE} steps in a row failed.", turn.calls)
        return Stopped(StopReason.STUCK, account + (f"\n\nThe model says: {last_word}" if last_word else ""))
    if state.slots:
        return RunCalls()
    if state.answer is not None:
        return _judge(state.answer, turn, mismatch)
    if turn.withheld and turn.answers > PATIENCE:
        why = f"the answer was not accepted ({shorten(turn.withheld, 300)})."
        return Stopped(StopReason.STUCK, notes.account(why, turn.calls))
    if turn.failing and notes.STOP_TRYING not in turn.notes:
        return Tell(notes.STOP_TRYING)
    if turn.failing:
        return limits.reached(state.tally) or Ask(may_call=False)
    if turn.circled_after_warning:
        why = "the model kept repeating a call that gave the same result."
        return Stopped(StopReason.STUCK, notes.account(why, turn.calls[-PATIENCE:]))
    if turn.circling and not turn.warned:
        return Tell(notes.CIRCLING)
    # The last try forbids calls, which lets more servers hold the answer to its schema.
    return limits.reached(state.tally) or Ask(may_call=turn.answers < PATIENCE)


def takes_messages(state: State, action: Action) -> bool:
    """Whether what was sent meanwhile comes first. It waits while a call is open, and so denies nothing."""
    if state.parent or (state.continuing and state.continuing.finish == "paused"):
        return False
    return isinstance(action, Ask) or (isinstance(action, Stopped) and action.reason is StopReason.DONE)


def _broke_off(state: State) -> bool:
    """Whether an earlier run left a partial answer. A stuck run's last word is no answer."""
    if state.answer is None or not state.answer.partial:
        return False
    if state.dead_end:
        return state.dead_end is StopReason.TRUNCATED
    return state.answer.finish == "interrupted" and notes.STOP_TRYING not in state.turn.notes


def _judge(reply: Reply, turn: Turn, mismatch: Callable[[], str | None]) -> Action:
    text = reply.text.strip()
    if reply.finish == "refusal":
        said = reply.refusal or text
        return Stopped(
            StopReason.REFUSED, "The model refused to answer." + (f" It said: {said}" if said else "")
        )
    if reply.finish == "length":
        why = "Stopped without a whole answer: the reply was cut off at the model's output limit."
        advice = "Resume for the rest" if text else "Raise that limit in settings"
        return Stopped(StopReason.TRUNCATED, f"{why} {advice}, or ask for less.")
    if not text:
        note, why = notes.EMPTY, "the model's reply was empty."
    elif problem := mismatch():
        note = notes.mismatched(problem)
        why = f"the answer did not fit the output type ({shorten(problem, 300)})."
    else:
        return Stopped(StopReason.DONE)
    if turn.answers <= PATIENCE:
        return Tell(note, why)
    return Stopped(StopReason.STUCK, notes.account(why, turn.calls))

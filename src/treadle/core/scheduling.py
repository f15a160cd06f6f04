"""When each open call may run. Pure: the loop brings the facts, and carries out the answer.

Calls are taken in order. One that overlaps, as a plain read-only tool does, runs beside others of its
kind and may start while the reply is still streaming. Any other runs alone. Behind a call that waits for
approval nothing runs, though questions are still put, so that a person sees them all at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from treadle.core.messages import Call
from treadle.core.slot import Slot

MOST_AT_ONCE = 32


def must_ask(slot: Slot, needs_approval: Callable[[], bool]) -> bool:
    """Whether the call's approval is to be sought or, if it has one, checked."""
    if slot.denied or slot.under_way or slot.call.form:
        return False
    return slot.asked is not None or needs_approval()


def next_step(slot: Slot, behind_pause: bool) -> Literal["deny", "hold", "run"]:
    if slot.denied:
        return "deny"
    if slot.waiting or behind_pause:
        return "hold"
    return "run"


def may_hand_off(slots: Iterable[Slot]) -> bool:
    """Of one reply's handoffs, the first stands."""
    return not any(slot.handoff for slot in slots)


def may_run_beside(overlaps: bool) -> int:
    """How many calls may still be running when this one starts."""
    return MOST_AT_ONCE - 1 if overlaps else 0


def may_start_early(earlier: Sequence[object | None]) -> bool:
    """`earlier` has an item for each call before this one: None for one that did not start."""
    return all(earlier) and len(earlier) < MOST_AT_ONCE


def confirms(call: Call, started: Call) -> bool:
    """Whether the whole reply bears out a call that was started early."""
    if call.problem is not None or call.doubt is not None:
        return False
    return (call.name, call.arguments) == (started.name, started.arguments)

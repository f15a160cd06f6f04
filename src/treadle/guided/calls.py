"""Chooses a small model's next calls, one decision at a time."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.core.text import shorten
from treadle.guided.doubts import with_doubt
from treadle.guided.drafts import Draft, draft_call, pick_record
from treadle.guided.signatures import is_choice, parameters
from treadle.guided.step import Step
from treadle.guided.transcript import NOTHING, call_line
from treadle.guided.values import is_prose, leaves

_MOST_AT_ONCE, _MENDS = 12, 2
# How likely a call must be, its tool included, for it to be made.
EAGER, _READY, _EVEN = 0.05, 0.3, 0.5
_CLEAR, _CERTAIN = 0.8, 0.9


def next_calls(step: Step, least: float | None = None) -> Flow[list[Call]]:
    """Empty if it is time to reply. With `least`, only a lookup that is at least so likely."""
    if least is None:
        offered, draft = yield from _first(step)
    else:
        offered, draft = step.lookups, (yield from _new(step, step.lookups, least))
    if draft and draft.named and not step.results:
        before = step.lines
        lookup = yield from _look_for(step, draft.without(draft.named))
        if lookup and not lookup.missing:
            offered, draft = step.lookups, lookup
        else:
            step.lines = before
    if draft and draft.missing:
        offered, draft = step.lookups, (yield from _look_for(step, draft))
    lead, calls = step.lines, list[Call]()
    while draft and len(calls) < _MOST_AT_ONCE and _can_join(step, draft, calls):
        calls.append((yield from with_doubt(step, draft)))
        step.lines += call_line(draft.call)
        step.pick = ""  # It was about that call alone.
        more = (yield from step.weigh("", ["Call", "Wait"]))["Call"]
        # An action after a lookup must wait for its result.
        barred = step.actions if draft.call.name not in step.actions else ()
        draft = yield from _choose(step, offered, more, _READY, barred)
    step.lines = lead
    return calls


def _first(step: Step) -> Flow[tuple[list[str], Draft | None]]:
    """The tools on offer, and the first call. Those that change things are only for an action."""
    notes, calls = step.notes, step.turn.calls
    if draft := (yield from _after_dead_end(step)):
        return step.lookups, draft
    if notes.wants != "action":
        if draft := (yield from _instructed(step)):
            return [], draft
        if notes.lacking in _unused(step):  # Having found the id, it would make up what it was for.
            draft = yield from draft_call(step, notes.lacking)
            if not draft.missing:
                return step.lookups, draft
        least = _READY if notes.wants == "information" and not calls else _EVEN
        draft = yield from _new(step, step.lookups, least)
        if draft and not calls and not draft.missing and not (yield from _fits(step, draft)):
            draft = None
        return step.lookups, draft
    if notes.condition and not notes.met:
        if calls:
            draft = yield from _choose(
                step, list(step.tools), (yield from _call_share(step)), _READY, step.actions
            )
        else:
            draft = yield from _new(step, step.lookups, EAGER)
        if draft and not (calls and (draft.missing or draft.is_among(calls))):
            return step.lookups, draft
        if not (yield from _check_condition(step)):
            return [], None
    everything = list(step.tools)
    if notes.lacking and not step.tried:  # Over its lookups, the model forgets what they were for.
        everything = [name for name in everything if name == notes.lacking or name in step.lookups]
    if calls and not step.tried and next(iter((yield from step.next_line()))) == "Pick":
        yield from pick_record(step)
    return list(step.tools), (yield from _new(step, everything, _READY if step.tried else EAGER))


def _fits(step: Step, draft: Draft) -> Flow[bool]:
    """With no fitting tool, the model presses the message's values into another, and is unsure of them."""
    if draft.confidence >= _CERTAIN:
        return True
    return (yield from step.ask(f"Is {draft.call.name} the right tool for what I asked?")) > _READY


def _after_dead_end(step: Step) -> Flow[Draft | None]:
    """The tool that is declared for a failure, and then the failed one again. Else one other lookup."""
    calls = [call for call in step.turn.calls if call.name in step.tools]
    recoveries = [step.tools[call.name].recover_with if call.error is not None else None for call in calls]
    if not calls:
        return None
    if _is_worth_mending(step, calls) and recoveries[-1] is None:
        mended = yield from draft_call(step, calls[-1].name)
        if not (mended.missing or mended.is_among(calls)):
            return mended
    if recoveries[-1] in _unused(step):
        names = [str(recoveries[-1])]
    elif recoveries[-2:-1] == [calls[-1].name] and calls[-2].name in step.lookups:
        names = [calls[-2].name]
    elif len(calls) == 1 and calls[0].name in step.lookups and _found_nothing(step, calls[0]):
        names = _unused(step)
    else:
        return None
    draft = yield from _choose(step, names, 1.0, _EVEN)
    return None if draft is None or draft.missing or draft.is_among(calls) else draft


def _is_worth_mending(step: Step, calls: Sequence[Call]) -> bool:
    """A query of the model's own making has failed, and the error may well say how to write it."""
    last, failures = calls[-1], sum(call.error is not None for call in calls)
    composed = any(map(is_prose, leaves(last.arguments)))
    return last.name in step.lookups and last.error is not None and composed and failures <= _MENDS


def _found_nothing(step: Step, call: Call) -> bool:
    """A failure is the answer if the person gave the values, and only a bad guess if the model did."""
    if call.error is not None:
        return not all(map(step.told.supports, leaves(call.arguments)))
    return call.content in (*NOTHING, *call.arguments.values())  # An echo tells nothing either.


def _instructed(step: Step) -> Flow[Draft | None]:
    """An action that the message does not ask for, but the instructions do."""
    for name in sorted(step.actions.keys() - {call.name for call in step.tried}):
        # Talk is where negations and drafts are, so only a tool that is declared harmless may follow it.
        allowed = step.tools[name].proactive or step.notes.wants == "information"
        if allowed and name in step.request.instructions:
            said = shorten(step.turn.said, 300)
            question = f'My message was: "{said}". Do your instructions say to use {name} for it?'
            # A harmless call too many costs less than one too few.
            if (yield from step.ask(question)) > (_READY if step.tools[name].proactive else _EVEN):
                draft = yield from draft_call(step, name)
                if not draft.missing:
                    return draft
    return None


def _check_condition(step: Step) -> Flow[bool]:
    yield from step.add("Check:", 48)
    step.notes.met = (yield from step.weigh("Clause is true:", [" yes", " no"]))["yes"] > _CLEAR
    step.lines += f"Clause is true: {'yes' if step.notes.met else 'no'}\n"
    return step.notes.met


def _new(step: Step, offered: Sequence[str], least: float) -> Flow[Draft | None]:
    """The likeliest call that has not been made yet."""
    if not offered:
        return None
    share = yield from _call_share(step)
    if least <= EAGER and step.turn.calls and share < _READY:
        if step.notes.action < _EVEN and not step.notes.lacking:
            step.notes.wants = "information"  # It may have been a question all along.
            return None
        # Having looked something up, the model may believe that it has done the deed.
        step.notes.sure &= share > EAGER
        share = _READY
    draft = yield from _choose(step, offered, share, least)
    if draft and draft.is_among(step.turn.calls):
        others = [name for name in offered if name != draft.call.name]
        return (yield from _choose(step, others, share, least)) if least <= EAGER else None
    return draft


def _call_share(step: Step) -> Flow[float]:
    shares = yield from step.next_line()
    picking = step.notes.wants == "action" and not step.tried  # Otherwise it picks in order to reply.
    return shares["Call"] + picking * shares["Pick"]


def _choose(
    step: Step, offered: Sequence[str], share: float, least: float, barred: Collection[str] = ()
) -> Flow[Draft | None]:
    """The likeliest call, unless the `share` of any call, times that of its tool, is below `least`."""
    if not offered or share < least:
        return None
    chances = yield from step.weigh("Call:", [f" {name}(" for name in offered])
    name, chance = next(iter(chances.items()))
    if share * chance < least or name in barred:
        return None
    draft = yield from draft_call(step, name)
    if least <= EAGER:  # An action is sure to be wanted, so the only doubt is which.
        is_clear = chance >= _CLEAR * sum(chances.get(action, 0) for action in step.actions)
    else:
        is_clear = share * chance >= _CLEAR
    return draft._replace(clear_choice=is_clear)


def _look_for(step: Step, lacking: Draft) -> Flow[Draft | None]:
    """A lookup that may find what the call lacks. For an id, the first is always worth a try."""
    step.lines += call_line(lacking.call) + f"Missing: {', '.join(lacking.missing)}\n"
    if lacking.call.name in step.actions or step.notes.wants != "action":
        step.notes.lacking = lacking.call.name
    looked_up = [key for name in step.lookups for key in parameters(step.tools[name])["properties"]]
    ids = [*step.actions.get(lacking.call.name, lacking.missing), *looked_up]
    properties = parameters(step.tools[lacking.call.name])["properties"]
    listed = [key for key in lacking.missing if is_choice(properties.get(key))]
    lacks_id = any(key in ids and key not in listed for key in lacking.missing)
    if listed and not lacks_id:
        return None  # Only the person can make a choice.
    share = 1.0 if lacks_id and not step.turn.calls else (yield from _call_share(step))
    draft: Draft | None = lacking
    names = _unused(step)
    for _ in range(2):  # The first choice may want the very same id.
        if draft and draft.missing:
            names = [name for name in names if name != draft.call.name]
            draft = yield from _choose(step, names, share, _EVEN)
    return draft


def _unused(step: Step) -> list[str]:
    return [name for name in step.lookups if all(call.name != name for call in step.turn.calls)]


def _can_join(step: Step, draft: Draft, calls: Sequence[Call]) -> bool:
    if draft.missing or draft.is_among([*calls, *step.turn.calls]):
        return False
    if draft.inferred and draft.confidence < _EVEN and (calls or step.tried):
        return False  # One more action, made of guesses.
    # Once it has guessed at a record, it goes on through all the others.
    return not (draft.inferred and any(call.doubt and call.name == draft.call.name for call in calls))

"""A small model's words. What was done comes from the record, and the model only goes on from there."""

from __future__ import annotations

from typing import NamedTuple

from treadle.core.effects import Flow
from treadle.core.events import Text
from treadle.guided.phrases import ENGLISH, PHRASES, Phrases
from treadle.guided.step import Step, logger
from treadle.guided.sums import evaluate
from treadle.guided.transcript import readable
from treadle.guided.values import Source
from treadle.models.control_tokens import restore
from treadle.models.selfhosted.completion import Completion

_CHECKED = 64  # tokens of an answer that are held back, until their figures are checked
# Chances of an action, at which the model may reply as if it had acted.
_NEAR_ACTION, _AFTER_LOOKUP, _IN_DOUBT = 0.08, 0.15, 0.3
_ANSWERED = 0.5
_LONGEST = 1024  # Without a limit, a small model can repeat itself for ever.


class Words(NamedTuple):
    """The start of an answer, not yet shown."""

    label: str  # what leads up to it in the prompt
    text: str = ""
    whole: bool = False
    prompt: str = ""  # in place of the step's own
    unfounded: bool = False  # it has a figure that is in no result


def begin(step: Step) -> Flow[Words]:
    notes = step.notes
    label = f"Reply in {notes.language}:"
    if step.request.output:
        return Words(label + " ")
    phrases = PHRASES.get(notes.language, ENGLISH)
    if notes.wants == "action":
        return (yield from _account(step, label, phrases))
    if (
        notes.action > (_AFTER_LOOKUP if step.turn.calls else _NEAR_ACTION)
        and step.actions
        and not step.deeds
    ):
        if notes.action > _IN_DOUBT and notes.wants == "talk":
            return (yield from _question(step, label, phrases))
        return Words(label, f" {phrases.nothing_done}")
    if notes.sure and not step.actions and not step.turn.calls:
        return Words(label, f" {phrases.nothing_done}")
    if not step.turn.calls:
        return Words(label)
    if step.turn.calls[-1].error is not None:  # It would make up what the lookup was to find.
        return Words(label, f" {phrases.failed}")
    start = yield from _write(step, label)
    looked_up = [readable(call) for call in step.turn.calls if call.name not in step.actions]
    found = Source(*looked_up).terms - Source(step.turn.said).terms
    if found and found.isdisjoint(Source(start.text).terms):  # It tells only that it has looked.
        label = f"Reply in {notes.language}, saying what the results hold:"
        start = yield from _write(step, label)
    return Words(label, start.text, not start.cut_off, unfounded=bool(step.known.lacks_numbers(start.text)))


def _account(step: Step, label: str, phrases: Phrases) -> Flow[Words]:
    deeds = step.deeds
    outcomes = {call.name: call.error is None for call in deeds}  # A later try may make a failure good.
    if deeds and all(outcomes.values()):
        done = next(iter((yield from step.weigh("Done:", [" yes", " no"]))))  # Tools return failures too.
        # Shown a message of which it did only a part, the model says that it did it all.
        hide = not step.tools[deeds[-1].name].proactive
        return Words(f"Done: {done}\n{label}", prompt=step.without_message() if hide else "")
    label = f"Done: no\n{label}"
    if deeds:
        return Words(label, f" {phrases.failed}")
    if step.notes.condition and not step.notes.met:
        return Words(label, f" {phrases.nothing_done}")
    return (yield from _question(step, label, phrases))


def _question(step: Step, label: str, phrases: Phrases) -> Flow[Words]:
    """Left to go on, the model would say that it has done it, or will. A question can do neither."""
    question = yield from _write(step, f"{label} {phrases.nothing_done} {phrases.asking}")
    asked, mark, _ = question.text.strip().partition(phrases.question_mark)
    text = f"{asked[:1].upper()}{asked[1:]}{mark}" if mark else phrases.tell_me
    return Words(label, f" {phrases.nothing_done} {text}", whole=True)


def recalculate(step: Step, words: Words) -> Flow[Words]:
    """Has the model spell out the sum behind its figure, and begin again with the right result."""
    written = yield from step.model.complete(step.text + "Math:", _CHECKED, stop=["=", "\n"])
    logger.debug("%s Math:%s", words.text, written.text)
    value = evaluate(written.text)
    described = Source(step.known.text, *(tool.description for tool in step.tools.values()))
    if value is None or len(described.lacks_numbers(written.text)) > 1:  # One may have been said in words.
        # Without a sum, it is a count or a figure in another notation, or else it is made up.
        if (yield from step.ask("Do the results above hold the answer to my message?")) > _ANSWERED:
            return words
        return Words(words.label, f" {PHRASES.get(step.notes.language, ENGLISH).unknown}", whole=True)
    step.lines += f"Math: {written.text.strip()} = {value}\n"
    return Words(words.label)


def finish(step: Step, words: Words) -> Flow[tuple[str, bool]]:
    """Shows the answer. Gives its text, and whether it was cut off."""
    shown = restore(words.text).lstrip()
    if shown:
        yield Text(shown)
    if words.whole:
        return shown, False
    prompt = (words.prompt or step.text) + words.label + words.text
    limit = step.model.output_limit or _LONGEST
    trim = not shown and not step.turn.continuing
    rest = yield from step.model.complete(prompt, limit, schema=step.request.output, show=True, trim=trim)
    return shown + rest.text, rest.cut_off


def _write(step: Step, start: str) -> Flow[Completion]:
    return step.model.complete(step.text + start, min(_CHECKED, step.model.output_limit or _CHECKED))

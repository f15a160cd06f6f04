"""Guidance for small models, which write a single call well but cannot run a task.

Left alone, one acts on drafts and negations, invents ids, stops early and claims success. So each decision
is put to it by itself, after worked examples: `intent`, then `calls` and their `drafts`, then the `answer`.
A decision rests on a declared fact, the record, or the model's own answer, and never on a list of words.
"""

from __future__ import annotations

import threading
from dataclasses import asdict, replace

from treadle.core.effects import Flow, Wait
from treadle.core.errors import Failure
from treadle.core.messages import Call, Passage, Reply
from treadle.core.request import Request
from treadle.guided import answer
from treadle.guided.answer import Words
from treadle.guided.calls import EAGER, next_calls
from treadle.guided.effects import find_effects
from treadle.guided.intent import read_intent
from treadle.guided.prompt import prefixes
from treadle.guided.step import Step
from treadle.guided.transcript import NATIVE
from treadle.models.protocols.encoding import has_images
from treadle.models.selfhosted.completion import Completer, Frame
from treadle.models.server import Server

SMALL = 3_500_000_000  # parameters


class Guidance:
    def __init__(self, server: Server, completer: type[Completer], frame: Frame) -> None:
        self.server, self.completer, self.frame = server, completer, frame
        # Conversations that took turns within one slot would make it read each of them again and again.
        self._slots = threading.Semaphore(server.facts.get("total_slots") or 1)

    def covers(self, request: Request) -> bool:
        """Raw prompts carry no images, so a model that can see them gets them in the usual way."""
        seeing = self.completer(self.server, {}).sees_images and has_images(request.messages)
        return bool(request.tools) and not seeing

    def converse(self, request: Request) -> Flow[Reply]:
        model = self.completer(self.server, request.settings)
        while not self._slots.acquire(blocking=False):
            yield Wait((), 0.05)
        try:
            effects = yield from find_effects(model, self.frame, request.tools)
            starts = prefixes(self.frame, request, effects.actions, self.server.window)
            yield from model.preload(starts)
            step = Step(model, self.frame, request, starts[-1], effects)
            decided = yield from _decide(step)
        finally:
            self._slots.release()  # Before any text, for the caller may stop reading at any event.
        parts: list[Call | Passage]
        cut_off = False
        if isinstance(decided, Words):
            text, cut_off = yield from answer.finish(step, decided)
            parts = [Passage(text)]
            step.lines += f"{decided.label.rstrip()} "
        else:
            parts = [*decided]
        parts[0] = replace(parts[0], native={NATIVE: asdict(replace(step.notes, lead=step.lines))})
        return Reply(tuple(parts), model.usage, "length" if cut_off else "stop", NATIVE)


def _decide(step: Step) -> Flow[list[Call] | Words]:
    if step.turn.continuing:
        return Words("")
    if not step.notes.wants:
        yield from read_intent(step)
    may_call = step.request.may_call
    if may_call and (calls := (yield from next_calls(step))):
        return calls
    words = yield from answer.begin(step)
    if not words.unfounded:
        return words
    if may_call and (calls := (yield from next_calls(step, least=3 * EAGER))):
        return calls
    return (yield from answer.recalculate(step, words))


def guidance_for(server: Server, completer: type[Completer], any_size: bool) -> Flow[Guidance | None]:
    """None if the model is not known to be small, or the server does not show its template."""
    model = completer(server, {})
    try:
        if not (any_size or 0 < (yield from model.parameter_count()) < SMALL):
            return None
        frame = yield from model.frame()
    except Failure as failure:
        if failure.kind == "transient" and getattr(failure, "status", None) != 500:
            raise
        return None
    if frame is None:
        return None
    server.defaults = model.no_thinking | server.defaults  # On a CPU, thoughts take minutes.
    return Guidance(server, completer, frame)

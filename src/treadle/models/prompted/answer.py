"""A small model's last word.

Failures are reported from the record and never by the model, which would make up a success.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from treadle.core import notes
from treadle.core.effects import Flow
from treadle.core.events import Text
from treadle.core.messages import Call, Passage, Reply, Said
from treadle.core.relay import relay_text
from treadle.core.request import Request
from treadle.core.text import estimate_tokens, shorten
from treadle.models.prompted import phrasing, prompts
from treadle.models.prompted.claims import Checker, Unfounded, left_untold
from treadle.models.prompted.completion import Completer
from treadle.models.prompted.planner import Planner
from treadle.models.prompted.turns import NOTHING, Conversation, Turn, has_failed

# Without a limit, a small model can repeat itself for ever.
_SETTINGS = {"temperature": 0, "max_tokens": 1024}
UNKNOWN = "I do not know: none of my tools seems to tell that. If one does, name it and I will use it."
CANNOT = "I have not done that: none of my tools seems to fit. If one does, name it and I will use it."


def answer(model: Completer, conversation: Conversation, planner: Planner | None) -> Flow[Reply]:
    """The reply or, if it turns out to need another fact, the call for that."""
    turn = conversation.now
    if conversation.output:
        reply = yield from _ask(model, conversation)
        return replace(reply, usage=model.usage)
    shown, missing = "", planner.missing if planner else None
    if missing or _failures(turn):
        ending = _report(turn, missing)
    elif not turn.calls and not turn.attached and phrasing.is_errand(conversation.wish):
        ending = CANNOT
    else:
        checker = Checker(conversation, bool(planner and planner.keen), bool(planner and planner.passed_over))
        try:
            reply = yield from relay_text(_ask(model, conversation), checker.feed)
            if last := checker.finish():
                yield Text(last)
            shown = checker.passed
            if reply.finish != "stop" or not (untold := left_untold(turn, shown)):
                return Reply((Passage(shown),), model.usage, reply.finish)
            ending = f"\n\n{_results(untold)}"
        except Unfounded as unfounded:
            shown = checker.passed
            model.spend(0, 0, estimate_tokens(shown) + 1)
            if unfounded.fact and planner and (calls := (yield from planner.make_sure(unfounded.figure))):
                return Reply((*([Passage(shown)] if shown else []), *calls), model.usage)
            ending = "\n\n" * bool(shown) + (
                _results(turn.done) or (UNKNOWN if conversation.mood == "question" else CANNOT)
            )
    yield Text(ending)
    return Reply((Passage(shown + ending),), model.usage)


def _ask(model: Completer, conversation: Conversation) -> Flow[Reply]:
    (_, system), *rest = prompts.for_answer(conversation)
    messages = [Said((text,)) if role == "user" else Reply((Passage(text),)) for role, text in rest]
    request = Request(system, messages, output=conversation.output, settings=_SETTINGS | model.settings)
    reply = yield from model.server.chat(request, verbatim=True)
    model.spend(reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens)
    return reply


def _failures(turn: Turn) -> list[Call]:
    """The failed calls that no later step made good."""
    return [
        call
        for index, step in enumerate(turn.steps)
        for call in step
        if has_failed(call)
        and not any(
            new.name == call.name and new.error is None for later in turn.steps[index + 1 :] for new in later
        )
    ]


def _report(turn: Turn, missing: tuple[str, str] | None) -> str:
    lines = [shorten((call.content or "").partition("\nUse ")[0], 500) for call in _failures(turn)]
    if missing:
        lines.append(f"I need the right {missing[1]} for {missing[0]}. Can you give it to me?")
    opening = (
        "I could not do all of that."
        if any(call.content not in NOTHING for call in turn.done)
        else "I could not do that."
    )
    return "\n".join(filter(None, [opening, *lines, _results(turn.done)]))


def _results(calls: Sequence[Call]) -> str:
    return "\n".join(f"{notes.spell(call)} {_outcome(call.content or '')}" for call in calls)


def _outcome(content: str) -> str:
    return "found nothing." if content in NOTHING else f"gave: {shorten(content, 2000)}"

"""What a message wants. The model settles it before any tool runs, so no result can change it."""

from __future__ import annotations

from treadle.core.effects import Flow
from treadle.guided.quizzes import CLAUSE, KIND, LANGUAGE
from treadle.guided.step import Step, logger
from treadle.guided.transcript import literal

_CERTAIN, _SURE, _PROBABLE, _LIKELY, _POSSIBLE, _UNLIKELY = 0.95, 0.8, 0.65, 0.5, 0.25, 0.1
_PLAIN, _CONCEIVABLE = 0.99, 0.15
_CLAUSE, _NO_CLAUSE = 0.02, 0.2  # the chance of "none" below which there is likely one, and above which not


def read_intent(step: Step) -> Flow[None]:
    notes = step.notes
    notes.language = yield from _read_language(step)
    step.lines += f"Language: {notes.language}\n"
    shares = dict((yield from step.weigh("Wants:", [" action", " information", " talk"])))
    action, conditional = shares.pop("action"), False
    # A bare value, given because an action lacked it, looks like nothing in particular.
    if len(step.turns) > 1 and step.turns[-2].notes.lacking in step.actions and action > _POSSIBLE:
        action += shares["information"]
    elif step.actions and _CONCEIVABLE < action < _SURE:
        action, conditional = yield from _second_opinion(step, action)
    # With little chance of talk, it may be an action with a question: "Move A, and how many B are left?"
    least = _POSSIBLE if shares["talk"] < _UNLIKELY else _LIKELY
    if action <= least:
        notes.wants = next(iter(shares))
    else:  # "Calculate the area" sounds like an action too, and needs its answer.
        notes.wants = "action" if step.actions else "information"
    notes.action = action
    notes.sure = action >= _SURE
    step.lines += f"Wants: {notes.wants}\n"
    if notes.wants == "action":
        notes.condition = yield from _read_condition(step, conditional)
        notes.sure &= not conditional
        step.lines += f"If-clause: {notes.condition or 'none'}\n"
    if notes.condition and step.lookups:  # Else the model, bent on the action, takes any lookup.
        yield from step.add("Find out:", 20)


def _read_language(step: Step) -> Flow[str]:
    """Tools in another language pull the model towards theirs, and then it is less than certain."""
    named = yield from step.model.complete(step.text + "Language:", 1, stop=["\n"], candidates=1)
    logger.debug("Language:%s %s", named.text, [round(token.chance, 2) for token in named.tokens])
    if any(token.chance < _PLAIN for token in named.tokens):
        named = yield from step.model.complete(
            (yield from step.set_quiz(LANGUAGE, literal(step.turn.said))), 1
        )
    return named.text.strip()


def _second_opinion(step: Step, action: float) -> Flow[tuple[float, bool]]:
    """The chance of an action, and whether it has a condition. Tools that fit make a draft look like one."""
    kinds = yield from step.quiz(
        KIND, literal(step.turn.said), ["order", "conditional", "question", "draft", "remark"]
    )
    if kinds["conditional"] > _CERTAIN:
        return _SURE, True
    if kinds["draft"] > _SURE:
        return 0.0, False
    if action > _PROBABLE:
        agreed = max(kinds["conditional"], kinds["draft"] + kinds["remark"]) < _LIKELY
        return _SURE if agreed else action, False
    return (action + kinds["order"] + kinds["conditional"] / 2) / 2, False


def _read_condition(step: Step, expected: bool) -> Flow[str]:
    none = yield from step.model.chance(step.text + "If-clause:", " none")
    logger.debug("none %.2f", none)
    if none > _NO_CLAUSE and not expected:
        return ""
    clause = yield from step.line("If-clause:", 24)
    if clause == "none":
        return ""
    # In a long message, the model would quote any aside as the clause.
    kinds = yield from step.quiz(CLAUSE, literal(clause), ["condition", "detail"])
    step.notes.sure &= kinds["condition"] < _UNLIKELY or none > _UNLIKELY
    return clause if kinds["condition"] > (_UNLIKELY if none < _CLAUSE else _LIKELY) else ""

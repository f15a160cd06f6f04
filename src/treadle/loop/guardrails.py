"""The hooks on texts: prompts, answers and summaries. Each runs before its text is saved or shown.

So what is in the log has passed, and nothing needs checking again after a crash.
"""

from __future__ import annotations

from dataclasses import replace

from treadle.core import notes
from treadle.core.effects import Flow
from treadle.core.entries import Spent, Stopped, StopReason, Withheld
from treadle.core.errors import Blocked, Retry, UsageError
from treadle.core.events import Retrying
from treadle.core.messages import Passage, Reply, Said
from treadle.core.secrets import mask
from treadle.core.text import encodable
from treadle.loop.run import Run
from treadle.tools.schema import Invalid

_NOT_WHOLE = "Stopped without an answer: the reply was cut off. Raise the output limit, or ask for less."


def through_hooks(run: Run, name: str, text: str) -> Flow[str]:
    for hook in run.hooks(name):
        given = yield run.invoke(hook, text)
        if isinstance(given, Blocked | Retry):
            raise given
        if given is None:
            continue
        if not (isinstance(given, str) and given.strip()):
            raise UsageError(
                f"The {name} hook must return a new text that is not blank, or None to keep it; it gave "
                f'{type(given).__name__}. To stop the run, raise Blocked("why") in a prompt or answer hook.'
            )
        text = mask(encodable(given))
    return text


def may_check_prompt(run: Run) -> bool:
    return run.has_hooks("prompt") or bool(run.state.handoffs)


def check_prompt(run: Run, said: Said) -> Flow[Said]:
    """The message as it is to be saved, in the log or the inbox. Raises `Blocked`."""
    yield from run.follow_handoffs()  # for the hooks of the agent that has the conversation
    if not run.has_hooks("prompt"):
        return said
    for hook in run.hooks("prompt"):
        for need in hook.context_needs:
            need.check(run.context)
    parts = list(said.parts)
    for index, part in enumerate(parts):
        if isinstance(part, str):
            parts[index] = yield from through_hooks(run, "prompt", part)
    return replace(said, parts=tuple(parts))


def without_text(reply: Reply) -> Reply:
    """Text beside a call is no answer, so no hook can pass it."""
    kept = [part for part in reply.parts if not isinstance(part, Passage) or part.reasoning]
    return replace(reply, parts=tuple(kept))


def check_answer(run: Run, reply: Reply) -> Flow[Reply | Stopped | None]:
    """The answer as it is to be saved; None if the model is to try again. Raises `Blocked`."""
    if reply.finish != "stop":  # No hook can pass half an answer, so none of it is kept.
        run.journal.append(Spent(reply.usage))
        if reply.finish == "refusal":
            return Stopped(StopReason.REFUSED, "The model refused to answer.")
        return Stopped(StopReason.TRUNCATED, _NOT_WHOLE)
    try:
        if problem := _mismatch(run, reply.text):
            raise Retry(notes.mismatched(problem))
        text = yield from _guarded_answer(run, reply.text)
    except Retry as retry:
        reason = mask(encodable(str(retry))) or "Try differently."
        run.journal.append(Withheld(reply, reason))
        yield Retrying("The answer was not accepted.")
        return None
    except BaseException:
        run.journal.append(Spent(reply.usage))
        raise
    if text == reply.text:
        return reply
    if problem := _mismatch(run, text):
        raise UsageError(f"An answer hook's text must still fit the output type: {problem}")
    # The citations go, since they repeat what the hook may have taken out.
    steps = [Passage("", reasoning=True, hosted=call) for call in reply.hosted_calls]
    return replace(reply, parts=(*steps, Passage(text)), issuer="")


def _guarded_answer(run: Run, text: str) -> Flow[str]:
    """The hooks see what the user gets: of a typed answer, each value, and not its spelling in JSON."""
    if run.agent.output is None:
        return (yield from through_hooks(run, "answer", text))
    written = []
    for piece in run.agent.output.split(text):
        if isinstance(piece, str):
            written.append(piece)
        else:
            written.append(piece.rewritten((yield from through_hooks(run, "answer", piece.text))))
    return "".join(written)


def _mismatch(run: Run, text: str) -> str | None:
    try:
        if run.agent.output:
            run.agent.output.parse(text)
    except (Invalid, Retry) as problem:
        return str(problem)
    return None


def stopped_by(blocked: Blocked) -> Stopped:
    return Stopped(StopReason.BLOCKED, mask(encodable(str(blocked))) or "This was blocked.")

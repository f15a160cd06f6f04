"""Gets one whole reply, whatever it takes: compaction, retries, the next model."""

from __future__ import annotations

import contextlib
import random
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from treadle.core import notes
from treadle.core.effects import Flow, Wait
from treadle.core.entries import Configured, Narrowed, Rejected, Spent, Stopped, Withheld
from treadle.core.errors import Failure, ModelError, StoreError
from treadle.core.events import Partial, Retrying, RunEvent, Text, ToolFinished, ToolStarted
from treadle.core.messages import Message, Passage, Reply, Said
from treadle.core.recovery import Recovery
from treadle.core.rejections import narrowings
from treadle.core.relay import relay
from treadle.core.request import Request, ToolSpec
from treadle.core.text import encodable, estimate_tokens
from treadle.core.usage import Usage
from treadle.loop import briefings, guardrails, tool_selection
from treadle.loop.run import Run
from treadle.loop.summaries import Summaries
from treadle.loop.tool_calls import ToolCalls
from treadle.models.wire_log import logged

if TYPE_CHECKING:
    from treadle.tools.partial_output import PartialReader


class ModelRequests:
    def __init__(self, run: Run, calls: ToolCalls) -> None:
        self._run = run
        self._calls = calls
        self._offered: Sequence[ToolSpec] = ()
        self._shown: list[str] = []  # the text so far of the reply that is streaming
        self._partial: PartialReader | None = None

    @property
    def _summaries(self) -> Summaries:
        """Not kept, since that cycle would leave each whole conversation to the garbage collector."""
        return Summaries(self._run, self._attempt)

    def ask(self, may_call: bool) -> Flow[Stopped | None]:
        """Logs a reply. Gives how the run must stop, if it can have none or cannot keep it."""
        guarded = self._run.has_hooks("answer")
        try:
            reply = yield from self._persist(may_call, guarded)
            if guarded and isinstance(reply, Reply):
                reply = yield from self._with_the_rest(reply, may_call)
        except BaseException:
            self._keep_what_was_shown()
            raise
        if isinstance(reply, Stopped):
            return reply
        if question := self._question_about(reply):
            self._run.journal.append(Withheld(reply, question))
            yield Retrying("The answer holds what looks like a tool call.")
            return None
        refused = reply.finish == "refusal"
        if refused:
            reply = replace(reply, parts=tuple(part for part in reply.parts if isinstance(part, Passage)))
        if guarded and (reply.calls or _paused_for_a_tool(reply)):
            reply = guardrails.without_text(reply)
        elif guarded and reply.text.strip():
            checked = yield from guardrails.check_answer(self._run, reply)
            if not isinstance(checked, Reply):
                return checked
            reply = checked
        self._run.journal.append(self._run.state.with_unique_ids(reply))
        if refused and not reply.text.strip():  # This is how some content filters turn a prompt away.
            self._run.journal.append(Rejected(reply.refusal))
        if guarded and reply.text.strip():
            shown = self._show(Text(reply.text))
            yield from shown if isinstance(shown, list) else [shown]
        return None

    def _with_the_rest(self, reply: Reply, may_call: bool) -> Flow[Reply | Stopped]:
        """A hook needs the whole answer, and none of it may be saved before that has passed."""
        run, last, unsaved = self._run, reply, list[Message]()
        for _ in range(run.state.tally.steps + 1, run.agent.limits.max_steps):
            if reply.finish != "paused" or _paused_for_a_tool(reply):
                break
            run.journal.append(Spent(last.usage))
            unsaved += [last, Said((notes.CONTINUE,), by="treadle")]
            rest = yield from self._persist(may_call, True, unsaved)
            if isinstance(rest, Stopped):
                return rest
            reply, last = reply.followed_by(rest), rest
        return reply

    def _question_about(self, reply: Reply) -> str | None:
        """What to ask the model, if its answer may have been meant as a call."""
        state = self._run.state
        is_answer = reply.finish == "stop" and not (reply.calls or state.continuing or state.turn.failing)
        if not (is_answer and self._offered):
            return None
        from treadle.models.textcalls.doubts import QUESTION, may_mean_a_call

        typed, asked = self._run.agent.output is not None, state.turn.withheld == QUESTION
        doubt = may_mean_a_call(reply.text, self._offered, state.window.messages, typed=typed, asked=asked)
        return QUESTION if doubt else None

    def _start_showing(self) -> None:
        self._shown.clear()
        if self._run.streamed and self._run.agent.output:
            from treadle.tools.partial_output import PartialReader

            self._partial = PartialReader(self._run.agent.output)

    def _show(self, event: RunEvent) -> RunEvent | list[RunEvent]:
        if type(event) is Text:
            self._run.control.check()  # One read may hold hundreds of pieces.
            self._shown.append(event.text)
            if self._partial and (output := self._partial.feed(event.text)) is not None:
                return [event, Partial(output)]
        return event

    def _keep_what_was_shown(self) -> None:
        if (text := encodable("".join(self._shown))).strip():
            uncounted = Usage.total(())  # What the provider had reported by then is logged apart.
            with contextlib.suppress(StoreError):  # What stopped the reply is the news.
                self._run.journal.append(Reply((Passage(text),), uncounted, "interrupted"))

    def _persist(
        self, may_call: bool, guarded: bool, unsaved: Sequence[Message] = ()
    ) -> Flow[Reply | Stopped]:
        run, given_up = self._run, list[Failure]()
        recovery, overflow = Recovery(len(run.models) > 1), None
        starts: Iterator[int] | None = None  # set once the last model has failed
        self._start_showing()
        while True:
            try:
                request = yield from self._request(may_call, overflow, unsaved)
                if spent := self._over_budget():  # A summary may have taken what was left.
                    return spent
                return (yield from relay(self._attempt(request), _tools_only if guarded else self._show))
            except Failure as caught:
                failure = caught
            self._calls.abandon()
            remedy, delay = recovery.after(failure)
            overflow = failure if remedy == "compact" else None
            if remedy == "give up":
                if starts is None:
                    given_up.append(failure)
                if len(run.models) > 1:
                    del run.models[0]
                    recovery = Recovery(len(run.models) > 1)
                else:
                    if starts is None:
                        starts = iter(narrowings(run.state.transcript, run.state.left_out))
                    start = next(starts, None) if failure.may_be_content and not self._shown else None
                    if start is None:
                        raise self._give_up(given_up)
                    run.journal.append(Narrowed(start))
            elif remedy == "hint":
                hint = Said((notes.slipped(failure.message),), by="treadle")
                if run.state.window.messages[-1] != hint:
                    run.journal.append(hint)
            delay *= random.uniform(1.0, 1.2)  # Runs that failed together should not come back together.
            spent = self._over_budget()
            self._start_showing()
            yield Retrying(failure.message, 0.0 if spent else delay)
            if spent:
                return spent
            yield Wait((), delay)

    def _over_budget(self) -> Stopped | None:
        for run in (self._run, *self._run.ancestors):
            if spent := run.agent.limits.over_budget(run.state.tally):
                return spent
        return None

    def _give_up(self, failures: list[Failure]) -> ModelError:
        error = ModelError("\n".join(failure.message for failure in failures), failures[-1].kind)
        if error.kind != "transient":  # The text may have been at fault: it did not just break off.
            self._shown.clear()
        if not self._shown and any(failure.kind in ("rejected", "overflow") for failure in failures):
            self._run.journal.append(Rejected(error.message))
        return error

    def _attempt(self, request: Request) -> Flow[Reply]:
        runs = (self._run, *self._run.ancestors)
        for on_request in self._run.hooks("on_request"):
            with self._run.control.clock_stopped():  # Waiting for a turn is not the run's time.
                yield self._run.invoke(on_request)
        span = self._run.span.request(self._run.model, request)
        try:
            reply = yield from logged(self._run.model.converse(request))
        except Failure as failure:
            span.end(failure)
            self._log_spending(request.spent)
            raise
        except BaseException:
            with contextlib.suppress(StoreError):  # What stopped the reply is the news.
                self._log_spending(request.spent)
            raise
        span.end(reply)
        self._log_spending(request.spent, but=reply.usage.requests)
        if any(run.agent.limits.cost_budget is not None for run in runs) and reply.usage.cost is None:
            problem = f"The cost budget is incomplete: {self._run.model.name} has no known price."
            warnings.warn(f"{problem} Give Model(price=...), or use token_budget.", stacklevel=1)
        return reply

    def _log_spending(self, usages: list[Usage], but: Sequence[Usage] = ()) -> None:
        for usage in (Counter(usages) - Counter(but)).elements() if usages != list(but) else ():
            if usage.total_tokens:
                self._run.journal.append(Spent(usage))

    def _request(self, may_call: bool, overflow: Failure | None, unsaved: Sequence[Message]) -> Flow[Request]:
        run, model = self._run, self._run.model
        agent, state = run.agent, run.state
        if overflow and overflow.window:
            model.window = min(overflow.window, model.window or overflow.window)
        catalog = yield from run.refresh_tools()
        instructions = yield from run.system_prompt()
        yield from briefings.obtain(run)
        preamble = estimate_tokens(instructions)
        yield from logged(model.prepare(state.window.prompt_tokens(preamble + catalog.everything.tokens)))
        if state.briefing:  # Only now is it known whether the model is small.
            instructions = briefings.added_to(instructions, agent, state, model)
            preamble = estimate_tokens(instructions)
            yield from logged(model.prepare(state.window.prompt_tokens(preamble + catalog.everything.tokens)))

        before = state.configured
        offer = tool_selection.choose(catalog, state, model)
        compacted = yield from self._summaries.compact(preamble + offer.tokens, overflow is not None)
        if compacted:
            offer = tool_selection.choose(
                catalog, state, model
            )  # A result may have been cut, and need paging.
        configured = Configured(model.name, instructions, offer.names, offer.digest)
        if configured != before:
            run.journal.append(configured)
        elif overflow and not compacted:
            raise self._cannot_fit(overflow.message)
        # Some servers would drop the start of the prompt and answer anyway. The margin is for our estimate.
        least = (
            preamble + offer.tokens + estimate_tokens(state.turn.request.text if state.turn.request else "")
        )
        if model.window and least * 2 // 3 > model.window:
            raise self._cannot_fit(f"It takes about {least:,} tokens, and the window is {model.window:,}.")
        on_call = self._calls.start_early if may_call and catalog.has_readers and not run.by_hand else None
        messages, self._offered = [*state.window.messages, *unsaved], offer.specs
        schema = agent.output.schema if agent.output else None
        saved = run.journal.root.store is not None
        return Request(instructions, messages, offer.specs, may_call, schema, agent.settings, on_call, saved)

    def _cannot_fit(self, detail: str) -> Failure:
        problem = f"The message, instructions and tools are too long for {self._run.model.name}"
        return Failure("rejected", f"{problem}: shorten them, or use a larger window. {detail}")

    def compact_all(self) -> Flow[None]:
        return self._summaries.compact_all()


def _paused_for_a_tool(reply: Reply) -> bool:
    """If so, its text is a remark on the way to an answer, and not the start of one."""
    passages = [part for part in reply.parts if isinstance(part, Passage)] if reply.finish == "paused" else []
    told = [part for part in passages if part.hosted or (part.text and not part.reasoning)]
    return bool(told and told[-1].hosted)


def _tools_only(event: RunEvent) -> RunEvent | None:
    return event if isinstance(event, ToolStarted | ToolFinished) else None

"""Has a summary stand for older messages, as `core.compaction` plans."""

from __future__ import annotations

from collections.abc import Callable

from treadle.core import compaction, notes
from treadle.core.effects import Flow
from treadle.core.entries import Spent, Summarised
from treadle.core.errors import Failure, ModelError, UsageError
from treadle.core.events import Compacted
from treadle.core.messages import Reply, Said
from treadle.core.relay import relay
from treadle.core.request import Request
from treadle.core.text import head
from treadle.loop import guardrails
from treadle.loop.run import Run
from treadle.models.wire_log import logged

_LONGEST_SUMMARY = 4000
_LONGEST_RECORD = 100_000


class Summaries:
    def __init__(self, run: Run, attempt: Callable[[Request], Flow[Reply]]) -> None:
        self._run = run
        self._attempt = attempt

    def compact(self, preamble: int, overflowed: bool) -> Flow[bool]:
        state = self._run.state
        plan = compaction.plan(state.window, state.turn.request, preamble, self._run.model.window, overflowed)
        if plan is None:
            return False
        before = state.window.prompt_tokens(preamble)
        summary = (yield from self._summarise(plan)) if plan.lost else ""
        if summary:
            summary = yield from guardrails.through_hooks(self._run, "compact", summary)
        self._run.journal.append(Summarised(plan.dropped, summary, plan.clip))
        yield Compacted(before, state.window.prompt_tokens(preamble))
        return True

    def compact_all(self) -> Flow[None]:
        run, state = self._run, self._run.state
        yield from run.follow_handoffs()
        try:
            yield from logged(run.model.prepare(state.window.prompt_tokens(0)))
            plan = compaction.plan_all(state.window, state.turn.request, run.model.window)
            if not plan.lost:
                raise UsageError("There is nothing to summarise yet.")
            summary = yield from self._summarise(plan, asked=True)
        except Failure as failure:
            raise ModelError(failure.message, failure.kind) from None
        summary = yield from guardrails.through_hooks(run, "compact", summary)
        run.journal.append(Summarised(plan.dropped, summary))

    def _summarise(self, plan: compaction.Plan, asked: bool = False) -> Flow[str]:
        """If the request fails, so does this attempt, and the history is as it was."""
        tokens = min(plan.room // 4, _LONGEST_SUMMARY)
        abridged = compaction.record(plan.lost, tokens)
        record = compaction.record(plan.lost, min(plan.room * 3 // 4, _LONGEST_RECORD))
        if self._run.model.prompted or (record == abridged and not asked):
            return abridged
        instructions = f"{notes.SUMMARISE} Use at most {tokens // 2} words."
        request = Request(instructions, [Said((record,), by="treadle")], settings=self._run.agent.settings)
        try:
            reply = yield from relay(self._attempt(request), lambda _: None)
        except Failure as failure:
            if failure.kind in ("transient", "setup"):
                raise
            return abridged
        self._run.journal.append(Spent(reply.usage))
        usable = reply.text.strip() and reply.finish == "stop" and not reply.calls
        return head(reply.text, tokens) if usable else abridged

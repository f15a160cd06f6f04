"""A conversation with an agent. Every way of running is the same flow, handed to a driver."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from typing_extensions import TypeVar

from treadle.chat_log import ChatLog
from treadle.core.effects import Flow
from treadle.core.entries import Forked, Stopped, StopReason
from treadle.core.errors import Blocked, ChatBusy, ModelError, StoreError, UsageError
from treadle.core.events import Compacted
from treadle.core.messages import Passage, Reply, Said
from treadle.core.usage import Usage
from treadle.drivers import threads
from treadle.drivers.control import Control, Halt
from treadle.loop import guardrails, validation
from treadle.loop.agent_loop import CANCELLED, run_agent
from treadle.loop.forks import closing_entries
from treadle.loop.model_requests import ModelRequests
from treadle.loop.run import Run
from treadle.loop.tool_calls import ToolCalls
from treadle.prompts import Prompt, as_said, said_if_any
from treadle.result import Event, Result

if TYPE_CHECKING:
    from treadle.agent import Agent
    from treadle.store.base import LogStore

T = TypeVar("T", default=Any)
U = TypeVar("U")


class Chat(ChatLog[T]):
    """Made by `Agent.chat`. One run at a time; assign `agent` to go on with another model or tools."""

    def __init__(
        self,
        agent: Agent[T],
        name: str | None = None,
        store: LogStore | None = None,
        history: Iterable[Any] | None = None,
    ) -> None:
        super().__init__(agent, name, store)
        if history:
            from treadle.core.history import from_openai

            entries = from_openai(history)
            with self._held(Control()):
                if self._journal.entries:
                    raise UsageError(
                        f"The chat {name!r} exists already. Leave out history=, or choose a new name."
                    )
                for entry in entries:
                    self._journal.append(entry)

    def run(self, prompt: Prompt, *, context: object = None) -> Result[T]:
        return threads.finish(*self._run(as_said(prompt), context))

    async def arun(self, prompt: Prompt, *, context: object = None) -> Result[T]:
        return await _afinish(*self._run(as_said(prompt), context))

    def resume(self, *, context: object = None) -> Result[T]:
        """Go on, with fresh limits, after a limit, a pause, an error or a crash."""
        return threads.finish(*self._run(None, context))

    async def aresume(self, *, context: object = None) -> Result[T]:
        return await _afinish(*self._run(None, context))

    def stream(
        self, prompt: Prompt | None = None, *, context: object = None
    ) -> Generator[Event[T], None, None]:
        """The run's events, and last its `Result`. With no prompt, resume."""
        return threads.stream(*self._run(said_if_any(prompt), context, streamed=True))

    def astream(
        self, prompt: Prompt | None = None, *, context: object = None
    ) -> AsyncGenerator[Event[T], None]:
        return _astream(*self._run(said_if_any(prompt), context, streamed=True))

    def step(self, prompt: Prompt | None = None, *, context: object = None) -> Reply:
        """Get one reply and run no tool. Its calls are valid ones: `answer` each, then step again."""
        return threads.finish(*self._step(said_if_any(prompt), context))

    async def astep(self, prompt: Prompt | None = None, *, context: object = None) -> Reply:
        return await _afinish(*self._step(said_if_any(prompt), context))

    def send(self, prompt: Prompt, *, context: object = None) -> None:
        """Add a message before the next request, from any thread, task or process. It denies nothing.

        If no run is going, the message waits for the next one. The `prompt` hooks run here, and what
        they raise, `Blocked` too, reaches the caller.
        """
        threads.finish(*self._send(as_said(prompt), context))

    async def asend(self, prompt: Prompt, *, context: object = None) -> None:
        await _afinish(*self._send(as_said(prompt), context))

    def note(self, text: str) -> None:
        """Tell the model, before its next request, of something that happened. It is not the user's word."""
        self._journal.send(replace(as_said(text), by="treadle", id=os.urandom(12).hex(), sent=True))

    def compact(self, *, context: object = None) -> Compacted:
        """Have a summary stand for all but the last exchange, from now on. The transcript stays whole."""
        return threads.finish(*self._compact(context))

    async def acompact(self, *, context: object = None) -> Compacted:
        return await _afinish(*self._compact(context))

    def fork(self, name: str | None = None) -> Chat[T]:
        """A copy that goes its own way, saved beside this chat if it has a name. Open calls stay here."""
        store = self._journal.store
        entries = self._journal.snapshot().entries
        entries += closing_entries(self.agent._spec, entries)
        fork = self.agent.chat(name, store=store) if name else self.agent.chat()
        fork._journal.earlier = self._journal.earlier
        with fork._held(Control()):
            if fork._journal.exists():
                raise UsageError(f"The chat {name!r} exists already. Give the fork a new name.")
            for entry in (Forked(self.name or "", len(entries)), *entries):
                fork._journal.append(entry)
        for said in self.inbox:
            if said.by == "treadle":
                fork._journal.send(said)
        if name and store and hasattr(store, "info") and hasattr(store, "describe"):
            info = store.info(self.name)
            if info:
                store.describe(name, info.directory, info.owner, info.settings)
        return fork

    def close(self) -> None:
        """End what tools hold for this chat in this process, such as background jobs. It can still go on."""
        self._journal.close_resources()

    def cancel(self) -> None:
        """Stop the run in progress, from any thread, task or process. Its `stop_reason` is `cancelled`."""
        if holder := self._holder:
            holder.cancel()
        else:
            self._journal.cancel()

    @property
    def last_result(self) -> Result[T] | None:
        """None if no run has ended since the last one began."""
        state = self._state
        if state.stopped is None:
            return None
        # A copy, since the output is read only when it is wanted, and the chat may have gone on by then.
        return self._result(state.stopped, partial(self.agent._spec.read_answer, copy.copy(state)))

    def _run(
        self, said: Said | None, context: object, streamed: bool = False
    ) -> tuple[Flow[Result[T]], Control]:
        def conclude(run: Run, stopped: Stopped | None) -> Result[T]:
            assert stopped
            output = run.output
            return self._result(stopped, lambda: output)

        control = Control()
        new_run = partial(Run, self.agent._spec, self._journal, control, context, streamed=streamed)
        return self._until_answered(new_run, said, conclude), control

    def _until_answered(
        self,
        new_run: Callable[[], Run],
        said: Said | None,
        conclude: Callable[[Run, Stopped | None], Result[T]],
    ) -> Flow[Result[T]]:
        """A sender who finds the chat busy relies on its holder, so look once more after letting go."""
        run = new_run()
        with self._held(run.control):
            result: Result[T] = yield from self._flow(run, said, conclude)
        while result.ok and any(said.by != "treadle" for said in self.inbox):
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(self._held(run.control))
                except ChatBusy:  # It falls to the new holder.
                    break
                if self.inbox:
                    result = yield from self._flow(new_run(), None, conclude)
        return result

    def _step(self, said: Said | None, context: object) -> tuple[Flow[Reply], Control]:
        def conclude(run: Run, stopped: Stopped | None) -> Reply:
            if stopped and stopped.reason is StopReason.BLOCKED:
                raise Blocked(stopped.text)
            if stopped and stopped.reason is not StopReason.DONE:
                raise ModelError(stopped.text)
            reply = next(
                message for message in reversed(self._state.transcript) if isinstance(message, Reply)
            )
            calls = [slot.runnable for slot in self._state.slots.values() if not slot.finished]
            checked = [replace(call, arguments=validation.validate(run, call).values) for call in calls]
            return replace(
                reply, parts=(*(part for part in reply.parts if isinstance(part, Passage)), *checked)
            )

        def flow() -> Flow[Reply]:
            run = Run(self.agent._spec, self._journal, control, context, by_hand=True)
            with self._held(control):
                return (yield from self._flow(run, said, conclude))

        control = Control()
        return flow(), control

    def _send(self, said: Said, context: object) -> tuple[Flow[None], Control]:
        def flow() -> Flow[None]:
            run = Run(self.agent._spec, self._journal.snapshot(), control, context)
            checked = yield from guardrails.check_prompt(run, said)
            self._journal.send(replace(checked, id=said.id or os.urandom(12).hex(), sent=True))

        control = Control()
        return flow(), control

    def _compact(self, context: object) -> tuple[Flow[Compacted], Control]:
        def flow() -> Flow[Compacted]:
            run = Run(self.agent._spec, self._journal, control, context)
            with self._held(control):
                before = self.context_tokens
                try:
                    yield from ModelRequests(run, ToolCalls(run, run_agent)).compact_all()
                except Halt:
                    raise ModelError("The summary was cancelled. The chat is as it was.") from None
                return Compacted(before, self.context_tokens)

        control = Control()
        return flow(), control

    def _flow(self, run: Run, said: Said | None, conclude: Callable[[Run, Stopped | None], U]) -> Flow[U]:
        """One run, of a chat that is held."""
        with self._journal.cancellable(run.control):
            if not (said or self._state.transcript or self.inbox):
                raise UsageError("This chat is empty, so there is nothing to go on with. Give it a prompt.")
            unanswered = [call.name for call in self.open_calls if call.content is None]
            if run.by_hand and unanswered and not said:
                raise UsageError(
                    f"Call chat.answer(call, result) for {', '.join(unanswered)} before the next step."
                )
            try:
                return conclude(run, (yield from run_agent(run, said)))
            except ModelError as error:
                error.chat = self
                raise
            except (KeyboardInterrupt, GeneratorExit):
                with contextlib.suppress(StoreError):  # The next run puts things right without it.
                    self._journal.catch_up()
                    if self._state.stopped is None:
                        self._journal.append(CANCELLED)
                raise

    def _result(self, stopped: Stopped, output: Callable[[], T]) -> Result[T]:
        state = self._state
        text = state.answer.text if stopped.reason is StopReason.DONE and state.answer else stopped.text
        calls = list(state.finished([*state.turn.calls, *self.open_calls]))
        usage = Usage.total(state.tally.usages)
        start = state.continuing or state.answer
        so_far = start.text if start and start.partial else ""
        cited = start.citations if start else []
        return Result(
            text, stopped.reason, calls, state.pending, usage, so_far, self, output, self._exporter(), cited
        )


async def _afinish(flow: Flow[T], control: Control) -> T:
    from treadle.drivers import tasks  # Importing asyncio would slow the start of a sync program.

    return await tasks.finish(flow, control)


def _astream(flow: Flow[Any], control: Control) -> AsyncGenerator[Any, None]:
    from treadle.drivers import tasks

    return tasks.stream(flow, control)

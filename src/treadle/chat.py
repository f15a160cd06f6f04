"""A conversation with an agent. Every way of running is the same flow, handed to a driver."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from treadle.core.effects import Flow
from treadle.core.entries import Decided, Entry, Forked, Rewound, Stopped, StopReason, TakenBack
from treadle.core.errors import Blocked, ChatBusy, ModelError, StoreError, UsageError
from treadle.core.image import Image
from treadle.core.messages import Call, Passage, Reply, Said, Transcript
from treadle.core.secrets import mask
from treadle.core.slot import Slot
from treadle.core.state import State
from treadle.core.text import encodable, estimate_tokens
from treadle.core.usage import Usage
from treadle.drivers import threads
from treadle.drivers.control import Control
from treadle.loop import guardrails, handoffs, tool_errors, validation
from treadle.loop.agent_loop import CANCELLED, run_agent
from treadle.loop.chains import find_tool
from treadle.loop.forks import closing_entries
from treadle.loop.journal import Journal
from treadle.loop.run import Run
from treadle.loop.spec import AgentSpec, with_imported
from treadle.result import Event, Result
from treadle.tools import results
from treadle.tools.schema import Invalid

if TYPE_CHECKING:
    from treadle.agent import Agent
    from treadle.core.earlier import EarlierWrites
    from treadle.store.base import LogStore
    from treadle.tools.catalog import AnyTool

T = TypeVar("T", default=Any)
U = TypeVar("U")
Prompt = str | Image | Sequence[str | Image] | Said


class Chat(Generic[T]):
    """Made by `Agent.chat`. One run at a time; assign `agent` to go on with another model or tools."""

    def __init__(
        self,
        agent: Agent[T],
        name: str | None = None,
        store: LogStore | None = None,
        history: Iterable[Any] | None = None,
    ) -> None:
        self.agent = agent
        self.name = name
        self._journal = Journal(store, name or "")
        self._holder: Control | None = None
        self._lock = threading.Lock()
        self._journal.catch_up()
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
        return threads.finish(*self._run(_said(prompt), context))

    async def arun(self, prompt: Prompt, *, context: object = None) -> Result[T]:
        return await _afinish(*self._run(_said(prompt), context))

    def resume(self, *, context: object = None) -> Result[T]:
        """Go on, with fresh limits, after a limit, a pause, an error or a crash."""
        return threads.finish(*self._run(None, context))

    async def aresume(self, *, context: object = None) -> Result[T]:
        return await _afinish(*self._run(None, context))

    def stream(
        self, prompt: Prompt | None = None, *, context: object = None
    ) -> Generator[Event[T], None, None]:
        """The run's events, and last its `Result`. With no prompt, resume."""
        return threads.stream(*self._run(_said_if_any(prompt), context, streamed=True))

    def astream(
        self, prompt: Prompt | None = None, *, context: object = None
    ) -> AsyncGenerator[Event[T], None]:
        return _astream(*self._run(_said_if_any(prompt), context, streamed=True))

    def step(self, prompt: Prompt | None = None, *, context: object = None) -> Reply:
        """Get one reply and run no tool. Its calls are valid ones: `answer` each, then step again."""
        return threads.finish(*self._step(_said_if_any(prompt), context))

    async def astep(self, prompt: Prompt | None = None, *, context: object = None) -> Reply:
        return await _afinish(*self._step(_said_if_any(prompt), context))

    def answer(self, call: Call | str, result: object) -> None:
        """Give a call its result. An exception counts as a failure."""
        with self._held(Control()):
            slot = self._state.slots.get(_id(call))
            if slot is None or slot.finished:
                raise _not_waiting(call, "a result", [c for c in self.open_calls if c.content is None])
            call = slot.call
            if isinstance(result, BaseException):
                self._journal.append(tool_errors.failed(call, result))
            else:
                limit = results.token_limit(self._current.models[0].window)
                entry = results.finished(call.id, result, limit)
                self._journal.append(handoffs.recorded(entry, self.tool_for(call)))

    def approve(self, call: Call | str, *, arguments: Mapping[str, Any] | None = None, by: str = "") -> None:
        """`arguments` takes the place of all the model's. `by` says who approved, for the log."""
        with self._held(Control()):
            slot = self._waiting(call, by)
            if isinstance(call, Call):
                _check_same(call, slot)
            if arguments is not None and slot.is_step:
                raise UsageError("A later step of a chain cannot be edited. Approve it as it is, or deny it.")
            edited = None if arguments is None else _edited(slot.call, self.tool_for(slot.call), arguments)
            self._journal.append(Decided(slot.call.id, True, by=encodable(by), arguments=edited))

    def deny(self, call: Call | str, reason: str = "", *, by: str = "") -> None:
        with self._held(Control()):
            slot = self._waiting(call, by)
            self._journal.append(Decided(slot.call.id, False, encodable(reason), encodable(by)))

    def send(self, prompt: Prompt, *, context: object = None) -> None:
        """Add a message before the next request, from any thread, task or process. It denies nothing.

        If no run is going, the message waits for the next one. The `prompt` hooks run here, and what
        they raise, `Blocked` too, reaches the caller.
        """
        threads.finish(*self._send(_said(prompt), context))

    async def asend(self, prompt: Prompt, *, context: object = None) -> None:
        await _afinish(*self._send(_said(prompt), context))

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
        if name and store and hasattr(store, "info") and hasattr(store, "describe"):
            info = store.info(self.name)
            if info:
                store.describe(name, info.directory, info.owner, info.settings)
        return fork

    def cancel(self) -> None:
        """Stop the run in progress, from any thread, task or process. Its `stop_reason` is `cancelled`."""
        if holder := self._holder:
            holder.cancel()
        else:
            self._journal.cancel()

    def take_back(self) -> Said:
        """Set aside the user's last message and all that followed it. Gives that message."""
        with self._held(Control()):
            message = self._state.turn.request
            if message is None:
                raise UsageError("There is no message to take back.")
            self._journal.append(TakenBack())
            return message

    def rewind(self) -> None:
        """Set aside all that followed the user's last message, so that `resume` answers it afresh."""
        with self._held(Control()):
            if self._state.turn.request is None:
                raise UsageError("There is no message to go back to. Send one first.")
            self._journal.append(Rewound())

    def distrust(self, earlier: EarlierWrites) -> None:
        """On this handle, repeating a write that those other chats made needs approval."""
        self._journal.earlier = earlier

    def tool_for(self, call: Call) -> AnyTool | None:
        """The tool that an open call, a nested agent's too, would run; None if only a toolset can tell."""
        return find_tool(self.agent._spec, self._state, call.id)

    @property
    def inbox(self) -> list[Said]:
        """What `send` was given and no run has taken yet."""
        return self._journal.undelivered()

    @property
    def handoffs(self) -> tuple[str, ...]:
        """The names of the handoffs that have been made, in order."""
        return self._state.handoffs

    @property
    def pending(self) -> list[Call]:
        """The calls that wait for approval."""
        return self._state.pending

    @property
    def open_calls(self) -> list[Call]:
        """The last reply's calls, for as long as any of them has no result."""
        return [slot.call for slot in self._state.slots.values()]

    @property
    def transcript(self) -> Transcript:
        """Every message, untouched by compaction."""
        return Transcript(self._state.transcript)

    @property
    def left_out(self) -> frozenset[int]:
        """The places in `transcript` of what the provider rejected, and the model is no longer sent."""
        return self._state.left_out

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The transcript as OpenAI-style messages, which `Agent.chat(history=)` takes back."""
        return self._exporter()()

    @property
    def log(self) -> tuple[Entry, ...]:
        return tuple(self._journal.entries)

    @property
    def usage(self) -> Usage:
        return Usage.total(self._state.usages)

    @property
    def context_tokens(self) -> int:
        """About how large the next prompt would be."""
        tools = self._current.tools.fixed.everything.tokens
        return self._state.window.prompt_tokens(estimate_tokens(self._instructions(with_schema=True)) + tools)

    @property
    def last_result(self) -> Result[T] | None:
        """None if no run has ended since the last one began."""
        state = self._state
        if state.stopped is None:
            return None
        # A copy, since the output is read only when it is wanted, and the chat may have gone on by then.
        return self._result(state.stopped, partial(self.agent._spec.read_answer, copy.copy(state)))

    @property
    def _state(self) -> State:
        return self._journal.state

    @property
    def _current(self) -> AgentSpec:
        """For estimates only: where a toolset offered a handoff, the first agent stands in."""
        return handoffs.follow_fixed(self.agent._spec, self._state.handoffs) or self.agent._spec

    def _instructions(self, with_schema: bool) -> str:
        agent, state = self._current, self._state
        if not isinstance(agent.instructions, str):  # Only a run can call the function.
            return state.configured.instructions if state.configured else ""
        join = agent.system_prompt if with_schema else with_imported
        return join(agent.instructions, state.imported_instructions)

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
        while result.ok and self.inbox:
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

    @contextlib.contextmanager
    def _held(self, control: Control) -> Iterator[None]:
        if holder := self._holder:
            holder.drop_if_abandoned()
        try:
            with self._lock:
                if self._holder:
                    raise ChatBusy(
                        "This chat is in the middle of a run. Wait for it, or use a chat for each run."
                    )
                self._holder = control
            with self._journal.hold():
                self._journal.catch_up()
                yield
        finally:
            if self._holder is control:
                self._holder = None

    def _waiting(self, call: Call | str, by: object) -> Slot:
        if not isinstance(by, str):
            raise UsageError('by= takes a string, such as by="dana".')
        slot = self._state.unfinished.get(_id(call))
        if slot is None or not slot.waiting:
            raise _not_waiting(call, "approval", self.pending)
        return slot

    def _result(self, stopped: Stopped, output: Callable[[], T]) -> Result[T]:
        state = self._state
        text = state.answer.text if stopped.reason is StopReason.DONE and state.answer else stopped.text
        calls = state.turn.calls + [call for call in self.open_calls if call.content is not None]
        usage = Usage.total(state.tally.usages)
        start = state.continuing or state.answer
        so_far = start.text if start and start.partial else ""
        return Result(
            text, stopped.reason, calls, state.pending, usage, so_far, self, output, self._exporter()
        )

    def _exporter(self) -> Callable[[], list[dict[str, Any]]]:
        """Exports the conversation as it is now, but only if and when that is wanted."""
        instructions, open_calls = self._instructions(with_schema=False), self.open_calls
        transcript, length = self._state.transcript, len(self._state.transcript)
        unsure = self._state.unsure

        def export() -> list[dict[str, Any]]:
            from treadle.core.history import to_openai

            return to_openai(instructions, transcript[:length], open_calls, unsure)

        return export


async def _afinish(flow: Flow[T], control: Control) -> T:
    from treadle.drivers import tasks  # Importing asyncio would slow the start of a sync program.

    return await tasks.finish(flow, control)


def _astream(flow: Flow[Any], control: Control) -> AsyncGenerator[Any, None]:
    from treadle.drivers import tasks

    return tasks.stream(flow, control)


def _said(prompt: Prompt) -> Said:
    if isinstance(prompt, Said):
        parts = _said(prompt.parts).parts
        if prompt.typed_at is None:
            return replace(prompt, parts=parts)
        if prompt.typed_at not in range(len(prompt.parts)) or not prompt.typed:
            raise UsageError("typed_at must be the index of a part that is text, and not blank.")
        return replace(prompt, parts=parts, typed_at=parts.index(encodable(prompt.typed)))
    given: Sequence[Any] = prompt if isinstance(prompt, list | tuple) else [prompt]
    if wrong := [part for part in given if not isinstance(part, str | Image)]:
        advice = (
            " For OpenAI-style messages, use agent.chat(history=...)." if isinstance(wrong[0], dict) else ""
        )
        raise UsageError(
            f"A prompt is a string, or a list of strings and Images, not {type(wrong[0]).__name__}.{advice}"
        )
    parts = tuple(
        encodable(part) if isinstance(part, str) else part
        for part in given
        if isinstance(part, Image) or part.strip()
    )
    if not parts:
        raise UsageError("The prompt is empty. Say something, or use chat.resume() to go on.")
    return Said(parts)


def _said_if_any(prompt: Prompt | None) -> Said | None:
    return None if prompt is None else _said(prompt)


def _id(call: Call | str) -> str:
    return call.id if isinstance(call, Call) else call


def _not_waiting(call: Call | str, wanted: str, waiting: list[Call]) -> UsageError:
    ids = ", ".join(map(_id, waiting)) or "none"
    return UsageError(f"No call {_id(call)!r} is waiting for {wanted}. Waiting: {ids}.")


def _check_same(seen: Call, slot: Slot) -> None:
    """A yes to one call is no yes to another that has its id, or that has been asked about again since."""
    if (seen.name, seen.arguments, seen.warning) != (slot.call.name, slot.call.arguments, slot.call.warning):
        raise UsageError(f"The call {seen.id!r} is not as it was given. Take it from chat.pending again.")


def _edited(call: Call, tool: AnyTool | None, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """A reviewer's arguments as they will be saved and run; None if they are the model's own."""
    from pydantic_core import from_json, to_json

    try:
        text = to_json(dict(arguments)).decode()
        edited: dict[str, Any] = from_json(text, allow_inf_nan=False)
        if tool:  # A toolset's tool checks them when the run goes on.
            edited = tool.check(edited)[0]
    except (Invalid, TypeError, ValueError) as problem:
        raise UsageError(
            f"These arguments do not suit {call.name}: {problem}. Give all that it takes."
        ) from None
    if mask(text) != text:
        raise UsageError("These arguments hold a secret, which would be saved. Pass it through context=.")
    return None if edited == call.arguments else edited

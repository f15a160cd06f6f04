"""The part of a chat that needs no run: reading its log, and adding a person's decisions to it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from treadle.core.entries import Briefing, Entry, Rewound, TakenBack
from treadle.core.errors import ChatBusy, UsageError
from treadle.core.messages import Call, Said, Transcript
from treadle.core.state import State
from treadle.core.text import estimate_tokens
from treadle.core.usage import Usage
from treadle.drivers.control import Control
from treadle.loop import briefings, decisions, handoffs, tool_errors
from treadle.loop.chains import find_tool
from treadle.loop.journal import Journal
from treadle.loop.spec import AgentSpec, with_imported
from treadle.tools import results
from treadle.tools.callback import Callback

if TYPE_CHECKING:
    from treadle.agent import Agent
    from treadle.core.earlier import EarlierWrites
    from treadle.store.base import LogStore
    from treadle.tools.catalog import AnyTool

T = TypeVar("T", default=Any)


class ChatLog(Generic[T]):
    def __init__(self, agent: Agent[T], name: str | None, store: LogStore | None) -> None:
        self.agent = agent
        self.name = name
        self._journal = Journal(store, name or "")
        self._holder: Control | None = None
        self._lock = threading.Lock()
        self._journal.catch_up()

    def answer(self, call: Call | str, result: object) -> None:
        """Give a call its result. An exception counts as a failure."""
        with self._held(Control()):
            call = decisions.unanswered(self._state, call)
            if isinstance(result, BaseException):
                self._journal.append(tool_errors.failed(call, result))
            else:
                limit = results.token_limit(self._current.models[0].window)
                entry = results.finished(call.id, result, limit)
                self._journal.append(handoffs.recorded(entry, self.tool_for(call)))

    def approve(
        self,
        call: Call | str,
        *,
        arguments: Mapping[str, Any] | None = None,
        by: str = "",
        rest: bool = False,
        answer: Mapping[str, Any] | None = None,
    ) -> None:
        """`arguments` takes the place of all the model's. `by` says who approved, for the log.

        For a script's call, `rest` also approves that script's other calls to the same tool, now and later.
        For a call with a `form`, `answer` fills that in.
        """
        with self._held(Control()):
            if arguments is None and decisions.is_granted(self._state, call):
                return  # A loop over `pending` comes to calls that its first yes has covered.
            self._journal.append(
                decisions.approval(self._state, call, arguments, by, rest, answer, self.tool_for)
            )
            for grant in decisions.granted(self._state) if rest else ():
                self._journal.append(grant)

    def deny(self, call: Call | str, reason: str = "", *, by: str = "") -> None:
        with self._held(Control()):
            self._journal.append(decisions.denial(self._state, call, reason, by))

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

    def approve_with(self, approve: Callable[[Call], bool | str]) -> None:
        """On this handle, this function answers in place of every agent's `approve`, at any depth."""
        self._journal.approver = Callback(approve)

    def tool_for(self, call: Call) -> AnyTool | None:
        """The tool that an open call, a nested agent's too, would run; None if only a toolset can tell."""
        return find_tool(self.agent._spec, self._state, call.id)

    @property
    def inbox(self) -> list[Said]:
        """What `send` was given and no run has taken yet."""
        return self._journal.undelivered()

    @property
    def briefing(self) -> Briefing | None:
        """What the `brief` hooks gave. None before the first request, or if the agent has none."""
        return self._state.briefing if "brief" in self._current.hooks else None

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
        text = self._instructions(with_schema=True)
        if isinstance(self._current.instructions, str):  # Otherwise it is the logged text, which has it.
            text = briefings.added_to(text, self._current, self._state, self._current.models[0])
        return self._state.window.prompt_tokens(estimate_tokens(text) + tools)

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

    def _exporter(self) -> Callable[[], list[dict[str, Any]]]:
        """Exports the conversation as it is now, but only if and when that is wanted."""
        instructions, open_calls = self._instructions(with_schema=False), self.open_calls
        transcript, length = self._state.transcript, len(self._state.transcript)
        unsure = self._state.unsure

        def export() -> list[dict[str, Any]]:
            from treadle.core.history import to_openai

            return to_openai(instructions, transcript[:length], open_calls, unsure)

        return export

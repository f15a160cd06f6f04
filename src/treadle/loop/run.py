"""What the parts of the loop share during one run of one agent."""

from __future__ import annotations

from typing import Any

from treadle.core.effects import Flow, Invoke
from treadle.core.entries import HandoffLost
from treadle.core.messages import Transcript
from treadle.core.state import State
from treadle.core.writes import Write
from treadle.drivers.control import Control
from treadle.loop import cancellation, handoffs, tracing
from treadle.loop.journal import Journal, NestedJournal
from treadle.loop.spec import AgentSpec, as_instructions
from treadle.models.base import LanguageModel
from treadle.tools import results
from treadle.tools.callback import Callback
from treadle.tools.catalog import AnyTool, Catalog


class Run:
    def __init__(
        self,
        agent: AgentSpec,
        journal: Journal | NestedJournal,
        control: Control,
        context: object = None,
        parent: Run | None = None,
        by_hand: bool = False,
        streamed: bool = False,
    ) -> None:
        self.agent = agent
        self.journal = journal
        self.control = control
        self.context = context
        self.ancestors: list[Run] = [] if parent is None else [parent, *parent.ancestors]
        self.by_hand = by_hand
        self.streamed = streamed  # someone reads its events
        self.instructions: str | None = None  # once they have been asked for
        self.handoffs_followed = 0
        self.models = list(agent.models)  # One that has failed for good is not tried again in this run.
        self.catalog = agent.tools.fixed
        self.gists: dict[tuple[Write, AnyTool], str] = {}  # a cache for `repeats`
        self.span = tracing.NOTHING
        self.output: Any = None

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def model(self) -> LanguageModel:
        return self.models[0]

    @property
    def result_tokens(self) -> int:
        """How much of a tool's result the model is sent at once."""
        return results.token_limit(self.model.window)

    def nested(self, agent: AgentSpec, journal: NestedJournal) -> Run:
        return Run(agent, journal, self.control, self.context, parent=self, streamed=self.streamed)

    def has_hooks(self, name: str) -> bool:
        return name in self.agent.hooks or any(name in run.agent.hooks for run in self.ancestors)

    def hooks(self, name: str, inherited: bool = True) -> list[Callback]:
        """This agent's hooks of one kind, and then its ancestors'. Each function comes once."""
        found: list[Callback] = []
        for run in (self, *self.ancestors) if inherited else (self,):
            for hook in run.agent.hooks.get(name, ()):
                if all(hook.function != earlier.function for earlier in found):
                    found.append(hook)
        return found

    def invoke(self, callback: Callback, *arguments: object) -> Invoke:
        return Invoke(callback.bind(self.supply, *arguments))

    def check_context(self) -> None:
        tools = () if self.by_hand else self.catalog.context_needs
        for need in (*self.agent.context_needs, *tools):
            need.check(self.context)

    def refresh_tools(self) -> Flow[Catalog]:
        if self.agent.tools.may_change:
            self.catalog = yield from self.agent.tools.current(self.context)
            self.check_context()
        return self.catalog

    def follow_handoffs(self) -> Flow[None]:
        """Become the agent that the log says has the conversation."""
        for name in self.state.handoffs[self.handoffs_followed :]:
            catalog = self.agent.tools.fixed
            if name not in catalog.tools:
                catalog = yield from self.refresh_tools()
            target = handoffs.follow(self.agent, catalog, name)
            if target is None:
                self.journal.append(HandoffLost(self.handoffs_followed))
                return
            self.agent = target
            self.models = list(self.agent.models)
            self.catalog = self.agent.tools.fixed
            self.instructions = None
            self.handoffs_followed += 1

    def system_prompt(self) -> Flow[str]:
        """A function is asked once in a run, so that each request starts as the last one did."""
        if self.instructions is None:
            given = self.agent.instructions
            self.instructions = (
                given if isinstance(given, str) else as_instructions((yield self.invoke(given)))
            )
        return self.agent.system_prompt(self.instructions, self.state.imported_instructions)

    def check(self) -> None:
        """Comes before each request and each write. Raises `Halt`."""
        cancellation.look(self.control)
        self.control.check()

    def supply(self, what: str) -> Any:
        """The value of a parameter that is hidden from the model."""
        if what == "transcript":
            runs = [*reversed(self.ancestors), self]
            return Transcript(message for run in runs for message in run.state.transcript)
        if what == "resources":
            return self.journal.root.resources()
        return self if what == "run" else self.context

"""What the parts of the loop share during one run of one agent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from treadle.core.effects import Flow, Invoke
from treadle.core.messages import Transcript
from treadle.core.state import State
from treadle.core.writes import Write
from treadle.drivers.control import Control
from treadle.loop import cancellation, tracing
from treadle.loop.journal import Journal, NestedJournal
from treadle.loop.spec import AgentSpec
from treadle.models.base import LanguageModel
from treadle.tools import results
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
    ) -> None:
        self.agent = agent
        self.journal = journal
        self.control = control
        self.context = context
        self.ancestors: list[Run] = [] if parent is None else [parent, *parent.ancestors]
        self.by_hand = by_hand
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
        return Run(agent, journal, self.control, self.context, parent=self)

    def hooks(self, name: str) -> list[Callable[..., Any]]:
        """This agent's hooks of one kind, and then its ancestors'. Each comes once."""
        found = (getattr(hooks, name) for run in (self, *self.ancestors) for hooks in run.agent.hooks)
        return list(dict.fromkeys(filter(None, found)))

    def refresh_tools(self) -> Flow[Catalog]:
        if self.agent.tools.sets:
            self.catalog = yield Invoke(self.agent.tools.current)
        return self.catalog

    def check(self) -> None:
        """Comes before each request and each write. Raises `Halt`."""
        cancellation.look(self.control)
        self.control.check()

    def supply(self, what: str) -> Any:
        """The value of a parameter that is hidden from the model."""
        if what == "transcript":
            runs = [*reversed(self.ancestors), self]
            return Transcript(message for run in runs for message in run.state.transcript)
        return self if what == "run" else self.context

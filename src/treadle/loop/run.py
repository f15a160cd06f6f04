"""One run of an agent: ask the rules what is next, do it, log it, until they say stop."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from treadle.core.effects import Flow
from treadle.core.entries import Began, Continued, Stopped, StopReason
from treadle.core.errors import Retry
from treadle.core.events import Retrying, ToolFinished
from treadle.core.messages import Said, Transcript
from treadle.core.rules import Ask, RunCalls, Tell, next_action
from treadle.core.state import State
from treadle.drivers.control import Control, Halt
from treadle.loop import cancelling, tracing
from treadle.loop.asking import Asking
from treadle.loop.calling import Calling
from treadle.loop.journal import Journal, NestedJournal
from treadle.loop.repeats import Repeats
from treadle.tools.schema import Invalid

if TYPE_CHECKING:
    from treadle.agent import Agent

CANCELLED = Stopped(StopReason.CANCELLED, "The run was cancelled before an answer. The work so far is kept.")


class Run:
    def __init__(
        self,
        agent: Agent[Any],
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
        self.parent = parent
        self.lineage: list[Run] = [] if parent is None else [parent, *parent.lineage]
        self.root_journal: Journal = parent.root_journal if parent else journal  # type: ignore[assignment]
        self.by_hand = by_hand
        self.span = tracing.NOTHING
        self.output: Any = None
        self.calling = Calling(self)
        self.asking = Asking(self)
        self.repeats = Repeats(self)

    @property
    def state(self) -> State:
        return self.journal.state

    def nested(self, agent: Agent[Any], journal: NestedJournal) -> Run:
        return Run(agent, journal, self.control, self.context, parent=self)

    def go(self, within: tracing.Span | None = None) -> Flow[Stopped | None]:
        """Gives how the run stopped; None if it is by hand, and there are calls for the caller to answer."""
        self.journal.append(Began())
        self.span = (within or tracing.root()).agent(self.agent)
        try:
            with self.control.within(self.agent.limits.timeout):
                stopped = yield from self._loop()
        except Halt:
            stopped = CANCELLED if self.control.cancelled else self.agent.limits.timed_out()
        except BaseException as error:
            self.span.end(error)
            raise
        finally:
            self.calling.abandon()
        self.span.end(stopped)
        if stopped:
            taken_up = [slot for slot in self.state.slots.values() if slot.started and not slot.finished]
            self.journal.append(stopped)
            for slot in taken_up:
                yield ToolFinished(slot.call)
        return stopped

    def _loop(self) -> Flow[Stopped | None]:
        while True:
            match next_action(self.state, self.agent.limits, self._mismatch):
                case Ask(may_call):
                    if spent := self._parents_over_budget():
                        return spent
                    self.check()
                    yield from self.asking.ask(may_call)
                case RunCalls():
                    yield from self.calling.run_all()
                    if self.state.slots:
                        return None if self.by_hand else self._paused()
                case Tell(note, void):
                    self.journal.append(Said((note,), by="treadle"))
                    if void:
                        yield Retrying(void)
                case Continued() as continued:
                    self.journal.append(continued)
                case Stopped() as stopped:
                    return stopped

    def check(self) -> None:
        """Comes before each request and each write. Raises `Halt`."""
        cancelling.look(self.control)
        self.control.check()

    def _mismatch(self) -> str | None:
        try:
            self.output = read_answer(self.agent, self.state)
        except (Invalid, Retry) as problem:
            return str(problem)
        return None

    def _parents_over_budget(self) -> Stopped | None:
        return next(
            filter(None, (run.agent.limits.over_budget(run.state.tally) for run in self.lineage)), None
        )

    def _paused(self) -> Stopped:
        names = ", ".join(call.name for call in self.state.pending)
        return Stopped(StopReason.APPROVAL, f"Paused: waiting for approval of {names}.")

    def supply(self, what: str) -> Any:
        """The value of a parameter that is hidden from the model."""
        if what == "transcript":
            return Transcript(
                message for run in [*reversed(self.lineage), self] for message in run.state.transcript
            )
        return self if what == "run" else self.context


def read_answer(agent: Agent[Any], state: State) -> Any:
    """The answer as the agent's output type. Raises `Invalid`, or a validator's `Retry`."""
    text = state.answer.text if state.answer else ""
    try:
        return agent.read_output(text.strip())
    except Invalid:
        if not state.seam:
            raise
    # A server that holds each reply to the schema cannot go on from the middle, and starts again.
    return agent.read_output(text[state.seam :].strip())

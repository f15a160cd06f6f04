"""One reply in the making: the prompt so far, and the ways to ask the model about it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import cached_property

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.core.request import Request
from treadle.guided.effects import Effects
from treadle.guided.prompt import conversation
from treadle.guided.quizzes import Quiz
from treadle.guided.transcript import Turn, call_line, read_turns, readable, result_lines
from treadle.guided.values import Source
from treadle.models.selfhosted.completion import Completer, Frame

logger = logging.getLogger("treadle.guided")

LINES = ("Call", "Pick", "Check", "Math", "Done", "Reply")  # what a line can start with
TURNS_OF_AN_ORDER = 3  # It may be spread over a few messages.


class Step:
    def __init__(
        self, model: Completer, frame: Frame, request: Request, prefix: str, effects: Effects
    ) -> None:
        self.model, self.request = model, request
        self.tools = {tool.name: tool for tool in request.tools}
        self.actions, self.unsure = effects
        self.lookups = [name for name in self.tools if name not in self.actions]
        self.turns = read_turns(request.messages)
        self.turn = self.turns[-1]
        self.notes = self.turn.notes
        self.lines = ""  # what this reply has added to the prompt
        self.pick: str | None = None  # the model's account of which record of a list is meant
        self._frame = frame
        self._prefix = prefix
        self._start = prefix + conversation(frame, self.turns)
        self._weighed: dict[tuple[str, ...], dict[str, float]] = {}

    @property
    def text(self) -> str:
        return self._start + self.lines

    @property
    def tried(self) -> list[Call]:
        """This turn's calls of tools that change things."""
        return [call for call in self.turn.calls if call.name in self.actions]

    @property
    def deeds(self) -> list[Call]:
        """Those, or else its calls of tools that may. Only with none is it true that nothing has changed."""
        return self.tried or [call for call in self.turn.calls if call.name in self.unsure]

    @cached_property
    def told(self) -> Source:
        """What people have said."""
        return Source(self.request.instructions, *(turn.said for turn in self.turns))

    @cached_property
    def results(self) -> list[str]:
        """What tools have returned. An error or an echo is left out, as it repeats the model's own values."""
        texts = [(readable(call), call) for turn in self.turns for call in turn.calls if call.error is None]
        return [text for text, call in texts if text not in map(str, call.arguments.values())]

    @cached_property
    def known(self) -> Source:
        """What people and tools have said."""
        return Source(self.request.instructions, *(turn.said for turn in self.turns), *self.results)

    def without_message(self) -> str:
        """The prompt with this turn's actions and later calls in place of its message, to be retold."""
        calls = self.turn.calls[self.turn.calls.index(self.deeds[0]) :]
        what = "done" if calls == self.deeds else "done and found"
        lines = f"Language: {self.notes.language}\n{''.join(map(call_line, calls))}{result_lines(calls)}"
        turn = Turn(
            f"Tell me in {self.notes.language} what you have just {what}, with every detail.",
            lines=lines,
        )
        return self._prefix + conversation(self._frame, [*self.turns[:-1], turn])

    def weigh(self, start: str, options: Sequence[str]) -> Flow[dict[str, float]]:
        """How likely each option is to follow `start`, likeliest first."""
        key = (self.lines + start, *options)
        if key not in self._weighed:
            shares = yield from self.model.weigh(self.text + start, options)
            ranked = sorted(shares.items(), key=lambda item: -item[1])
            self._weighed[key] = {option.strip(" ("): share for option, share in ranked}
            logger.debug("%r %s", start[-100:], {option: round(share, 2) for option, share in ranked[:3]})
        return self._weighed[key]

    def next_line(self) -> Flow[dict[str, float]]:
        """How likely the next line is to be of each kind."""
        return self.weigh("", LINES)

    def add(self, label: str, limit: int) -> Flow[str]:
        """Has the model write a line, which stays in the prompt."""
        text = yield from self.line(label, limit)
        self.lines += f"{label} {text}\n"
        return text

    def line(self, label: str, limit: int) -> Flow[str]:
        """The model's own words after the label. The line is not yet part of the prompt."""
        written = yield from self.model.complete(self.text + label, limit, stop=["\n"])
        logger.debug("%s%s", label, written.text)
        return written.text.strip()

    def set_quiz(self, quiz: Quiz, case: str) -> Flow[str]:
        """The prompt whose next words answer the quiz for this case."""
        if not self.model.sets_aside:  # Another start would make the server read the conversation again.
            return f"{quiz.after(self.text, self._frame)}{case} ->"
        start = quiz.alone(self._frame)
        yield from self.model.preload([start])
        return f"{start}{case} ->"

    def quiz(self, quiz: Quiz, case: str, answers: Sequence[str]) -> Flow[dict[str, float]]:
        """How likely each answer is."""
        prompt = yield from self.set_quiz(quiz, case)
        shares = yield from self.model.weigh(prompt, [f" {answer}\n" for answer in answers])
        logger.debug("%s %s", case[-60:], {key: round(share, 2) for key, share in shares.items()})
        return dict(zip(answers, shares.values(), strict=True))

    def ask(self, question: str) -> Flow[float]:
        """The chance of a yes to a question that is asked aside, and leaves no trace in the prompt."""
        frame = self._frame
        start = f"{frame.to_user}{question} Answer yes or no.{frame.to_assistant}Answer:"
        return (yield from self.weigh(start, [" yes", " no"]))["yes"]

"""Runs a chat on the screen, and passes on what is typed meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from treadle import Chat, Compacted, Result, TreadleError
from treadle.cli.approval import Approver
from treadle.cli.inputs import Part
from treadle.cli.keyboard import Keyboard
from treadle.cli.sanitise import one_line
from treadle.cli.screen import Screen
from treadle.cli.view import View
from treadle.timeline import Timeline

if TYPE_CHECKING:
    from treadle.cli.steering import Steering


class Runner:
    def __init__(
        self, screen: Screen, keyboard: Keyboard | None, approver: Approver | None, view: type[View]
    ) -> None:
        # Set for a chat on a terminal. Gives the message in a line that is typed during a run, if it is one.
        self.as_message: Callable[[str], list[Part] | None] | None = None
        self._screen = screen
        # In a pipeline, the terminal may be a pager's to set.
        self._keyboard = keyboard if screen.out.isatty() else None
        self._approver = approver
        self._make_view = view
        self._view = view(screen)
        self._steering: Steering | None = None
        self._briefing_shown: object = None

    def run(self, chat: Chat[Any], prompt: list[Part] | None, begun: str) -> Result[Any]:
        """With no prompt it resumes, and `begun` is the start of an answer that broke off."""
        try:
            result = self._stream(chat, prompt, begun if prompt is None else "")
            while result.ok and self._waiting(chat):  # It was sent just as the run ended.
                result = self._stream(chat, None, "")
            return result
        finally:
            for message in self._waiting(chat):
                self._remark(f"Goes with your next message: {message}")

    def compact(self, chat: Chat[Any]) -> Compacted:
        with self._screen.live(self._make_view(self._screen).footer):
            return chat.compact()

    def making_way(self) -> AbstractContextManager[object]:
        """For a question, which needs the screen and the keyboard."""
        with self._screen.lock:
            self._view.end_text()  # The model's reason for the call belongs above the question.
        return self._steering.paused() if self._steering else nullcontext()

    def _stream(self, chat: Chat[Any], prompt: list[Part] | None, begun: str) -> Result[Any]:
        screen = self._screen
        view = self._view = self._make_view(screen)
        if begun:
            view.go_on_from(begun)
        timeline = Timeline(chat.log)
        hush = self._keyboard.echo(False) if self._keyboard else nullcontext()  # Echoes break the footer.
        with hush, self._listen(chat), screen.live(self._footer), closing(chat.stream(prompt)) as events:
            try:
                for event in events:
                    with screen.lock:
                        self._show_briefing(chat)
                        view.catch_up(timeline.catch_up(chat.log))
                        view.show(event)
            except KeyboardInterrupt:
                if self._approver:
                    self._approver.withdraw()
                raise
            finally:
                with screen.lock:
                    view.close()
        assert isinstance(event, Result)
        return event

    def _listen(self, chat: Chat[Any]) -> AbstractContextManager[object]:
        if not (self.as_message and self._keyboard):
            return nullcontext()
        from treadle.cli.steering import Steering

        self._steering = Steering(self._screen, self._keyboard, partial(self._send, chat))
        return self._steering

    def _send(self, chat: Chat[Any], line: str) -> bool:
        assert self.as_message
        try:
            if (message := self.as_message(line)) is None:
                return False
            chat.send(message)
        except TreadleError:  # It is tried again after the run, where the error is shown.
            return False
        self._remark("Sent. The model sees it at its next step.")
        return True

    def _waiting(self, chat: Chat[Any]) -> list[str]:
        sent = chat.inbox if self.as_message else ()
        return [one_line(said.typed, 200) for said in sent if said.by == "user"]

    def _footer(self) -> list[str]:
        return self._view.footer() + (self._steering.footer() if self._steering else [])

    def _show_briefing(self, chat: Chat[Any]) -> None:
        briefing, model = chat.briefing, chat.agent.models[0]
        if briefing is not self._briefing_shown and briefing and briefing.loaded:
            cut = briefing.short_cut if briefing.is_short_for(model.guided, model.window) else briefing.cut
            self._remark(
                f"Loaded {one_line(', '.join(briefing.loaded))}" + " (cut short for this model)" * cut
            )
        self._briefing_shown = briefing

    def _remark(self, text: str) -> None:
        self._screen.note(self._screen.style(text, dim=True))

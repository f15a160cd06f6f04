"""A chat at the terminal: what is saved of it, and how to go on after a stop."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from treadle import Agent, Call, Chat, ChatBusy, Reply, Result, Said, StoreError, UsageError
from treadle.cli import allow_rules
from treadle.cli.approval import Approver, describe
from treadle.cli.config import Settings, layered
from treadle.cli.credentials import savable
from treadle.cli.exits import BY_STOP_REASON, Exit
from treadle.cli.inputs import Part
from treadle.cli.keyboard import Keyboard
from treadle.cli.options import model_from
from treadle.cli.runner import Runner
from treadle.cli.sanitise import plain
from treadle.cli.screen import Screen
from treadle.cli.unsaved import Unsaved
from treadle.cli.view import View
from treadle.store import open_store
from treadle.undo import Undo
from treadle.undo.report import listed


class Session:
    chat: Chat[Any]
    undo: Undo

    def __init__(
        self,
        agent: Agent[Any],
        settings: Settings,
        name: str | None,
        screen: Screen,
        keyboard: Keyboard | None,
        view: type[View],
        *,
        save: bool,
        encoding: str | None,
    ) -> None:
        self.settings = settings
        self.screen = screen
        self.saving = save
        self.encoding = encoding  # of what is piped in or attached
        self._keyboard = keyboard
        self._store = open_store()
        self._approver = Approver(screen, keyboard, yes=agent.approve is True) if keyboard else None
        self.runner = Runner(screen, keyboard, self._approver, view)
        if self._approver:
            agent = agent.replace(approve=self._decide)
        elif allow_rules.kept():
            agent = agent.replace(tools=allow_rules.obeying_rules(agent.tools))
        self._open(agent, name)

    def rules(self) -> list[tuple[str, Callable[[], object]]]:
        return self._approver.rules() if self._approver else allow_rules.listed()

    def start_afresh(self) -> None:
        self.chat.close()
        self._open(self.chat.agent, None)
        if self._approver:
            self._approver.forget()

    def note(self, text: str) -> None:
        """Before the first message there is no chat to list or delete, so nothing is stored yet."""
        if self.chat.log:
            self.chat.note(text)
        else:
            self._early_notes.append(text)

    def fork(self, name: str | None) -> None:
        self._check_was_asked()
        if not self.saving:
            raise UsageError("This chat is not saved, so a fork would leave no way back to it.")
        name = name or self._fresh_name()
        self.chat.fork(name)
        original = self.chat
        self._open(original.agent, name)
        original._journal.resources().hand_over(self.chat._journal.resources())  # Its jobs go on.
        original.close()

    def switch_model(self, model: str, base_url: str | None) -> None:
        settings = layered(self.settings, {"model": model, "base_url": base_url})
        self.chat.agent = self.chat.agent.replace(**model_from(settings))
        self.settings = settings

    def set_option(self, name: str, value: str) -> None:
        self.settings = layered(self.settings, {"option": [(name, value)]})
        self.chat.agent = self.chat.agent.replace(settings=self.settings["options"])

    def ask(self, prompt: list[Part]) -> Exit:
        try:
            self._save_settings()
        except ChatBusy:
            raise
        except StoreError as error:
            self._stop_saving(error)
            self.chat = self.chat.agent.chat(self.name, store=Unsaved(self.chat.log))
            self.undo = Undo(self.chat)
        while self._early_notes:
            self.chat.note(self._early_notes.pop(0))
        self._last_turn_is_ours = True
        return self._turn(prompt)

    def resume(
        self,
        approve: Sequence[str] = (),
        deny: Sequence[str] = (),
        reason: str = "",
        rest: bool = False,
        answer: Any = None,
    ) -> Exit:
        self._check_can_go_on()
        waiting = [call.id for call in self.chat.pending]
        for call_id in (*approve, *deny):
            if call_id not in waiting:
                raise UsageError(
                    f"The call {call_id} is not waiting. Waiting: {', '.join(waiting) or 'none'}."
                )
            if call_id in approve and call_id in deny:
                raise UsageError(f"The call {call_id} is both approved and denied.")
        scripted = {call.id for call in self.chat.pending if call.script}
        if rest and scripted.isdisjoint(approve):
            raise UsageError("--rest is for a call that a script makes. Leave it out.")
        for call_id in dict.fromkeys(deny):  # First, or --rest would approve them.
            self.chat.deny(call_id, reason)
        for call_id in dict.fromkeys(approve):
            self.chat.approve(call_id, rest=rest and call_id in scripted, answer=answer)
        self._save_settings()
        return self._turn(None)

    def retry(self) -> Exit:
        self._check_can_go_on()
        self.chat.rewind()
        self._note_what_stays(next(m for m in reversed(self.chat.transcript) if isinstance(m, Said)))
        self._save_settings()
        return self._turn(None)

    def take_back(self) -> Said:
        self._last_turn_is_ours = False
        self._note_what_stays(message := self.chat.take_back())
        return message

    def _note_what_stays(self, message: Said) -> None:
        """The model no longer sees what was done for this message, and would trust what it read before."""
        with suppress(StoreError):
            if (turn := self.undo.last) and turn.paths and self.chat.log[turn.position] is message:
                changed = listed(turn.paths)
                self.chat.note(
                    f"An attempt that was set aside changed these files, and they stay so: {changed}"
                )
                self.screen.note(plain(f"Still changed: {changed}. /undo puts them back."))

    @property
    def partial(self) -> str:
        """The start of an answer, if that is how the chat ends."""
        last = self.chat.transcript[-1] if self.chat.transcript else None
        return last.text if isinstance(last, Reply) and last.partial else ""

    def typed_ahead(self) -> str:
        """What was typed during a run, and had to be kept from a question. It is given once."""
        return self._keyboard.take_set_aside() if self._keyboard else ""

    def close(self) -> None:
        self.chat.close()
        if typed := self.typed_ahead().strip():
            self.screen.note(
                self.screen.style(f"Typed during the run, and not sent: {plain(typed)}", dim=True)
            )

    def command(self, *arguments: str) -> str:
        """The shell command that goes on with this chat."""
        return plain(shlex.join([*_program(), "--chat", self.name, *arguments]))

    def _decide(self, call: Call) -> bool | str | dict[str, Any]:
        assert self._approver
        with self.runner.making_way():
            if call.form:
                return self._approver.answer(call, call.form)
            return self._approver.decide(call, self.chat.tool_for(call))

    def _open(self, agent: Agent[Any], name: str | None) -> None:
        self.name = name or self._fresh_name()
        self._early_notes: list[str] = []
        self._last_turn_is_ours = False
        if self.saving:
            self.chat = agent.chat(self.name, store=self._store)
        else:
            self.chat = agent.chat(self.name, store=Unsaved(self._store.read(name) if name else ()))
        self.undo = Undo(self.chat)

    def _fresh_name(self) -> str:
        name = os.urandom(4).hex()
        try:
            return self._fresh_name() if self.saving and self._store.info(name) else name
        except StoreError as error:
            self._stop_saving(error)
            return name

    def _stop_saving(self, error: StoreError) -> None:
        warnings.warn(f"This chat is not being saved. {error}", stacklevel=1)
        self.saving = False

    def _check_was_asked(self) -> None:
        if not self.chat.transcript:
            raise UsageError("Nothing has been asked in this chat yet.")

    def _check_can_go_on(self) -> None:
        self._check_was_asked()
        if not self.saving and not self._last_turn_is_ours:
            raise UsageError("A saved run cannot go on unsaved: its calls could then be run a second time.")
        info = self._store.info(self.name) if self.saving else None
        # A call was shown, and approved, with its paths relative to that directory.
        if info and info.directory not in (None, os.getcwd()):
            raise UsageError(f"That run belongs to {info.directory}. Go on from that directory.")

    def _save_settings(self) -> None:
        if self.saving:
            with self._store.hold(self.name):  # If another run has the chat, its directory must stand.
                self._store.describe(self.name, directory=os.getcwd(), settings=savable(self.settings))

    def _turn(self, prompt: list[Part] | None) -> Exit:
        result = self.runner.run(self.chat, prompt, self.partial)
        if result.pending:
            self._explain_pause(result)
        elif result.stop_reason == "blocked":
            self.screen.note(self.screen.style(f"Blocked: {plain(result.text)}", fg="yellow"))
        elif not result.ok:
            self.screen.note(self.screen.style(plain(result.text), fg="yellow"))
        return BY_STOP_REASON[result.stop_reason]

    def _explain_pause(self, result: Result[Any]) -> None:
        for call in result.pending:
            self.screen.note(
                *describe(call, self.chat.tool_for(call), self.screen), f"  id: {plain(call.id)}"
            )
        if not self.saving:
            self.screen.note("Stopped, as there is no terminal to ask on, and no saved chat to go on from.")
            return
        approve, deny = (
            self.command(*(word for call in result.pending for word in (option, call.id)))
            for option in ("--approve", "--deny")
        )
        if asking := [call for call in result.pending if call.form and call.form.schema.get("properties")]:
            approve = self.command("--approve", asking[0].id, "--answer", '{"FIELD": VALUE}')
        self.screen.note(
            "Paused, as there is no terminal to ask on. To go on, run one of these:",
            f"  {approve}",
            f"  {deny}",
        )
        if any(call.script for call in result.pending):
            self.screen.note("Add --rest to --approve to allow the script's other calls to the same tool.")


def _program() -> list[str]:
    """How to start us again: the bare name only if the user's shell would find it."""
    if launcher := os.environ.get("TREADLE_LAUNCHER"):
        return [launcher]
    if os.path.basename(sys.argv[0]) == "__main__.py":
        return [sys.executable, "-m", "treadle"]
    return ["treadle"] if shutil.which("treadle") else [sys.argv[0]]

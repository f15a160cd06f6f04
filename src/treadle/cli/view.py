"""Shows a run to a person: calls on stderr, and the answer on stdout."""

from __future__ import annotations

import time
from collections import deque
from typing import TYPE_CHECKING, Any

from treadle import (
    Call,
    Compacted,
    Event,
    Reasoning,
    Result,
    Retrying,
    Said,
    Text,
    ToolFinished,
    ToolProgress,
    ToolStarted,
)
from treadle.cli import labels
from treadle.cli.folding import Folding
from treadle.cli.pictures import picture
from treadle.cli.sanitise import one_line, plain
from treadle.cli.screen import FRAME_SECONDS, Screen, has_colour, is_capable
from treadle.timeline import CallRecord, Moment

if TYPE_CHECKING:
    from treadle.cli.markdown import MarkdownStream

_LIVE_LINES = 10
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class View:
    """For a piped stdout. Text is held back, because only the end of a run tells what the answer is."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._began = time.monotonic()
        self._activity = "Working"
        self._running: dict[tuple[str | None, str], str] = {}
        self._printing: deque[str] = deque(maxlen=_LIVE_LINES)  # the latest lines of what is running
        self._hosted: set[tuple[str | None, str]] = set()  # These are void with their reply.
        self._held: list[str] = []
        self._folding = Folding()
        self._remarks: dict[str, list[str]] = {}  # by call id

    def catch_up(self, moments: list[Moment]) -> None:
        """What the log has gained, some of which no event tells."""
        for moment in moments:
            if isinstance(moment.what, CallRecord):
                self._remarks[moment.what.call.id] = moment.what.remarks
            elif isinstance(moment.what, Said) and moment.what.sent and moment.what.by != "treadle":
                self.end_text()
                self.screen.note(self.screen.style(f"> {one_line(labels.typed(moment.what), 300)}", dim=True))

    def show(self, event: Event) -> None:
        match event:
            case Text(text, None):
                self._activity = "Writing"
                self._add_text(text)
            case Reasoning(_, None):
                self._activity = "Thinking"
            case ToolStarted(call, parent):
                self._activity = "Working"
                if call.hosted:
                    self._hosted.add((parent, call.id))
                    self._pause_text()
                else:
                    self.end_text()
                self._running[parent, call.id] = labels.signature(call)
            case ToolProgress(_, text):
                self._show_progress(text)
            case ToolFinished(call, parent):
                self._printing.clear()
                self._running.pop((parent, call.id), None)
                self._show_folded(call.id)
                if not self._folding.hides(call):
                    self._show_call(call, indent="  " if parent else "")
            case Retrying(reason, delay, parent):
                for key in self._hosted:
                    if key[0] == parent:
                        self._running.pop(key, None)
                void = " Ignore the text above." if parent is None and self._drop_text() else ""
                when = f" in {delay:.0f} s" if delay >= 1 else ""
                self._remark(f"↻ Trying again{when}: {one_line(reason, 300).rstrip('.')}.{void}")
            case Compacted(before, after, None):
                self._remark(
                    f"Summarised older messages: {labels.count(before)} → {labels.count(after)} tokens."
                )
            case Result() if event.ok:
                self._show_answer(event)
                for line in labels.sources(event.sources):
                    self.screen.note(self.screen.style(line, dim=True))

    def go_on_from(self, start: str) -> None:
        """The run is to give the rest of this answer. Its result will have the whole."""

    def footer(self) -> list[str]:
        seconds = time.monotonic() - self._began
        frame = self.screen.style(_SPINNER[int(seconds / FRAME_SECONDS) % len(_SPINNER)], fg="cyan")
        lines = [*self._running.values()] or [self._activity + (f" {seconds:.0f} s" if seconds >= 2 else "")]
        room = self.screen.size.columns - 3
        return [
            *(f"{frame} {self.screen.style(labels.fit(line, room), dim=True)}" for line in lines),
            *(self.screen.style(labels.fit(f"  │ {line}", room), dim=True) for line in self._printing),
            *(self.screen.style(labels.fit(f"  {line}", room), dim=True) for line in self._folding.lines()),
        ]

    def close(self) -> None:
        """The run is over, perhaps in mid-flight."""
        self.end_text()
        self._show_folded(None)
        for signature in self._running.values():
            self._remark(f"○ {signature} did not finish")
        self._running.clear()

    def end_text(self) -> None:
        """What was written so far is no answer, but a remark on the way to one."""
        if text := "".join(self._held).strip():
            self.screen.note(plain(text))
        self._held.clear()

    def _pause_text(self) -> None:
        """The provider runs a tool in mid-reply, so what was written may still be part of the answer."""

    def _add_text(self, text: str) -> None:
        self._held.append(text)

    def _drop_text(self) -> bool:
        """Forget this reply's text, and say whether any of it is already out."""
        self._held.clear()
        return False

    def _show_answer(self, result: Result[Any]) -> None:
        self._held.clear()
        self.screen.write(self.screen.out, plain(result.text).removesuffix("\n") + "\n")

    def _remark(self, line: str) -> None:
        self.screen.note(self.screen.style(line, fg="yellow"))

    def _show_folded(self, script: str | None) -> None:
        for line in self._folding.end(script):
            self.screen.note(self.screen.style(f"  {line}", dim=True))

    def _show_progress(self, text: str) -> None:
        """In the footer, so that a long output does not push the conversation out of sight."""
        lines = [plain(line).expandtabs() for line in text.splitlines()]
        if is_capable(self.screen.err):
            self._printing += lines
        else:
            self.screen.note(*(f"  │ {line}" for line in lines))

    def _show_call(self, call: Call, indent: str) -> None:
        style = self.screen.style
        room = self.screen.size.columns - len(indent) - 5 if self.screen.err.isatty() else 200
        mark = style("✗", fg="red") if call.error else style("●", fg="green")
        signature, name_ends = labels.fit(labels.signature(call), room * 2), len(one_line(call.name))
        # A failure gets more room: its reason is what the person needs.
        outcome = labels.outcome(call, room * 3 if call.error else room)
        self.screen.note(
            f"{indent}{mark} {style(signature[:name_ends], bold=True)}{signature[name_ends:]}",
            style(f"{indent}  └ {outcome}", dim=True),
            *(f"{indent}    {one_line(path)}" for path in call.files),
            *(f"{indent}    {one_line(remark, 2000)}" for remark in self._remarks.pop(call.id, ())),
        )
        for path in call.files if is_capable(self.screen.err) else ():
            self.screen.write(self.screen.err, picture(path, self.screen.size.columns))


class StreamingView(View):
    """For stdout on a terminal: Markdown, as it comes."""

    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._markdown: MarkdownStream | None = None
        self._printed = False
        self._streamed = False  # some of this reply's text
        self._after_call = False

    def go_on_from(self, start: str) -> None:
        self._add_text(start)  # The rest may be inside a list or a code block.

    def footer(self) -> list[str]:
        return [*(self._markdown.unsettled() if self._markdown else []), *super().footer()]

    def end_text(self) -> None:
        self._pause_text()
        self._printed = self._streamed = False

    def _pause_text(self) -> None:
        if markdown := self._markdown:
            self._markdown = None
            self._print(markdown.finish())

    def _add_text(self, text: str) -> None:
        self._streamed = True
        if self._markdown is None:
            from treadle.cli.markdown import MarkdownStream

            if self._after_call and self.screen.err.isatty():
                self.screen.note("")
            self._after_call = False
            self._markdown = MarkdownStream(self.screen.size.columns, has_colour(self.screen.out))
        self._print(self._markdown.feed(text))

    def _drop_text(self) -> bool:
        printed, self._printed, self._markdown = self._printed, False, None
        self._streamed = False
        return printed

    def _show_answer(self, result: Result[Any]) -> None:
        if not self._streamed:  # A finished chat that is resumed gives its answer with no stream.
            self._add_text(result.text)
        self.end_text()

    def _show_call(self, call: Call, indent: str) -> None:
        super()._show_call(call, indent)
        self._after_call = True

    def _print(self, lines: list[str]) -> None:
        if lines:
            self._printed = True
            self.screen.write(self.screen.out, "\n".join(lines) + "\n")

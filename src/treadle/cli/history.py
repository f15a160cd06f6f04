"""A saved chat as text. The caller makes it plain."""

from __future__ import annotations

import re
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from treadle import Call, Chat, Reply, Results, Said, Usage, entries
from treadle.cli import labels
from treadle.cli.sanitise import one_line

_BRIEF = 200
_PARTIAL = "(This answer is partial: it was stopped or cut off here.)"
_LEFT_OUT = "(The provider rejected this, so the model is no longer sent it.)"


def narrate(records: Sequence[tuple[float, entries.Entry]], full: bool) -> Iterator[str]:
    """Everything that happened, in order. What was taken back is told only if `full`, and then set off."""
    narrator, taken_back = _Narrator(full), _taken_back([entry for _, entry in records])
    for position, (saved, entry) in enumerate(records):
        if isinstance(entry, Said):  # The calls that it closes are the last turn's.
            yield from narrator.unfinished()
        lines = list(narrator.tell(entry, time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(saved))))
        if position not in taken_back:
            yield from lines
        elif full:
            yield from (textwrap.indent(line, "(taken back) ") for line in lines)
        elif isinstance(entry, entries.TakenBack):
            yield from ("A message was taken back, with what followed it. --full shows that.", "")
    yield from narrator.unfinished()
    yield f"Total: {_spending(Usage.total(narrator.usages))}"


def _taken_back(log: Sequence[entries.Entry]) -> set[int]:
    positions, messages = set[int](), []
    for position, entry in enumerate(log):
        if isinstance(entry, Said) and entry.by != "treadle":
            messages.append(position)
        elif isinstance(entry, entries.TakenBack):
            positions.update(range(messages.pop(), position + 1))
    return positions


class _Narrator:
    """Of one agent's log. A nested agent's has a narrator of its own."""

    def __init__(self, full: bool, usages: list[Usage] | None = None) -> None:
        self.usages = [] if usages is None else usages
        self._full = full
        self._model = "Model"
        self._calls: dict[str, Call] = {}
        self._started: set[str] = set()
        self._nested: dict[tuple[str, int], _Narrator] = {}

    def unfinished(self) -> Iterator[str]:
        """The calls that got no result before the chat went on, or the log ended. Each is told once."""
        for narrator in self._nested.values():
            yield from (textwrap.indent(line, "    ") for line in narrator.unfinished())
        for call in self._calls.values():
            began = ": it was started, so its outcome is unknown" if call.id in self._started else ""
            yield from (f"  ○ {labels.signature(call)} has no result{began}", "")
        self._calls, self._nested = {}, {}

    def tell(self, entry: entries.Entry, when: str) -> Iterator[str]:
        if isinstance(entry, Said | Reply | entries.Rewound | entries.TakenBack):
            yield from self.unfinished()
        match entry:
            case entries.Configured(model):
                self._model = one_line(model)
            case Said(_, by):
                yield f"{({'user': 'You', 'agent': 'Agent'}).get(by, 'Treadle')} · {when}"
                yield from (_indented(part) for part in self._parts(entry))
                yield ""
            case Reply():
                self.usages.append(entry.usage)
                self._calls |= {call.id: call for call in entry.calls}
                yield f"{self._model} · {when} · {_spending(entry.usage)}"
                if entry.text.strip():
                    yield from (_indented(entry.text), "")
                if entry.partial:
                    yield from (_indented(_PARTIAL), "")
            case entries.Started(call_id):
                self._started.add(call_id)
            case entries.Amended(call_id, arguments) if call_id in self._calls:
                self._calls[call_id] = replace(self._calls[call_id], arguments=arguments)
            case entries.Finished(call_id) if call_id in self._calls:
                yield from self._outcome(self._calls.pop(call_id), entry)
            case entries.Nested(call_id, stage, inner):
                narrator = self._nested.setdefault((call_id, stage), _Narrator(self._full, self.usages))
                yield from (textwrap.indent(line, "    ") for line in narrator.tell(inner, when))
            case entries.Spent(usage):
                self.usages.append(usage)
            case entries.Stopped(reason, text) if reason != "done":
                yield from (f"Stopped ({reason}): {one_line(text)}", "")
            case entries.Summarised():
                yield from ("Older messages were summarised.", "")
            case entries.Continued():
                yield from ("The rest of that answer was asked for.", "")
            case entries.Rejected(reason):
                yield from (f"The provider rejected that. {one_line(reason)}".rstrip(), "")
            case entries.Rewound():
                yield from ("That answer was set aside.", "")

    def _parts(self, message: Said) -> Iterator[str]:
        for part in message.parts:
            if not isinstance(part, str):
                yield "(a picture)"
            else:
                yield part if self._full or part is message.parts[-1] else one_line(part, _BRIEF)

    def _outcome(self, call: Call, end: entries.Finished) -> Iterator[str]:
        signature = f"{one_line(call.name)}({call.arguments})" if self._full else labels.signature(call)
        yield f"  {'✗' if end.error else '●'} {signature} · {end.seconds:.2f} s"
        if self._full:
            yield textwrap.indent(end.whole or end.content, "    ")
        else:
            yield f"    └ {labels.outcome(replace(call, content=end.content, error=end.error), _BRIEF)}"
        yield from (f"      {one_line(path)}" for path in end.files)
        yield ""


def _indented(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "  ")


def _spending(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out · {labels.dollars(usage.cost)}"


def as_markdown(chat: Chat[Any]) -> str:
    blocks = []
    for place, message in enumerate(chat.transcript):
        if isinstance(message, Results):
            for call in message.calls:
                blocks += ["## Tool", _fenced(f"{labels.signature(call, 2000)}\n\n{call.content}")]
        elif isinstance(message, Said):
            blocks += ["## You" if message.by == "user" else "## Treadle", message.text]
        elif message.text:
            blocks += ["## Assistant", message.text]
            if message.partial:
                blocks.append(_PARTIAL)
        if place in chat.left_out:
            blocks.append(_LEFT_OUT)
    return "\n\n".join(blocks)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"

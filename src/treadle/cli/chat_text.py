"""A saved chat as text. The caller makes it plain."""

from __future__ import annotations

import re
import textwrap
import time
from collections.abc import Iterator, Sequence
from typing import Any

from treadle import Chat, Reply, Said, Usage, entries
from treadle.cli import labels
from treadle.cli.folding import Folding
from treadle.cli.sanitise import one_line
from treadle.timeline import CallRecord, Moment, Timeline, conversation

_BRIEF = 200
_SPEAKERS = {"user": "You", "agent": "Agent", "treadle": "Treadle"}
_PARTIAL = "(This answer is partial: it was stopped or cut off here.)"
_LEFT_OUT = "(The provider rejected this, so the model is no longer sent it.)"


def narrate(records: Sequence[tuple[float, entries.Entry]], full: bool) -> Iterator[str]:
    """Everything that happened, in order. What was taken back is told only if `full`, and then set off."""
    timeline = Timeline([entry for _, entry in records])
    timeline.end()
    folding = Folding()
    for moment in timeline.moments:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(records[moment.position][0]))
        margin = "    " * moment.depth
        if moment.position in timeline.taken_back:
            margin = f"(taken back) {margin}"
        if full or moment.position not in timeline.taken_back:
            if not full and isinstance(record := moment.what, CallRecord):
                if record.finished and folding.hides(record.call):
                    continue
                yield from (f"{margin}      {line}" for line in folding.end(record.call.id))
            if lines := list(_lines(moment, when, full)):
                yield from (textwrap.indent(line, margin) for line in lines)
                if not isinstance(moment.what, Reply) or moment.what.text.strip():  # Or its calls follow.
                    yield ""
        elif isinstance(moment.what, entries.TakenBack):
            yield from ("A message was taken back, with what followed it. --full shows that.", "")
    yield f"Total: {_spending(Usage.total(timeline.usages))}"


def _lines(moment: Moment, when: str, full: bool) -> Iterator[str]:
    match what := moment.what:
        case Said():
            yield f"{_speaker(what)} · {when}"
            yield from (_indented(part) for part in _parts(what, full))
        case Reply():
            yield f"{one_line(moment.model) or 'Model'} · {when} · {_spending(what.usage)}"
            if what.text.strip():
                yield _indented(what.text)
            yield from (f"  {line}" for line in labels.sources(what.sources))
            if what.partial and what.finish != "paused":
                yield from ("", _indented(_PARTIAL))
        case entries.Configured(model, instructions, tools) if full:
            yield f"Instructions for {one_line(model)} · tools: {one_line(', '.join(tools), 9999) or 'none'}"
            yield _indented(instructions or "(none)")
        case CallRecord():
            yield from _call(what, full)
            yield from (f"    {one_line(remark, 2000)}" for remark in what.remarks)
        case entries.Withheld(_, reason):
            yield f"An answer was sent back unseen: {one_line(reason)}"
        case entries.Forked(source):
            yield f"This is a fork of {one_line(source) or 'a chat that was not saved'}."
        case entries.Stopped(reason, text) if reason != "done":
            yield f"Stopped ({reason}): {one_line(text)}"
        case entries.Summarised():
            yield "Older messages were summarised."
        case entries.Continued():
            yield "The rest of that answer was asked for."
        case entries.Rejected(reason):
            yield f"The provider rejected that. {one_line(reason)}".rstrip()
        case entries.Rewound():
            yield "That answer was set aside."


def _speaker(message: Said) -> str:
    return _SPEAKERS[message.by] + (" (mid-run)" if message.sent else "")


def _parts(message: Said, full: bool) -> Iterator[str]:
    for part in message.parts:
        if not isinstance(part, str):
            yield "(a picture)" if part.kind == "image" else f"({one_line(part.name)})"
        else:
            yield part if full or part == message.typed else one_line(part, _BRIEF)


def _call(record: CallRecord, full: bool) -> Iterator[str]:
    call, end = record.call, record.finished
    if end is None:
        began = ": it was started, so its outcome is unknown" if record.started else ""
        yield f"  ○ {labels.signature(call)} has no result{began}"
        return
    signature = f"{one_line(call.name)}({call.arguments})" if full else labels.signature(call)
    yield f"  {'✗' if end.error else '●'} {signature} · {end.seconds:.2f} s"
    if full:
        yield textwrap.indent(end.whole or end.content, "    ")
    else:
        yield f"    └ {labels.outcome(call, _BRIEF)}"
    yield from (f"      {one_line(path)}" for path in end.files)


def _indented(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "  ")


def _spending(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out · {labels.dollars(usage.cost)}"


def as_markdown(chat: Chat[Any]) -> str:
    blocks = []
    for _, message, calls, left_out, _ in conversation(chat):
        if isinstance(message, Said):
            blocks += [f"## {_speaker(message)}", message.text]
            blocks += [f"(File: {file.name})" for file in message.attachments if file.kind != "image"]
        elif message.text:
            blocks += ["## Assistant", message.text]
            if sources := labels.sources(message.sources):
                blocks.append(_fenced("\n".join(sources)))
            if message.partial:
                blocks.append(_PARTIAL)
        for record in calls:
            outcome = "(no result yet)" if record.call.content is None else record.call.content
            blocks += ["## Tool", _fenced(f"{labels.signature(record.call, 2000)}\n\n{outcome}")]
            blocks += record.remarks
            if made := [each.call for each in record.nested if each.call.script and each.finished]:
                lines = (f"{labels.signature(call)}: {labels.outcome(call, _BRIEF)}" for call in made)
                blocks += ["Its calls:", _fenced("\n".join(lines))]
        if left_out:
            blocks.append(_LEFT_OUT)
    if chat.last_result and chat.last_result.stop_reason == "blocked":
        blocks.append(f"(Blocked: {chat.last_result.text})")
    return "\n\n".join(blocks)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"

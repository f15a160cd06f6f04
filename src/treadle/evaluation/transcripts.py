"""A run's log as the lines that an outcome keeps, a judge reads and a report shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from treadle import Reply, Said, entries, redact
from treadle.evaluation.grading import show
from treadle.timeline import CallRecord, Moment, Timeline


def transcript(log: Sequence[entries.Entry]) -> list[dict[str, Any]]:
    timeline = Timeline(log)
    timeline.end()
    return [
        {"role": role, "title": redact(title), "text": redact(text), "depth": moment.depth}
        for moment in timeline.moments
        for role, title, text in _lines(moment)
    ]


def _lines(moment: Moment) -> Iterator[tuple[str, str, str]]:
    match what := moment.what:
        case entries.Configured(model, instructions):  # Also after a handoff, or a fall back.
            yield "system", model, instructions
        case Said():
            yield "note" if what.by == "treadle" else "user", "", what.text
        case Reply() if what.text.strip():
            yield "assistant", moment.model, what.text
        case CallRecord(call):
            yield "tool", show(call), "(no result)" if call.content is None else call.content
        case entries.Withheld(_, reason):
            yield "note", "", f"An answer was sent back: {reason}"
        case entries.Stopped(reason, text) if reason != "done":
            yield "note", "", f"Stopped ({reason}): {text}"

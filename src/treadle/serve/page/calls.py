"""A call as the page shows it, with its true state in words."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from treadle import Call, entries
from treadle.serve import files
from treadle.serve.ag_ui_messages import Json
from treadle.timeline import CallRecord

State = Literal["waiting", "approved", "queued", "running", "done", "failed", "denied", "unknown", "skipped"]

_EXCERPT = 4000
_FIRST_NESTED = 5
_MOST_NESTED = 50
_WORDS: dict[State, str] = {
    "waiting": "Waiting for approval",
    "approved": "Approved and queued",
    "queued": "Queued",
    "running": "Running",
    "done": "Done",
    "failed": "Failed",
    "denied": "Denied",
    "unknown": "Cut off, outcome unknown",
    "skipped": "Not run",
}
# What a terminal would act on: control sequences, titles and links, and other escapes.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)|[ -/]*[0-~])")


class Now(NamedTuple):
    """What is true of a chat's calls beyond its log."""

    waiting: Collection[str]  # ids
    held: Mapping[str, bool]  # by id, the decisions that wait for the run's next pause
    running: Collection[str] | None  # None if another process has the run, so that only the log can tell
    output: Mapping[str, str]  # by id, the end of what a running call has written


def state(record: CallRecord, now: Now) -> State:
    id, end = record.call.id, record.finished
    if now.held.get(id) is False or (record.decision and not record.decision.approved):
        return "denied"
    if end:
        return "done" if end.error is None else "failed"
    if record.position is not None or record.call.content is not None:  # The chat went on without it.
        if record.started:
            return "unknown"
        return "denied" if record.times_asked and not record.decision else "skipped"
    if id in now.waiting:
        return "approved" if id in now.held else "waiting"
    if record.started and not record.paused if now.running is None else id in now.running:
        return "running"
    if record.paused:
        return "waiting" if now.waiting else "queued"
    if record.started:
        return "unknown"
    return "approved" if record.decision else "queued"


def card(record: CallRecord, now: Now, *, all_nested: bool = False) -> Json:
    call, its_state, text = record.call, state(record, now), result(record)
    nested = [(inner, state(inner, now)) for inner in record.nested]
    if not all_nested:
        notable = [pair for pair in nested[_FIRST_NESTED:] if pair[1] != "done"]
        shown = (nested[:_FIRST_NESTED] + notable)[:_MOST_NESTED]
    else:
        shown = nested
    counts = Counter(_WORDS[each].lower() for _, each in nested)
    return {
        "key": f"call {call.id}",
        "kind": "call",
        "id": call.id,
        "name": call.name,
        "state": its_state,
        "words": _words(record, its_state),
        "arguments": _arguments(call),
        "seconds": call.seconds,
        "result": readable(text[:_EXCERPT]),
        "more": len(text) > _EXCERPT,
        "output": readable(now.output.get(call.id, "")) if its_state == "running" else "",
        "remarks": " ".join(record.remarks),
        "nested": [card(inner, now) for inner, _ in shown],
        "hidden": len(nested) - len(shown),
        "tally": ", ".join(f"{count:,} {words}" for words, count in counts.items()),
    }


def hosted_card(call: Call) -> Json:
    """Of a provider's own call, in a reply that is still coming."""
    end = None if call.content is None else entries.Finished(call.id, call.content, call.error)
    return card(CallRecord(call, None, finished=end), Now((), {}, (call.id,), {}))


def _words(record: CallRecord, its_state: State) -> str:
    end = record.finished
    if its_state == "waiting" and record.form:
        return "Waiting for your answer"
    if its_state == "failed" and end and end.has_result:  # Its error is a few words, such as an exit code.
        return f"Failed: {end.error}"
    if its_state == "failed" and end and end.unknown:
        return "Failed, outcome unknown"
    return _WORDS[its_state]


def result(record: CallRecord) -> str:
    """All of it, and without the notes that tell the model how to read on."""
    if record.decision and not record.decision.approved:
        return record.decision.reason
    end = record.finished
    return (end.whole or end.cause or end.content) if end else ""


def readable(text: str) -> str:
    """As a terminal would leave it, without colours. A progress bar keeps only its last state."""
    lines = _ESCAPES.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def made(record: CallRecord, *, with_attachments: bool) -> Iterator[Json]:
    """The files of a call and of those inside it."""
    for inner in record.nested:
        yield from made(inner, with_attachments=with_attachments)
    for index, file in enumerate(files.produced(record)):
        if with_attachments or isinstance(file, str):
            query = {"call": record.call.id, "index": index}
            yield files.describe(file) | {"query": query, "unsaved": not files.is_saved(file)}


def _arguments(call: Call) -> str:
    def spelled(value: object) -> str:
        if isinstance(value, str):
            return value.replace("\n", "\n    ")  # or a line could pass for another argument
        return json.dumps(value, ensure_ascii=False, default=str)

    return "\n".join(f"{name}: {spelled(value)}" for name, value in call.arguments.items())

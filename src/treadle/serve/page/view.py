"""A chat as the page shows it. It is made from the log, so every tab shows the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from treadle import Chat, Citation, Passage, Reply, Said
from treadle.serve import approvals, files
from treadle.serve.ag_ui_messages import Json
from treadle.serve.page import calls, endings
from treadle.serve.progress import Progress
from treadle.serve.runs import LiveRun
from treadle.serve.shown import Shown
from treadle.timeline import CallRecord, Standing, conversation

_TITLE_LENGTH = 80


class Beside(NamedTuple):
    """What the store has of a chat beside its log."""

    version: str  # changes with anything that is saved of the chat
    labels: Json
    inbox: Sequence[Said]


def now(chat: Chat[Any], run: LiveRun | None, *, elsewhere: bool = False) -> calls.Now:
    waiting, decisions = approvals.waiting(chat), run.decisions if run else {}
    held = {waiting[id].id: decision.approved for id, decision in decisions.items() if id in waiting}
    running = run.progress.running if run else None if elsewhere else ()
    return calls.Now(
        {call.id for call in waiting.values()}, held, running, run.progress.output if run else {}
    )


def view(
    chat: Chat[Any], beside: Beside, run: LiveRun | None, shown: Shown, *, elsewhere: bool = False
) -> Json:
    """`elsewhere` says that another process is running the chat."""
    standing, moment = list(conversation(chat)), now(chat, run, elsewhere=elsewhere)
    items = [item for each in standing for item in _items(each, moment, shown)]
    said = [item for item in items if item["kind"] == "user"]
    if run:
        _add_drafts(items, standing, len(chat.transcript), run.progress, shown)
    logged = {entry.id for entry in chat.log if isinstance(entry, Said)} if beside.inbox else set()
    mail = [message for message in beside.inbox if message.by != "treadle" and message.id not in logged]
    busy, notice = bool(run or elsewhere), None
    when = "at its next step" if busy else "when the chat goes on"
    items += [_message(message, None, f"Queued: the model gets this {when}.") for message in mail]
    if not busy:
        cut_off = any(_is_unknown(record, moment) for each in standing[-1:] for record in each.calls)
        notice = endings.notice(chat, beside.labels.get("ending"), has_mail=bool(mail), has_unknown=cut_off)
    return {
        "version": "" if busy else beside.version,
        "position": len(chat.log),
        "title": beside.labels.get("title") or (_title(said[0]) if said else ""),
        "running": busy,
        "status": (run and run.progress.note) or ("Working…" if busy else ""),
        "usage": _usage(chat) if shown.usage else None,
        "items": items,
        "last": said[-1]["key"] if said and not (busy or mail) else None,
        "notice": notice,
        "queued": approvals.any_approved(chat, run.decisions if run else {}),
    }


def _items(standing: Standing, moment: calls.Now, shown: Shown) -> Iterator[Json]:
    place, message = standing.place, standing.message
    if isinstance(message, Said):
        if message.by != "treadle":
            yield _message(message, place, "This message was rejected, and is left out." * standing.left_out)
        return
    if standing.void:
        return
    thought = "".join(part.text for part in message.parts if isinstance(part, Passage) and part.reasoning)
    if thought and shown.calls:
        yield {"key": f"thought {place}", "kind": "thought", "text": thought}
    yield from _calls([record for record in standing.calls if record.call.hosted], moment, shown)
    if message.text.strip():
        about = {
            "text": message.text,
            "partial": message.partial,
            "sources": list(map(_source, message.sources)),
        }
        yield {"key": f"answer {place}", "kind": "answer", **about}
    yield from _calls([record for record in standing.calls if not record.call.hosted], moment, shown)


def _calls(records: list[CallRecord], moment: calls.Now, shown: Shown) -> Iterator[Json]:
    for record in records:
        if shown.calls:
            yield calls.card(record, moment)
        if made := list(calls.made(record, with_attachments=shown.calls)):
            yield {"key": f"files {record.call.id}", "kind": "files", "files": made}


def _source(source: Citation) -> Json:
    url = source.url if source.url.lower().startswith(("http://", "https://")) else ""
    return {"url": url, "title": source.title or source.url or source.quote}


def _message(said: Said, place: int | None, remark: str) -> Json:
    attached = [
        files.describe(file) | {"query": None if place is None else {"message": place, "index": index}}
        for index, file in enumerate(said.attachments)
    ]
    key = f"user {said.id}" if place is None else f"user {place} {said.id}"
    return {"key": key, "kind": "user", "id": said.id, "text": said.text, "files": attached, "remark": remark}


def _add_drafts(
    items: list[Json], standing: list[Standing], place: int, progress: Progress, shown: Shown
) -> None:
    """A draft has the key that its reply will have, and the text that the pieces are added to."""
    if not (progress.text or progress.thought or progress.hosted):
        return
    last, start = standing[-1].message if standing and standing[-1].place == place - 1 else None, ""
    if isinstance(last, Reply) and (last.partial or last.finish == "paused"):  # This is the rest of it.
        place, start = place - 1, last.text
        items[:] = [item for item in items if item["key"] not in (f"thought {place}", f"answer {place}")]
    if shown.calls:
        if progress.thought:
            items.append({"key": f"thought {place}", "kind": "thought", "text": "", "draft": True})
        items += map(calls.hosted_card, progress.hosted.values())
    if progress.text or start:
        items.append({"key": f"answer {place}", "kind": "answer", "text": start, "draft": True})


def _is_unknown(record: CallRecord, moment: calls.Now) -> bool:
    return calls.state(record, moment) == "unknown"


def _title(message: Json) -> str:
    words = " ".join(message["text"][: 10 * _TITLE_LENGTH].split()) or "Untitled"
    return words if len(words) <= _TITLE_LENGTH else words[: _TITLE_LENGTH - 1] + "…"


def _usage(chat: Chat[Any]) -> Json:
    spent = chat.usage
    return {"tokens": spent.input_tokens + spent.output_tokens, "cost": spent.cost}

"""Takes secrets out of entries. Requests and stores are both made from the log."""

from __future__ import annotations

from dataclasses import astuple, replace
from typing import Any

from treadle.core.attachments import File
from treadle.core.entries import (
    Amended,
    Called,
    Decided,
    Entry,
    Finished,
    InstructionsImported,
    Nested,
    Summarised,
    Withheld,
)
from treadle.core.messages import Call, Citation, Passage, Reply, Said
from treadle.core.secrets import each_string, find, mask, mask_known, remember

_BYTE_ORDERS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


def masked(entry: Entry) -> Entry:
    """On its way into the log. A tool's result is masked sooner, before it is cut."""
    match entry:
        case Reply():
            return _reply(entry)
        case Called(calls):
            return Called(tuple(map(_part, calls)))
        case Said():
            parts = tuple(mask(part) if isinstance(part, str) else _file(part) for part in entry.parts)
            return entry if parts == entry.parts else replace(entry, parts=parts)
        case Finished() if entry.attachments:
            return replace(entry, attachments=tuple(map(_file, entry.attachments)))
        case Amended(call_id, arguments):
            shown = each_string(arguments, mask_known)
            return entry if shown == arguments else Amended(call_id, shown, masked=True, value=arguments)
        case InstructionsImported():
            return replace(entry, instructions=mask(entry.instructions))
        case Decided():
            return replace(entry, reason=mask(entry.reason), by=mask(entry.by))
        case Withheld():
            return replace(entry, reply=_reply(entry.reply))
        case Summarised():
            return replace(entry, summary=mask(entry.summary))
        case Nested():
            return _holding(entry, masked(entry.entry))
    return entry


def masked_again(entry: Entry) -> Entry:
    """On its way out of a store. Whoever saved it may not have known all that is known now."""
    if isinstance(entry, Nested):
        return _holding(entry, masked_again(entry.entry))
    if isinstance(entry, Said):
        _found_in(entry.text)
    if not isinstance(entry, Finished):
        return masked(entry)
    if not _found_in(entry.whole or entry.content):
        return entry
    return replace(entry, content=mask(entry.content), whole=entry.whole and mask(entry.whole))


def _file(file: File) -> File:
    """Only a text file can be searched. All its other bytes stay as they are, whatever its encoding."""
    wide = _BYTE_ORDERS.get(file.data[:2])
    if file.kind != "other" or (not wide and b"\0" in file.data[:8192]):
        return file
    codec = (wide, "surrogatepass") if wide and len(file.data) % 2 == 0 else ("utf-8", "surrogateescape")
    text = file.data.decode(*codec)
    shown = mask(text)
    return file if shown == text else File(shown.encode(*codec), file.media_type, name=file.name)


def _holding(entry: Nested, inner: Entry) -> Nested:
    return entry if inner is entry.entry else Nested(entry.call_id, entry.stage, inner)


def _found_in(shown: str) -> bool:
    """A model that was shown a secret may have repeated it, so from here on it counts as known."""
    spans = find(shown)
    for start, end in spans:
        remember(shown[start:end])
    return bool(spans)


def _reply(reply: Reply) -> Reply:
    parts = tuple(map(_part, reply.parts))
    return reply if parts == reply.parts else replace(reply, parts=parts, issuer="")


def _part(part: Passage | Call) -> Any:
    """A provider's own fields go with a secret, since they may repeat it."""
    if isinstance(part, Call):
        arguments = each_string(part.arguments, mask_known)
        return part if arguments == part.arguments else replace(part, arguments=arguments, native=None)
    text = mask_known(part.text)
    shown = part if text == part.text else replace(part, text=text)
    if call := part.hosted:
        content, error = (text and mask_known(text) for text in (call.content, call.error))
        shown = replace(shown, hosted=replace(_part(call), content=content, error=error))
    if part.citations:
        cited = (Citation(*map(mask_known, astuple(citation))) for citation in part.citations)
        shown = replace(shown, citations=tuple(cited))
    return part if shown is part or shown == part else replace(shown, native=None)

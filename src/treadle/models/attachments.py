"""Fits a conversation's files to one model: each goes as it is, or as its text, or not at all."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from treadle.core.attachments import File
from treadle.core.effects import Flow, Invoke
from treadle.core.errors import Failure, UsageError
from treadle.core.messages import Call, Message, Reply, Results, Said
from treadle.core.request import Request
from treadle.core.secrets import mask
from treadle.core.text import BYTES_PER_TOKEN, encodable, estimate_tokens, head
from treadle.documents import document_text, kind_of
from treadle.documents.charsets import decode_text
from treadle.models.refusals.causes import Refused
from treadle.tables import is_table, summary

MAX_INLINE_BYTES = 20 * 2**20  # In base64, more would pass the 32 MB that Anthropic allows a request.
_MOST_IN_A_RESULT = 12_000  # tokens, as for any other result
_LONGEST_TABLE = 50_000  # tokens
_SMALL_WORKBOOK = 200_000  # bytes
_ABOUT_CONTENT = (400, 404, 415, 422, 500)
_FILES = r"audio|video|pdf|\bfile"
_INSTEAD = {
    "audio": "send a transcript, or use a model that takes this kind of sound, such as Gemini",
    "video": "use a model that takes video, such as Gemini",
}


class _Fitted(NamedTuple):
    message: Message
    problem: str  # why one of its files is left out, if one is


class Fitter(NamedTuple):
    model: str
    issuer: str
    window: int | None
    takes: tuple[str, ...]  # the starts of the media types that go as they are

    def converse(self, request: Request, ask: Callable[[Request], Flow[Reply]]) -> Flow[Reply]:
        messages = yield Invoke(partial(self.fit, request.messages))  # A long PDF takes seconds to read.
        try:
            return (yield from ask(replace(request, messages=messages)))
        except Refused as caught:
            refusal = caught
        # Servers have many words for a file that they cannot read, and it would fail every later request.
        may_be = refusal.status in _ABOUT_CONTENT and refusal.cause in ("request", "address", "busy")
        named = refusal.status == 413 or (may_be and refusal.mentions(_FILES))
        sent = any(file.kind != "image" for message in messages for file in message.attachments)
        if refusal.mid_reply or not sent or not (named or refusal.cause == "request"):
            raise refusal
        try:
            messages = yield Invoke(partial(self.fit, request.messages, as_text=True))
        except Failure as no_text:
            no_text.message = f"{no_text.message.removesuffix('.')} ({refusal.words})."
            raise (no_text if named else refusal) from None
        reply = yield from ask(replace(request, messages=messages))
        self._keep_as_text(request.messages, refusal)
        return reply

    def fit(self, messages: Sequence[Message], *, as_text: bool = False) -> list[Message]:
        """A file that cannot go is refused if it is in the prompt to be answered, and else only named.

        So a change of model, or a tool's result, never blocks a chat.
        """
        prompt, fitted = _unanswered(messages), []
        for message in messages:
            if all(file.kind == "image" for file in message.attachments):
                fitted.append(message)
                continue
            key = (__name__, self.issuer, as_text)
            known: _Fitted | None = message.wire.get(key)
            found = known or (self._replace(takes=()) if as_text else self)._fit(message)
            if found.problem and message is prompt:
                refusal = Failure("rejected", found.problem)
                refusal.may_be_content = False  # The cause is known, so nothing else is to be tried without.
                raise refusal
            if found.problem and not known:
                warnings.warn(f"{found.problem} The model was told that it is left out.", stacklevel=1)
            message.wire[key] = found
            fitted.append(found.message)
        return fitted

    def check(self, file: File) -> None:
        problems: list[str] = []
        self._part(file, problems)
        if problems:
            raise UsageError(problems[0])

    def _keep_as_text(self, messages: Sequence[Message], refusal: Refused) -> None:
        """These messages got through only as text, so the next request is not to be refused first."""
        for message in messages:
            if found := message.wire.get((__name__, self.issuer, True)):
                message.wire[__name__, self.issuer, False] = found
        problem = f"{self.model} refused a file, so it was sent only its text, if any"
        warnings.warn(f"{problem}: {refusal.words}", stacklevel=1)

    def _fit(self, message: Message) -> _Fitted:
        problems: list[str] = []
        if isinstance(message, Results):
            fitted: Message = Results(tuple(self._call(call, problems) for call in message.calls))
        else:
            assert isinstance(message, Said)
            parts = [self._part(part, problems) if isinstance(part, File) else part for part in message.parts]
            # A file's text must not pass for what the user typed.
            typed_at = message.parts.index(message.typed) if message.typed else len(parts)
            fitted = replace(
                message, parts=tuple(parts if message.typed else [*parts, ""]), typed_at=typed_at
            )
        return _Fitted(fitted, problems[0] if problems else "")

    def _call(self, call: Call, problems: list[str]) -> Call:
        room = min(_MOST_IN_A_RESULT, self.window // 4) if self.window else _MOST_IN_A_RESULT
        parts = [self._part(file, problems, room) for file in call.attachments]
        content = "\n\n".join([call.content or "", *(part for part in parts if isinstance(part, str))])
        return replace(call, content=content, attachments=tuple(p for p in parts if isinstance(p, File)))

    def _part(self, file: File, problems: list[str], room: int | None = None) -> str | File:
        if file.kind == "image" or (self._takes(file) and len(file.data) <= MAX_INLINE_BYTES):
            return file
        try:
            text = mask(encodable(self._table(file, room) or self._text(file)))
            tokens = estimate_tokens(text)
            if room and tokens > room:
                start = head(text, room)
                return f"{start}\n[The other {len(text) - len(start):,} characters are left out.]"
            if self.window and tokens * 2 // 3 > self.window:  # The margin is for our estimate.
                raise UsageError(
                    f"{file.name} is about {tokens:,} tokens of text, and {self.model} takes "
                    f"{self.window:,}: send a part of it, or use a larger window."
                )
        except UsageError as error:
            problems.append(str(error))
            return f"[{file.name} is left out here: the model could not take it.]"
        return text

    def _takes(self, file: File) -> bool:
        return file.media_type.startswith(self.takes)

    def _table(self, file: File, room: int | None) -> str | None:
        """A long table as a summary, and a short workbook whole. None for what is read as any other file."""
        if file.kind != "other":
            return None
        kind = kind_of(io.BytesIO(file.data), file.name)
        if kind == "workbook" and not is_table(file.name):
            file = File(file.data, name=f"{file.name}.xlsx")
        if not is_table(file.name):
            return None
        is_text = kind is None
        room = room or min(_LONGEST_TABLE, (self.window or 2 * _LONGEST_TABLE) // 2)
        if is_text and (len(file.data) <= room * BYTES_PER_TOKEN or file.media_type == "application/json"):
            return None
        try:
            about = summary(file.data, file.name)
        except UsageError:
            if is_text:  # Its text may still fit.
                return None
            raise
        if kind == "workbook" and len(file.data) <= _SMALL_WORKBOOK:
            from treadle.tables.workbook import workbook_text

            if estimate_tokens(text := workbook_text(file.data, file.name)) <= min(room, _MOST_IN_A_RESULT):
                return f"Contents of {file.name}:\n{text}"
        return f"{file.name} is attached. This is only a summary, and not all of its rows:\n{about}"

    def _text(self, file: File) -> str:
        if file.media_type.startswith("image/") and file.media_type != "image/svg+xml":
            raise UsageError(
                f"{self.model} cannot take {file.name} ({file.media_type}): convert it to PNG or JPEG."
            )
        if file.kind in _INSTEAD:
            fix = f"send at most {MAX_INLINE_BYTES // 2**20} MB" if self._takes(file) else _INSTEAD[file.kind]
            raise UsageError(f"{self.model} cannot take {file.name} ({file.media_type}): {fix}.")
        text = document_text(file.data, file.name)
        if text is not None and file.kind == "pdf":
            from treadle.documents.pdf import has_text

            if not has_text(file.data):
                raise UsageError(f"{file.name} has no text for {self.model}: use a model that takes PDFs.")
        if text is None:
            try:
                text = decode_text(file.data, file.name)
            except UsageError as error:
                cause = str(error).removesuffix(".")
                raise UsageError(
                    f"{cause}, and {self.model} cannot take it: send it as text or PDF."
                ) from None
        return f"Contents of {file.name}:\n{text}"


def _unanswered(messages: Sequence[Message]) -> Said | None:
    for message in reversed(messages):
        if isinstance(message, Reply):
            break
        if isinstance(message, Said) and message.by != "treadle":
            return message
    return None

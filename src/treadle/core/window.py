"""The messages that the model is sent, and their size."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from treadle.core import notes
from treadle.core.attachments import File
from treadle.core.entries import Summarised
from treadle.core.messages import Call, Message, Reply, Results, Said
from treadle.core.text import BYTES_PER_TOKEN, estimate_tokens, head

_IMAGE_TOKENS = 1200
_PAGE_TOKENS = 800
_MOST_GUESSED = 12_000  # A large table is sent as a summary, and a packed file's size says little.
_BYTES_PER_TOKEN = {"pdf": 100, "audio": 500, "video": 2000, "other": BYTES_PER_TOKEN}
_FRAME_TOKENS = 6  # role marks and ids, for each message and each call


def size(message: Message) -> int:
    tokens = _FRAME_TOKENS
    if isinstance(message, Results):
        for call in message.calls:
            tokens += _FRAME_TOKENS + estimate_tokens(call.content or "")
        tokens += sum(map(_file_size, message.attachments))
    elif isinstance(message, Reply):
        for part in message.parts:
            tokens += estimate_tokens(
                f"{part.id} {part.name} {part.arguments}" if isinstance(part, Call) else part.text
            )
    else:
        tokens += sum(
            estimate_tokens(part) if isinstance(part, str) else _file_size(part) for part in message.parts
        )
    return tokens


def _file_size(file: File) -> int:
    """A guess, since it depends on the form that the model takes. The server's count soon corrects it."""
    if file.kind == "image":
        return _IMAGE_TOKENS
    if file.kind == "pdf" and (pages := len(re.findall(rb"/Type\s*/Page\b", file.data))):
        return pages * _PAGE_TOKENS
    return min(int(len(file.data) / _BYTES_PER_TOKEN[file.kind]), _MOST_GUESSED)


def paused_reply(messages: Sequence[Message]) -> Reply | None:
    """The reply that its provider paused, if these messages end by asking for the rest of one."""
    if len(messages) < 2 or not isinstance(reply := messages[-2], Reply) or reply.finish != "paused":
        return None
    last = messages[-1]
    return reply if isinstance(last, Said) and last.by == "treadle" and last.text == notes.CONTINUE else None


class Window:
    """Only ever appended to, except by an explicit entry, so that each request starts like the last."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.tokens = 0  # our estimate
        self.wholes: dict[str, str] = {}  # by call id, the full text of results that were cut
        self._reported = 0  # the server's count of the last prompt, and our estimate of what came after

    def rebuilt(self, transcript: Iterable[Message], left_out: Container[int]) -> Window:
        """A window with no summary, since that may tell of what has been set aside."""
        window = Window()
        window.wholes = self.wholes
        for place, message in enumerate(transcript):
            if place not in left_out:
                window.append(message)
            elif (
                isinstance(message, Results) and place - 1 not in left_out
            ):  # Every call must still have a result.
                calls = (replace(call, content=notes.WITHHELD, attachments=()) for call in message.calls)
                window.append(Results(tuple(calls)))
        window.retire_reasoning()
        return window

    def append(self, message: Message, prompt_tokens: int = 0) -> None:
        if (
            isinstance(message, Reply)
            and (start := paused_reply(self.messages))
            and start.issuer == message.issuer
        ):
            # To its provider it is one turn, and the note that asked for the rest was never sent.
            self.tokens -= sum(map(size, self.messages[-2:]))
            del self.messages[-2:]
            message = start.followed_by(message)
        tokens = size(message)
        self.messages.append(message)
        self.tokens += tokens
        self._reported = (prompt_tokens or self._reported) + tokens

    def prompt_tokens(self, preamble: int) -> int:
        """The next prompt's size, given that of the instructions and tools."""
        return max(preamble + self.tokens, self._reported)

    def retire_reasoning(self) -> None:
        """Signed reasoning is bound to all that came before it, and is rejected once that changes."""
        self.messages = [
            replace(message, issuer="") if isinstance(message, Reply) and message.issuer else message
            for message in self.messages
        ]

    def summarise(self, entry: Summarised, request: Said | None) -> None:
        dropped, kept = self.messages[: entry.dropped], self.messages[entry.dropped :]
        self.messages, self.tokens, self._reported = [], 0, 0
        if request is not None and any(message is request for message in dropped):
            self.append(request)
        if entry.summary:
            self.append(Said((notes.summary(entry.summary),), by="treadle"))
        for message in kept:
            if entry.clip is not None and isinstance(message, Results):
                message = Results(tuple(self._clipped(call, entry.clip) for call in message.calls))
            self.append(message)
        self.retire_reasoning()

    def _clipped(self, call: Call, tokens: int) -> Call:
        content = call.content or ""
        if estimate_tokens(content) <= tokens:
            return call
        whole = self.wholes.setdefault(call.id, content)
        start = head(whole, tokens)
        return replace(call, content=start + notes.cut(call.id, len(start), len(whole)))

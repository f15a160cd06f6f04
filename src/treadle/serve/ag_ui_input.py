"""The parts of AG-UI's RunAgentInput that a run needs."""

from __future__ import annotations

import base64
from collections.abc import Collection
from itertools import dropwhile, takewhile
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, TypeAdapter, model_validator
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException

from treadle import Image, Said, UsageError

Id = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Source(_Camel):
    type: str
    value: str


class _Part(_Camel):
    type: str
    text: str = ""
    source: _Source | None = None

    def read(self) -> str | Image:
        if self.type == "text":
            return self.text
        if self.type != "image" or self.source is None or self.source.type != "data":
            raise HTTPException(422, "A message can hold text, and images whose source has the type 'data'.")
        try:
            return Image(base64.b64decode(self.source.value))
        except (ValueError, UsageError):
            raise HTTPException(422, "An image must be a PNG, JPEG, GIF or WebP, in base64.") from None


_CONTENT: TypeAdapter[str | list[_Part]] = TypeAdapter(str | list[_Part])


class _Message(_Camel):
    model_config = ConfigDict(extra="allow")  # A snapshot gives the client its messages back whole.

    id: Id
    role: str
    content: Any = None

    def parts(self) -> tuple[str | Image, ...]:
        content = _CONTENT.validate_python(self.content or "")
        parts = [content] if isinstance(content, str) else [part.read() for part in content]
        return tuple(part for part in parts if isinstance(part, Image) or part.strip())


class Decision(BaseModel):
    """Whether the tool may run."""

    # A client that sends changed arguments must not have the original ones run.
    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    reason: str = ""
    rest: StrictBool = False  # and the script's other calls to the same tool
    answer: dict[str, Any] | None = None  # to the interrupt's form


class _Answer(_Camel):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Decision | StrictBool | None = None

    @model_validator(mode="after")
    def _has_payload(self) -> Self:
        if self.status == "resolved" and self.payload is None:
            raise ValueError('give the payload {"approved": true} or {"approved": false}')
        return self

    @property
    def decision(self) -> Decision:
        if self.status == "cancelled":
            return Decision(approved=False)
        return self.payload if isinstance(self.payload, Decision) else Decision(approved=bool(self.payload))


class RunInput(_Camel):
    thread_id: Id
    run_id: Id
    messages: list[_Message]
    resume: list[_Answer] | None = None
    forwarded_props: Any = None

    def prompt(self, heard: list[Said], *, by_id: bool) -> Said | None:
        """The user's messages since the last that the chat has, as one. None if this is a repeat.

        `by_id` is for a chat in which a hook may have rewritten them, so that the words cannot be compared.
        """
        last_parts = {said.id: said.parts for said in heard}

        def is_new(message: _Message) -> bool:
            if by_id and message.id in last_parts:
                return False
            # A message that was sent together with others is the end of what was heard.
            parts = message.parts() if message.role == "user" else None
            return parts is not None and not (
                parts and last_parts.get(message.id, ())[-len(parts) :] == parts
            )

        new = list(takewhile(is_new, reversed(self._through_last_prompt())))
        if not new:
            return None
        if not new[0].parts():
            raise HTTPException(422, "The message is empty.")
        return Said(tuple(part for message in reversed(new) for part in message.parts()), id=new[0].id)

    def history(self) -> list[dict[str, str]]:
        """What was said before the prompt. Instructions and tool results are not the client's to give."""
        earlier = list(dropwhile(lambda message: message.role == "user", self._through_last_prompt()[::-1]))
        return [
            {"role": message.role, "content": text}
            for message in dropwhile(lambda message: message.role != "user", reversed(earlier))
            if message.role in ("user", "assistant") and (text := Said(message.parts()).text)
        ]

    def echo(self) -> list[dict[str, Any]]:
        """The client's messages as it sent them, up to the user's last."""
        return [message.model_dump(exclude_unset=True) for message in self._through_last_prompt()]

    def decisions(self, waiting: Collection[str]) -> dict[str, Decision]:
        """By interrupt id. An answer to one that no longer waits is a repeat, and is left out."""
        return {
            each.interrupt_id: each.decision for each in self.resume or () if each.interrupt_id in waiting
        }

    def continues_from(self, position: int) -> bool:
        """Naming the place in the log makes a second copy of a request to continue harmless."""
        return isinstance(self.forwarded_props, dict) and self.forwarded_props.get("continueFrom") == position

    def _through_last_prompt(self) -> list[_Message]:
        return list(dropwhile(lambda message: message.role != "user", reversed(self.messages)))[::-1]

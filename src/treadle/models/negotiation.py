"""One request's way to a form that the server takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.core.messages import Message
from treadle.core.request import Request
from treadle.models import aliases
from treadle.models.dialect import Dialect
from treadle.models.protocols.encoding import BaseEncoder
from treadle.models.refusals import fitting, images
from treadle.models.refusals.adaptations import Change, adaptations
from treadle.models.refusals.causes import Refused


class Attempt(NamedTuple):
    request: Request  # as it is sent
    encoder: BaseEncoder
    body: bytes
    aliases: dict[str, aliases.Aliases]


class Negotiation:
    def __init__(
        self,
        request: Request,
        settings: Sequence[fitting.Settings],
        dialect: Dialect,
        encoder_for: Callable[[Dialect], BaseEncoder],
    ) -> None:
        self._request, self._settings, self._encoder_for = request, settings, encoder_for
        self.dialect, self.messages = dialect, request.messages
        self.changes: Change = {}
        self._image_choices: Iterator[list[Message]] = iter(())
        self._image_refusal = ""
        self.attempt = self._encode()

    def concede(self, refusal: Refused) -> bool:
        """Make the next attempt, unless no change that the refusal calls for would alter what is sent."""
        last = self.attempt
        for _ in self._offers(refusal, last.body):
            self.attempt = self._encode()
            if (self.attempt.body, self.attempt.encoder.path()) != (last.body, last.encoder.path()):
                return True
        return False

    def _encode(self) -> Attempt:
        request, dialect, encoder = self._request, self.dialect, self._encoder_for(self.dialect)
        if self.messages is not request.messages:
            request = replace(request, messages=self.messages)
        if not dialect.system:
            request = fitting.with_instructions_as_message(request)
        by_tool = aliases.needed_by(request.tools) if dialect.plain_keys else {}
        if by_tool:
            request = aliases.sent(request, by_tool)
        body = encoder.body(request, *fitting.fitted_settings(self._settings, request, dialect))
        return Attempt(request, encoder, body, by_tool)

    def _offers(self, refusal: Refused, body: bytes) -> Iterator[None]:
        """Tries another change each time that it is resumed."""
        if images.names_images(refusal):
            yield from self._leave_out_images(refusal, body)
        before = self.dialect, self.changes
        for change in adaptations(refusal, body, self.dialect):
            self.dialect, self.changes = self.dialect._replace(**change), self.changes | change
            yield
            self.dialect, self.changes = before  # It made no difference, so it is not to be remembered.
        yield from self._leave_out_images(refusal, body)

    def _leave_out_images(self, refusal: Refused, body: bytes) -> Iterator[None]:
        if refusal.words != self._image_refusal:  # Another complaint: what is already left out stays out.
            self._image_choices = images.choices(refusal, body, self.messages)
            self._image_refusal = refusal.words
        for messages in self._image_choices:
            self.messages = messages
            yield

"""One model at one address: the requests that we make of it, and what we have learnt about it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

from treadle.core.effects import READ, Flow, Head, TransportError
from treadle.core.errors import Failure
from treadle.core.messages import Message, Reply
from treadle.core.request import Request
from treadle.core.text import encodable
from treadle.core.usage import Usage
from treadle.models import aliases
from treadle.models.cache_warming import CacheWarming
from treadle.models.dialect import Dialect
from treadle.models.endpoint import Endpoint
from treadle.models.exchange import read_body, read_reply
from treadle.models.framing import MAX_DOCUMENT, Framing
from treadle.models.jsontext import dump
from treadle.models.metering import Meter, Price
from treadle.models.negotiation import Attempt, Negotiation
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import BaseEncoder
from treadle.models.refusals import fitting, wording
from treadle.models.refusals.adaptations import PER_CONVERSATION
from treadle.models.refusals.causes import Refused
from treadle.models.token_count import fewest_tokens
from treadle.models.vendors import Vendor

_LARGEST_WINDOW = 1_000_000
_PRICE_LISTS = {"xai": "x-ai"}  # genai-prices' names, where they are not ours


class Recognised(Exception):
    """A server that was named only as compatible turns out to be one that can be asked more."""


class Server:
    """A vendor's. Those of your own are its subclasses in `selfhosted/`."""

    # The prompt size from which a probe is worth its time. With None, it is made before any request.
    probe_above: int | None = 6000
    is_free = False

    def __init__(
        self, prefix: str, vendor: Vendor, model: str, endpoint: Endpoint, settings: dict[str, Any]
    ) -> None:
        self.prefix, self.vendor, self.model, self.endpoint = prefix, vendor, model, endpoint
        self.issuer = f"{vendor.protocol} {'local' if prefix == 'local' else endpoint.place} {model}"
        self.priced_as = None if vendor.self_hosted else f"{_PRICE_LISTS.get(prefix, prefix)}:{model}"
        self.price: Price | None = None
        self.settings = settings  # the user's

        # What follows is a first guess, which probes and refusals correct.
        self.probed = False
        self.defaults = settings  # those that are sent, unless a request's own override them
        self.dialect = vendor.dialect
        self.facts: dict[str, Any] = {}  # what it said of the model
        self.window: int | None = None
        self.window_is_listed = False  # it is from a price list, and not from the server
        self.window_is_chosen = False  # the user has vouched for it
        self.takes_tools = True

        self._root = endpoint.place.removesuffix("/v1")
        self._protocol = import_module(f"treadle.models.protocols.{vendor.protocol}")
        self._encoders: dict[Dialect, BaseEncoder] = {}
        self._warming = CacheWarming()
        self._warnings: set[str] = set()
        self._has_stand_ins = False  # for messages with an image that was refused
        self._stalled: WeakValueDictionary[int, Message] = WeakValueDictionary()  # by their last message

    @staticmethod
    def window_in(settings: Mapping[str, Any]) -> int | None:
        """The window that these settings ask for, on a server that takes one."""
        return None

    def probe(self, chosen_window: int | None) -> Flow[None]:
        """Learn the real window, and whether tools are taken. Raises `Failure` if it is to be tried again."""
        yield from ()
        listed = None if chosen_window else _listed_window(self.priced_as or "")
        self.window, self.window_is_listed = listed or self.window, listed is not None

    def warn_of_losses(self, request: Request) -> None:
        """Of what the probe has shown that this model cannot be sent."""

    def chat(
        self,
        request: Request,
        extra: Mapping[str, Any] | None = None,
        *,
        quiet: bool = False,
        verbatim: bool = False,
    ) -> Flow[Reply]:
        """One streamed reply. `extra` are body fields; `verbatim` leaves control tokens in the text."""
        given = request.messages
        layers = [layer for layer in (self.defaults, request.settings, extra) if layer]
        usual = self.dialect._replace(defuse=False) if verbatim else self.dialect
        if self._has_stand_ins:
            request = replace(request, messages=[one.wire.get(self.issuer, one) for one in given])
        terms = Negotiation(request, layers, usual, self._encoder)
        while True:
            attempt = terms.attempt
            try:
                reply = yield from self._exchange(attempt.encoder, attempt.body, attempt.request, quiet)
                break
            except Refused as refusal:
                self._adapt(terms, refusal, request)
        if terms.changes:
            self._learn(terms.changes, usual, attempt)
        if terms.messages is not request.messages:
            self._keep_stand_ins(given, terms.messages)
        for loss in fitting.losses(layers, terms.dialect) if layers else ():
            self.warn_once(loss, f"{self.model} {loss}.")
        self._check_all_was_read(request, len(attempt.body), reply.usage)
        return aliases.received(reply, attempt.aliases) if attempt.aliases else reply

    def fetch(self, path: str, body: Any = None, *, stall: float | None = None) -> Flow[Any]:
        """Ask for plain JSON at a path from the server's root: a POST, or a GET if there is no body."""
        with self._worded():
            yield from self.endpoint.send(self._root + path, None if body is None else dump(body), stall)
        value = yield from read_body(MAX_DOCUMENT)
        if not isinstance(value, dict | list):
            raise Failure("transient", f"{self._root} did not answer {path} with JSON.")
        return value

    def stream(self, path: str, body: Any, take: Callable[[dict[str, Any]], Flow[None]]) -> Flow[None]:
        """Post to a path from the server's root, and run `take` on each JSON document as it comes."""
        with self._worded():
            yield from self.endpoint.send(self._root + path, dump(body))
            framing, data = Framing(), b"start"
            while data:
                data = yield READ
                for document in framing.feed(data):
                    if "error" in document:
                        raise Refused(500, {}, document)
                    yield from take(document)

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warnings:
            self._warnings.add(topic)
            warnings.warn(message, stacklevel=2)

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except TransportError as error:
            raise self._lost(error) from None
        except Refused as refusal:
            raise self._reworded(refusal) from None

    def _lost(self, error: TransportError) -> Failure:
        return wording.on_disconnection(error, self.vendor, self.endpoint.place, self.endpoint.has_answered)

    def _reworded(self, refusal: Refused, settings: Sequence[str] = ()) -> Failure:
        place, has_token = self.endpoint.place, self.endpoint.has_token
        return wording.on_refusal(refusal, self.vendor, place, self.model, settings, has_token)

    def _overflow(self, refusal: Refused, request: Request) -> Failure | None:
        """No wait helps a prompt that is larger than the whole allowance for a minute."""
        limit = refusal.token_allowance or self.window
        throttled = refusal.status == 429 and refusal.kind == "transient"
        if throttled and fewest_tokens(request) > (limit or _LARGEST_WINDOW):
            return Failure("overflow", wording.quoted(refusal, self.endpoint.place), window=limit)
        return None

    def _encoder(self, dialect: Dialect) -> BaseEncoder:
        if dialect not in self._encoders:
            self._encoders[dialect] = self._protocol.Encoder(self.model, self.issuer, dialect)
        return self._encoders[dialect]

    def _exchange(self, encoder: BaseEncoder, body: bytes, request: Request, quiet: bool) -> Flow[Reply]:
        decoder: BaseDecoder = self._protocol.Decoder(request)
        decoder.defused = encoder.dialect.defuse
        meter = Meter(self.vendor.protocol)
        parts_so_far, usages = decoder.parts, list[Usage]()
        try:
            if not self.vendor.self_hosted:
                yield from self._warming.take_turn(request, lambda: bool(parts_so_far or usages))
            head = yield from self.endpoint.send(self.endpoint.place + encoder.path(), body)
            self._check_head(head, request)
            parts = yield from read_reply(
                decoder, meter, request, self.endpoint.stall, self._pause(request), quiet
            )
        except TransportError as error:
            if error.how == "stalled":
                self._stalled[id(request.messages[-1])] = request.messages[-1]
            raise self._lost(error) from None
        finally:
            price = self.price or ((0, 0) if self.is_free else None)
            usages = meter.usages(self.priced_as, price, self.vendor.reports_cost)
            request.spent += usages
        return Reply(parts, usages[0], decoder.finish, self.issuer, encodable(decoder.refusal))

    def _pause(self, request: Request) -> float | None:
        """Silence may be a long call that is sent only when it is whole, so a retry has no such limit."""
        silent = (self.dialect.whole_calls and request.tools) or id(request.messages[-1]) in self._stalled
        return None if silent else self.vendor.pause

    def _check_head(self, head: Head, request: Request) -> None:
        """May raise `Recognised`."""

    def _adapt(self, terms: Negotiation, refusal: Refused, request: Request) -> None:
        """Raises `Failure` if there is no other form to try, or if a part of a reply has been shown."""
        if (refusal.mid_reply and refusal.cause != "slip") or not terms.concede(refusal):
            settings = [*self.settings, *request.settings]
            raise self._overflow(refusal, request) or self._reworded(refusal, settings)
        if refusal.mid_reply:  # Only the loop can take back what was shown.
            self._learn(terms.changes, self.dialect, terms.attempt)
            raise Failure("transient", wording.quoted(refusal, self.endpoint.place))
        if refusal.cause == "quota":
            self.warn_once("credit", f"The account is short of credit, so {self.model} may be cut short.")

    def _learn(self, changes: dict[str, Any], usual: Dialect, used: Attempt) -> None:
        """Keep what got a refused request through, so that the next is not refused first."""
        lasting = {name: value for name, value in changes.items() if name not in PER_CONVERSATION}
        self.dialect = self.dialect._replace(**lasting)
        self._encoder(usual._replace(**lasting)).adopt(used.encoder, used.request.messages)

    def _keep_stand_ins(self, messages: Sequence[Message], sent: Sequence[Message]) -> None:
        self._has_stand_ins = True
        for message, stand_in in zip(messages, sent, strict=True):
            if stand_in is not message:
                message.wire[self.issuer] = stand_in
        self.warn_once("images", f"{self.model} could not take an image, so it was told of it instead.")

    def _check_all_was_read(self, request: Request, body_size: int, usage: Usage) -> None:
        """A vendor refuses a prompt that is too long."""


def _listed_window(priced_as: str) -> int | None:
    import genai_prices

    provider, _, model = priced_as.partition(":")
    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider).model.context_window
    except LookupError:
        return None

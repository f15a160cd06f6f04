"""One model at one address: the requests that we make of it, and what we have learnt about it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Literal

from treadle.core.effects import READ, Disconnected, Flow, Head
from treadle.core.errors import Failure
from treadle.core.messages import Reply
from treadle.core.request import Request
from treadle.core.text import encodable
from treadle.core.usage import Usage
from treadle.models.endpoint import Endpoint
from treadle.models.exchange import read_body, read_reply
from treadle.models.framing import MAX_DOCUMENT, Framing
from treadle.models.jsontext import dump
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import BaseEncoder
from treadle.models.refusals import wording
from treadle.models.refusals.causes import Refused
from treadle.models.refusals.workarounds import PER_CONVERSATION, concede
from treadle.models.selfhosted import truncation
from treadle.models.vendors import Dialect, Vendor

Price = tuple[float, float] | tuple[float, float, float]
"""Dollars for a million tokens of input, of output and, if they cost less, of cached input."""

Kind = Literal["llamacpp", "ollama", "other"]
_KINDS: dict[str, Kind] = {"local": "llamacpp", "llamacpp": "llamacpp", "ollama": "ollama"}
_PRICE_LISTS = {"xai": "x-ai"}  # genai-prices' names, where they are not ours


class Recognised(Exception):
    """A server that was named only as compatible turns out to be llama.cpp, which can be asked more."""


class Server:
    def __init__(self, prefix: str, vendor: Vendor, model: str, endpoint: Endpoint) -> None:
        self.prefix, self.vendor, self.model, self.endpoint = prefix, vendor, model, endpoint
        self.issuer = f"{vendor.protocol} {'local' if prefix == 'local' else endpoint.place} {model}"
        self.priced_as = None if vendor.self_hosted else f"{_PRICE_LISTS.get(prefix, prefix)}:{model}"
        self.price: Price | None = None
        self.defaults: dict[str, Any] = {}  # settings, which a request's own override

        # What follows is a first guess, which probes and refusals correct.
        self.probed = False
        self.kind = _KINDS.get(prefix, "other")
        self.dialect = vendor.dialect
        self.facts: dict[str, Any] = {}  # what /props or /api/show said
        self.window: int | None = None
        self.window_is_listed = False  # it is from a price list, and not from the server
        self.takes_tools = True
        self.is_free = self.kind != "other" and not model.endswith("cloud") and endpoint.host != "ollama.com"

        self._root = endpoint.place.removesuffix("/v1")
        self._protocol = import_module(f"treadle.models.protocols.{vendor.protocol}")
        self._encoders: dict[Dialect, BaseEncoder] = {}
        self._warnings: set[str] = set()

    def chat(
        self,
        request: Request,
        extra: Mapping[str, Any] | None = None,
        *,
        quiet: bool = False,
        verbatim: bool = False,
    ) -> Flow[Reply]:
        """One streamed reply. `extra` are body fields; `verbatim` leaves control tokens in the text."""
        usual = dialect = self.dialect._replace(defuse=False) if verbatim else self.dialect
        conceded: dict[str, Any] = {}
        refusal, refused_body = None, None
        while True:
            encoder = self._encoder(dialect)
            body = encoder.body(request, self.defaults, request.settings, extra or {})
            if refusal is None or body != refused_body:  # A concession may turn out to change nothing.
                try:
                    reply = yield from self._exchange(encoder, body, request, quiet)
                    break
                except Refused as caught:
                    refusal, refused_body = caught, body
            if not (change := concede(refusal, request, body, dialect)):
                raise wording.on_refusal(self, refusal, request)
            conceded |= change
            dialect = dialect._replace(**change)
        if conceded:
            self._learn(conceded, usual, encoder, request)
        if self.vendor.self_hosted:
            self._check_all_was_read(request, len(body), reply.usage)
        return reply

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
        except Disconnected as error:
            raise wording.on_disconnection(self, error) from None
        except Refused as refusal:
            raise wording.on_refusal(self, refusal) from None

    def _encoder(self, dialect: Dialect) -> BaseEncoder:
        if dialect not in self._encoders:
            self._encoders[dialect] = self._protocol.Encoder(self.model, self.issuer, dialect)
        return self._encoders[dialect]

    def _exchange(self, encoder: BaseEncoder, body: bytes, request: Request, quiet: bool) -> Flow[Reply]:
        decoder: BaseDecoder = self._protocol.Decoder(request)
        decoder.defused = encoder.dialect.defuse
        try:
            head = yield from self.endpoint.send(self.endpoint.place + encoder.path(), body)
            if request.tools and self._is_unannounced_llamacpp(head):
                raise Recognised
            parts = yield from read_reply(decoder, request, self.endpoint.stall, self._pause(request), quiet)
        except Disconnected as error:
            if error.how == "stalled":
                request.messages[-1].wire["stalled", self.issuer] = True
            raise wording.on_disconnection(self, error) from None
        return Reply(parts, self._usage(decoder), decoder.finish, self.issuer, encodable(decoder.refusal))

    def _pause(self, request: Request) -> float | None:
        """No limit of its own where silence may be a long call that is sent only when it is whole."""
        if self.kind == "ollama" and request.tools:
            return None
        # Some other servers do that too, so a request that stalled once gets all the time that it needs.
        return None if ("stalled", self.issuer) in request.messages[-1].wire else self.vendor.pause

    def _is_unannounced_llamacpp(self, head: Head) -> bool:
        if self.probed or self.kind != "other" or not self.vendor.self_hosted:
            return False
        return (head.headers.get("server") or head.headers.get("Server")) == "llama.cpp"

    def _usage(self, decoder: BaseDecoder) -> Usage:
        read, written, cached = decoder.input_tokens, decoder.output_tokens, decoder.cached_tokens
        counted = read or written  # With no counts, the cost is unknown even at a known price.
        billed = 0.0 if self.is_free else decoder.billed if self.prefix == "openrouter" else None
        if price := self.price:
            cached_rate = price[2] if len(price) > 2 else price[0]
            dollars = (max(read - cached, 0) * price[0] + written * price[1] + cached * cached_rate) / 1e6
            billed = dollars if counted or not any(price) else None
        priced_as = self.priced_as if counted else None
        return Usage(read, written, cached, decoder.cache_write_tokens, priced_as, billed)

    def _learn(self, conceded: dict[str, Any], usual: Dialect, used: BaseEncoder, request: Request) -> None:
        """Keep what got a refused request through, so that the next is not refused first."""
        lasting = {name: value for name, value in conceded.items() if name not in PER_CONVERSATION}
        self.dialect = self.dialect._replace(**lasting)
        self._encoder(usual._replace(**lasting)).adopt(used, request.messages)
        if "images" in conceded:
            self.warn_once("images", f"{self.model} could not take an image, so it was told of it instead.")

    def _check_all_was_read(self, request: Request, body_size: int, usage: Usage) -> None:
        cut, window = truncation.cut_to(request, body_size, usage)
        if not cut:
            return
        read = f"{self.endpoint.place} read only {usage.input_tokens:,} tokens of a much longer prompt."
        if window:
            raise Failure("overflow", read, window=window)
        self.warn_once("truncation", f"{read} If it drops the rest, raise its limit or set Model(window=).")

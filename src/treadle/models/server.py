"""One model at one address: the requests that we make of it, and what we have learnt about it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from treadle.core.effects import Disconnected, Flow, Head, Send
from treadle.core.errors import Failure
from treadle.core.messages import Reply
from treadle.core.request import Request
from treadle.core.secrets import redact
from treadle.core.text import encodable
from treadle.core.usage import Usage
from treadle.models import truncation
from treadle.models.exchange import read_body, read_reply
from treadle.models.failures import Refused
from treadle.models.framing import MAX_DOCUMENT
from treadle.models.jsontext import dump
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import BaseEncoder
from treadle.models.vendors import Dialect, Vendor

if TYPE_CHECKING:
    import httpx2

Price = tuple[float, float] | tuple[float, float, float]
"""Dollars for a million tokens of input, of output and, if they cost less, of cached input."""

_MAX_ERROR_BYTES = 2**18
_PRICE_LISTS = {"xai": "x-ai"}  # genai-prices' names, where they are not ours


class Recognised(Exception):
    """A server that was named only as compatible turns out to be llama.cpp, which can be asked more."""


class Server:
    def __init__(
        self,
        prefix: str,
        vendor: Vendor,
        model: str,
        address: str,
        *,
        key: str | None,
        headers: Mapping[str, str],
        stall: float,
        socket: str | None = None,
        client: httpx2.Client | httpx2.AsyncClient | None = None,
    ) -> None:
        self.prefix, self.vendor, self.model = prefix, vendor, model
        self.kind: Literal["llamacpp", "ollama", "other"] = "other"
        if prefix in ("local", "llamacpp", "ollama"):
            self.kind = "ollama" if prefix == "ollama" else "llamacpp"
        self.dialect = vendor.dialect
        self.facts: dict[str, Any] = {}  # what /props or /api/show said
        self.window: int | None = None
        self.window_is_listed = False  # it is from a price list, and not from the server
        self.takes_tools = True
        self.probed = False
        self.answered = False
        self.price: Price | None = None
        self.defaults: dict[str, Any] = {}  # settings, which a request's own override

        self._url = url = urlsplit(address)
        self._base = url._replace(query="").geturl()
        self.place = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"  # safe to show and to save
        self.issuer = f"{vendor.protocol} {'local' if prefix == 'local' else self.place} {model}"
        self.is_free = self.kind != "other" and not model.endswith("cloud") and url.hostname != "ollama.com"
        self._headers = {"content-type": "application/json", "user-agent": "treadle"}
        if vendor.protocol == "anthropic":
            self._headers["anthropic-version"] = "2023-06-01"
        if key:
            self._headers[vendor.key_header] = (
                f"Bearer {key}" if vendor.key_header == "authorization" else key
            )
        self._headers |= {name.lower(): value for name, value in headers.items()}
        self._stall, self._socket, self._client = stall, socket, client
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
        refused: dict[bytes, Refused] = {}
        while True:
            encoder = self._encoder(dialect)
            body = encoder.body(request, self.defaults, request.settings, extra or {})
            try:
                if refused and body in refused:  # The concession changed nothing.
                    raise refused[body]
                reply = yield from self._exchange(encoder.path(), body, request, quiet)
                break
            except Refused as refusal:
                from treadle.models.concessions import concede

                change = {} if refusal.mid_reply else concede(refusal, request, body, dialect)
                if not change:
                    raise self._explained(refusal, request) from None
                refused[body] = refusal
                conceded |= change
                dialect = dialect._replace(**change)
        if conceded:
            self._learn(conceded, usual, encoder, request)
        if self.vendor.self_hosted:
            self._check_all_was_read(request, len(body), reply.usage)
        return reply

    def fetch(self, path: str, body: Any = None, *, stall: float | None = None) -> Flow[Any]:
        """Ask for plain JSON at a path from the server's root: a POST, or a GET if there is no body."""
        url = self._base.removesuffix("/v1") + path
        try:
            yield from self._send(url, None if body is None else dump(body), stall or self._stall)
        except Disconnected as error:
            raise self._lost(error) from None
        except Refused as refusal:
            raise self._explained(refusal, None) from None
        value = yield from read_body(MAX_DOCUMENT)
        if not isinstance(value, dict | list):
            raise Failure("transient", f"{self.place} did not answer {path} with JSON.")
        return value

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warnings:
            self._warnings.add(topic)
            warnings.warn(message, stacklevel=2)

    def _encoder(self, dialect: Dialect) -> BaseEncoder:
        if dialect not in self._encoders:
            self._encoders[dialect] = self._protocol.Encoder(self.model, self.issuer, dialect)
        return self._encoders[dialect]

    def _send(self, url: str, body: bytes | None, stall: float) -> Flow[Head]:
        if self._url.query:
            url += ("&" if "?" in url else "?") + self._url.query
        head: Head = yield Send(url, self._headers, body, stall, self._socket, self._client)
        self.answered = True
        if not 200 <= head.status < 300:
            raise Refused(head.status, head.headers, (yield from read_body(_MAX_ERROR_BYTES)))
        return head

    def _exchange(self, path: str, body: bytes, request: Request, quiet: bool) -> Flow[Reply]:
        decoder: BaseDecoder = self._protocol.Decoder(request)
        try:
            head = yield from self._send(self._base + path, body, self._stall)
            unknown = self.kind == "other" and self.vendor.self_hosted and not self.probed
            if (
                unknown
                and request.tools
                and "llama.cpp" in (head.headers.get("server"), head.headers.get("Server"))
            ):
                raise Recognised
            parts = yield from read_reply(decoder, request, self._stall, quiet)
        except Disconnected as error:
            raise self._lost(error) from None
        except Refused as refusal:
            refusal.mid_reply = bool(decoder.parts)
            raise
        return Reply(parts, self._usage(decoder), decoder.finish, self.issuer, encodable(decoder.refusal))

    def _usage(self, decoder: BaseDecoder) -> Usage:
        read, written, cached = decoder.input_tokens, decoder.output_tokens, decoder.cached_tokens
        priced_as, billed = None, decoder.billed if self.prefix == "openrouter" else None
        if self.price and (read or written or not any(self.price)):
            rates = (self.price[0], self.price[1], self.price[2] if len(self.price) > 2 else self.price[0])
            billed = (max(read - cached, 0) * rates[0] + written * rates[1] + cached * rates[2]) / 1e6
        elif self.is_free and not self.price:
            billed = 0.0
        elif read or written:
            priced_as = self.priced_as
        return Usage(read, written, cached, decoder.cache_write_tokens, priced_as, billed)

    @property
    def priced_as(self) -> str | None:
        return (
            None if self.vendor.self_hosted else f"{_PRICE_LISTS.get(self.prefix, self.prefix)}:{self.model}"
        )

    def _learn(self, conceded: dict[str, Any], usual: Dialect, used: BaseEncoder, request: Request) -> None:
        """Keep what got a refused request through, so that the next is not refused first."""
        from treadle.models.concessions import PER_CONVERSATION

        lasting = {name: value for name, value in conceded.items() if name not in PER_CONVERSATION}
        self.dialect = self.dialect._replace(**lasting)
        self._encoder(usual._replace(**lasting)).adopt(used, request.messages)
        if "images" in conceded:
            self.warn_once("images", f"{self.model} could not take an image, so it was told of it instead.")

    def _check_all_was_read(self, request: Request, body_size: int, usage: Usage) -> None:
        cut, window = truncation.cut_to(request, body_size, usage)
        if not cut:
            return
        read = f"{self.place} read only {usage.input_tokens:,} tokens of a much longer prompt."
        if window:
            raise Failure("overflow", read, window=window)
        self.warn_once("truncation", f"{read} If it drops the rest, raise its limit or set Model(window=).")

    def _lost(self, error: Disconnected) -> Failure:
        if error.how == "stalled":
            return Failure("transient", f"{self.place} stalled. If it is only slow, raise Model(stall=).")
        if error.how == "dropped" or (self.answered and not self.vendor.self_hosted):
            return Failure("transient", f"The connection to {self.place} was lost ({error}).")
        starts = {"ollama": "start it with `ollama serve`", "llamacpp": "start llama-server"}
        fix = starts.get(self.kind, "start the server" if self.vendor.self_hosted else "check the network")
        kind: Literal["transient", "setup"] = "transient" if self.answered else "setup"
        return Failure(kind, f"Cannot reach {self.place} ({error}): {fix}, or correct base_url.")

    def _explained(self, refusal: Refused, request: Request | None) -> Failure:
        """The refusal, with who gave it and how to fix it."""
        if refusal.status == 429 and request and refusal.kind == "transient":
            # No wait helps a prompt that is larger than the whole allowance for a minute.
            limit = refusal.token_allowance or self.window
            if truncation.fewest_tokens(request) > (limit or 1_000_000):
                return Failure("overflow", refusal.message, window=limit)
        key = " or ".join([*self.vendor.key_variables[:1], "api_key"])
        model = (
            f"run `ollama pull {self.model}`" if self.kind == "ollama" else f"check the name {self.model!r}"
        )
        or_chat = ', or try "chat:"' if self.vendor.protocol == "responses" else ""
        fix = {
            "key": f"set a valid key in {key}",
            "quota": "add credit or raise the account's limit, or use another model",
            "model": model,
            "machine": "use a smaller model, or a smaller Model(window=)",
            "access": f"check that the key in {key} may use {self.model}",
            "address": f"{model}, and that base_url is right (many end in /v1){or_chat}",
        }.get(refusal.cause)
        if refusal.kind != "slip":  # The model is told of a slip, and needs only the server's words.
            said = f"{self.place} answered {refusal.status}: {refusal.words or 'no reason given'}"
            refusal.message = redact(f"{said.rstrip('.')}; {fix}." if fix else said)
            refusal.args = (refusal.message,)
        return refusal

"""A model by name: at a vendor, on a server of your own, or inside this process."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from treadle.core.attachments import File
from treadle.core.effects import Flow, Invoke
from treadle.core.errors import Failure, UsageError
from treadle.core.messages import Reply
from treadle.core.request import Request
from treadle.core.secrets import remember_url
from treadle.core.usage import load_prices_meanwhile
from treadle.models.addresses import parse_name
from treadle.models.base import LanguageModel
from treadle.models.clouds import locate
from treadle.models.endpoint import Endpoint, checked_headers, vendor_headers, without_credentials
from treadle.models.keys import Key, KeyFunction, checked_key
from treadle.models.metering import Price
from treadle.models.refusals.causes import Refused
from treadle.models.selfhosted.base import SelfHostedServer
from treadle.models.server import Recognised, Server
from treadle.models.vendors import VENDORS, Vendor, find_vendor

if TYPE_CHECKING:
    import httpx2

    from treadle.guided import Guidance
    from treadle.local import Engine


class Model(LanguageModel):
    """A model with its own address, key and options. Making one does no I/O.

    Args:
        name: Such as "local", "ollama:qwen2.5" or "anthropic:claude-sonnet-5".
        base_url: The server's address, if it is not the vendor's usual one.
        api_key: In place of the vendor's environment variable. For a token that expires, a function,
            sync or async: it is asked before the first request, and again when the token is refused.
        window: The tokens that prompt and reply may take together, if it cannot be learnt or is too large.
        http_client: An `httpx2` client, for proxies, certificates or tests.
        settings: Fields for every request's body. The agent's settings override them.
        headers: For every request.
        price: Dollars for a million tokens: (input, output), and then of cache reads and of cache writes.
        stall: The seconds of silence after which a request is given up and made again.
        prompted: Whether to describe tools in the prompt. By default, only if the server cannot take them.
        guided: Whether to lead the model through each decision, as a small one needs. It takes "local",
            llama-server or Ollama. By default, only a model of under 3.5 billion parameters is guided.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | KeyFunction | None = None,
        window: int | None = None,
        http_client: httpx2.Client | httpx2.AsyncClient | None = None,
        settings: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        price: Price | None = None,
        stall: float | None = None,
        prompted: bool | None = None,
        guided: bool | None = None,
    ) -> None:
        self._prefix, self._model = parse_name(name)
        _check_numbers(window, stall, price)
        local = self._prefix == "local"
        if local and base_url:
            raise UsageError('"local" runs in this process. For a server, name its model: "chat:<model>".')
        self._address, self._vendor = (
            ("", VENDORS["local"]) if local else locate(self._prefix, self._model, base_url)
        )
        remember_url(self._address)
        self._key = api_key if callable(api_key) else checked_key(api_key, "api_key")
        self._settings = dict(settings or {})
        self._headers = checked_headers(headers or {})
        self._client, self._price, self._stall, self._prompted = http_client, price, stall, prompted
        self._guided = False if guided is None and prompted is False else guided
        self._guidance: Guidance | None = None
        self._chosen_window = window or _server_type(self._vendor).window_in(self._settings)
        self._server: Server | None = None
        self._engine: Engine | None = None
        self.name = name
        self.window = self._chosen_window
        self.max_tools = self._vendor.max_tools
        self.prompted = bool(prompted)

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @property
    def address(self) -> str:
        """Its server's, without credentials. Empty for "local"."""
        return self._address and without_credentials(self._address)

    @property
    def identity(self) -> str:
        """Differs between models that may answer differently. Whole only after `prepare`; holds no key."""
        facts = self._server.facts if self._server else {}
        place = self._server.issuer if self._server else None
        served = facts.get("model_path") or facts.get("modified_at")
        options = self._settings, self._chosen_window, self._prompted
        guided = () if self._guided is None else (self._guided,)  # Kept outcomes match by this text.
        return repr((self.name, place, served, *options, *guided))

    @property
    def guided(self) -> bool:
        """Whether the guidance for small models is on. Known only after `prepare`."""
        return self._guidance is not None

    def prepare(self, tokens: int) -> Flow[None]:
        server = yield from self._ready(tokens)
        # Lists go out of date, and a vendor that is sent too much says what the real window is.
        if server.window_is_listed and tokens > (self.window or tokens):
            self.window, server.window_is_listed = None, False

    def converse(self, request: Request) -> Flow[Reply]:
        server = self._server or (yield from self._ready(0))
        if chosen := server.window_in(request.settings):
            self.window = chosen
        server.window = self.window
        server.warn_of_losses(request)
        if request.is_saved and server.priced_as and not (server.price or server.vendor.reports_cost):
            load_prices_meanwhile()
        attached = filter(None, map(attrgetter("attachments"), request.messages))
        if any(file.kind != "image" for files in attached for file in files):
            from treadle.models.attachments import Fitter

            fitter = Fitter(
                self.name, server.issuer, self.window, () if self._guidance else server.vendor.files
            )
            return (yield from fitter.converse(request, partial(self._converse, server)))
        return (yield from self._converse(server, request))

    def check_file(self, file: File) -> None:
        from treadle.models.attachments import Fitter

        _, vendor = find_vendor(self._prefix, self._vendor, self._model, self._address)
        Fitter(self.name, "", None, () if self._guidance else vendor.files).check(file)

    def _converse(self, server: Server, request: Request) -> Flow[Reply]:
        if self._guidance and self._guidance.covers(request):
            return (yield from self._guidance.converse(request))
        if not self.prompted:
            try:
                return (yield from server.chat(request))
            except Recognised:
                yield from self._probe(server)
                server.probed = True
                return (yield from self.converse(request))
            except Refused as refusal:
                if refusal.cause != "tools" or not request.tools or self._prompted is False:
                    raise
                server.takes_tools, self.prompted = False, True

        from treadle.models.prompted import converse

        return (yield from converse(server, request))

    def close(self) -> None:
        if self._prefix == "local":
            self._server = None

    def _ready(self, tokens: int) -> Flow[Server]:
        if self._engine and not self._engine.running:  # It crashed, or this is a forked child.
            self._server = self._engine = None
        if self._server is None:
            fresh = yield from self._connect()
            self._server = self._server or fresh  # Another run may have got there first.
        server = self._server
        if not server.probed and self._worth_probing(server, tokens):
            yield from self._probe(server)
        return server

    def _worth_probing(self, server: Server, tokens: int) -> bool:
        if server.probe_above is None or self._guided:
            return True
        return tokens > server.probe_above and not self._chosen_window

    def _connect(self) -> Flow[Server]:
        address, key, socket = self._address, self._key, None
        if self._prefix == "local":
            from treadle.local import start

            engine = self._engine = yield Invoke(partial(start, self._model, self._chosen_window))
            address, key, socket = f"{engine.base_url}/v1", engine.api_key, engine.socket
            self.window = engine.window
        prefix, vendor = find_vendor(self._prefix, self._vendor, self._model, address)
        signer = Key(vendor, key or self._key_from_environment(vendor))
        headers = vendor_headers(vendor) | self._headers
        endpoint = Endpoint(address, signer, headers, self._stall or vendor.stall, socket, self._client)
        if self._stall:
            vendor = vendor._replace(pause=None)
        server = _server_type(vendor)(prefix, vendor, self._model, endpoint, self._settings)
        server.window, server.price = self.window, self._price
        server.window_is_chosen = bool(self._chosen_window)
        return server

    def _key_from_environment(self, vendor: Vendor) -> str | None:
        for variable in vendor.key_variables:
            if key := checked_key(os.environ.get(variable), variable):
                return key
        # A proxy at an address of the user's may need no key, or take it in a header of its own.
        at_vendor = not vendor.self_hosted and self._address.startswith(vendor.address or "")
        if vendor.key_variables and at_vendor and not self._headers:
            raise Failure(
                "setup", f"{self.name} needs a key: set {vendor.key_variables[0]}, or {vendor.if_no_key}."
            )
        return None

    def _probe(self, server: Server) -> Flow[None]:
        try:
            yield from server.probe(self._chosen_window)
            settled = True
        except Failure:  # No error yet: the request itself will say what is wrong.
            settled = False
        self.window = server.window = server.window or self.window
        if self._prompted is None:
            self.prompted = not server.takes_tools
        may_guide = server.is_free if self._guided is None else self._guided
        if settled and may_guide:
            yield from self._find_guidance(server)
        server.probed = settled  # Last, since other threads take it to mean that all the above is in place.

    def _find_guidance(self, server: Server) -> Flow[None]:
        from treadle.guided import guidance_for

        completer = server.completer if isinstance(server, SelfHostedServer) else None
        if self._prefix == "local":
            from treadle.local.prefixes import CachingCompleter

            completer = CachingCompleter
        if completer:
            self._guidance = yield from guidance_for(server, completer, bool(self._guided))
        if self._guidance:
            self.prompted = True
        elif self._guided:
            raise UsageError(
                f"{self.name} cannot be guided: that takes llama-server or Ollama, and a chat template."
            )


def _server_type(vendor: Vendor) -> type[Server]:
    if vendor.server is None:
        return Server
    module, _, name = vendor.server.partition(".")
    found: type[Server] = getattr(import_module(f"treadle.models.selfhosted.{module}"), name)
    return found


def _check_numbers(window: Any, stall: Any, price: Any) -> None:
    if window is not None and not (isinstance(window, int) and window > 0):
        raise UsageError(f"window must be a number of tokens, such as 8192, not {window!r}.")
    if stall is not None and not (isinstance(stall, int | float) and stall > 0):
        raise UsageError(f"stall must be a number of seconds, such as 60, not {stall!r}.")
    if price is not None and not (
        isinstance(price, tuple | list)
        and len(price) in (2, 3, 4)
        and all(isinstance(rate, int | float) and rate >= 0 for rate in price)
    ):
        raise UsageError("price must be dollars for a million tokens of input and output, such as (3, 15).")

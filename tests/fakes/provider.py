"""A strict provider on a loopback port, which speaks all five protocols from one script.

    with FakeProvider(use("add", a=1, b=2), "It is 3.") as provider:
        Agent(provider.model("anthropic"), tools=[add]).run("1 + 2?")
        assert provider.requests[-1].results == ["3"]

Each step of a script answers one request. It is a string, a `use(...)`, a list of those, a `Say`, a
`Status`, a `Raw`, a `Drop()`, a `Stall()`, or a function from the request to one of them. A request that
a real provider would reject gets a 400, and fails the test when the `with` block ends.
"""

import itertools
import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fakes import wire
from fakes.script import Drop, Raw, Say, Stall, Status, Use, use
from fakes.strict import Rejected, Seen

__all__ = ["PROTOCOLS", "Drop", "FakeProvider", "Raw", "Say", "Stall", "Status", "Use", "use"]

PREFIXES = {
    "chat": "chat",
    "responses": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "ollama": "ollama",
}
PROTOCOLS = list(PREFIXES)
_PATHS = {
    "/api/chat": "ollama",
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    ":streamGenerateContent": "gemini",
    ":streamRawPredict": "anthropic",
}


class FakeProvider:
    def __init__(self, *steps, default=None):
        self.steps = deque(steps)
        self.default = default  # the step for every request after the script's end
        self.pages = {}  # JSON for other paths, such as "/props" and "/api/show"; the rest are 404
        self.headers = {}  # for every response
        self.requests: list[Seen] = []
        self.rejected: list[str] = []
        self.connections = []
        self.waiting = threading.Event()  # a reply has reached its gate or its stall
        self.closing = threading.Event()
        self._ids = itertools.count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._serve, daemon=True).start()

    def script(self, *steps):
        self.steps.extend(steps)
        return self

    def model(self, protocol="chat", name="fake", **options):
        from treadle.model import Model

        options = {"base_url": self.base_url, "api_key": "fake-key-0123456789", **options}
        return Model(f"{PREFIXES.get(protocol, protocol)}:{name}", **options)

    def close(self):
        if not self.closing.is_set():
            self.closing.set()
            socket.create_connection(self._server.server_address).close()  # wakes the accepting thread
            for connection in self.connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self.close()
        assert error_type or not self.rejected, f"The provider rejected requests: {self.rejected}"

    def _serve(self):
        with suppress(OSError, ValueError):
            while not self.closing.is_set():
                self._server.handle_request()

    def next_step(self, seen):
        try:
            seen.check()
        except Rejected as error:
            self.rejected.append(f"{seen.protocol}: {error}")
            return Status(400, "The fake provider rejects this request.")
        finally:
            self.requests.append(seen)
        try:
            step = self.steps.popleft()
        except IndexError:
            step = Status(400, "The script has run out.") if self.default is None else self.default
        step = step(seen) if callable(step) else step
        if isinstance(step, str | Use | list):
            parts = step if isinstance(step, list) else [step]
            step = Say(
                "".join(p for p in parts if isinstance(p, str)), [p for p in parts if isinstance(p, Use)]
            )
        if isinstance(step, Say):
            calls = [replace(c, id=f"call_{next(self._ids)}") if c.id is None else c for c in step.calls]
            step = replace(step, calls=calls)
        return step


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.provider = self.server.provider
        self.provider.connections.append(self.connection)
        with suppress(OSError):  # Clients hang up on purpose.
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.provider.pages.get(self.path)
        self._json(404, {"error": "no such page"}) if page is None else self._json(200, page)

    def do_POST(self):
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        if len(raw) < size:
            raise ConnectionResetError
        protocol = next((name for part, name in _PATHS.items() if part in self.path), None)
        if protocol is None:
            return self.do_GET()
        seen = Seen(protocol, self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
        match step := self.provider.next_step(seen):
            case Say():
                self._say(step, seen)
            case Status(code, str(message), headers):
                self._json(
                    code, {"error": message if protocol == "ollama" else {"message": message}}, headers
                )
            case Status(code, body, headers):
                self._json(code, body, headers)
            case Raw(body, content_type):
                self._stream(content_type, [body] if isinstance(body, bytes) else body)
            case Stall():
                self._wait(self.provider.closing)
        self.close_connection |= isinstance(step, Drop | Stall)
        return None

    def _say(self, say, seen):
        rendered = getattr(wire, seen.protocol)(say, seen.signature())

        def chunks():
            for event in rendered.content:
                if say.delay:
                    self.provider.closing.wait(say.delay)
                yield wire.frame(seen.protocol, event)
            if say.gate or say.fault == "stall":
                self._wait(say.gate or self.provider.closing)
            if say.fault in ("drop", "stall"):
                raise ConnectionResetError
            for event in {"early": [], "error": [rendered.error], None: rendered.ending}[say.fault]:
                yield wire.frame(seen.protocol, event)

        if say.plain:
            self._json(200, rendered.plain)
        else:
            self._stream(
                "application/x-ndjson" if seen.protocol == "ollama" else "text/event-stream", chunks()
            )

    def _wait(self, event):
        self.provider.waiting.set()
        while not event.wait(0.2):
            if self.provider.closing.is_set():
                raise ConnectionResetError

    def _head(self, status, headers):
        self.send_response_only(status)
        for name, value in (self.provider.headers | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self._head(
            status, {"content-type": "application/json", "content-length": len(body), **(headers or {})}
        )
        self.wfile.write(body)

    def _stream(self, content_type, chunks):
        self._head(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

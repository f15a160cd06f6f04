"""Writes each request to a model, and its response, as they went over the wire. Only secrets are changed."""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any, TypeVar

from treadle.core.effects import Flow, Head, Read, Send, TransportError
from treadle.core.errors import UsageError
from treadle.core.secrets import MASK, mask, names_a_secret, redact

T = TypeVar("T")
VARIABLE = "TREADLE_WIRE_LOG"


def logged(flow: Flow[T]) -> Flow[T]:
    path = os.environ.get(VARIABLE)
    return _tapped(flow, _Log(path)) if path else flow


def _tapped(flow: Flow[T], log: _Log) -> Flow[T]:
    resume: Callable[[Any], Any] = flow.send
    outcome: Any = None
    with closing(log), closing(flow):
        while True:
            try:
                step = resume(outcome)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, Send):
                log.request(step)
            try:
                resume, outcome = flow.send, (yield step)
            except BaseException as error:
                resume, outcome = flow.throw, error
            if isinstance(step, Send | Read):
                log.take(outcome)


class _Log:
    def __init__(self, path: str) -> None:
        self._path = os.path.expanduser(path)
        self._id = ""
        self._response: dict[str, Any] = {}
        self._body = bytearray()

    def request(self, send: Send) -> None:
        self.close()
        id, method = os.urandom(4).hex(), "GET" if send.body is None else "POST"
        fields = {"method": method, "url": redact(send.url, MASK), "headers": _masked(send.headers)}
        self._write("request", id, fields, send.body or b"")
        self._id = id

    def take(self, outcome: object) -> None:
        if isinstance(outcome, Head):
            self._response |= {"status": outcome.status, "headers": _masked(outcome.headers)}
        elif isinstance(outcome, bytes):
            self._body += outcome
        elif isinstance(outcome, TransportError):
            self._response["error"] = redact(f"{outcome.how}: {outcome}", MASK)
        else:
            self._response["error"] = "interrupted"

    def close(self) -> None:
        """A response is written whole, since a key may be split between two reads."""
        id, response, body = self._id, self._response, bytes(self._body)
        self._id, self._response, self._body = "", {}, bytearray()
        if id:
            self._write("response", id, response, body)

    def _write(self, kind: str, id: str, fields: dict[str, Any], body: bytes) -> None:
        text = mask(body.decode(errors="backslashreplace"))
        line = json.dumps({"type": kind, "id": id, "time": time.time(), **fields, "body": text}) + "\n"
        try:
            # One unbuffered append, so that the lines of threads and processes do not mix.
            with open(self._path, "ab", 0, opener=_open_privately) as file:
                file.write(line.encode())
        except OSError as error:
            raise UsageError(
                f"Cannot write the wire log {self._path} ({error.strerror}): "
                f"name another file in {VARIABLE} or --wire-log."
            ) from None


def _open_privately(path: str, flags: int) -> int:
    if path == "-":
        return os.dup(2)
    with suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(path).st_mode):  # Not such as /dev/stderr.
            os.chmod(path, 0o600)
    return os.open(path, flags, 0o600)


def _masked(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if names_a_secret(name) else mask(value) for name, value in headers.items()}

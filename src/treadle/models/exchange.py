"""Reads one response, for any protocol and either driver."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from treadle.core.effects import READ, RELEASE, Flow, Read, TransportError
from treadle.core.errors import Failure
from treadle.core.messages import Call, Passage
from treadle.core.request import Request
from treadle.models.framing import Framing
from treadle.models.jsontext import load
from treadle.models.metering import Meter
from treadle.models.protocols.decoding import BaseDecoder

_STALLS_OF_KEEP_ALIVE = 5  # A server that is alive but says nothing gets this much longer than a silent one.
_READ_AFTER_FINISH = Read(10.0)  # Only the usage and the end marker are still to come.
_READS_AFTER_FAILURE = (Read(1.0),) * 4


def read_reply(
    decoder: BaseDecoder, meter: Meter, request: Request, stall: float, pause: float | None, quiet: bool
) -> Flow[tuple[Passage | Call, ...]]:
    """Yield the reply's text as it comes, and return its parts only if it came whole.

    `stall` is the longest silence at any time, and `pause` the longest in what comes token by token.
    """
    framing, out, on_call = Framing(), decoder.out, request.on_call
    parts_so_far, steady_kinds, read_steadily = decoder.parts, decoder.steady_kinds, Read(pause)
    room, idle_since = decoder.room, 0.0
    data = b"start"
    while data and not decoder.ended:
        if decoder.whole:
            read = _READ_AFTER_FINISH
        elif parts_so_far and parts_so_far[-1].kind in steady_kinds:
            read = read_steadily
        else:
            read = READ
        try:
            data = yield read
        except TransportError:
            if not decoder.whole:
                raise
            break
        documents = iter(framing.feed(data))
        for document in documents:
            try:
                meter.take(document)
                decoder.take(document)
            except Failure:
                yield from _read_to_usage(documents, framing, meter)
                raise
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise Failure("transient", f"The reply was not in the protocol's form ({error!r}).") from None
            for event in out:
                if type(event) is not Call:
                    if not quiet:
                        yield event
                elif on_call:
                    yield from on_call(event)
            out.clear()
            if decoder.ended:
                yield RELEASE
                break
        if decoder.room != room:  # The reply grew.
            room, idle_since = decoder.room, 0.0
        elif not idle_since:
            idle_since = monotonic()
        elif monotonic() - idle_since > stall * _STALLS_OF_KEEP_ALIVE:
            raise TransportError("stalled", "it sent only keep-alives")

    decoder.take_end(streamed=bool(framing.events))
    if not decoder.whole:
        if framing.is_web_page:
            raise Failure("transient", "The server sent a web page, not a model's reply. Check base_url.")
        advice = "" if decoder.parts else " If none ever comes, check the model's prefix and base_url."
        raise Failure("transient", f"The reply ended before it was complete.{advice}")
    parts = decoder.close()
    if not quiet:
        yield from out
    return parts


def _read_to_usage(unread: Iterator[dict[str, Any]], framing: Framing, meter: Meter) -> Flow[None]:
    """A void reply is charged for too, and its counts may come just after the news that it is void."""
    with suppress(TransportError, Failure):
        for document in unread:
            meter.take(document)
        for read in _READS_AFTER_FAILURE:
            if meter.has_output or not (data := (yield read)):
                return
            for document in framing.feed(data):
                meter.take(document)


def read_body(limit: int) -> Flow[Any]:
    """A response as JSON or, failing that, as text. Whatever is past the limit is not read."""
    body = bytearray()
    try:
        while len(body) < limit and (data := (yield READ)):
            body += data
    except TransportError:
        pass  # The status is known, and says more than the lost connection does.
    try:
        return load(bytes(body).strip().removeprefix(b"data:"))
    except ValueError:
        return body[:limit].decode(errors="replace")

"""Runs a model's flow on given response bytes, with no socket and no loop."""

from dataclasses import dataclass, field

from fakes.provider import PREFIXES

from treadle.core.effects import RELEASE, Head, Read, Send
from treadle.core.errors import Failure
from treadle.core.events import Reasoning, Text, ToolFinished, ToolStarted
from treadle.core.messages import Reply, Said
from treadle.core.request import Request
from treadle.model import Model


@dataclass
class Outcome:
    reply: Reply | None = None
    failure: Failure | None = None
    events: list = field(default_factory=list)
    sent: list[Send] = field(default_factory=list)
    released: bool = False
    stall: float | None = None  # the last read's own limit

    @property
    def streamed(self):
        return "".join(event.text for event in self.events if isinstance(event, Text))


def model_for(protocol, **options):
    return Model(f"{PREFIXES[protocol]}:m", base_url="http://127.0.0.1:9/v1", api_key="k", **options)


def ask(tools=(), **fields):
    return Request("", [Said(("Hi",))], tools, **fields)


def play(model, pieces, request=None, *, status=200, headers=None):
    """Answer every chat request with these pieces, which may include an exception. Probes get a 404."""
    outcome, flow = Outcome(), model.converse(request or ask())
    answer, remaining = None, iter(())
    try:
        while True:
            effect = flow.throw(answer) if isinstance(answer, Exception) else flow.send(answer)
            answer = None
            if isinstance(effect, Read):
                outcome.stall = effect.stall
                answer = next(remaining, b"")
            elif effect is RELEASE:
                outcome.released = True
            elif isinstance(effect, Text | Reasoning | ToolStarted | ToolFinished):
                outcome.events.append(effect)
            elif effect.body is None or effect.url.endswith("/api/show"):
                answer, remaining = Head(404, {}), iter(())
            else:
                outcome.sent.append(effect)
                answer, remaining = Head(status, headers or {}), iter(pieces)
    except StopIteration as stop:
        outcome.reply = stop.value
    except Failure as failure:
        outcome.failure = failure
    return outcome


def split(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]

"""Conversations that put every kind of message in a request."""

import json
from dataclasses import replace

from fakes import wire
from fakes.offline import model_for, play
from fakes.provider import Say, Use
from fakes.strict import Seen

from treadle.core.attachments import Image
from treadle.core.messages import Call, Passage, Reply, Results, Said
from treadle.core.request import Request, ToolSpec

PICTURE = Image(b"\x89PNG\r\n\x1a\n")
CLOSED = {
    "type": "object",
    "properties": {"a": {"type": "integer"}},
    "required": ["a"],
    "additionalProperties": False,
}
TOOLS = [ToolSpec("add", "Add.", CLOSED), ToolSpec("look", "", {"type": "object"})]


def sent(protocol, request, model=None):
    """The request as a strict provider reads it."""
    send = play(model or model_for(protocol), [], request).sent[0]
    seen = Seen(protocol, send.url, send.headers, send.body)
    seen.check()
    return seen


def answered(reply, content="3", **fields):
    return Results(tuple(replace(call, content=content, **fields) for call in reply.calls))


def reply_from(protocol, messages, say):
    """A reply as this protocol's provider would sign it."""
    request = Request("Be brief.", messages, TOOLS)
    plain = getattr(wire, protocol)(say, sent(protocol, request).signature()).plain
    return play(model_for(protocol), [json.dumps(plain).encode()], request).reply


def ordinary(protocol):
    messages = [Said(("What is this?", PICTURE))]
    calls = [Use("add", {"a": 1}, "c1"), Use("look", {}, "c2")]
    messages.append(reply_from(protocol, messages, Say("Let me see.", calls, thought="Hmm.")))
    first, second = answered(messages[-1]).calls
    messages.append(Results((replace(first, error="Boom"), replace(second, attachments=(PICTURE,)))))
    messages.append(reply_from(protocol, messages, Say("A dot.", thought="Ah.")))
    return [*messages, Said(("Thanks.",))]


def awkward():
    odd = Reply(
        (
            Passage(" \n"),
            Call("functions.add:0", "functions.add", {"a": "\ud800"}),
            Call("x" * 90, "", {}, problem="Cut off."),
        )
    )
    return [
        Said(("",)),
        Said((PICTURE, " ")),
        odd,
        answered(odd, "", error="Boom"),
        Said(("Stop \ud83d.",)),
        Reply((Passage("\n"),)),
        Said(("Well?",), by="treadle"),
        Reply((Passage("Only thought.", reasoning=True, native={"type": "thinking", "signature": "s"}),)),
        Said(("Go on.",)),
    ]

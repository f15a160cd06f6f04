"""Tool calls for models whose template has no place for tools.

A capable model needs only to be told the format (`plain`). A small one writes single calls well but
cannot run a task: it calls tools on small talk, invents ids, stops early and claims success. So where
the server gives probabilities, `planner` makes those decisions and `claims` checks what is said.
"""

from __future__ import annotations

from treadle.core.effects import Flow
from treadle.core.messages import Reply
from treadle.core.request import Request
from treadle.models.prompted import phrasing, plain
from treadle.models.prompted.answer import answer
from treadle.models.prompted.completion import Completer, parameter_count
from treadle.models.prompted.planner import start_planner
from treadle.models.prompted.turns import Conversation
from treadle.models.protocols.encoding import has_images
from treadle.models.server import Server

SMALL = 3_000_000_000  # parameters


def converse(server: Server, request: Request) -> Flow[Reply]:
    guidable = request.tools and not has_images(request.messages)
    if not guidable or not 0 < (yield from parameter_count(server)) < SMALL:
        return (yield from plain.converse(server, request))

    model = Completer(server, request.settings)
    conversation = Conversation(request)
    planner, calls = None, []
    if request.may_call and (conversation.now.steps or not phrasing.is_small_talk(conversation.wish)):
        planner = yield from start_planner(model, conversation)
        calls = yield from planner.next_calls()
    return Reply(tuple(calls), model.usage) if calls else (yield from answer(model, conversation, planner))

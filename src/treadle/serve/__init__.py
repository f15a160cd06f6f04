"""A web chat for any agent: a page, and an AG-UI endpoint at the same address."""

from __future__ import annotations

import os
from collections.abc import Collection
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from treadle import Agent, UsageError, needs_extra

if TYPE_CHECKING:
    from treadle.serve.routes import WebChat
    from treadle.serve.security import FromRequest, UserId

__all__ = ["app"]


def app(
    agent: Agent[Any],
    *,
    user: FromRequest[UserId | None] | None = None,
    visitors: bool = False,
    context: FromRequest[object] | None = None,
    store: str | os.PathLike[str] | None = None,
    title: str = "Treadle",
    token: str | None = None,
    origins: Collection[str] = (),
    show_calls: bool = True,
    show_usage: bool = True,
) -> WebChat:
    """The chat as an ASGI app, to run or to mount under any path.

    Args:
        agent: Who answers.
        user: Takes the request and gives the id of the signed-in user, or None. Without it the chat
            has one user, who must be at localhost and have the token.
        visitors: Admit people who have not signed in, each under a cookie of their own.
        context: Takes the request and gives the run's `context`.
        store: A SQLite path or a Postgres URL. By default, the file in the user's data folder.
        title: The name at the top of the page.
        token: The token to ask for. By default a random one, logged at the first request without it.
        origins: Other origins whose pages may use the chat, such as "http://localhost:3000".
        show_calls: Whether users see calls and reasoning. They always see what they are to approve.
        show_usage: Whether users see tokens and cost.
    """
    if not all(map(find_spec, ("starlette", "greenback", "pyromark"))):
        raise needs_extra("serve", "The web chat")
    if not isinstance(agent, Agent):
        raise UsageError(f"The web chat needs an Agent, not {type(agent).__name__}.")
    if user is not None and (token or not callable(user)):
        raise UsageError("`user` is a function from the request to the user's id. It replaces `token`.")
    if visitors and token:
        raise UsageError("`visitors` admits anyone, so it replaces `token`. Give one of them.")
    if isinstance(origins, str) or not all("://" in origin for origin in origins):
        raise UsageError('Name each origin in full, in a list: ["http://localhost:3000"].')
    from treadle.serve.routes import WebChat
    from treadle.serve.shown import Shown

    origins = [origin.rstrip("/") for origin in origins]
    return WebChat(
        agent,
        user=user,
        visitors=visitors,
        context=context,
        store=store,
        title=title,
        token=token,
        origins=origins,
        shown=Shown(show_calls, show_usage),
    )

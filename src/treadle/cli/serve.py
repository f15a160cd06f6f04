"""`treadle serve`: an agent in the browser."""

from __future__ import annotations

import contextlib
import os
import secrets
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlencode

import click

from treadle.cli.options import agent_options, build_agent, load_agent

DEFAULT_PORT = 8765


@click.command()
@click.argument("target", metavar="[FILE.py:AGENT]", required=False)
@click.option("--port", type=click.IntRange(0, 65535), help=f"[default: {DEFAULT_PORT}, or any free one]")
@click.option("--store", metavar="PATH|URL", help="Where chats are saved.  [default: your data folder]")
@click.option("--allow-origin", "origins", metavar="URL", multiple=True, help="A front end's own origin.")
@agent_options
def command(
    target: str | None, port: int | None, store: str | None, origins: tuple[str, ...], **options: Any
) -> None:
    """Chat in a browser, with your own agent or one made from the options."""
    from treadle import UsageError, needs_extra, serve

    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise needs_extra("serve", "treadle serve")
    from treadle.secrets import remember
    from treadle.serve import standalone

    if target and (given := [name for name, value in options.items() if value]):
        raise UsageError(f"--{given[0].replace('_', '-')} cannot change the agent in {target}. Set it there.")
    # Taken out of the environment, so that the agent's commands cannot use it to approve themselves.
    token = os.environ.pop("TREADLE_SERVE_TOKEN", None) or secrets.token_urlsafe(24)
    remember(token)
    with load_agent(target) if target else build_agent(**options) as agent:
        app = serve.app(agent, store=store, token=token, origins=origins)
        # A store that cannot be read, or an MCP server that does not start, is reported here and now.
        app.chats.saved(owner="")
        agent.list_tools()
        with standalone.listen(port, DEFAULT_PORT) as listener, contextlib.suppress(KeyboardInterrupt):
            click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/?{urlencode({'token': token})}")
            click.echo("Open that address to chat. Ctrl-C stops the server.", err=True)
            standalone.run(app, listener)

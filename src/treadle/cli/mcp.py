"""`treadle mcp`, and a chat's commands for its servers' resources and prompts."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from treadle.cli.sanitise import one_line, plain

if TYPE_CHECKING:
    from treadle import Agent, File
    from treadle.mcp import MCP


@click.group()
def command() -> None:
    """Look at MCP servers, and sign in to them. SERVER is what --mcp takes."""


@command.command("list")
@click.argument("server")
def list_offers(server: str) -> None:
    """List a server's tools, resources and prompts."""
    for each in _servers(server):
        for tool in each.tools():
            click.echo(one_line(f"tool {tool.name}: {tool.description}", 200))
        for line in offers([each]):
            click.echo(line)


@command.command()
@click.argument("server")
@click.argument("uri")
def read(server: str, uri: str) -> None:
    """Print a resource."""
    _print(read_from(_servers(server), uri))


@command.command()
@click.argument("server")
@click.argument("name")
@click.argument("arguments", nargs=-1, metavar="[NAME=VALUE]...")
def prompt(server: str, name: str, arguments: tuple[str, ...]) -> None:
    """Print a prompt, filled in. Pipe it to treadle to ask it."""
    _print(prompt_from(_servers(server), name, arguments))


@command.command()
@click.argument("url")
def login(url: str) -> None:
    """Sign in, in the browser."""
    for server in _servers(url):
        server.sign_in()
        click.echo(f"Signed in to {one_line(server.name)}.")


@command.command()
@click.argument("url")
def logout(url: str) -> None:
    """Delete the tokens of a sign-in."""
    for server in _servers(url):
        server.sign_out()
        click.echo(f"Signed out of {one_line(server.name)}.")


def servers_of(agent: Agent[Any]) -> list[MCP]:
    from treadle.code import ToolOfTools
    from treadle.mcp import MCP

    in_scripts = [each for tool in agent.tools if isinstance(tool, ToolOfTools) for each in tool.sources.sets]
    return [each for each in (*agent.tools, *in_scripts) if isinstance(each, MCP)]


def sign_in_where_needed(agent: Agent[Any]) -> None:
    """For a person at a terminal. Any other trouble with a server is told when it is first used."""
    from treadle import UsageError
    from treadle.mcp import SignInNeeded

    for server in servers_of(agent):
        try:
            if server.is_remote:
                server.tools()
        except SignInNeeded:
            click.echo(f"{one_line(server.name)} needs a sign-in.", err=True)
            server.sign_in()
        except UsageError:
            pass


def offers(servers: Iterable[MCP]) -> Iterator[str]:
    for server in servers:
        for resource in server.resources():
            yield one_line(f"resource {resource.uri}: {resource.description or resource.name}", 400)
        for name, description, required, optional in server.prompts():
            takes = [*(f"{each}=..." for each in required), *(f"[{each}=...]" for each in optional)]
            yield one_line(f"prompt {' '.join([name, *takes])}: {description}".removesuffix(": "), 400)


def read_from(servers: Sequence[MCP], uri: str) -> list[str | File]:
    def has_it(server: MCP) -> bool:
        starts = (each.uri.partition("{") for each in server.resources())
        return any(uri.startswith(start) if is_template else uri == start for start, is_template, _ in starts)

    return _only(servers, f"resource {uri}", filter(has_it, servers)).read(uri)


def prompt_from(servers: Sequence[MCP], name: str, words: Sequence[str]) -> list[str | File]:
    from treadle import UsageError

    if not all("=" in word for word in words):
        raise UsageError('Give each of a prompt\'s arguments as NAME=VALUE, or NAME="two words".')
    having = (server for server in servers if any(each.name == name for each in server.prompts()))
    return _only(servers, f"prompt {name}", having).prompt(name, **dict(word.split("=", 1) for word in words))


def _only(servers: Sequence[MCP], what: str, having: Iterable[MCP]) -> MCP:
    from treadle import UsageError

    found = servers if len(servers) == 1 else list(having)
    if not found:
        raise UsageError(f"No MCP server here has the {what}: name one that does with --mcp.")
    if len(found) > 1:
        raise UsageError(f"{found[0].name} and {found[1].name} both have the {what}: use just one of them.")
    return found[0]


def _servers(entry: str) -> list[MCP]:
    from treadle.cli.loading import load_servers

    return load_servers([entry])


def _print(parts: list[str | File]) -> None:
    on_terminal = sys.stdout.isatty()
    for part in parts:
        if isinstance(part, str):
            click.echo(plain(part) if on_terminal else part, color=True)
        elif len(parts) == 1 and not on_terminal:
            click.echo(part.data, nl=False)
        else:
            click.echo(one_line(f"({part.media_type}, {len(part.data):,} bytes, is not shown)"), err=True)

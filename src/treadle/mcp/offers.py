"""What a server offers beside its tools: resources and prompts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle.core.attachments import File
from treadle.core.errors import Retry, UsageError

if TYPE_CHECKING:
    from mcp.client.client import Client

    from treadle.mcp.client import ReconnectingClient


class Resource(NamedTuple):
    uri: str  # or a template of many, with {names} to fill in
    name: str
    description: str


class PromptTemplate(NamedTuple):
    name: str
    description: str
    required: tuple[str, ...]  # the names of its arguments
    optional: tuple[str, ...]


def resources(link: ReconnectingClient) -> list[Resource]:
    from mcp.shared.exceptions import MCPError

    from treadle.mcp.server_session import all_pages

    async def request(client: Client) -> list[Resource]:
        if client.server_capabilities.resources is None:
            return []
        found = [(each.uri, each) for each in await all_pages(client.list_resources, "resources")]
        with suppress(MCPError):  # Many servers lack this method.
            templates = await all_pages(client.list_resource_templates, "resource_templates")
            found += [(each.uri_template, each) for each in templates]
        return [Resource(str(uri), each.name, each.description or "") for uri, each in found]

    return link.ask("list its resources", request)


def read(link: ReconnectingClient, uri: str) -> list[str | File]:
    from treadle.mcp.content import resource_part

    result = link.ask(f"give {uri}", lambda client: client.read_resource(uri))
    return [resource_part(contents) for contents in result.contents]


def prompts(link: ReconnectingClient) -> list[PromptTemplate]:
    from treadle.mcp.server_session import all_pages

    async def request(client: Client) -> list[Any]:
        return await all_pages(client.list_prompts, "prompts") if client.server_capabilities.prompts else []

    def names(listed: Any, required: bool) -> tuple[str, ...]:
        return tuple(each.name for each in listed.arguments or () if bool(each.required) is required)

    return [
        PromptTemplate(each.name, each.description or "", names(each, True), names(each, False))
        for each in link.ask("list its prompts", request)
    ]


def prompt(link: ReconnectingClient, name: str, arguments: Mapping[str, object]) -> list[str | File]:
    from treadle.mcp.content import block_part

    known = {each.name: each for each in prompts(link)}
    if name not in known:
        raise UsageError(f"There is no prompt {name!r}. The server has: {', '.join(known) or 'none'}.")
    required, optional = known[name].required, known[name].optional
    if not set(required) <= set(arguments) <= {*required, *optional}:
        takes = " ".join([*(f"{each}=..." for each in required), *(f"[{each}=...]" for each in optional)])
        raise UsageError(f"The prompt {name!r} takes {takes or 'no arguments'}.")
    texts = {key: str(value) for key, value in arguments.items()}
    messages = link.ask(f"give the prompt {name!r}", lambda client: client.get_prompt(name, texts)).messages
    is_dialogue = any(message.role != "user" for message in messages)
    parts: list[str | File] = []
    for message in messages:
        parts += [f"[{message.role}]"] if is_dialogue else []
        parts.append(block_part(message.content))
    return parts


def readers(link: ReconnectingClient, server: str) -> list[Callable[..., Any]]:
    """Tools by which a model reaches the resources, if there are any."""

    def list_resources() -> list[dict[str, str]]:
        try:
            return [each._asdict() for each in resources(link)]
        except UsageError as error:
            raise Retry(str(error)) from None

    def read_resource(uri: str) -> str | list[str | File]:
        try:
            parts = read(link, uri)
        except UsageError as error:
            raise Retry(str(error)) from None
        return parts if any(isinstance(part, File) for part in parts) else "\n".join(map(str, parts))

    list_resources.__doc__ = f"List {server}'s documents and data. Fill in any {{name}} in a URI."
    read_resource.__doc__ = f"Read one of {server}'s documents or data by its URI."
    with suppress(UsageError):  # Its tools may work all the same.
        if resources(link):
            return [list_resources, read_resource]
    return []

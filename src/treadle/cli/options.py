"""The options that describe an agent, shared by every subcommand that runs one."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from treadle import Agent

Command = TypeVar("Command", bound=Callable[..., Any])

LIMITS = ("max_steps", "token_budget", "cost_budget", "timeout")
COUNT = click.IntRange(min=1)
AMOUNT = click.FloatRange(min=0, min_open=True)


def agent_options(command: Command, names: tuple[str, ...] = ("-o", "--option")) -> Command:
    """Add the options that `build_agent` takes. One that is not given is None, () or False."""
    from treadle.cli.shell_completion import complete_tools

    option = click.option
    for add in reversed(
        [
            option("-m", "--model", metavar="NAME", help="Such as ollama:qwen2.5.  [default: local]"),
            option("--base-url", metavar="URL", help="The address of the model's server."),
            option("--key-from", metavar="VAR", help="The environment variable that holds its key."),
            option("--key-command", metavar="COMMAND", help="Prints a token. It is run again on expiry."),
            option(
                "-t",
                "--tools",
                metavar="SETS|FILE",
                multiple=True,
                shell_complete=complete_tools,
                help="Ready sets such as files,web,shell; a Python file of functions; or none.  "
                '[default: time, calculate, reading files and, with the "data" extra, queries and charts]',
            ),
            option(
                "--mcp",
                metavar="SERVER",
                multiple=True,
                help="An MCP server's command or URL, or an mcpServers JSON file.",
            ),
            option("--code/--no-code", default=None, help="Have the model call the tools from scripts."),
            option(
                "-s",
                "--system",
                metavar="TEXT",
                multiple=True,
                callback=_joined,
                help="Instructions for the model.",
            ),
            option(
                *names,
                nargs=2,
                multiple=True,
                metavar="NAME VALUE",
                help="A field of the request, such as temperature 0 or reasoning_effort high.",
            ),
            option(
                "--wire-log",
                metavar="FILE",
                expose_value=False,
                callback=_start_wire_log,
                help="Add each exact request and response to this file, with keys masked.",
            ),
            option("--max-steps", type=COUNT, metavar="N", help="Stop a run after this many replies."),
            option("--token-budget", type=COUNT, metavar="N", help="Stop a run after this many tokens."),
            option("--cost-budget", type=AMOUNT, metavar="USD", help="Stop a run at this cost."),
            option("--timeout", type=AMOUNT, metavar="SECONDS", help="Stop a run after this long."),
            option("--sandbox/--no-sandbox", default=None, help="Run shell commands confined, and unasked."),
            option(
                "--yes",
                is_flag=True,
                help="Approve every call, unless it may have run already or must be approved in person, "
                "as to leave the sandbox.",
            ),
        ]
    ):
        command = add(command)
    return command


def _joined(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> str | None:
    """As paragraphs, like git's -m. Click would keep only the last."""
    return "\n\n".join(texts) if texts else None


def _start_wire_log(ctx: click.Context, option: click.Parameter, path: str | None) -> None:
    if path:
        os.environ["TREADLE_WIRE_LOG"] = path if path == "-" else os.path.abspath(os.path.expanduser(path))


def build_agent(*, yes: bool = False, **options: Any) -> Agent[Any]:
    """The agent that these options describe. The user's config file fills in those not given."""
    from treadle.cli.config import layered, read_config

    return agent_from(layered(read_config(), options), yes=yes)


def agent_from(settings: dict[str, Any], *, yes: bool = False) -> Agent[Any]:
    from treadle import Agent
    from treadle.cli.loading import load_servers, tools_from

    tools = [*tools_from(settings), *load_servers(settings.get("mcp", []))]
    if settings.get("code"):
        from treadle.code import code_mode

        tools = [code_mode(tools)]
    return Agent(
        **model_from(settings),
        instructions=settings.get("system", ""),
        tools=tools,
        approve=yes or None,
        settings=settings.get("options"),
        **{limit: settings[limit] for limit in LIMITS if limit in settings},
    )


def model_from(settings: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Agent` that say which model it talks to."""
    variable = settings.get("key_from")
    if variable and not os.environ.get(variable):
        from treadle import UsageError

        # Not repeated, in case it is the key itself.
        raise UsageError("--key-from takes the name of an environment variable that is set.")
    key: Any = os.environ[variable] if variable else None
    if command := settings.get("key_command"):
        from treadle.cli.credentials import token_function

        if variable:
            raise click.UsageError("Give --key-from or --key-command, not both.")
        key = token_function(command)
    return {"model": settings.get("model", "local"), "base_url": settings.get("base_url"), "api_key": key}


def load_agent(target: str) -> Agent[Any]:
    """The agent that `file.py:name` stands for. The name may be left out if the file has just one."""
    from treadle import Agent, UsageError
    from treadle.cli.python_files import load_file

    path, _, name = (target, "", "") if target.endswith(".py") else target.rpartition(":")
    if not path:
        raise UsageError(f"Name the agent as file.py:agent, not {target}.")
    agents = {key: value for key, value in vars(load_file(path)).items() if isinstance(value, Agent)}
    if not name and len(agents) == 1:
        (name,) = agents
    if name not in agents:
        choices = " or ".join(f"{path}:{key}" for key in agents)
        raise UsageError(f"Name one of the file's agents: {choices}." if agents else f"{path} has no Agent.")
    return agents[name]

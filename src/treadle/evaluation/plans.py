"""All that is settled about a case before any is run, so that a mistake costs no request."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NoReturn

from treadle import Agent, Hooks, ModelError, Tool, UsageError, redact
from treadle.code import ToolOfTools, unpacked
from treadle.entries import Configured
from treadle.evaluation import setups
from treadle.evaluation.cases import Case
from treadle.evaluation.contexts import Contexts
from treadle.evaluation.setups import Conditions

AnyTool = Tool[..., Any]


class Team:
    """An agent with every agent and tool that it can reach."""

    def __init__(self, agent: Agent[Any], conditions: Conditions, context: object = None) -> None:
        self.agent, self.conditions = agent, conditions
        self.members = agent.members(context=context)
        self.tools = [tool for member in self.members for tool in member.tools]
        self.names = dict.fromkeys(tool.name for tool in self.tools)
        self.writers = {tool.name for tool in self.tools if not tool.read_only and not runs_scripts(tool)}
        self.contexts = Contexts([need for member in self.members for need in member.context_needs])

    @cached_property
    def facts(self) -> list[Any]:
        return setups.facts(self.agent, self.members, self.conditions)

    @cached_property
    def setup(self) -> dict[str, Any]:
        return setups.describe(self.agent, self.members, self.conditions)


def runs_scripts(tool: AnyTool) -> bool:
    """Such a tool does nothing but make calls, each of which is graded."""
    return isinstance(tool, ToolOfTools)


def _acts(tool: AnyTool) -> bool:
    """By itself, and not through a script or an agent, whose calls are screened one by one."""
    acts = any(isinstance(stage, Tool) for stage in getattr(tool, "stages", [tool]))
    return acts and not (tool.read_only or runs_scripts(tool))


@dataclass(frozen=True)
class Plan:
    case: Case
    team: Team  # with the case's tools
    new_context: Callable[[], object]
    setup: dict[str, Any]
    may_write: bool  # with a real tool, and not just a stand-in
    harmless: Collection[str]  # the tools that have no effect of their own
    digest: str  # of all that its outcome depends on

    def key(self, repeat: int) -> str:
        return self.digest if repeat == 1 else f"{self.digest}-{repeat}"


def plan_all(agent: Agent[Any], cases: Sequence[Case], conditions: Conditions) -> list[Plan]:
    """Loads the models too, which then counts against no case."""
    ids: set[str] = set()
    plain, settled = Team(agent, conditions), []
    for case in cases:
        try:
            if case.id in ids:
                raise UsageError("an earlier case has that id too.")
            ids.add(case.id)
            settled.append(_settle(case, plain))
        except UsageError as error:
            raise UsageError(f"Case {case.id!r}: {error}") from None
    for each in filter(None, (agent, conditions.judge)):
        warm_up(each.replace(instructions=""))
    for member in plain.members[1:]:
        with suppress(ModelError):  # No case may need it. Only a model that is ready knows its address.
            warm_up(Agent(member.models[0]))
    # All now, since a file that is edited during the run is not the one that was loaded.
    return [_plan(case, plain, *each) for case, each in zip(cases, settled, strict=True)]


def _settle(case: Case, plain: Team) -> tuple[Team, Team, Callable[[], object], object]:
    conditions = plain.conditions
    if case.rubric and not conditions.judge:
        raise UsageError("it has a rubric, so name a model with --judge, or judge=.")
    new_context = partial(_context, case, plain)
    context = new_context()
    whole = plain if context is None else Team(plain.agent, conditions, context)
    team, others = whole, {name: None for name in conditions.other_tools if name not in whole.names}
    if case.tools is not None:
        direct = plain.agent.list_tools(context=context)
        own = {tool.name: tool for tool in (*unpacked(direct), *direct)}
        offered = [item for item in case.tools if not (isinstance(item, str) and item in others)]
        tools = [own[_known(item, own)] if isinstance(item, str) else _stand_in(item) for item in offered]
        team = Team(plain.agent.replace(tools=_as_scripted(tools, direct)), conditions, context)
    team.contexts.checked(context)
    for name in (*case.allowed, *case.forbidden):
        _known(name, whole.names | team.names | others)
    for expected in case.calls or ():
        _known(expected.name, team.names | others)
    return whole, team, new_context, context


def _as_scripted(tools: list[AnyTool], direct: list[AnyTool]) -> list[AnyTool]:
    """An agent in code mode stays in it: scripts call all of these but the ones that it offers directly."""
    runner = next((tool for tool in direct if isinstance(tool, ToolOfTools)), None)
    if runner and runner not in tools and (scripted := [tool for tool in tools if tool not in direct]):
        return [runner.with_tools(scripted), *(tool for tool in tools if tool in direct)]
    return tools


def _context(case: Case, team: Team) -> object:
    if make := team.conditions.context:
        try:
            return make(case)
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {error}")
            raise UsageError(f"{setups.name_of(make)} gave no context ({cause}).") from error
    return None if case.context is None else team.contexts.of(case.context)


def _plan(
    case: Case, plain: Team, whole: Team, team: Team, new_context: Callable[[], object], context: object
) -> Plan:
    facts, setup = [setups.case_facts(case), *team.facts], plain.setup
    if callable(team.agent.instructions):  # It may read a file, so its source does not tell all.
        instructions = warm_up(team.agent, context=context)
        facts, setup = [*facts, instructions], setup | {"instructions": redact(instructions)}
    may_write = any(tool in whole.tools for tool in team.tools if tool.name in team.writers)
    harmless = team.names.keys() - {tool.name for tool in team.tools if tool in whole.tools and _acts(tool)}
    return Plan(case, team, new_context, setup, may_write, harmless, setups.digest(facts))


class _Ready(Exception):
    pass


def warm_up(agent: Agent[Any], prompt: str = "Hello.", context: object = None) -> str:
    """Load the model, by going as far as the first request and not making it. Gives its instructions."""

    def stop() -> NoReturn:
        raise _Ready

    chat = agent.replace(tools=(), approve=None, hooks=Hooks(on_request=stop)).chat()
    with suppress(_Ready):
        chat.run(prompt, context=context)
    return next((entry.instructions for entry in chat.log if isinstance(entry, Configured)), "")


def _known(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise UsageError(f"there is no tool {name!r}. The tools are: {', '.join(names) or 'none'}.")
    return name


def _stand_in(definition: dict[str, Any]) -> AnyTool:
    def answer(**arguments: Any) -> Any:
        return definition.get("result", "OK")

    try:
        return Tool.from_schema(definition, answer, read_only=definition.get("read_only") is True)
    except (TypeError, AttributeError):
        raise UsageError('a tool definition needs a "name", and a JSON Schema as its "parameters".') from None

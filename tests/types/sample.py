"""A user's program. It is only type-checked, and each `ignore` marks an error that must be reported."""

# pyright: reportUnnecessaryTypeIgnoreComment=true

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, assert_type

from treadle import Agent, Call, Context, Hooks, Partial, Result, Tool, Toolset


@dataclass
class Refund:
    amount: int


@dataclass
class Refusal:
    why: str


class Mine(Toolset):
    name = "mine"

    def tools(self, user: Context[int]) -> Sequence[Tool[..., Any]]:
        return []


def instructions(user: Context[int]) -> str:
    return f"Serve {user + 1}."


async def allow(call: Call, user: Context[int]) -> bool:
    return user == 1


plain = Agent(tools=[Mine()], instructions=instructions, approve=allow, hooks=Hooks(before=allow))
typed = Agent(output=Refund)
assert_type(plain.run("").output, str)
assert_type(Agent(output=Refund | Refusal).run("").output, Refund | Refusal)
assert_type(Agent(output=Literal["yes", "no"]).run("").output, Literal["yes", "no"])
assert_type(Agent(output=list[Refund]).chat().fork().resume().output, list[Refund])
assert_type(typed.replace(max_steps=3).run("").output, Refund)
assert_type(typed.replace(output=Refusal).run("").output, Refusal)
assert_type(typed.replace(output=None).run("").output, str)
print(typed.run("").output.why)  # type: ignore
typed.replace(max_stepz=3)  # type: ignore
typed.replace(max_steps="3")  # type: ignore
Hooks(prompt=allow)  # type: ignore

for event in typed.stream(""):
    if isinstance(event, Result | Partial):
        assert_type(event.output, Refund)


async def main() -> None:
    async for event in typed.chat().astream(""):
        if isinstance(event, Result):
            assert_type(event.output, Refund)

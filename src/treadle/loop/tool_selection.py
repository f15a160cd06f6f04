"""Which tools a request offers, and the two that Treadle adds when they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from treadle.core.errors import Retry
from treadle.core.state import State
from treadle.core.text import shorten
from treadle.loop.run import Run
from treadle.tools import results
from treadle.tools.catalog import AnyTool, Catalog, Offer
from treadle.tools.signature import Supplied
from treadle.tools.tool import tool

if TYPE_CHECKING:
    from treadle.models.base import LanguageModel

_FEW = 6
_MOST_CHOSEN = 30
_SHARE_OF_WINDOW = 0.4

TheRun = Annotated[Run, Supplied("run")]


@tool(read_only=True)
def read_result(call_id: str, offset: int, run: TheRun) -> str:
    """Read on in a result that was cut, from this character offset."""
    wholes = run.state.window.wholes
    if call_id not in wholes:
        raise Retry(f"no such result was cut. Use one of these ids: {', '.join(list(wholes)[-10:])}")
    if not 0 <= offset < len(wholes[call_id]):
        raise Retry(f"that result has {len(wholes[call_id])} characters.")
    return results.page(call_id, wholes[call_id], offset, run.result_tokens)


@tool(read_only=True)
def find_tools(query: str, run: TheRun) -> str:
    """Search the many other tools by keywords. Those found can then be called."""
    catalog = run.catalog
    found = [catalog.tools[name] for name in catalog.index.best(query, _FEW)]
    if not found:
        examples = ", ".join(list(catalog.tools)[:: len(catalog.tools) // 30 + 1])
        raise Retry(f"no tool matches. Try other keywords. Some of the tools: {examples}")
    return "\n".join(f"{match.name}: {shorten(match.description, 200)}" for match in found)


OWN: dict[str, AnyTool] = {"read_result": read_result, "find_tools": find_tools}


def choose(catalog: Catalog, state: State, model: LanguageModel) -> Offer:
    paging: list[AnyTool] = (
        [read_result] if state.window.wholes and "read_result" not in catalog.tools else []
    )
    budget = model.window * _SHARE_OF_WINDOW if model.window else float("inf")
    too_many = model.max_tools is not None and len(catalog.tools) + len(paging) > model.max_tools
    if not too_many and (catalog.everything.tokens <= budget or len(catalog.tools) <= _FEW):
        return Offer([*catalog.tools.values(), *paging]) if paging else catalog.everything

    chosen: list[AnyTool] = [] if "find_tools" in catalog.tools else [find_tools]
    for name in _wanted(catalog, state)[:_MOST_CHOSEN]:
        budget -= Offer([catalog.tools[name]]).tokens
        if budget < 0 and len(chosen) > 1:
            break
        chosen.append(catalog.tools[name])
    # In a fixed order, so that the same choice makes the same prompt.
    return Offer([*sorted(chosen, key=lambda offered: offered.name), *paging])


def _wanted(catalog: Catalog, state: State) -> list[str]:
    """Most wanted first: what was lately found or used, what suits the request, what was offered before."""
    names: list[str | None] = []
    for call in reversed(state.turn.calls[-_MOST_CHOSEN:]):
        if call.name == "find_tools":
            names += catalog.index.best(str(call.arguments.get("query", "")), _FEW)
        elif used := catalog.find(call.name):
            names += [used.name, used.spec.recover_with]
    names += catalog.index.best(state.turn.request.text, _FEW) if state.turn.request else []
    names += state.configured.tools if state.configured else []
    return [name for name in dict.fromkeys(names) if name is not None and name in catalog.tools]

"""An agent's tools by name, and those of them that a request offers."""

from __future__ import annotations

import contextlib
import inspect
import json
import threading
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from treadle.core.effects import Flow, Invoke
from treadle.core.errors import UsageError
from treadle.core.request import ToolSpec
from treadle.core.text import estimate_tokens, safe_name
from treadle.tools.callback import Callback
from treadle.tools.context import ContextNeed
from treadle.tools.tool import Tool, tool

if TYPE_CHECKING:
    from treadle.tools.search import Index

AnyTool = Tool[..., Any]


class Toolset(ABC):
    """A set of tools that may change, such as an MCP server's."""

    name: str  # goes in front of a tool's name where two would clash

    @abstractmethod
    def tools(self, *args: Any, **kwargs: Any) -> Sequence[AnyTool] | Awaitable[Sequence[AnyTool]]:
        """Called before each step, from any thread. May block, or be async. The same list means no change.

        It is given nothing, unless it has a parameter typed `Context[T]`.
        """

    def close(self) -> None:  # noqa: B027
        """Let go of anything held."""


def definition(spec: ToolSpec) -> str:
    if "catalog" not in spec.wire:
        spec.wire["catalog"] = json.dumps([spec.name, spec.description, spec.parameters])
    return spec.wire["catalog"]  # type: ignore[no-any-return]


class Offer:
    """The tools of one request."""

    def __init__(self, tools: Iterable[AnyTool]) -> None:
        self.specs = tuple(offered.spec for offered in tools)
        self.names = tuple(spec.name for spec in self.specs)
        text = "".join(map(definition, self.specs))
        self.digest = f"{zlib.crc32(text.encode()):08x}-{len(text)}"
        self.tokens = estimate_tokens(text) + 10 * len(self.specs)


class Catalog:
    def __init__(self, tools: Iterable[AnyTool]) -> None:
        self.tools: dict[str, AnyTool] = {}
        for given in tools:
            if not given.is_same_as(self.tools.setdefault(given.name, given)):
                raise UsageError(
                    f"Two tools are called {given.name!r}. Drop or rename one: tool(function, name=...)."
                )
        recoveries = [given.recover_with for given in self.tools.values()]
        while recoveries:
            if (function := recoveries.pop()) and (recovery := tool(function)).name not in self.tools:
                self.tools[recovery.name] = recovery
                recoveries.append(recovery.recover_with)
        self.everything = Offer(self.tools.values())
        self.has_readers = any(given.read_only for given in self.tools.values())

    def find(self, name: str) -> AnyTool | None:
        return self.tools.get(name) or self.tools.get(safe_name(name.removeprefix("functions.")))

    @cached_property
    def context_needs(self) -> list[ContextNeed]:
        return [need for given in self.tools.values() for need in given.context_needs()]

    @cached_property
    def index(self) -> Index:
        from treadle.tools.search import Index

        return Index(self.everything.specs)


class ToolOfTools(Tool[..., Any]):
    """A tool that offers others, and so changes when their toolsets do."""

    sources: ToolSources
    catalog: Catalog

    def take(self, catalog: Catalog) -> None:
        """Offer these from now on."""
        raise NotImplementedError

    def with_tools(self, tools: Iterable[Callable[..., Any] | Toolset]) -> Self:
        """A copy that offers these instead."""
        changed = self.replace()
        changed.sources = ToolSources(tools)
        changed.read_only = changed.sources.only_read
        changed.take(changed.sources.fixed)
        return changed

    def is_same_as(self, other: AnyTool) -> bool:
        return isinstance(other, ToolOfTools) and self.catalog is other.catalog and super().is_same_as(other)

    def context_needs(self) -> list[ContextNeed]:
        return [*super().context_needs(), *self.sources.context_needs, *self.catalog.context_needs]


def unpacked(tools: Iterable[AnyTool]) -> list[AnyTool]:
    """These tools, with each `run_code` followed by those that its scripts can call."""
    every = []
    for given in tools:
        every += [given, *(unpacked(given.catalog.tools.values()) if isinstance(given, ToolOfTools) else ())]
    return every


def _warm_up(list_tools: Callable[[], object]) -> None:
    with contextlib.suppress(Exception):  # It fails again, aloud, when its turn comes.
        if inspect.iscoroutine(listing := list_tools()):
            listing.close()  # It belongs on the run's event loop.


def _bound(lister: Callback, context: object) -> Callable[[], object]:
    if context is None and any(need.required for need in lister.context_needs):
        return tuple
    return lister.bind(lambda what: context if what == "context" else None)


class ToolSources:
    """What was given as `tools=`: fixed tools, and sets that are asked for theirs."""

    def __init__(self, given: Iterable[Callable[..., Any] | Toolset]) -> None:
        self.given = given = list(given)
        self.sets = [item for item in given if isinstance(item, Toolset)]
        self.fixed = Catalog(tool(item) for item in given if not isinstance(item, Toolset))
        self._listers = [Callback(toolset.tools) for toolset in self.sets]
        self._holders = [
            each
            for each in self.fixed.tools.values()
            if isinstance(each, ToolOfTools) and each.sources.may_change
        ]
        self.may_change: bool = bool(self.sets or self._holders)
        self.only_read = not self.may_change and all(each.read_only for each in self.fixed.tools.values())
        self._latest: tuple[list[Sequence[AnyTool]], list[Catalog], Catalog] = [], [], self.fixed

    def close(self) -> None:
        for toolset in self.sets:
            toolset.close()
        for holder in self._holders:
            holder.sources.close()

    @property
    def context_needs(self) -> list[ContextNeed]:
        return [need for lister in self._listers for need in lister.context_needs]

    def current(self, context: object) -> Flow[Catalog]:
        """Asks the sets. One that needs a context has no tools without it."""
        known, known_held, catalog = self._latest
        listers = [_bound(lister, context) for lister in self._listers]
        for lister in () if known else listers[1:]:  # Servers are slow to start, so they start together.
            threading.Thread(target=_warm_up, args=(lister,), daemon=True).start()
        lists: list[Sequence[AnyTool]] = []
        for lister in listers:
            lists.append((yield Invoke(lister)))
        held: list[Catalog] = []
        for holder in self._holders:
            held.append((yield from holder.sources.current(context)))
        if lists != known or held != known_held:
            fixed = self.fixed.tools.copy()
            for holder, inner in zip(self._holders, held, strict=True):
                fixed[holder.name] = renewed = holder.replace()
                renewed.take(inner)
            catalog = Catalog([*fixed.values(), *self._named_apart(lists)])
            self._latest = lists, held, catalog
        return catalog

    def _named_apart(self, lists: list[Sequence[AnyTool]]) -> Iterable[AnyTool]:
        uses = Counter([*self.fixed.tools, *(given.name for tools in lists for given in tools)])
        for toolset, tools in zip(self.sets, lists, strict=True):
            for given in tools:
                if uses[given.name] > 1:
                    name, number = safe_name(f"{toolset.name[:24]}_{given.name}"), 1
                    while uses[name]:
                        number += 1
                        name = safe_name(f"{toolset.name[:24]}{number}_{given.name}")
                    uses[name] += 1
                    given = given.replace(name=name)
                yield given

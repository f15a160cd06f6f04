"""The `run_code` tool: what the model is told of it, and how one call to it goes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from treadle.code.functions import Functions
from treadle.code.script_limits import ScriptLimits
from treadle.core import notes
from treadle.core.effects import Flow, Spawn, Wait
from treadle.core.entries import Launched
from treadle.core.errors import Retry, UsageError
from treadle.core.slot import Slot
from treadle.core.text import estimate_tokens, shorten
from treadle.loop.handoffs import Handoff
from treadle.loop.scripts import Diverged, Script, ScriptCalls
from treadle.tools.catalog import Catalog, Toolset, ToolSources
from treadle.tools.results import ToolOutput, as_text
from treadle.tools.schema import Json
from treadle.tools.tool import tool

if TYPE_CHECKING:
    from treadle.code.sandbox import Sandbox

_MOST_LISTED_TOKENS = 4000
_MOST_NAMED_TOKENS = 1000
_FOUND_AT_ONCE = 8
_MOST_ATTACHED = 10
_MOST_SURPRISES = 20
_LONGEST_SCRIPT = 200_000

_ABOUT = """\
Run a Python script that calls the functions below. Do loops, filters and sums in it: you see only what \
it prints and the value of its last expression. Nothing is kept between scripts. Types are checked first.
Call functions plainly. To overlap reads: `await asyncio.gather(*[f(x) for x in xs])`. A call that fails \
raises RuntimeError; one that the user denies, PermissionError.
It is a subset of Python, with no files, network or environment. Import only: json re math datetime time \
random asyncio collections itertools functools dataclasses csv statistics decimal hashlib base64 bisect \
copy typing. No yield, del, getattr, @property, exception classes or keywords to gather. map() and key= \
cannot call these functions, and take a lambda, not d.get. The clock stands still."""
_SEARCH = """\
There are {count} functions, too many to describe here. First run `find_functions("some keywords")` to see \
those that you need. Some names: {names}"""


def run_code(code: str) -> object:
    raise UsageError("run_code works only as an agent's own tool: Agent(tools=[code_mode([...])]).")


class RunCode(Script):
    def __init__(self, tools: Iterable[Callable[..., Any] | Toolset], limits: ScriptLimits) -> None:
        super().__init__(run_code, takes_masks=True)  # That is for each call in it to say.
        self.limits = limits
        self.sources = ToolSources(tools)
        self.read_only = self.sources.only_read
        self.take(self.sources.fixed)

    def take(self, catalog: Catalog) -> None:
        if any(isinstance(given, Handoff) for given in catalog.tools.values()):
            raise UsageError(
                "A script cannot hand off. Give the handoff to the agent, beside code_mode(...)."
            )
        self.catalog, self._functions = catalog, Functions(catalog)
        listing = self._functions.describe(catalog.tools)
        if estimate_tokens(listing) > _MOST_LISTED_TOKENS:
            finder = tool(_finder(catalog, self._functions), read_only=True)
            self.catalog = Catalog([*catalog.tools.values(), finder])
            self._functions = Functions(self.catalog)
            names = [self._functions.name_of[name] for name in catalog.tools]
            every = estimate_tokens(" ".join(names)) // _MOST_NAMED_TOKENS + 1
            listing = _SEARCH.format(count=len(names), names=" ".join(names[::every]))
        self._set({"description": f"{_ABOUT}\n\n{listing}"})

    def perform(self, values: Json, calls: ScriptCalls) -> Flow[object]:
        from treadle.code.sandbox import Sandbox, WorkerLost

        if len(values["code"]) > _LONGEST_SCRIPT:
            raise Retry(f"the script is longer than {_LONGEST_SCRIPT:,} characters, so it was not run.")
        launched = calls.launch(Launched(datetime.now().astimezone().isoformat(), os.urandom(16).hex()))
        new_sandbox = partial(Sandbox, values["code"], self._functions, self.limits, launched, calls)
        try:
            try:
                ended = yield from _to_its_end(new_sandbox(), calls)
            except WorkerLost:
                calls.taken = 0
                ended = yield from _to_its_end(new_sandbox(), calls)
        except Diverged as diverged:
            instead = f"calls {notes.spell(diverged.instead)}" if diverged.instead else "does not"
            raise Retry(
                "the script was stopped, since its replay took another path. "
                f"It had called {notes.spell(diverged.logged)}, and now it {instead}."
            ) from None
        return self._output(ended.printed, ended.value, calls.logged)

    def _output(self, printed: str, value: Any, slots: list[Slot]) -> ToolOutput:
        text, most = "" if value is None else as_text(value, []), self.limits.max_output
        if len(text) > most:
            value = text = f"{text[:most]}\n[The other {len(text) - most:,} characters are left out.]"
        remarks = _surprises(slots)
        if printed or remarks or value is None:
            parts = [printed.removesuffix("\n"), text, remarks]
            value = "\n".join(filter(None, parts)) or f"Done, with no output. Calls made: {len(slots)}."
        if attached := [file for slot in slots for file in slot.call.attachments]:
            left_out = [f"[Only the last {_MOST_ATTACHED} files are shown.]"] * (
                len(attached) > _MOST_ATTACHED
            )
            value = [value, *left_out, *attached[-_MOST_ATTACHED:]]
        return ToolOutput(value, list(dict.fromkeys(path for slot in slots for path in slot.call.files)))


def _to_its_end(sandbox: Sandbox, calls: ScriptCalls) -> Flow[Sandbox]:
    made: list[Slot] = []
    with closing(sandbox):
        while True:
            job = sandbox.job(made)
            yield Spawn(job)  # Never in place, so that a cancel need not wait for a long computation.
            yield Wait((job,))
            if not (wanted := job.result()):
                return sandbox
            made = yield from calls.make(wanted)


def _surprises(slots: list[Slot]) -> str:
    """Writes that did not go as the script had them. It may have caught the error, and said nothing."""
    lines = []
    for slot in slots:
        if slot.call.error is not None and (slot.denied or slot.write):
            content = slot.outcome.content if slot.outcome else ""
            lines.append(f"{notes.spell(slot.call)}: {shorten(slot.call.cause or content, 300)}")
        elif slot.edited:
            lines.append(f"{notes.spell(slot.proposed)}: a reviewer made it {notes.spell(slot.call)}")
    if len(lines) > _MOST_SURPRISES:
        lines[_MOST_SURPRISES:] = [
            f"{len(lines) - _MOST_SURPRISES:,} more calls failed, or were denied or edited."
        ]
    return "\n".join(f"[{line}]" for line in lines)


def _finder(catalog: Catalog, functions: Functions) -> Callable[[str], str]:
    def find_functions(query: str) -> str:
        """The signatures of the functions that best match these keywords."""
        return functions.describe(catalog.index.best(query, _FOUND_AT_ONCE)) or "None. Try other keywords."

    return find_functions

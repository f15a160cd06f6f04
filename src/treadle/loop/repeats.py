"""Whether a call may do again what a write of unknown outcome did, by any route and in any spelling."""

from __future__ import annotations

from treadle.core.messages import Call
from treadle.core.writes import Write
from treadle.loop.chains import Chain
from treadle.loop.run import Run
from treadle.tools.catalog import AnyTool
from treadle.tools.gist import gist
from treadle.tools.tool import Tool


def may_repeat(run: Run, call: Call, tool: AnyTool) -> bool:
    elsewhere, writes = run.journal.root.earlier, run.state.writes
    if not (writes.unsafe or elsewhere):
        return False
    # A script that failed can leave thousands, and the next one is not to look through them at each call.
    if tool not in writes.gists:
        writes.gists[tool] = _gists(run, tool, _unsafe(run))
    if _match(call, tool, writes.gists[tool]):
        return True
    if not isinstance(tool, Chain):
        return False
    # The chain's own earlier steps are covered by the comparison of the whole calls, above.
    others = [write for write in _unsafe(run) if write.stage is None or write.call.name != call.name]
    for stage, step in enumerate(tool.stages):
        if isinstance(step, Tool):
            earlier = _gists(run, step, others)
            # A later step's arguments are not known in advance, so they may be the same.
            if earlier and (stage > 0 or _match(call, step, earlier)):
                return True
    return False


def _unsafe(run: Run) -> list[Write]:
    elsewhere = run.journal.root.earlier
    return [*run.state.writes.unsafe, *(elsewhere.writes if elsewhere else ())]


def _gists(run: Run, tool: AnyTool, writes: list[Write]) -> set[str | None]:
    """None stands for a later step's input, which is not saved, and so may have been anything."""
    return {None if write.stage else _gist(run, write, tool) for write in writes if write.tool == tool.name}


def _match(call: Call, tool: AnyTool, earlier: set[str | None]) -> bool:
    return bool(earlier) and (None in earlier or gist(tool, call.arguments) in earlier)


def _gist(run: Run, write: Write, tool: AnyTool) -> str:
    gists = elsewhere.gists if (elsewhere := run.journal.root.earlier) else run.gists
    if (write, tool) not in gists:
        gists[write, tool] = gist(tool, write.call.arguments)
    return gists[write, tool]

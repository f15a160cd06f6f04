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
    elsewhere = run.journal.root.earlier
    unsafe = [*run.state.writes.unsafe, *(elsewhere.writes if elsewhere else ())]
    if not unsafe:
        return False
    if _match(run, call, tool, [write for write in unsafe if write.tool == tool.name]):
        return True
    # The chain's own earlier steps are covered by the comparison of the whole calls, above.
    others = [write for write in unsafe if write.stage is None or write.call.name != call.name]
    for stage, step in enumerate(tool.stages if isinstance(tool, Chain) else ()):
        if isinstance(step, Tool):
            earlier = [write for write in others if write.tool == step.name]
            # A later step's arguments are not known in advance, so they may be the same.
            if earlier and (stage > 0 or _match(run, call, step, earlier)):
                return True
    return False


def _match(run: Run, call: Call, tool: AnyTool, earlier: list[Write]) -> bool:
    if not earlier:
        return False
    wanted = gist(tool, call.arguments)
    # What a later step was given is not saved, so it may have been anything.
    return any(write.stage or _gist(run, write, tool) == wanted for write in earlier)


def _gist(run: Run, write: Write, tool: AnyTool) -> str:
    gists = elsewhere.gists if (elsewhere := run.journal.root.earlier) else run.gists
    if (write, tool) not in gists:
        gists[write, tool] = gist(tool, write.call.arguments)
    return gists[write, tool]

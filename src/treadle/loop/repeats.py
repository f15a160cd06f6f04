"""Whether a call may do again what a write of unknown outcome did, by any route and in any spelling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle.core.messages import Call
from treadle.core.writes import Write
from treadle.loop.chains import Chain
from treadle.tools.catalog import AnyTool
from treadle.tools.gist import gist
from treadle.tools.tool import Tool

if TYPE_CHECKING:
    from treadle.loop.run import Run


class Repeats:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._gists: dict[tuple[Write, AnyTool], str] = {}

    def include(self, call: Call, tool: AnyTool) -> bool:
        unsafe = self._run.state.writes.unsafe
        if not unsafe:
            return False
        if self._match(call, tool, [write for write in unsafe if write.tool == tool.name]):
            return True
        # The chain's own earlier steps are covered by the comparison of the whole calls, above.
        others = [write for write in unsafe if write.stage is None or write.call.name != call.name]
        for stage, step in enumerate(tool.stages if isinstance(tool, Chain) else ()):
            if isinstance(step, Tool):
                earlier = [write for write in others if write.tool == step.name]
                # A later step's arguments are not known in advance, so they may be the same.
                if earlier and (stage > 0 or self._match(call, step, earlier)):
                    return True
        return False

    def _match(self, call: Call, tool: AnyTool, earlier: list[Write]) -> bool:
        if not earlier:
            return False
        wanted = gist(tool, call.arguments)
        # What a later step was given is not saved, so it may have been anything.
        return any(write.stage or self._gist(write, tool) == wanted for write in earlier)

    def _gist(self, write: Write, tool: AnyTool) -> str:
        if (write, tool) not in self._gists:
            self._gists[write, tool] = gist(tool, write.call.arguments)
        return self._gists[write, tool]

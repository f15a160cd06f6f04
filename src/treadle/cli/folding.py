"""Keeps a script's many calls from flooding the terminal."""

from __future__ import annotations

from collections import Counter

from treadle import Call
from treadle.cli.sanitise import one_line

_SHOWN = 5  # of each tool's successes, and of its failures


class Folding:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[tuple[str, bool]]] = {}  # by script, then by tool and failure

    def hides(self, call: Call) -> bool:
        """Counts a finished call."""
        if not call.script:
            return False
        counts, kind = self._counts.setdefault(call.script, Counter()), (call.name, call.error is not None)
        counts[kind] += 1
        return counts[kind] > _SHOWN

    def lines(self, script: str | None = None) -> list[str]:
        """What has been hidden, of one script or of all."""
        return [
            _line(name, failed, count - _SHOWN)
            for id, counts in self._counts.items()
            for (name, failed), count in counts.items()
            if script in (id, None) and count > _SHOWN
        ]

    def end(self, script: str | None = None) -> list[str]:
        lines = self.lines(script)
        for id in [script] if script else list(self._counts):
            self._counts.pop(id, None)
        return lines


def _line(name: str, failed: bool, count: int) -> str:
    calls = ("failed " if failed else "") + ("call" if count == 1 else "calls")
    return f"… {count:,} more {calls} to {one_line(name)}"

"""What a call would do, for the person who is asked to approve it."""

import os
import re
from difflib import unified_diff
from typing import Any

from treadle import Call, Retry, Tool, UsageError
from treadle.documents.charsets import checked
from treadle.toolbox import shell
from treadle.toolbox.masks import Masked
from treadle.toolbox.saving import Change
from treadle.toolbox.workspace import explained
from treadle.toolbox.writing import PLANS

# Comparing can take quadratic time, so a longer stretch of changes is shown as all out, then all in.
MAX_COMPARED_LINES = 2_000
_CONTEXT = 3


def preview(call: Call, tool: Tool[..., Any] | None) -> str | None:
    """The exact command, or a unified diff; None if the call's arguments are all that there is to show.

    The text comes from a model and from files: escape it for wherever it is shown.
    """
    if tool is None:
        return None
    # By the function, as another's `write_file` may write elsewhere, and ours may have another name.
    function, bound = tool.unwrapped
    arguments = call.arguments | bound
    if function in shell.RUNNERS:
        return str(arguments["command"])
    if (plan := next((plan for ready, plan in PLANS.items() if function is ready.function), None)) is None:
        return None
    try:
        with explained(arguments.get("path", "")):
            return _diff(plan(**arguments))
    except Retry:  # It would fail now, though an earlier call may change that.
        return None


def _diff(change: Change) -> str:
    name = os.path.relpath(change.target)
    header = ["--- /dev/null" if change.before is None else f"--- a/{name}", f"+++ b/{name}"]
    header += [f"+++ b/{link} (a hard link to it)" for link in change.links]
    before, after = (
        data.decode(change.codec, "replace").removeprefix("\ufeff")
        for data in (change.before or b"", change.after)
    )
    try:
        checked(before, change.before or b"", name)
    except UsageError:
        before = "(binary contents)"
    # A carriage return stays in its line, to be seen, unless all lines end alike both before and after.
    ends = [set(re.findall(r"\r\n?|\n", text)) for text in (before, after)]
    end = "\r\n" if ends[0] == {"\r\n"} and ends[1] <= ends[0] else "\n"
    old, new = (text.removesuffix(end).split(end) if text else [] for text in (before, after))
    if old == new and change.before not in (None, change.after):
        return "\n".join([*header, "(only the last line's end or the encoding changes)"])
    return Masked(before, change.bare).hidden_in("\n".join(header + _hunks(old, new)))


def _hunks(old: list[str], new: list[str]) -> list[str]:
    """Compare only what lies between the lines that both start and end with."""
    start = max(_shared(old, new) - _CONTEXT, 0)
    old, new = old[start:], new[start:]
    tail = max(_shared(old[_CONTEXT:][::-1], new[_CONTEXT:][::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    if min(len(old), len(new)) > MAX_COMPARED_LINES:
        lines = [f"@@ -1,{len(old)} +1,{len(new)} @@", *(f"-{x}" for x in old), *(f"+{x}" for x in new)]
    else:
        lines = list(unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]
    return [
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line) if line[0] == "@" else line
        for line in lines
    ]


def _shared(old: list[str], new: list[str]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))

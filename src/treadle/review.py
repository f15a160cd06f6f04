"""What a person is shown of a call that waits for approval. Every interface shows this, and all of it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from treadle import Call, Tool, toolbox
from treadle.toolbox import shell

# Python calls these printable, but they leave no mark: fillers and variation selectors.
_BLANK = r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"


class Question(NamedTuple):
    """Each character of each text leaves a mark, so no text can hide or pass for another."""

    name: str
    preview: str | None  # a ready tool's command or diff
    is_diff: bool
    arguments: str  # those that the preview does not show
    warning: str

    @classmethod
    def about(cls, call: Call, tool: Tool[..., Any] | None) -> Question:
        """It blocks: the preview of an edit reads the file."""
        preview = toolbox.preview(call, tool)
        is_diff = bool(tool and preview is not None and tool.unwrapped[0] not in shell.RUNNERS)
        others = dict(call.arguments)
        if is_diff:
            others.clear()
        elif preview is not None:
            others.pop("command", None)
        shown = preview and visible(preview)
        return cls(_line(call.name), shown, is_diff, _listed(others), _line(call.warning))


def visible(text: str) -> str:
    """The text, with all that is not a mark, a plain space, a tab or a newline written as an escape."""
    marked = "".join(char if char.isprintable() or char in "\n\t" else _spell(char) for char in text)
    return re.sub(_BLANK, lambda found: _spell(found[0]), marked)


def _line(text: str) -> str:
    return visible(text).replace("\n", _spell("\n"))


def _listed(arguments: Mapping[str, Any]) -> str:
    return "\n".join(f"{_line(name)}: {_value(value)}" for name, value in arguments.items())


def _value(value: object) -> str:
    if isinstance(value, str) and "\n" in value:
        # Indented, or a line could pass for another argument.
        return '"' + visible(value).replace("\n", "\n    ") + '"'
    return visible(json.dumps(value, ensure_ascii=False, default=str))


def _spell(char: str) -> str:
    return char.encode("unicode_escape").decode()

"""Undoing what a turn did to files."""

from __future__ import annotations

from typing import Any

from treadle import Chat, entries
from treadle.review import visible
from treadle.serve.ag_ui_messages import Json
from treadle.undo import Undo


def offer(chat: Chat[Any], labels: Json) -> Json:
    """The part of a view that says what can be undone, and what came of the last undo. It blocks."""
    done = labels.get("undo")
    done = done if done and done["position"] == len(chat.log) else {}
    has_written = any(isinstance(entry, entries.Started | entries.Nested) for entry in chat.log)
    turn = Undo(chat).last if has_written else None
    paths = [visible(path) for path in turn.paths] if turn else []
    what = paths[0] if len(paths) == 1 else f"{len(paths):,} files"
    return {
        "undo": f"Undo the changes to {what}" if paths else "",
        "redo": done.get("redo", False),
        "report": done.get("report", ""),
    }


def perform(chat: Chat[Any], *, back: bool) -> Json:
    """Gives the labels to save. It blocks."""
    report = Undo(chat).undo() if back else Undo(chat).redo()
    can_redo = back and bool(report.restored or report.removed)
    return {"undo": {"position": len(chat.log), "report": visible(str(report)), "redo": can_redo}}

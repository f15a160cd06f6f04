"""Asking questions of tables in SQL."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from treadle import Retry, Tool, Transcript, UsageError, in_script
from treadle.tables import Watch, wording
from treadle.toolbox.table_files import TableFiles

if TYPE_CHECKING:
    from treadle.tables.database import Answer

P = ParamSpec("P")
R = TypeVar("R")

MAX_ROWS = 100
SCRIPT_ROWS = 100_000
MAX_CHARACTERS = 8_000
_ROWS_OF_MANY = 20  # Part of a long result is only an example, so less of it is worth reading.

_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


class Stoppable(Tool[P, R]):
    """Called directly, it blocks. An agent runs it as an async tool, since only those hear of a cancel."""

    def bind(self, values: dict[str, Any], supply: Callable[[str], Any]) -> Callable[[], Any]:
        call = super().bind(values, supply)

        async def run() -> R:
            import asyncio

            _watch.set(watch := Watch())
            try:
                return await asyncio.to_thread(call)
            finally:
                watch.stop()

        return run


def ask(sql: str, files: TableFiles, limit: int) -> Answer:
    from treadle.tables import database

    try:
        answer = database.run(sql, lambda named: files.find(*named), limit, _watch.get() or Watch())
    except UsageError as error:
        raise Retry(str(error)) from None
    answer.notes[:0] = files.notes
    return answer


def as_text(answer: Answer) -> str:
    from treadle.tables.database import LONGEST_CELL

    lines = [wording.line(answer.names, 200)]
    room = MAX_CHARACTERS
    for row in answer.rows[: MAX_ROWS if answer.total <= MAX_ROWS else _ROWS_OF_MANY]:
        if room > 0:
            lines.append(wording.line(row, LONGEST_CELL))
            room -= len(lines[-1])
    shown = len(lines) - 1
    if shown < answer.total:
        lines.append(
            f"[The first {shown} of {answer.total:,} rows. Use SUM, GROUP BY or WHERE, or LIMIT and OFFSET.]"
        )
    elif not shown:
        lines.append("[No rows.]")
    return "\n".join([*lines, *map(wording.note, answer.notes)])


def _as_data(answer: Answer) -> dict[str, Any]:
    from treadle.tables.database import LONGEST_CELL

    if any(isinstance(cell, str) and len(cell) > LONGEST_CELL for row in answer.rows for cell in row):
        raise Retry(f"A cell has over {LONGEST_CELL:,} characters. Take part of it, with substr().")
    if answer.total > len(answer.rows):
        raise Retry(f"That gives {answer.total:,} rows, and a script can take {SCRIPT_ROWS:,}. Use LIMIT.")
    if len(set(answer.names)) < len(answer.names):
        raise Retry("Two columns have the same name. Rename one with AS.")
    rows = ([float(cell) if isinstance(cell, Decimal) else cell for cell in row] for row in answer.rows)
    return {"rows": [dict(zip(answer.names, row, strict=True)) for row in rows], "notes": answer.notes}


def _query_data(sql: str, transcript: Transcript | None = None, *, folder: bool) -> Any:
    """Run SQL on a CSV, Excel, Parquet or JSON file, for totals and counts: SELECT * FROM 'file.csv'"""
    files = TableFiles(transcript, folder)
    return _as_data(ask(sql, files, SCRIPT_ROWS)) if in_script() else as_text(ask(sql, files, MAX_ROWS))


query_data: Tool[..., str] = Stoppable(partial(_query_data, folder=True), name="query_data", read_only=True)
query_attached: Tool[..., str] = Stoppable(
    partial(_query_data, folder=False), name="query_data", read_only=True
)
query_data.returns = query_attached.returns = {
    "properties": {
        "rows": {"type": "array", "items": {"type": "object"}},
        "notes": {"type": "array", "items": {"type": "string"}, "description": "print these"},
    },
    "required": ["rows", "notes"],
}

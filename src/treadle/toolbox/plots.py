"""A chart of a query's result."""

from functools import partial
from typing import Literal

from treadle import Retry, Tool, ToolOutput, Transcript
from treadle.tables import wording
from treadle.toolbox.queries import Stoppable, as_text, ask
from treadle.toolbox.table_files import TableFiles

Kind = Literal["line", "bar", "scatter"]

MAX_POINTS = 100_000


def _plot_data(
    sql: str, kind: Kind = "bar", title: str = "", transcript: Transcript | None = None, *, folder: bool
) -> ToolOutput:
    """Draw a chart, graph or plot from a file: SELECT x, y FROM 'file.csv'"""
    from treadle.toolbox.charts import Chart, draw

    answer = ask(sql, TableFiles(transcript, folder), MAX_POINTS)
    if answer.total > MAX_POINTS:
        raise Retry(f"That is {answer.total:,} rows, and a chart takes {MAX_POINTS:,}. Use GROUP BY.")
    numeric = [wording.is_number(each) for each in answer.types]
    if not answer.rows or not any(numeric[1:] or [False]):
        raise Retry(
            f"A chart needs rows with x first, and then a number for y. This gave:\n{as_text(answer)}"
        )
    chart = Chart.of(answer.names, numeric, answer.rows)
    answer.notes.extend(chart.notes)
    path = draw(chart, kind, title)
    return ToolOutput(f"The user was given a {kind} chart of:\n{as_text(answer)}", files=[path])


plot_data: Tool[..., ToolOutput] = Stoppable(
    partial(_plot_data, folder=True), name="plot_data", read_only=True
)
plot_attached: Tool[..., ToolOutput] = Stoppable(
    partial(_plot_data, folder=False), name="plot_data", read_only=True
)

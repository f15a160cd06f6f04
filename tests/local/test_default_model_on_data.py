"""Questions about a table, on the real default model and with the command's tools."""

import pytest

from treadle import Agent
from treadle.cli.loading import load_tools

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

SALES = """date,region,revenue
2026-01-05,North,1204.50
2026-01-19,South,873.25
2026-02-02,North,2310.00
2026-02-16,South,655.75
2026-03-09,North,1980.10
2026-03-23,South,1432.40
"""


@pytest.mark.parametrize(
    ("question", "figures"),
    [
        ("What was the total revenue in sales.csv?", ["8456"]),
        ("What was the total revenue in sales.csv by month?", ["2077.75", "2965.75", "3412.5"]),
    ],
)
def test_revenue(question, figures, tmp_path, monkeypatch):
    (tmp_path / "sales.csv").write_text(SALES)
    monkeypatch.chdir(tmp_path)
    result = Agent(tools=load_tools(["default"])).run(question)
    assert [figure for figure in figures if figure not in result.text.replace(",", "")] == [], result.calls

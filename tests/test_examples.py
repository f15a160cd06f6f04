"""Runs each example as a program, against a scripted provider and stand-ins for the services."""

import runpy
from pathlib import Path

import pytest
from fakes.provider import FakeProvider, use
from toolbox.stand_ins import Services

from treadle import Agent

EXAMPLES = Path(__file__).parent.parent / "examples"


def repeat(request):
    """Answer with what the tools said, so that the output shows that they ran."""
    return " ".join(request.results)


SCRIPTS = {
    "by_hand": [use("add", a=3, b=2), repeat, use("subtract", a=1, b=2), repeat],
    "late_orders": [
        use(
            "run_code", code="len([refund(o['id'], o['total']) for o in list_orders() if o['days_late'] > 7])"
        ),
        repeat,
    ],
    "revenue": [
        use("query_data", sql="SELECT sum(revenue) FROM 'sales.csv'"),
        repeat,
        use("plot_data", sql="SELECT region, sum(revenue) FROM 'sales.csv' GROUP BY 1"),
        "Here it is.",
    ],
    "tip_and_weather": [[use("calculate", expression="48 * 15%"), use("get_weather", city="Tokyo")], repeat],
    "website_assistant": [
        "It costs $60.",
        use("record_unknown_question", question="Do you rent out tandems?"),
        "I will ask.",
        use("record_user_details", email="sam@example.com"),
        "Thank you.",
    ],
    "stock_analyst": [
        use("get_stock", ticker="FB"),
        use("search_web", query="Facebook ticker"),
        use("get_stock", ticker="META"),
        repeat,
    ],
}
EXPECTED = {
    "by_hand": ["= 5\n5\n", "= -1\n-1\n"],
    "late_orders": ["like it.\nRefunded 30.00 for order 50.\nRefunded", "order 200.\n4\n"],
    "revenue": ["8456.00", ".png"],
    "tip_and_weather": ["7.2", "18.5°C", "done: "],
    "website_assistant": ["$60", '"Do you rent out tandems?"', '"sam@example.com"'],
    "stock_analyst": ["'FB'}): failed", "612.50 USD", ".png"],
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives what an example printed, followed by the records that it saved."""

    def run(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out + "".join(path.read_text() for path in tmp_path.glob("*.csv"))

    with Services() as services:
        for name, value in {**services.environment, "TREADLE_RECORDS": str(tmp_path)}.items():
            monkeypatch.setenv(name, value)
        yield run


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_runs(name, run, monkeypatch, tmp_path):
    with FakeProvider(*SCRIPTS[name]) as provider:
        monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
        monkeypatch.setenv("TREADLE_MODEL", "openai:fake")
        monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "fake-key-0123456789")
        output = run(name)
    assert not provider.steps
    assert [text for text in EXPECTED[name] if text not in output] == [], output


@pytest.mark.parametrize("name", SCRIPTS)
def test_loading_an_example_gives_its_agent_and_runs_nothing(name, capsys):
    assert isinstance(runpy.run_path(str(EXAMPLES / f"{name}.py"))["agent"], Agent)
    assert capsys.readouterr().out == ""

import subprocess
import sys
from pathlib import Path

import pytest

from treadle import Agent, Image, Retry
from treadle.testing import ScriptedModel, call
from treadle.toolbox import get_stock, get_weather, search_web, tool_set

pytestmark = pytest.mark.usefixtures("services")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))


def dropped(request):
    return None


def test_a_search_gives_summaries_and_addresses():
    address = "https://crafts.example/treadle"
    assert search_web("pedal") == f"1. How a treadle works: A pedal keeps the wheel turning.\n{address}"
    news = "1. How a treadle works (The Wire, 2026-12-31): A pedal keeps the wheel turning."
    assert search_web("pedal", news=True) == f"{news}\n{address}"


def test_results_are_few_and_short(services):
    services.articles = [("Loom", f"https://a.example/{number}", "long\n" * 200) for number in range(9)]
    lines = search_web("loom").split("\n")
    assert len(lines) == 10
    assert max(map(len, lines)) < 310


@pytest.mark.parametrize(
    ("outage", "message"),
    [
        (None, "Nothing was found"),
        (lambda request: (202, "Slow down"), "blocked"),
        (dropped, "not be reached"),
    ],
)
def test_a_failed_search(services, outage, message):
    services.outage = outage
    with pytest.raises(Retry, match=message):
        search_web("xyzzy")


def test_weather():
    assert get_weather("tokyo").split("\n") == [
        "Tokyo, Japan now: 18.5°C (65°F), partly cloudy, wind 11.2 km/h.",
        "Today: overcast, 12°C (54°F) to 20°C (68°F).",
        "Tomorrow: rain, -0.5°C (31°F) to 9°C (48°F).",
        "Source: Open-Meteo.com",
    ]


def test_a_region_picks_the_smaller_place(services):
    assert get_weather("Paris").startswith("Paris, Île-de-France, France")
    assert get_weather("Paris, Texas").startswith("Paris, Texas, United States")
    assert services.requests[-1].query["latitude"] == "33.66"


@pytest.mark.parametrize(
    ("outage", "message"),
    [
        (None, "No place called Atlantis"),
        (lambda request: (429, {"error": True, "reason": "Daily limit exceeded"}), "429.*Daily limit"),
        (lambda request: (200, "<html>Log in to the Wi-Fi</html>"), "sent no data"),
        (dropped, "No answer from Open-Meteo"),
    ],
)
def test_failed_weather(services, outage, message):
    services.outage = outage
    with pytest.raises(Retry, match=message):
        get_weather("Atlantis")


def test_a_stock_gives_figures_and_a_chart(folder):
    output = get_stock("$meta")
    assert output.value == (
        "META close: 612.50 USD on 2026-12-31. It was 500 on 2026-01-16 (+22.5% since). "
        "Low 500, high 612.50. The user was given a chart."
    )
    assert Image(output.files[0]).media_type == "image/png"
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (("AAPL", "5d", "High"), "AAPL high: 202 USD"),
        (("^GSPC", "max", "Volume"), "^GSPC volume: 12000000 shares"),
    ],
)
def test_other_periods_and_columns(arguments, start):
    assert get_stock(*arguments).value.startswith(start)


@pytest.mark.parametrize(
    ("ticker", "outage", "message"),
    [
        ("FB", None, "no stock with the ticker FB"),
        ("../META?", None, "no stock with the ticker"),
        ("META", dropped, "could not be reached"),
        ("DOWN", lambda request: (503, "<html>Will be right back</html>"), "could not be reached"),
        ("DENIED", lambda request: (401, {"finance": {"error": {}}}), "could not be reached"),
        ("META", lambda request: (429, "Too Many Requests"), "limiting requests"),
    ],
)
def test_an_unknown_ticker_is_not_a_network_failure(services, ticker, outage, message):
    services.outage = outage
    with pytest.raises(Retry, match=message):
        get_stock(ticker)


def test_an_old_ticker_is_steered_to_a_search_and_back(driver):
    script = [
        call("get_stock", ticker="FB"),
        call("search_web", query="Facebook ticker"),
        call("get_stock", ticker="META"),
        "Done.",
    ]
    result = driver.run(Agent(ScriptedModel(script), tools=tool_set("stocks")), "Show me Facebook's stock")
    failed, search, found = result.calls
    assert "search_web" in failed.content
    assert "from FB to META" in search.content
    assert "612.50" in found.content
    assert Path(found.files[0]).exists()


@pytest.mark.slow
def test_another_servers_cookies_stay_out_of_yfinances_own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "users"))
    # In a process of its own, since yfinance opens its cache once.
    subprocess.run(
        [sys.executable, "-c", "from treadle import toolbox; toolbox.get_stock('META')"], check=True
    )
    assert not (tmp_path / "users" / "py-yfinance").exists()
    assert list((tmp_path / "yfinance").glob("*.db"))


def test_a_wrong_column_is_not_taken_for_an_outage():
    with pytest.raises(Retry, match="must be one of Open"):
        get_stock("META", column="Price")

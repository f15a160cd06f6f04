import subprocess
import sys
import time
from datetime import datetime

import pytest

from treadle import UsageError, toolbox
from treadle.toolbox import clock


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("UTC0", "23:30 UTC on Thursday, December 31, 2026"),
        ("IST-5:30", "05:00 (UTC+05:30) on Friday, January 1, 2027"),
    ],
)
def test_the_time_is_local(zone, expected):
    class Frozen(datetime):
        @classmethod
        def now(cls):
            return datetime.fromtimestamp(1798759800)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        patch.setattr(clock, "datetime", Frozen)
        time.tzset()
        told = toolbox.get_current_time()
    time.tzset()
    assert told == expected


def test_sets_give_each_tool_once():
    assert [tool.name for tool in toolbox.tool_set("web", "stocks")] == [
        "search_web",
        "fetch_page",
        "get_stock",
    ]


def test_the_default_tools_only_read():
    names = ["get_current_time", "calculate", "read_file", "list_files", "search_files"]
    assert (
        [tool.name for tool in toolbox.DEFAULT if tool.read_only]
        == names
        == [t.name for t in toolbox.DEFAULT]
    )


def test_an_unknown_set_lists_the_real_ones():
    with pytest.raises(UsageError, match=r"'wbe'.*files, shell, web"):
        toolbox.tool_set("wbe")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    with pytest.raises(UsageError, match=r"get_stock .*\.\[tools\]"):
        toolbox.tool_set("stocks")


def test_no_tool_loads_its_libraries_before_it_is_called():
    program = "import sys; from treadle import toolbox; toolbox.tool_set(*toolbox.SETS); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {
        "ddgs",
        "yfinance",
        "pandas",
        "matplotlib",
        "trafilatura",
        "httpx2",
        "mpmath",
        "charset_normalizer",
    }
    assert "treadle.toolbox.stocks" in loaded
    assert not heavy.intersection(loaded)

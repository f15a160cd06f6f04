import subprocess
import sys
import time
from datetime import datetime

import pytest

from treadle import Retry, UsageError, toolbox
from treadle.toolbox import calculate, clock


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("48213 * 977", 47104101),
        ("48,213 x 977 =", 47104101),
        ("1 minus 2", -1),
        ("2^10", 1024),
        ("2*3^2 + 1", 19),
        ("-2^2", -4),
        ("2^-2", 0.25),
        ("2^64 + 1", 18446744073709551617),
        ("10^30 / 4", 25 * 10**28),
        ("0.1 + 0.2", 0.3),
        ("1000000.1 - 1000000", 0.1),
        ("floor(1/49*49)", 1),
        ("1/3", 0.333333333333333),
        ("15% of $48", 7.2),
        ("48 * 15%", 7.2),
        ("48 + 48 * 15% - 1", 54.2),
        ("50% + 10", 10.5),
        ("48 * (1 + 15%)", 55.2),
        ("100 / 50% * 2", 400),
        ("20 percent of 50", 10),
        ("48213x977", 47104101),
        ("10 mod -3 + 10 % -3", -4),
        ("round(48,213 * 9.77, 1)", 471041),
        ("2 * 10 % 3", 2),
        ("-7 % 3", 2),
        ("6 \N{MULTIPLICATION SIGN} 7 ÷ 2 \N{MINUS SIGN} 1", 20),
        ("max(1,234)", 234),
        ("round(2.675, 2)", 2.68),
        ("round(-2.5)", -3),
        ("round(1000 * (1 + 0.05/365)^(365*30), 2)", 4481.23),
        ("math.sqrt(2)^2", 2),
        ("sin(pi/2)", 1),
        ("5! + 007 + 1.05 + 1e03", 1128.05),
        ("comb(52, 5)", 2598960),
        ("+".join(["1"] * 100), 100),
    ],
)
def test_calculate(expression, value):
    result = calculate(expression)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("3999999**3999999", "too large"),
        ("9^9^9^9", "too large"),
        ("10^999 * 10^999", "too large"),
        ("1e999", "too large"),
        ("factorial(10^9)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("1/0", "divides by zero"),
        ("sqrt(-1)", "no real value"),
        ("(-8)^0.5", "no real value"),
        ("-" * 5000 + "1", "nested"),
        ("1" * 10_001, "at most"),
        ("", "Cannot read"),
        ("48 + 15%", "two readings"),
        ("200 - 10% + 5", "two readings"),
        ("100*20%-5", "two readings"),
        ("max(1,000, 2,000)", "two readings"),
        ("log(1,000)", "two readings"),
        ("1,5 + 2", "Cannot read"),
        ("0,125 + 2", "Cannot read"),
        ("1; 2", "Cannot read"),
        ("x = 3", "Cannot read"),
        ("'a' * 9", "Cannot read"),
        ("sqrt", "Cannot read"),
        ("(1).real", "Cannot read"),
        ("__import__('os').getcwd()", "Cannot read"),
    ],
    ids=lambda value: value[:20],
)
def test_calculate_refuses(expression, message):
    with pytest.raises(Retry, match=message):
        calculate(expression)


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
        "simpleeval",
        "charset_normalizer",
    }
    assert "treadle.toolbox.stocks" in loaded
    assert not heavy.intersection(loaded)

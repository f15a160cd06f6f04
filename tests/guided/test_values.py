import pytest

from treadle.guided.sums import evaluate
from treadle.guided.values import Source


@pytest.mark.parametrize(
    ("text", "value", "supported"),
    [
        ("Transfer 50", 50, True),
        ("Transfer 50", 5000, False),
        ("Transfer 5000", 50, False),
        ("Transfer 50", "5000", False),
        ("Paga 1.234,50 €", 1234.5, True),
        ("Pay $1,200", 1200, True),
        ("Pay 12.50", 50, False),
        ("Cancel R-12", "R-1", False),
        ("Cancel R-12", 12, True),
        ("cancel r-1.", "R-1", True),
        ("请取消R-1订单", "R-1", True),
        ("Ship it", "US", False),
        ("Order the red mug", "MUG-RED", False),
        ("Ring at 7", "07:00", True),
        ("Ring at 7", "07:30", False),
        ("Write to Inês", "Ines", True),
        ("Write to Ann", "ann@example.com", False),
        ("Write to Ann Smith", "Ann Jones", False),
        ("Tell her that R-1 is ready", "Your order R-1 is ready.", True),
        ("Tell her that R-1 is ready", "Your order R-2 is ready.", False),
    ],
)
def test_what_a_text_supports(text, value, supported):
    assert Source(text).supports(value) == supported


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (" 0.1 + 0.2 ", "0.3"),
        ("19 * 12.35", "234.65"),
        ("-(2 - 12) * 10", "100"),
        ("1 / 0", None),
        ("9**9**9", None),
        ("f()", None),
    ],
)
def test_sums(expression, value):
    assert evaluate(expression) == value

import math
import operator
from decimal import Context, Decimal
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from treadle import Retry
from treadle.toolbox import calculate

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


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
        ("0x10 + 0b11 + 10x10 + 0 x 10", 119),
        ("(1+10^-16)^(10^16)", 2.71828182845905),
        ("(-1-10^-16)^(10^16+1)", -2.71828182845905),
        ("0.10000000000000000001 - 0.1", 1e-20),
        ("12345678901234567891.0 + 1", 12345678901234567892),
        ("1 + 10^-20", 1.0),
        ("1e-400 * 1e400", 1),
        ("2²³ + 10⁻¹", 8388608.1),
        ("sin(pi) + cos(pi)", -1),
        ("sin(10^22)", -0.852200849767189),
        ("floor(log(1000, 10)) + ceil(log10(0.001))", 0),
        ("sqrt(10^40 + 1) - 10^20", 5e-21),
        ("sqrt((10^30 + 1)^2)", 10**30 + 1),
        ("round(sqrt(6.25)) + round(pi, 2)", 6.14),
        ("max(pi, 3, e) - min(pi, pi)", 0),
        ("10 mod pi", 0.575222039230620),
        ("2024 - 3 - 15 + 100/5/2 + 100-20-30", 2066),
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
        ("1e1000", "too large"),
        ("factorial(10^9)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("exp(10^999)", "too large"),
        ("10^400 / 3", "too large"),
        ("1e-400", "too small"),
        ("0.5^5000", "too small"),
        ("floor(1 - exp(-10000))", "too small"),
        ("sin(10^999 * sin(10^999 * sin(10^999 * e)))", "precisely"),
        ("tan(pi/2)", "divides by zero"),
        ("log(2, 1)", "divides by zero"),
        ("0^-1", "divides by zero"),
        ("asin(2)", "no real value"),
        ("2024-03-15 - 2024-01-01", "date"),
        ("2024-12-25 - 2024-11-11", "date"),
        ("12/25/2024 - 11/11/2024", "date"),
        ("25-12-24 + 30", "date"),
        ("2024-03 - 2023-01", "date"),
        ("$5 + €3", "currencies"),
        ("100 / 50% of 10", "two readings"),
        ("5 # 3", "Cannot read"),
        ("5$3", "Cannot read"),
        ("5²3", "Cannot read"),
        ("round(2.55, ndigits=1)", "Cannot read"),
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


OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
OPERATORS |= {"//": operator.floordiv, "mod": operator.mod}


@st.composite
def sums(draw, depth=3):
    """An expression, and its value in exact fractions."""
    if not depth or draw(st.integers(0, 4)) == 0:
        number = Decimal(f"{draw(st.integers(0, 10**25))}e{draw(st.integers(-40, 10))}")
        text = format(number, draw(st.sampled_from("ef")))
        return text, Fraction(text)
    (a, x), (b, y) = draw(sums(depth - 1)), draw(sums(depth - 1))
    sign = draw(st.sampled_from([*OPERATORS, "^", "floor"]))
    if sign == "floor":
        return f"floor(-{a})", Fraction(math.floor(-x))
    assume(x and y)
    if sign == "^":
        exponent = draw(st.integers(-2, 2))
        return f"({a}^{exponent})", x**exponent
    return f"({a} {sign} {b})", Fraction(OPERATORS[sign](x, y))


def to_15_digits(value):
    return float(Context(prec=15).divide(*value.as_integer_ratio()))


@seeded
@given(sums())
def test_any_sum_agrees_with_exact_arithmetic(case):
    expression, exact = case
    assume(exact == 0 or 1e-300 < abs(exact) < 1e300)
    assert calculate(expression) == (exact if exact.denominator == 1 else to_15_digits(exact))


@settings(seeded, max_examples=40)
@given(st.sampled_from(["sqrt", "ln", "exp"]), st.integers(1, 10**6), st.integers(5, 60))
def test_a_small_difference_of_inexact_values_keeps_its_digits(name, steps, places):
    wide, x = Context(prec=600), Decimal(steps).scaleb(-4)
    function, near = getattr(wide, name), wide.add(x, Decimal(1).scaleb(-places))
    exact = wide.subtract(function(near), function(x))
    assert calculate(f"{name}({near}) - {name}({x})") == to_15_digits(exact)


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "asin", "acos", "atan", "radians", "degrees"])
@pytest.mark.parametrize("x", [-1, -0.3, 0, 0.7, 1])
def test_angles(name, x):
    assert calculate(f"{name}({x})") == pytest.approx(getattr(math, name)(x), rel=1e-14)

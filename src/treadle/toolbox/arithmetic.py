"""A calculator. It works in exact fractions where it can, so that 0.1 + 0.2 is 0.3."""

import ast
import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from treadle import Retry, tool

MAX_LENGTH = 10_000
MAX_DIGITS = 1_000
Number = Fraction | float

_SIGNS = str.maketrans(
    {"^": "**", "\N{MULTIPLICATION SIGN}": "*", "÷": "/", "\N{MINUS SIGN}": "-", "π": "pi"}
    | {"²": "**2", "³": "**3", "·": "*", "\N{EN DASH}": "-", "$": "", "€": "", "£": "", "¥": ""}
)
_NOTATIONS = {
    r"\bplus\b": "+",
    r"\bminus\b": "-",
    r"\b(?:times|multiplied by)\b|(?<=[\d)]) ?x ?(?=[\d(])": "*",
    r"\bdivided by\b": "/",
    r"\bmath\.|= ?\??$": "",
    r" % (?=-\S)": " mod ",
    r" ?(?:%|percent\b)": "%",
    r"% ?of\b": "%*",
    r"(?<![\w.])(\d+)!(?![!=])": r"factorial(\1)",
    r"(?<![\w.])0+(?=\d)": "",
}
_THOUSANDS = r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)"
_PERCENTAGE = r"(?<![\d.])([\d.]+)%(?= ?(?:$|[-+*/),]))"  # With a number after it, % gives a remainder.
# 48 + 15% is 55.2 or 48.15, though (1 + 15%) is the same either way. 10% -3 may be a remainder.
_TWO_READINGS = rf"[\w)%](?<!\(1) ?[-+] ?{_PERCENTAGE}(?! ?\*)|% ?-\S"


@tool(read_only=True)
def calculate(expression: str) -> int | float:
    """Calculate a math expression."""
    from simpleeval import InvalidExpression

    if len(expression) > MAX_LENGTH:
        raise Retry(f"An expression can be {MAX_LENGTH} characters at most.")
    try:
        return _plain(_evaluate(_as_python(expression)))
    except ZeroDivisionError:
        raise Retry("That divides by zero.") from None
    except OverflowError:
        raise Retry("The result is too large.") from None
    except (RecursionError, MemoryError):
        raise Retry("The expression is too deeply nested. Work it out in parts.") from None
    except ValueError:
        raise Retry(f"{expression} has no real value.") from None
    except (InvalidExpression, SyntaxError, TypeError):
        raise Retry(
            f"Cannot read that as math. Use numbers, + - * / ^ ( ) and {', '.join(_FUNCTIONS)}."
        ) from None


def _as_python(expression: str) -> str:
    text = " ".join(expression.lower().translate(_SIGNS).split())
    text = _without_thousands(text)
    for notation, python in _NOTATIONS.items():
        text = re.sub(notation, python, text)
    if re.search(_TWO_READINGS, text):
        raise Retry("That % has two readings. Write a percentage as a factor, as in 48 * 1.15, or use mod.")
    return re.sub(_PERCENTAGE, r"(\1/100)", text).replace("mod", "%").strip()


def _without_thousands(text: str) -> str:
    if not re.search(r"\b(?:min|max|gcd|lcm|pow|log|comb)\b", text):
        return re.sub(_THOUSANDS, lambda number: number[0].replace(",", ""), text)
    # In max(1,234) the comma parts two numbers. In max(1,234, 5) or log(1,000) it may not.
    if re.search(_THOUSANDS, text) and re.search(r", |,0\d\d", text):
        raise Retry("Those commas have two readings. Put none inside a number, and a space after the others.")
    return text


def _evaluate(text: str) -> Number:
    from simpleeval import SimpleEval

    evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, {"pi": math.pi, "e": math.e})
    # Only arithmetic is left in, and each value on the way is checked, so that nothing can grow slow.
    arithmetic = (ast.Constant, ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)
    evaluator.nodes = {kind: _checked(evaluator.nodes[kind]) for kind in arithmetic}
    value: Number = evaluator.eval(text, ast.parse(text, mode="eval").body)
    return value


def _checked(evaluate: Callable[[ast.AST], Any]) -> Callable[[ast.AST], Number]:
    def checked(node: ast.AST) -> Number:
        value = evaluate(node)
        if isinstance(value, complex):
            raise ValueError
        if type(value) not in (int, float, Fraction):
            raise TypeError
        if not abs(value) < _TOO_LARGE:
            raise OverflowError
        if isinstance(value, float):
            return Fraction(repr(value)) if isinstance(node, ast.Constant) else value
        return Fraction(value) if value.denominator < _TOO_LARGE else float(value)

    return checked


def _plain(value: Number) -> int | float:
    if isinstance(value, Fraction) and value.denominator == 1:
        return value.numerator
    rounded = float(f"{float(value):.15g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded


def _power(base: Number, exponent: Number) -> Any:
    if isinstance(base, Fraction):
        digits = math.log10(max(abs(base.numerator), base.denominator))
        if digits * abs(float(exponent)) > MAX_DIGITS:
            base = float(base)  # This overflows at once where the exact power would take hours.
    return base**exponent


def _round(value: Number, places: Number = 0) -> Fraction:
    """Round halves away from zero, as people do."""
    scale = Fraction(10) ** _whole(places, MAX_DIGITS)
    size = math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) / scale
    return -size if value < 0 else size


def _whole(value: Number, limit: float = math.inf) -> int:
    if value != int(value):
        raise ValueError
    if abs(int(value)) > limit:
        raise OverflowError
    return int(value)


_TOO_LARGE = 10**MAX_DIGITS
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in (*_FROM_MATH, "radians", "degrees", "floor", "ceil")},
    "ln": math.log,
    "abs": abs,
    "min": min,
    "max": max,
    "pow": _power,
    "round": _round,
    "factorial": lambda n: math.factorial(_whole(n, MAX_DIGITS)),
    "comb": lambda n, k: math.comb(_whole(n, 10**9), _whole(k, 10 * MAX_DIGITS)),
    "gcd": lambda a, b: math.gcd(_whole(a), _whole(b)),
    "lcm": lambda a, b: math.lcm(_whole(a), _whole(b)),
}

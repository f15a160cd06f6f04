"""A calculator. Every digit that it gives is right, so 0.1 + 0.2 is 0.3; otherwise it refuses."""

import ast
import math
import operator
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import cmp_to_key

from treadle import Retry, tool
from treadle.toolbox import exact_numbers
from treadle.toolbox.exact_numbers import MAX_DIGITS, Real, settled
from treadle.toolbox.notation import as_python

MAX_LENGTH = 10_000


@tool(read_only=True)
def calculate(expression: str) -> int | float:
    """Calculate a math expression."""
    if len(expression) > MAX_LENGTH:
        raise Retry(f"An expression can be {MAX_LENGTH} characters at most.")
    try:
        return exact_numbers.shown(_evaluate(as_python(expression)))
    except ZeroDivisionError:
        raise Retry("That divides by zero.") from None
    except (OverflowError, InvalidOperation):
        raise Retry("The result is too large.") from None
    except exact_numbers.TooSmall:
        raise Retry("The result, or a part of it, is too small, though it is not zero.") from None
    except exact_numbers.Imprecise:
        raise Retry("That cannot be worked out precisely enough.") from None
    except (RecursionError, MemoryError):
        raise Retry("The expression is too deeply nested. Work it out in parts.") from None
    except ValueError:
        raise Retry(f"{expression} has no real value.") from None
    except (SyntaxError, TypeError):
        raise Retry(
            f"Cannot read that as math. Use numbers, + - * / ^ ( ) and {', '.join(_FUNCTIONS)}."
        ) from None


def _evaluate(text: str) -> Real:
    if "#" in text or not text.isascii():  # Python would take the rest for a comment.
        raise SyntaxError

    def value_of(node: ast.expr) -> Real:
        match node:
            case ast.Constant(int(number)):
                return settled(number)
            case ast.Constant(float()):  # Python's own value of it is rounded already.
                return settled(_decimal(text[node.col_offset : node.end_col_offset]))
            case ast.Name("pi" | "e" as name):
                return +getattr(exact_numbers.intervals(), name)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value_of(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return settled(_OPERATORS[type(sign)](value_of(left), value_of(right)))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return settled(_FUNCTIONS[name](*map(value_of, arguments)))
        raise SyntaxError

    return value_of(ast.parse(text, mode="eval").body)


def _decimal(written: str) -> Fraction:
    number = Decimal(written)
    if abs(number.adjusted()) > MAX_DIGITS:
        raise OverflowError if number.adjusted() > 0 else exact_numbers.TooSmall
    return Fraction(number)


def _floor_divide(dividend: Real, divisor: Real) -> Fraction:
    return exact_numbers.floor(settled(exact_numbers.divide(dividend, divisor)))


def _round(value: Real, places: Real = Fraction(0)) -> Fraction:
    """Round halves away from zero, as people do."""
    scale = Fraction(10) ** _whole(places, MAX_DIGITS)
    size = exact_numbers.floor(_add(_multiply(abs(value), scale), Fraction(1, 2)))
    return exact_numbers.sign(value) * size / scale


def _whole(value: Real, limit: float = math.inf) -> int:
    if not isinstance(value, Fraction) or value.denominator != 1:
        raise ValueError
    if abs(value.numerator) > limit:
        raise OverflowError
    return value.numerator


def _log(value: Real, base: Real = None) -> Real:
    return (
        exact_numbers.log(value)
        if base is None
        else exact_numbers.divide(exact_numbers.log(value), settled(exact_numbers.log(base)))
    )


def _sqrt(value: Real) -> Real:
    return exact_numbers.power(value, Fraction(1, 2))


def _other_side(value: Real) -> Real:
    """Of a right triangle whose longest side is 1."""
    return _sqrt(_subtract(Fraction(1), _multiply(value, value)))


_add, _subtract, _multiply = map(exact_numbers.exact_if_possible, (operator.add, operator.sub, operator.mul))
_sin, _cos = exact_numbers.inexact("sin"), exact_numbers.inexact("cos")
_SIZE = cmp_to_key(lambda a, b: exact_numbers.sign(settled(_subtract(a, b))))
_OPERATORS: dict[type, Callable[..., Real]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: _multiply,
    ast.Div: exact_numbers.divide,
    ast.FloorDiv: _floor_divide,
    ast.Mod: lambda a, b: _subtract(a, _multiply(b, _floor_divide(a, b))),
    ast.Pow: exact_numbers.power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Real]] = {
    "sqrt": _sqrt,
    "exp": exact_numbers.exp,
    "log": _log,
    "log2": lambda x: _log(x, Fraction(2)),
    "log10": lambda x: _log(x, Fraction(10)),
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: exact_numbers.divide(_sin(x), settled(_cos(x))),
    "asin": lambda x: exact_numbers.angle(x, _other_side(x)),
    "acos": lambda x: exact_numbers.angle(_other_side(x), x),
    "atan": lambda x: exact_numbers.angle(x, Fraction(1)),
    "radians": lambda x: _multiply(x, exact_numbers.intervals().pi / 180),
    "degrees": lambda x: _multiply(x, 180 / exact_numbers.intervals().pi),
    "floor": exact_numbers.floor,
    "ceil": lambda x: -exact_numbers.floor(-x),
    "ln": _log,
    "abs": abs,
    "min": lambda *values: min(*values, key=_SIZE),
    "max": lambda *values: max(*values, key=_SIZE),
    "pow": exact_numbers.power,
    "round": _round,
    "factorial": lambda n: math.factorial(_whole(n, MAX_DIGITS)),
    "comb": lambda n, k: math.comb(_whole(n, 10**9), _whole(k, 10 * MAX_DIGITS)),
    "gcd": lambda a, b: math.gcd(_whole(a), _whole(b)),
    "lcm": lambda a, b: math.lcm(_whole(a), _whole(b)),
}

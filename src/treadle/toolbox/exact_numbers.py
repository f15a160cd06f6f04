"""Numbers that never round in silence: an exact fraction, or an interval that is sure to hold the value."""

import math
from collections.abc import Callable
from decimal import Context
from fractions import Fraction
from functools import cache
from typing import Any

MAX_DIGITS = 1_000
Real = Any  # a Fraction, or an interval of mpmath's

_LARGEST = 10**MAX_DIGITS
_WORKING_DIGITS = 2 * MAX_DIGITS + 200  # enough to add the smallest value to the largest
_SCALE = 2 ** (4 * _WORKING_DIGITS)
_NO_WIDTH = Fraction(1, 10 ** (MAX_DIGITS + 100))
_SIMPLE_DENOMINATOR = 10**50
_SHOWN_DIGITS = 15


class TooSmall(ArithmeticError):
    """The value is not zero, but too near it."""


class Imprecise(ArithmeticError):
    """The interval is too wide to say what was asked."""


@cache
def intervals() -> Any:
    """Loaded only when a value has no exact fraction, and our own, since precision is set for a context."""
    from mpmath.ctx_iv import MPIntervalContext

    context = MPIntervalContext()
    context.dps = _WORKING_DIGITS
    return context


def settled(value: Real) -> Real:
    """Check a value's size, so that nothing can grow slow, and give it its best form."""
    if isinstance(value, int | Fraction):
        if abs(value) >= _LARGEST:
            raise OverflowError
        if value.denominator < _LARGEST:
            return Fraction(value)
        value = _interval(value)
    if abs(value).a >= _LARGEST:
        raise OverflowError
    if abs(value).b >= _LARGEST:
        raise Imprecise
    if 0 not in value and abs(value).b * _LARGEST < 1:
        raise TooSmall
    # What cannot be told from a simple fraction at this precision is that fraction, as sin(pi) is 0.
    low, high = _bounds(value)
    simple = low.limit_denominator(_SIMPLE_DENOMINATOR)
    return simple if low <= simple <= high and high - low < _NO_WIDTH else value


def shown(value: Real) -> int | float:
    """A whole number as it is, and any other to 15 significant digits."""
    low, high = _bounds(value)
    if low == high and low.denominator == 1:
        return low.numerator
    if (high - low) * 10 ** (2 * _SHOWN_DIGITS) > abs(low):
        raise Imprecise
    rounded = Context(prec=_SHOWN_DIGITS).divide(low.numerator, low.denominator)
    if rounded.adjusted() > 307:
        raise OverflowError
    if rounded.adjusted() < -307:
        raise TooSmall
    return float(rounded)


def exact_if_possible(operation: Callable[..., Real]) -> Callable[..., Real]:
    def apply(*values: Real) -> Real:
        exact = all(isinstance(value, Fraction) for value in values)
        return operation(*(values if exact else map(_interval, values)))

    return apply


def inexact(name: str) -> Callable[[Real], Real]:
    return lambda value: getattr(intervals(), name)(_interval(value))


def divide(dividend: Real, divisor: Real) -> Real:
    if sign(divisor) == 0:
        raise ZeroDivisionError
    return exact_if_possible(lambda a, b: a / b)(dividend, divisor)


def power(base: Real, exponent: Real) -> Real:
    if sign(base) == 0:
        return Fraction(0) ** sign(exponent)
    if not (isinstance(exponent, Fraction) and exponent.denominator == 1):
        return exp(log(base) * _interval(exponent))
    if isinstance(base, Fraction):
        digits = math.log10(max(abs(base.numerator), base.denominator))
        if abs(exponent) * Fraction(digits) <= MAX_DIGITS:  # A longer exact power could take hours.
            return base**exponent.numerator
    size = exp(log(abs(base)) * _interval(exponent))
    return -size if sign(base) < 0 and exponent.numerator % 2 else size


def exp(value: Real) -> Real:
    value = _interval(value)
    if abs(value).b > 3 * MAX_DIGITS:  # Working out how far out of range it is can take seconds.
        raise OverflowError if sign(value) > 0 else TooSmall
    return intervals().exp(value)


def log(value: Real) -> Real:
    if sign(value) <= 0:
        raise ValueError
    return intervals().ln(_interval(value))


def angle(y: Real, x: Real) -> Real:
    return intervals().atan2(_interval(y), _interval(x))


def floor(value: Real) -> Fraction:
    return Fraction(_agreed(math.floor, value))


def sign(value: Real) -> int:
    return _agreed(lambda bound: (bound > 0) - (bound < 0), value)


def _agreed(measure: Callable[[Fraction], int], value: Real) -> int:
    low, high = map(measure, _bounds(value))
    if low != high:
        raise Imprecise
    return low


def _interval(value: Real) -> Real:
    return intervals().mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else value


def _bounds(value: Real) -> tuple[Fraction, Fraction]:
    if isinstance(value, Fraction):
        return value, value
    return Fraction(int(value.a * _SCALE) - 1, _SCALE), Fraction(int(value.b * _SCALE) + 1, _SCALE)

"""Arithmetic that the model spells out, and would get wrong in its head."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from decimal import Decimal

_OPERATIONS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def evaluate(expression: str) -> str | None:
    """None unless it is numbers joined by + - * /."""
    try:
        tree = ast.parse(expression.strip(), mode="eval").body
        return f"{round(_value(tree), 6).normalize():f}" if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, ArithmeticError):
        return None


def _value(node: ast.expr) -> Decimal:
    match node:
        case ast.Constant(value=int() | float() as number):
            return Decimal(str(number))
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATIONS:
            return _OPERATIONS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError("not plain arithmetic")

"""Monty works a generator expression out at once, as a list. A script must not be misled by that."""

from __future__ import annotations

import ast
from collections.abc import Collection

_TAKE_ALL = {"sum", "min", "max", "sorted", "list", "tuple", "set", "dict", "Counter", "join", "extend"}


def unmeant_write(nodes: list[ast.AST], writes: Collection[str]) -> int | None:
    """The line of a generator that would make writes which Python may not have come to, as in `any(...)`."""
    names = _reaching(nodes, writes)
    taken: set[ast.AST] = set()
    for node in nodes:  # A parent comes before its children.
        match node:
            case ast.Starred(value):
                taken.add(value)
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [first]) if name in _TAKE_ALL:
                taken.add(first)
            case ast.GeneratorExp() if node not in taken and _mentions(node, names):
                return node.lineno
    return None


def as_iterators(nodes: list[ast.AST]) -> list[tuple[int, int, str]]:
    """What to insert, by line and column, so that `next` takes a generator."""
    insertions = []
    for node in nodes:
        match node:
            case ast.Call(ast.Name("next"), [ast.GeneratorExp() as given, *_]):
                assert given.end_lineno and given.end_col_offset
                insertions += [
                    (given.lineno, given.col_offset, "(iter"),
                    (given.end_lineno, given.end_col_offset, ")"),
                ]
    return insertions


def _reaching(nodes: list[ast.AST], functions: Collection[str]) -> set[str]:
    """Those, and the script's own functions that use them, at any remove."""
    own: list[tuple[str, ast.AST]] = []
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda() | ast.Name()):
                own.append((name, node))
    names = set(functions)
    while more := {name for name, node in own if name not in names and _mentions(node, names)}:
        names |= more
    return names


def _mentions(tree: ast.AST, names: set[str]) -> bool:
    return any(getattr(node, "id", getattr(node, "attr", None)) in names for node in ast.walk(tree))

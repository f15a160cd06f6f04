"""Lets one function be called plainly in one place and awaited in another."""

from __future__ import annotations

import ast
from collections.abc import Mapping

_TAKE_AWAITABLES = ("gather", "create_task")


def to_twins(nodes: list[ast.AST], twin_of: Mapping[str, str]) -> set[tuple[int, int, str]]:
    """What to insert, by line and column, so that a call that is awaited or gathered goes to its twin."""
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    insertions = set()
    for call in _awaited(nodes):
        match call:
            case ast.Call(ast.Name(name) as at) if name in twin_of and name not in own:
                insertions.add((at.lineno, at.col_offset + len(name), twin_of[name].removeprefix(name)))
    return insertions


def _awaited(nodes: list[ast.AST]) -> list[ast.expr]:
    """What is awaited or gathered where it stands, or is put in a list that is gathered later."""
    found: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.Await(value):
                found.append(value)
            case ast.Call(ast.Attribute(attr=name) | ast.Name(name), given) if name in _TAKE_AWAITABLES:
                found += [item for argument in given for item in _items(argument)]
    variables = {each.id for each in found if isinstance(each, ast.Name)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.Call(
                ast.Attribute(ast.Name(name), "append"), [value]
            ):
                found += _items(value) if name in variables else []
    return found


def _items(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Starred(value):
            return _items(value)
        case ast.ListComp(item) | ast.GeneratorExp(item):
            return [item]
        case ast.List(items) | ast.Tuple(items):
            return items
    return [node]

"""Lets one function be called plainly in one place and awaited in another."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Mapping

_TAKE_AWAITABLES = ("gather", "create_task")


def with_async_twins(code: str, twin_of: Mapping[str, str]) -> str:
    """The code, on the same lines, with each call that it awaits or gathers made to the function's twin."""
    if "await" not in code and "gather" not in code:
        return code
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # The sandbox says what is wrong.
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    names = {
        (call.func.lineno, call.func.col_offset): call.func.id
        for call in _awaited(nodes)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    }
    lines = code.encode().splitlines(keepends=True)  # The columns count bytes.
    for (number, column), name in sorted(names.items(), reverse=True):
        line = lines[number - 1]
        if name in twin_of and name not in own and line.startswith(name.encode(), column):
            lines[number - 1] = line[:column] + twin_of[name].encode() + line[column + len(name) :]
    return b"".join(lines).decode()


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

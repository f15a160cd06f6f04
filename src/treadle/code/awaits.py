"""Lets one function be called plainly in one place and awaited in another."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Mapping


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
        for node in nodes
        for call in _awaited(node)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    }
    lines = code.encode().splitlines(keepends=True)  # The columns count bytes.
    for (number, column), name in sorted(names.items(), reverse=True):
        line = lines[number - 1]
        if name in twin_of and name not in own and line.startswith(name.encode(), column):
            lines[number - 1] = line[:column] + twin_of[name].encode() + line[column + len(name) :]
    return b"".join(lines).decode()


def _awaited(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.Await(value):
            yield value
        case ast.Call(
            ast.Attribute(attr="gather" | "create_task") | ast.Name("gather" | "create_task"), given
        ):
            for argument in given:
                match argument:
                    case ast.Starred(ast.ListComp(item) | ast.GeneratorExp(item)):
                        yield item
                    case ast.Starred(ast.List(items) | ast.Tuple(items)):
                        yield from items
                    case _:
                        yield argument

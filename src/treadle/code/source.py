"""A script as the model wrote it, made into what Monty runs. Every line keeps its number."""

from __future__ import annotations

import ast
import re
import warnings

from treadle.code import awaits, generators
from treadle.code.functions import Functions
from treadle.core.errors import Retry


def prepared(code: str, functions: Functions) -> str:
    if fenced := re.fullmatch(r"(\s*)```\w*(\s*\n.*)```\s*", code, re.DOTALL):
        code = fenced[1] + fenced[2]
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # The sandbox says what is wrong.
    if line := generators.unmeant_write(nodes, functions.writes):
        raise Retry(
            f"the script was not run. The generator at line {line} changes things, and here a generator "
            "always runs to its end. Write it as a for loop."
        )
    insertions = [*awaits.to_twins(nodes, functions.twin_of), *generators.as_iterators(nodes)]
    lines = code.encode().splitlines(keepends=True)  # The columns count bytes.
    for number, column, text in sorted(insertions, reverse=True):
        lines[number - 1] = lines[number - 1][:column] + text.encode() + lines[number - 1][column:]
    return b"".join(lines).decode()

"""Has the model write arguments that fit a tool's schema. None stands for "not known"."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import jsonschema_rs

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.guided.signatures import default, parameters
from treadle.guided.step import Step, logger
from treadle.guided.sums import evaluate
from treadle.guided.values import leaves
from treadle.models.arguments import make_call
from treadle.models.control_tokens import restore
from treadle.models.schemas import Schema, closed
from treadle.models.selfhosted.completion import Token

_LONGEST = 2048  # tokens


class Written(NamedTuple):
    call: Call
    tokens: Sequence[Token] = ()
    text: str = ""  # as long as the tokens

    def confidence(self, key: str, value: Any) -> float:
        """The chance of the least likely token with which the model spelt a value of that argument."""
        return min((self.chance_of(key, str(leaf).removesuffix(".0")) for leaf in leaves(value)), default=1.0)

    def chance_of(self, key: str, text: str) -> float:
        """0 if it did not spell it. The search starts at the argument, as another may hold the text too."""
        named = re.search(rf"\b{re.escape(key)}\"?\s*[=:]", self.text)
        start = self.text.find(text, named.end() if named else 0)
        chances, position = [], 0
        for token in self.tokens if start >= 0 else ():
            if position < start + len(text) and position + len(token.text) > start:
                chances.append(token.chance)
            position += len(token.text)
        return min(chances, default=0.0)


def write_call(step: Step, name: str) -> Flow[Written]:
    schema = closed(parameters(step.tools[name]))
    if not schema["properties"] and not schema["additionalProperties"]:
        return Written(Call("", name, {}))
    schema["properties"] = {
        key: {"anyOf": [part, {"type": "null"}]} for key, part in schema["properties"].items()
    }
    required = schema.get("required", ())
    start = f"{step.text}Call: {name}"
    opening = "".join(f"({key}" for key in required[:1])
    # The grammar comes second, since it forbids the token with which the model ends a line. That pushes
    # the model into arguments that it did not mean to give.
    written = yield from step.model.complete(start + opening, _LONGEST, stop=["\n"], candidates=1)
    arguments = _read(opening + restore(written.text), schema)
    if arguments is None and not written.cut_off:
        written = yield from step.model.complete(f"{start}(**", _LONGEST, schema=schema, candidates=1)
    logger.debug(
        "%s %s", written.text, [(t.text, round(t.chance, 2)) for t in written.tokens if t.chance < 0.7]
    )
    call = make_call(
        "", name, restore(written.text) if arguments is None else arguments, cut_off=written.cut_off
    )
    given = {
        key: value
        for key, value in call.arguments.items()
        if key in required or value not in (None, default(step.tools[name], key))
    }
    return Written(replace(call, arguments=given), written.tokens, written.text)


def _read(text: str, schema: Schema) -> dict[str, Any] | None:
    """The arguments in "(1, b=2)", if they are plain values that fit."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        node = ast.parse(f"tool{text}", mode="eval").body
        if not isinstance(node, ast.Call) or len(node.args) > len(schema["properties"]):
            return None
        pairs = [
            *zip(schema["properties"], node.args, strict=False),
            *((k.arg, k.value) for k in node.keywords),
        ]
        arguments = dict.fromkeys(schema.get("required", ())) | {key: _value(value) for key, value in pairs}
        arguments = json.loads(json.dumps(arguments))  # Tuples become lists, and sets are refused.
        if jsonschema_rs.is_valid(schema, arguments):
            return dict(arguments)
    return None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.BinOp):
        return json.loads(evaluate(ast.unparse(node)) or "")
    return ast.literal_eval(node)

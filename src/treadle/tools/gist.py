"""What two calls of a tool share if the second may only be the first, tried again.

That is their required arguments, however they are spelled. A model that tries again changes the rest: a
timeout, a note, a default spelled out. To find two calls alike costs a question; to miss it costs a payment.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import unicodedata
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from treadle.tools.catalog import AnyTool
from treadle.tools.mending import alternatives
from treadle.tools.schema import Json

_EXACT = Context(prec=MAX_PREC)


def gist(tool: AnyTool, arguments: Json) -> str:
    from pydantic_core import to_jsonable_python

    # The declared types know that "./a" is the path "a". The tool may have changed since an earlier call.
    with contextlib.suppress(Exception):
        arguments = to_jsonable_python(tool.check(arguments)[1], fallback=lambda _: None)
    return json.dumps(_gist(arguments, tool.parameters, tool.parameters))


def _gist(value: Any, schema: Any, root: Json) -> Any:
    shapes = alternatives(schema, root)
    if isinstance(value, list):
        items = {"anyOf": [shape["items"] for shape in shapes if "items" in shape]}
        return sorted((_gist(item, items, root) for item in value), key=json.dumps)
    if isinstance(value, dict):
        declared = {name: inner for shape in shapes for name, inner in shape.get("properties", {}).items()}
        optional = declared.keys() - {name for shape in shapes for name in shape.get("required", ())}
        return {key: _gist(value[key], declared.get(key), root) for key in sorted(value.keys() - optional)}
    text = unicodedata.normalize("NFKC", str(value)).strip()
    try:
        return str(Decimal(text).normalize(_EXACT))
    except ArithmeticError:
        # Any text may be a path, and what lies between its words is a matter of spelling.
        return re.findall(r"\w+", os.path.abspath(text).casefold())

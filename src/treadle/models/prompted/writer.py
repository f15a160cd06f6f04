"""Have the model write calls, a piece at a time.

Whatever has only one right form is put in the prompt, where a token costs a third of the time.
"""

from __future__ import annotations

import json
import math
import string
from collections.abc import Mapping, Sequence
from typing import Any

import jsonschema_rs

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.arguments import CUT_OFF, Unusable, make_call, read_value
from treadle.models.prompted import prompts
from treadle.models.prompted.completion import Completer
from treadle.models.prompted.grounding import takes_prose
from treadle.models.schemas import closed, for_grammar

_ARGUMENT_TOKENS, _BRIEF_TOKENS = 1024, 160
_SHORT_VALUE = 32
_NEGLIGIBLE = 0.005


class Writer:
    def __init__(self, model: Completer, prompt: str) -> None:
        self._model, self._prompt = model, prompt
        self._digits = sum(map(str.isdigit, prompt))  # Each one that is copied takes a token.

    def eagerness(self, names: Sequence[str]) -> Flow[float]:
        """The log-odds that the reply opens with a call and not with prose."""
        likely = yield from self._model.weigh(self._prompt)

        def opens_call(token: str) -> bool:
            bare_name = len(token) > 2 and any(name.startswith(token) for name in names)
            return bare_name or token.strip().startswith(("<", "[", "{", "`", "tool"))

        call = sum(p for token, p in likely.items() if opens_call(token))
        return _log_odds(call, sum(likely.values()) - call)

    def name(self, before: Sequence[Call], names: Mapping[str, float]) -> Flow[str]:
        """`names` holds what to add to the log-probability of each."""
        return self._choose(f'{self._open(before)}{{"name": "', names)

    def value(
        self, before: Sequence[Call], tool: ToolSpec, parameter: str, values: Sequence[str]
    ) -> Flow[str]:
        start = f'{{"name": "{tool.name}", "arguments": {{"{parameter}": "'
        return self._choose(self._open(before) + start, dict.fromkeys(values, 0.0))

    def call(self, before: Sequence[Call], tool: ToolSpec) -> Flow[Call]:
        """A call that fits the tool's schema. A grammar is the last resort, since it distorts the model."""
        schema = closed(for_grammar(tool.parameters))
        if schema.get("properties") == {} and not schema["additionalProperties"]:
            return Call("", tool.name, {})
        prompt = f'{self._open(before)}{{"name": "{tool.name}", "arguments":'
        required = [name for name in schema.get("properties", ()) if name in schema.get("required", ())]
        # A model that makes up an id or a list can write digits until it is stopped.
        limit = (
            _ARGUMENT_TOKENS if takes_prose(tool) else min(_ARGUMENT_TOKENS, _BRIEF_TOKENS + 2 * self._digits)
        )
        begun = yield from self._begin(prompt, {name: schema["properties"][name] for name in required})
        free = yield from self._freely(prompt, begun, limit)
        if isinstance(free, dict) and jsonschema_rs.is_valid(schema, free):
            return make_call("", tool.name, free)
        if free is not CUT_OFF:
            forced = yield from self._model.complete(f"{prompt} ", limit, schema=schema)
            if not forced.cut_off:
                return make_call("", tool.name, forced.text)
        return Call("", tool.name, {}, CUT_OFF)

    def goes_on(self, calls: Sequence[Call]) -> Flow[float]:
        """The log-odds that another call follows these.

        Closing marks are split into tokens differently before a comma and before a bracket, so the model
        has decided by the first of them. Every likely way through them is followed.
        """
        text = f"{self._prompt}<tool_call>[{prompts.written(calls)}"
        more = ended = 0.0
        ways = [(len(text.rstrip(f"{string.punctuation} ")), 1.0)]
        while ways:
            position, chance = ways.pop()
            rest = text[position:]
            for token, p in (yield from self._model.weigh(text[:position])).items():
                if token and rest.startswith(token):
                    ways += [(position + len(token), chance * p)] if chance * p > _NEGLIGIBLE else []
                elif token.startswith(f"{rest},"):
                    more += chance * p
                elif token.startswith(rest):
                    ended += chance * p
        return _log_odds(more, ended)

    def _open(self, before: Sequence[Call]) -> str:
        return f"{self._prompt}<tool_call>[{prompts.written(before)}{', ' if before else ''}"

    def _choose(self, prompt: str, choices: Mapping[str, float]) -> Flow[str]:
        """The string that the model would write in the open quotes, asking only until one is left."""
        options, start = {f'{choice}"': weight for choice, weight in choices.items()}, ""
        while len(options) > 1:
            ways = []
            for token, chance in (yield from self._model.weigh(prompt + start)).items():
                longer = start + token
                left = {one: options[one] for one in options if one[: len(longer)] == longer[: len(one)]}
                if token and left:
                    ways.append((_log_odds(chance, 1) + max(left.values()), longer, left))
            if not ways:
                break
            _, start, options = max(ways, key=lambda way: way[0])
        return max(options, key=options.__getitem__)[:-1]

    def _begin(self, prompt: str, required: dict[str, Any]) -> Flow[str]:
        """The arguments up to the last required value. The model writes short values, and no key."""
        text = ""
        for left, (name, schema) in zip(range(len(required) - 1, -1, -1), required.items(), strict=True):
            text += f"{', ' if text else ' {'}{json.dumps(name)}:"
            kind = schema.get("type") if isinstance(schema, dict) else None
            if not left or kind not in ("string", "integer", "number", "boolean"):
                break
            quote = '"' if kind == "string" else ""
            piece = yield from self._model.complete(
                prompt + text, _SHORT_VALUE, stop=[f"{quote},", f"{quote}}}"]
            )
            if piece.cut_off:
                return text + piece.text
            try:
                json.loads(piece.text + quote)
            except ValueError:
                break
            text += piece.text + quote
        return text

    def _freely(self, prompt: str, text: str, limit: int) -> Flow[Any]:
        """The arguments with no grammar: `CUT_OFF` at the limit, or None if they are unreadable."""
        for _ in range(4):  # Nested objects and strings can hold the closing braces too.
            piece = yield from self._model.complete(prompt + text, limit, stop=["}}", "</tool_call>"])
            if piece.cut_off:
                return CUT_OFF
            if not piece.text:
                break
            text += piece.text + "}}"
            try:
                return read_value(text.lstrip())[0]
            except Unusable:
                continue
        return None


def _log_odds(yes: float, no: float) -> float:
    return math.log(max(yes, 1e-9) / max(no, 1e-9))

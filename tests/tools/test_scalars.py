"""A tool with only scalar parameters is checked without importing pydantic, and exactly as if with it."""

import itertools
import json
from typing import NotRequired

import pytest

from treadle.tools import schema

HINTS = [kind for scalar in (str, int, float, bool) for kind in (scalar, NotRequired[scalar])]
VALUES = ['"a"', '"1"', '"true"', "1", "1.0", "1.5", "1e400", "NaN", "9" * 30, "true", "null", "[]", "{}"]
ARGUMENTS = ["{}", "[]", '{"b": 1, "more": 1}', *(f'{{"b": {one}, "_a": {one}}}' for one in VALUES)]


def outcomes(of):
    for text, strict in itertools.product(ARGUMENTS, (True, None)):
        try:
            yield repr(of.load(text.encode(), strict))
        except schema.Invalid as problem:
            yield str(problem)


@pytest.mark.parametrize("first", HINTS, ids=str)
def test_the_schema_and_every_verdict_are_pydantics(first):
    for fields in [{}, {"b": first}, *({"b": first, "_a": second} for second in HINTS)]:
        quick, usual = schema._of_scalars(fields), schema.of_type(schema._typed_dict(fields, None))
        assert json.dumps(quick.json) == json.dumps(usual.json)
        assert list(outcomes(quick)) == list(outcomes(usual))

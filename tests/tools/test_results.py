import datetime
import decimal
import enum
import itertools
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy
import pandas
import pytest
from pydantic import BaseModel

from treadle import Image
from treadle.tools.results import finished

DAY = datetime.date(2027, 1, 2)


@dataclass
class Row:
    day: datetime.date


class Model(BaseModel):
    tags: set[str]


class Plain:
    def __str__(self):
        return "plain"


loop = []
loop.append(loop)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("", ""),
        (None, "null"),
        (10**30, "1" + "0" * 30),
        (float("nan"), "NaN"),
        (DAY, "2027-01-02"),
        (decimal.Decimal("1.10"), "1.10"),
        (PurePosixPath("/a"), "/a"),
        (enum.Enum("Kind", {"A": "a"}).A, "a"),
        ("é".encode(), "é"),
        ({"k": b"\xff\x00"}, '{"k":"[2 bytes of binary data, starting ff00]"}'),
        ({2, 1}, "[1,2]"),
        ({(1, 2): "é", DAY: None}, '{"[1,2]":"é","2027-01-02":null}'),
        ([Row(DAY), Model(tags={"a"}), Plain()], '[{"day":"2027-01-02"},{"tags":["a"]},"plain"]'),
        (["a\ud83d"], '["a\ufffd"]'),
        ((n for n in range(2)), "[0,1]"),
        (numpy.arange(2), "[0,1]"),
        (pandas.DataFrame({"a": [1, 2]}), ",a\n0,1\n1,2\n"),
        (loop, "[[[[[[[...]]]]]]]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_value_becomes_text(value, text):
    assert finished("id", value, 1000).content == text


def test_a_long_frame_loses_no_rows_and_an_endless_iterator_ends():
    assert finished("id", pandas.DataFrame({"a": range(500)}), 10_000).content.count("\n") == 501
    assert finished("id", itertools.count(), 1000).whole.endswith('"[the rest was not read]"]')


def test_images_are_taken_out_for_the_model():
    image = Image(b"\x89PNG...")
    entry = finished("id", {"chart": image}, 1000)
    assert (entry.content, entry.images) == ('{"chart":"[image 1]"}', (image,))

import datetime
import decimal
import enum
import fractions
import itertools
import json
import re
import uuid
from collections import deque
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from treadle import Agent, Image
from treadle.testing import ScriptedModel, call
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


class Record:
    def __init__(self, **fields):
        vars(self).update(fields)


class Page:
    def __iter__(self):
        return iter(range(3))

    def __repr__(self):
        return "<Page [0, ...]>"


@dataclass(eq=False)
class Node:
    data: object
    parent: object = None
    children: tuple = ()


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
        (loop, '["[the enclosing list]"]'),
        ({1: "a", "1": "b"}, '[[1,"a"],["1","b"]]'),
        ([pandas.NaT, pandas.NA], '["NaT","<NA>"]'),
        (pandas.Timestamp("2027-01-02 03:04:05.000000006"), "2027-01-02T03:04:05.000000006"),
        (numpy.array(["2027-01-02"], "datetime64[ns]"), '["2027-01-02T00:00:00.000000000"]'),
        (Record(day=DAY, _private=1), '{"day":"2027-01-02"}'),
        ([type("Price", (float,), {})(1.5), type("Count", (int,), {})(2)], "[1.5,2]"),
        (numpy.longdouble(1.5), "1.5"),
        (Page(), "[0,1,2]"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (fractions.Fraction(1, 3), "1/3"),
        (datetime.timedelta(days=1), "P1D"),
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
    assert (entry.content, entry.attachments) == ('{"chart":"[image 1]"}', (image,))


def same(value):
    return value, value


def in_a_collection(items):
    kinds = st.sampled_from([list, tuple, deque, iter])
    return kinds.map(lambda kind: (kind([value for value, _ in items]), [plain for _, plain in items]))


def in_a_record(pair):
    kinds = st.sampled_from([dict, Record, SimpleNamespace])
    return kinds.map(lambda kind: (kind(field=pair[0]), {"field": pair[1]}))


def in_a_family(pair):
    parent = Node(None)
    parent.children = (Node(pair[0], parent),)
    child = {"data": pair[1], "parent": "[the enclosing Node]", "children": []}
    return parent, {"data": None, "parent": None, "children": [child]}


# Each is a value, and what its JSON must read back as.
VALUES = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text()).map(same)
    | st.dates().map(lambda day: (day, day.isoformat()))
    | st.decimals().map(lambda number: (number, str(number)))
    | st.just((pandas.NaT, "NaT"))
    | st.just((numpy.arange(1001), list(range(1001)))),
    lambda inner: (
        st.lists(inner, max_size=12).flatmap(in_a_collection)
        | inner.flatmap(in_a_record)
        | inner.map(in_a_family)
    ),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(VALUES)
def test_a_result_reads_back_whole(pair):
    entry = finished("id", [pair[0]], 1000)
    assert json.loads(entry.whole or entry.content) == [pair[1]]


def all_acquainted():
    people = [Node(number) for number in range(30)]
    for person in people:
        person.children = tuple(people)
    return people


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"rows": (1 / n for n in (1, 0))}, "ZeroDivisionError"),
        (lambda: [object()], "no public attributes"),
        (all_acquainted, "refer to each other"),
    ],
)
def test_what_cannot_be_given_whole_is_an_error_and_is_not_run_again(make, cause):
    ran = []

    def pay():
        ran.append(1)
        return make()

    result = Agent(ScriptedModel([call("pay"), call("pay")]), tools=[pay]).run("Pay.")
    assert cause in result.calls[0].content
    assert (result.stop_reason, ran) == ("approval", [1])


@pytest.mark.parametrize("method", ["__repr__", "__str__"])
def test_what_an_objects_own_text_shortens_is_written_out(method):
    report = type("Report", (), {method: lambda self: f"Report({self.rows!r})"})()
    report.rows, report.unshown = pandas.DataFrame({"a": range(100)}), "private"
    assert finished("id", report, 10_000).content == f"Report({report.rows.to_csv()})"


@pytest.mark.parametrize("value", [ElementTree.fromstring("<a>text</a>"), re.match(".*", "x" * 200)])
def test_a_description_is_not_passed_off_as_the_value(value):
    with pytest.raises(ValueError, match="return a string or a dict"):
        finished("id", value, 1000)

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle.models.arguments import make_call

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(st.text(max_size=5), values, max_size=3)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def read(written, **options):
    return make_call("id", "tool", written, **options)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"a": 1}, {"a": 1}),
        *[(nothing, {}) for nothing in (None, "", " \n", "null", "None", "{}", '""', "[]")],
        (json.dumps(json.dumps({"a": 1})), {"a": 1}),
        ("{'a': 'it\\'s \"so\"'}", {"a": 'it\'s "so"'}),
        ('{"a": [1, 2,], }', {"a": [1, 2]}),
        ('```json\n{"a": 1}\n```', {"a": 1}),
        ('{"a": "one\ntwo\t"}', {"a": "one\ntwo\t"}),
        ("{'a': True, 'b': None, 'c': 'True, None,}'}", {"a": True, "b": None, "c": "True, None,}"}),
        ("{a: -1.5e3, // why\n b: 'http://x'}", {"a": -1500.0, "b": "http://x"}),
        ('{}{"a": 1}', {"a": 1}),
        ('{"a": 1}{"a": 1}', {"a": 1}),
        ('{"a": 1}}', {"a": 1}),
        ('[{"a": 1}]', {"a": 1}),
        (r'{"a": "\d+\.\w"}', {"a": r"\d+\.\w"}),
        (r'{"a": "\ud83d", "b": "\ud83d\ude00"}', {"a": "\ufffd", "b": "\U0001f600"}),
        ('{"cmd": "true", "n": "1"}', {"cmd": "true", "n": "1"}),
    ],
)
def test_what_has_one_meaning_is_mended(written, meant):
    call = read(written)
    assert (call.arguments, call.problem) == (meant, None)


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ('{"path": "build/ca', "cut off"),
        ('{"a": 1', "cut off"),
        ('{"a": {"b": 1}', "cut off"),
        ('{"a": 1}{"a": ', "cut off"),
        ('"{\\"a\\": 1', "cut off"),
        ("```json", "cut off"),
        ('{"a": 1}{"a": 2}', "several"),
        ('{"a": 1}{"a": true}', "several"),
        ('{"a": NaN}', "NaN"),
        ({"a": [float("inf")]}, "Infinity"),
        ('{"a": 1e999}', "Infinity"),
        ("[1, 2]", "one JSON object"),
        ("42", "one JSON object"),
        ("a=1", "not valid JSON"),
        ('{"a": 1 2}', "not valid JSON"),
        ('{"a": hello}', "not valid JSON"),
        ('{"a": "say "hi" now"}', "not valid JSON"),
        ('{"a": {"b": 1}}, "c": 2}', "not valid JSON"),
        (r'{"path": "C:\dir\new"}', "backslash"),
        (r"{'a': '\x41'}", "backslash"),
        pytest.param('{"a":' * 150 + "1" + "}" * 150, "nested", id="deep"),
        pytest.param("[" * 1_000_000, "nested", id="bottomless"),
        pytest.param("{'a':" * 100_000, "nested", id="bottomless and loose"),
    ],
)
def test_anything_else_is_a_problem_for_the_model(written, told):
    call = read(written)
    assert call.arguments == {}
    assert told in call.problem


@pytest.mark.parametrize("written", ["", None, {"a": 1}])
def test_a_reply_that_was_cut_off_vouches_for_nothing_but_whole_text(written):
    assert "cut off" in read(written, cut_off=True).problem
    assert read('{"a": 1}', cut_off=True).arguments == {"a": 1}


@quick
@given(objects)
def test_valid_arguments_arrive_untouched_and_no_prefix_of_them_runs(arguments):
    text = json.dumps(arguments)
    assert read(text).arguments == arguments
    assert all(read(text[:end]).problem for end in range(1, len(text)))


@quick
@given(objects)
def test_a_python_literal_is_read_rightly_or_not_at_all(arguments):
    call = read(repr(arguments))
    assert call.problem or call.arguments == arguments


@quick
@given(st.text(alphabet="{}[]\"',:\\ \n1aeN`/*\ud800"))
def test_any_text_gives_valid_json(text):
    call = read(text)
    json.dumps([call.arguments, call.problem], allow_nan=False, ensure_ascii=False).encode()
    assert isinstance(call.arguments, dict)

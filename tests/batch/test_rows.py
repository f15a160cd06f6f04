import json
import unicodedata
from pathlib import Path

import pytest

from treadle import UsageError
from treadle.batch.rows import Reader
from treadle.batch.template import Template

CLEAN = 'id,prompt\n1,"Costs £48, no?"\n2,"Say ""hi""\ntwice"\n'
ROWS = [{"id": "1", "prompt": "Costs £48, no?"}, {"id": "2", "prompt": 'Say "hi"\ntwice'}]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", template=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Reader(tmp_path / name, template))

    return read


def fields(rows):
    return [json.loads(row.fields) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        'id;prompt\n1;Costs £48, no?\n2;"Say ""hi""\ntwice"\n',
        'sep=;\nid;prompt\n1;Costs £48, no?\n2;"Say ""hi""\ntwice"\n',
        'id\tprompt\n1\tCosts £48, no?\n2\t"Say ""hi""\ntwice"\n',
        'id, prompt\n1, "Costs £48, no?"\n2, "Say ""hi""\ntwice"\n',
        'id,prompt,,\n1,"Costs £48, no?",,\n,,,\n\n2,"Say ""hi""\ntwice",,\n,,,\n',
        "Questions for March,\n,\n" + CLEAN,
        "Prompt\n\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("\n2", "\nid,prompt\n2"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    rows = read(content)
    assert fields(rows) == ROWS
    assert [row.prompt for row in rows] == [row["prompt"] for row in ROWS]


@pytest.mark.parametrize("above", ["", "sep=,\n", "# Exported today\n", "March\n\n"])
def test_a_lone_column_keeps_its_commas(read, above):
    rows = read(above + 'Prompt\nOne, two; three\n"Four, five"\n')
    assert [row.prompt for row in rows] == ["One, two; three", "Four, five"]


def test_no_cell_is_lost(read):
    rows = read("prompt,,note,note\nhi,a,b,c\nhi,there,,,extra\n")
    assert fields(rows)[0] == {"prompt": "hi", "column_2": "a", "note": "b", "note_4": "c"}
    assert fields(rows)[1]["column_5"] == "extra"
    assert [bool(row.problem) for row in rows] == [False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,question\n1,hi\n", "no header with 'prompt'; it starts 'id,question'"),
        ('id,prompt\n1,fine\n2,"never closed\n3,lost\n', "line 3"),
        ("prompt,prompt\na,b\n", "two columns"),
        ("id,text\n1,hi\n2,prompt\n3,bye\n", "Line 3 looks like a row"),
        (",text\n0,prompt\n1,bye\n", "Line 2 looks like a row"),
        ("text\nhi\nprompt\nbye\n", "Line 3 looks like a row"),
        ("prompt\nhi\nbe quick, prompt\nbye\n", "either line 1 or line 3"),
        (b"PK\x03\x04\0\0\x81\x8d\0\xff\xd8", "binary"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_bad_line_is_kept_and_the_rest_are_read(read):
    lines = [
        '{"prompt": "a\u2028b"}',
        "",
        '{"prompt": ',
        "[1]",
        '{"id": 4}',
        '{"prompt": null}',
        "[" * 10**5,
        '"b"',
    ]
    rows = read("\n".join(lines), "rows.jsonl")
    assert [row.prompt for row in rows] == ["a\u2028b", "", "", "", "", "", "b"]
    assert [row.problem[:6] for row in rows[1:-1]] == [f"Line {number}" for number in range(3, 8)]
    assert fields(rows)[1] == {"input": '{"prompt":'}


@pytest.mark.parametrize("name", ["rows.jsonl", "rows"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        f"// Exported today\n{json.dumps(ROWS[0])},\r\n\r\n{json.dumps(ROWS[1])},",
        f"```jsonl\n{json.dumps(ROWS[0])}\n{json.dumps(ROWS[1])}\n```\n",
    ],
)
def test_json_reads_the_same_however_it_was_saved(read, content, name):
    assert fields(read(content, name)) == ROWS


@pytest.mark.parametrize("clash", ["", ', "text": "x"'])
def test_numbers_keep_every_digit(read, clash):
    [row] = read(f'{{"prompt": "hi", "price": 0.10000000000000000001, "far": 1e999{clash}}}', "rows.jsonl")
    assert '"price": 0.10000000000000000001, "far": 1e999' in row.fields


def test_fields_named_like_results_get_other_names():
    reader = Reader([{"text": "a", "input_text": "b", "error": None}], "Sum up {text}")
    [row] = reader
    assert (row.prompt, json.loads(row.fields)) == (
        "Sum up a",
        {"input_input_text": "a", "input_text": "b", "input_error": None},
    )
    assert len(reader.notes) == 2


def test_a_large_file_is_read_whole(read):
    rows = read("id,prompt\n" + "".join(f'{n},"é\n{"x" * 200_000}"\n' for n in range(9)))
    assert [len(row.prompt) for row in rows] == [200_002] * 9


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("{a} and {First name}", "{n} \\1 and Ann"),
        ("{n} {list}", '0 ["é"]'),
        ('{n} as {"x": {"y": 1}} or {}', '0 as {"x": {"y": 1}} or {}'),
        ("{n} is {{n}}", "0 is {n}"),
    ],
)
def test_a_template_is_filled_as_plain_text(template, prompt):
    assert Template(template).fill({"a": "{n} \\1", "first name": "Ann", "n": 0, "list": ["é"]}) == prompt


def test_a_template_evaluates_nothing():
    with pytest.raises(ValueError, match=r"has no 'a\.__class__'"):
        Template("{a.__class__}").fill({"a": "x"})


def test_a_template_that_would_make_every_row_the_same_is_refused():
    with pytest.raises(UsageError, match="single braces"):
        Template("Sum up {{ body }}")


def test_nan_is_an_empty_value_and_the_fields_stay_valid_json():
    items = [{"prompt": float("nan")}, {"prompt": 'Is "NaN" a number?', "x": [float("-inf")]}]
    Path("rows.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    for source in (items, "rows.jsonl"):
        empty, full = Reader(source)
        assert (empty.fields, "has nothing" in empty.problem) == ('{"prompt": null}', True)
        assert json.loads(full.fields) == {"prompt": 'Is "NaN" a number?', "x": ["-Infinity"]}


@pytest.mark.parametrize("header", [",question,type", ",question,", "id,question,type"])
@pytest.mark.parametrize("cells", ["2,question,open", "2,why,question", "question,question,Question"])
def test_a_cell_that_is_a_fields_name_does_not_make_its_row_the_header(read, header, cells):
    rows = read(f"{header}\n0,a,x\n1,b,x\n{cells}\n3,d,x\n4,e,x\n", template="{question}")
    assert [row.problem for row in rows] == [None] * 5


@pytest.mark.parametrize(
    "name",
    [
        "What's your feedback?",
        "Q1: why, or why not?",
        'Rate "us"',
        "(optional) note",
        "% done",
        "e\u0301te\u0301",
    ],
)
def test_a_field_may_be_called_anything(read, name):
    quoted = unicodedata.normalize("NFC", name).replace('"', '""')
    [row] = read(f'id,"{quoted}"\n1,Fine\n', template=f'Sum up {{{name}}} as {{"ok": true}} or {{ok: bool}}')
    assert row.prompt == 'Sum up Fine as {"ok": true} or {ok: bool}'


@pytest.mark.parametrize(
    ("rows", "template", "message"),
    [
        ([{"id": 1, "Q1: why not?": "a"}], "{id} {Q1: why not}", "Correct the name"),
        ([{"id": 1}, {"id": 2, "a, b": "c"}], "{id} {a, b}", "first row lacks 'a, b'"),
    ],
)
def test_a_field_is_never_sent_unfilled(rows, template, message):
    with pytest.raises(UsageError, match=message):
        list(Reader(rows, template))
    [row] = Reader([{"id": 1, "What's new?": "a"}], "{id} {What's up?}")
    assert 'has no "What\'s up?"' in row.problem


def test_a_guessed_encoding_is_told_of_and_another_can_be_named():
    Path("rows.csv").write_bytes("prompt\n你好\n".encode("gbk"))
    with pytest.warns(UnicodeWarning, match="Windows-1252"):
        list(Reader("rows.csv"))
    assert [row.prompt for row in Reader("rows.csv", encoding="gbk")] == ["你好"]

import json

import pytest

from treadle import UsageError
from treadle.evaluation import read_cases

CASES = [
    {"id": "a", "prompt": "Is £48 enough?", "answer": [48, {"any_of": ["yes", "sure"]}], "kind": None},
    {"id": 2, "prompt": ["Hi", "Bye"], "calls": ["math.add"], "answer_lacks": "sorry"},
]
LINES = [json.dumps(case, ensure_ascii=False) for case in CASES]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\r\n\r\n".join(LINES) + "\r\n \r\n",
        "# Shop cases\r" + "\r".join(LINES),
        ",\n".join(LINES),
        json.dumps(CASES, indent=2),
        "\n".join(json.dumps(case, indent=2) for case in CASES),
    ],
    ids=["clean", "blank lines", "comment", "commas", "array", "indented"],
)
def test_a_file_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "cases").write_bytes(text.encode(encoding))
    first, second = read_cases(tmp_path / "cases")
    assert (first.prompt, first.answer, first.calls) == (["Is £48 enough?"], [["48"], ["yes", "sure"]], None)
    assert (second.id, second.calls[0].name, second.answer_lacks) == ("2", "math_add", ["sorry"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"prompt": "x", "anser": "y"}', "line 3: unknown field 'anser'. The fields are id, kind"),
        ('{"promt": "x"}', "unknown field 'promt'"),
        ('{"prompt": "x", "calls": [{"name": "f", "args": {}}]}', "The fields are name, arguments"),
        ('{"answer": "y"}', "line 3, 'prompt': Field required"),
        ('{"prompt": "x", "answer": " "}', "'answer': it must be some text"),
        (
            '{"prompt": "x", "calls": [{"name": "f", "arguments": {"a": [{"any_of": 1}]}}]}',
            "any_of takes a list",
        ),
        ('{"prompt": "x", "tools": [1]}', "a tool's name or its JSON definition"),
        ('{"prompt": "x", "id": "a"}', "an earlier case has the id 'a'"),
        ('{"prompt": "x"', "line 3: not JSON"),
        ('"x"', "must be an object"),
        pytest.param("[" * 100_000, "too deeply nested", id="deep"),
    ],
)
def test_a_mistake_is_placed_and_named(tmp_path, line, message):
    (tmp_path / "cases").write_text(f"{LINES[0]}\n\n{line}\n", encoding="utf-8")
    with pytest.raises(UsageError, match=message):
        read_cases(tmp_path / "cases")


def test_a_missing_or_empty_file(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        read_cases(tmp_path / "cases")
    (tmp_path / "cases").touch()
    with pytest.raises(UsageError, match="has no cases"):
        read_cases(tmp_path / "cases")

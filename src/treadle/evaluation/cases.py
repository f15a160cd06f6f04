"""A case, and the file that holds cases."""

from __future__ import annotations

import io
import json
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from treadle import Tool, UsageError
from treadle.jsonl import Record, read_records
from treadle.tables import grid
from treadle.tables.lines import holds_cells, read_lines
from treadle.toolbox import decode_text

MAX_BYTES = 100 * 2**20
MAX_DEPTH = 50
NO_KIND = "other"  # what a case without one is shown and chosen as
T = TypeVar("T")


def offered_name(name: str) -> str:
    """A tool's name as the model is given it: math.sqrt is math_sqrt."""
    return Tool(str, name=name.removeprefix("functions.")).name


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _phrase(value: Any) -> str:
    if type(value) not in (str, int, float) or not str(value).strip():
        raise ValueError("it must be some text or a number")
    return str(value)


def _choices(value: Any) -> Any:
    return value["any_of"] if isinstance(value, dict) and value.keys() == {"any_of"} else value


def _call(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _tool(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("it must be a tool's name or its JSON definition")
    return offered_name(value) if isinstance(value, str) else value


def _pattern(value: Any, depth: int = 0) -> Any:
    """Check the matchers in an expected argument now, and not an hour into the run."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    match value:
        case {"any_of": options} if len(value) == 1 and not (isinstance(options, list) and options):
            raise ValueError("any_of takes a list of values")
        case {"contains": text} if len(value) == 1:
            _phrase(text)
        case {"between": ends} if len(value) == 1:
            if not (isinstance(ends, list) and [type(end) in (int, float) for end in ends] == [True, True]):
                raise ValueError("between takes two numbers, such as [1, 5]")
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                _pattern(item, depth + 1)
    return value


Several = Annotated[list[T], BeforeValidator(_listed)]  # One item may be written without its list.
Phrase = Annotated[str, BeforeValidator(_phrase)]
ToolName = Annotated[str, AfterValidator(offered_name)]
Alternatives = Annotated[Several[Phrase], BeforeValidator(_choices), Field(min_length=1)]


class _Strict(BaseModel):
    # A misspelt field would otherwise be a check that never fails.
    model_config = ConfigDict(extra="forbid", frozen=True)


class ExpectedCall(_Strict):
    name: ToolName
    arguments: dict[str, Annotated[Any, AfterValidator(_pattern)]] = {}


class Case(_Strict):
    """One conversation, and what must come of it. docs/evaluating.md describes the fields."""

    id: Phrase
    kind: str = ""
    prompt: Annotated[Several[Phrase], Field(min_length=1)]
    tools: Several[Annotated[Any, AfterValidator(_tool)]] | None = None
    calls: Several[Annotated[ExpectedCall, BeforeValidator(_call)]] | None = None
    allowed: Several[ToolName] = []
    forbidden: Several[ToolName] = []
    answer: Several[Alternatives] = []
    answer_lacks: Several[Phrase] = []
    output: Annotated[Any, AfterValidator(_pattern)] = None
    context: Any = None
    rubric: Several[Phrase] = []
    reference: Phrase | None = None
    metadata: Any = None


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """The cases in a table, or in a file of JSON objects: one a line, one after another, or in an array."""
    records = _table_records(str(path)) if holds_cells(str(path)) else _json_records(str(path))
    cases: dict[str, Case] = {}
    try:
        for record in records:
            place = f"{'case' if record.in_array else 'line'} {record.number}"
            if record.problem:
                raise UsageError(f"{place}: not JSON ({record.problem}).")
            case = _case(place, record.value)
            if cases.setdefault(case.id, case) is not case:
                raise UsageError(f"{place}: an earlier case has the id {case.id!r} too.")
    except UsageError as error:
        raise UsageError(f"{path}, {error}") from None
    if not cases:
        raise UsageError(f'{path} has no cases. Write one a line: {{"prompt": "...", "answer": "..."}}')
    return list(cases.values())


def _json_records(path: str) -> Iterable[Record]:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES // 2**20} MB. Split it.")
    return read_records(io.StringIO(decode_text(data, path), newline=None), path)


def _table_records(path: str) -> Iterable[Record]:
    lines = list(read_lines(path, None, warnings.warn))
    rows = grid.records(lines, grid.separator_of(lines[:100]), path, spaced=True)
    header = next((cells for _, cells in rows if "prompt" in map(_field, cells)), None)
    if header is None:
        raise UsageError(f'{path} has no column called "prompt".')
    if twice := [name for name in map(_field, header) if name and list(map(_field, header)).count(name) > 1]:
        raise UsageError(f"{path} has two columns called {twice[0]!r}. Rename one.")
    found = []
    for number, cells in rows:
        pairs = zip_longest(header, cells, fillvalue="")
        fields = {_field(name): _value(cell.strip()) for name, cell in pairs if cell.strip()}
        if "" in fields:
            raise UsageError(f"{path}, line {number}: a cell has no heading. Quote any with a separator.")
        if fields and cells != header:
            found.append(Record(number, fields))
    return found


def _field(heading: str) -> str:
    return "_".join(heading.lower().split())


def _value(cell: str) -> Any:
    """A list or an object is written as JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell) if cell.startswith(("[", "{")) else cell
    return cell


def _case(place: str, fields: Any) -> Case:
    if not isinstance(fields, dict):
        raise UsageError(f'{place}: a case must be an object, such as {{"prompt": "...", "answer": "..."}}.')
    # Tables exported as JSON write null for what was left blank.
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        return Case.model_validate({"id": place, **given})
    except ValidationError as error:
        # A misspelt field is also a missing one, and the spelling is the more useful news.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        field = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            known = (Case if len(problem["loc"]) == 1 else ExpectedCall).model_fields
            raise UsageError(
                f"{place}: unknown field {field!r}. The fields are {', '.join(known)}."
            ) from None
        raise UsageError(f"{place}, {field!r}: {problem['msg'].removeprefix('Value error, ')}.") from None

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle import Context, tool

STYLES = {
    "google": ("Args:\n", "    {name}: {first}\n        {second}\n", "{title}:\n    {text}\n"),
    "typed": (
        "Arguments:\n",
        "  {name} (int, optional):\n    {first}\n\n    {second}\n",
        "{title}: {text}\n",
    ),
    "numpy": (
        "Parameters\n----------\n",
        "{name} : int\n    {first}\n    {second}\n",
        "{title}\n-----\n{text}\n",
    ),
    "sphinx": ("", ":param {name}: {first}\n    {second}\n:type {name}: int\n", ".. {title}:: {text}\n"),
}
TITLES = ["Notes", "Warning", "Returns", "Raises", "Example", "See Also", "Anything", None]


def documented(docstring):
    def function(a: int, b: int, user: Context[int], **others): ...

    function.__doc__ = docstring
    return tool(function)


def descriptions(made):
    return {name: inner.get("description") for name, inner in made.parameters["properties"].items()}


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.sampled_from(sorted(STYLES)),
    st.lists(st.sampled_from(["a", "b", "user", "unknown"]), unique=True),
    st.lists(st.sampled_from(TITLES), max_size=2),
    st.lists(st.sampled_from(TITLES), max_size=3),
)
def test_every_word_reaches_the_model_once_and_in_its_place(style, names, before, after):
    heading, entry, section = STYLES[style]
    words = (f"word{number}" for number in range(100))

    def sections(titles):
        return [(section if title else "{text}.\n").format(title=title, text=next(words)) for title in titles]

    opening = sections([None, *before])
    entries = {name: entry.format(name=name, first=next(words), second=next(words)) for name in names}
    docstring = "\n".join([*opening, heading + "".join(entries.values()), *sections(after)])

    def words_in(text):
        return re.findall(r"word\d+", text or "")

    made = documented(docstring)
    moved = {name: words_in(entries.get(name)) for name in ("a", "b")}
    gone = [*moved["a"], *moved["b"], *words_in(entries.get("user"))]
    assert {name: words_in(text) for name, text in descriptions(made).items()} == moved
    assert words_in(made.description) == [word for word in words_in(docstring) if word not in gone]
    assert all(title in made.description for title in before + after if title)


@pytest.mark.parametrize(
    ("docstring", "description", "a"),
    [
        ("Pay.\n\nArgs:\n    a: Cents.\n\nNever pay twice.", "Pay.\n\nNever pay twice.", "Cents."),
        ("Args:\n    a: Cents: whole ones.", "", "Cents: whole ones."),
        ("Pay.\n\nArgs:\n    a (1 or 2): Speed.", "Pay.", "Speed. (1 or 2)"),
        ("Pay.\n\nArgs:\n    a - Cents.", "Pay.\n\nArgs:\n    a - Cents.", None),
        ("Pay.\n\nReturns:\n    a: Cents.", "Pay.\n\nReturns:\n    a: Cents.", None),
        ("Pay.\n@param a: Cents.\n@return: An id.", "Pay.\n@return: An id.", "Cents."),
    ],
)
def test_examples(docstring, description, a):
    made = documented(docstring)
    assert (made.description, descriptions(made)["a"]) == (description, a)

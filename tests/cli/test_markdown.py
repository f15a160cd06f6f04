import re

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from treadle.cli import markdown, spans
from treadle.cli.markdown import MarkdownStream
from treadle.cli.sanitise import one_line, plain

DOCUMENT = """\
# Plan

Use **bold**, *italic*, `code` and [the docs](https://example.com/docs).

- a first item that is long enough to wrap round
  - nested
1. numbered

> quoted

```python
def f():
    return "**not bold**"
```

| name | size |
|---|--:|
| a.txt | 12 |
"""
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(text, width=40, chunk=7, colour=True):
    stream = MarkdownStream(width, colour)
    lines = [line for at in range(0, len(text), chunk) for line in stream.feed(text[at : at + chunk])]
    return lines + stream.finish()


def seen(text, **options):
    return [click.unstyle(line) for line in render(text, **options)]


def test_a_document_is_laid_out():
    assert seen(DOCUMENT) == [
        "Plan",
        "",
        "Use bold, italic, code and the docs",
        "(https://example.com/docs).",
        "",
        "• a first item that is long enough to",
        "  wrap round",
        "  • nested",
        "1. numbered",
        "",
        "│ quoted",
        "",
        "```python",
        "def f():",
        '    return "**not bold**"',
        "```",
        "",
        "name    size",
        "────────────",
        "a.txt     12",
    ]


@pytest.mark.parametrize("chunk", [1, 3, 1000])
def test_where_the_stream_is_cut_makes_no_difference(chunk):
    assert render(DOCUMENT.replace("\n", "\r\n"), chunk=chunk) == render(DOCUMENT)


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 = 24",
        "2**3**2",
        "see __init__.py",
        "List<String> <b>",
        "[red]x[/red] :smile:",
        "-5",
        "1234567.",
    ],
)
def test_what_only_looks_like_markup_is_kept(text):
    assert seen(text) == [text]


def test_without_colour_the_marks_stay_and_no_code_is_written():
    assert render("## A **b** `c` ~~d~~", colour=False) == ["## A **b** `c` ~~d~~"]
    assert "\x1b" not in "".join(render(DOCUMENT, colour=False))


def test_an_unfinished_line_is_in_sight():
    stream = MarkdownStream(40, False)
    assert stream.feed("Done.\nHalf a li") == ["Done."]
    assert stream.unsettled() == ["Half a li"]


def test_a_string_of_several_lines_is_coloured_throughout():
    _, _, inside, _, after, _ = render('```python\nx = """\nreturn\n"""\nreturn\n```')
    assert click.unstyle(inside) == click.unstyle(after) == "return"
    assert inside != after


PIECES = [
    "\x1b[2J",
    "\x1b]52;c;eA==\x07",
    "\x9b",
    "\u202e",
    "&#27;",
    "&#x202e;",
    "&#8238;",
    "\r",
    "\x08",
    "\n",
]
PIECES += [
    "[a](",
    "<http://x/",
    "%1b",
    ")",
    ">",
    "`",
    "```",
    "**",
    "|",
    "|-|\n",
    "# ",
    "- ",
    " ",
    "界",
    "word",
]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.integers(1, 9))
def test_no_control_gets_through(pieces, chunk):
    stream, text, lines = MarkdownStream(20, True), "".join(pieces), []
    for at in range(0, len(text), chunk):
        lines += stream.feed(text[at : at + chunk]) + stream.unsettled()
    for line in lines + stream.finish():
        assert not CONTROLS.search(re.sub(r"\x1b\[[\d;]*m", "", line))


@pytest.mark.parametrize("chunk", [5, 100_000])
def test_a_huge_paragraph_keeps_every_word_and_fits(chunk):
    words = [f"w{number}" for number in range(2000)]
    lines = seen(" ".join(f"**{word} and**" for word in words), chunk=chunk)
    assert " ".join(lines).replace(" and", "").split() == words
    assert max(map(cell_len, lines)) <= 40


@pytest.mark.parametrize("start, unit", [("", "word "), ("", "x"), ("```js\n", "a+b;"), ("", "|a|b|\n")])
def test_the_text_that_is_read_again_is_bounded(start, unit, monkeypatch):
    longest = []
    monkeypatch.setattr(
        markdown, "inline", lambda text, colour: longest.append(len(text)) or spans.Text(text)
    )
    stream = MarkdownStream(80, True)
    settled = stream.feed(start + unit * (4000 // len(unit)))
    assert len(settled) > 1
    assert len(stream.unsettled()) < 25
    assert max(longest, default=0) <= markdown.LONG_LINE


def test_plain_spells_out_controls_and_leaves_writing_alone():
    assert plain("\x1b]0;x\x07 a\rb \u202e \ud800") == r"\x1b]0;x\x07 a\rb \u202e \ud800"
    writing = "שלום\u200f 👩\u200d💻\tcafé\r\n"
    assert plain(writing) == writing
    assert one_line("a\n\n b" + "c" * 50, 6) == "a bcc…"

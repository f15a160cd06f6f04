import random

import pytest

from treadle.serve import safe_html
from treadle.serve.safe_html import StreamingHtml, render

DOCUMENT = """\
# Title

Some *text* with `code`, a [link](https://a.example)
and a second line.

Underlined
---

1. One

2. Two
   - nested

   more of two

```python
a = 1

# not a heading
```

| a | b |
|---|--:|
| 1 | 2 |

> quoted
still quoted

    indented code

The end.
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("seed", range(10))
def test_a_draft_always_shows_what_rendering_all_of_it_would(seed, line_end):
    document, sizes = DOCUMENT.replace("\n", line_end), random.Random(seed)
    draft, settled, end = StreamingHtml(), "", 0
    while end < len(document):
        start, end = end, end + sizes.randint(1, 9)
        if draft.add(document[start:end]):
            update = draft.update()
            settled += update["settled"]
            assert settled + update["tail"] == render(document[:end])
    assert "<table>" in settled and draft.finish() == {"whole": render(document)}


@pytest.mark.parametrize(
    ("opening", "piece"),
    [
        ("", "A *line*.\n\n"),
        ("", "- item\n"),
        ("```\n", "code\n"),
        ("", "*on* "),
        ("|a|\n|-|\n", "|1|\n"),
        ("", "\n"),
    ],
)
def test_the_work_of_a_draft_is_linear(monkeypatch, opening, piece):
    parsed, parse, draft = [], safe_html._parser.parse, StreamingHtml()
    monkeypatch.setattr(safe_html, "_LONG_TAIL", 100)
    monkeypatch.setattr(safe_html._parser, "parse", lambda text: parsed.append(len(text)) or parse(text))
    for text in (opening, *[piece] * 1000):
        if draft.add(text):
            draft.update()
    assert 0 < sum(parsed) < 10 * len(piece * 1000)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<img src=x onerror=alert(1)>", "&lt;img src=x onerror=alert(1)&gt;"),
        ("[a](javascript:alert(1))", "[a](javascript:alert(1))"),
        ("[a](data:image/png;base64,AA)", "<a>a</a>"),
        ("![<b>](chart.png)", "<a>&lt;b&gt;</a>"),
        (
            '![a](https://a.example/"x "title")',
            '<a href="https://a.example/%22x" target="_blank" rel="noopener noreferrer">a</a>',
        ),
    ],
)
def test_text_neither_runs_nor_fetches(text, html):
    assert render(text) == f"<p>{html}</p>\n"

import random
import re
from html import unescape

import pytest

from treadle.serve.safe_html import Draft, blocks


def link(address, text=None):
    return f'<a href="{address}" target="_blank" rel="noopener noreferrer">{text or address}</a>'


DOCUMENT = """\
# Títle ✓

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


def render(text):
    return "".join(blocks(text))


def uncoloured(html):
    return re.sub("</?span[^>]*>", "", "".join(html))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("seed", range(10))
def test_a_draft_always_shows_what_rendering_all_of_it_would(seed, line_end):
    document, sizes = DOCUMENT.replace("\n", line_end), random.Random(seed)
    draft, shown, end = Draft(), [], 0
    while end < len(document):
        start, end = end, end + sizes.randint(1, 9)
        first, changed = draft.add(document[start:end])
        shown[first:] = changed
        assert uncoloured(shown) == uncoloured(blocks(document[:end]))
    assert shown == blocks(document) and draft.tail.strip() == "The end."


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("a <img src=x onerror=alert(1)>", "a &lt;img src=x onerror=alert(1)&gt;"),
        ("[a](javascript:alert(1))", "<a>a</a>"),
        ("[a](data:image/png;base64,AA)", "<a>a</a>"),
        ("![<b>](chart.png)", "<a>Picture: &lt;b&gt;</a>"),
        ('![a](https://a.example/"x "title")', link("https://a.example/&quot;x", "Picture: a")),
        ("See https://a.example/a_b?c=1&d.", f"See {link('https://a.example/a_b?c=1&amp;d')}."),
        ("www.a.example, awww.so", f"{link('https://www.a.example', 'www.a.example')}, awww.so"),
        ("To sam_b+c@a.co.uk.", f"To {link('mailto:sam_b+c@a.co.uk', 'sam_b+c@a.co.uk')}."),
        ("请写信给sam@a.example。", f"请写信给{link('mailto:sam@a.example', 'sam@a.example')}。"),
        ("https://a.example/sam@b.example", link("https://a.example/sam@b.example")),
        ("@sam, vue@3.4.1, git@a.b.example:shop", "@sam, vue@3.4.1, git@a.b.example:shop"),
        ("(https://a.example/A_(b))", f"({link('https://a.example/A_(b)')})"),
        ("[https://a.example](https://b.example)", link("https://b.example", "https://a.example")),
        ("`https://a.example`", "<code>https://a.example</code>"),
        ("half \ud800", "half ?"),
    ],
)
def test_text_neither_runs_nor_fetches(text, html):
    assert render(text) == f"<p>{html}</p>"


def test_code_is_coloured_and_keeps_its_text():
    code = '\n\tdef f(): return "<b>"  # 1\n'
    for language in ("python", 'no"such><language'):
        html = render(f"```{language}\n{code}```")
        assert unescape(uncoloured(html).partition("<code>")[2].partition("</code>")[0]) == code
        assert ('<span class="keyword">def</span>' in html) == (language == "python") and "<lang" not in html


@pytest.mark.parametrize(
    "piece", ["[", "> ", "- ", "*a ", "[a](", "http://a", "http://(", "<a ", "`", "|a\n|-\n"]
)
def test_no_repeated_mark_makes_the_html_outgrow_the_text(piece):
    assert 0 < len(render(piece * 5000 + "x")) < 40 * len(piece) * 5000

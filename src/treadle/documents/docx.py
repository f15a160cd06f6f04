"""A Word document as text, with a line for each paragraph and for each row of a table."""

import io
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

import mammoth

_BLOCKS = {"p": "", "li": "- ", "br": "", **{f"h{level}": "#" * level + " " for level in range(1, 7)}}


def docx_text(data: bytes) -> str:
    html = mammoth.convert_to_html(
        io.BytesIO(data),
        convert_image=mammoth.images.img_element(lambda _: {}),
        include_embedded_style_map=False,
    ).value
    lines = _text(fromstring(f"<body>{html}</body>")).splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines if line.strip())


def _text(element: Element) -> str:
    if element.tag == "table":
        return "\n" + "\n".join(_rows(element)) + "\n"
    if element.tag == "img":
        return "[A picture: any text in it cannot be read.]"
    inner = (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)
    return f"\n{_BLOCKS[element.tag]}{inner.strip()}\n" if element.tag in _BLOCKS else inner


def _rows(table: Element) -> Iterator[str]:
    """A merged cell leaves empty ones in its place, so that the rest stay in their columns."""
    covered: set[tuple[int, int]] = set()
    for number, row in enumerate(table.findall("./*/tr") + table.findall("./tr")):
        cells: list[str] = []
        for cell in row:
            while (number, len(cells)) in covered:
                cells.append("")
            down, across = int(cell.get("rowspan", 1)), min(int(cell.get("colspan", 1)), 64)
            covered.update((number + y, len(cells) + x) for y in range(down) for x in range(across))
            cells.append(" ".join(_text(cell).split()).replace("|", "\\|"))
        while (number, len(cells)) in covered:
            cells.append("")
        yield f"| {' | '.join(cells)} |"

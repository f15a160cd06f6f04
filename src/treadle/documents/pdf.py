"""A PDF as text, laid out as on the page, so that a table's cells stay under their headings."""

import io
import logging
import re
import textwrap
from contextlib import suppress

from pypdf import PageObject, PdfReader

from treadle.core.errors import UsageError
from treadle.documents import SCAN, protected

MAX_PAGES = 5_000
_STAMP = 40  # characters: a scanner adds a page number or its own name to the picture

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # It would print each flaw that it mends.


def pdf_text(data: bytes, name: str) -> str:
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):  # Many are locked only against editing.
        raise protected(name)
    if len(reader.pages) > MAX_PAGES:
        raise UsageError(f"{name} has over {MAX_PAGES:,} pages. Split it.")
    pages = [_page(page, number) for number, page in enumerate(reader.pages, 1)]
    fields = (reader.get_fields() or {}).items()
    filled = [f"{label}: {field.value}" for label, field in fields if isinstance(field.value, str)]
    return "\n".join([*pages, *(["[Form fields]", *filled] if filled else [])]) + "\n"


def has_text(data: bytes) -> bool:
    """Of a PDF that `pdf_text` can read: whether it gives more than notes on scanned pages."""
    reader = PdfReader(io.BytesIO(data))
    for page in reader.pages:
        with suppress(Exception):
            if page.extract_text().strip():
                return True
    return bool(reader.get_fields())


def _page(page: PageObject, number: int) -> str:
    try:
        text = _text(page)
        scanned = len("".join(text.split())) < _STAMP and len(page.images) > 0
    except Exception:  # One broken page should not cost the others.
        return f"[Page {number} is damaged, so it cannot be read.]"
    if scanned:
        return f"[Page {number} {SCAN}\n{text}".strip()
    return f"[Page {number}]\n{text}" if text else f"[Page {number} has no text.]"


def _text(page: PageObject) -> str:
    if "/Contents" not in page:
        return ""
    laid_out = page.extract_text(extraction_mode="layout", layout_mode_strip_rotated=False)
    plain = page.extract_text()
    # Layout mode misses some text, such as that which is turned or nested.
    text = laid_out if len("".join(laid_out.split())) >= 0.98 * len("".join(plain.split())) else plain
    lines = "\n".join(line.rstrip() for line in text.replace("\0", "").splitlines())
    return re.sub(r"\n{3,}", "\n\n", textwrap.dedent(lines)).strip("\n")

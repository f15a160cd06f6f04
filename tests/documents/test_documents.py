import io

import pytest
from fakes.documents import TABLE, docx, pdf

from treadle import UsageError, documents
from treadle.documents import document_text


def test_a_pdf_table_keeps_each_cell_under_its_heading():
    lines = document_text(pdf("table"), "a.pdf").splitlines()
    header, south = (next(line for line in lines if word in line) for word in ("Region", "South"))
    assert abs(south.index("75") - header.index("Q2")) < abs(south.index("75") - header.index("Q1"))


def test_a_scanned_page_is_named_and_the_others_are_read():
    text = document_text(pdf("Revenue rose.", "scan", "Costs fell."), "a.pdf")
    assert "[Page 1]\nRevenue rose.\n[Page 2 is a scan" in text
    assert "[Page 3]\nCosts fell." in text


def test_a_pdf_that_is_locked_only_against_editing_is_read():
    assert "Hello" in document_text(pdf("Hello", password=""), "a.pdf")


def test_a_docx_keeps_its_headings_lists_and_merged_cells():
    assert document_text(docx(), "a.docx").splitlines() == [
        "# Report",
        "Sales & costs <rose>.",
        "- First",
        *(f"| {' | '.join(row)} |" for row in TABLE),
        "| Both |  | 9 |",
    ]


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (pdf("Hello", password="x"), "a.pdf", "protected by a password"),
        (b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"), "a.docx", "protected"),
        (pdf("Hello")[:300], "a.pdf", "damaged"),
        (docx()[:3000], "a.docx", "damaged"),
    ],
    ids=["locked pdf", "locked docx", "cut pdf", "cut docx"],
)
def test_a_file_that_cannot_be_read_says_why(data, name, cause):
    with pytest.raises(UsageError, match=f"{name} is {cause}"):
        document_text(data, name)


def test_other_files_are_not_documents():
    assert document_text(b"plain", "a.pdf") is None
    assert documents.kind_of(io.BytesIO(b"PK\x03\x04"), "a.zip") is None


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(documents, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=r'Reading a\.pdf needs the "data" extra'):
        document_text(pdf("Hello"), "a.pdf")

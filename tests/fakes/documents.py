"""Real PDF, Word and Excel files, written by other libraries than those that read them."""

import io

TABLE = [["Region", "Q1", "Q2"], ["North", "100", "120"], ["South", "", "75"]]


def pdf(*pages, password=None):
    """Each page is "scan", "table" or a line of text."""
    from PIL import Image
    from pypdf import PdfWriter
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    file = io.BytesIO()
    canvas = Canvas(file)
    for page in pages:
        if page == "scan":
            canvas.drawImage(ImageReader(Image.new("L", (50, 70))), 0, 0, 590, 840)
        else:
            for y, row in enumerate(TABLE if page == "table" else [[page]]):
                for x, cell in enumerate(row):
                    canvas.drawString(70 + 100 * x, 750 - 20 * y, cell)
        canvas.showPage()
    canvas.save()
    if password is not None:
        writer = PdfWriter(clone_from=file)
        writer.encrypt(password, "owner", algorithm="AES-128")
        writer.write(file := io.BytesIO())
    return file.getvalue()


def docx():
    from docx import Document

    document = Document()
    document.add_heading("Report")
    document.add_paragraph("Sales & costs <rose>.")
    document.add_paragraph("First", style="List Bullet")
    table = document.add_table(4, 3)
    for y, row in enumerate([*TABLE, ["Both", "", "9"]]):
        for x, cell in enumerate(row):
            table.cell(y, x).text = cell
    table.cell(3, 0).merge(table.cell(3, 1))
    document.save(file := io.BytesIO())
    return file.getvalue()


def xlsx(**sheets):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()

"""Users' files as text: any encoding, PDF and DOCX."""

from __future__ import annotations

import io
import re
from importlib.util import find_spec
from typing import BinaryIO, Literal

from treadle.core.errors import UsageError, needs_extra

Kind = Literal["pdf", "docx", "workbook", "parquet", "picture"]

SCAN = "is a scan or a picture, whose text cannot be read.]"  # follows a page's number
MAX_UNPACKED = 2**30  # bytes
_SIGNATURES: dict[Kind, bytes] = {
    "pdf": rb"(\xef\xbb\xbf)?\s*%PDF-\d",
    "parquet": rb"PAR1\x15",
    "picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP",
}
_MEMBERS: dict[str, Kind] = {"word/": "docx", "xl/": "workbook"}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_OFFICE_SUFFIXES = (".docx", ".xlsx", ".xlsm")
# Of a file's first bytes. Where it fails, `kind_of` finds no PDF, Word document or workbook.
may_be_document = re.compile(b"|".join([_SIGNATURES["pdf"], b"PK\x03\x04", _OLD_OFFICE])).match


def kind_of(file: BinaryIO, name: str) -> Kind | None:
    """What a file is by its contents; None for all else. A locked or broken one is a `UsageError`."""
    try:
        start = file.read(64)
        if start.startswith(b"PK\x03\x04"):
            return _zipped_kind(file, name)
        if start.startswith(_OLD_OFFICE):
            if "EncryptedPackage".encode("utf-16-le") in file.read(2**26):
                raise protected(name)
            return "workbook" if name.lower().endswith(".xls") else None
        return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)), None)
    finally:
        file.seek(0)


def document_text(data: bytes, name: str) -> str | None:
    """The text of a PDF or DOCX, or None for any other file. One that cannot be read is a `UsageError`."""
    kind = kind_of(io.BytesIO(data), name)
    if kind not in ("pdf", "docx"):
        return None
    require("pypdf" if kind == "pdf" else "mammoth", name)
    try:
        if kind == "pdf":
            from treadle.documents.pdf import pdf_text

            return pdf_text(data, name)
        from treadle.documents.docx import docx_text

        return docx_text(data)
    except UsageError:
        raise
    except Exception as error:  # The parsers raise nearly anything on a broken file.
        raise damaged(name) from error


def require(package: str, name: str) -> None:
    if not find_spec(package):
        raise needs_extra("data", f"Reading {name}")


def protected(name: str) -> UsageError:
    return UsageError(f"{name} is protected by a password. Save a copy without one.")


def damaged(name: str) -> UsageError:
    return UsageError(f"{name} is damaged or incomplete, so it cannot be read. Get or save a new copy.")


def _zipped_kind(file: BinaryIO, name: str) -> Kind | None:
    import zipfile

    try:
        members = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        if name.lower().endswith(_OFFICE_SUFFIXES):
            raise damaged(name) from None
        return None
    folders = {member.filename.partition("/")[0] + "/" for member in members}
    kind = next((kind for folder, kind in _MEMBERS.items() if folder in folders), None)
    if kind is None and name.lower().endswith(".ods"):
        kind = "workbook"
    if kind and sum(member.file_size for member in members) > MAX_UNPACKED:
        raise UsageError(f"{name} unpacks to over {MAX_UNPACKED // 2**30} GB, which is too much to read.")
    return kind

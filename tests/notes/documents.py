"""Small PDF, Word and notebook files, built from the few things that a test cares about."""

import io
import json
import zipfile

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

_OFFICE = "http://schemas.openxmlformats.org"


def pdf(*pages, password=None, owner_password=None):
    """A page is a list of lines, or the bytes of its drawing commands."""
    writer = PdfWriter()
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        if not isinstance(lines, bytes):
            lines = f"BT /F 9 Tf 12 TL 40 760 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET".encode()
        stream.set_data(lines)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
        page.replace_contents(stream.flate_encode(1))
    if password is not None:
        writer.encrypt(password, owner_password, algorithm="AES-128")
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def _dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def docx(*body, linked_picture=None):
    spaces = (
        f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main" xmlns:r="{_OFFICE}/officeDocument/2006/relationships" '
        f'xmlns:m="{_OFFICE}/officeDocument/2006/math" xmlns:v="urn:schemas-microsoft-com:vml"'
    )
    picture = '<w:p><w:r><w:pict><v:shape><v:imagedata r:id="p"/></v:shape></w:pict></w:r></w:p>'
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        text = "".join(body) + picture * bool(linked_picture)
        archive.writestr("word/document.xml", f"<w:document {spaces}><w:body>{text}</w:body></w:document>")
        archive.writestr(
            "word/_rels/document.xml.rels",
            f'<Relationships xmlns="{_OFFICE}/package/2006/relationships"><Relationship Id="p" TargetMode="External" '
            f'Type="{_OFFICE}/officeDocument/2006/relationships/image" Target="{linked_picture}"/></Relationships>',
        )
    return saved.getvalue()


def notebook(*cells):
    """A cell is Markdown, or a tuple of code and its outputs."""
    listed = [
        {"cell_type": "markdown", "source": cell.splitlines(keepends=True)}
        if isinstance(cell, str)
        else {"cell_type": "code", "source": cell[0], "outputs": list(cell[1:])}
        for cell in cells
    ]
    whole = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [{"metadata": {}, **one} for one in listed]}
    return json.dumps(whole).encode()

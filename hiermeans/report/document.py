"""Write the text, the tables and the figures as a Word document."""

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import docx
import numpy as np
import pandas as pd
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image.image import Image
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from hiermeans.report.analysis import Analysis
from hiermeans.report.figures import get_caption
from hiermeans.report.tables import Table
from hiermeans.report.text import build_sections
from hiermeans.report.workbook import TIMESTAMP

MAX_ROWS = 250
MAX_INTERVAL_COLUMNS = 4
TEXT_WIDTH = Inches(6.5)
CHARACTER_WIDTH = Inches(0.085)  # an upper bound at the tables' font size
CELL_PADDING = Inches(0.16)
MAX_FIGURE_HEIGHT = Inches(8.2)
HEADINGS = {"p value": "p", "tau": "τ", "omega": "ω", "mcse": "MCSE", "df": "df", "n": "n"}
INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def build_document(
    analysis: Analysis, tables: Mapping[str, Table], images: Mapping[str, bytes]
) -> bytes:
    """Return a .docx of the cautions, the text, the captioned `tables` and the PNG `images`."""
    document = _create_document()
    _add_paragraph(document, f"Meta-analysis of the {analysis.measure.name}", "Title")
    if analysis.cautions:
        _add_paragraph(document, "Cautions to resolve before submission", "Heading 1")
    for caution in analysis.cautions:
        _add_paragraph(document, caution, "List Bullet")
    for heading, paragraphs in build_sections(analysis).items():
        _add_paragraph(document, heading, "Heading 1")
        for text in paragraphs:
            _add_paragraph(document, text)
    _add_paragraph(document, "Tables", "Heading 1")
    for number, table in enumerate((table for table in tables.values() if table.caption), 1):
        _add_table(document, table, number)
    if images:
        _add_paragraph(document, "Figures", "Heading 1").paragraph_format.page_break_before = True
    for number, (name, png) in enumerate(images.items(), 1):
        _add_figure(document, png, f"Figure {number}. {get_caption(name, analysis.unit)}")
    return _serialize_document(document)


def _create_document() -> Any:
    """Return an empty document with plain black styles and no author."""
    document = docx.Document()
    properties = document.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = TIMESTAMP
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(1)
    styles: Any = document.styles
    for name in "Title", "Heading 1", "Caption":
        styles[name].font.color.rgb = RGBColor(0, 0, 0)
    styles["Normal"].font.name = styles["No Spacing"].font.name = "Times New Roman"
    styles["Caption"].font.size = Pt(10)
    styles["Caption"].font.bold = False
    styles["Caption"].paragraph_format.space_before = Pt(14)
    styles["Caption"].paragraph_format.space_after = Pt(4)
    styles["No Spacing"].font.size = Pt(9)  # the style of table cells
    return document


def _add_paragraph(document: Any, text: str, style: str | None = None) -> Any:
    return document.add_paragraph(INVALID_XML.sub(" ", text), style)


def _add_table(document: Any, table: Table, number: int) -> None:
    """Add the caption and up to `MAX_ROWS` rows, with each interval in one column."""
    texts = _merge_columns(replace(table, values=table.values.head(MAX_ROWS)))
    caption = f"Table {number}. {table.caption}"
    if len(table.values) > MAX_ROWS or len(table.intervals) > MAX_INTERVAL_COLUMNS:
        caption += " This is an excerpt; tables.xlsx has the whole table."
    _add_paragraph(document, caption, "Caption").paragraph_format.keep_with_next = True

    header = [_format_heading(name) for name in (texts.index.name or "", *texts)]
    rows = [
        [INVALID_XML.sub(" ", str(cell)) for cell in row] for row in (header, *texts.itertuples())
    ]
    grid = document.add_table(0, len(header), "Light Shading")
    grid.autofit = False
    # Horizontal rules only, with no shaded bands.
    grid._tbl.tblPr.find(qn("w:tblLook")).attrib.update({qn("w:noHBand"): "1", qn("w:val"): "06A0"})
    for column, width in zip(grid.columns, _compute_column_widths(rows), strict=True):
        column.width = width
    style_id = document.styles["No Spacing"].style_id
    for index, row in enumerate(rows):
        for cell, text in zip(grid.add_row().cells, row, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text).bold = index == 0
            paragraph._p.style = style_id  # The public setter searches every style on each call.
            # A short table stays on one page.
            paragraph.paragraph_format.keep_with_next = index < min(len(rows) - 1, 30)
    # Repeat the header row on each page.
    grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))


def _compute_column_widths(rows: list[list[str]]) -> list[int]:
    """Fit each column's longest word, so that no number is split, and share out the remainder."""
    columns = list(zip(*rows, strict=True))
    word_lengths = [max(map(len, " ".join(cells).split()), default=0) for cells in columns]
    minimum = CELL_PADDING + CHARACTER_WIDTH * np.minimum(word_lengths, 20)
    cell_lengths = [max(map(len, cells[1:])) for cells in columns]
    demand = np.clip(np.subtract(cell_lengths, word_lengths), 1, 40)
    spare_width = max(TEXT_WIDTH - int(minimum.sum()), 0)
    widths = minimum + spare_width * demand / demand.sum()
    return (widths * TEXT_WIDTH / widths.sum()).astype(int).tolist()


def _merge_columns(table: Table) -> pd.DataFrame:
    """Return the cells as text, with one column for each interval and for each arm's counts."""
    texts = table.format_cells()
    merged: dict[str, pd.Series] = {}
    for heading, interval in table.intervals.items():
        lower, estimate, upper = (texts.pop(name) for name in interval.columns)
        if len(merged) < MAX_INTERVAL_COLUMNS:
            cells = estimate + " (" + lower + " to " + upper + ")"
            merged[heading] = cells.where(estimate != "", "")
    texts.columns = texts.columns.str.replace("_", " ")
    for arm in "treated ", "control ", "":
        for denominator in "total", "exposure":
            if f"{arm}{denominator}" in texts and f"{arm}events" in texts:
                texts[f"{arm}events / {denominator}"] = (
                    texts.pop(f"{arm}events") + "/" + texts.pop(f"{arm}{denominator}")
                )
    return pd.concat([pd.DataFrame(merged, texts.index), texts], axis=1)


def _format_heading(column: str) -> str:
    """Return the column's symbol, or its name with a capital unless that would change a symbol."""
    initial = column[:1].upper() if column[:1].isascii() else column[:1]
    return HEADINGS.get(column, initial + column[1:])


def _add_figure(document: Any, png: bytes, caption: str) -> None:
    """Add the image, scaled down to fit the page, with `caption` below it and as its alt text."""
    image = Image.from_blob(png)
    zoom = min(1, TEXT_WIDTH / image.width, MAX_FIGURE_HEIGHT / image.height)
    paragraph = document.add_paragraph()
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    paragraph.paragraph_format.keep_with_next = True
    paragraph.paragraph_format.space_before = Pt(14)
    picture = paragraph.add_run().add_picture(io.BytesIO(png), width=int(zoom * image.width))
    if zoom < 0.5:
        caption += " Its PDF file has the full size."
    picture._inline.docPr.set("descr", _add_paragraph(document, caption, "Caption").text)


def _serialize_document(document: Any) -> bytes:
    """Return the archive with fixed timestamps, so that saving twice gives the same bytes."""
    stamped = io.BytesIO()
    document.save(stamped)
    content = io.BytesIO()
    with zipfile.ZipFile(stamped) as source, zipfile.ZipFile(content, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return content.getvalue()

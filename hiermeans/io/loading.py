"""Load a text file, a workbook, a Stata file or a DataFrame as cells with line numbers."""

import csv
import io
import re
import struct
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import chardet
lazy import openpyxl
lazy import python_calamine as calamine

from hiermeans.notes import OptionError

MAX_BYTES = 100_000_000  # of the file, and of a workbook once unpacked
MAX_LINES = 2**20  # the limits of an Excel worksheet
MAX_COLUMNS = 2**14
MAX_CELLS = 20_000_000
HEADER_SEARCH_LINES = 100
# Among all code pages, detection is wrong on half of short tables, so there is only one here.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
DELIMITER = re.compile(r"\S[\t;,|] *\S")
ALIGNED = "  "  # the separator of columns that are aligned with tabs, or two spaces or more
# An .xlsx cell with a formula. Groups: reference, other attributes, formula, cached result.
FORMULA_CELL = re.compile(
    rb'<c( r="\w+")?([^<>]*)><f[^<>]*>([^<]*)(?:</f>)?(?:<v ?/>|<v>([^<]*)</v>)?</c>'
)
STRIKE_FONT = re.compile(rb'<strike(?! val="(?:0|false)")')

Cells = np.typing.NDArray[Any]  # str, or float where the source stores a number; "" if empty
# Returns a sort key for how table-like a sheet is, whose item 0 is true if the sheet is usable,
# and then the index of its header row.
Scorer = Callable[["Sheet"], tuple[tuple[float, ...], int]]


class Sheet(NamedTuple):
    """The non-empty rows, padded from their own `lengths`. Only a text file has a separator."""

    cells: Cells
    lines: np.typing.NDArray[np.int64]
    lengths: np.typing.NDArray[np.int64]
    separator: str = ""
    starts_with_quote: bool = False
    is_encoding_assumed: bool = False
    frame: pd.DataFrame | None = None  # the source, with its dtypes, if it is a DataFrame
    struck_cells: frozenset[tuple[int, int]] = frozenset()  # each a line and a column's index


def format_cell(cell: str | float) -> str:
    """Return a cell as text, with a whole number written without its decimal point."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def join_cells(cells: Cells) -> Cells:
    """Join each row's cells into one string, with single spaces and in Unicode form NFC."""
    columns = [[c if type(c) is str else format_cell(c) for c in each] for each in cells.T.tolist()]
    texts = list(map(" ".join, zip(*columns, strict=True))) or [""] * len(cells)
    # One test of all the text usually avoids normalising each row.
    text = "".join(texts)
    if not text.isascii() or not text.isprintable() or "  " in text:
        texts = [unicodedata.normalize("NFC", " ".join(each.split())) for each in texts]
    return np.array([each.strip() for each in texts], object)


def normalize_categories(texts: Iterable[str]) -> list[str]:
    """Return keys that ignore case, spaces, Unicode form and a final "." or ".0".

    No item of `texts` may hold a newline.
    """
    text = unicodedata.normalize("NFKC", "\n".join(texts)).casefold().replace(" ", "")
    return re.sub(r"(?m)\.0*$", "", text).split("\n")


def load_source(source: Any, sheet: str | int | None, encoding: str | None, score: Scorer) -> Sheet:
    """Load a DataFrame or a file, with the separator or the worksheet that maximises `score`."""
    if isinstance(source, pd.DataFrame):
        return _load_frame(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no file {path.absolute()}. Check its name and its extension, and put it in "
            "that directory or give its full path."
        )
    _check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _load_workbook(data, sheet, score)
    if sheet is not None:
        raise ValueError(f"It is not a workbook, but sheet is {sheet!r}. Remove that option.")
    if path.suffix.lower() != ".dta":
        return _load_text(data, encoding, score)
    try:
        return _load_frame(pd.read_stata(path))
    except (ValueError, struct.error) as error:
        raise ValueError(f"It cannot be read as a Stata file ({error}).") from None


def _load_frame(frame: pd.DataFrame) -> Sheet:
    """Convert a DataFrame to the sheet that saving it would give, with the header on line 1."""
    _check_limit(frame.size, MAX_CELLS, "cells")
    is_default = frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    index_names = [name or "" for name in frame.index.names]
    frame = frame.reset_index(drop=is_default, allow_duplicates=True, names=index_names)
    levels = frame.columns.to_frame().T.map(str).to_numpy().tolist()
    # Undo pandas' renaming of empty and duplicate headers: "Unnamed: 0" and "Events.1".
    top, *lower = [[re.sub(r"^Unnamed: \d.*", "", name) for name in level] for level in levels]
    top = [name[:-2] if re.search(r"\.\d$", name) and name[:-2] in top else name for name in top]
    rows = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    return _build_sheet(enumerate(map(_convert_row, [top, *lower, *rows]), 1))._replace(frame=frame)


def _check_limit(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"It is over the limit of {limit:,} {unit}. Remove what is not needed.")


def _build_sheet(numbered_rows: Iterable[tuple[int, list[Any]]], separator: str = "") -> Sheet:
    # One flat list takes half the time of a list of rows, which the garbage collector scans.
    lengths: dict[int, int] = {}  # by line
    flat_cells = []
    for line, row in numbered_rows:
        if any(row) or 0.0 in row:
            lengths[line] = len(row)
            flat_cells += row
    width = max(lengths.values(), default=0)
    _check_limit(width * len(lengths), MAX_CELLS, "cells")
    _check_limit(width, MAX_COLUMNS, "columns")
    cells = np.full((len(lengths), width), "", object)
    sheet = Sheet(cells, np.fromiter(lengths, int), np.fromiter(lengths.values(), int), separator)
    cells[np.arange(width) < sheet.lengths[:, None]] = np.fromiter(
        flat_cells, object, len(flat_cells)
    )
    return sheet


def _load_text(data: bytes, encoding: str | None, score: Scorer) -> Sheet:
    codec = (
        encoding
        or chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    )
    try:
        text = data.decode(codec or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise OptionError(
            f'It cannot be read as {codec or "text"} ({error}). Save it as "CSV UTF-8", or name '
            "its encoding, as in ",
            {"encoding": "cp1250"},
            ".",
        ) from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    _check_limit(text.count("\n"), MAX_LINES, "lines")
    # Excel's "sep=;" line needs no code: it is skipped like any title.
    head = "\n".join(text[:1_000_000].split("\n")[:HEADER_SEARCH_LINES])
    separators = ["\t", *(mark for mark in ";,| " if mark in head)]
    if re.search(r"\s\s|\t", head):
        separators.append(ALIGNED)
    scores = {}
    for separator in separators:
        sample = _build_sheet(_split_rows(head, separator, strict=False), separator)
        key, index = score(sample)
        # A split at every space finds numbers in any text, so its header must show no delimiter.
        header = head.split("\n")[sample.lines[index] - 1] if sample.lines.size else ""
        if separator != " " or not DELIMITER.search(re.sub('"[^"]*"', "x", header)):
            scores[separator] = key
    separator = max(scores, key=scores.__getitem__)
    if not separator.startswith(" "):
        _check_limit(text.count(separator), MAX_CELLS, "cells")  # before allocating them
    sheet = _build_sheet(_split_rows(text, separator, strict=True), separator)
    is_assumed = not encoding and codec == "Windows-1252"
    return sheet._replace(starts_with_quote=text.startswith('"'), is_encoding_assumed=is_assumed)


def _split_rows(text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    lines: Iterable[str] = io.StringIO(text)
    if separator in (" ", ALIGNED):
        whitespace = re.compile(r"\s+" if separator == " " else r"\s{2,}|\t")
        separator = "\t" if separator == ALIGNED else " "
        lines = (whitespace.sub(separator, line.strip()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if strict and reader.line_num > line and _encloses_data_line(row, separator):
                raise csv.Error(f"a cell runs to line {reader.line_num} and encloses a row of data")
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1  # a quoted cell can span lines
    except csv.Error as error:
        if strict:
            raise ValueError(f"Check the quotation marks from line {line} on: {error}.") from None


def _encloses_data_line(row: list[str], separator: str) -> bool:
    """Detect two stray quotation marks, which join the lines between them into one cell."""
    number = re.compile(rf"{re.escape(separator)} ?[-+.,]?\d")
    return any(
        cell.count(separator) >= len(row) - 1 > 0 and len(number.findall(cell)) > 1
        for cell in row
        if "\n" in cell
    )


def _load_workbook(data: bytes, sheet: str | int | None, score: Scorer) -> Sheet:
    try:
        parts = _unpack_archive(data) if data.startswith(b"PK") else {}
        if any(b"</f>" in part for part in parts.values()):
            data = _expose_formulas(parts)
        book = calamine.load_workbook(io.BytesIO(data))
        # Loading merged ranges parses an .xlsx sheet twice, and fails for an .ods sheet.
        may_merge = not parts or any(b"mergeCells>" in part for part in parts.values())
        name = _select_worksheet(book, sheet, score)
        result = _load_worksheet(book, name, may_merge)
        if STRIKE_FONT.search(parts.get("xl/styles.xml", b"")):
            return result._replace(struck_cells=_find_struck_cells(data, name))
        return result
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"It is damaged, too large, locked or not a workbook ({error}). Save it again."
        ) from None


def _find_struck_cells(data: bytes, name: str) -> frozenset[tuple[int, int]]:
    """Return the cells whose text is struck through. Calamine reads no fonts."""
    worksheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[name]
    worksheet.reset_dimensions()  # some programs state the wrong extent
    cells = (cell for row in worksheet.rows for cell in row if cell.value is not None)
    return frozenset((cell.row, cell.column - 1) for cell in cells if cell.font.strike)


def _unpack_archive(data: bytes) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    unpacked_size = sum(part.file_size for part in archive.infolist())
    _check_limit(unpacked_size, MAX_BYTES, "bytes once unpacked")
    return {name: archive.read(name) for name in archive.namelist()}


def _select_worksheet(book: Any, sheet: str | int | None, score: Scorer) -> str:
    """Return the name of `sheet`, or else of the visible worksheet that maximises `score`."""
    names = [
        each.name
        for index, each in enumerate(book.sheets_metadata)
        if sheet in (index, each.name)
        or (sheet is None and each.visible == calamine.SheetVisibleEnum.Visible)
    ]
    if not names:
        raise ValueError(f"It has no sheet {sheet!r}. Choose one of {book.sheet_names}.")
    if len(names) == 1:  # a score would cost a second parse
        return names[0]
    scores = {n: score(_load_worksheet(book, n, False, HEADER_SEARCH_LINES))[0] for n in names}
    if len(usable := [name for name in scores if scores[name][0]]) > 1:
        raise OptionError(
            f"The sheets {usable} all hold studies. Choose one, as in ", {"sheet": usable[0]}, "."
        )
    return max(scores, key=scores.__getitem__)


def _load_worksheet(book: Any, name: str, may_merge: bool, max_rows: int | None = None) -> Sheet:
    worksheet = book.get_sheet_by_name(name, load_merged_cells=may_merge)
    _check_limit(worksheet.total_height * worksheet.total_width, MAX_CELLS, "cells")
    rows = worksheet.to_python(skip_empty_area=False, nrows=max_rows, preserve_errors=True)
    # A cell that is merged over several rows holds its value for each of them.
    for (top, column), (bottom, _) in worksheet.merged_cell_ranges if may_merge else []:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return _build_sheet(enumerate(map(_convert_row, rows), 1))


def _expose_formulas(parts: dict[str, bytes]) -> bytes:
    """Pack a workbook with the text of each uncalculated formula, so that parsing it fails.

    Calamine returns a formula's cached result as a plain value. Programs that write formulas
    without calculating them cache nothing, or 0, as every result.
    """
    sheets = {name: part for name, part in parts.items() if b"</f>" in part}
    cached = {cell[4] or b"0" for part in sheets.values() for cell in FORMULA_CELL.finditer(part)}
    is_stale = cached == {b"0"} or b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")

    def replace_cell(cell: re.Match[bytes]) -> bytes:
        reference, attributes, formula, result = cell.groups(b"")
        if (is_stale and result == b"0") or (not result and b't="str"' not in attributes):
            return b'<c%s t="str"><v>=%s</v></c>' % (reference, formula)
        return cell[0]

    with zipfile.ZipFile(output := io.BytesIO(), "w") as target:
        for name, part in parts.items():
            target.writestr(name, FORMULA_CELL.sub(replace_cell, part) if name in sheets else part)
    return output.getvalue()


def _convert_row(row: list[Any]) -> list[str | float]:
    """Keep floats, and convert dates, error values and all other cells to text."""
    return [c if type(c) is float else str(c).strip().removesuffix(" 00:00:00") for c in row]

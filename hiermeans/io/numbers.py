"""Parse cells as numbers, in the one notation that a file uses."""

import contextlib
import re

import numpy as np

from hiermeans.io.loading import Cells, format_cell
from hiermeans.numerics.arrays import Array
from hiermeans.validation import Roles, is_count

MISSING_MARKERS = {
    *("", "-", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nr"),
    *("missing", "not reported", "not estimable"),
}
# Unicode normalisation would not do: it turns a footnote mark, as in 0.5², into a digit.
TYPOGRAPHY = str.maketrans(
    "−–—‐‑‒－·．’\u00a0\u202f\u2009_\n", "-------..'   ? ", "\u200b\u200e\ufeff"
)
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}(?: ?%)?")
# A number whose MARK cannot be a thousands separator, such as 0,250, 1,25, 1.234,567 or 1,520e3.
DECIMAL_EVIDENCE = (
    r"(?<![\d.,])(?:(?:0?|\d{4,}|\d{1,3}(?:(?!MARK)[.,]\d{3})+)MARK\d+|\d+MARK(?:\d\d?|\d{4,}))"
    r"(?![\d.,])|\dMARK\d+[eE][-+]?\d"
)
# A number with the decimal mark MARK, and any other thousands separator.
VALID_NUMBER = (
    r"[-+]?(?=MARK?\d)(?:\d*|[1-9]\d{0,2}(?!MARK)([,. '])\d{3}(?:\1\d{3}){0,9})(?:MARK\d*)?"
    r"(?:[eE][-+]?\d+| ?%)?"
)
NUMBER = r"([-+]?[\d.,]{0,30}\d(?:[eE][-+]?\d+)?%?)"
RANGE = rf"{NUMBER}(?:\s+|\s*(?:to|[-;]|,(?=\s|-|\d*\.))\s*){NUMBER}"
# An example and a pattern for each cell of several numbers, by its last role and their count.
COMPOUND_CELLS = {
    ("total", 2): (
        "12/40",
        r"(\d[\d., ]{0,30}?)\s*(?:/|of)\s*(\d[\d., ]{0,30}?)(?:\s*\([\d.,]+ ?%?\))?",
    ),
    ("sd", 2): ("5.1 (1.2)", rf"{NUMBER}\s*(?:\(|±|\+/-)\s*{NUMBER}\)?"),
    ("se", 2): ("0.5 (0.2)", rf"{NUMBER}\s*(?:\(|±|\+/-)\s*{NUMBER}\)?"),
    ("upper", 2): ("0.5 to 1.3", rf"[(\[]?\s*{RANGE}\s*[)\]]?"),
    ("upper", 3): ("0.8 (0.5 to 1.3)", rf"{NUMBER}\s*[(\[]\s*{RANGE}\s*[)\]]"),
}


def is_missing(cell: str | float) -> bool:
    """Return whether a cell is empty or holds a missing-value marker."""
    return format_cell(cell).translate(TYPOGRAPHY).casefold() in MISSING_MARKERS


def is_number(cell: str | float) -> bool:
    """Return whether a cell holds one number, in any notation, and nothing else."""
    return bool(re.fullmatch(NUMBER, format_cell(cell).translate(TYPOGRAPHY).replace(" ", "")))


def is_numeric(cell: str | float) -> bool:
    """Return whether a cell starts like a number, as "12/40", "<0.01" and "=B2" do."""
    return bool(re.match(rf"=|[(\[<>~≤≥ ]*{NUMBER}", format_cell(cell).translate(TYPOGRAPHY)))


def is_ambiguous(cell: str | float) -> bool:
    """Return whether a cell's mark could be either a decimal mark or a thousands separator."""
    return bool(AMBIGUOUS_NUMBER.fullmatch(format_cell(cell).translate(TYPOGRAPHY)))


def join_text_cells(cells: Cells) -> str:
    """Join the cells that hold text, and not a stored number, with newlines."""
    try:
        return "\n".join(cells.flat)  # several times faster, and enough for a text file
    except TypeError:
        return "\n".join([cell for cell in cells.flat if type(cell) is str])


def detect_decimal_mark(text: str, separator: str) -> str:
    """Return the decimal mark that most of the numbers in `text` show unambiguously, or else ""."""
    text = text.replace("·", ".")
    evidence = {
        m: re.compile(DECIMAL_EVIDENCE.replace("MARK", f"[{m}]")) for m in ".," if m in text
    }
    marks = [mark for mark, pattern in evidence.items() if pattern.search(text)]
    if len(marks) == 2:
        return max(marks, key=lambda mark: len(evidence[mark].findall(text)))
    # Files that are separated by commas or spaces use decimal points.
    implies_point = list(evidence) == ["."] and separator.startswith((",", " "))
    return "".join(marks) or ("." if implies_point else "")


def parse_numbers(cells: Cells, decimal: str, role: str = "", roles: Roles = ()) -> Array:
    """Parse a column, with NaN for each cell that is not a finite number in the file's notation.

    `decimal` is the file's decimal mark, or "" if it is unknown. If each cell holds several
    numbers, `roles` names them in order, and the one for `role` is returned.
    """
    column_text = join_text_cells(cells)
    # Most columns hold only numbers in Python's notation, and need none of the later steps.
    has_safe_points = "." not in column_text or (decimal == "." and not is_count(role))
    if len(roles) < 2 and has_safe_points and "_" not in column_text:
        with contextlib.suppress(ValueError):
            values = cells.astype(float)
            return np.where(np.isinf(values), np.nan, values)

    is_stored = np.array([type(cell) is float for cell in cells.tolist()], bool)
    values = np.full(len(cells), np.nan)
    values[is_stored] = np.nan if role in roles[1:] else cells[is_stored]
    is_text = ~is_stored & (cells != "")
    texts = cells[is_text].tolist()
    if not column_text.isascii() or "_" in column_text or "\n" in "".join(texts):
        texts = [text.translate(TYPOGRAPHY) for text in texts]
    if len(roles) > 1:
        # Under "OR (95% CI)" a cell may hold the ratio alone, with its limits in other columns.
        may_be_alone = role == roles[0] and len(roles) == 3
        pattern = re.compile(_get_compound_format(roles)[1])
        texts = [
            match[roles.index(role) + 1] if match else text if may_be_alone else ""
            for match, text in zip(map(pattern.fullmatch, texts), texts, strict=True)
        ]
    values[is_text] = _convert_texts(texts, decimal, is_count(role))
    return np.where(np.isinf(values), np.nan, values)


def _get_compound_format(roles: Roles) -> tuple[str, str]:
    return COMPOUND_CELLS[roles[-1].rpartition("_")[2], len(roles)]


def _convert_texts(texts: list[str], decimal: str, are_counts: bool) -> Array:
    column_text = "\n".join(texts)
    decimal = decimal or detect_decimal_mark(column_text, separator="")
    # If no cell shows a decimal mark, any mark that is present separates thousands.
    mark = decimal or ("," if "." in column_text else ".")
    try:
        # Swapping the marks leaves a comma, which float rejects, for each thousands separator.
        swapped = (
            column_text.translate(str.maketrans(",.", ".,")).split("\n") if mark == "," else texts
        )
        values = np.fromiter(map(float, swapped), float, len(texts))
    except ValueError:
        suffix = "(?<!%)" if are_counts else ""  # a percentage is not a count
        pattern = re.compile(VALID_NUMBER.replace("MARK", f"[{mark}]") + suffix)
        table = str.maketrans(dict.fromkeys(",. '") | {mark: ".", "%": "e-2"})
        values = np.array(
            [t.translate(table) if pattern.fullmatch(t) else "nan" for t in texts], float
        )
    # "1,520" is doubtful if the mark is unknown and the column has decimals, or if it is the
    # decimal mark and the column has none. Counts have none, unless all are printed like "12.000".
    has_decimals = not are_counts or all(
        re.search("[.,]000$", t) for t in texts if t[-1:].isdigit()
    )
    if has_decimals != bool(decimal) and ("." in column_text or "," in column_text):
        values[[decimal in text and is_ambiguous(text) for text in texts]] = np.nan
    return values


def describe_parse_error(cell: str, roles: Roles, decimal: str) -> str:
    """Explain why `parse_numbers` gave NaN for a cell."""
    if is_missing(cell):
        return "a missing value"
    if cell.startswith("="):
        return "a formula with no saved result: open the file in a spreadsheet and save it"
    if re.match(r"\d{4}-\d\d-\d\d", cell):
        return "a date: format the cell as a number or as text, and type it again"
    if len(roles) > 1:
        return f"not of the form {_get_compound_format(roles)[0]}"
    if is_ambiguous(cell):
        return f"which could be {cell.replace(',', '.')} or {re.sub('[.,·．]', '', cell)}"
    if decimal and re.fullmatch(r"[-+−]?[\d.,]+", cell):
        return f"not a number in this file's notation, whose decimal mark is {decimal!r}"
    return "not a plain number"

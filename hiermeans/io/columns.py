"""Build the table's columns: the standard ones, the moderators and clusters, and the rest."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from hiermeans.io import headers, loading, numbers, roles
from hiermeans.io.rows import Rows
from hiermeans.numerics.arrays import Array
from hiermeans.validation import Roles, is_count

# In a formula: a quoted name, or a word that is not a function's.
FORMULA_VARIABLE = re.compile(r"""[`"']([^`"']+)[`"']|([\w.]++)(?!\s*\()""")


def resolve_names(rows: Rows, names: Any, option: str) -> dict[str, int]:
    """Map each name in the option ``moderators`` or ``cluster`` to its column.

    A name is a header or a standard column. A formula gives those of its variables that are.
    """
    columns = {
        **{
            each.role: each.column
            for each in reversed(rows.candidates)
            if len(each.roles) == 1 and each.rank < headers.PARTIAL
        },
        **{header.name: i for i, header in reversed(list(enumerate(rows.headers))) if header.name},
        **{header.text or f"column {i + 1}": i for i, header in enumerate(rows.headers)},
    }
    if option == "moderators" and isinstance(names, str) and names not in columns:
        variables = map("".join, FORMULA_VARIABLE.findall(names))
        return {name: columns[name] for name in variables if name in columns}
    names = list(names) if pd.api.types.is_list_like(names) else [names] if names else []
    return {
        name: columns[name]
        if name in columns
        else headers.find_columns(rows.headers, name, option)[0]
        for name in names
        if name in columns or name not in headers.ROLES  # se, say, may be computed later
    }


def parse_named_column(rows: Rows, key: str, column: int, may_be_numeric: bool) -> None:
    """Parse a moderator or a cluster into ``rows.data[key]``, with NaN for each unusable cell.

    A moderator is numeric if most of its values are numbers. Any other column holds categories.
    """
    cells = rows.cells[:, column]
    rows.roles[key] = headers.Candidate(headers.EXPLICIT, column, key, (key,))
    codes, values = pd.factorize(cells)
    is_missing = np.array(list(map(numbers.is_missing, values)))
    number_count = np.array(list(map(numbers.is_number, values)))[codes].sum()
    is_typed = _has_own_dtype(rows, column)
    if may_be_numeric and not is_typed and number_count > np.sum(~is_missing[codes]) / 2:
        rows.data[key] = _parse_cells(rows, cells)
    else:
        texts = loading.join_cells(cells[:, None])
        rows.data[key] = texts if is_typed else _unify_spellings(rows, key, texts)
        # "None" is a category, such as that of no co-treatment.
        is_missing &= [str(value).casefold() != "none" for value in values]
        rows.data[key][is_missing[codes]] = np.nan


def _parse_cells(rows: Rows, cells: loading.Cells) -> Array:
    """Parse cells that have no role, by the file's decimal mark or else by their own."""
    decimal = rows.decimal or numbers.detect_decimal_mark(
        numbers.join_text_cells(cells), rows.sheet.separator
    )
    return numbers.parse_numbers(cells, decimal)


def _has_own_dtype(rows: Rows, column: int) -> bool:
    """Return whether a DataFrame declares a column as categorical, Boolean or of dates."""
    dtype = None if rows.sheet.frame is None else rows.sheet.frame.dtypes.iloc[column]
    return dtype is not None and (dtype.kind in "bM" or dtype.name == "category")


def _unify_spellings(rows: Rows, key: str, texts: loading.Cells) -> loading.Cells:
    """Give each category its commonest spelling, and note each cell that changes."""
    counts = Counter(texts)
    ranked = sorted(counts, key=lambda text: (counts[text], text.istitle(), text))
    spelling = dict(zip(loading.normalize_categories(ranked), ranked, strict=True))
    unified = np.array([spelling[each] for each in loading.normalize_categories(texts)], object)
    changed = np.flatnonzero(texts != unified).tolist()
    details = [f"{rows.get_header(key)} {texts[row]!r} is now {unified[row]!r}" for row in changed]
    rows.add_note("respelled", changed, details)
    return unified


def select_standard_roles(rows: Rows, used: Roles) -> dict[str, int]:
    """Map the roles that keep their standard names to their columns.

    They are the set in use, and the sizes and any other complete set that hold only numbers.
    """
    parsed = {
        role: each.column
        for role, each in rows.roles.items()
        if role in (*used, "confidence_level")
        or all(map(numbers.is_missing, rows.cells[pd.isna(rows.data[role]), each.column]))
    }
    kept = {role for each in headers.find_complete_sets(parsed) for role in each}
    kept |= {"treated_total", "control_total", "total" if "total" in kept else "n"}
    kept |= {"confidence_level"} if "lower" in kept else set()
    return {role: column for role, column in parsed.items() if role in kept}


def build_table(
    rows: Rows, used: Roles, named: dict[str, int], labels: loading.Cells
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the table, and the file's header for each standard column in it.

    `named` maps the moderators and clusters, which are already parsed, to their columns.
    """
    kept = select_standard_roles(rows, used)
    # A standard column comes from the role in use, or else from the first in ROLES.
    ranked = (*used, *filter(kept.__contains__, headers.ROLES))[::-1]
    origins = dict(zip(roles.standardize_roles(ranked), ranked, strict=True))
    table: dict[str, Any] = {}
    for name in filter(origins.__contains__, headers.ROLES):
        role = origins[name]
        values = np.sqrt(rows.data[role]) if role.endswith("variance") else rows.data[name]
        table[name] = _downcast_integers(values) if is_count(name) else values
    if "lower" in kept and "confidence_level" in rows.data:
        table["confidence_level"] = rows.data["confidence_level"]

    name_counts = Counter(header.name for header in rows.headers)
    for column, (header, cells) in enumerate(zip(rows.headers, rows.cells.T, strict=True)):
        if column in kept.values() or all(cell == "" for cell in cells):
            continue
        is_index = header.name in ("", "study") and np.all(
            rows.join_columns(column)[rows.indices] == labels
        )
        if is_index or (column == 0 and not header.text and all(map(numbers.is_number, cells))):
            continue  # the index holds it, or it only numbers the rows
        is_unique = not header.roles and name_counts[header.name] == 1
        name = (header.name if is_unique else header.text) or f"column {column + 1}"
        if name in table or name in ("estimate", "se", "variance", "confidence_level"):
            name += " (unused)"  # it must not pass for a validated column
        table[name] = _copy_column(rows, column)
    for name, column in named.items():
        values = _downcast_integers(rows.data[f"column {name}"])
        table[name] = _copy_column(rows, column) if _has_own_dtype(rows, column) else values

    # pandas cannot group by a name that is both a column and the index, and effects.combine
    # must not take labels that were made unique for studies.
    index_names = ["study", "label"] if np.all(labels == rows.labels) else ["label"]
    index = pd.Index(labels, name=next((name for name in index_names if name not in table), None))
    sources = {name: rows.get_header(role) for name, role in origins.items()}
    return pd.DataFrame(table, index), sources


def _copy_column(rows: Rows, column: int) -> Any:
    """Return a column as read: as numbers if that loses nothing, and otherwise as text."""
    if (frame := rows.sheet.frame) is not None:
        return frame.iloc[rows.lines - frame.columns.nlevels - 1, column].array
    cells = rows.cells[:, column]
    if numbers.is_number(next((cell for cell in cells if not numbers.is_missing(cell)), "")):
        values = _parse_cells(rows, cells)
        # Leading zeros, 16 digits or a percent sign would be lost.
        text = f"\n{numbers.join_text_cells(cells)}"
        is_lossy = "%" in text or re.search(r"\n(?:0\d|\d{16})", text)
        if not is_lossy and all(map(numbers.is_missing, cells[np.isnan(values)])):
            return _downcast_integers(values)
    return [(c or None) if type(c) is str else loading.format_cell(c) for c in cells.tolist()]


def _downcast_integers(values: Array) -> Any:
    is_whole = values.dtype == float and ((values % 1 == 0) & (np.abs(values) < 2**53)).all()
    return values.astype(np.int64) if is_whole else values

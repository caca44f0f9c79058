"""Labels, which are for display, and identifiers, which tell whether rows share a study."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiermeans.io import headers, numbers, spellings
from hiermeans.io.loading import Cells, normalize_categories
from hiermeans.io.rows import Rows


class Identifier(NamedTuple):
    """Columns that name each row's study.

    `repeated` lists the values that occur more than once in the analysed rows, whatever their
    case and spacing, and `blank_lines` the lines that have none.
    """

    columns: tuple[str, ...]
    repeated: list[str]
    blank_lines: list[int]


def select_label_columns(rows: Rows, in_use: Collection[int], has_index: bool) -> list[int]:
    """Return the columns that give the labels, if any.

    `in_use` holds the columns of data and the moderators. `has_index` marks a DataFrame's index.
    """
    if "label" in rows.options["columns"]:
        return headers.find_columns(rows.headers, rows.options["columns"]["label"], "columns")
    free = [i for i, cells in enumerate(rows.cells.T) if i not in in_use and any(cells)]
    ranked = [i for pattern in spellings.LABELS for i in rows.match_headers(pattern) if i in free]
    # A leading column qualifies too, though an unnamed one of row numbers may precede it.
    start = 0 if rows.headers[0].name else 1
    leading = [i for i in free[1::-1] if i not in ranked and not any(rows.cells[:, start:i].flat)]
    ranked += [i for i in leading if _holds_distinct_text(rows.cells[:, i])]
    if 0 in free and (has_index or not rows.headers[0].name):
        ranked.append(0)
    # Names display better than numbers, or than sites that several studies share.
    sites = rows.match_headers(spellings.SITE)
    if len(ranked) > 1 and (ranked[0] in sites or not _holds_text(rows.cells[:, ranked[0]])):
        authors = rows.match_headers(spellings.AUTHOR)
        ranked.sort(key=lambda i: i not in authors and not _holds_distinct_text(rows.cells[:, i]))
    return ranked[:1]


def _holds_text(cells: Cells) -> bool:
    return not all(numbers.is_number(cell) or numbers.is_missing(cell) for cell in set(cells))


def _holds_distinct_text(cells: Cells) -> bool:
    return len(set(cells)) == len(cells) and _holds_text(cells)


def build_labels(rows: Rows, columns: list[int]) -> Cells:
    """Label every data line. A year follows authors, and labels that it tells apart."""
    labels = rows.join_columns(*columns)
    years = rows.match_headers(spellings.YEAR)[:1]
    if not years or "label" in rows.options["columns"]:
        return labels
    is_author = set(columns) & set(rows.match_headers(spellings.AUTHOR))
    distinct_count = len(set(labels[rows.indices]))
    if distinct_count == len(rows.lines) and not is_author:
        return labels
    dated = labels.copy()
    for row, (label, year) in enumerate(zip(labels, rows.join_columns(*years), strict=True)):
        # A centred or coded year, such as -3.5, is not a date.
        if label and re.match(r"\d{4}", year) and not spellings.YEAR_IN_TEXT.search(label):
            dated[row] = f"{label} {year.removesuffix('.0')}"
    return dated if is_author or len(set(dated[rows.indices])) > distinct_count else labels


def deduplicate_labels(rows: Rows) -> Cells:
    """Return unique labels: a repeated one gains a suffix, and an empty one becomes its line."""
    labels = rows.labels
    taken = {"", *labels}
    if len(taken) > len(labels):
        return labels
    changed = np.flatnonzero(pd.Index(labels, object).duplicated() | (labels == "")).tolist()
    suffixes: dict[str, int] = {}
    for row in changed:
        labels[row] = stem = labels[row] or f"line {rows.lines[row]}"
        while labels[row] in taken:
            suffixes[stem] = suffixes.get(stem, 1) + 1
            labels[row] = f"{stem} ({suffixes[stem]})"
        taken.add(labels[row])
    details = [
        f"{old!r} is now {new!r}"
        for old, new in zip(rows.labels[changed], labels[changed], strict=True)
    ]
    rows.add_note("relabelled", changed, details)
    return labels


def find_identifiers(
    rows: Rows, label_columns: list[int], in_use: Collection[int]
) -> list[Identifier]:
    """List the identifiers: each column headed like a study, and the author with the year.

    A file with neither has its labels, and its first column of text that is neither a filter
    nor `in_use` as data or as a moderator.
    """
    years = rows.match_headers(spellings.YEAR)[:1]
    headed = [
        *((column,) for column in rows.match_headers(spellings.IDENTIFIER)),
        *((column, *years) for column in rows.match_headers(spellings.AUTHOR)),
    ]
    groups = [group for group in headed if (rows.cells[:, group[0]] != "").any()]
    if not groups:
        texts = [
            (i,)
            for i, cells in enumerate(rows.cells.T)
            if i not in (*in_use, *rows.filter_columns) and _holds_text(cells)
        ]
        groups = list(filter(None, dict.fromkeys([*texts[:1], tuple(label_columns)])))
    return [_build_identifier(rows, group) for group in groups]


def _build_identifier(rows: Rows, columns: tuple[int, ...]) -> Identifier:
    values = rows.join_columns(*columns)[rows.indices]
    is_blank = rows.cells[:, columns[0]] == ""
    keys = pd.Index(normalize_categories(values), object)
    is_first_of_several = keys.duplicated(keep=False) & ~keys.duplicated()
    return Identifier(
        columns=tuple(rows.headers[i].text or f"column {i + 1}" for i in columns),
        repeated=values[is_first_of_several & ~is_blank].tolist(),
        blank_lines=rows.lines[is_blank].tolist(),
    )

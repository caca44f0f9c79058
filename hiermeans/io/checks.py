"""Validate the cells in use, and report each problem by the file's own lines and headers."""

import re

import numpy as np
import pandas as pd

from hiermeans.io import consistency, loading, numbers, roles, spellings
from hiermeans.io.rows import Rows
from hiermeans.notes import OptionError, make_keep_or_skip_error
from hiermeans.validation import MEANS, Roles, Violation, find_violations, format_list, is_count

DITTO_WORDS = ("ditto", "idem", "ibid", "ibid.", "as above", "same as above")
DITTO_MARKS = {
    *('"', "“", "”", "„", "″", "〃", "^", "''", ",,", '-"-'),
    *(case(word) for word in DITTO_WORDS for case in (str.lower, str.capitalize, str.upper)),
}
MISSING_CODES = (-9, 99, -99, 999, -999, 9999, -9999, 99999, -99999)


def check_ditto_marks(rows: Rows, columns: list[int]) -> None:
    """Refuse ditto marks in `columns` and in identifiers, where they would form one category."""
    identifiers = rows.match_headers(f"{spellings.IDENTIFIER}|{spellings.AUTHOR}|{spellings.YEAR}")
    columns = sorted({*columns, *identifiers})
    cells = rows.all_cells[:, columns]
    is_ditto = pd.DataFrame(cells, dtype=object).isin(DITTO_MARKS).to_numpy(bool)
    is_skipped = np.isin(rows.all_lines, rows.options["skip"])
    if positions := np.argwhere(is_ditto & ~is_skipped[:, None]).tolist():
        problems = (
            f"line {rows.all_lines[row]}: {rows.headers[columns[i]].text} is {cells[row, i]!r}"
            for row, i in positions
        )
        raise ValueError(
            "Replace each ditto mark with the value that it stands for:"
            f"{format_list(problems, len(positions))}"
        )


def check_struck_cells(rows: Rows, columns: list[int]) -> None:
    """Refuse the rows that are struck through in `columns`, since they may be meant as deleted."""
    lines = [line for line, column in rows.sheet.struck_cells if column in columns]
    is_struck = np.isin(rows.lines, lines) & ~np.isin(rows.lines, rows.options["keep"])
    if struck := np.flatnonzero(is_struck).tolist():
        problems, lines = map(rows.describe_row, struck), rows.lines[struck].tolist()
        raise make_keep_or_skip_error(
            "These rows are struck through", problems, lines, rows.options
        )


def check_units(rows: Rows, used: Roles) -> None:
    """Refuse headers that contradict their roles: a per cent as a count, or an arm's sd as se."""
    headers = list(map(rows.get_header, used))
    sds = [each.text for each in rows.headers if spellings.has_word(spellings.SD, each.text)]
    if used[1] == "se" and headers[1] in sds and len(sds) > 1:
        raise ValueError(
            f"{headers[1]!r} is not a standard error, but one of the sds {sds}. For two arms, give "
            f"columns the roles {', '.join(MEANS)}. If it is one, say so in its header."
        )
    if used[1] in ("se", "variance") and len(set(map(spellings.is_percentage, headers))) > 1:
        raise ValueError(
            f"Of {headers}, only one is in per cent. Put both in the same units, and say so in "
            "both headers or in neither."
        )
    for role, header in zip(used, headers, strict=True):
        if is_count(role) and spellings.is_percentage(header):
            raise ValueError(
                f"{header!r} is headed as a percentage, but {role} must be a count. Add a column "
                "of counts, or remove the percentage from the header if it holds counts."
            )


def check_cells(rows: Rows, used: Roles, named: Roles, clusters: Roles) -> None:
    """Exclude incomplete rows if ``missing="drop"``, and refuse all bad cells at once.

    `named` holds the keys of the moderators and clusters in `rows.data`, and `clusters` the latter.
    """
    keys = (*used, *named)
    columns = [rows.roles[key].column for key in keys]
    cells = rows.cells[:, columns]
    is_unparsed = np.column_stack([pd.isna(rows.data[key]) for key in keys])
    is_missing = is_unparsed.copy()
    is_missing[is_unparsed] = list(map(numbers.is_missing, cells[is_unparsed]))
    if rows.options["missing"] == "drop" and is_missing.any():
        is_incomplete = np.logical_or.reduce(is_missing, axis=1)
        reasons = [
            _describe_cell(rows, keys[is_missing[r].argmax()], r)
            for r in np.flatnonzero(is_incomplete).tolist()
        ]
        rows.remove_rows(is_incomplete, "missing", reasons)
        return check_cells(rows, used, named, clusters)

    numeric = [key for key in keys if rows.data[key].dtype == float]
    codes = [_find_missing_codes(rows, key) for key in numeric]
    violations = [
        *(Violation(key, mask, "") for key, mask in zip(keys, is_unparsed.T, strict=True)),
        *find_violations({role: rows.data[role] for role in used}),
        *codes,
        *_find_mixed_percentages(rows, () if any(map(is_count, used)) else used),
        *(each for key in numeric[len(used) :] for each in _find_mixed_percentages(rows, (key,))),
    ]
    if problems := _format_violations(rows, violations):
        lacks_cluster = is_missing[:, [key in clusters for key in keys]].any()
        code_lines = rows.lines[np.any([each.rows for each in codes], axis=0)].tolist()
        # Only a header with the same names in the same columns may be skipped.
        is_header = (cells == [rows.headers[column].name for column in columns]).all(axis=1)
        is_text = (is_unparsed & ~is_missing)[~is_header]
        texts = cells[~is_header][:, : len(used)][is_text[:, : len(used)]]
        # A cell with a digit is more likely a typing error than an unknown value.
        has_words = any(not re.search(r"\d", str(cell)) for cell in texts)
        remedies: list[tuple[object, list[object]]] = [  # each with its condition
            (
                lacks_cluster,
                ["\nGive every row its cluster: an empty cell does not continue the one above."],
            ),
            (has_words, ["\nWrite NA for a value that is not known."]),
            (
                (is_missing.any() or has_words) and not lacks_cluster,
                ["\nTo leave out the studies that lack a value, pass ", {"missing": "drop"}, "."],
            ),
            (
                not rows.decimal and any(map(numbers.is_ambiguous, cells[is_unparsed])),
                ["\nName the decimal mark with ", {"decimal": "."}, " or ", {"decimal": ","}, "."],
            ),
            (
                is_text[:, len(used) :].any(),
                ['\nIf a moderator holds categories, write each as text, such as "dose 10".'],
            ),
            (
                code_lines,
                [
                    "\nWrite NA for a missing value. For true values, pass ",
                    {"keep": sorted(rows.options["keep"] + code_lines)},
                    ".",
                ],
            ),
            (
                is_header.any(),
                [
                    "\nThe header repeats. If the rows below it belong to this analysis, pass ",
                    {"skip": sorted(rows.options["skip"] + rows.lines[is_header].tolist())},
                    ".",
                ],
            ),
        ]
        parts = [part for applies, remedy in remedies if applies for part in remedy]
        raise OptionError(f"Correct these cells:{problems}", *parts)


def _find_mixed_percentages(rows: Rows, keys: Roles) -> list[Violation]:
    """Flag percentages among plain numbers of the same units: 3 beside "12%" may be 3 or 0.03."""
    cells = rows.cells[:, [rows.roles[key].column for key in keys]]
    if "%" not in numbers.join_text_cells(cells):
        return []
    is_percent = np.char.find(cells.T.astype(str), "%") >= 0
    is_mixed = is_percent & ~(is_percent | np.isnan([rows.data[key] for key in keys])).all()
    return [
        Violation(key, mask, "is a percentage among plain numbers")
        for key, mask in zip(keys, is_mixed, strict=True)
    ]


def _find_missing_codes(rows: Rows, key: str) -> Violation:
    """Flag each code whose distance from the other values exceeds their largest magnitude."""
    values = rows.data[key]
    # 99 is a plausible count in one large trial.
    is_code = np.isin(values, MISSING_CODES) & ~((values == 99) & is_count(key))
    others = pd.Series(values[~is_code])
    distances = np.maximum(others.min() - values, values - others.max())
    is_outlier = (distances > others.abs().max()) & (others.count() > 1)
    is_kept = np.isin(rows.lines, rows.options["keep"])
    reason = "may mean a missing value, as it is far from the rest of its column"
    return Violation(key, is_code & is_outlier & ~is_kept, reason)


def check_consistency(rows: Rows, used: Roles) -> None:
    """Refuse each contradiction that involves a column in use and none in ``columns``."""
    standard = roles.standardize_roles(used)
    relevant = set(standard) - set(roles.SIZES)  # several sets share the sizes
    violations = [
        each
        for each in consistency.find_contradictions(rows.data, rows.get_header, standard)
        if (involved := {each.column, *re.findall(r"{(\w+)}", each.reason)}) & relevant
        and not involved & rows.options["columns"].keys()
    ]
    if problems := _format_violations(rows, violations):
        raise OptionError(
            f"It contradicts itself:{problems}\nCorrect it, or name the columns to trust, as in ",
            {"columns": {role: rows.get_header(role) for role in used}},
            ".",
        )


def _describe_cell(rows: Rows, role: str, row: int) -> str:
    cell = loading.format_cell(rows.cells[row, rows.roles[role].column])[:60]
    return f"{rows.get_header(role)} is {repr(cell) if cell else 'empty'}"


def _format_violations(rows: Rows, violations: list[Violation]) -> str:
    """List the violations by row. One without a reason is a cell that could not be parsed."""
    # A cell can hold several numbers, and violate several rules. Only the first is listed.
    first_by_cell = {
        (row, rows.roles[violation.column].column): violation
        for violation in reversed(violations)
        for row in np.flatnonzero(violation.rows).tolist()
    }

    def describe_violation(cell: tuple[int, int]) -> str:
        role, _, reason = first_by_cell[cell]
        if reason:
            reason = "but " + re.sub(r"{(\w+)}", lambda match: rows.get_header(match[1]), reason)
        else:
            text = loading.format_cell(rows.cells[cell])
            reason = numbers.describe_parse_error(text, rows.roles[role].roles, rows.decimal)
        return f"{rows.describe_row(cell[0])}: {_describe_cell(rows, role, cell[0])}, {reason}"

    return format_list(map(describe_violation, sorted(first_by_cell)), len(first_by_cell))

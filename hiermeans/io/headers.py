"""Locate the header row, and list the roles for which each column is a candidate."""

import re
from collections import Counter
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from hiermeans import validation
from hiermeans.io import spellings
from hiermeans.io.loading import HEADER_SEARCH_LINES, Sheet, format_cell
from hiermeans.io.numbers import is_numeric
from hiermeans.notes import OptionError
from hiermeans.validation import Roles

# The sets of roles that are sufficient for an analysis, in order of preference.
ROLE_SETS: list[Roles] = [
    validation.ESTIMATES,
    ("estimate", "variance"),
    validation.COUNTS,
    ("treated_events", "treated_nonevents", "control_events", "control_nonevents"),
    validation.MEANS,
    tuple(role.replace("_sd", "_variance") for role in validation.MEANS),
    validation.RATIO_LIMITS,
    validation.ESTIMATE_LIMITS,
    validation.CORRELATIONS,
    validation.RATE_PAIRS,
    validation.ONE_ARM,
    ("events", "nonevents"),
    validation.RATES,
]
ROLES = (*dict.fromkeys(role for each in ROLE_SETS for role in each), "confidence_level", "label")
COMPOUND_ADVICE = (
    "For cells of several numbers, name only the first one's role, and end the header in "
    '"(95% CI)", "n/N" or "(SD)".'
)
HEADER_SEARCH_CELLS = 50_000  # bounds the time to reject a very wide file without a header
# A candidate's rank: named in columns=, an exact spelling, an ambiguous one, or a partial match.
EXPLICIT, EXACT, AMBIGUOUS, PARTIAL = range(4)


class Header(NamedTuple):
    """A column's full header `text`, the `name` in its lower row, and the roles that it spells."""

    text: str = ""
    name: str = ""
    roles: Roles = ()
    is_ambiguous: bool = False


class Candidate(NamedTuple):
    """A column that may fill `role`. `roles` lists every number in one of its cells, in order."""

    rank: int
    column: int
    role: str
    roles: Roles


def validate_column_map(column_map: Any) -> dict[str, Any]:
    """Validate the option ``columns``, which maps roles to headers."""
    if not isinstance(column_map, Mapping) or column_map.keys() - set(ROLES):
        raise OptionError(
            f"columns is {column_map!r}, but must give a header to some of {', '.join(ROLES)}, ",
            *("as in ", {"columns": {"se": "Error"}}, "."),
        )
    if len(set(map(str, column_map.values()))) < len(column_map):
        raise ValueError(f"columns names a column twice, but each has one role. {COMPOUND_ADVICE}")
    if spellings.parse_header(str(column_map.get("estimate", "")))[0][:1] == ("ratio",):
        raise ValueError(
            f"{column_map['estimate']!r} names a ratio, which cannot be analysed as an estimate. "
            "If the column holds logarithms or differences, say so in its header."
        )
    for role, header in column_map.items():
        spread = spellings.find_spread(str(header))
        if spread and re.search("(^|_)(se|sd|variance)$", role) and not role.endswith(spread):
            raise ValueError(
                f"columns gives {header!r} the role {role}, but its header means {spread}. Give "
                f"it a role that ends in {spread}, or change its header if that is wrong."
            )
    return dict(column_map)


def find_header_row(sheet: Sheet, column_map: dict[str, Any]) -> tuple[Any, int, list[Header]]:
    """Return the score, the index and the headers of the row that scores highest as a header."""
    row_limit = min(HEADER_SEARCH_LINES, HEADER_SEARCH_CELLS // max(sheet.cells.shape[1], 1))
    rows = [list(map(format_cell, row)) for row in sheet.cells[:row_limit]]
    is_spaced = sheet.separator.startswith(" ")
    is_number = np.array([list(map(is_numeric, row)) for row in rows], bool, ndmin=2)
    number_counts = is_number.sum(axis=1)
    best: tuple[Any, int, list[Header]] = ((False,), 0, [])
    for index, row in enumerate(rows):
        has_role = any(spellings.parse_header(cell)[0] for cell in row)
        if best[0][0] and number_counts[index] and not has_role:
            break  # the first data row below a usable header
        has_upper_row = index and not is_spaced and number_counts[index] < 2
        headers = _merge_header_rows(rows[index - 1] if has_upper_row else [], row)
        candidates = list_candidates(headers, column_map)
        has_set = bool(find_complete_sets({each.role for each in candidates}))
        recognised = {each.column for each in candidates}

        # A title can hold the right words, but the rows below it do not share its shape.
        below = slice(index + 1, len(rows))
        if is_spaced:  # one surplus cell can be R's row name
            surplus = sheet.lengths[below] - sheet.lengths[index]
            row_scores = np.select([surplus == 0, surplus == 1], [1, 0.9])
        else:  # cells that are aligned with runs of tabs fall under empty headers
            unnamed = [i for i, h in enumerate(headers) if i and i not in recognised and not h.text]
            row_scores = 1 - 0.1 * (sheet.cells[below, unnamed] != "").any(axis=1)
        # A footnote can hold a number, but not in the columns of data.
        has_data = is_number[below, list(recognised)].any(axis=1)
        shape = float(row_scores @ (has_data if has_set else number_counts[below] >= 2))
        exact = {each.column for each in candidates if each.rank < AMBIGUOUS}
        named_count = sum(bool(header.text) for header in headers)
        score = (
            has_set and shape > 0,
            shape,
            bool((sheet.lengths[below] > 1).any()),  # the separator splits some row
            has_set,
            has_set or not any(_is_value(header.name) for header in headers),
            len(recognised) + len(exact),
            -named_count if has_set else named_count,
        )
        if score > best[0]:
            best = score, index, headers
    return best


def _is_value(cell: str) -> bool:
    """Return whether a cell is like "14/100", and unlike the headers "95% CI" and "2.5%"."""
    return (
        is_numeric(cell) and not any(map(str.isalpha, cell)) and not spellings.parse_header(cell)[0]
    )


def _merge_header_rows(upper_row: list[str], row: list[str]) -> list[Header]:
    """Combine a row of names with the row above, such as "Treated" over "Events" and "Total"."""
    has_role = any(spellings.parse_header(cell)[0] for cell in upper_row)
    first = next(column for column, name in enumerate(row) if name)
    if sum(map(bool, upper_row)) < 2 and not has_role and not any(upper_row[first + 1 :]):
        upper_row = [""] * len(row)  # a title, or no row
    headers: list[Header] = []
    occurrences = Counter[str]()
    group = ""
    for column, (upper, name) in enumerate(zip(upper_row, row, strict=True)):
        # A merged cell spans the columns to its right, but an effect belongs to neither arm.
        is_effect = spellings.parse_header(name) in ((("estimate",), False), (("ratio",), False))
        if upper or not name or (is_effect and spellings.is_arm_header(group)):
            group = upper
        if name in ("", upper) or spellings.matches_header(spellings.ANY_LABEL, group):
            name = name or upper
            group = ""
        text = f"{group} {name}".strip()
        roles, is_ambiguous = spellings.parse_header(text)
        if group and (is_ambiguous or not roles):
            roles, is_ambiguous = spellings.parse_header(f"{name} ({group})")
        occurrences[text] += 1
        if text and occurrences[text] > 1:
            text += f" (column {column + 1})"
        headers.append(Header(text, name, roles, is_ambiguous))
    return headers


def list_candidates(headers: list[Header], column_map: Mapping[str, Any]) -> list[Candidate]:
    """List each column's candidate roles, from the headers and `column_map` alone."""
    explicit = {i: role for role, name in column_map.items() for i in _match_columns(headers, name)}
    keys = [spellings.normalize_header(header.name) for header in headers]
    candidates = []
    for column, (text, _, roles, is_ambiguous) in enumerate(headers):
        context_keys, context_roles = spellings.CONTEXT_DEPENDENT.get(keys[column], ((), ()))
        if any(key in keys for key in context_keys):
            roles = context_roles
        rank = AMBIGUOUS if is_ambiguous else EXACT
        if role := explicit.get(column):
            rank = EXPLICIT
            if role in ("ratio", "estimate") and roles[1:] == ("lower", "upper"):
                roles = (role, *roles[1:])
            elif role not in roles:
                roles = spellings.extend_role(role, text)
        # A separate column outranks the second or third number of a compound cell.
        candidates += [
            Candidate(AMBIGUOUS if position else rank, column, role, roles)
            for position, role in enumerate(roles)
        ]
        if not roles and not context_keys:
            candidates += [
                Candidate(PARTIAL, column, role, (role,))
                for role, pattern in spellings.UNCERTAINTY_WORDS.items()
                if spellings.has_word(pattern, text)
            ]
        if roles == ("n",):
            candidates.append(Candidate(EXACT, column, "total", ("total",)))
        if roles == ("lower", "upper") and headers[column + 1 : column + 2] == [Header()]:
            # "95% CI" may be merged across two columns.
            candidates += [Candidate(AMBIGUOUS, i, r, (r,)) for i, r in enumerate(roles, column)]
    return [each for each in candidates if each.role != "label"]


def find_complete_sets(roles: Container[str]) -> list[Roles]:
    """Return the members of `ROLE_SETS` whose roles are all in `roles`."""
    return [each for each in ROLE_SETS if all(role in roles for role in each)]


def _match_columns(headers: list[Header], name: Any) -> list[int]:
    """Return the columns headed `name`, or else those whose normalised header equals its own."""
    key = spellings.normalize_header(str(name))
    similar = [
        column
        for column, header in enumerate(headers)
        if header.text and key in map(spellings.normalize_header, (header.text, header.name))
    ]
    return [column for column in similar if headers[column].text == str(name)] or similar


def find_columns(headers: list[Header], names: Any, option: str) -> list[int]:
    """Return the column index of each header in `names`, the value of the option `option`."""
    names = names if isinstance(names, list | tuple) else [names]
    if unknown := [name for name in names if not _match_columns(headers, name)]:
        raise ValueError(
            f"{option} names {unknown}, but the headers are {format_headers(headers)}."
        )
    return [_match_columns(headers, name)[0] for name in names]


def format_headers(headers: list[Header]) -> str:
    """Format the headers as a list for an error message."""
    return validation.format_values([header.text[:40] for header in headers if header.text])

"""The data lines below the header: their filters, and the status and reason of each."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiermeans.io import numbers, spellings
from hiermeans.io.headers import Candidate, Header, find_columns, list_candidates
from hiermeans.io.loading import Sheet, format_cell, join_cells, normalize_categories
from hiermeans.notes import REASONS, Note, OptionError
from hiermeans.numerics.arrays import Mask
from hiermeans.validation import format_list, format_values

# A comment with this prefix may hold numbers too.
COMMENT_PREFIX = re.compile(
    r"(?i)[*†‡#]|```|(?:foot)?notes?\b|(?:source|abbreviation)s? ?:|heterogen|tests? (?:for|of)"
)


class Rows:
    """The data lines that are still to be analysed, and a log of all of them.

    `cells`, `lines` and each array in `data` have an item for each remaining row. `indices` are
    those rows' positions in `all_cells` and in `log`, whose columns are label, status and reason.
    """

    def __init__(
        self, sheet: Sheet, header_index: int, headers: list[Header], options: dict[str, Any]
    ) -> None:
        """Take the rows of `sheet` below `header_index`. `options` are those of `read_studies`."""
        below = slice(header_index + 1, None)
        self.sheet = sheet
        self.options = options
        self.cells = self.all_cells = sheet.cells[below]
        self.lines = self.all_lines = sheet.lines[below]
        self.lengths = sheet.lengths[below]
        self.indices = np.arange(len(self.lines))
        self.log = np.tile(np.array(["", "analysed", ""], object), (len(self.lines), 1))
        self.headers = headers
        self.width = int(sheet.lengths[header_index])
        self.captions = list(join_cells(sheet.cells[:header_index]))  # titles, and later footnotes
        # Labels and identifiers mostly come from the same columns.
        self.join_columns = functools.cache(
            lambda *columns: join_cells(sheet.cells[below, columns])
        )
        self.decimal = ""
        self.roles: dict[str, Candidate] = {}
        self.data: dict[str, Any] = {}
        self.notes: list[Note] = []
        if sheet.separator and self._has_row_names():
            self.headers = [Header(), *headers[:-1]]
            self.width += 1
        self.candidates = sorted(list_candidates(self.headers, options["columns"]))
        self.filter_columns = find_columns(self.headers, list(options["where"]), "where")

    @property
    def labels(self) -> Any:
        """The labels of the remaining rows."""
        return self.log[self.indices, 0]

    def get_header(self, role: str) -> str:
        """Return the file's header for a role. A total may come from a column of non-events."""
        candidate = self.roles.get(role) or self.roles[role.replace("total", "nonevents")]
        return self.headers[candidate.column].text or role

    def get_title(self, row: int) -> str:
        """Return a row's label, or else its first cell of text."""
        texts = (cell for cell in self.cells[row] if cell != "" and not numbers.is_numeric(cell))
        return self.log[self.indices[row], 0] or format_cell(next(texts, ""))

    def describe_row(self, row: int) -> str:
        """Identify a row in a message, by its line and its title."""
        return f"line {self.lines[row]} ({self.get_title(row)[:60]})".removesuffix(" ()")

    def match_headers(self, pattern: str) -> list[int]:
        """Return the columns whose names match `pattern`."""
        return [i for i, h in enumerate(self.headers) if spellings.matches_header(pattern, h.name)]

    def add_note(self, kind: str, rows: Sequence[int], details: Sequence[str] = ()) -> None:
        """Record a note about `rows`, if there are any."""
        if rows:
            lines = tuple(self.lines[rows].tolist())
            self.notes.append(Note(kind, tuple(map(self.get_title, rows)), lines, tuple(details)))

    def remove_rows(self, mask: Mask, kind: str, details: Sequence[str] = ()) -> None:
        """Remove rows and log the reason. Rows that the user did not filter also get a note."""
        is_filter = kind in ("where", "skip")
        self.log[self.indices[mask], 1] = "filtered" if is_filter else "excluded"
        self.log[self.indices[mask], 2] = details or REASONS[kind]
        if not is_filter:
            self.add_note(kind, np.flatnonzero(mask).tolist(), details)
        if mask.all():
            raise ValueError(
                " ".join(["It has no studies below its header.", *map(str, self.notes)])
            )
        if mask.any():
            self.indices = self.indices[~mask]
            self.cells = self.all_cells[self.indices]
            self.lines = self.all_lines[self.indices]
            self.data = {role: values[~mask] for role, values in self.data.items()}

    def apply_filters(self, numeric_columns: list[int], moderators: Collection[int]) -> None:
        """Apply ``skip`` and ``where``, and remove comments and the structural rows of exports."""
        is_skipped = np.isin(self.lines, self.options["skip"])
        is_kept = np.isin(self.lines, self.options["keep"])
        is_comment = self._find_comments(numeric_columns)
        is_duplicate = (
            self._find_cochrane_duplicates({*self.filter_columns, *moderators}) & ~is_kept
        )
        is_data = ~(is_skipped | is_comment | is_duplicate)
        if self.sheet.separator and is_data.any():
            self._check_row_lengths(is_data)
        is_selected = self._match_filters(is_data)
        measures = self.cells[:, self.match_headers("(?:effect)?measure|sm")][
            is_selected & ~is_skipped
        ]
        self.captions += [
            *join_cells(self.cells[is_comment]),
            *map(format_cell, set(measures.flat)),
        ]
        masks = {
            "skip": is_skipped,
            "where": ~is_selected,
            "remark": is_comment,
            "duplicate": is_duplicate,
            "total": self._find_revman_headings() & ~is_kept,
        }
        for kind, mask in masks.items():
            self.remove_rows(mask[self.indices], kind)

    def _find_comments(self, numeric_columns: list[int]) -> Mask:
        """Flag the rows of text, such as footnotes, with no number in `numeric_columns`."""
        is_comment = np.zeros(len(self.lines), bool)
        first_column = self.cells[:, numeric_columns[0]].tolist()
        has_number = np.array([type(c) is float or c[-1:].isdigit() for c in first_column], bool)
        for row in np.flatnonzero(~has_number | (self.lengths != self.width)).tolist():
            cells = self.cells[row, numeric_columns].tolist()
            if COMMENT_PREFIX.match(format_cell(next(c for c in self.cells[row] if c != ""))):
                is_comment[row] = not all(map(numbers.is_numeric, cells))
            elif not any(numbers.is_numeric(c) or (c and numbers.is_missing(c)) for c in cells):
                # Text directly above numbers may be their units, or the header of another table.
                is_header = all(cells) and not self.sheet.separator.startswith(" ")
                is_header |= any(spellings.parse_header(c)[0] or "%" in c for c in cells)
                next_row = self.cells[row + 1 : row + 2, numeric_columns]
                is_header &= any(map(numbers.is_numeric, next_row.flat))
                is_comment[row] = not is_header and not any(map(numbers.is_number, self.cells[row]))
        return is_comment

    def _has_row_names(self) -> bool:
        """Detect the output of R's write.table, whose column of row names has no header."""
        rows = [i for i, row in enumerate(self.cells[:100]) if any(map(numbers.is_number, row))]
        head = self.cells[rows]
        if not rows or (self.lengths[rows] != self.width + 1).any() or not any(head[:, self.width]):
            return False
        if self.match_headers(spellings.ANY_LABEL):
            # The surplus cell could also be a last column, or come from an unquoted separator.
            has_labels = all(row[1] == row[0] or not numbers.is_number(row[1]) for row in head)
            return all(map(str.isdigit, head[:, 0])) and (
                self.sheet.starts_with_quote or has_labels
            )
        return self.sheet.starts_with_quote or self.sheet.separator != ","

    def _check_row_lengths(self, is_data: Mask) -> None:
        """Refuse the data rows whose cells may have shifted into the wrong columns."""
        is_spaced = self.sheet.separator.startswith(" ")
        is_ragged = (self.cells[:, self.width :] != "").any(axis=1)
        is_ragged |= is_spaced & (self.lengths < self.width)
        if not self.headers[self.width - 1].roles:
            # Trailing empty cells are harmless, unless they are a shifted column of notes.
            is_ragged |= self.lengths > np.maximum(self.width, self.lengths[is_data].min())
        if ragged := np.flatnonzero(is_ragged & is_data).tolist():
            problems = (f"line {self.lines[row]} has {self.lengths[row]}" for row in ragged)
            raise ValueError(
                f"The header has {self.width} cells, and some rows do not. Put quotation marks "
                "round any text or number that holds the separator, and write NA for a missing "
                f"value:{format_list(problems, len(ragged))}"
            )

    def _find_revman_headings(self) -> Mask:
        """Flag the row with which RevMan 5 starts each comparison, outcome and subgroup."""
        levels = self.match_headers("(?:comparison|outcome|subgroup)number")
        if not levels or not self.match_headers("name"):
            return np.zeros(len(self.lines), bool)
        is_first = ~pd.DataFrame(self.cells[:, levels]).duplicated().to_numpy()
        # Headings fill other columns than studies do. If none does, they were deleted.
        filled = [{row.tobytes() for row in self.cells[m] != ""} for m in (is_first, ~is_first)]
        return is_first & bool(filled[0] - filled[1])

    def _find_cochrane_duplicates(self, columns_in_use: set[int]) -> Mask:
        """Flag the rows that repeat a study: Cochrane lists some both whole and by subgroup."""
        columns = list(set(self.match_headers("applicability")) - columns_in_use)
        by_subgroup = columns_in_use & set(self.match_headers("subgroup(?:name|number)?"))
        inapplicable = "OVERALL_ONLY" if by_subgroup else "SUBGROUP_ONLY"
        return (self.cells[:, columns] == inapplicable).any(axis=1)

    def _match_filters(self, is_data: Mask) -> Mask:
        """Flag the rows that hold, as text or as a number, the values that ``where`` selects."""
        where = self.options["where"]
        is_selected = if_filled = np.ones(len(self.lines), bool)  # if empty cells continue a value
        for column, (header, selection) in zip(self.filter_columns, where.items(), strict=True):
            codes, values = pd.factorize(self.cells[:, column])
            keys = set(
                _make_keys(selection if pd.api.types.is_list_like(selection) else [selection])
            )
            present = list(map(format_cell, values[pd.unique(codes[if_filled])]))
            if not keys or keys - set(_make_keys(present)):
                raise ValueError(
                    f"where asks for {selection!r}, but {header!r} holds {format_values(present)}."
                )
            matches = np.array([key in keys for key in _make_keys(values)])[codes]
            last_filled = np.maximum.accumulate(np.where(values[codes] == "", 0, self.indices))
            is_selected = is_selected & matches
            if_filled = if_filled & (matches | matches[last_filled])
        if lines := self.lines[if_filled & ~is_selected & is_data].tolist():
            raise ValueError(
                f"On lines {format_values(lines)}, a column of {list(where)} is empty below a "
                "selected value, as when merged cells are saved as text. Fill those cells."
            )
        return is_selected

    def check_single_outcome(self, allow_mixed: bool) -> None:
        """Refuse rows of several outcomes, unless `where` lists them or `allow_mixed` is set."""
        groupings = [pd.factorize(self.cells[:, i])[0].tolist() for i in self.filter_columns]
        for column in self.match_headers(spellings.OUTCOME):
            codes, values = pd.factorize(self.cells[:, column])
            outcomes = [int(v) if v.isdecimal() else v for v in map(format_cell, values) if v]
            # The numbered analyses of an export are never mixed.
            is_allowed = allow_mixed and column in self.match_headers("outcome|endpoint")
            if (
                len(set(_make_keys(outcomes))) > 1
                and not is_allowed
                and codes.tolist() not in groupings
            ):
                header = self.headers[column].text
                raise OptionError(
                    f"It holds several outcomes: {header!r} has {format_values(outcomes)}. Pick "
                    "one, as in ",
                    {"where": {header: outcomes[0]}},
                    ". A list of values reads several; a report may then ask for cluster= too.",
                )


def _make_keys(values: Any) -> list[str | float]:
    """Return keys that are equal for equal numbers, and for spellings of one category."""
    keys = normalize_categories([" ".join(str(value).split()) for value in values])
    return [float(k.replace(",", ".")) if re.fullmatch(r"-?\d+([.,]\d+)?", k) else k for k in keys]

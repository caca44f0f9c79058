"""Read a table of studies: the public function, and the order of its steps."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from hiermeans.io import checks, columns, headers, labels, loading, numbers, roles, summary_rows
from hiermeans.io.rows import Rows
from hiermeans.notes import Note, OptionError
from hiermeans.validation import Roles, describe_type_error


class ReadResult(NamedTuple):
    """A table of studies, and a record of how it was read.

    Attributes
    ----------
    name : str
        The file's name, or "the table".
    table : pandas.DataFrame
        As `read_studies` returns it.
    notes : list of Note
        What was excluded, changed or assumed.
    headers : dict
        The source's header for each standard column, and for "label".
    used : tuple of str
        The standard columns in use, which are complete and validated.
    moderators : list of str
        The columns that ``moderators`` names, or that its formula uses.
    labels : list of str
        The table's labels before they were made unique, so they may repeat or be empty.
    identifiers : list of Identifier
        The columns that name each row's study, with the values that repeat or are blank.
    options : dict
        The options of `read_studies`, validated and with their defaults.
    row_log : pandas.DataFrame
        A row for each non-empty line below the header, indexed by line: ``label``, ``status``
        ("analysed", "filtered" or "excluded") and ``reason``. The analysed rows are the table's.
    """

    name: str
    table: pd.DataFrame
    notes: list[Note]
    headers: dict[str, str]
    used: Roles
    moderators: list[str]
    labels: list[str]
    identifiers: list[labels.Identifier]
    options: dict[str, Any]
    row_log: pd.DataFrame

    @property
    def analysed_lines(self) -> pd.Index:
        """The line of each row of `table`."""
        return self.row_log.index[self.row_log["status"] == "analysed"]


def read_studies(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: Literal["refuse", "drop"] = "refuse",
    where: Mapping[str, Any] | None = None,
    keep: Sequence[int] = (),
    skip: Sequence[int] = (),
    moderators: str | Sequence[str] | None = None,
    cluster: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a table of studies from a text file, a workbook, a Stata file or a DataFrame.

    The result has a row a study, with text labels as its index. The columns that `hiermeans.fit`
    or `hiermeans.effects` use have their standard names, and the others follow. A warning names
    each row that is left out. A file that is ambiguous, contradicts itself or has bad cells
    raises a ValueError. The book's appendix on files lists the headers that are understood.

    Parameters
    ----------
    path : str, path-like or pandas.DataFrame
        At most 100 MB (unpacked, for a workbook), 1,048,576 lines and 20 million cells.
    sheet : str or int, optional
        A worksheet's name, or its position from 0. Needed if several sheets hold studies.
    encoding : str, optional
        Needed for text in anything but UTF-8, UTF-16 or Windows-1252.
    columns : dict, optional
        Roles and their headers, such as ``{"estimate": "Gain", "label": ["author", "year"]}``.
    decimal : {".", ","}, optional
        The decimal mark. Needed if nothing in the file tells what "1,520" means.
    missing : {"refuse", "drop"}
        What to do with a row that lacks a value in a column in use.
    where : dict, optional
        Headers and the value, or list of values, that a row must have: ``{"Outcome": 1}``.
    keep, skip : list of int, optional
        Lines that are valid though they look like totals or hold a number such as -99, and lines
        to ignore.
    moderators : list of str, or str, optional
        The columns, or the formula, that you will pass to `hiermeans.fit`. They are validated
        like estimates, and categories that differ only in case or spacing become one.
    cluster : str or list of str, optional
        The columns that tell which rows share a study. They are validated as categories.

    Examples
    --------
    >>> import hiermeans as hm
    >>> trials = hm.read_studies(hm.datasets.path("bcg"), where={"allocation": "alternate"})
    >>> trials.index.tolist()
    ['Frimodt-Moller et al 1973', 'Stein & Aronson 1953']
    """
    result = read_table(**locals(), identify=False)
    for note in result.notes:
        warnings.warn(f"{result.name}: {note}", stacklevel=2)
    return result.table


def read_table(
    path: Any,
    needs: Sequence[Roles] = (),
    *,
    mixed: bool = False,
    identify: bool = True,
    **options: Any,
) -> ReadResult:
    """Read studies with the `options` of `read_studies`, and return the notes without warning.

    `needs` lists the sets of standard columns that the caller can use, best first. `mixed`
    allows a column "outcome" to hold several values. ``identify=False`` leaves `identifiers`
    empty, which saves a tenth of the time.
    """
    options = _validate_options(options)
    if not isinstance(path, str | os.PathLike | pd.DataFrame):
        raise OptionError(f"{describe_type_error(path)} The path of a file will do too.")
    name = "the table" if isinstance(path, pd.DataFrame) else Path(path).name
    try:
        with np.errstate(all="ignore"):  # bad cells are NaN until they are refused
            return _read_source(name, path, needs, mixed, identify, options)
    except ValueError as error:
        raise OptionError(f"Cannot read {name}. ", *error.args) from None


def _validate_options(given: dict[str, Any]) -> dict[str, Any]:
    defaults = read_studies.__kwdefaults__ or {}
    if unknown := given.keys() - defaults.keys():
        raise OptionError(f"There is no option {min(unknown)!r}. See help(hm.read_studies).")
    options = defaults | given
    for option, allowed in ("missing", ["refuse", "drop"]), ("decimal", [".", ",", None]):
        if options[option] not in allowed:
            raise OptionError(f"{option} is {options[option]!r}, but must be one of {allowed}.")
    options |= {option: np.ravel(options[option]).tolist() for option in ("keep", "skip")}
    if not all(type(line) is int for line in options["keep"] + options["skip"]):
        raise OptionError("keep and skip take line numbers, as in ", {"skip": [7]}, ".")
    if not isinstance(options["where"], Mapping | None):
        raise OptionError("where must be a dictionary, as in ", {"where": {"Outcome": 1}}, ".")
    column_map = headers.validate_column_map(options["columns"] or {})
    return options | {"columns": column_map, "where": options["where"] or {}}


def _read_source(
    name: str,
    source: Any,
    needs: Sequence[Roles],
    mixed: bool,
    identify: bool,
    options: dict[str, Any],
) -> ReadResult:
    sheet = loading.load_source(
        source,
        options["sheet"],
        options["encoding"],
        score=lambda head: headers.find_header_row(head, options["columns"])[:2],
    )
    rows, numeric_columns = _locate_rows(sheet, options, needs)
    moderators = columns.resolve_names(rows, options["moderators"], "moderators")
    clusters = columns.resolve_names(rows, options["cluster"], "cluster")
    rows.apply_filters(numeric_columns, moderators.values())
    rows.check_single_outcome(mixed)
    rows.decimal = options["decimal"] or numbers.detect_decimal_mark(
        numbers.join_text_cells(rows.cells[:, numeric_columns]), sheet.separator
    )
    used = roles.assign_roles(rows, needs)
    in_use = {*columns.select_standard_roles(rows, used).values(), *moderators.values()}

    has_index = isinstance(source, pd.DataFrame) and source.shape[1] < len(rows.headers)
    label_columns = labels.select_label_columns(rows, in_use, has_index)
    category_columns = [
        *label_columns,
        *rows.filter_columns,
        *moderators.values(),
        *clusters.values(),
    ]
    checks.check_ditto_marks(rows, category_columns)
    rows.log[:, 0] = labels.build_labels(rows, label_columns)
    checks.check_struck_cells(rows, [*in_use, *label_columns])
    summary_rows.exclude_summary_rows(rows, used)
    if not label_columns:
        rows.log[rows.indices, 0] = list(map(str, range(1, len(rows.lines) + 1)))

    standard = roles.standardize_roles(used)
    named = {key: column for key, column in (clusters | moderators).items() if key not in standard}
    for key, column in named.items():
        columns.parse_named_column(rows, f"column {key}", column, may_be_numeric=key in moderators)
    checks.check_units(rows, used)
    checks.check_cells(
        rows,
        used,
        named=tuple(f"column {key}" for key in named),
        clusters=tuple(f"column {key}" for key in clusters),
    )
    checks.check_consistency(rows, used)

    table, sources = columns.build_table(rows, used, named, labels.deduplicate_labels(rows))
    return ReadResult(
        name=name,
        table=table,
        notes=[*_make_encoding_notes(rows), *rows.notes],
        headers=sources | {"label": " and ".join(rows.headers[i].text for i in label_columns)},
        used=standard,
        moderators=list(moderators),
        labels=rows.labels.tolist(),
        identifiers=labels.find_identifiers(rows, label_columns, in_use) if identify else [],
        options=options,
        row_log=pd.DataFrame(
            rows.log,
            pd.Index(rows.all_lines, name="line"),
            ["label", "status", "reason"],
            dtype=object,
        ),
    )


def _locate_rows(
    sheet: loading.Sheet, options: dict[str, Any], needs: Sequence[Roles]
) -> tuple[Rows, list[int]]:
    """Return the rows below the header, and the columns in which they should hold numbers."""
    if not sheet.cells.size:
        raise ValueError("It is empty.")
    _, header_index, header_row = headers.find_header_row(sheet, options["columns"])
    rows = Rows(sheet, header_index, header_row, options)
    number_count = sum(numbers.is_numeric(each.name) and not each.roles for each in header_row)
    has_set = headers.find_complete_sets({role for each in header_row for role in each.roles})
    # A DataFrame has a header by construction, and its columns may be numbered.
    if number_count > 1 and not has_set and not (sheet.frame is not None and options["columns"]):
        raise ValueError(
            f"It has no header: line {sheet.lines[header_index]} holds numbers. Add a line above "
            "it that names each column, such as study, estimate and se."
        )
    for names in options["columns"].values():
        headers.find_columns(header_row, names, "columns")
    if not (complete_sets := headers.find_complete_sets({each.role for each in rows.candidates})):
        found = [each for each in rows.candidates if each.rank < headers.PARTIAL]
        raise roles.make_missing_columns_error(header_row, found, needs)
    in_sets = (
        c.column for role in sum(complete_sets, ()) for c in rows.candidates if c.role == role
    )
    numeric_columns = list(dict.fromkeys(in_sets))
    for line, row in zip(sheet.lines, sheet.cells[:header_index], strict=False):
        if all(map(numbers.is_numeric, row[numeric_columns])):
            raise ValueError(
                f"Line {line} holds numbers, but is above the header on line "
                f"{sheet.lines[header_index]}. Keep one table to a file or sheet."
            )
    return rows, numeric_columns


def _make_encoding_notes(rows: Rows) -> list[Note]:
    """Return a note with a sample of the text, preferably a label, if its encoding was assumed."""
    if not rows.sheet.is_encoding_assumed:
        return []
    samples = [
        *zip(rows.log[:, 0], rows.all_lines.tolist(), strict=True),
        *zip(loading.join_cells(rows.sheet.cells), rows.sheet.lines.tolist(), strict=True),
    ]
    return [Note("encoding", (text,), (line,)) for text, line in samples if not text.isascii()][:1]

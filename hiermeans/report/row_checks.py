"""Refuse rows that were read correctly, but that the report should not pool as they stand."""

import json

import pandas as pd

from hiermeans.io import ReadResult, spellings
from hiermeans.notes import OptionError, make_keep_or_skip_error
from hiermeans.report.formatting import join_words
from hiermeans.validation import COUNTS, MEANS, ONE_ARM, RATE_PAIRS, RATES, format_values


def require_selection(reading: ReadResult) -> None:
    """Raise OptionError if a column such as "Include?" varies, and nothing selects by it."""
    named = {*reading.options["where"], *reading.moderators}
    named_keys = {spellings.normalize_header(str(name)) for name in named}
    for header, column in reading.table.items():
        name = str(header)
        is_flag = spellings.matches_header(spellings.INCLUSION, name)
        if is_flag and spellings.normalize_header(name) not in named_keys:
            # The commonest value is most likely the one to analyse.
            values = column.astype(object).fillna("").value_counts().index.tolist()
            if len(values) > 1:
                raise OptionError(
                    f"The column {name!r} may mark rows to leave out: it holds "
                    f"{format_values(values)}. Name the value, or the list of values, to analyse, "
                    "as in ",
                    {"where": {name: values[0]}},
                    ".",
                )


def require_distinct_rows(reading: ReadResult) -> None:
    """Raise OptionError if a row seems to be a second entry of an earlier one."""
    repeating = [name for each in reading.identifiers if each.repeated for name in each.columns]
    # Small groups often have the same events and size, as litters do.
    if reading.used in (ONE_ARM, RATES) or not repeating:
        return
    lines = reading.analysed_lines
    table = reading.table.set_axis(lines)
    table = table[table.duplicated(list(reading.used), keep=False)]
    # Two outcomes of a study can share a rounded estimate, but hardly the numbers of both arms.
    if reading.used in (COUNTS, MEANS, RATE_PAIRS):
        table = table.filter(dict.fromkeys([*reading.used, *repeating]))
    keys = table.map(lambda cell: "".join(str(cell).casefold().split()))
    repeats = keys.index[keys.duplicated()].difference(reading.options["keep"])
    if repeats.size:
        labels = pd.Series(reading.labels, lines)
        problems = (f"line {line} ({labels[line]})" for line in repeats)
        heading = "These rows repeat an earlier row of their study, so they may be entered twice"
        raise make_keep_or_skip_error(heading, problems, repeats.tolist(), reading.options)


def describe_repeats(reading: ReadResult) -> list[str]:
    """Return a clause for each sign that several rows may come from one study."""
    clauses = [
        f"{join_words([f'"{name}"' for name in identifier.columns])} "
        f"{'repeats' if len(identifier.columns) == 1 else 'repeat'} "
        f"({join_words(identifier.repeated, limit=5)})"
        for identifier in reading.identifiers
        if identifier.repeated
    ]
    lines = reading.analysed_lines
    if blank_lines := [line for line, text in zip(lines, reading.labels, strict=True) if not text]:
        noun = "line" if len(blank_lines) == 1 else "lines"
        clauses.append(f'"{reading.headers["label"]}" is blank on {noun} {join_words(blank_lines)}')
    return clauses


def require_independent_rows(reading: ReadResult) -> None:
    """Raise ValueError if an identifier repeats or a label is blank."""
    if not (clauses := describe_repeats(reading)):
        return
    candidates = [
        json.dumps(columns[0] if len(columns) == 1 else columns, ensure_ascii=False)
        for columns, repeated, blank_lines in reading.identifiers
        if repeated or blank_lines
    ]
    examples = join_words([f"cluster = {each}" for each in candidates], "or") or "cluster"
    raise ValueError(
        f"Several rows may come from one study: {'; '.join(clauses)}. Such rows are not "
        "independent, and counting them so makes the intervals too narrow. Name the column, or "
        "the list of columns, that has one value for each independent paper or sample, with no "
        f"blank: perhaps {examples}. A number that starts again in each paper will not do. If no "
        'two rows share participants or a paper, set repeats = "independent".'
    )


def require_shared_categories(reading: ReadResult) -> None:
    """Raise ValueError if a moderator of text has a different value in every row."""
    for name, column in reading.table.filter(reading.moderators).items():
        if pd.api.types.is_string_dtype(column) and column.nunique() == len(column) > 2:
            raise ValueError(
                f'The moderator "{name}" holds text such as "{column.iloc[0]}", which differs in '
                "every row, so each row would be its own subgroup. For a slope, write plain "
                "numbers and move any unit to the header. For subgroups, use fewer categories."
            )

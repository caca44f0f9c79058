"""Notes on what was done to a table, and errors that carry a remedy.

Both are data. The public functions turn notes into warnings, and the report into sentences.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hiermeans.validation import format_list

HEADINGS = {
    "total": "Left out these totals or pooled results",
    "remark": "Left out these rows, which hold text and no numbers",
    "missing": "Left out each row that lacks a value",
    "duplicate": (
        "Left out these rows, as Cochrane's column Applicability directs. A study's rows by "
        "subgroup apply only if Subgroup is a moderator or a filter"
    ),
    "encoding": (
        "The file is not Unicode, so it was read as Windows-1252. If this text is garbled, name "
        'the encoding, as in encoding="mac_roman" or, for a report, '
        'options={"encoding": "mac_roman"}'
    ),
    "respelled": (
        "Merged categories that differ only in case, spacing, a final point or Unicode form"
    ),
    "relabelled": "Some labels were empty or repeated",
    "zero cell": "Added 0.5 to the cells of each study with a zero cell",
    "zero cell se": "Added 0.5 to the cells of a study with a zero, for its standard error alone",
    "no events": "Left out each study where nobody or everybody had the event, as it has no ratio",
    "small counts": "The counts are too small for the normal approximation, which may be biased",
    "lopsided": "Check for a typing error or a far from normal interval, as it is lopsided in",
}
# The reason in a row log for each kind of removal. A missing value's reason names its column.
REASONS = {
    "skip": "listed in skip",
    "where": "not selected by where",
    "total": "a total or a pooled result",
    "remark": "text with no numbers",
    "duplicate": "not applicable to this analysis, by the column Applicability",
}


@dataclass(frozen=True)
class Note:
    """One thing that was done to, or noticed in, some rows.

    `kind` is a key of `HEADINGS`, and `studies` holds the rows' labels. The reader adds each
    row's line in the file and, for some kinds, a detail such as "se is empty". A note on the
    whole table has no `studies`, and a `remedy`.
    """

    kind: str
    studies: tuple[Hashable, ...]
    lines: tuple[int, ...] = ()
    details: tuple[str, ...] = ()
    remedy: str = ""

    def __str__(self) -> str:
        def describe_row(row: int) -> str:
            study = str(self.studies[row])[:60]
            location = f"line {self.lines[row]} ({study})" if self.lines else f"study {study}"
            return f"{location}: {self.details[row]}" if self.details else location

        if self.remedy:
            return f"{HEADINGS[self.kind]}. {self.remedy}"
        count = len(self.studies)
        return f"{HEADINGS[self.kind]}:{format_list(map(describe_row, range(count)), count)}"


class OptionError(ValueError):
    """An error whose `args` are strings and remedies: dictionaries of the reader's options."""

    def __str__(self) -> str:
        return self._format_parts(
            lambda remedy: ", ".join(f"{k}={_format_literal(v)}" for k, v in remedy.items())
        )

    def format_for_template(self, options: Mapping[str, Any] | None = None) -> str:
        """Format each remedy as the template's line ``options = {...}``, merged with `options`."""

        def format_merged(remedy: dict[str, Any]) -> str:
            merged = dict(options or {})
            for key, value in remedy.items():
                if isinstance(value, dict):
                    value = dict(merged.get(key) or {}) | value
                merged[key] = value
            return f"options = {_format_literal(merged)}"

        return self._format_parts(format_merged)

    def _format_parts(self, format_remedy: Callable[[dict[str, Any]], str]) -> str:
        return "".join(part if isinstance(part, str) else format_remedy(part) for part in self.args)


def make_keep_or_skip_error(
    heading: str, problems: Iterable[str], lines: list[int], options: Mapping[str, Any]
) -> OptionError:
    """Return the error for `lines` that may not be studies, which ``skip`` or ``keep`` settles."""
    return OptionError(
        f"{heading}:{format_list(problems, len(lines))}\nTo leave them out, pass ",
        {"skip": options["skip"] + lines},
        ". If they are studies, pass ",
        {"keep": options["keep"] + lines},
        ".",
    )


def _format_literal(value: Any) -> str:
    """Format a value as a Python literal, with the double quotation marks that the book uses."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{_format_literal(k)}: {_format_literal(v)}" for k, v in value.items())
            + "}"
        )
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else repr(value)

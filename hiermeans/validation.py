"""The standard columns of a table of studies, and the validation of their values.

`hiermeans.fit`, the effect sizes and the reader reject the same values with the same messages.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiermeans.numerics.arrays import Array, Mask

Roles = tuple[str, ...]  # names of standard columns

ESTIMATES = ("estimate", "se")
COUNTS = ("treated_events", "treated_total", "control_events", "control_total")
ONE_ARM = ("events", "total")
RATES = ("events", "exposure")
RATE_PAIRS = ("treated_events", "treated_exposure", "control_events", "control_exposure")
MEANS = (
    *("treated_mean", "treated_sd", "treated_total"),
    *("control_mean", "control_sd", "control_total"),
)
CORRELATIONS = ("correlation", "n")
RATIO_LIMITS = ("ratio", "lower", "upper")
ESTIMATE_LIMITS = ("estimate", "lower", "upper")
MAX_LISTED = 50  # lines in one message
MAX_INLINE_VALUES = 30


class Violation(NamedTuple):
    """The rows in which a column breaks a rule. `reason` names other columns in braces."""

    column: str
    rows: Mask
    reason: str


def validate_columns(table: Any, names: Sequence[str], labels: Any = None) -> list[Array]:
    """Copy columns to floats, or refuse them in one error that lists every bad value.

    `table` is a DataFrame, or else a dictionary of columns as long as `labels`.
    """
    if labels is None:
        require_columns(table, names)
        labels = table.index
    values = {name: convert_to_floats(name, table[name]) for name in names}
    checks = [Violation(name, np.isnan(values[name]), "must be a finite number") for name in names]
    checks += find_violations(values)
    violations = [check for check in checks if check.rows.any()]
    if not violations:
        return list(values.values())
    originals: dict[str, Any] = {name: np.ma.array(table[name], object, ndmin=1) for name in names}

    def describe_violation(row: int, index: int) -> str:
        name, _, reason = violations[index]
        reason = reason.format_map({each: each for each in names})
        return f"study {labels[row]}: {name} is {originals[name][row]!r}, but {reason}"

    rows, indices = np.column_stack([violation.rows for violation in violations]).nonzero()
    problems = map(describe_violation, rows.tolist(), indices.tolist(), strict=True)
    raise ValueError(f"Correct or remove these values:{format_list(problems, rows.size)}")


def require_columns(table: Any, names: Sequence[Any]) -> None:
    """Raise ValueError unless `table` is a non-empty DataFrame with one column of each name."""
    if not isinstance(table, pd.DataFrame):
        raise ValueError(describe_type_error(table))
    headers = table.columns.tolist()
    if unmatched := [str(name) for name in names if headers.count(name) != 1]:
        raise ValueError(
            f"The table needs one column each named {', '.join(unmatched)}, but has "
            f"{format_values(headers)}. "
            "Rename its columns, or pass it through hm.read_studies, which knows other names."
        )
    if table.empty:
        raise ValueError("The table has no rows. Give at least one study.")


def describe_type_error(table: Any) -> str:
    """Return the error message for a `table` that is not a pandas DataFrame."""
    package = type(table).__module__.partition(".")[0]
    type_name = f"{package}.{type(table).__name__}".removeprefix("builtins.")
    remedy = " Convert it with .to_pandas()." if hasattr(table, "to_pandas") else ""
    return f"The table must be a pandas DataFrame, not a {type_name}.{remedy}"


def convert_to_floats(name: str, column: Any) -> Array:
    """Copy a column to floats, with NaN for whatever is not a finite number."""
    values = column.to_numpy() if isinstance(column, pd.Series) else np.asanyarray(column)
    if values.ndim > 1:
        raise ValueError(f"{name} must be one column of numbers, but has shape {values.shape}.")
    if values.dtype.kind in "OUT":
        values = pd.to_numeric(values.ravel().astype(object), errors="coerce")
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype} values.")
    values = np.ma.filled(values.astype(float), np.nan).ravel()
    values[np.isinf(values)] = np.nan
    return values


def is_count(name: str) -> bool:
    """Return whether a standard column counts people or events."""
    return name == "n" or name.endswith(("events", "total"))


def find_violations(columns: Mapping[str, Array]) -> Iterator[Violation]:
    """Yield the result of each rule that the columns' names imply. NaN violates none."""
    for name, values in columns.items():
        if is_count(name):
            minimum = _get_minimum_count(name, columns)
            yield Violation(name, values < minimum, f"must be at least {minimum}")
            yield Violation(name, np.floor(values) < values, "must be a whole number")
        if name.endswith("events") and (total := name.replace("events", "total")) in columns:
            yield Violation(name, values > columns[total], f"must not exceed {{{total}}}")
        if name.endswith(("_sd", "_variance")):
            yield Violation(name, values < 0, "must not be negative")
        if name in ("se", "variance") or name.endswith("exposure"):
            yield Violation(name, values <= 0, "must be above 0")
        if name == "lower" and "ratio" in columns:
            yield Violation(name, values <= 0, "must be above 0 for a ratio")
        if name in ("estimate", "ratio") and "lower" in columns:
            lower, upper = columns["lower"], columns["upper"]
            outside = (lower < upper) & ((values < lower) | (values > upper))
            yield Violation("lower", lower >= upper, "must be below {upper}")
            yield Violation(name, outside, "must lie between {lower} and {upper}")
        if name == "control_sd":
            both = (values == 0) & (columns["treated_sd"] == 0)
            yield Violation("treated_sd", both, "must be above 0 when {control_sd} is 0")
        if name == "correlation":
            yield Violation(name, np.abs(values) >= 1, "must lie strictly between -1 and 1")
        if name == "confidence_level":
            yield Violation(name, (values <= 0) | (values >= 1), "must lie between 0 and 1")


def _get_minimum_count(name: str, columns: Mapping[str, Array]) -> int:
    if name.endswith("events"):
        return 0
    if name == "n":
        return 4  # the variance of Fisher's z is 1 / (n - 3)
    return 2 if name.replace("total", "sd") in columns else 1  # an sd needs two observations


def is_ratio_interval(centre: Array, lower: Array, upper: Array, rounded: bool = True) -> bool:
    """Return whether intervals are much more symmetric on the log scale than on their own."""
    usable = (lower > 0) & (centre > lower) & (upper > centre)
    values = np.array([centre, lower, upper])[:, usable]
    log_asymmetry = compute_asymmetry(*np.log(values)).sum()
    if (lower < 0).any() or log_asymmetry >= compute_asymmetry(*values).sum() / 2:
        return False
    # Rounding can make the two sides of an interval differ by one in the last digit, but no more.
    side_difference = np.abs([-2, 1, 1] @ values)
    tolerance = 3 * compute_rounding_error(values).min(axis=0)
    return not rounded or bool((side_difference > tolerance).any())


def compute_rounding_error(values: Array) -> Array:
    """Return half a unit of each value's last digit, to at most six decimals."""
    half_unit = np.zeros(values.shape)
    for decimals in range(6, -1, -1):
        exact = np.abs(values.round(decimals) - values) <= 1e-12 * np.abs(values)
        half_unit[exact] = 0.5 * 10.0**-decimals
    return half_unit


def compute_asymmetry(centre: Array, lower: Array, upper: Array) -> Array:
    """Return the offset of `centre` in its interval, from 0 (midpoint) to 1 (at a limit)."""
    return np.abs(upper + lower - 2 * centre) / (upper - lower)


def format_list(problems: Iterable[str], count: int) -> str:
    """Put the first `MAX_LISTED` of `count` problems on indented lines, and count the rest."""
    lines = list(islice(problems, MAX_LISTED))
    if count > len(lines):
        lines.append(f"and {count - len(lines):,} more")
    return "".join(f"\n  {line}" for line in lines)


def format_values(values: Sequence[Any]) -> str:
    """Format the first `MAX_INLINE_VALUES` values as a list, and count the rest."""
    text = repr(list(values[:MAX_INLINE_VALUES]))
    omitted_count = len(values) - MAX_INLINE_VALUES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text

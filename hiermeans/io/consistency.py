"""Check that redundant columns agree, such as a standard error and confidence limits.

Each check takes the parsed columns by role, allows for rounding, and flags only rows that are
clearly inconsistent. NaN, from a missing value or a negative number's logarithm, flags none.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special

from hiermeans import effects, validation
from hiermeans.io import spellings
from hiermeans.numerics.arrays import Array, Mask
from hiermeans.validation import Roles, Violation

Columns = Mapping[str, Array]
# Discrepancies, in standard errors. Below the first, two estimates are the same calculation. Above
# the second, a row contradicts the matching rows. Above the third, no adjustment explains it.
MATCH_THRESHOLD = 0.1
OUTLIER_THRESHOLD = 1.5
ADJUSTMENT_THRESHOLD = 3
RAW_DATA_EFFECTS: dict[Roles, dict[str, Callable]] = {
    validation.COUNTS: {
        "odds ratio": effects.log_odds_ratio,
        "risk ratio": effects.log_risk_ratio,
        "risk difference": effects.risk_difference,
    },
    validation.MEANS: {
        "mean difference": effects.mean_difference,
        "standardised mean difference": effects.standardized_mean_difference,
    },
    validation.CORRELATIONS: {
        "Fisher's z": effects.fisher_z,
        "correlation": lambda table: (
            effects.fisher_z(table).assign(estimate=table["correlation"]),
            [],
        ),
    },
    validation.ONE_ARM: {"proportion": effects.logit_proportion},
}


def find_contradictions(
    data: Columns, get_header: Callable[[str], str], used: Roles
) -> Iterator[Violation]:
    """Run every check for which `data` has the columns. `used` is the set of roles in use."""
    if "se" in data and "variance" in data:
        se = _bound_rounding(data["se"])
        root = _bound_se({"variance": data["variance"]})
        differs = (se[0] > 1.1 * root[1]) | (root[0] > 1.1 * se[1])
        yield Violation("variance", differs, "is not the square of {se}")
    spread = "se" if "se" in data else "variance"
    if {"lower", "upper", spread} <= set(data) and used not in RAW_DATA_EFFECTS:
        differs = _compare_se_with_limits(data, limits_used="lower" in used)
        yield Violation(spread, differs, "does not fit the limits in {lower} and {upper}")
    for arm in "", "treated_", "control_":
        if f"{arm}events" in data and (nonevents := f"{arm}nonevents") in data:
            differs = np.abs(data[f"{arm}events"] + data[nonevents] - data[f"{arm}total"]) > 0
            yield Violation(nonevents, differs, f"is not {{{arm}total}} less {{{arm}events}}")
    for raw_roles in RAW_DATA_EFFECTS:
        for role in "estimate", "ratio":
            if {role, *raw_roles} <= set(data):
                yield from _compare_with_raw_data(data, raw_roles, role, get_header(role))


def _bound_rounding(values: Array) -> Array:
    """Return the least and the greatest numbers that round to `values`, as two rows."""
    return values + np.array([[-1], [1]]) * validation.compute_rounding_error(values)


def _bound_se(data: Columns) -> Array:
    """Return the bounds of the standard error, from ``se`` or else from ``variance``."""
    if "se" in data:
        return _bound_rounding(data["se"])
    return np.sqrt(_bound_rounding(data["variance"]).clip(min=0))


def _compute_implied_se(data: Columns, lower: Array, upper: Array) -> Array:
    """Return the standard errors that limits imply at the file's confidence level."""
    return (upper - lower) / (2 * special.ndtri((1 + data.get("confidence_level", 0.95)) / 2))


def compute_stated_effects(data: Columns, used: Roles) -> Array:
    """Return the estimates and standard errors that the roles `used` state, as two rows."""
    values = np.array([data[role] for role in used])
    estimate, *spread = np.log(values) if "ratio" in used else values
    se = _compute_implied_se(data, *spread) if "lower" in used else spread[0]
    return np.array([estimate, np.sqrt(se) if "variance" in used else se])


def _flag_widths(data: Columns, transform: Callable[..., Array], low: float, high: float) -> Mask:
    """Flag the transformed intervals that imply less than `low` or over `high` times the se."""
    se = _bound_se(data)
    lower, upper = (transform(_bound_rounding(data[role])) for role in ("lower", "upper"))
    widest, narrowest = _compute_implied_se(data, lower, upper[::-1])
    return (widest < low * se[0]) | (narrowest > high * se[1])


def _compare_se_with_limits(data: Columns, limits_used: bool) -> Mask:
    """Flag the rows whose se and limits disagree, on the scale on which most rows agree."""
    # An estimate's limits may be on the reported scale. With a ratio, programs print the se of
    # its logarithm, or the ratio times that.
    transforms: list[Callable[..., Array]] = [np.asarray, np.log, np.arctanh, special.logit]
    if "estimate" not in data:
        transforms = [np.log, lambda limit: np.log(limit) * data["ratio"]]
    estimate = _bound_rounding(data.get("estimate", np.array([np.nan])))
    results = []
    for transform in transforms:
        lower = transform(_bound_rounding(data["lower"])[0])
        upper = transform(_bound_rounding(data["upper"])[1])
        # A t interval with 3 degrees of freedom is under 1.7 times as wide as a normal one.
        differs = _flag_widths(data, transform, 0.75, 1.7)
        differs |= (estimate[1] < lower) | (estimate[0] > upper)
        # Limits at another level, such as 90% or 99%, all differ by one smaller factor.
        differs |= limits_used and _flag_widths(data, transform, 0.9, 1.28).all()
        results.append((np.sum(~differs & (lower < upper)), differs))
    return max(results, key=lambda result: result[0])[1]


def _compare_with_raw_data(
    data: Columns, raw_roles: Roles, role: str, header: str
) -> Iterator[Violation]:
    """Compare the stated effects with each measure of the raw data. They may match none."""
    source = ", ".join(f"{{{each}}}" for each in raw_roles)
    is_ratio = role == "ratio"
    discrepancies = {
        measure: [_compute_discrepancy(data[role], sign * y, se, is_ratio) for sign in (1, -1)]
        for measure, y, se in _compute_raw_effects(data, raw_roles)
        if "ratio" in measure or not is_ratio
    }
    # With rare events the measures nearly coincide, so an outlier must match none of them.
    is_outlier = np.all([each > OUTLIER_THRESHOLD for each, _ in discrepancies.values()], axis=0)
    is_adjusted = any(w.startswith(("adj", "aor", "arr")) for w in spellings.split_words(header))
    for measure, (direct, swapped) in discrepancies.items():
        match_rate = _compute_match_rate(direct)
        if _compute_match_rate(swapped) > max(0.5, match_rate) and any(direct > OUTLIER_THRESHOLD):
            reason = f"is the {measure} of {source} with the arms swapped"
            yield Violation(role, direct > MATCH_THRESHOLD, reason)
        elif match_rate > 0.5 or (measure in spellings.find_measures(header) and not is_adjusted):
            threshold = OUTLIER_THRESHOLD if match_rate > 0.5 else ADJUSTMENT_THRESHOLD
            differs = is_outlier & (direct > threshold)
            yield Violation(role, differs, f"is not the {measure} of {source}")


def _compute_raw_effects(data: Columns, raw_roles: Roles) -> Iterator[tuple[str, Array, Array]]:
    """Yield each measure's name, estimates and se, with NaN for invalid rows and zero cells."""
    columns = {role: data[role] for role in raw_roles}
    table = pd.DataFrame(columns)
    unusable = [
        *(violation.rows for violation in validation.find_violations(columns)),
        *map(np.isnan, columns.values()),
        # Programs differ in their continuity corrections.
        *(
            (data[role] == 0) | (data[role] == data[role.replace("events", "total")])
            for role in raw_roles
            if role.endswith("events")
        ),
    ]
    if (usable := ~np.any(unusable, axis=0)).any():
        for measure, compute_effect in RAW_DATA_EFFECTS[raw_roles].items():
            effect_table, _ = effects.compute_with_notes(compute_effect, table[usable])
            y, se = effect_table.reindex(table.index).to_numpy().T
            yield measure, y, se


def _compute_discrepancy(stated: Array, y: Array, se: Array, is_ratio: bool) -> Array:
    """Return the distance of `y` from any value that rounds to `stated`, in units of `se`."""
    bounds = _bound_rounding(stated)
    low, high = np.log(bounds.clip(min=0)) if is_ratio else bounds
    return np.maximum(low - y, y - high).clip(min=0) / se


def _compute_match_rate(discrepancy: Array) -> float:
    return int(np.sum(discrepancy < MATCH_THRESHOLD)) / max(int(np.sum(discrepancy >= 0)), 2)


def counts_imply_ratio(data: Columns) -> bool:
    """Return whether most estimates equal the counts' odds or risk ratios, and not their logs."""
    if not set(validation.COUNTS) <= set(data) or (data["estimate"] < 0).any():
        return False
    match_rates = [
        [
            _compute_match_rate(_compute_discrepancy(data["estimate"], y, se, is_ratio))
            for is_ratio in (False, "ratio" in measure)
        ]
        for measure, y, se in _compute_raw_effects(data, validation.COUNTS)
    ]
    as_stated, as_ratio = np.max(match_rates or [[0, 0]], axis=0)
    return bool(as_ratio > max(as_stated, 0.5))


def limits_imply_ratio(data: Columns, header_is_generic: bool) -> bool:
    """Return whether the estimates' limits are symmetric, or fit the se, only on the log scale."""
    y, lower, upper = (data[role] for role in validation.ESTIMATE_LIMITS)
    if (lower < 0).any() or np.mean((lower <= y) & (y <= upper)) <= 0.5:
        return False
    if has_se := "se" in data or "variance" in data:
        as_logs, as_stated = (_flag_widths(data, f, 0.98, 1.02).mean() for f in (np.log, np.array))
        if as_logs < 0.1 and as_stated > 0.5:
            return True
    # Near 1 the scales differ by less than rounding. There, or without other evidence, any
    # asymmetry counts.
    ignore_rounding = 0.5 < np.nanmedian(y) < 2 or (header_is_generic and not has_se)
    return validation.is_ratio_interval(y, lower, upper, rounded=not ignore_rounding)

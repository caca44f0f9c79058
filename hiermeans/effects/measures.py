"""Convert each study's counts, means, correlation or interval to an estimate and its se."""

import functools
import inspect
import warnings
from collections.abc import Callable
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from hiermeans import approximation, validation
from hiermeans.likelihoods import (
    CountLikelihood,
    OddsRatio,
    Proportion,
    Rate,
    RateRatio,
    RiskRatio,
    correct_zero_cells,
)
from hiermeans.notes import Note
from hiermeans.numerics.arrays import Array, Mask
from hiermeans.validation import COUNTS, MEANS, validate_columns

TableWithNotes = tuple[pd.DataFrame, list[Note]]
MAX_ASYMMETRY = 1 / 3  # the skew of an interval with one side twice as long as the other


def _warn_of_notes[**Arguments](
    effect: Callable[Arguments, TableWithNotes],
) -> Callable[Arguments, pd.DataFrame]:
    """Make the public form of an effect size, which turns its notes into one warning."""

    @functools.wraps(effect)
    def call_and_warn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> pd.DataFrame:
        table, notes = effect(*args, **kwargs)
        if notes:
            warnings.warn("\n".join(map(str, notes)), stacklevel=2)
        return table

    signature = inspect.signature(effect).replace(return_annotation=pd.DataFrame)
    vars(call_and_warn)["__signature__"] = signature  # what help() and the API page show
    return call_and_warn


def compute_with_notes(effect: Callable[..., pd.DataFrame], table: pd.DataFrame) -> TableWithNotes:
    """Compute an effect size of this module, and return its notes in place of a warning."""
    return inspect.unwrap(effect)(table)


@_warn_of_notes
def log_odds_ratio(table: pd.DataFrame) -> TableWithNotes:
    """Compute log odds ratios from counts (BDA3 equations 5.23 and 5.24).

    A study with a zero cell gets 0.5 added to its four cells. One in which nobody, or everybody,
    had the event is left out. A warning names both kinds.

    Examples
    --------
    >>> import hiermeans as hm
    >>> hm.effects.log_odds_ratio(hm.datasets.beta_blockers()).iloc[0].round(2).to_dict()
    {'estimate': 0.03, 'se': 0.85}
    """
    return _approximate_likelihood(OddsRatio, table)


@_warn_of_notes
def log_risk_ratio(table: pd.DataFrame) -> TableWithNotes:
    """Compute log risk ratios from counts. Zero cells are handled as in `log_odds_ratio`.

    Examples
    --------
    >>> import hiermeans as hm
    >>> hm.effects.log_risk_ratio(hm.datasets.bcg()).iloc[0].round(2).to_dict()
    {'estimate': -0.89, 'se': 0.57}
    """
    return _approximate_likelihood(RiskRatio, table)


@_warn_of_notes
def risk_difference(table: pd.DataFrame) -> TableWithNotes:
    """Compute risk differences from counts.

    Every study keeps its observed difference. A zero cell would make a risk look certain, so 0.5
    is added to that study's cells for its standard error, and a warning names it.

    Examples
    --------
    >>> import hiermeans as hm
    >>> hm.effects.risk_difference(hm.datasets.bcg()).iloc[0].round(3).to_dict()
    {'estimate': -0.047, 'se': 0.028}
    """
    a, n1, c, n2 = validate_columns(table, COUNTS)
    estimate = a / n1 - c / n2
    cells, has_zero = correct_zero_cells(np.array([a, n1 - a, c, n2 - c]))
    variance = approximation.approximate_risk_differences(cells)[1]
    notes = _make_notes("zero cell se", table, has_zero)
    notes += _check_counts("risk difference", table, RiskRatio)
    return _build_table(table.index, estimate, variance), notes


@_warn_of_notes
def logit_proportion(table: pd.DataFrame) -> TableWithNotes:
    """Compute log odds from the columns ``events`` and ``total`` of one arm.

    Where nobody or everybody had the event, 0.5 is added to both cells, with a warning.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> hm.effects.logit_proportion(pd.DataFrame({"events": [4], "total": [14]})).round(2)
       estimate    se
    0     -0.92  0.59
    """
    return _approximate_likelihood(Proportion, table)


@_warn_of_notes
def log_rate(table: pd.DataFrame) -> TableWithNotes:
    """Compute log rates from the columns ``events`` and ``exposure``, such as person-years.

    A study with no events gets 0.5 of one, with a warning.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> hm.effects.log_rate(pd.DataFrame({"events": [25], "exposure": [500]})).round(2)
       estimate   se
    0      -3.0  0.2
    """
    return _approximate_likelihood(Rate, table)


@_warn_of_notes
def log_rate_ratio(table: pd.DataFrame) -> TableWithNotes:
    """Compute log rate ratios from the events and exposures of two arms.

    The columns are ``treated_events``, ``treated_exposure``, ``control_events`` and
    ``control_exposure``. Zero cells are handled as in `log_odds_ratio`.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> treated = pd.DataFrame({"treated_events": [10], "treated_exposure": [400]})
    >>> hm.effects.log_rate_ratio(treated.assign(control_events=20, control_exposure=400)).round(2)
       estimate    se
    0     -0.69  0.39
    """
    return _approximate_likelihood(RateRatio, table)


@_warn_of_notes
def mean_difference(table: pd.DataFrame) -> TableWithNotes:
    """Compute differences between two arms' means, whose spreads may differ.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> arms = pd.DataFrame([[12, 3, 25, 10, 4, 25]], columns=hm.effects.MEANS)
    >>> hm.effects.mean_difference(arms).round(2)
       estimate   se
    0       2.0  1.0
    """
    mean1, sd1, n1, mean2, sd2, n2 = validate_columns(table, MEANS)
    return _build_table(table.index, mean1 - mean2, sd1**2 / n1 + sd2**2 / n2), []


@_warn_of_notes
def standardized_mean_difference(table: pd.DataFrame) -> TableWithNotes:
    """Compute Hedges' g: the difference in means over the pooled sd, corrected for its bias.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> arms = pd.DataFrame([[12, 4, 25, 10, 4, 25]], columns=hm.effects.MEANS)
    >>> hm.effects.standardized_mean_difference(arms).round(2)
       estimate    se
    0      0.49  0.29
    """
    mean1, sd1, n1, mean2, sd2, n2 = validate_columns(table, MEANS)
    m = n1 + n2 - 2
    pooled_sd = np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / m)
    # poch is the ratio of the two gamma functions, which would each overflow above m = 343.
    g = special.poch((m - 1) / 2, 0.5) / np.sqrt(m / 2) * (mean1 - mean2) / pooled_sd
    return _build_table(table.index, g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))), []


@_warn_of_notes
def fisher_z(table: pd.DataFrame) -> TableWithNotes:
    """Transform the column ``correlation``, from ``n`` pairs, to Fisher's z = arctanh(r).

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> hm.effects.fisher_z(pd.DataFrame({"correlation": [0.6], "n": [28]})).round(2)
       estimate   se
    0      0.69  0.2
    """
    r, n = validate_columns(table, validation.CORRELATIONS)
    return _build_table(table.index, np.arctanh(r), 1 / (n - 3)), []


@_warn_of_notes
def from_interval(table: pd.DataFrame, level: float | None = None) -> TableWithNotes:
    """Recover standard errors from confidence limits.

    A ratio goes to the log scale. A warning names any study whose interval is more than twice
    as long on one side as on the other.

    Parameters
    ----------
    table : pandas.DataFrame
        Columns ``lower``, ``upper``, and either ``ratio`` (odds, risk or hazard) or ``estimate``.
        With both, the limits are the ratio's, unless one of them is negative.
    level : float, default 0.95
        The intervals' coverage. A column ``confidence_level``, which `hiermeans.read_studies`
        fills from a header such as "90% CI", takes the default's place.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> limits = pd.DataFrame({"ratio": [0.8], "lower": [0.5], "upper": [1.28]})
    >>> hm.effects.from_interval(limits).round(2)
       estimate    se
    0     -0.22  0.24
    """
    if level is not None and not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level is {level!r}, but must lie between 0 and 1, such as 0.95.")
    validation.require_columns(table, ["lower", "upper"])
    negative = (validation.convert_to_floats("lower", table["lower"]) < 0).any()
    is_ratio = "ratio" in table and not ("estimate" in table and negative)
    if "confidence_level" not in table:
        table = table.assign(confidence_level=level or 0.95)
    names = validation.RATIO_LIMITS if is_ratio else validation.ESTIMATE_LIMITS
    centre, lower, upper, levels = validate_columns(table, (*names, "confidence_level"))
    if level and (others := levels[np.abs(levels - level) > 1e-9]).size:
        raise ValueError(f"confidence_level is {others[0]}, but level={level}. Leave level out.")
    if is_ratio:
        centre, lower, upper = np.log([centre, lower, upper])
    elif validation.is_ratio_interval(centre, lower, upper):
        raise ValueError(
            "The limits are symmetric about 'estimate' only on the log scale, so it looks like a "
            "ratio. Name the column 'ratio' to analyse its logarithm."
        )
    se = (upper - lower) / (2 * special.ndtri((1 + levels) / 2))
    is_asymmetric = validation.compute_asymmetry(centre, lower, upper) > MAX_ASYMMETRY
    return _build_table(table.index, centre, se**2), _make_notes("lopsided", table, is_asymmetric)


def _approximate_likelihood(kind: type[CountLikelihood], table: pd.DataFrame) -> TableWithNotes:
    """Return the normal approximation to a likelihood of counts, for the studies that have one."""
    likelihood = kind(dict(zip(kind.columns, validate_columns(table, kind.columns), strict=True)))
    # Where nobody or everybody had the event, a correction would invent a ratio from the sizes.
    is_kept = likelihood.has_approximation
    if not is_kept.any():
        raise ValueError(
            "In every study nobody, or everybody, had the event, so there is no information on a "
            "ratio. risk_difference keeps such studies."
        )
    has_zero = correct_zero_cells(likelihood.cells)[1]
    notes = _make_notes("zero cell", table, has_zero & is_kept)
    notes += _make_notes("no events", table, ~is_kept)
    notes += _check_counts(str(kind.measure), table, kind)
    return _build_table(table.index, likelihood.estimate, likelihood.se**2)[is_kept], notes


def _check_counts(measure: str, table: pd.DataFrame, exact: type[CountLikelihood]) -> list[Note]:
    """Return a note that names the call for the `exact` likelihood, if the counts are too small."""
    if approximation.compute_bias_score(measure, table) <= approximation.MAX_BIAS_SCORE:
        return []
    call = f'hm.fit(counts, likelihood="{exact.name}", measure="{exact.measure}")'
    return [Note("small counts", (), remedy=f"For the exact likelihood, use {call}.")]


def _make_notes(kind: str, table: pd.DataFrame, rows: Mask) -> list[Note]:
    return [Note(kind, tuple(table.index[rows].tolist()))] if rows.any() else []


def _build_table(labels: pd.Index, estimate: Array, variance: Array) -> pd.DataFrame:
    return pd.DataFrame({"estimate": estimate, "se": np.sqrt(variance)}, index=labels.copy())

"""The verdict on one printed value: whether rounding or Monte Carlo error explains it.

audit.py applies these rules to each of BDA3's tables.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from hiermeans.book import printed

UNUSUAL_TAIL = 0.025  # One tail, so outside the central 95% of simulations.
UNEXPLAINED_TAIL = 0.005  # Outside the central 99%.

# Maps the limits of a printed value's rounding interval to the probability of so extreme a result.
type TailProbability = Callable[[Any, Any], Any]


class Finding(NamedTuple):
    """One printed value. Its `key` is its path in printed.json, and `decimals` are the print's."""

    key: str
    row: str
    column: str
    printed: Any
    ours: float = math.nan
    decimals: int = 0
    verdict: str = "setting"
    chance: float = math.nan


def make_quantile_tail(cdf: Callable[[Any], Any], prob: Any, draws: int) -> TailProbability:
    """Return the tail probability function of the `prob` quantile of a sample of `draws`.

    Programs place a sample quantile between two neighbouring draws. Taking whichever favours the
    print makes this an upper bound for all of them. The number of draws below a point is binomial.
    """
    below = np.floor((draws - 1) * np.asarray(prob))
    return lambda low, high: np.minimum(
        stats.binom.cdf(below + 1, draws, cdf(low)), stats.binom.sf(below, draws, cdf(high))
    )


def make_binomial_tail(prob: float, draws: int, unit: float = 1) -> TailProbability:
    """Return the tail probability function of a binomial count multiplied by `unit`."""
    count = stats.binom(draws, prob)  # A share such as 107/200 can lie exactly on either end.
    return lambda low, high: min(count.sf(low / unit - 1e-9), count.cdf(high / unit + 1e-9))


def make_normal_tail(mean: float, error: float) -> TailProbability:
    """Return the tail probability function of a normal estimate with standard error `error`."""
    return lambda low, high: min(stats.norm.sf(low, mean, error), stats.norm.cdf(high, mean, error))


def make_empirical_tail(runs: np.ndarray) -> TailProbability:
    """Return the tail probability function of a statistic, from its simulated values in `runs`."""
    return lambda low, high: min(np.mean(runs >= low), np.mean(runs <= high))


def compute_sd_mcse(marginal: Any, draws: int) -> float:
    """Return the Monte Carlo standard error of the sd of independent draws from a marginal."""
    x = np.linspace(marginal.ppf(1e-9), marginal.ppf(1 - 1e-9), 2001)
    kurtosis = np.trapezoid(((x - marginal.mean()) / marginal.std()) ** 4 * marginal.pdf(x), x)
    return marginal.std() * math.sqrt((kurtosis - 1) / (4 * draws))


def get_printed_value(key: str) -> Any:
    """Return the value in printed.json at `key`, a path such as ``table_5_2/y/0``."""
    return reduce(
        lambda node, step: node[int(step) if step.isdigit() else step],
        key.split("/"),
        printed.TRANSCRIPT,
    )


def classify_value(
    key: str,
    row: str,
    ours: float,
    decimals: int,
    compute_tail: TailProbability | None = None,
    *,
    column: str = "",
    unrounded: float = math.nan,
    from_rounded: float = math.nan,
    allowance: float = 0,
) -> Finding:
    """Return a finding with the first explanation that accounts for the printed value at `key`."""
    value = get_printed_value(key)
    half_unit = 0.5 * 10.0**-decimals
    make_finding = partial(Finding, key, row, column, value, ours, decimals)
    if value is None:
        return make_finding("blank" if math.isnan(ours) else "unexplained")
    for verdict, candidate, tolerance in (
        ("rounding", ours, half_unit),
        ("unrounded data", unrounded, half_unit),
        ("rounded inputs", from_rounded, half_unit),
        ("allowance", ours, allowance),
    ):
        if abs(candidate - value) <= tolerance:
            return make_finding(verdict)
    if compute_tail is None:
        return make_finding("unexplained")
    tail = float(compute_tail(value - half_unit, value + half_unit))
    verdict = "unusual draws" if tail >= UNEXPLAINED_TAIL else "unexplained"
    return make_finding("Monte Carlo" if tail >= UNUSUAL_TAIL else verdict, tail)


def check_bound(key: str, row: str, ours: float, decimals: int, *, above: bool = False) -> Finding:
    """Check a printed statement that a quantity is below, or above, a number."""
    value = get_printed_value(key)
    holds = ours > value if above else ours < value
    return Finding(key, row, "", value, ours, decimals, "holds" if holds else "unexplained")

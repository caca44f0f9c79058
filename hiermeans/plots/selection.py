"""Select the studies and quantiles that a figure shows."""

import numpy as np
import pandas as pd

from hiermeans.plots.table import MAX_ROWS
from hiermeans.posterior import Posterior

EXTREME_COUNT = 8  # A sample of studies keeps this many of the highest, and of the lowest.


def select_studies(post: Posterior, max_count: int, sample_size: int = 30) -> pd.Index:
    """Return all labels or, above `max_count`, `sample_size` of them by falling posterior median.

    The sample has the extreme medians and the two highest and lowest own estimates, which may have
    shrunk far. The others are at evenly spaced ranks.
    """
    if len(labels := post.labels) <= max_count:
        return labels
    estimates = post.data["estimate"].to_numpy()
    medians = post.summary([0.5])["50%"].to_numpy()[-len(labels) :]
    order = np.lexsort((-estimates, -medians))
    estimate_order = np.argsort(estimates, kind="stable")[: np.isfinite(estimates).sum()]
    extreme_medians = np.r_[order[:EXTREME_COUNT], order[-EXTREME_COUNT:]]
    extremes = np.r_[extreme_medians, estimate_order[:2], estimate_order[-2:]]
    is_selected = np.isin(order, extremes)
    remaining = np.flatnonzero(~is_selected)
    ranks = np.linspace(0, len(remaining), sample_size - is_selected.sum() + 2)[1:-1].astype(int)
    is_selected[remaining[ranks]] = True
    return labels[order[is_selected]]


def select_clusters(medians: np.ndarray, sample_size: int = 30) -> np.ndarray:
    """Return all indices or, above `MAX_ROWS`, the extremes and evenly spaced ranks between."""
    if len(medians) <= MAX_ROWS:
        return np.arange(len(medians))
    order = np.argsort(-medians, kind="stable")
    inner = order[EXTREME_COUNT:-EXTREME_COUNT]
    ranks = np.linspace(0, len(inner), sample_size - 2 * EXTREME_COUNT + 2)[1:-1].astype(int)
    return np.r_[order[:EXTREME_COUNT], inner[ranks], order[-EXTREME_COUNT:]]


def describe_selection(post: Posterior, selected: pd.Index) -> str:
    """Return a note on the `selected` studies, which is empty if all are selected."""
    return describe_sample(len(selected), len(post.labels))


def describe_sample(shown_count: int, total_count: int) -> str:
    """Return a note on how many items are shown, which is empty if all are."""
    note = f"{shown_count} of {total_count:,} are shown, with the {EXTREME_COUNT} highest"
    return f"{note} and lowest." if shown_count < total_count else ""


def has_population(post: Posterior) -> bool:
    """Return whether tau is finite, so that mu and theta_new exist."""
    return bool(np.isfinite(post.tau.median()))


def compute_interval_probs(level: float) -> np.ndarray:
    """Return the probabilities of a central interval's lower limit, median and upper limit."""
    if not 0 < level < 1:
        raise ValueError(f"An interval's level lies between 0 and 1, such as 0.95; got {level}.")
    return np.array([(1 - level) / 2, 0.5, (1 + level) / 2])

"""Whether counts are large enough for the normal approximation.

An estimate from counts is biased, and is correlated with its estimated variance. Each study's error
is small, but it does not average out as the pooled standard error shrinks. The appendix on files
gives the simulation that set `MAX_BIAS_SCORE`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hiermeans.heterogeneity import compute_weighted_residuals
from hiermeans.likelihoods import LIKELIHOODS, CountLikelihood, OddsRatio
from hiermeans.numerics.arrays import Array

MAX_BIAS_SCORE = 0.2
RELATIVE_STEP = 1e-3  # of the central differences
EXACT_LIKELIHOODS = {
    kind.measure: kind for kind in LIKELIHOODS if issubclass(kind, CountLikelihood)
}

type Approximation = Callable[[Array], tuple[Array, Array]]


def approximate_risk_differences(cells: Array) -> tuple[Array, Array]:
    """Return the risk differences and their variances, from the cells a, b, c and d."""
    a, b, c, d = cells
    return a / (a + b) - c / (c + d), a * b / (a + b) ** 3 + c * d / (c + d) ** 3


def compute_bias_score(measure: str, counts: Any, design: Array | None = None) -> Array:
    """Estimate the largest bias of a pooled effect or a contrast, in its standard errors.

    `counts` maps the columns of `measure` to valid counts. Their last axis indexes studies, and any
    leading axes are separate data sets. `design` has shape (study, coefficient).
    """
    kind = EXACT_LIKELIHOODS.get(measure, OddsRatio)
    columns = np.array(np.broadcast_arrays(*(counts[name] for name in kind.columns)), float)
    likelihood = kind(dict(zip(kind.columns, columns.reshape(len(columns), -1), strict=True)))
    approximate: Approximation = likelihood.approximate_effects
    is_kept = likelihood.has_approximation
    if measure == "risk difference":
        approximate = approximate_risk_differences
        is_kept = np.ones_like(is_kept)
    cells = likelihood.cells + 0.5  # estimates of the expected counts, which are never 0
    shape = columns.shape[1:]
    y, variance = (values.reshape(shape) for values in approximate(cells))
    terms = _compute_cell_biases(approximate, cells).reshape(len(cells), *shape)
    is_kept = is_kept.reshape(shape)

    # The DerSimonian-Laird estimate of the residual tau^2. A study that is left out has no weight.
    variance = np.where(is_kept, variance, np.inf)
    residuals, leverage = compute_weighted_residuals(y, np.sqrt(variance), design)
    excess_q = np.sum(residuals**2 - is_kept + leverage, axis=-1)
    slope = np.sum(np.maximum(1 - leverage, 1e-9) / variance, axis=-1)
    tau_squared = (np.maximum(excess_q, 0) / slope)[..., None]

    # The arms' biases can cancel in the sampling error. A true effect may act on one arm alone.
    share = tau_squared / (tau_squared + variance)
    bias = (1 - share) * np.abs(terms.sum(axis=0)) + share * np.abs(terms).sum(axis=0)
    sd = np.sqrt(variance + tau_squared)
    unexplained, _ = compute_weighted_residuals(bias, sd, design)
    return np.linalg.norm(bias / sd - unexplained, axis=-1)


def _compute_cell_biases(approximate: Approximation, cells: Array) -> Array:
    """Return each cell's term in E(w (y - theta)) / E(w), where w is the estimated precision.

    It is the delta method to second order, with each cell an independent Poisson count.
    """
    y, variance = approximate(cells)
    terms = np.zeros_like(cells)
    for index in range(len(cells)):
        for step in -RELATIVE_STEP, RELATIVE_STEP:
            shifted = cells.copy()
            shifted[index] *= 1 + step
            shifted_y, shifted_variance = approximate(shifted)
            terms[index] += (shifted_y - y) * variance / shifted_variance
    return terms / (2 * RELATIVE_STEP**2 * cells)

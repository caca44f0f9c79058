"""Posterior predictive checks for an outlier and for funnel asymmetry."""

import numpy as np
import pandas as pd
from scipy import linalg

from hiermeans import characteristics, checks
from hiermeans.heterogeneity import compute_weighted_residuals
from hiermeans.likelihoods import CountLikelihood, correct_zero_cells
from hiermeans.numerics.arrays import Array
from hiermeans.posterior import Posterior, Seed
from hiermeans.report.units import build_units
from hiermeans.validation import validate_columns

OUTLIER_CHECK = "the most outlying study"
ASYMMETRY_CHECK = "funnel asymmetry"
SIGNIFICANCE_LEVEL = 0.05
MAX_DRAWS = 4000
MAX_VALUES = 4_000_000  # replicated values in all
BATCH_SIZE = 1_000_000  # replicated values in memory at once


def model_checks(
    post: Posterior, *, sizes: pd.DataFrame | None = None, rng: Seed = None
) -> pd.DataFrame:
    """Compare the studies with replicated sets of new ones, for an outlier and funnel asymmetry.

    Both statistics use the residuals from the weighted mean or regression, with tau at its
    posterior median. The first is the largest standardised residual over their root mean square.
    The second is the weighted correlation of the residuals with sqrt(1/n1 + 1/n2), or 1/sqrt(n).
    Without sizes it uses the standard error instead. That is correlated with the estimate in a
    ratio, a proportion or a standardised difference, so asymmetry may then be an artefact.
    A fit with clusters is checked on each cluster's mean.

    Parameters
    ----------
    sizes : pandas.DataFrame, optional
        By label, ``treated_total`` and ``control_total``, or ``total``, or ``n``, or events with
        their exposures. Other columns are ignored. A fit to counts has its own.
    rng : int or numpy.random.Generator, optional
        A seed or a generator, for results that repeat.

    Returns
    -------
    pandas.DataFrame
        One row per check, with columns ``observed``, ``p_value``, ``mcse`` and ``detail``. A small
        p-value is misfit; in the first check, one near 1 means tails shorter than a normal's. The
        detail is the labels of the outliers (or else of the farthest study), and "size" or
        "standard error". The checks need two more studies than coefficients, and unequal ones.

    Examples
    --------
    >>> import hiermeans as hm
    >>> trials = hm.datasets.beta_blockers()
    >>> post = hm.fit(hm.effects.log_odds_ratio(trials))
    >>> checks = hm.report.model_checks(post, sizes=trials, rng=1)
    >>> bool(checks.loc["funnel asymmetry", "p_value"] < 0.05)
    False
    """
    units = build_units(post)
    labels = units.labels
    se = units.se
    likelihood = post.data_model
    # A moderator that varies only within clusters adds no dimension to their means.
    design = linalg.orth(units.average_rows(np.linalg.qr(post.design.to_numpy()).Q.T).T, 1e-9)
    sizes = post.counts if sizes is None else sizes
    predictor = (
        se if sizes is None else units.average_rows(_compute_size_predictor(sizes, post.labels))
    )
    # Weights that used each se would restore its correlation with the estimate.
    funnel_sd = np.hypot(predictor * np.median(se / predictor), units.effect_sd)
    predictor_residuals = _compute_scaled_residuals(predictor, funnel_sd, design)

    def compute_statistics(values: Array) -> tuple[Array, Array]:
        """Return the absolute residuals and the asymmetry, for each data set in `values`."""
        y_se = se
        if isinstance(likelihood, CountLikelihood):
            cells, _ = correct_zero_cells(likelihood.build_cells(values))
            values, variance = likelihood.approximate_effects(cells)
            y_se = np.sqrt(units.average_rows(variance))
        y = units.average_rows(values)
        distances = np.abs(_compute_scaled_residuals(y, np.hypot(y_se, units.effect_sd), design))
        asymmetry = _compute_scaled_residuals(y, funnel_sd, design) @ predictor_residuals / se.size
        return distances, np.column_stack([distances.max(axis=1), asymmetry]).round(10)

    rows = {}
    (distances,), (observed,) = compute_statistics(likelihood.observed[None])
    if se.size >= design.shape[1] + 2 and distances.any():
        rng = np.random.default_rng(rng)
        value_limit = MAX_VALUES if post.counts is None else MAX_VALUES // 5  # counts draw slowly
        draw_count = int(np.clip(value_limit // likelihood.size, 200, MAX_DRAWS))
        batch_count = min(draw_count, 1 + draw_count * likelihood.size // BATCH_SIZE)
        batches = (
            checks.replicate(post, len(draws), new_groups=True, rng=rng).to_numpy(float)
            for draws in np.array_split(np.arange(draw_count), batch_count)
        )
        replicated = np.concatenate([compute_statistics(batch)[1] for batch in batches])
        # Mid-p values: a tie counts half.
        outlier_p, asymmetry_p = np.mean(1 + np.sign(replicated - observed), axis=0) / 2
        outlier_count = (distances > np.quantile(replicated[:, 0], 1 - SIGNIFICANCE_LEVEL)).sum()
        outliers = labels[np.argsort(-distances, kind="stable")[: max(outlier_count, 1)]]
        rows[OUTLIER_CHECK] = (
            observed[0],
            outlier_p,
            checks.compute_mcse(outlier_p, draw_count),
            outliers.tolist(),
        )
        if predictor_residuals.any():
            rows[ASYMMETRY_CHECK] = (
                observed[1],
                2 * min(asymmetry_p, 1 - asymmetry_p),
                2 * checks.compute_mcse(asymmetry_p, draw_count),
                "standard error" if sizes is None else "size",
            )
    index = pd.Index(list(rows), name="check")
    return pd.DataFrame(list(rows.values()), index, ["observed", "p_value", "mcse", "detail"])


def _compute_size_predictor(sizes: pd.DataFrame, labels: pd.Index) -> Array:
    """Return sqrt(1/n1 + 1/n2), or 1/sqrt(n), where n is a total or an exposure."""
    totals = characteristics.select_sizes(sizes, labels).filter(regex="total|exposure")
    return np.sqrt(np.sum(1 / np.array(validate_columns(totals, list(totals))), axis=0))


def _compute_scaled_residuals(y: Array, sd: Array, design: Array) -> Array:
    """Return weighted residuals with a mean square of 1, or zeros if they are rounding error."""
    residuals, _ = compute_weighted_residuals(y, sd, design)
    rms = np.sqrt(np.mean(residuals**2, axis=-1, keepdims=True))
    tolerance = 1e-12 * np.sqrt(np.mean((y / sd) ** 2, axis=-1, keepdims=True))
    return residuals / np.where(rms > tolerance, rms, np.inf)

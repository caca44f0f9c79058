"""Each group's contribution to the predictive criteria of BDA3 section 7.2, for any model."""

import math
from collections.abc import Callable

import numpy as np

from hiermeans.models.interface import ConditionalPosterior, Quantities
from hiermeans.numerics.arrays import Array, Mask, iter_blocks, log_sum_exp
from hiermeans.numerics.errors import ImproperPosteriorError
from hiermeans.numerics.integrator import compute_log_prior_mass, compute_spans
from hiermeans.numerics.quadrature import estimate_series_error
from hiermeans.posterior.integration import PROBS, IntegratedModel

ROWS = [
    *("-2lpd_mle", "k", "aic"),
    *("-2lpd", "p_dic", "dic"),
    *("-2lppd", "p_waic1", "p_waic2", "waic"),
    *("p_loo", "loo"),
]
NEGLIGIBLE_SHIFT = 1e-9  # in a mean of theta
MAX_LOG_DENSITY_GAP = 5
# Multiplying by a density moves theta by about the sd of its log. Past 3, a table loses over 1e-4.
MAX_TABULATED_VARIANCE = 9
MAX_SPREADS = 100  # past this many times the spread of the data, no group makes a new mode of tau


def compute_contributions(integrated: IntegratedModel, coefficient_count: int) -> Array:
    """Return each group's contribution to each of `ROWS`, of shape (row, group)."""
    model, average = integrated.model, _FactorAverager(integrated)
    likelihood, tau = model.likelihood, integrated.priors["tau"]
    blocks = [
        [*_score_groups(integrated, average, groups), _score_left_out(integrated, average, groups)]
        for groups in iter_blocks(likelihood.size, integrated.full_rule.weights.size)
    ]
    theta, mean, variance, lppd, loo = np.concatenate(blocks, axis=1)
    at_mean = likelihood.evaluate_log_density(np.where(np.isfinite(theta), theta, np.nan))
    at_mle = k = np.full(likelihood.size, np.nan)
    if tau in (0, math.inf) and not integrated.quadrature.axes:
        mle = likelihood.find_intervals(1)[:, 1] if tau else model.find_pooled_mle()
        at_mle = likelihood.evaluate_log_density(mle)
        k = np.full(likelihood.size, 1.0 if tau else coefficient_count / likelihood.size)
    p_dic = 2 * (at_mean - mean)
    return np.array(
        [
            *(-2 * at_mle, k, -2 * (at_mle - k)),
            *(-2 * at_mean, p_dic, -2 * (at_mean - p_dic)),
            *(-2 * lppd, 2 * (lppd - mean), variance, -2 * (lppd - variance)),
            *(lppd - loo, -2 * loo),
        ]
    )


class _FactorAverager:
    """Average a positive factor over the nodes for each group, and flag the unreliable results.

    The nodes were placed for the posterior. An outlier's factor can move the mass off them, and
    so can a factor that grows in a heavy tail.
    """

    def __init__(self, integrated: IntegratedModel):
        self._quadrature = quadrature = integrated.quadrature
        # A panel's integral is some hundred times better than its last coefficients.
        self._tolerance = max(1e-6, 10 * integrated.model.tolerance)
        self._uncovered_log_density = np.empty(0)
        if not quadrature.axes:
            return
        # The density allowed off the nodes, were it to fill as large a region again.
        volume = math.prod(np.ptp(axis.u, axis=1).sum() for axis in quadrature.axes.values())
        self._max_missed_density = quadrature.tolerance / 10 / volume
        nodes, log_density = quadrature.uncovered
        spreads = [nodes[name] / integrated.likelihoods[name].spread for name in quadrature.axes]
        is_near = np.max(spreads, axis=0) < MAX_SPREADS
        self._uncovered_log_density = log_density[is_near]
        if is_near.any():
            near_nodes = {name: values[is_near] for name, values in nodes.items()}
            self._uncovered = integrated.model.condition_on(near_nodes)

    def __call__(
        self, log_factor: Array, evaluate_factor: Callable[[ConditionalPosterior], Array]
    ) -> tuple[Array, Mask]:
        axes = self._quadrature.axes.values()
        log_products = log_factor + self._quadrature.log_weights
        log_mean = log_sum_exp(log_products)
        is_unreliable = np.zeros(log_mean.size, dtype=bool)
        shares = np.exp(log_products - log_mean[:, None])
        shares = shares.reshape(log_mean.size, *(axis.tau.size for axis in axes))
        for index, axis in enumerate(axes, 1):
            masses = shares.sum(axis=tuple(set(range(1, shares.ndim)) - {index}))
            density = (masses / compute_spans(axis.u, axis.tails)).reshape(-1, *axis.u.shape)
            error = estimate_series_error(density) @ np.ptp(axis.u, axis=1) / 2
            is_unreliable |= error > self._tolerance
            is_unreliable |= density[:, -1, -1] > self._quadrature.tolerance / 10
        if self._uncovered_log_density.size:
            outside = evaluate_factor(self._uncovered) + self._uncovered_log_density
            is_unreliable |= outside.max(axis=1) - log_mean > math.log(self._max_missed_density)
        return log_mean, is_unreliable


def _score_groups(
    integrated: IntegratedModel, average: _FactorAverager, groups: slice
) -> list[Array]:
    """Return the fields of `GroupScores` over the whole posterior."""
    likelihood, quadrature = integrated.model.likelihood, integrated.quadrature
    rule = integrated.choose_rule(likelihood.size, np.array(PROBS), max_size=8)
    scores = rule.conditional.score_groups(groups)
    theta = scores.theta @ rule.weights
    is_bounded = likelihood.is_informative[groups].all()
    tails = (axis.compute_tail_weight(1) * axis.tau[-1] for axis in quadrature.axes.values())
    if not is_bounded and sum(tails) > NEGLIGIBLE_SHIFT:
        thetas = Quantities(groups=groups)  # whose means depend on the tail of tau, if they exist
        theta = integrated.compute_moments(thetas, rule.mix_quantities(thetas))[0]
    mean = scores.mean @ rule.weights
    variance = (scores.variance + (scores.mean - mean[:, None]) ** 2) @ rule.weights
    rows, log_factor = np.arange(theta.size), scores.lppd
    lppd = log_sum_exp(log_factor + np.log(rule.weights + 1e-300))
    needs_refit = np.zeros(theta.size, dtype=bool)
    if rule is not integrated.full_rule:
        # A density whose mean is near its maximum cannot move the mass off a short rule's nodes.
        rows = rows[likelihood.max_log_density[groups] - lppd > MAX_LOG_DENSITY_GAP]
    if outliers := (groups.start + rows).tolist():
        if rule is not integrated.full_rule:
            log_factor = integrated.full_rule.conditional.score_groups(outliers).lppd
        lppd[rows], needs_refit[rows] = average(
            log_factor, lambda other: other.score_groups(outliers).lppd
        )
    if not integrated.model.has_closed_form:
        needs_refit |= variance > MAX_TABULATED_VARIANCE
    for row in needs_refit.nonzero()[0].tolist():
        lppd[row] = _refit_lppd(integrated, groups.start + row)
    return [theta, mean, variance, lppd]


def _refit_lppd(integrated: IntegratedModel, group: int) -> float:
    """Return log E p(y_j | theta_j): the gain in log evidence if group j's factor is squared."""
    likelihood = integrated.model.likelihood
    squared = likelihood.square_group(group)
    log_constant = 2 * likelihood.max_log_density[group] - squared.max_log_density[group]
    refit = IntegratedModel(integrated.model.replace_likelihood(squared), integrated.priors)
    return refit.log_evidence + log_constant - integrated.log_evidence


def _score_left_out(integrated: IntegratedModel, average: _FactorAverager, groups: slice) -> Array:
    """Return log p(y_j | the other groups), or NaN if they alone have an improper posterior.

    It is 1 / E(1 / p(y_j | the others, node)), a mean over the posterior that we already have.
    """
    if integrated.priors["tau"] == math.inf:
        return np.full(groups.stop - groups.start, np.nan)
    log_density, needs_refit = integrated.full_rule.conditional.score_left_out(groups)
    log_mean, is_unreliable = average(-log_density, lambda other: -other.score_left_out(groups)[0])
    result = -log_mean
    for row in (needs_refit | is_unreliable).nonzero()[0].tolist():
        result[row] = integrated.log_evidence - _refit_evidence(integrated, groups.start + row)
    return result


def _refit_evidence(integrated: IntegratedModel, group: int) -> float:
    """Return the log evidence without one group, or NaN if the posterior is then improper."""
    model, priors = integrated.model, integrated.priors
    try:
        if model.likelihood.size > 1:
            return IntegratedModel(model.drop_group(group), priors).log_evidence
        # With no other group, the priors make the prediction, if they are proper.
        if model.approximation.flat_indices:
            return math.nan
        return compute_log_prior_mass(priors["tau"], integrated.likelihoods["tau"].scale)
    except ImproperPosteriorError:
        return math.nan

"""The normal model, with or without moderators: the data in model units, and p(y | tau)."""

import math
from typing import Self

import numpy as np

from hiermeans.likelihoods import Likelihood
from hiermeans.models.equations import (
    compute_log_likelihood,
    fit_regression,
)
from hiermeans.models.interface import BetaPriors, Groups, Nodes, Quantities
from hiermeans.models.normal_conditional import MAX_LEVERAGE, OUTLIER_SDS, NormalConditional
from hiermeans.numerics.arrays import LOG_2PI, Array, iter_blocks
from hiermeans.numerics.errors import ImproperPosteriorError
from hiermeans.numerics.integrator import ComponentLikelihood

MAX_SCALE_RATIO = 1e40  # between any two scales in the data, which keeps every product in range
NO_DATA_SE = 1e20  # gives no weight to a study of counts whose likelihood is constant


class NormalModel:
    """Estimates with known standard errors. See `hiermeans.models.interface.Model`.

    Sums are taken in model units: centred on the fit at tau = 0, and divided by the smallest se.
    The user's units and origin then lose no precision. A normal prior for a coefficient is a
    pseudo-observation, whose variance does not grow with tau.

    Attributes
    ----------
    unit, origin, column_scales
        beta in the user's units is ``(origin + unit * beta in model units) / column_scales``.
    x : numpy.ndarray
        The design, with each column divided by its scale.
    table, v : numpy.ndarray
        The regressors and then the estimates, as rows; and the variances. The priors' observations
        follow the groups'.
    """

    tolerance = 1e-8
    has_closed_form = True

    def __init__(self, likelihood: Likelihood, design: Array, beta_priors: BetaPriors):
        self.likelihood, self.design, self.beta_priors = likelihood, design, beta_priors
        self.size = size = likelihood.size
        self.flat_indices = [k for k in range(design.shape[1]) if k not in beta_priors]
        self.column_scales = np.abs(design).max(axis=0)
        self.x = design / self.column_scales

        self.table = np.zeros((design.shape[1] + 1, size + len(beta_priors)))
        self.table[:-1, :size] = self.x.T
        y = self.table[-1]
        sd = np.empty(self.table.shape[1])
        y[:size] = likelihood.estimate
        sd[:size] = np.where(likelihood.has_data, likelihood.se, NO_DATA_SE)
        for column, (k, prior) in enumerate(beta_priors.items(), size):
            self.table[k, column] = 1
            y[column], sd[column] = np.multiply(prior, self.column_scales[k])
        if max(y.max() - y.min(), sd.max()) > MAX_SCALE_RATIO * sd.min():
            raise ValueError(
                "The standard errors, the range of the estimates and the priors differ by a "
                f"factor of more than {MAX_SCALE_RATIO:g}. Look for a value in the wrong units."
            )
        self.unit = float(sd[:size].min())
        self.v = (sd / self.unit) ** 2
        self._pooled = fit_regression(self.table, 1 / self.v[None])
        self.origin = self._pooled.mean[:, 0]
        y[:] = (y - self.origin @ self.table[:-1]) / self.unit

        self._tail_power = size - len(self.flat_indices)  # each flat coefficient uses one group
        self.log_constant = -self._tail_power * (LOG_2PI / 2 + math.log(self.unit))
        self.log_constant -= sum(math.log(self.column_scales[k]) for k in self.flat_indices)
        self._cache: list[tuple[Array, ...]] = []

    @property
    def approximation(self) -> Self:
        """The model itself."""
        return self

    def condition_on(self, nodes: Nodes) -> NormalConditional:
        """Return the posterior of beta and theta at each node."""
        return NormalConditional(self, nodes)

    def describe_component(self, name: str) -> ComponentLikelihood:
        """Return p(y | tau), with the scales and the tail power that the integrator needs."""
        y = self.table[-1]
        flat_count = len(self.flat_indices)
        # A row of zeros in the design has no variance at all, so it gets 1e-9 of the pooled sd.
        variance = max(
            self._pooled.compute_variance(self.x).min(), 1e-18 / self.size * self.v.min()
        )

        def measure_drift(tau: Array, mode: int) -> Array | float:
            return self.condition_on({name: tau.ravel()}).measure_drift(mode, len(tau))

        description = describe_studies(self.size)
        if flat_count > 1:
            description += f" with {flat_count} flat coefficients"
        has_outlier = (y * y > OUTLIER_SDS**2 * self.v).any()
        return ComponentLikelihood(
            name,
            lambda tau: self.condition_on({name: tau}).log_likelihood,
            scale=self.unit * math.sqrt(variance),
            spread=self.unit * max(y.max() - y.min(), np.abs(y).max(), 1),
            tail_power=self._tail_power,
            data_size=(self.size, description),
            measure_drift=measure_drift if has_outlier else None,
        )

    def find_divergent_means(self, quantities: Quantities) -> dict[tuple[str, ...], Array]:
        """Return how each quantity diverges as the variance components in the key go to infinity.

        The value is 0 if it stays bounded. Otherwise it is the mean to report when those components
        have no finite mean: -inf or inf if it diverges one way, and NaN if both.
        """
        rows, is_new, groups = quantities
        x = rows / self.column_scales  # broadcasts the default, empty rows to the design's width
        population = np.where(is_new | x[:, self.flat_indices].any(axis=1), np.nan, 0)
        bounds = 2 * self.likelihood.bounded_below[groups] + self.likelihood.bounded_above[groups]
        thetas = np.array([np.nan, -np.inf, np.inf, 0])[bounds]
        return {("tau",): np.concatenate([population, thetas])}

    def compute_weights(self, tau2: Array) -> Array:
        """Return 1 / (v + tau^2), of shape (node, group), and then the priors' precisions."""
        variance = tau2[:, None] + self.v
        variance[:, self.size :] = self.v[self.size :]
        return np.reciprocal(variance, out=variance)

    def _solve_block(self, tau2: Array) -> tuple[Array, ...]:
        weight = self.compute_weights(tau2)
        beta = fit_regression(self.table, weight)
        residual = self.table[-1] - np.dot(beta.mean.T, self.table[:-1])
        return tau2, compute_log_likelihood(residual, weight, beta.variances), *beta

    def solve_nodes(self, tau2: Array) -> tuple[Array, ...]:
        """Return tau^2, the log likelihood and the fields of `Regression`, at each node.

        Results are cached, since the final nodes are a subset of those that the integrator tried.
        """
        cache = self._cache
        if cache and np.array_equal(cache[-1][0], tau2):
            return cache[-1]
        if len(cache) > 2 and any(tau2[0] in entry[0] for entry in cache):
            cached = _concatenate_fields(cache)
            order = cached[0].argsort()
            indices = order.take(cached[0][order].searchsorted(tau2), mode="clip")
            if (cached[0][indices] == tau2).all():
                return tuple(field[..., indices] for field in cached)
        blocks = iter_blocks(tau2.size, self.table[1:].size)
        result = _concatenate_fields([self._solve_block(tau2[block]) for block in blocks])
        if tau2.size <= 1000:  # an integral seldom takes more at once, or over eight iterations
            self._cache = [*cache[-7:], result]
        return result

    def get_design_rows(self, groups: Groups) -> Array:
        """Return the groups' rows of ``x``, or the one that they all share."""
        return self.x if len(self.x) == 1 else self.x[groups]

    def replace_likelihood(self, likelihood: Likelihood) -> Self:
        """Return this model for another likelihood of the same groups."""
        return type(self)(likelihood, self.design, self.beta_priors)

    def drop_group(self, group: int) -> Self:
        """Leave a group out."""
        return type(self)(*self.build_arguments_without(group))

    def build_arguments_without(self, group: int) -> tuple[Likelihood, Array, BetaPriors]:
        """Return the likelihood, the design and the priors of the other groups."""
        is_kept = np.arange(self.size) != group
        design = self.design if len(self.design) == 1 else self.design[is_kept]
        flat = (design / self.column_scales)[:, self.flat_indices]
        if flat.size and np.linalg.matrix_rank(flat) < flat.shape[1]:
            raise ImproperPosteriorError(f"Without group {group}, a coefficient is unbounded.")
        used = np.flatnonzero(design.any(axis=0)).tolist()  # an unused prior integrates to 1
        priors = {new: self.beta_priors[k] for new, k in enumerate(used) if k in self.beta_priors}
        return self.likelihood.select_groups(is_kept), design[:, used], priors

    def find_pooled_mle(self) -> Array:
        """Return the weighted least-squares fit of each theta."""
        flat = NormalModel(self.likelihood, self.design, {}) if self.beta_priors else self
        return np.resize(self.x @ flat.origin, self.size)

    def compute_typical_se(self) -> float:
        """Return the root of the typical variance of Higgins and Thompson (2002).

        That is the residual degrees of freedom over the sum of weight times (1 - leverage).
        """
        groups = np.flatnonzero(self.likelihood.has_data)
        table, weight = self.table[:, groups], 1 / self.v[groups]
        if (degrees_of_freedom := groups.size - len(table) + 1) < 1:
            raise ValueError("I^2 is undefined with only one study for each coefficient.")
        leverage = weight * fit_regression(table, weight[None]).compute_variance(table[:-1].T)[:, 0]
        terms = weight * (1 - leverage)
        for group in np.flatnonzero(leverage > MAX_LEVERAGE):
            # The same term with no subtraction: the residual sum of squares of an indicator.
            table[-1] = np.arange(groups.size) == group
            residual = table[-1] - fit_regression(table, weight[None]).mean[:, 0] @ table[:-1]
            terms[group] = weight @ residual**2
        return self.unit * math.sqrt(degrees_of_freedom / terms.sum())


def describe_studies(count: int) -> str:
    """Return "1 study" or "N studies", for an error message."""
    return "1 study" if count == 1 else f"{count} studies"


def _concatenate_fields(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    if len(parts) == 1:
        return parts[0]
    return tuple(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))

"""The model of counts: its propriety, and its likelihood of tau."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from hiermeans.likelihoods import CountLikelihood
from hiermeans.models.glmm.conditional import CountConditional
from hiermeans.models.glmm.plain import PlainConditional
from hiermeans.models.glmm.propriety import UnboundedCoefficientError, require_bounded
from hiermeans.models.glmm.regression import RegressionConditional
from hiermeans.models.glmm.subgroups import SubgroupConditional
from hiermeans.models.interface import BetaPriors, Nodes
from hiermeans.models.normal import NormalModel, describe_studies
from hiermeans.numerics.arrays import Array
from hiermeans.numerics.chebyshev import LazyChebyshev
from hiermeans.numerics.cubature import MAX_GRID_DIMENSION
from hiermeans.numerics.integrator import ComponentLikelihood
from hiermeans.numerics.tables import LogTable

MAX_PIECE_LENGTH = 3.6  # of a polynomial in w; most likelihoods then need one or two
NO_POOLING_RATIO = 1e12  # times the spread of the data, which stands for tau = inf
MAX_COEFFICIENTS = 12
# Of each integral. The results are then within 1e-3, 1e-3 and 1e-2 of an interquartile range.
SUBGROUP_TOLERANCE, GRID_TOLERANCE, SOBOL_TOLERANCE = 1e-5, 1e-4, 1e-3
MAX_TAU = 1e101  # just past the integrator's last node


class CountModel:
    """A likelihood of counts. See `hiermeans.models.interface.Model`.

    Attributes
    ----------
    rows, row_indices : numpy.ndarray
        The distinct rows of the design, and each study's index among them.
    submodels : list
        A plain model of each row's studies, if those are independent given tau.
    """

    log_constant = 0.0
    has_closed_form = False

    def __init__(self, likelihood: CountLikelihood, design: Array, beta_priors: BetaPriors):
        self.likelihood, self.beta_priors = likelihood, beta_priors
        likelihood.require_limits()
        if (count := design.shape[1]) > MAX_COEFFICIENTS:
            raise ValueError(
                f"The moderators have {count} coefficients, and the limit for counts is "
                f"{MAX_COEFFICIENTS}. Use fewer, or fit the estimates of hm.effects."
            )
        self.approximation = normal = NormalModel(likelihood, design, beta_priors)
        require_bounded(likelihood, normal.x, normal.flat_indices)
        self._tail_power = int(likelihood.is_informative.sum()) - len(normal.flat_indices)

        self._conditional_class: Callable[..., CountConditional] = PlainConditional
        self.tolerance, self.submodels = likelihood.tolerance, []
        self.rows, self.row_indices = np.unique(design, axis=0, return_inverse=True)
        if len(self.rows) == count and len(design) > 1 and not beta_priors:
            self._conditional_class = SubgroupConditional
            self.tolerance = SUBGROUP_TOLERANCE
            subsets = (likelihood.select_groups(self.row_indices == k) for k in range(count))
            self.submodels = [CountModel(subset, np.ones((1, 1)), {}) for subset in subsets]
        elif len(design) > 1 or count > 1 or design[0, 0] != 1:
            self._conditional_class = RegressionConditional
            self.tolerance = GRID_TOLERANCE if count <= MAX_GRID_DIMENSION else SOBOL_TOLERANCE

        # The likelihood of tau curves between these two. The logistic curve has a scale of 1.
        self._min_scale = min(likelihood.se.min(), 1)
        self.spread = max(np.ptp(likelihood.estimate), 3)
        for k, (mean, sd) in beta_priors.items():
            extent = np.ptp(design[:, k]) or normal.column_scales[k]
            conflict = abs(mean * extent - likelihood.estimate[0])
            self.spread = max(self.spread, conflict, sd * extent * math.sqrt(likelihood.size))
        min_w = -math.log1p(self.spread / self._min_scale)
        edges = np.linspace(min_w, 0, math.ceil(-min_w / MAX_PIECE_LENGTH) + 1)
        # The singularities nearest in w are about pi / 2 off the axis, which sets the digits that
        # a term gains. The log likelihood grows with the studies, and so needs more digits.
        gain = math.asinh(math.pi / (edges[1] - edges[0]))
        degree = math.ceil(1.15 * math.log(likelihood.size**1.3 / self.tolerance) / gain)
        self._interpolant = LazyChebyshev(self._compute_without_tail, edges, degree, self.tolerance)

    def tabulate_logs(self, tau: float) -> LogTable:
        """Tabulate the log likelihoods far enough out for this tau."""
        # Mu lies within 20 tau of the data, and theta within 10 more.
        return self.likelihood.tabulate_logs(30 * (tau + self.spread))

    def condition_on(self, nodes: Nodes) -> CountConditional:
        """Return the posterior of beta and theta at each node."""
        tau = nodes["tau"]
        if ((tau > MAX_TAU) & (tau < np.inf)).any():
            raise ValueError(f"For counts, tau must be inf or at most {MAX_TAU:g}.")
        finite_tau = np.where(tau < np.inf, tau, NO_POOLING_RATIO * self.spread)
        return self._conditional_class(self, nodes, finite_tau)

    def describe_component(self, name: str) -> ComponentLikelihood:
        """Describe p(y | tau) to the integrator."""
        count = int(self.likelihood.is_informative.sum())
        curvature = 4 / self.likelihood.se**2  # generous, for a log likelihood near its peak
        return ComponentLikelihood(
            name,
            self._interpolate_log_likelihood,
            scale=min(self.approximation.describe_component(name).scale, 1),
            spread=self.spread,
            tail_power=self._tail_power,
            data_size=(count, f"{describe_studies(count)} with no zero cell"),
            # Small values of tau cost most where the studies disagree, and matter least there.
            bound_log_increase=lambda tau: 0.5 * np.log1p(tau * tau * curvature).sum(),
            noise=self.tolerance / 10,
        )

    def _interpolate_log_likelihood(self, tau: Array) -> Array:
        """Interpolate log p(y | tau), which costs too much to compute at every node.

        With r = hypot(tau, min_scale), and less its tail, it is smooth in
        w = log(r / (r + spread)), whose range is short.
        """
        r = np.hypot(tau, self._min_scale)
        w = -np.log1p(self.spread / r)
        return self._interpolant(w) - self._tail_power * np.log(r + self.spread)

    def _compute_without_tail(self, w: Array) -> Array:
        r = self.spread / np.expm1(-w)
        conditional = self.condition_on({"tau": np.sqrt(r * r - self._min_scale**2)})
        return conditional.log_likelihood + self._tail_power * np.log(r + self.spread)

    def replace_likelihood(self, likelihood: CountLikelihood) -> Self:
        """Return this model for another likelihood of the same groups."""
        return type(self)(likelihood, self.approximation.design, self.beta_priors)

    def drop_group(self, group: int) -> Self:
        """Leave a study out."""
        return type(self)(*self.approximation.build_arguments_without(group))  # type: ignore[arg-type]

    def find_pooled_mle(self) -> Array:
        """Return each study's x . beta at the mode of the product of the likelihoods."""
        size, zero = self.likelihood.size, np.zeros(1)
        if self._conditional_class is PlainConditional:
            table = self.tabulate_logs(0)
            product = LogTable(table.grid, table.logs.sum(axis=1, keepdims=True))
            return np.full(size, product.find_intervals(1, 1)[0, 1])
        try:
            flat = CountModel(self.likelihood, self.approximation.design, {})
        except UnboundedCoefficientError:
            return np.full(size, np.nan)
        (batch,) = RegressionConditional(flat, {"tau": zero}, zero).batches
        return self.approximation.design @ batch.mode[0]

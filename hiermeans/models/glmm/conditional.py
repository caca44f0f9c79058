"""What the conditional posteriors of counts share: scores and draws from tabulated densities."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hiermeans.models.interface import Groups, GroupScores, Nodes, Quantities
from hiermeans.numerics.arrays import Array, Indices, Mask
from hiermeans.numerics.grids import Grid
from hiermeans.numerics.rejection import draw_products
from hiermeans.numerics.tabulated import TabulatedConditionals, compute_mean_and_variance

if TYPE_CHECKING:
    from hiermeans.models.glmm.model import CountModel

MAX_KNOT_STEP = 0.05  # in asinh(tau / scale). Interpolating a quantile then errs by 3e-4 sds.
MIN_KNOT_STEPS = 12


class CountConditional(ABC):
    """See `hiermeans.models.interface.ConditionalPosterior`. ``tau`` has no infinite value."""

    def __init__(self, model: CountModel, nodes: Nodes, tau: Array):
        self.model, self.nodes, self.tau = model, nodes, tau
        self.table = model.tabulate_logs(tau.max())

    @cached_property
    @abstractmethod
    def log_likelihood(self) -> Array:
        """The log of p(y | tau)."""

    @abstractmethod
    def score_left_out(self, groups: Groups) -> tuple[Array, Mask]:
        """Return log p(y_j | the other studies, tau), and flag the studies that need a refit."""

    @abstractmethod
    def describe_quantities(self, quantities: Quantities) -> TabulatedConditionals:
        """Return the distributions of some quantities."""

    @abstractmethod
    def compute_mu_moments(self) -> Array:
        """Return the means and sds of the population means, of shape (2, quantity, node)."""

    @abstractmethod
    def draw_coefficients(self, lower: Indices, fraction: Array, rng: np.random.Generator) -> Array:
        """Draw beta at each ``fraction`` of the way from node ``lower`` to the next one."""

    def get_indices(self, groups: Groups) -> Indices:
        """Return some groups as an array of indices."""
        return np.arange(self.model.likelihood.size)[groups]

    def score_groups(self, groups: Groups) -> GroupScores:
        """Measure how well each study's theta accounts for its counts."""
        table = self.table.select_columns(self.get_indices(groups))
        cache: dict[Grid, Array] = {}

        def reduce_masses(grid: Grid, window: slice, columns: Indices, mass: Array) -> list[Array]:
            if grid not in cache:
                cache[grid] = table.evaluate_logs(grid.x)
            logs = cache[grid][window][:, columns]
            mean, variance = compute_mean_and_variance(logs, mass)
            # The mean of exp(logs), relative to the largest one that has any mass.
            shift = np.where(mass.max(axis=0) > 0, logs, -np.inf).max(axis=0)
            lppd = np.log(
                np.einsum("tpq,pq->tq", mass, np.exp(np.minimum(logs - shift, 0))) + 1e-300
            )
            # By Jensen's inequality the mean log is a lower bound, which mends an underflow.
            return [grid.x[window] @ mass, mean, variance, np.maximum(lppd + shift, mean)]

        thetas = self.describe_quantities(Quantities(groups=groups))
        return GroupScores(*thetas.reduce_nodes(reduce_masses))

    def draw_parameters(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw beta, and then every theta, once at each tau.

        The posterior of beta is computed at evenly spaced knots, and interpolated between them.
        """
        scale = self.model.describe_component("tau").scale
        u = np.arcsinh(self.tau / scale)
        step = min(MAX_KNOT_STEP, np.ptp(u) / MIN_KNOT_STEPS) or 1e-9
        cell, fraction = np.divmod((u - u.min()) / step, 1)
        knots = np.union1d(cell, cell + 1)
        at_knots = self.model.condition_on({"tau": scale * np.sinh(u.min() + step * knots)})
        beta = at_knots.draw_coefficients(knots.searchsorted(cell), fraction, rng)
        return beta, draw_products(
            self.table, self.model.approximation.design @ beta, self.tau, rng
        )

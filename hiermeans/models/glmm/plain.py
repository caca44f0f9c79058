"""The posterior of counts without moderators, given tau.

Dividing the density of mu by g_j gives its leave-one-out density. Convolving that with
N(0, tau^2), and multiplying by the study's own likelihood, gives the density of its theta.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hiermeans.models.glmm.conditional import CountConditional
from hiermeans.models.glmm.mu import LOG_DROP, MuPosterior, iter_mu_posteriors
from hiermeans.models.interface import Groups, Quantities
from hiermeans.numerics.arrays import BLOCK_SIZE, Array, Indices, Mask, iter_blocks, log_sum_exp
from hiermeans.numerics.convolution import convolve_uniform
from hiermeans.numerics.grids import (
    SPACING_PER_SD,
    Resolution,
    evaluate_columns,
    fit_spline,
    interpolate_tables,
)
from hiermeans.numerics.tabulated import DensityBlock, DensitySource, TabulatedConditionals

DRAW_SUBDIVISIONS = 16  # of a cell of mu's grid, between which its CDF is linear


class PlainConditional(CountConditional):
    """The posterior of mu and of the thetas at each tau."""

    def _iter_grids(self) -> Iterator[MuPosterior]:
        model = self.model
        normal = model.approximation.condition_on({"tau": self.tau})
        mu = normal.describe_quantities(Quantities(np.ones((1, 1)), np.array([False])))
        guess = mu.mean[0], np.minimum(mu.sd[0], 10 * np.hypot(model.spread, self.tau))
        return iter_mu_posteriors(
            self.table, model.beta_priors.get(0), self.tau, guess, model.tolerance
        )

    @cached_property
    def grids(self) -> list[MuPosterior]:
        """The posterior of mu and every study's g_j, which all other results reuse."""
        return list(self._iter_grids())

    @cached_property
    def log_likelihood(self) -> Array:
        """The log of p(y | tau)."""
        result = np.empty(self.tau.size)
        for grids in self._iter_grids():  # not kept, since the integrator needs nothing else
            result[grids.nodes] = grids.log_evidence
        return result

    def compute_mu_moments(self) -> Array:
        """Return the mean and the sd of mu, of shape (2, 1, node)."""
        moments = np.empty((2, self.tau.size))
        for grids in self.grids:
            mean = np.vecdot(grids.masses, grids.x)
            variance = np.vecdot(grids.masses, (grids.x - mean[:, None]) ** 2)
            moments[:, grids.nodes] = mean, np.sqrt(variance)
        return moments[:, None]

    def describe_quantities(self, quantities: Quantities) -> TabulatedConditionals:
        """Return the distributions of mu, of a new study's theta and of the studies' thetas."""
        is_new, studies = quantities.is_new, self.get_indices(quantities.groups)
        theta_indices = np.append(is_new.nonzero(), is_new.size + np.arange(studies.size))
        sources: list[tuple[Indices, DensitySource]] = [
            ((~is_new).nonzero()[0], MuSource(self.grids)),
            (theta_indices, ThetaSource(self, studies, int(is_new.sum()))),
        ]
        return TabulatedConditionals(sources, self.tau.size, self.model.tolerance)

    def score_left_out(self, groups: Groups) -> tuple[Array, Mask]:
        """Return log p(y_j | the other studies, tau), unless they put mu off its grid."""
        studies = self.get_indices(groups)
        logs, edge_logs = np.empty((2, studies.size, self.tau.size))
        for grids in self.grids:
            log_step = np.log(grids.x[:, 1:2] - grids.x[:, :1])
            others = ((grids.log_density + log_step)[:, :, None] - grids.log_g[:, :, studies]).T
            logs[:, grids.nodes] = -log_sum_exp(others.mT)
            edge_logs[:, grids.nodes] = np.maximum(others[:, 0], others[:, -1])
        return logs, (edge_logs + logs).max(axis=1) > math.log(self.model.tolerance)

    def draw_coefficients(self, lower: Indices, fraction: Array, rng: np.random.Generator) -> Array:
        """Draw mu by interpolating its quantile between two nodes."""
        probs, mu = rng.random(lower.size), np.zeros(lower.size)
        for grids in self._iter_grids():
            cell_count = DRAW_SUBDIVISIONS * (grids.x.shape[1] - 1)
            midpoints = np.arange(cell_count) + 0.5
            logs = interpolate_tables(grids.log_density[:, :, None], midpoints / DRAW_SUBDIVISIONS)
            cdfs = np.cumulative_sum(np.exp(logs[:, :, 0]), axis=1, include_initial=True)
            for node, x, cdf in zip(grids.nodes, grids.x, cdfs, strict=True):
                draws = np.flatnonzero((lower == node) | (lower == node - 1))
                weight = np.where(lower[draws] == node, 1 - fraction[draws], fraction[draws])
                edges = np.linspace(x[0], x[-1], cdf.size)
                mu[draws] += weight * np.interp(probs[draws] * cdf[-1], cdf, edges)
        return mu[None]


def _resolve_bulk(grids: MuPosterior, extra_sd: Array | float) -> Resolution:
    """Resolve the bulk of mu's densities, each convolved with a normal of sd ``extra_sd``."""
    is_bulk = grids.log_density > grids.log_density.max(axis=1, keepdims=True) - LOG_DROP / 2
    spacing = SPACING_PER_SD * np.hypot(grids.min_sd, extra_sd)
    return Resolution(grids.x[is_bulk], spacing.repeat(is_bulk.sum(axis=1)))


class MuSource:
    """The density of mu. See `hiermeans.numerics.tabulated.DensitySource`."""

    def __init__(self, grids: list[MuPosterior]):
        self._grids = grids

    def plan_grid(self) -> tuple[float, float, list[Resolution]]:
        """Return the range of mu's own grids, and their resolution."""
        low = min(grids.x.min() for grids in self._grids)
        high = max(grids.x.max() for grids in self._grids)
        return low, high, [_resolve_bulk(grids, 0) for grids in self._grids]

    def iter_densities(self, x: Array) -> Iterator[DensityBlock]:
        """Interpolate the log density."""
        for grids in self._grids:
            start, end = grids.x[:, :1], grids.x[:, -1:]
            node, point = ((x >= start) & (x <= end)).nonzero()
            t = (x[point] - start[node, 0]) / (end - start)[node, 0] * (grids.x.shape[1] - 1)
            density = np.zeros((grids.nodes.size, x.size, 1))
            density[node, point, 0] = np.exp(
                evaluate_columns(fit_spline(grids.log_density.T), t, node)
            )
            yield grids.nodes, slice(None), density


class ThetaSource:
    """The densities of ``new_count`` new studies' thetas, and then of some studies' own."""

    def __init__(self, conditional: PlainConditional, studies: Indices, new_count: int):
        self._conditional, self._studies = conditional, studies
        self._table = conditional.table.select_columns(studies)
        # A new study has a likelihood of 1, so columns of zeros stand for its logs.
        self._padding = (new_count, 0)

    def _find_support(self, x: Array, tau: Array) -> tuple[float, float]:
        return self._table.find_support(x.min(), x.max(), tau.max())

    def plan_grid(self) -> tuple[float, float, list[Resolution]]:
        """Resolve the studies' likelihoods and the population."""
        conditional = self._conditional
        resolutions = [conditional.model.likelihood.resolve_peaks(self._studies)]
        supports: list[float] = []
        for grids in conditional.grids:
            resolutions.append(_resolve_bulk(grids, conditional.tau[grids.nodes]))
            supports += self._find_support(grids.x, conditional.tau[grids.nodes])
        # A theta is narrower than its likelihood and than the population, by up to a root of 2.
        finer = [Resolution(each.locations, each.spacings / math.sqrt(2)) for each in resolutions]
        return min(supports), max(supports), finer

    def iter_densities(self, x: Array) -> Iterator[DensityBlock]:
        """Convolve the leave-one-out density of mu, and multiply by each study's likelihood."""
        own_logs = np.pad(self._table.evaluate_logs(x), [(0, 0), self._padding])
        for grids in self._conditional.grids:
            row_length = x.size * max(own_logs.shape[1], grids.x.shape[1])
            for block in iter_blocks(grids.nodes.size, row_length, 4 * BLOCK_SIZE):
                nodes, own_x = grids.nodes[block], grids.x[block]
                tau = self._conditional.tau[nodes]
                window = slice(*x.searchsorted(self._find_support(own_x, tau)))
                log_g = np.pad(
                    grids.log_g[block, :, self._studies], [(0, 0), (0, 0), self._padding]
                )
                others = grids.log_density[block, :, None] - log_g
                logs = convolve_uniform(own_x, others, x[window], tau) + own_logs[window]
                yield nodes, window, np.exp(logs, out=logs)

"""The posterior of counts with any moderators, given tau.

The weighted points of `coefficients` are projected on each x . beta, and filtered into a smooth
density. For theta_j, that density is divided by g_j and convolved once more, as in `plain`.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hiermeans.models.glmm.coefficients import CoefficientPosterior
from hiermeans.models.glmm.conditional import CountConditional
from hiermeans.models.interface import Groups, Quantities
from hiermeans.numerics import spectra
from hiermeans.numerics.arrays import LOG_2PI, Array, Indices, Mask, iter_blocks, log_sum_exp
from hiermeans.numerics.convolution import HERMITE_NODES, HERMITE_WEIGHTS
from hiermeans.numerics.cubature import MAX_LEVEL, build_sobol_rule, get_step
from hiermeans.numerics.grids import Resolution
from hiermeans.numerics.spectra import FREQUENCIES, SpectralDensities
from hiermeans.numerics.tables import KERNEL_RADIUS, LogTable
from hiermeans.numerics.tabulated import DensityBlock, DensitySource, TabulatedConditionals

FIRST_DENSITY_LEVEL = 2  # the first whose step resolves a normal density
FILTER_ORDER = 12  # of the low-pass filter, which keeps the moments below that order
MAX_BATCH_PAIRS = 20_000  # of a node and a study, which bounds the memory of a batch's tables
MIN_POOL_SIZE = 1500  # effective points at each knot, from which beta is drawn


class RegressionConditional(CountConditional):
    """The posterior of beta and of the thetas at each tau."""

    def _iter_batches(self) -> Iterator[CoefficientPosterior]:
        model = self.model
        mode, root = model.approximation.condition_on({"tau": self.tau}).describe_coefficients()
        # The tables of a batch have one size, which depends on tau only below the data's spread.
        classes = np.floor(np.log(np.clip(self.tau, 0.3, model.spread)) / math.log(4))
        for value in set(classes.tolist()):
            indices = np.flatnonzero(classes == value)
            for block in iter_blocks(indices.size, model.likelihood.size, MAX_BATCH_PAIRS):
                nodes = indices[block]
                guess = mode[nodes], root[nodes]
                yield CoefficientPosterior(model, self.table, nodes, self.tau[nodes], guess)

    @cached_property
    def batches(self) -> list[CoefficientPosterior]:
        """The posterior of beta at every node."""
        return list(self._iter_batches())

    @cached_property
    def log_likelihood(self) -> Array:
        """The log of p(y | tau)."""
        result = np.empty(self.tau.size)
        for batch in self._iter_batches():  # not kept, since the integrator needs nothing else
            result[batch.nodes] = log_sum_exp(batch.get_log_masses(batch.evidence_level))
        return result

    def compute_mu_moments(self) -> Array:
        """Approximate the mean and the sd of x . beta at the mean row, of shape (2, 1, node)."""
        row = self.model.approximation.design.mean(axis=0, keepdims=True)
        moments = np.empty((2, self.tau.size, 1))
        for batch in self.batches:
            moments[:, batch.nodes] = batch.project_rows(row)[:2]
        return moments.mT

    def describe_quantities(self, quantities: Quantities) -> TabulatedConditionals:
        """Return the distributions of x . beta, of new studies' thetas and of the studies' own."""
        rows, is_new, groups = quantities
        studies = self.get_indices(groups)
        sources: list[tuple[Indices, DensitySource]] = []
        for batch in self.batches:
            if len(rows):
                sources.append((np.arange(len(rows)), project_posterior(batch, rows, is_new)))
            if studies.size:
                source = ThetaSource(batch, self.table.select_columns(studies), studies)
                sources.append((len(rows) + np.arange(studies.size), source))
        return TabulatedConditionals(sources, self.tau.size, self.model.tolerance)

    def score_left_out(self, groups: Groups) -> tuple[Array, Mask]:
        """Return log p(y_j | the other studies, tau), unless two levels of points disagree."""
        studies = self.get_indices(groups)
        rows = self.model.rows[self.model.row_indices[studies]]
        logs = np.empty((2, studies.size, self.tau.size))
        for batch in self.batches:
            log_g = batch.tabulate_studies(studies)
            finer_level = min(batch.evidence_level + 1, MAX_LEVEL)
            for index, level in enumerate((finer_level - 1, finer_level)):
                z = batch.get_rule(level).z
                for node, log_masses in enumerate(batch.get_log_masses(level)):
                    beta = batch.centre[node, :, None] + batch.root[node] @ z
                    for block in iter_blocks(studies.size, z.shape[1]):
                        pairs = node * studies.size + np.arange(block.start, block.stop)[:, None]
                        t = batch.to_table_index(np.array(node), rows[block] @ beta)
                        others = log_sum_exp(log_masses - log_g.evaluate_rows(pairs, t))
                        logs[index, block, batch.nodes[node]] = log_sum_exp(log_masses) - others
        return logs[1], np.abs(logs[1] - logs[0]).mean(axis=1) > 20 * self.model.tolerance

    def draw_coefficients(self, lower: Indices, fraction: Array, rng: np.random.Generator) -> Array:
        """Resample z from the weighted points of a neighbouring node, and interpolate its map."""
        dimension = self.model.rows.shape[1]
        source_node = lower + (rng.random(lower.size) < fraction)
        z = np.empty((lower.size, dimension))
        centres, roots = (
            np.empty((self.tau.size, dimension)),
            np.empty((self.tau.size, dimension, dimension)),
        )
        for batch in self._iter_batches():
            centres[batch.nodes], roots[batch.nodes] = batch.centre, batch.root
            required = max(
                MIN_POOL_SIZE, np.isin(source_node, batch.nodes).sum() / batch.nodes.size
            )
            for level in range(1, MAX_LEVEL + 1):
                rule = build_sobol_rule(dimension, level)
                logs = batch.evaluate_log_masses(rule)
                weights = np.exp(logs - log_sum_exp(logs)[:, None])
                if 1 / np.vecdot(weights, weights).max() > required:
                    break
            for node, probs in zip(batch.nodes, weights, strict=True):
                draws = np.flatnonzero(source_node == node)
                z[draws] = rule.z.T[rng.choice(probs.size, draws.size, p=probs)]
        below, above = (centres[node] + np.matvec(roots[node], z) for node in (lower, lower + 1))
        return below.T + fraction * (above - below).T


def project_posterior(batch: CoefficientPosterior, rows: Array, is_new: Mask) -> SpectralDensities:
    """Return the density of each x . beta, or where ``is_new`` of a new study's theta there.

    Laplace's approximation has a closed form, so the points carry only the difference from it. The
    level rises until that difference has died out at the highest frequency that they resolve.
    """
    centre, own_scale, direction = batch.project_rows(rows)
    scale = np.hypot(own_scale, batch.tau[:, None] * is_new)
    direction *= (own_scale / scale)[..., None]
    own_frequency = (own_scale / scale)[..., None] * FREQUENCIES
    kernel = np.exp(-0.5 * (FREQUENCIES**2 - own_frequency**2))  # of a new study's N(0, tau^2)
    tolerance, previous = batch.model.tolerance, None
    first_level = max(FIRST_DENSITY_LEVEL, batch.evidence_level)
    for level in range(first_level if batch.is_grid else first_level - 1, MAX_LEVEL + 1):
        z, differences = batch.get_rule(level).z, batch.compute_differences(level)
        spectrum = np.empty(kernel.shape, dtype=complex)
        for block in iter_blocks(len(rows), z.shape[1]):
            for nodes in iter_blocks(len(centre), z.shape[1] * (block.stop - block.start)):
                points = direction[nodes, block] @ z
                spectrum[nodes, block] = spectra.transform_points(points, differences[nodes, None])
        spectrum *= kernel
        relative_frequency = own_frequency * get_step(level) / math.pi
        is_near_cutoff = (relative_frequency > 0.9) & (relative_frequency < 1.1)
        is_accurate = (
            np.abs(spectrum * is_near_cutoff).max(axis=2).mean(axis=0).max() < 5 * tolerance
        )
        spectrum *= np.exp(-(relative_frequency**FILTER_ORDER))
        if not batch.is_grid:  # Sobol points also err at low frequencies
            is_accurate &= (
                previous is not None
                and spectra.estimate_quantile_shift((spectrum - previous).mean(axis=0))
                < 20 * tolerance
            )
        if is_accurate:
            return SpectralDensities(
                batch.nodes, centre, scale, spectrum + np.exp(-0.5 * FREQUENCIES**2)
            )
        previous = spectrum
    raise batch.make_error("a marginal")


class ThetaSource:
    """The densities of some studies' thetas. See `hiermeans.numerics.tabulated.DensitySource`.

    With m = x_j . beta, each is its likelihood times the integral over m of
    N(theta | m, tau^2) p(m) / g_j(m). Arrays are indexed by pairs of a node and a study.
    """

    def __init__(self, batch: CoefficientPosterior, table: LogTable, studies: Indices):
        self._batch, self._table, self._studies = batch, table, studies
        rows = batch.model.rows[batch.model.row_indices[studies]]
        self._mean = mean = project_posterior(batch, rows, np.zeros(len(rows), dtype=bool))
        self._log_g = batch.tabulate_studies(studies)
        pairs = np.arange(mean.centre.size)[:, None]
        self._node, self._tau = pairs // studies.size, batch.tau[pairs // studies.size]
        # The mean of theta given m is m + tau^2 (log g_j)'(m), and its sd is at most tau.
        m = mean.centre.take(pairs) + mean.scale.take(pairs) * np.append(mean.support, 0)
        t = batch.to_table_index(self._node, m)
        slope = self._log_g.differentiate_rows(pairs, t)[1] / batch.step[self._node]
        self._limits = (m + self._tau**2 * slope)[:, :2] + KERNEL_RADIUS * self._tau * [-1, 1]
        self._tilt = -self._tau * slope[:, 2:]

    def plan_grid(self) -> tuple[float, float, list[Resolution]]:
        """Resolve the studies' likelihoods and the population."""
        peaks = self._batch.model.likelihood.resolve_peaks(self._studies)
        resolutions = [peaks, self._mean.resolve_bulk(self._batch.tau[:, None])]
        return self._limits.min(), self._limits.max(), resolutions

    def _evaluate_log_g(self, pairs: Indices, m: Array) -> Array:
        return self._log_g.evaluate_rows(
            pairs, self._batch.to_table_index(self._node.take(pairs), m)
        )

    def _sum_hermite(self, pairs: Indices, theta: Array, own_logs: Array) -> Array:
        """Integrate over m by a Gauss-Hermite rule about theta, shifted by the slope of g_j."""
        tilt = self._tilt.take(pairs)
        m = theta + self._tau.take(pairs) * (HERMITE_NODES + tilt)
        logs = own_logs - self._evaluate_log_g(pairs, m) - tilt * (HERMITE_NODES + tilt / 2)
        return (
            self._mean.evaluate_pairs(pairs, m) * np.exp(np.minimum(logs, 300))
        ) @ HERMITE_WEIGHTS

    @cached_property
    def _mean_grid(self) -> tuple[Array, Array, Array]:
        """Evenly spaced m, their masses, and the log of g_j(m) times the kernel's constant."""
        mean, pairs = self._mean, np.arange(self._tau.size)[:, None]
        step = 0.8 * math.pi / mean.bandwidth
        m = mean.centre.take(pairs) + mean.scale.take(pairs) * np.arange(
            mean.support[0], mean.support[1], step
        )
        masses = mean.evaluate_pairs(pairs, m) * step * mean.scale.take(pairs)
        log_constant = np.log(np.maximum(self._tau, 1e-300)) + LOG_2PI / 2
        return m, masses, self._evaluate_log_g(pairs, m) + log_constant

    def _sum_grid(self, pairs: Indices, theta: Array, own_logs: Array) -> Array:
        """Integrate over m on its own grid, which resolves a kernel that is wide enough."""
        m, masses, log_divisor = (each.take(pairs[:, 0], axis=0) for each in self._mean_grid)
        logs = own_logs - log_divisor - 0.5 * ((theta - m) / self._tau.take(pairs)) ** 2
        return np.vecdot(masses, np.exp(logs.clip(-300, 300)))

    def iter_densities(self, x: Array) -> Iterator[DensityBlock]:
        """Evaluate each pair's density at the points x within its limits."""
        own_logs, study_count = self._table.evaluate_logs(x), self._studies.size
        is_narrow = (
            self._tau.ravel() * self._mean.bandwidth < 3 * self._mean.scale.ravel()
        ).reshape(-1, 1, study_count)
        low, high = self._limits.T.reshape(2, -1, 1, study_count)
        for nodes in iter_blocks(len(low), own_logs.size):
            is_inside = (x[:, None] > low[nodes]) & (x[:, None] < high[nodes])
            density = np.zeros(is_inside.shape)
            for integrate, is_chosen in (
                (self._sum_hermite, is_narrow),
                (self._sum_grid, ~is_narrow),
            ):
                entries = np.argwhere(is_inside & is_chosen[nodes])
                for block in iter_blocks(len(entries), 32):
                    node, point, study = entries[block].T
                    pairs = (nodes.start + node) * study_count + study
                    values = integrate(pairs[:, None], x[point, None], own_logs[point, study, None])
                    density[node, point, study] = values
            yield self._batch.nodes[nodes], slice(None), density

"""The posterior of beta given tau, as weighted points around its mode.

Studies that share a row x of the design share one factor G(x . beta), the product of their g_j.
The logs of those factors are tabulated once, and every point only looks them up.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hiermeans.numerics import cubature
from hiermeans.numerics.arrays import LOG_2PI, Array, Indices, iter_blocks, log_sum_exp
from hiermeans.numerics.convolution import convolve_table
from hiermeans.numerics.cubature import MAX_GRID_DIMENSION, MAX_LEVEL, Cubature
from hiermeans.numerics.errors import make_convergence_error
from hiermeans.numerics.polynomials import MARGIN, LocalPolynomials
from hiermeans.numerics.quadrature import MAX_ITERATIONS
from hiermeans.numerics.spectra import MIN_SCALE
from hiermeans.numerics.tables import LogTable

if TYPE_CHECKING:
    from hiermeans.models.glmm.model import CountModel

TABLE_SDS = 7  # a table covers so many sds of every x . beta. Beyond, its logs are nearly linear.
MAX_TABULATIONS = 12  # each twice as wide as the last
MAX_TABLE_POINTS = 20_000


class CoefficientPosterior:
    """The posterior of beta at a batch of nodes whose values of tau are alike.

    Parameters
    ----------
    nodes, tau : numpy.ndarray
        The indices of the nodes, and their values.
    guess : tuple of numpy.ndarray
        Approximations to ``centre`` and ``root``.

    Attributes
    ----------
    mode : numpy.ndarray
        The maximum of the posterior at each node.
    centre, root : numpy.ndarray
        beta = centre + root @ z, where z is nearly standard normal. The shapes
        are (node, coefficient) and (node, coefficient, coefficient).
    """

    def __init__(
        self,
        model: CountModel,
        table: LogTable,
        nodes: Indices,
        tau: Array,
        guess: tuple[Array, Array],
    ):
        self.model, self.nodes, self.tau = model, nodes, tau
        self.centre, self.root = guess
        self.is_grid = self.centre.shape[1] <= MAX_GRID_DIMENSION
        self._log_masses: dict[int, Array] = {}
        for attempt in range(MAX_TABULATIONS):
            low, high = self._find_range(1.6 * TABLE_SDS * 2**attempt)
            self._tabulate_factors(table, low, high)
            self._find_mode(low, high)
            new_low, new_high = self._find_range(TABLE_SDS)
            if (new_low >= low).all() and (new_high <= high).all():
                break
        else:
            raise self.make_error("the mode")
        self.mode = self.centre
        if not self.is_grid:
            self._match_moments()

    def make_error(self, subject: str) -> ArithmeticError:
        """Return the error for a part of this posterior that did not converge."""
        return make_convergence_error(
            f"{subject} of the coefficients near tau={np.median(self.tau):g} did not converge to "
            f"tolerance={self.model.tolerance:g}. The counts are too sparse for so many "
            "coefficients, or beta_prior is too wide. Use fewer moderators or a narrower prior."
        )

    def project_rows(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return centre, scale and a unit direction: x . beta = centre + scale * direction @ z."""
        loadings = rows @ self.root
        scale = np.where(rows.any(axis=1), np.linalg.norm(loadings, axis=2), MIN_SCALE)
        return self.centre @ rows.T, scale, loadings / scale[..., None]

    def _find_range(self, sd_count: float) -> tuple[Array, Array]:
        centre, scale, _ = self.project_rows(self.model.rows)
        return (centre - sd_count * scale).min(axis=1), (centre + sd_count * scale).max(axis=1)

    def _tabulate_factors(self, table: LogTable, low: Array, high: Array) -> None:
        """Tabulate each study's log g_j, and each row's log G, from ``low`` to ``high``."""
        model, likelihood = self.model, self.model.likelihood
        # A polynomial's slope errs by step^5 times the curvature, which moves the mode.
        curvature = (1 / (likelihood.se**2 + self.tau[:, None] ** 2)).sum(axis=1)
        step = np.hypot(likelihood.curve_spacing, 0.3 * self.tau)
        step = np.minimum(step, 0.35 * np.hypot(1, self.tau) * (1 + curvature) ** -0.1)
        if (size := math.ceil(((high - low) / step).max()) + 1) > MAX_TABLE_POINTS:
            raise self.make_error("the table")
        self.step = (high - low) / size
        self._start = low - MARGIN * self.step
        m = self._start[:, None] + self.step[:, None] * np.arange(size + 2 * MARGIN + 1)
        self.log_g = convolve_table(table, m, self.tau)[0].mT
        sums = np.zeros((self.tau.size, len(model.rows), m.shape[1]))
        np.add.at(sums, (slice(None), model.row_indices), self.log_g)
        self._factors = LocalPolynomials(sums.reshape(-1, m.shape[1]))

    def to_table_index(self, node: Indices, m: Array) -> Array:
        """Convert values of x . beta at some of the batch's nodes to the t of the tables."""
        return (m - self._start[node]) / self.step[node]

    def tabulate_studies(self, studies: Indices) -> LocalPolynomials:
        """Return log g_j in the tables' t, with a row for each pair of a node and a study."""
        return LocalPolynomials(self.log_g[:, studies].reshape(-1, self.log_g.shape[2]))

    def _evaluate_log_prior(self, beta: Array) -> Array:
        """Return the log prior at points of shape (node, coefficient, ...)."""
        terms = (
            -0.5 * (((beta[:, k] - mean) / sd) ** 2 + LOG_2PI) - math.log(sd)
            for k, (mean, sd) in self.model.beta_priors.items()
        )
        return sum(terms, np.zeros(beta[:, 0].shape))

    def _differentiate_posterior(self, beta: Array) -> tuple[Array, Array, Array]:
        """Return the log posterior, and its gradient and negative Hessian in the current z."""
        rows, node = self.model.rows, np.arange(self.tau.size)[:, None]
        pairs = len(rows) * node + np.arange(len(rows))
        value, slope, curvature = self._factors.differentiate_rows(
            pairs, self.to_table_index(node, beta @ rows.T)
        )
        loadings = rows @ self.root / self.step[:, None, None]
        gradient = np.vecmat(slope, loadings)
        hessian = loadings.mT @ (np.maximum(-curvature, 0)[..., None] * loadings)
        for k, (mean, sd) in self.model.beta_priors.items():
            loading = self.root[:, k] / sd
            gradient -= (beta[:, k, None] - mean) / sd * loading
            hessian += loading[:, :, None] * loading[:, None]
        return value.sum(axis=1) + self._evaluate_log_prior(beta), gradient, hessian

    def _find_mode(self, low: Array, high: Array) -> None:
        """Update ``centre`` and ``root`` by Newton's method, with x . beta from low to high."""
        ridge = 1e-3 * np.eye(self.centre.shape[1])  # where the logs are straight lines
        value, gradient, hessian = self._differentiate_posterior(self.centre)
        damping = np.ones(self.tau.size)
        for _ in range(MAX_ITERATIONS):
            step = np.linalg.solve(hessian + ridge, gradient[..., None])[..., 0]
            if ((np.vecdot(step, gradient) < 1e-3) | (damping < 1e-6)).all():
                break
            trial = self.centre + damping[:, None] * np.matvec(self.root, step)
            results = self._differentiate_posterior(trial)
            m = trial @ self.model.rows.T
            is_better = (results[0] >= value) & (m.min(axis=1) > low) & (m.max(axis=1) < high)
            damping = np.where(is_better, np.minimum(2 * damping, 1), damping / 4)
            for old, new in zip(
                (self.centre, value, gradient, hessian), (trial, *results), strict=True
            ):
                old[is_better] = new[is_better]
        self.root = self.root @ np.linalg.inv(np.linalg.cholesky(hessian + ridge)).mT

    def _match_moments(self) -> None:
        """Move ``centre`` and ``root`` to the mean and covariance, to suit a skewed posterior."""
        z, differences = self.get_rule(1).z, self.compute_differences(1)
        mean = differences @ z.T
        covariance = (differences[:, None] * z) @ z.T - mean[:, :, None] * mean[:, None]
        # The symmetric root changes smoothly with tau, as the likelihood of tau must.
        excess, axes = np.linalg.eigh(covariance)
        self.centre = self.centre + np.matvec(self.root, mean)
        self.root = self.root @ (axes * np.sqrt(1 + excess.clip(-0.5, 3))[:, None]) @ axes.mT
        self._log_masses.clear()

    def compute_differences(self, level: int) -> Array:
        """Return the points' posterior weights, less their weights under a standard normal."""
        z, log_volume = self.get_rule(level)
        logs = np.vstack([self.get_log_masses(level), log_volume - 0.5 * (z * z).sum(axis=0)])
        weights = np.exp(logs - log_sum_exp(logs)[:, None])
        return weights[:-1] - weights[-1]

    def get_rule(self, level: int) -> Cubature:
        """Return a grid for a few coefficients, and Sobol points for more."""
        build_rule = cubature.build_grid_rule if self.is_grid else cubature.build_sobol_rule
        return build_rule(self.centre.shape[1], level)

    def evaluate_log_masses(self, rule: Cubature) -> Array:
        """Return the logs of prior times likelihood times volume, of shape (node, point)."""
        rows, point_count = self.model.rows, rule.log_volume.size
        logs = np.linalg.slogdet(self.root).logabsdet[:, None] + rule.log_volume
        for points in iter_blocks(point_count, len(rows)):
            for nodes in iter_blocks(self.tau.size, len(rows) * (points.stop - points.start)):
                beta = self.centre[nodes, :, None] + self.root[nodes] @ rule.z[:, points]
                node = np.arange(nodes.start, nodes.stop)[:, None, None]
                pairs = len(rows) * node + np.arange(len(rows))[:, None]
                factors = self._factors.evaluate_rows(pairs, self.to_table_index(node, rows @ beta))
                logs[nodes, points] += factors.sum(axis=1) + self._evaluate_log_prior(beta)
        return logs

    def get_log_masses(self, level: int) -> Array:
        """Return `evaluate_log_masses` for a level, less that rule's error on a normal."""
        if level not in self._log_masses:
            rule = self.get_rule(level)
            log_normal = rule.log_volume - 0.5 * (rule.z**2 + LOG_2PI).sum(axis=0)
            self._log_masses[level] = self.evaluate_log_masses(rule) - log_sum_exp(log_normal)
        return self._log_masses[level]

    @cached_property
    def evidence_level(self) -> int:
        """The first level whose log evidence agrees with that of the level before."""
        for level in range(1, MAX_LEVEL + 1):
            change = log_sum_exp(self.get_log_masses(level)) - log_sum_exp(
                self.get_log_masses(level - 1)
            )
            if np.abs(change).max() < 3 * self.model.tolerance:
                return level
        raise self.make_error("the integral")

"""The three-level model: rows within clusters, with correlated sampling errors.

    y_ij = x_ij . beta + u_i + e_ij + s_ij c_i + error_ij

The sds of u and e are tau and omega. c_i is a standard normal that a cluster's sampling errors
share, with s = sqrt(correlation) se, and error_ij has the rest of the variance se^2.

Given omega, a cluster splits into a weighted mean and the contrasts within it. Only the mean
depends on u_i, so the clusters' means follow the plain normal model in tau.
"""

import math
from typing import Self

import numpy as np
lazy from scipy.optimize import minimize

from hiermeans.likelihoods import Likelihood
from hiermeans.models.interface import BetaPriors, Groups, Quantities
from hiermeans.models.nested_conditional import ClusterSums, NestedConditional
from hiermeans.models.normal import NormalModel
from hiermeans.numerics.arrays import Array, Indices, Nodes
from hiermeans.numerics.errors import make_convergence_error
from hiermeans.numerics.integrator import ComponentLikelihood

MAX_ROWS = 200_000
MAX_EVALUATIONS = 2e9  # nodes times clusters in one call, which take about half a minute
RANK_TOLERANCE = 1e-12  # a smaller share of a column's size is rounding error


class NestedModel:
    """Estimates in clusters. See `hiermeans.models.interface.Model`.

    Group j is row j, and group ``size + i`` is the mean effect of cluster i.

    Attributes
    ----------
    plain : NormalModel
        The same rows without clusters, which sets the model units.
    rotation : numpy.ndarray
        An orthogonal map of the coefficients. After it, the first ``between_count`` regressors
        have flat priors and are constant within clusters, and those with normal priors are last.
    reference, deviation : numpy.ndarray
        The rotated regressors, the estimates and s, as rows: their values in each cluster's first
        row, and each row's distance from those. A constant's distances are thus exactly zero.
    """

    tolerance = 1e-6
    has_closed_form = True

    def __init__(
        self,
        likelihood: Likelihood,
        design: Array,
        beta_priors: BetaPriors,
        codes: Indices,
        correlation: float,
    ):
        self.plain = plain = NormalModel(likelihood, design, beta_priors)
        self.likelihood, self.beta_priors = likelihood, beta_priors
        self.size, self.flat_indices = plain.size, plain.flat_indices
        self.log_constant, self.correlation = plain.log_constant, correlation
        _, first_rows, self.codes, self.cluster_sizes = np.unique(
            codes, return_index=True, return_inverse=True, return_counts=True
        )
        self._order = self.codes.argsort(kind="stable")
        self._starts = self.cluster_sizes.cumsum() - self.cluster_sizes

        v = plain.v[: self.size]
        self.own_variance = (1 - correlation) * v
        table = np.vstack([plain.table[:, : self.size], np.sqrt(correlation * v)])
        self.reference = table[:, first_rows]
        self.deviation = table - self.reference[:, self.codes]
        self.rotation, self.between_count = self._separate_coefficients()
        self.prior_table = plain.table[:, self.size :].copy()
        for regressors in self.reference[:-2], self.deviation[:-2], self.prior_table[:-1]:
            regressors[:] = self.rotation.T @ regressors
        self.deviation[: self.between_count] = 0
        self._sorted_deviation = self.deviation[self.between_count :, None, self._order]
        regressors = self.deviation[:-2, self._order]
        self.mean_deviation = self._sum_clusters(regressors) / self.cluster_sizes

    def _separate_coefficients(self) -> tuple[Array, int]:
        """Return ``rotation`` and ``between_count``."""
        flat, identity = self.flat_indices, np.eye(self.plain.origin.size)
        _, singular_values, directions = np.linalg.svd(self.deviation[flat].T, full_matrices=False)
        between_count = (singular_values < RANK_TOLERANCE * math.sqrt(self.size)).sum()
        rotation = [identity[:, flat] @ directions[::-1].T, identity[:, list(self.beta_priors)]]
        return np.hstack(rotation), int(between_count)

    def _sum_clusters(self, sorted_values: Array) -> Array:
        return np.add.reduceat(sorted_values, self._starts, axis=-1)

    @property
    def approximation(self) -> Self:
        """The model itself."""
        return self

    def condition_on(self, nodes: Nodes) -> NestedConditional:
        """Return the posterior of beta, the clusters and theta at each node."""
        return NestedConditional(self, nodes)

    def sum_clusters(self, omega2: Array) -> ClusterSums:
        """Reduce the rows to a mean for each cluster and a few contrasts, at each omega^2."""
        variance = omega2[:, None] + self.own_variance[self._order]
        weight = 1 / variance
        total = self._sum_clusters(weight)
        offset = self._sum_clusters(weight * self._sorted_deviation) / total
        centred = self._sorted_deviation - offset.repeat(self.cluster_sizes, axis=-1)
        log_determinant = np.log(variance).sum(axis=1) + np.log(total).sum(axis=1)

        # Regress the contrasts on s. The prior of c is one more observation for each cluster.
        precision, slope = np.ones_like(total), np.zeros_like(offset[:-1])
        contrasts = centred[:-1] * np.sqrt(weight)
        if self.correlation:
            products = self._sum_clusters(weight * centred[-1] * centred)
            precision += products[-1]
            slope = products[:-1] / precision
            contrasts -= slope.repeat(self.cluster_sizes, axis=-1) * centred[-1] * np.sqrt(weight)
            contrasts = np.concatenate([contrasts, slope], axis=-1)
            log_determinant += np.log(precision).sum(axis=1)
        contrasts = np.linalg.qr(contrasts.transpose(1, 2, 0), mode="r").transpose(2, 0, 1)

        def prepend_constants(values: Array) -> Array:
            return np.concatenate([np.zeros((self.between_count, *values.shape[1:])), values])

        offset, slope, contrasts = map(prepend_constants, (offset, slope, contrasts))
        mean_s = self.reference[-1] + offset[-1]
        priors = self.prior_table / np.sqrt(self.plain.v[self.size :])
        priors = np.repeat(priors[:, None], omega2.size, axis=1)
        means = self.reference[:-1, None] + offset[:-1] - mean_s * slope
        log_determinant += np.log(self.plain.v[self.size :]).sum()
        table = np.concatenate([means, contrasts, priors], axis=-1)
        mean_variance = 1 / total + mean_s * mean_s / precision
        return ClusterSums(
            table, offset, slope, total, precision, mean_variance, log_determinant[:, None]
        )

    def describe_component(self, name: str) -> ComponentLikelihood:
        """Describe the likelihood of tau or of omega to the integrator."""
        cluster_count = self.cluster_sizes.size

        def evaluate_log(values: Array, **other: Array) -> Array:
            if values.size * cluster_count > MAX_EVALUATIONS:
                raise make_convergence_error(
                    f"tau and omega need {values.size:,} more nodes, which is too many for "
                    f"{cluster_count:,} clusters. If nearly every cluster has one row, the data "
                    "hardly tell the two apart: fit without cluster=."
                )
            return self.condition_on({name: values} | other).log_likelihood

        # At a fixed omega, only the clusters' means constrain tau.
        count, noun, flat_count = cluster_count, "cluster", self.between_count
        if name == "omega":
            count, noun, flat_count = self.size, "row", len(self.flat_indices)
        units = f"1 {noun}" if count == 1 else f"{count} {noun}s"
        if flat_count > 1:
            units += f" with {flat_count} flat coefficients"
        plain = self.plain.describe_component(name)
        scale = plain.scale * math.sqrt(1 - self.correlation)
        tail_power = count - flat_count
        return ComponentLikelihood(
            name, evaluate_log, scale, plain.spread, tail_power, (count, units)
        )

    def rotate_rows(self, rows: Array) -> Array:
        """Convert rows of the user's design to the rotated regressors, as columns."""
        x = self.rotation.T @ (rows / self.plain.column_scales).T
        return np.where(np.abs(x) > RANK_TOLERANCE * np.abs(x).max(axis=0, initial=0), x, 0)

    def split_groups(self, groups: Groups) -> tuple[Indices, Indices]:
        """Return the indices of the rows, and of the clusters that must follow them."""
        if isinstance(groups, slice):
            groups = range(self.size + self.cluster_sizes.size)[groups]  # type: ignore[assignment]
        indices = np.array(groups, dtype=np.intp)
        return indices[indices < self.size], indices[indices >= self.size] - self.size

    def find_divergent_means(self, quantities: Quantities) -> dict[tuple[str, ...], Array]:
        """See `NormalModel.find_divergent_means`. The data bound every row's theta."""
        rows, clusters = self.split_groups(quantities.groups)
        x, is_new = self.rotate_rows(quantities.rows), quantities.is_new
        flat_count = len(self.flat_indices)
        mean_x = self.reference[:flat_count, clusters] + self.mean_deviation[:flat_count, clusters]
        never = np.zeros(rows.size + clusters.size, dtype=bool)
        grows = {
            ("tau",): [is_new | x[: self.between_count].any(axis=0), never],
            ("omega",): [
                is_new | x[:flat_count].any(axis=0),
                never[: rows.size],
                mean_x.any(axis=0),
            ],
            ("tau", "omega"): [is_new, never[: rows.size], ~never[rows.size :]],
        }
        return {names: np.where(np.concatenate(flags), np.nan, 0) for names, flags in grows.items()}

    def replace_likelihood(self, likelihood: Likelihood) -> Self:
        """Return this model for another likelihood of the same groups."""
        arguments = likelihood, self.plain.design, self.beta_priors
        return type(self)(*arguments, self.codes, self.correlation)

    def drop_group(self, group: int) -> Self:
        """Leave a row out."""
        arguments = self.plain.build_arguments_without(group)
        return type(self)(*arguments, np.delete(self.codes, group), self.correlation)

    def find_pooled_mle(self) -> Array:
        """Return the generalised least-squares fit of each theta."""
        flat = type(self)(self.likelihood, self.plain.design, {}, self.codes, self.correlation)
        pooled = flat.condition_on({"tau": np.zeros(1), "omega": np.zeros(1)})
        return pooled.describe_quantities(Quantities(groups=slice(self.size))).mean[:, 0]

    def compute_typical_se(self) -> float:
        """Return the typical se of the rows, which ignores their correlation."""
        return self.plain.compute_typical_se()

    def find_mode(self) -> Nodes:
        """Return the maximum of the likelihood. With flat coefficients it is the REML estimate."""
        likelihood = self.describe_component("tau")

        def evaluate_loss(u: Array) -> Array:
            tau, omega = likelihood.scale * np.sinh(np.abs(u.reshape(2, -1)))
            return -likelihood.evaluate_log(tau, omega=omega)

        scan = np.arange(0.1, math.asinh(likelihood.spread / likelihood.scale) + 1, 0.25)
        grid = np.reshape(np.meshgrid(scan, scan), (2, -1))
        start = grid[:, evaluate_loss(grid).argmin()]
        options = {"xatol": 1e-8, "fatol": math.inf, "maxiter": 2000}
        best = minimize(lambda u: evaluate_loss(u)[0], start, method="Nelder-Mead", options=options)
        if not best.success:
            raise ArithmeticError(f"The REML estimate did not converge: {best.message}")
        # Zero wins a tie within rounding.
        candidates = np.abs(best.x)[:, None] * [[0, 0, 1, 1], [0, 1, 0, 1]]
        is_tied = evaluate_loss(candidates) <= best.fun + 1e-12 * (1 + abs(best.fun))
        tau, omega = likelihood.scale * np.sinh(candidates[:, [is_tied.argmax()]])
        return {"tau": tau, "omega": omega}

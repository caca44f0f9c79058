"""The joint posterior of two variance components, on a product of two sets of panels.

The steps are those of `integrator`, taken on both axes of one grid at once. The first component
indexes the grid's rows, and the second its columns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiermeans.numerics import integrator, quadrature
from hiermeans.numerics.arrays import Array, Mask, Nodes, iter_blocks, log_sum_exp
from hiermeans.numerics.errors import make_convergence_error
from hiermeans.numerics.integrator import ComponentLikelihood, Integrand, IntegratedComponent
from hiermeans.numerics.prior import TauPrior
from hiermeans.numerics.quadrature import MAX_ITERATIONS, NEGLIGIBLE_LOG, ORDER
from hiermeans.numerics.tails import MAX_RATE_CHANGE, Tail
from hiermeans.numerics.transforms import MAX_U

# For the last coefficients of a marginal density. They are about the error that a jump in the prior
# leaves, but some hundred times that of a smooth density.
TOLERANCE = 1e-7
SMOOTH_TOLERANCE = 1e-5
LINE_TOLERANCE = 3e-4  # for those of the grid's lines, which are only summed: that about squares it
MAX_EDGE_LOG = 7 - NEGLIGIBLE_LOG  # a higher log density at the end of the panels is a cut ridge
MAX_NODES = 2_000_000
MIN_LOG = -1e300  # stands for the log of zero, with differences that are not NaN


class IntegratedPair(NamedTuple):
    """The result of `integrate_pair`."""

    marginals: list[IntegratedComponent]
    log_density: Array  # the log posterior density of both values of u, on the grid
    uncovered: tuple[Nodes, Array]  # the scanned points outside the grid, and that density there
    joint_tail: Tail  # where both components grow together


class _Axis:
    """One component's prior, and its current points: first a scan, then panels.

    Attributes
    ----------
    u, values, log_prior : numpy.ndarray
        The points, the component's values there, and the prior's log density in u.
    """

    tails: tuple[Tail, Tail]

    def __init__(self, likelihood: ComponentLikelihood, prior: TauPrior):
        self.name = likelihood.name
        without_data = likelihood._replace(evaluate_log=np.zeros_like)
        is_common_family = prior.distribution is not None and not prior.mass_below
        tolerance = SMOOTH_TOLERANCE if prior.is_flat or is_common_family else TOLERANCE
        self.integrand = Integrand.from_prior(without_data, prior, tolerance)
        self.scan, self._scanned_prior = integrator.scan_prior(self.integrand)
        self.prior_rate = math.inf
        if prior.bounds[1] == math.inf:
            self.prior_rate = Tail.from_prior(self.scan[-3:], self._scanned_prior[-3:], 0).rate

    def start_scan(self, max_tail_power: float) -> None:
        """Measure the marginal posterior's tails, and move to the points of the scan."""
        likelihood = self.integrand.likelihood
        tail_power = min(likelihood.tail_power, max_tail_power)
        self.integrand.likelihood = likelihood._replace(tail_power=tail_power)
        self.tails = integrator.measure_tails(self.integrand, self.scan, self._scanned_prior)
        self.set_points(self.scan)

    def set_points(self, u: Array) -> None:
        """Move to the points ``u``, which must be in order."""
        self.u, self.values, log_prior, _ = self.integrand.evaluate_rows(u)
        self.log_prior = np.maximum(log_prior, MIN_LOG)
        self.moment_factor = self.integrand.compute_moment_factor(self.values, self.tails[1])

    def set_panels(self, lower: Array, upper: Array) -> None:
        """Move to the nodes of the panels with these ends."""
        self.lower, self.upper = np.sort(lower), np.sort(upper)
        u = quadrature.compute_nodes(self.lower, self.upper)
        self.set_points(u.ravel())
        self.spans = integrator.compute_spans(u, self.tails)

    def split_panels(self, is_split: Mask) -> None:
        """Halve some panels."""
        middle = (self.lower + self.upper)[is_split] / 2
        self.set_panels(np.append(self.lower, middle), np.append(self.upper, middle))

    def extend_panels(self, level: Array) -> bool:
        """Add a panel beyond each free end whose relative log density is high. Return if any."""
        is_high = level.reshape(-1, ORDER)[:, :: ORDER - 1] > MAX_EDGE_LOG
        width = self.upper - self.lower
        start = np.maximum(self.lower - width, np.append(self.scan[0], self.upper[:-1]))
        below = is_high[:, 0] & (start < self.lower)
        new_lower, new_upper = start[below], self.lower[below]
        if not below.any():  # one side at a time, so that two new panels never overlap
            stop = np.minimum(self.upper + width, np.append(self.lower[1:], self.scan[-1]))
            above = is_high[:, 1] & (stop > self.upper)
            new_lower, new_upper = self.upper[above], stop[above]
        if new_lower.size:
            self.set_panels(np.append(self.lower, new_lower), np.append(self.upper, new_upper))
        return bool(new_lower.size)

    def stack_rows(self, log_likelihood: Array) -> Array:
        """Return the rows of `Integrand.evaluate_rows`, of shape (row, panel, node)."""
        rows = np.array([self.u, self.values, log_likelihood + self.log_prior, log_likelihood])
        return rows.reshape(len(rows), -1, ORDER)


class _Grid:
    """The log likelihood on the product of two axes' points."""

    def __init__(self, likelihood: ComponentLikelihood, axes: list[_Axis]):
        self._evaluate_log, self.axes = likelihood.evaluate_log, axes
        self._known_values = [np.full(1, np.nan)] * 2
        self.log_likelihood = np.empty((1, 1))

    def evaluate_pairs(self, first: Array, second: Array) -> Array:
        """Return the log likelihood at pairs of values."""
        return self._evaluate_log(first, **{self.axes[1].name: second})

    def update_points(self) -> Array:
        """Evaluate the new points, and return the log integrands, of shape (3, row, column).

        They are the density, and its products with each component's highest finite moment.
        """
        first, second = self.axes
        if first.u.size * second.u.size > MAX_NODES:
            raise make_convergence_error(
                f"the posterior of {first.name} and {second.name} needs over {MAX_NODES:,} nodes. "
                "Use smooth priors, and data that tell the two apart."
            )
        indices, is_new = [], []
        for axis, known in zip(self.axes, self._known_values, strict=True):
            indices.append(np.minimum(known.searchsorted(axis.values), known.size - 1))
            is_new.append(known[indices[-1]] != axis.values)
        self._known_values = [first.values, second.values]
        self.log_likelihood = self.log_likelihood[indices[0]][:, indices[1]]
        column, row = (is_new[1][:, None] | is_new[0]).nonzero()
        if row.size:
            pairs = first.values[row], second.values[column]
            self.log_likelihood[row, column] = self.evaluate_pairs(*pairs)
        density = self.log_likelihood + first.log_prior[:, None] + second.log_prior
        moments = density + first.moment_factor[:, None], density + second.moment_factor
        return np.array([density, *moments])

    def sum_out_other(self, index: int, log_spans: Array) -> Integrand:
        """Return the integrand of one axis, with the other summed out at its current points."""
        axis, other = self.axes[index], self.axes[1 - index]
        other_values, other_log_weights = other.values, self.weigh_other(index, log_spans)

        def evaluate_log(values: Array) -> Array:
            result = np.empty(values.size)
            for block in iter_blocks(values.size, other_values.size, 2**13):
                own, others = np.broadcast_arrays(values[block, None], other_values)
                pairs = (others, own) if index else (own, others)
                logs = self.evaluate_pairs(*(each.ravel() for each in pairs)).reshape(own.shape)
                result[block] = log_sum_exp(logs + other_log_weights)
            return result

        likelihood = axis.integrand.likelihood._replace(evaluate_log=evaluate_log)
        return replace(axis.integrand, likelihood=likelihood)

    def weigh_other(self, index: int, log_spans: Array) -> Array:
        """Return the log prior mass of each point of the axis other than ``index``."""
        other = self.axes[1 - index]
        return other.log_prior + log_spans + math.log(other.integrand.transform.scale)

    def stack_marginal_rows(self, index: int) -> Array:
        """Return the rows of one axis's marginal posterior, on its panels."""
        lines = np.moveaxis(self.log_likelihood, index, 0)
        log_weights = self.weigh_other(index, np.log(self.axes[1 - index].spans))
        return self.axes[index].stack_rows(log_sum_exp(lines + log_weights))


def integrate_pair(
    likelihoods: Sequence[ComponentLikelihood], priors: Sequence[TauPrior]
) -> IntegratedPair:
    """Measure the tails, locate the modes, and cover them with a product of panels.

    Where both components grow, the likelihood must fall as the larger of their tail powers.
    """
    axes = [_Axis(*pair) for pair in zip(likelihoods, priors, strict=True)]
    joint_power = max(likelihood.tail_power for likelihood in likelihoods)
    for axis, other in (axes, axes[::-1]):
        # Under a heavy prior for the other, a marginal's tail comes from where both are large.
        axis.start_scan(joint_power + other.prior_rate)
    grid = _Grid(likelihoods[0], axes)
    uncovered_nodes, uncovered_log_density = _cover_modes(grid)
    log_density = _refine_panels(grid)

    # Each tail is added at a fixed value of the other, which is wrong where both are long.
    is_corner_reached = min(axis.upper[-1] for axis in axes) > MAX_U - 1
    marginals = []
    for index, (axis, other) in enumerate([axes, axes[::-1]]):
        lower, upper = axis.tails
        if is_corner_reached:
            upper = upper._replace(rate_change=MAX_RATE_CHANGE)
        integrand = grid.sum_out_other(index, np.log(other.spans))
        rows = grid.stack_marginal_rows(index)
        marginals.append(IntegratedComponent(integrand, rows, (lower, upper), np.empty((2, 0))))
    log_scales = sum(math.log(likelihood.scale) for likelihood in likelihoods)
    log_total = marginals[0].log_evidence - log_scales
    uncovered = uncovered_nodes, uncovered_log_density - log_total
    joint_tail = Tail(joint_power + axes[0].prior_rate + axes[1].prior_rate, 0.0)
    return IntegratedPair(marginals, log_density - log_total, uncovered, joint_tail)


def _cover_modes(grid: _Grid) -> tuple[Nodes, Array]:
    """Refine both scans and set the initial panels. Return the scanned points outside them."""
    first, second = axes = grid.axes
    for _ in range(MAX_ITERATIONS):
        log_integrands = grid.update_points()
        profiles = log_integrands.max(axis=2), log_integrands.max(axis=1)
        scans = list(map(quadrature.refine_scan, (first.u, second.u), profiles, strict=True))
        if not any(new_u.size for new_u, _ in scans):
            break
        for axis, (new_u, _) in zip(axes, scans, strict=True):
            axis.set_points(np.union1d(axis.u, new_u))
    else:
        raise make_convergence_error(quadrature.TOO_NARROW)

    covers = []
    for index, axis in enumerate(axes):
        # A sum without spans stands for the profile, if the prior's spikes need a likelihood.
        scale = axes[1 - index].integrand.transform.scale
        integrand = grid.sum_out_other(index, np.array(-math.log(scale)))
        has_mass = scans[index][1]
        covers.append(integrator.cover_modes(integrand, axis.u, profiles[index][0], has_mass))
    row, column = (~(covers[0][2][:, None] & covers[1][2])).nonzero()
    nodes = {first.name: first.values[row], second.name: second.values[column]}
    for axis, (lower, upper, _) in zip(axes, covers, strict=True):
        axis.set_panels(lower, upper)
    return nodes, log_integrands[0, row, column]


def _refine_panels(grid: _Grid) -> Array:
    """Add and halve panels until all are resolved. Return the log density on the grid."""
    for _ in range(4 * MAX_ITERATIONS):
        log_integrands = grid.update_points()
        maxima = log_integrands.max(axis=(1, 2))
        integrands = np.exp(log_integrands - maxima[:, None, None])
        unresolved, sums, is_extended = [], [], False
        for index, axis in enumerate(grid.axes):
            lines = integrands if index else integrands.mT
            other_spans = grid.axes[1 - index].spans
            sums.append(np.log(other_spans @ lines + 1e-300))
            errors = quadrature.estimate_series_error(lines.reshape(*lines.shape[:2], -1, ORDER))
            error = other_spans @ errors * (axis.upper - axis.lower) / 2
            total = other_spans @ lines @ axis.spans
            unresolved.append((error > LINE_TOLERANCE * total[:, None]).any(axis=0))
        for axis, logs in zip(grid.axes, sums, strict=True):
            is_extended |= axis.extend_panels((logs - logs.max(axis=1)[:, None]).max(axis=0))
        if is_extended:
            continue
        # A marginal is smooth only once the lines that it sums are resolved.
        if not any(flags.any() for flags in unresolved):
            for index, axis in enumerate(grid.axes):
                rows = grid.stack_marginal_rows(index)
                logs = np.array([rows[2], rows[2] + axis.moment_factor.reshape(-1, ORDER)])
                unresolved[index] = integrator.find_unresolved_panels(axis.integrand, rows, logs)
        if not any(flags.any() for flags in unresolved):
            return log_integrands[0]
        for axis, flags in zip(grid.axes, unresolved, strict=True):
            axis.split_panels(flags)
    raise make_convergence_error(quadrature.NOT_SMOOTH)

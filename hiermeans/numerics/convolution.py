"""Convolution with a normal: the log of the integral of f(x) N(x | m, tau^2), for log-concave f.

Each function takes a batch of values of tau, with a row of targets m for each. The integral is a
sum over points x, so one matrix product serves many targets and many functions. A kernel far
narrower than the grid of f brings its own points instead, by a Gauss-Hermite rule.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from hiermeans.numerics.arrays import (
    LOG_2PI,
    Array,
    Indices,
    iter_blocks,
    log_sum_exp,
)
from hiermeans.numerics.errors import make_convergence_error
from hiermeans.numerics.grids import MAX_POINTS, TOO_MANY_POINTS, Grid, interpolate_tables
from hiermeans.numerics.tables import KERNEL_RADIUS, LogTable

KERNEL_STEP = 0.75  # times tau: a sum then integrates the kernel to 1e-15, its even terms to 3e-4
GRID_STEP = 1.25  # in points of a table's grid, since a sum needs fewer than a spline does
MAX_GROUP_COST = 30  # values of tau share their points while their count times their ratio is less
MAX_SHARED_RANGE = 3000  # in units of tau, of targets that share their points
ERROR_STRIDE = 4  # the error is measured at every fourth target
MIN_EXPONENT = -350.0  # the product of two such exponentials is no subnormal, which would be slow
MIN_TOTAL = math.exp(MIN_EXPONENT + 50)  # a smaller sum is spoilt by that floor
# Eight Gauss-Hermite nodes average exp(z), the steepest function they are given, to 1e-9.
HERMITE_NODES, HERMITE_WEIGHTS = hermegauss(8)
HERMITE_WEIGHTS /= HERMITE_WEIGHTS.sum()


def convolve_table(
    table: LogTable, targets: Array, tau: Array, refinement: int = 1
) -> tuple[Array, Array]:
    """Convolve every function of a table with N(0, tau^2), at each tau.

    Parameters
    ----------
    table : LogTable
        The functions f.
    targets : numpy.ndarray
        Increasing values of m, of shape (tau, target).
    tau : numpy.ndarray
        The kernels' sds.
    refinement : int
        Divides the spacing of the points x.

    Returns
    -------
    logs : numpy.ndarray
        The logs of the integrals, of shape (tau, target, function).
    error : numpy.ndarray
        A bound on their relative error, of shape (tau, target).
    """
    x, (lower, upper) = table.grid.x, table.slope_bounds
    is_near = (x + 2 * table.grid.dx > targets[:, :1]) & (x - 2 * table.grid.dx < targets[:, -1:])
    min_scale = np.minimum(table.grid.dx / 4, 1 / np.maximum(upper - lower, 1e-300))
    is_narrow = tau <= np.where(is_near, min_scale, np.inf).min(axis=1)

    function_count = table.logs.shape[1]
    logs, error = np.empty((*targets.shape, function_count)), np.zeros(targets.shape)
    narrow_rows = is_narrow.nonzero()[0]
    for block in iter_blocks(narrow_rows.size, logs[0].size):
        rows = narrow_rows[block]
        points = targets[rows, :, None] + tau[rows, None, None] * HERMITE_NODES
        logs[rows] = _average_hermite(table.evaluate_logs(points))

    for rows in _group_similar((~is_narrow).nonzero()[0], tau):
        # Targets that lie far apart have no points in common, and none is needed between them.
        is_sparse = np.ptp(targets[rows]) > MAX_SHARED_RANGE * tau[rows].min()
        for block in iter_blocks(targets.shape[1], 1, 1 if is_sparse else targets.shape[1]):
            m = targets[rows, block]
            support = table.find_support(m.min(), m.max(), tau[rows].max())
            t, points, spacing = _choose_points(table.grid, *support, tau[rows].min(), refinement)
            log_masses = table.spline(t) + np.log(spacing)[:, None]
            sds = tau[rows].repeat(m.shape[1])
            gap = np.empty((1, m.size))
            sums = _sum_kernel(points[None], log_masses[None], m.ravel(), sds[None], gap)
            logs[rows, block] = sums.reshape(*m.shape, function_count)
            error[rows, block] = gap.reshape(m.shape) ** 2
    return logs, error


def convolve_uniform(x: Array, logs: Array, targets: Array, tau: Array) -> Array:
    """Convolve functions that differ at each tau, and are zero outside an evenly spaced grid.

    Parameters
    ----------
    x : numpy.ndarray
        The grids, of shape (tau, point).
    logs : numpy.ndarray
        The logs of the functions, of shape (tau, point, function).
    targets : numpy.ndarray
        The values of m, which all rows share.
    tau : numpy.ndarray
        The kernels' sds.

    Returns
    -------
    numpy.ndarray
        The logs of the integrals, of shape (tau, target, function).
    """
    size, step = x.shape[1], (x[:, -1] - x[:, 0]) / (x.shape[1] - 1)
    max_rise = np.abs(np.diff(logs, axis=1)).max(axis=(1, 2))
    # How many times finer each grid must be to resolve the kernel: a power of 2, or 0 for Hermite.
    factors = 2 ** np.ceil(np.log2(np.maximum(step / np.maximum(KERNEL_STEP * tau, 1e-300), 1)))
    factors[(factors > 4) & (tau * max_rise <= 2 * step)] = 0

    result = np.full((tau.size, targets.size, logs.shape[2]), -np.inf)
    for key in set(factors.tolist()):
        rows = np.flatnonzero(factors == key)
        factor, start, spacing = int(key), x[rows, :1], step[rows, None]
        if factor * size > MAX_POINTS:
            raise make_convergence_error(TOO_MANY_POINTS)
        # A theta lies within KERNEL_RADIUS sds of its mean, which the slopes move from the grid.
        radius = KERNEL_RADIUS * tau[rows] + tau[rows] ** 2 * (max_rise / step)[rows]
        limits = (x[rows, 0] - radius).min(), (x[rows, -1] + radius).max()
        window = slice(*targets.searchsorted(limits))
        if factor:
            t = np.arange(factor * (size - 1) + 1) / factor
            values = logs[rows]
            if factor > 1:
                values = interpolate_tables(values, t)
            log_masses = values + np.log(spacing / factor)[:, :, None]
            points = start + spacing * t
            result[rows, window] = _sum_kernel(points, log_masses, targets[window], tau[rows, None])
            continue
        centres = (targets[window] - start) / spacing
        t = centres[:, :, None] + (tau[rows, None] / spacing)[:, :, None] * HERMITE_NODES
        values = interpolate_tables(logs[rows], t.reshape(rows.size, -1).clip(0, size - 1))
        averages = _average_hermite(values.reshape(*t.shape, logs.shape[2]))
        is_inside = (centres >= 0) & (centres <= size - 1)
        result[rows, window] = np.where(is_inside[:, :, None], averages, -np.inf)
    return result


def _group_similar(rows: Indices, tau: Array) -> Iterator[Indices]:
    """Group rows by tau. A group's points must resolve its smallest and reach for its largest."""
    rows = rows[tau[rows].argsort()]
    while rows.size:
        ratio = tau[rows] / tau[rows[0]]
        count = np.count_nonzero(
            (ratio < 2) | (ratio * np.arange(1, rows.size + 1) < MAX_GROUP_COST)
        )
        yield rows[:count]
        rows = rows[count:]


def _average_hermite(logs: Array) -> Array:
    """Average exp(logs) over the Hermite nodes, which are the last axis but one."""
    middle = logs[..., HERMITE_NODES.size // 2, :]
    return middle + np.log(HERMITE_WEIGHTS @ np.exp(logs - middle[..., None, :]))


def _choose_points(
    grid: Grid, low: float, high: float, tau: float, refinement: int
) -> tuple[Array, Array, Array]:
    """Return the t, x and spacing of points that resolve both a table and a kernel.

    They are evenly spaced in s = t / GRID_STEP + x / (KERNEL_STEP * tau).
    """
    t_rate, x_rate = refinement / GRID_STEP, refinement / (KERNEL_STEP * tau)
    knots = np.arange(grid.x.size)
    first, last = t_rate * np.interp([low, high], grid.x, knots) + [0, x_rate * (high - low)]
    if last - first > MAX_POINTS:
        raise make_convergence_error(TOO_MANY_POINTS)
    s = first + np.arange(math.ceil(last - first) + 1)
    t, x, dx = grid.solve_linear(t_rate, x_rate, low, s)
    return t, x, dx / (t_rate + x_rate * dx)


def _sum_kernel(
    x: Array, log_masses: Array, targets: Array, tau: Array, gap: Array | None = None
) -> Array:
    """Return the log of the sum over x of mass * N(x | target, tau^2).

    The shapes are (batch, point) for x and (batch, point, function) for the masses, and tau
    broadcasts to (batch, target). ``gap`` has that shape too, and receives the result of
    `_measure_gap`.
    """
    batch_size, point_count, function_count = log_masses.shape
    tau = np.broadcast_to(tau, (batch_size, targets.size))
    mass_shift = log_masses.max(axis=1, keepdims=True)
    masses = _compute_exp(log_masses - mass_shift)
    inverse_sd = 1 / (math.sqrt(2) * tau)
    # The kernel's maximum is taken out, so that a target beyond the points does not underflow.
    kernel_shift = ((targets - targets.clip(x[:, :1], x[:, -1:])) * inverse_sd) ** 2
    logs = np.empty((*tau.shape, function_count))
    row_length = batch_size * max(point_count, function_count // 8)
    for block in iter_blocks(targets.size, row_length):
        kernel = targets[block, None] - x[:, None]
        kernel *= inverse_sd[:, block, None]
        kernel *= kernel
        kernel = _compute_exp(np.subtract(kernel_shift[:, block, None], kernel, out=kernel))
        total = kernel @ masses
        if gap is not None:
            gap[:, block] = _measure_gap(kernel, masses, total)
        np.log(total, out=logs[:, block])
        logs[:, block] += mass_shift
        logs[:, block] -= kernel_shift[:, block, None]
        if total.min() < MIN_TOTAL:
            batch, target, function = (total < MIN_TOTAL).nonzero()
            target += block.start
            entries = batch, function, targets[target], tau[batch, target]
            logs[batch, target, function] = _sum_logs(x, log_masses, *entries)
    logs -= (np.log(tau) + LOG_2PI / 2)[..., None]
    return logs


def _measure_gap(kernel: Array, masses: Array, total: Array) -> Array:
    """Return the relative gap between the sums over the even and the odd points, for each target.

    The relative error of ``total`` is at most about its square.
    """
    signs = np.resize([1.0, -1.0], kernel.shape[2])
    sampled = total[:, ::ERROR_STRIDE]
    gaps = np.abs((kernel[:, ::ERROR_STRIDE] * signs) @ masses) / sampled
    largest = gaps.max(axis=2, where=sampled >= MIN_TOTAL, initial=0)
    return largest.repeat(ERROR_STRIDE, axis=1)[:, : total.shape[1]]


def _sum_logs(
    x: Array, log_masses: Array, batch: Indices, function: Indices, target: Array, tau: Array
) -> Array:
    """Sum as logs the entries of `_sum_kernel` that underflow: those of a distant outlier.

    The terms are log-concave, so only those within KERNEL_RADIUS sds of the largest matter.
    """
    last = x.shape[1] - 1

    def compute_terms(entries: slice, point: Indices) -> Array:
        z = (x[batch[entries], point] - target[entries]) / tau[entries]
        return log_masses[batch[entries], point, function[entries]] - z * z / 2

    mode = np.zeros(batch.size, dtype=np.intp)
    for step in 2 ** np.arange(last.bit_length())[::-1]:
        trial = np.minimum(mode + step, last)
        before, after = compute_terms(slice(None), np.array([trial - 1, trial]))
        mode = np.where(after > before, trial, mode)
    ends = np.array([row.searchsorted(row + KERNEL_RADIUS * tau.max()) for row in x])
    width = min(2 * int((ends - np.arange(last + 1)).max()) + 1, last + 1)
    first, offsets = (mode - width // 2).clip(0, last + 1 - width), np.arange(width)[:, None]
    blocks = iter_blocks(mode.size, width)
    return np.concatenate([log_sum_exp(compute_terms(at, first[at] + offsets).T) for at in blocks])


def _compute_exp(exponent: Array) -> Array:
    """Exponentiate in place, with a floor."""
    return np.exp(np.maximum(exponent, MIN_EXPONENT, out=exponent), out=exponent)

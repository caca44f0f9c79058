"""Log-concave functions f, held as splines of log f on one grid."""

from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from hiermeans.numerics.arrays import Array, Indices
from hiermeans.numerics.grids import Grid, evaluate_columns, fit_spline, solve_columns

KERNEL_RADIUS = 6.5  # sds beyond which a normal has a mass of 4e-11


class LogTable:
    """The logs of some log-concave functions, of shape (point, function)."""

    def __init__(self, grid: Grid, logs: Array):
        self.grid, self.logs = grid, logs

    @cached_property
    def spline(self) -> Any:
        """The logs as splines in the grid's t."""
        return fit_spline(self.logs)

    @cached_property
    def slope_bounds(self) -> tuple[Array, Array]:
        """Lower and upper bounds on every log's slope at each point. They include zero."""
        slopes = np.diff(self.logs, axis=0) / np.diff(self.grid.x)[:, None]
        lower, upper = slopes.min(axis=1, initial=0), slopes.max(axis=1, initial=0)
        return np.append(lower, lower[-1]), np.append(upper[0], upper)

    def select_columns(self, columns: Indices) -> LogTable:
        """Return a table of some of the functions."""
        table = LogTable(self.grid, self.logs[:, columns])
        knots, coefficients, degree = self.spline.tck
        table.spline = BSpline.construct_fast(knots, coefficients.take(columns, axis=1), degree)
        return table

    def evaluate_logs(self, x: Array) -> Array:
        """Return every log at every x, with the functions on a new last axis."""
        return self.spline(self.grid.locate_points(x))

    def evaluate_diagonal(self, x: Array) -> Array:
        """Return the log of function j at ``x[..., j]``, for each j."""
        columns = np.resize(np.arange(x.shape[-1]), x.size)
        logs = evaluate_columns(self.spline, self.grid.locate_points(x.ravel()), columns)
        return logs.reshape(x.shape)

    def find_support(self, low: float, high: float, tau: float) -> tuple[float, float]:
        """Return the range in which any f(x) N(x | m, tau^2) has mass, for m from low to high."""
        # Its mode solves x - tau^2 (log f)' = m, and its sd is at most tau.
        x, (lower, upper) = self.grid.x, self.slope_bounds
        first = np.interp(low, x - tau * tau * lower, x) - KERNEL_RADIUS * tau
        last = np.interp(high, x - tau * tau * upper, x) + KERNEL_RADIUS * tau
        return max(first, x[0]), min(last, x[-1])

    def find_intervals(self, drop: float, one_sided_drop: float) -> Array:
        """Return each function's mode, between the points at which its log is lower by ``drop``.

        A function that levels off near 1 on one side has its mode at infinity there, and takes
        ``one_sided_drop`` on the other. The result has the shape (function, 3).
        """
        point_count, function_count = self.logs.shape
        columns = np.arange(function_count)
        highest = self.logs.argmax(axis=0).clip(1, point_count - 2)
        mode = solve_columns(self.spline.derivative(), columns, 0, highest - 1, cell_count=2)
        open_below, open_above = self.logs[0] > -1, self.logs[-1] > -1
        level = evaluate_columns(self.spline, mode, columns) - drop
        level = np.where(open_below | open_above, self.logs.max(axis=0) - one_sided_drop, level)
        is_inside = self.logs > level
        is_inside[highest, columns] = True
        lower = solve_columns(self.spline, columns, level, is_inside.argmax(axis=0) - 1)
        last_inside = point_count - 1 - is_inside[::-1].argmax(axis=0)
        upper = solve_columns(self.spline, columns, level, last_inside)
        intervals = self.grid.interpolate_points(np.column_stack([lower, mode, upper]))[0]
        intervals[open_below, :2] = -np.inf
        intervals[open_above, 1:] = np.inf
        intervals[open_below & open_above, 1] = np.nan
        return intervals

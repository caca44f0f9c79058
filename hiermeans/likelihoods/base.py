"""What every likelihood provides, and what all likelihoods of counts share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import log_ndtr

from hiermeans.numerics.arrays import Array, Indices, Mask
from hiermeans.numerics.grids import SPACING_PER_SD, Grid, Resolution
from hiermeans.numerics.tables import LogTable

MAX_COUNT = 10**9  # the log likelihood is then still accurate to 1e-7
MAX_TABLE_SIZE = 200_000_000  # elements in a table of log likelihoods: 1.6 GB
CURVE_SPACING = 0.3  # a grid step that resolves logistic(theta) and exp(theta)
KINK_SPACING = 0.004  # the smallest uniform step, since no step resolves a kink
APPROXIMATION_ADVICE = "With such counts the normal approximation is as good: use hm.effects."


class Likelihood(ABC):
    """The data of some groups, and their distribution given each group's true effect theta.

    Parameters
    ----------
    data : dict
        A validated array for each of ``columns``. The first is the response, ``observed``.

    Attributes
    ----------
    estimate, se : numpy.ndarray
        The normal approximation to each group's likelihood.
    bounded_below, bounded_above : numpy.ndarray
        Whether each group's likelihood falls to zero as theta goes to -inf, and to inf.
    """

    name: ClassVar[str]  # `hiermeans.fit` selects a class by this, ``measure`` and ``columns``
    measure: ClassVar[str | None] = None
    columns: ClassVar[tuple[str, ...]]
    column_advice: ClassVar[str]  # ends the error message for a missing column
    max_groups: ClassVar[int]
    is_probability: ClassVar[bool] = True  # False for a profile likelihood, which has no evidence

    estimate: Array
    se: Array
    bounded_below: Mask
    bounded_above: Mask

    def __init__(self, data: Mapping[str, Array]):
        self.data = {name: data[name] for name in self.columns}
        for values in self.data.values():
            values.flags.writeable = False  # a posterior is immutable, and exposes these
        self.observed = data[self.columns[0]]
        self.size = self.observed.size  # the number of groups

    @cached_property
    def is_informative(self) -> Mask:
        """Whether each theta is bounded on both sides. Only such groups make tau's tail fall."""
        return self.bounded_below & self.bounded_above

    @property
    def has_data(self) -> Mask:
        """Whether each group's likelihood depends on theta at all."""
        return self.bounded_below | self.bounded_above

    def select_groups(self, groups: Mask | Indices) -> Self:
        """Return the likelihood of some of the groups."""
        return type(self)({name: values[groups] for name, values in self.data.items()})

    @cached_property
    def max_log_density(self) -> Array:
        """Each group's log likelihood at its estimate, which is near its maximum."""
        return self.evaluate_log_density(self.estimate)

    @abstractmethod
    def square_group(self, group: int) -> Self:
        """Return this likelihood with one group's factor squared, up to a constant."""

    @abstractmethod
    def evaluate_log_density(self, theta: Array) -> Array:
        """Return log p(y_j | theta[..., j]) for each group j."""

    @abstractmethod
    def find_intervals(self, z: float) -> Array:
        """Return each group's lower limit, MLE and upper limit at ``z`` sds; shape (group, 3)."""

    @abstractmethod
    def simulate_data(self, mean: Array, sd: Array, rng: np.random.Generator) -> Array:
        """Draw the first column, of shape (draw, group), from thetas that are N(mean, sd^2)."""


def correct_zero_cells(cells: Array) -> tuple[Array, Mask]:
    """Add 0.5 to all cells of a study that has a zero, and flag those studies."""
    has_zero = (cells == 0).any(axis=0)
    return cells + 0.5 * has_zero, has_zero


class CountLikelihood(Likelihood):
    """A log-concave likelihood of counts. Models interpolate it from `tabulate_logs`.

    ``cells`` holds each study's contingency table, of shape (cell, study), and ``exponents`` the
    power of its likelihood. To *resolve* a region of theta is to return a `Resolution`: the grid
    spacing that interpolation needs there.
    """

    max_groups = 50_000
    column_advice = "Rename them, or pass the table through hm.read_studies."
    tolerance = 2e-7  # of each integral, which leaves the results within 1e-6

    def __init__(self, data: Mapping[str, Array], exponents: Array | None = None):
        super().__init__(data)
        self.exponents = np.ones(self.size) if exponents is None else exponents
        self.cells = self.build_cells(self.observed)
        self.estimate, variance = self.approximate_effects(correct_zero_cells(self.cells)[0])
        self.se = np.sqrt(variance / self.exponents)
        self.bounded_below, self.bounded_above = self._find_bounds()
        self._tables: dict[int, LogTable] = {}

    def select_groups(self, groups: Mask | Indices) -> Self:
        """Return the likelihood of some of the studies."""
        data = {name: values[groups] for name, values in self.data.items()}
        return type(self)(data, self.exponents[groups])

    def square_group(self, group: int) -> Self:
        """Return this likelihood with one study's factor squared."""
        exponents = self.exponents.copy()
        exponents[group] *= 2
        return type(self)(self.data, exponents)

    @property
    def has_approximation(self) -> Mask:
        """Whether each study has a usable ``estimate``. `hiermeans.effects` drops the others."""
        return self.has_data

    @abstractmethod
    def build_cells(self, events: Array) -> Array:
        """Return the cells, on a new first axis, if the first column held ``events``."""

    @abstractmethod
    def approximate_effects(self, cells: Array) -> tuple[Array, Array]:
        """Return the estimates and variances, by the delta method, from positive cells."""

    @abstractmethod
    def compute_log_likelihood(self, theta: Array) -> Array:
        """Return every study's log likelihood at every theta, of shape (theta, study)."""

    @abstractmethod
    def _find_bounds(self) -> tuple[Mask, Mask]:
        """Return ``bounded_below`` and ``bounded_above``."""

    @abstractmethod
    def _draw_events(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw the first column at each theta, of shape (draw, study)."""

    def require_limits(self) -> None:
        """Raise ValueError if the counts are too large for the exact likelihood."""
        if (count := self.cells.max()) > MAX_COUNT:
            raise ValueError(
                f"A count is {count:,.0f}; the limit is {MAX_COUNT:,}. {APPROXIMATION_ADVICE}"
            )

    def _resolve_curvature(self) -> list[Resolution]:
        """Resolve the curvature outside the peaks: by default, between the estimates and 0."""
        return [resolve_range(np.append(self.estimate, 0))]

    @cached_property
    def curve_spacing(self) -> float:
        """A uniform spacing that resolves the log likelihoods, except at a kink."""
        min_spacing = min(resolution.spacings.min() for resolution in self._resolve_curvature())
        return max(min_spacing, KINK_SPACING)

    def resolve_peaks(self, groups: Indices | slice) -> Resolution:
        """Resolve some studies' likelihoods within 2.5 standard errors of their peaks."""
        se = self.se[groups, None]
        locations = self.estimate[groups, None] + se * np.linspace(-2.5, 2.5, 5)
        # With a zero cell the likelihood falls as exp(-exp(theta)), like a normal of precision 2.5.
        return Resolution(locations, SPACING_PER_SD / np.sqrt(1 / se**2 + 2.5))

    def tabulate_logs(self, radius: float = 1) -> LogTable:
        """Return the log likelihoods on a grid that covers at least -radius to radius."""
        # Round the radius up to a power of 1e5, so that most fits need only one cached table.
        decades = 5 * math.ceil(math.log10(max(radius, 1e5)) / 5)
        if decades not in self._tables:
            resolutions = self.resolve_peaks(slice(None)), *self._resolve_curvature()
            grid = Grid.from_resolutions(-(10.0**decades), 10.0**decades, *resolutions)
            if grid.x.size * self.size > MAX_TABLE_SIZE:
                raise ValueError(
                    f"There are too many studies with huge counts. {APPROXIMATION_ADVICE}"
                )
            logs = self.compute_log_likelihood(grid.x)
            logs *= self.exponents
            self._tables[decades] = LogTable(grid, logs)
        return self._tables[decades]

    def evaluate_log_density(self, theta: Array) -> Array:
        """Return log p(y_j | theta[..., j]) for each study j."""
        logs = self.tabulate_logs().evaluate_diagonal(np.nan_to_num(theta))
        return np.where(np.isnan(theta) & self.has_data, np.nan, logs)

    def find_intervals(self, z: float) -> Array:
        """Return each study's MLE between the limits of its likelihood-ratio interval."""
        # With a zero cell that interval undercovers. The likelihood then equals the one-sided
        # p-value, so the second argument gives the exact limit.
        return self.tabulate_logs().find_intervals(z * z / 2, -log_ndtr(-z))

    def simulate_data(self, mean: Array, sd: Array, rng: np.random.Generator) -> Array:
        """Draw events, of shape (draw, study), from thetas that are N(mean, sd^2)."""
        theta = mean + sd * rng.standard_normal(mean.shape) if sd.any() else mean
        return self._draw_events(theta, rng)


def resolve_range(values: Array, spacing: float = CURVE_SPACING) -> Resolution:
    """Resolve the range of ``values``, and three units on each side, at a uniform spacing."""
    return Resolution(np.arange(values.min() - 3, values.max() + 4), np.array(spacing))

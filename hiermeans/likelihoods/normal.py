"""Estimates with known standard errors: y_j ~ N(theta_j, se_j^2)."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from hiermeans.likelihoods.base import Likelihood
from hiermeans.numerics.arrays import LOG_2PI, Array
from hiermeans.validation import ESTIMATES


class NormalLikelihood(Likelihood):
    """The likelihood of BDA3 section 5.4, which is its own normal approximation."""

    name = "normal"
    columns = ESTIMATES
    column_advice = (
        "A column variance may stand for se. Use hm.effects to turn counts, means, correlations "
        'or intervals into both. To fit counts exactly, pass likelihood="binomial" or "poisson".'
    )
    max_groups = 5_000_000

    def __init__(self, data: Mapping[str, Array]):
        super().__init__(data)
        self.estimate, self.se = self.data.values()
        self.bounded_below = self.bounded_above = np.ones(self.size, dtype=bool)

    def square_group(self, group: int) -> Self:
        """Return this likelihood with one group's variance halved, which squares its factor."""
        se = self.se.copy()
        se[group] /= np.sqrt(2)
        return type(self)({"estimate": self.estimate, "se": se})

    def evaluate_log_density(self, theta: Array) -> Array:
        """Return log p(y_j | theta[..., j]) for each group j."""
        return -0.5 * (LOG_2PI + ((self.estimate - theta) / self.se) ** 2) - np.log(self.se)

    def find_intervals(self, z: float) -> Array:
        """Return each estimate between its limits at ``z`` standard errors."""
        return self.estimate[:, None] + self.se[:, None] * [-z, 0, z]

    def simulate_data(self, mean: Array, sd: Array, rng: np.random.Generator) -> Array:
        """Draw estimates, of shape (draw, group), from thetas that are N(mean, sd^2)."""
        estimates = rng.standard_normal((self.size, len(mean))).T
        estimates *= np.hypot(sd, self.se)
        estimates += mean
        return estimates

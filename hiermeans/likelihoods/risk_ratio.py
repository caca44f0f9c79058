"""The profile likelihood of a risk ratio."""

from collections.abc import Mapping

import numpy as np
from scipy.special import xlogy

from hiermeans.likelihoods.base import resolve_range
from hiermeans.likelihoods.binomial import compute_log_choose
from hiermeans.likelihoods.hypergeometric import OddsRatio
from hiermeans.numerics.arrays import Array, Mask, iter_blocks
from hiermeans.numerics.grids import Resolution

KINK_TOLERANCE = 1e-5  # of each integral, if an arm is 100%; the results are then within 1e-3
BRANCH_SPACING = 0.1  # times the distance of a branch point from the real axis


class RiskRatio(OddsRatio):
    """Both arms are binomial, with risks r p and p, and p is maximised out. theta is log(r).

    That needs no prior for the baseline risk p, but is not a probability of the data. It
    subclasses `OddsRatio` only for its columns, its cells and its sampler.
    """

    measure = "risk ratio"
    is_probability = False

    def __init__(self, data: Mapping[str, Array], exponents: Array | None = None):
        super().__init__(data, exponents)
        a, b, c, d = self.cells
        if ((b * d == 0) & (a + c > 0)).any():
            self.tolerance = KINK_TOLERANCE

    @property
    def has_approximation(self) -> Mask:
        """False where nobody had the event, or everybody."""
        return self.has_data & (self.cells[1] + self.cells[3] > 0)

    def approximate_effects(self, cells: Array) -> tuple[Array, Array]:
        """Return the empirical log risk ratios and their variances."""
        a, b, c, d = cells
        n1, n2 = a + b, c + d
        return np.log(a / n1) - np.log(c / n2), b / a / n1 + d / c / n2

    def _find_bounds(self) -> tuple[Mask, Mask]:
        return self.cells[0] > 0, self.cells[2] > 0

    def _resolve_curvature(self) -> list[Resolution]:
        # The square root in the baseline risk branches at theta = location +- i * distance. Where
        # an arm is 100%, the distance is zero and the likelihood has a kink.
        a, b, c, d = self.cells[:, self.has_data]
        n1, n2 = a + b, c + d
        location = np.log((a + n2) / (n1 + c))
        distance = 2 * np.arcsin(np.sqrt(b * d / (n1 + c) / (a + n2)))
        spacing = np.maximum(BRANCH_SPACING * distance, 0.02 / (n1 + n2))
        return [
            resolve_range(np.append(self.estimate, [0, *location])),
            Resolution(location, spacing),
        ]

    def _compute_profile_risks(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        """Return the log risks of both arms at the baseline's MLE, and then 1 - each risk."""
        a, b, c, d = self.cells
        n1, n2 = a + b, c + d
        # Each arm's risk is a multiple of the larger risk, so that nothing overflows.
        log_treated, log_control = np.minimum(theta, 0), np.minimum(-theta, 0)
        treated, control = np.exp(log_treated), np.exp(log_control)
        # The larger risk q is the smaller root of
        #     (n1 + n2) * treated * control * q^2 - (first + second) * q + (a + c) = 0.
        first, second = (n1 + c) * treated, (a + n2) * control
        root = np.sqrt((first - second) ** 2 + 4 * b * d * treated * control)
        q = np.clip(2 * (a + c) / (first + second + root), 1e-300, 1)
        return log_treated + np.log(q), log_control + np.log(q), 1 - treated * q, 1 - control * q

    def compute_log_likelihood(self, theta: Array) -> Array:
        """Return the profile log likelihood, of shape (theta, study).

        The log probability of the total of events, at the pooled risk of both arms, is subtracted.
        For rare events the result is then the conditional log likelihood of a rate ratio.
        """
        a, b, c, d = self.cells
        total = a + c
        size = a + b + c + d
        constant = (
            compute_log_choose(a + b, a)
            + compute_log_choose(c + d, c)
            - compute_log_choose(size, total)
        )
        constant -= xlogy(total, total / size) + xlogy(b + d, (b + d) / size)
        result = np.empty((theta.size, self.size))
        for block in iter_blocks(theta.size, self.size):
            log_p1, log_p2, q1, q2 = self._compute_profile_risks(theta[block, None])
            result[block] = a * log_p1 + c * log_p2 + xlogy(b, q1) + xlogy(d, q2) + constant
        return result

    def _draw_events(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw treated events given their total, at the odds ratio of the baseline risk's MLE."""
        log_p1, log_p2, q1, q2 = self._compute_profile_risks(theta)
        log_odds_ratio = log_p1 - log_p2 + np.log(np.maximum(q2, 1e-15) / np.maximum(q1, 1e-15))
        return super()._draw_events(log_odds_ratio, rng)

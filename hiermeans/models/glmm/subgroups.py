"""The posterior of counts in subgroups, given tau.

If the design has as many distinct rows as coefficients, and the prior is flat, then the subgroups'
means are independent given tau. Each is a plain fit, and x . beta is a weighted sum of them.
"""

from functools import cached_property

import numpy as np

from hiermeans.models.glmm.conditional import CountConditional
from hiermeans.models.glmm.plain import PlainConditional, ThetaSource
from hiermeans.models.interface import Groups, Quantities
from hiermeans.numerics.arrays import Array, Indices, Mask
from hiermeans.numerics.spectra import FREQUENCIES, MIN_SCALE, SpectralDensities
from hiermeans.numerics.tabulated import DensitySource, TabulatedConditionals


class SubgroupConditional(CountConditional):
    """The posterior of beta and of the thetas at each tau."""

    @cached_property
    def _subgroups(self) -> list[PlainConditional]:
        return [PlainConditional(model, self.nodes, self.tau) for model in self.model.submodels]

    @cached_property
    def log_likelihood(self) -> Array:
        """The log of p(y | tau), with the Jacobian from the subgroups' means to beta."""
        log_jacobian = -np.linalg.slogdet(self.model.rows).logabsdet
        return np.sum([each.log_likelihood for each in self._subgroups], axis=0) + log_jacobian

    def compute_mu_moments(self) -> Array:
        """Return the mean and the sd of each subgroup's mu, of shape (2, subgroup, node)."""
        return np.concatenate([each.compute_mu_moments() for each in self._subgroups], axis=1)

    def _split_studies(self, groups: Groups) -> list[tuple[Indices, Indices]]:
        """For each subgroup, return its studies' indices among ``groups`` and within itself."""
        studies, row_indices = self.get_indices(groups), self.model.row_indices
        splits = []
        for row in range(len(self._subgroups)):
            positions = np.flatnonzero(row_indices[studies] == row)
            splits.append(
                (positions, np.flatnonzero(row_indices == row).searchsorted(studies[positions]))
            )
        return splits

    def describe_quantities(self, quantities: Quantities) -> TabulatedConditionals:
        """Return the distributions of x . beta, of new studies' thetas and of the studies' own."""
        rows, is_new, groups = quantities
        sources: list[tuple[Indices, DensitySource]] = [
            (len(rows) + positions, ThetaSource(subgroup, studies, new_count=0))
            for subgroup, (positions, studies) in zip(
                self._subgroups, self._split_studies(groups), strict=True
            )
        ]
        if len(rows):
            sources.append((np.arange(len(rows)), self._combine_means(rows, is_new)))
        return TabulatedConditionals(sources, self.tau.size, self.model.tolerance)

    def _combine_means(self, rows: Array, is_new: Mask) -> SpectralDensities:
        """Multiply the characteristic functions of the independent terms of each x . beta."""
        factors = np.linalg.solve(self.model.rows.T, rows.T)  # of shape (subgroup, quantity)
        means, sds = self.compute_mu_moments().mT
        new_sd = self.tau[:, None] * is_new
        scale = np.sqrt(sds**2 @ factors**2 + new_sd**2 + MIN_SCALE**2 * ~rows.any(axis=1))
        extra_variance = 1 - sds**2 @ factors**2 / scale**2
        spectra = np.exp(-0.5 * extra_variance[..., None] * FREQUENCIES**2).astype(complex)
        # Solving leaves rounding error where a factor is zero.
        is_used = np.abs(factors) > 1e-12 * np.abs(factors).max(axis=0)
        for row, quantity in zip(*is_used.nonzero(), strict=True):
            for grids in self._subgroups[row].grids:
                nodes = grids.nodes
                z = (
                    (grids.x - means[nodes, row, None])
                    * factors[row, quantity]
                    / scale[nodes, quantity, None]
                )
                phases = np.exp(-1j * FREQUENCIES[1] * z)[..., None].repeat(FREQUENCIES.size - 1, 2)
                spectrum = np.vecmat(grids.masses, phases.cumprod(axis=2))
                # A grid holds no frequency above pi over its step, where the sum would repeat.
                is_resolved = FREQUENCIES[1:] * np.abs(z[:, 1:2] - z[:, :1]) < np.pi
                spectra[nodes, quantity, 1:] *= spectrum * is_resolved
        return SpectralDensities(np.arange(self.tau.size), means @ factors, scale, spectra)

    def score_left_out(self, groups: Groups) -> tuple[Array, Mask]:
        """Return log p(y_j | the other studies of its subgroup, tau)."""
        count = self.get_indices(groups).size
        logs, needs_refit = np.empty((count, self.tau.size)), np.empty(count, dtype=bool)
        for subgroup, (positions, studies) in zip(
            self._subgroups, self._split_studies(groups), strict=True
        ):
            logs[positions], needs_refit[positions] = subgroup.score_left_out(studies.tolist())
        return logs, needs_refit

    def draw_coefficients(self, lower: Indices, fraction: Array, rng: np.random.Generator) -> Array:
        """Draw each subgroup's mean, and solve for beta."""
        means = [each.draw_coefficients(lower, fraction, rng)[0] for each in self._subgroups]
        return np.linalg.solve(self.model.rows, means)

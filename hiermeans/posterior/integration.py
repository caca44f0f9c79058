"""A model with its variance components integrated out: the path from `fit` to a quantile.

`IntegratedModel` hands the model's likelihood of its components to the integrator, which returns
nodes and weights. The model gives a quantity's distribution at each node, the weights mix those
into its posterior, and the mixture finds its own quantiles.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hiermeans.models.interface import Mixtures, Model, Quantities
from hiermeans.numerics.arrays import Array, iter_blocks
from hiermeans.numerics.errors import ImproperPosteriorError, make_convergence_error
from hiermeans.numerics.integrator import NEGLIGIBLE_MASS
from hiermeans.numerics.joint import ComponentPriors, integrate_components
from hiermeans.numerics.marginals import Marginal
from hiermeans.posterior.rules import Rule, find_short_rule

PROBS = (0.025, 0.25, 0.5, 0.75, 0.975)


class IntegratedModel:
    """The nodes and weights of a model's variance components, and the marginals that they give."""

    def __init__(self, model: Model, priors: ComponentPriors):
        self.model, self.priors = model, priors
        if priors["tau"] == math.inf and not model.likelihood.is_informative.all():
            raise ImproperPosteriorError(
                "The posterior is improper: with tau = inf, nothing bounds the true effect of a "
                "study with a zero cell. Use a finite tau, or a prior for it."
            )
        self.likelihoods = {name: model.describe_component(name) for name in priors}
        self.quadrature = quadrature = integrate_components(self.likelihoods, priors)
        self.full_rule = Rule(model.condition_on(quadrature.nodes), quadrature.weights)
        self.rule_cache: dict[float, Rule] = {}  # for `find_short_rule`

    @cached_property
    def log_evidence(self) -> float:
        """The log of p(y), with a density of 1 for any flat prior."""
        if self.quadrature.axes:
            return self.quadrature.log_evidence + self.model.log_constant
        return self.full_rule.conditional.log_likelihood[0] + self.model.log_constant

    def require_finite_quantiles(self) -> None:
        """Raise ArithmeticError if mass lies past the nodes. The evidence is right even so."""
        for axis in self.quadrature.axes.values():
            is_bounded = axis.integrand.prior.bounds[1] < math.inf
            if not is_bounded and (mass := axis.tail_masses[1]) > NEGLIGIBLE_MASS:
                raise make_convergence_error(
                    f"the posterior is proper, but {mass:.2g} of it lies above 1e100 standard "
                    "errors. Use a prior with a lighter tail, such as scipy.stats.halfnorm."
                )

    def choose_rule(self, group_count: int, probs: Array, max_size: float = math.inf) -> Rule:
        """Return the cheapest accurate rule for the quantiles ``probs`` of so many groups."""
        if self.model.has_closed_form:
            return find_short_rule(self, group_count, probs, max_size)
        return self._shared_rule

    @cached_property
    def _shared_rule(self) -> Rule:
        """One rule for every result of a model whose nodes are costly, so each is solved once."""
        return find_short_rule(self, 1, np.array(PROBS), math.inf)

    def compute_moments(self, quantities: Quantities, mixtures: Mixtures) -> Array:
        """Return the means and sds of some mixtures, with what the components' tails add."""
        moments = np.array(mixtures.compute_moments())
        divergent_means = self.model.approximation.find_divergent_means(quantities)
        for names, divergent_mean in divergent_means.items():
            if (grows := divergent_mean != 0).any():
                with_tail = self._add_tail(quantities, names, moments, divergent_mean)
                moments = np.where(grows, with_tail, moments)
        return moments

    def _add_tail(
        self, quantities: Quantities, names: tuple[str, ...], moments: Array, divergent_mean: Array
    ) -> list[Array]:
        """Return the moments of quantities that spread out as the components ``names`` grow."""
        quadrature, (mean, sd) = self.quadrature, moments
        infinite_sd = np.full(sd.size, np.inf)
        mean_weight, variance_weight = (quadrature.compute_tail_weight(names, k) for k in (1, 2))
        if mean_weight == math.inf:
            return [divergent_mean, infinite_sd]
        weight, power = (mean_weight, 1) if variance_weight == math.inf else (variance_weight, 2)
        if weight:
            axis = quadrature.axes[names[0]]
            if (weight / NEGLIGIBLE_MASS) ** (1 / power) * axis.tau[-1] > axis.tau @ axis.weights:
                nodes, weights = quadrature.select_last_nodes(names[0])
                at_last = self.model.condition_on(nodes).describe_quantities(quantities)
                tail_means, tail_sds = at_last.compute_moments()
                shifts = tail_means - mean[:, None]
                tail_sd = np.hypot.reduce(np.hypot(tail_sds, shifts) * np.sqrt(weights), axis=1)
                mean = mean + mean_weight * (shifts @ weights)
                sd = np.hypot(sd, tail_sd * math.sqrt(weight))
        return [mean, infinite_sd if variance_weight == math.inf else sd]

    def compute_conditional_moments(self, quantities: Quantities, tau: Array) -> Array:
        """Return the means and sds at each tau, of shape (2, quantity, tau)."""
        conditional = self.model.condition_on({"tau": tau})
        blocks = []
        for block in split_quantities(quantities, tau.size):
            moments = conditional.describe_quantities(block).compute_moments()
            # At tau = inf, a quantity that spreads out with tau has neither.
            divergent_mean = self.model.approximation.find_divergent_means(block)["tau",][:, None]
            limits = np.array([divergent_mean, np.full(divergent_mean.shape, np.inf)])
            blocks.append(np.where((divergent_mean != 0) & (tau == np.inf), limits, moments))
        return np.concatenate(blocks, axis=1)

    def compute_exceedance(self, threshold: float) -> Array:
        """Return Pr(theta_j > threshold) for each group."""
        size = self.model.likelihood.size
        rule = self.choose_rule(size, np.array(PROBS))
        blocks = iter_blocks(size, rule.weights.size)
        mixtures = (rule.mix_quantities(Quantities(groups=groups)) for groups in blocks)
        return np.concatenate([each.compute_sf(np.array([threshold]))[:, 0] for each in mixtures])

    def summarize_quantities(self, quantities: Quantities, probs: Array) -> Array:
        """Return the mean, sd and quantiles of each quantity, as its row."""
        rule = self.choose_rule(quantities.groups.stop, probs)  # type: ignore[union-attr]
        tables = []
        for block in split_quantities(quantities, rule.weights.size * probs.size):
            mixtures = rule.mix_quantities(block)
            coarse = rule.coarse.mix_quantities(block) if rule.coarse else None
            moments = self.compute_moments(block, mixtures)
            tables.append(np.hstack([moments.T, mixtures.compute_quantiles(probs, coarse)]))
        return np.concatenate(tables)


def split_quantities(quantities: Quantities, row_length: int) -> Iterator[Quantities]:
    """Split a request for the first groups into blocks. Block 0 has the rows, to save a call."""
    for groups in iter_blocks(quantities.groups.stop, row_length):  # type: ignore[union-attr]
        if groups.start:
            quantities = Quantities(quantities.rows[:0])
        yield quantities._replace(groups=groups)


class MixedMarginal(Marginal):
    """The posterior of mu, a coefficient, a theta or a new effect."""

    def __init__(self, integrated: IntegratedModel, quantity: Quantities):
        self._integrated, self._quantity = integrated, quantity
        rule = integrated.choose_rule(1, np.array(PROBS))
        self._mixture = rule.mix_quantities(quantity)
        self._elements_per_point = rule.weights.size

    def _compute_logpdf(self, x: Array) -> Array:
        return self._mixture.compute_logpdf(x)[0]

    def _compute_cdf(self, x: Array) -> Array:
        return self._mixture.compute_cdf(x)[0]

    def _compute_sf(self, x: Array) -> Array:
        return self._mixture.compute_sf(x)[0]

    def _compute_ppf(self, probs: Array) -> Array:
        return self._mixture.compute_quantiles(probs)[0]

    @cached_property
    def _moments(self) -> list[float]:
        return self._integrated.compute_moments(self._quantity, self._mixture)[:, 0].tolist()

"""The joint posterior of a model's variance components, of which none, one or two are unknown."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
from numpy.polynomial import legendre

from hiermeans.numerics import bivariate, integrator
from hiermeans.numerics.arrays import Array, Indices, Mask, Nodes, iter_blocks, log_sum_exp
from hiermeans.numerics.components import ComponentMarginal
from hiermeans.numerics.integrator import (
    NEGLIGIBLE_MASS,
    ComponentLikelihood,
    IntegratedComponent,
    compute_spans,
)
from hiermeans.numerics.marginals import PointMass
from hiermeans.numerics.prior import TauPrior
from hiermeans.numerics.quadrature import ORDER, TO_SERIES, build_gauss_rule

type ComponentPriors = Mapping[str, float | TauPrior]  # a prior or a fixed value, by name

RULE_DIGITS = 8.5  # that a short rule for two components keeps of each probability
BISECTION_COUNT = 36  # leaves a draw within 1e-11 of a panel's width


class JointQuadrature:
    """Nodes and weights for at most one unknown component, beside any fixed ones.

    Attributes
    ----------
    axes : dict
        The marginal posterior of each unknown component, by name.
    nodes, log_weights, weights
        The product of the axes' nodes, flattened, and their shares of the posterior.
    """

    tolerance = integrator.TOLERANCE

    def __init__(self, priors: ComponentPriors, marginals: Sequence[IntegratedComponent]):
        self.priors = priors
        self.axes = {each.integrand.likelihood.name: each for each in marginals}
        columns = np.meshgrid(*(each.tau for each in marginals), indexing="ij")
        self.nodes = self.complete_nodes(dict(zip(self.axes, map(np.ravel, columns), strict=True)))
        self.log_weights = self._compute_log_weights()
        self.weights = np.exp(self.log_weights)
        self.weights /= self.weights.sum()  # large logs round, which would shift a distant mean

    def _compute_log_weights(self) -> Array:
        return next((axis.log_weights for axis in self.axes.values()), np.zeros(1))

    @property
    def uncovered(self) -> tuple[Nodes, Array]:
        """The scanned points that no panel covers, and the log posterior density of u there."""
        ((name, axis),) = self.axes.items()
        return self.complete_nodes({name: axis.uncovered[0]}), axis.uncovered[1]

    @property
    def log_evidence(self) -> float:
        """The log of the integral of prior times likelihood, if any component is unknown."""
        return next(iter(self.axes.values())).log_evidence

    @cached_property
    def marginals(self) -> dict[str, ComponentMarginal | PointMass]:
        """The posterior of each component."""
        return {
            name: ComponentMarginal(self.axes[name]) if name in self.axes else PointMass(prior)  # type: ignore[arg-type]
            for name, prior in self.priors.items()
        }

    def complete_nodes(self, unknown: Nodes) -> Nodes:
        """Add a column for each fixed component."""
        size = next((values.size for values in unknown.values()), 1)
        return {
            name: unknown[name] if name in unknown else np.full(size, prior)
            for name, prior in self.priors.items()
        }

    def compute_tail_weight(self, names: tuple[str, ...], power: int) -> float:
        """Return `IntegratedComponent.compute_tail_weight` where all of ``names`` grow."""
        if not all(name in self.axes for name in names):
            return 0.0
        return self.axes[names[0]].compute_tail_weight(power)

    def select_last_nodes(self, name: str) -> tuple[Nodes, Array]:
        """Return the nodes at the largest value of one component, with weights that sum to 1."""
        is_last = self.nodes[name] == self.axes[name].tau[-1]
        log_weights = self.log_weights[is_last]
        nodes = {key: values[is_last] for key, values in self.nodes.items()}
        return nodes, np.exp(log_weights - log_sum_exp(log_weights))

    def build_short_rule(self, sizes: Sequence[int]) -> tuple[Nodes, Array]:
        """Return the nodes and weights of a Gauss rule with ``sizes`` nodes on the axes."""
        ((name, axis),) = self.axes.items()
        values, weights = _shorten_axis(axis, axis.weights, sizes[0])
        return self.complete_nodes({name: values}), weights

    def draw_nodes(self, count: int, rng: np.random.Generator) -> Nodes:
        """Draw independently from the posterior."""
        return {name: self._draw_marginal(name, count, rng) for name in self.priors}

    def _draw_marginal(self, name: str, count: int, rng: np.random.Generator) -> Array:
        # Inverting the CDF is several times quicker in order; shuffling restores independence.
        values = self.marginals[name].ppf(np.sort(rng.random(count)))
        rng.shuffle(values)
        return values


class PairQuadrature(JointQuadrature):
    """Nodes and weights for two unknown components."""

    tolerance = bivariate.TOLERANCE

    def __init__(self, priors: ComponentPriors, likelihoods: Sequence[ComponentLikelihood]):
        self._pair = bivariate.integrate_pair(likelihoods, list(priors.values()))  # type: ignore[arg-type]
        self._evaluate_log = likelihoods[0].evaluate_log
        self.first, self.second = self._pair.marginals
        self._spans = [compute_spans(axis.u, axis.tails) for axis in self._pair.marginals]
        super().__init__(priors, self._pair.marginals)

    def _compute_log_weights(self) -> Array:
        return (self._pair.log_density + np.log(np.outer(*self._spans))).ravel()

    @property
    def uncovered(self) -> tuple[Nodes, Array]:
        """The scanned points that no panel covers, and the log posterior density of u there."""
        return self._pair.uncovered

    def compute_tail_weight(self, names: tuple[str, ...], power: int) -> float:
        """Return `IntegratedComponent.compute_tail_weight` where all of ``names`` grow."""
        if len(names) == 1:
            return super().compute_tail_weight(names, power)
        return 0.0 if self._pair.joint_tail.has_moment(power) else math.inf

    def evaluate_log_density(self, first: Array, second: Array) -> Array:
        """Return the log posterior density of the components themselves, at pairs of values."""
        log_priors = self.first.integrand.prior.logpdf(first)
        log_priors += self.second.integrand.prior.logpdf(second)
        log_likelihood = self._evaluate_log(first, **{list(self.axes)[1]: second})
        return log_likelihood + log_priors - self.first.log_evidence

    def build_short_rule(self, sizes: Sequence[int]) -> tuple[Nodes, Array]:
        """Return a Gauss rule for the second component, and at each node one for the first.

        A size of 0 keeps that axis's panels.
        """
        second, second_weights = _shorten_axis(self.second, self.second.weights, sizes[1])
        # Each node gains a rule about as many digits, and a small share of the result needs fewer.
        digits = np.log10(_compute_shares(second_weights, second) + 1e-300) + RULE_DIGITS
        first_sizes = np.ceil(sizes[0] * np.maximum(digits / digits.max(), 0.1)).astype(int)
        first, first_weights = _shorten_axis(self.first, self._condition_first(second), first_sizes)
        weights = (first_weights * second_weights[:, None]).ravel()
        columns = [each.ravel() for each in np.broadcast_arrays(first, second[:, None])]
        shares = _compute_shares(weights, *columns)
        order = shares.argsort()
        kept = np.sort(order[shares[order].cumsum() > 10.0**-RULE_DIGITS])
        nodes = {name: values[kept] for name, values in zip(self.axes, columns, strict=True)}
        return nodes, weights[kept] / weights[kept].sum()

    @cached_property
    def _first_log_masses(self) -> Array:
        log_prior = self.first.integrand.evaluate_log_prior(self.first.u.ravel(), self.first.tau)
        return log_prior + np.log(self._spans[0])

    def _condition_first(self, second: Array) -> Array:
        """Return the weights of the first component's nodes, given each value of the second."""
        first, second = np.broadcast_arrays(self.first.tau, second[:, None])
        logs = self._evaluate_log(first.ravel(), **{list(self.axes)[1]: second.ravel()})
        logs = logs.reshape(first.shape) + self._first_log_masses
        return np.exp(logs - log_sum_exp(logs)[:, None])

    def interpolate_first(self, second: Array) -> FirstConditionals:
        """Return the distributions of the first component given each value of the second."""
        with np.errstate(divide="ignore"):
            u = self.second.integrand.transform.to_u(second)
        panel, x = _locate_points(self.second.u, u)
        basis = np.zeros((second.size, *self.second.u.shape))
        basis[np.arange(second.size), panel] = legendre.legvander(x, ORDER - 1) @ TO_SERIES
        density = basis.reshape(-1, self.second.u.size) @ np.exp(self._pair.log_density).T
        return FirstConditionals(self.first, density)

    def draw_nodes(self, count: int, rng: np.random.Generator) -> Nodes:
        """Draw the second component, and then the first given it."""
        first_name, second_name = self.axes
        second = self._draw_marginal(second_name, count, rng)
        first = rng.random(count)
        for block in iter_blocks(count, self.first.tau.size, 2**19):
            first[block] = self.interpolate_first(second[block]).invert_cdf(first[block])
        return {first_name: first, second_name: second}


class FirstConditionals:
    """Distributions of a component, from a row of densities of u at its nodes for each.

    The methods take one argument for each distribution.
    """

    def __init__(self, axis: IntegratedComponent, density: Array):
        self._u, self._transform = axis.u, axis.integrand.transform
        self._rows = np.arange(len(density))
        density = density / (density @ compute_spans(axis.u, axis.tails))[:, None]
        self._half_widths = (axis.u[:, -1] - axis.u[:, 0]) / 2
        self._series = density.reshape(-1, *axis.u.shape) @ TO_SERIES.T
        masses = 2 * self._series[..., 0] * self._half_widths
        self._mass_below = density[:, :1] / axis.tails[0].rate + masses.cumsum(axis=1) - masses

    def _integrate_series(self, panel: Indices) -> Array:
        """Return the CDF on each distribution's panel, as a Legendre series in a column."""
        series = legendre.legint(self._series[self._rows, panel].T, lbnd=-1)
        series *= self._half_widths[panel]
        series[0] += self._mass_below[self._rows, panel]
        return series

    def compute_cdf(self, values: Array) -> Array:
        """Return the probabilities below values inside the prior's bounds."""
        panel, x = _locate_points(self._u, self._transform.to_u(values))
        return legendre.legval(x, self._integrate_series(panel), tensor=False)

    def compute_pdf(self, values: Array) -> Array:
        """Return the densities of the component itself, at values inside the prior's bounds."""
        u = self._transform.to_u(values)
        panel, x = _locate_points(self._u, u)
        density = legendre.legval(x, self._series[self._rows, panel].T, tensor=False)
        jacobian = self._transform.scale * np.exp(self._transform.compute_log_jacobian(u))
        return np.where(np.abs(x) < 1, density / jacobian, 0)

    def invert_cdf(self, probs: Array) -> Array:
        """Return the quantiles."""
        panel = (self._mass_below[:, 1:] < probs[:, None]).sum(axis=1)
        series, x = self._integrate_series(panel), np.zeros(probs.size)
        for step in 0.5 ** np.arange(1, BISECTION_COUNT + 1):
            x += np.copysign(step, probs - legendre.legval(x, series, tensor=False))
        return self._transform.to_tau(self._u[panel, 0] + (x + 1) * self._half_widths[panel])


def _compute_shares(weights: Array, *columns: Array) -> Array:
    """Return each node's share of the mass or of a column's second moment, whichever is larger."""
    moments = [weights * (values / values.max()) ** 2 for values in columns]
    return np.max([each / each.sum() for each in (weights, *moments)], axis=0)


def _locate_points(panels: Array, u: Array) -> tuple[Indices, Array]:
    """Return each point's panel, and its position there, clipped to the range -1 to 1."""
    panel = np.maximum(panels[:, 0].searchsorted(u) - 1, 0)
    lower, upper = panels[panel, 0], panels[panel, -1]
    return panel, np.clip(2 * (u - lower) / (upper - lower) - 1, -1, 1)


def to_gauss_variable(axis: IntegratedComponent, tau: Array) -> Array:
    """Return log(1 + (tau / scale)^2), the variable in which Gauss rules are built."""
    return np.log1p((tau / axis.integrand.transform.scale) ** 2)


def compute_gauss_variable(axis: IntegratedComponent) -> tuple[Array, Mask]:
    """Return `to_gauss_variable` at the nodes whose weights matter, and flag those."""
    is_kept = axis.weights > NEGLIGIBLE_MASS / 100
    return to_gauss_variable(axis, axis.tau[is_kept]), is_kept


def _shorten_axis(
    axis: IntegratedComponent, weights: Array, size: int | Indices
) -> tuple[Array, Array]:
    """Return a Gauss rule for each row of weights on an axis's nodes; or those, at a size of 0."""
    if not np.any(size):
        return axis.tau, weights
    variable, is_kept = compute_gauss_variable(axis)
    nodes, shares = build_gauss_rule(variable, weights[..., is_kept], size)
    return axis.integrand.transform.scale * np.sqrt(np.expm1(np.abs(nodes))), shares


def integrate_components(
    likelihoods: Mapping[str, ComponentLikelihood], priors: ComponentPriors
) -> JointQuadrature:
    """Integrate over the components that have a prior, with the others at their fixed values."""
    unknown = {name: prior for name, prior in priors.items() if isinstance(prior, TauPrior)}
    if len(unknown) == 2:
        return PairQuadrature(priors, [likelihoods[name] for name in priors])
    fixed = {name: value for name, value in priors.items() if name not in unknown}
    marginals = []
    for name, prior in unknown.items():
        evaluate_log = partial(likelihoods[name].evaluate_log, **fixed)
        likelihood = likelihoods[name]._replace(evaluate_log=evaluate_log)
        marginals.append(integrator.integrate_component(likelihood, prior))
    return JointQuadrature(priors, marginals)

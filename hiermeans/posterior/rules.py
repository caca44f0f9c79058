"""Short quadrature rules, which give the results of the integrator's nodes at less cost."""

import math
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import ndtr, ndtri

from hiermeans.models.interface import (
    ClosedFormPosterior,
    ConditionalPosterior,
    Mixtures,
    Quantities,
)
from hiermeans.numerics.arrays import Array
from hiermeans.numerics.integrator import NEGLIGIBLE_MASS, IntegratedComponent
from hiermeans.numerics.joint import compute_gauss_variable, to_gauss_variable
from hiermeans.numerics.mixtures import NormalConditionals

if TYPE_CHECKING:
    from hiermeans.models.glmm.conditional import CountConditional
    from hiermeans.posterior.integration import IntegratedModel

MIN_WORK = 7000  # nodes times groups, from which building and testing a shorter rule saves time
SIZE_FACTORS = (1, 1.15, 1.4, 1.7, 2.2, 3)  # times the estimated size, of the rules tried in turn
MIN_SIZE = 6
MAX_SIZE = 44  # a larger Gauss rule saves little on the panels
MAX_DEGREE = 8  # of the polynomials that follow the mean and the log sd of mu
PROBE_OFFSETS = np.array([-1.4, -0.9, -0.3, 0.3, 0.9, 1.4])  # times the farthest quantile's z


class Rule(NamedTuple):
    """A quadrature rule: the conditional posterior at its nodes, and their weights."""

    conditional: ConditionalPosterior
    weights: Array
    coarse: Rule | None = None  # a far shorter one, from which to start quantiles

    def mix_quantities(self, quantities: Quantities) -> Mixtures:
        """Return the posteriors of some quantities."""
        return self.conditional.describe_quantities(quantities).mix_nodes(self.weights)


class _Probes:
    """The CDFs and variances of some normal mixtures under one rule, to test another against."""

    def __init__(self, normals: NormalConditionals, weights: Array, max_z: float):
        mean, self._sd = normals.mix_nodes(weights).compute_moments()
        self._points = mean[:, None] + self._sd[:, None] * max_z * PROBE_OFFSETS
        self._tail_probability = ndtr(-max_z)
        self.expected = self.evaluate_rule(normals, weights)

    def evaluate_rule(self, normals: NormalConditionals, weights: Array) -> Array:
        """Return the values under a rule, scaled so that errors are those of quantiles."""
        z = (self._points[:, :, None] - normals.mean[:, None]) / normals.sd[:, None]
        variances = (normals.sd / self._sd[:, None]) ** 2 @ weights
        # Over the tail's probability, an error in a CDF is about 2.5 times that in a quantile.
        return 2.5 * np.append(ndtr(z) @ weights / self._tail_probability, variances)

    def measure_error(self, normals: NormalConditionals, weights: Array) -> float:
        """Return the largest difference from the values under the first rule."""
        return np.abs(self.evaluate_rule(normals, weights) - self.expected).max()


def find_short_rule(
    integrated: IntegratedModel, group_count: int, probs: Array, max_size: float
) -> Rule:
    """Return a Gauss rule of at most ``max_size`` nodes if one is accurate, else the full rule.

    The panels hold a hundred nodes or so on each axis. A Gauss rule in log(tau^2 + scale^2), built
    for this one posterior, mostly needs far fewer. It is first tested on the normal approximation,
    for the quantities that change most with the nodes.
    """
    max_z = max(2, np.abs(ndtri(probs)).max())
    if len(integrated.quadrature.axes) == 1:
        return _compare_with_panels(integrated, group_count, max_z, max_size)
    if not integrated.quadrature.axes:
        return integrated.full_rule
    if max_z not in integrated.rule_cache:
        integrated.rule_cache[max_z] = _compare_successive_rules(integrated, max_z)
    return integrated.rule_cache[max_z]


def _build_rule(integrated: IntegratedModel, *sizes: int) -> tuple[ClosedFormPosterior, Array]:
    """Return the normal approximation at the nodes of a Gauss rule, and their weights."""
    nodes, weights = integrated.quadrature.build_short_rule(sizes)
    return integrated.model.approximation.condition_on(nodes), weights


def _compare_with_panels(
    integrated: IntegratedModel, group_count: int, max_z: float, max_size: float
) -> Rule:
    """Find a rule for one unknown component."""
    model, (axis,) = integrated.model, integrated.quadrature.axes.values()
    if model.has_closed_form and axis.tau.size * group_count < MIN_WORK:
        return integrated.full_rule
    max_size = min(max_size, MAX_SIZE, axis.tau.size // 2)
    base_size = _estimate_size(axis, model.tolerance)
    sizes = [math.ceil(base_size * x) for x in SIZE_FACTORS if base_size * x <= max_size]
    if not sizes or axis.compute_tail_weight(2) > NEGLIGIBLE_MASS:
        return integrated.full_rule
    on_panels = model.approximation.condition_on(integrated.quadrature.nodes)
    quantities = on_panels.choose_probes(int(axis.weights.argmax()))
    probes = _Probes(on_panels.describe_quantities(quantities), axis.weights, max_z)
    for size in sizes:
        normal, weights = _build_rule(integrated, size)
        if probes.measure_error(normal.describe_quantities(quantities), weights) >= model.tolerance:
            continue
        if model.has_closed_form:
            saves_time = group_count * size > MIN_WORK
            coarse = Rule(*_build_rule(integrated, max(size // 4, 2))) if saves_time else None
            return Rule(normal, weights, coarse)
        exact = cast("CountConditional", model.condition_on(normal.nodes))
        if _measure_mu_error(axis, exact, weights, max_z) < 3 * model.tolerance:
            return Rule(exact, weights)
    return integrated.full_rule


def _measure_mu_error(
    axis: IntegratedComponent, exact: CountConditional, weights: Array, max_z: float
) -> float:
    """Test a rule on the exact mu of counts, extended to the panels' nodes by a polynomial.

    With many zero cells mu moves quickly with tau, and the normal approximation misses that.
    """
    mean, sd = exact.compute_mu_moments()
    on_rule = to_gauss_variable(axis, exact.tau)
    on_panels, is_kept = compute_gauss_variable(axis)
    degree = min(MAX_DEGREE, weights.size - 2)
    rows = np.vstack([mean, np.log(sd)])
    polynomials = [Chebyshev.fit(on_rule, row, degree, w=weights**0.25) for row in rows]

    def describe_mu(x: Array) -> NormalConditionals:
        means, log_sds = np.split(np.array([each(x) for each in polynomials]), 2)
        return NormalConditionals(means, np.exp(log_sds))

    probes = _Probes(describe_mu(on_panels), axis.weights[is_kept], max_z)
    return probes.measure_error(describe_mu(on_rule), weights)


def _compare_successive_rules(integrated: IntegratedModel, max_z: float) -> Rule:
    """Find a rule for two components, where a comparison with the panels would cost too much."""
    base_sizes = [_estimate_joint_size(axis) for axis in integrated.quadrature.axes.values()]
    sizes = np.ceil(np.outer(SIZE_FACTORS, base_sizes)).astype(int)
    sizes[sizes > MAX_SIZE] = 0
    rules = (_build_rule(integrated, *each) for each in sizes)
    conditional, weights = next(rules)
    quantities = conditional.choose_probes(int(weights.argmax()))
    probes = _Probes(conditional.describe_quantities(quantities), weights, max_z)
    rule, values = Rule(conditional, weights), probes.expected
    for conditional, weights in rules:
        longer_values = probes.evaluate_rule(conditional.describe_quantities(quantities), weights)
        if np.abs(values - longer_values).max() < integrated.model.tolerance / 3:
            return rule
        rule, values = Rule(conditional, weights), longer_values
    return Rule(*_build_rule(integrated, 0, 0))


def _measure_width(axis: IntegratedComponent) -> float:
    """Return the geometric mean of the sd and the range of the variable of the Gauss rules."""
    variable, is_kept = compute_gauss_variable(axis)
    weights = axis.weights[is_kept]
    sd = math.sqrt((variable - variable @ weights) ** 2 @ weights)
    return math.sqrt(sd * np.ptp(variable))


# The two estimates below are fitted to simulated data. They affect the time, not the result.
def _estimate_size(axis: IntegratedComponent, tolerance: float) -> float:
    """Return the size of the first Gauss rule to try for one unknown component."""
    nodes_per_digit = 0.4 + 1.1 * min(_measure_width(axis), 2)
    return max(-math.log10(tolerance) * nodes_per_digit, MIN_SIZE)


def _estimate_joint_size(axis: IntegratedComponent) -> int:
    """Return the first size to try for one of two components, or 0 if its tail needs the panels."""
    _, is_kept = compute_gauss_variable(axis)
    moments = axis.weights * (axis.tau / axis.tau[-1]) ** 2
    if moments[~is_kept].sum() + axis.compute_tail_weight(2) > 1e-8 * moments.sum():
        return 0
    return min(math.ceil(3 + 6 * _measure_width(axis)), 27)

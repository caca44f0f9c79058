"""The posterior of one variance component, called tau here, as nodes and weights.

`integrate_component` sees a model only as a `ComponentLikelihood`: a function of tau, and a few
facts about its shape.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hiermeans.numerics import quadrature
from hiermeans.numerics.arrays import EPSILON, Array, Mask
from hiermeans.numerics.errors import make_convergence_error
from hiermeans.numerics.prior import TauPrior
from hiermeans.numerics.quadrature import NEGLIGIBLE_LOG, ORDER, WEIGHTS
from hiermeans.numerics.tails import MAX_RATE_CHANGE, Tail, require_proper
from hiermeans.numerics.transforms import MAX_U, LogTransform, SinhTransform

TOLERANCE = 1e-8  # for a panel's last coefficients; its integral is some hundred times better
NEGLIGIBLE_MASS = 1e-10  # moves no quantile by 1e-8 of the interquartile range
CDF_NOISE = 1e-12  # a smaller difference between two values of a prior's CDF may be rounding


class ComponentLikelihood(NamedTuple):
    """The likelihood of a variance component, and what is known of it in advance."""

    name: str
    evaluate_log: Callable[..., Array]  # takes its values, and any other component's by keyword
    scale: float  # below this, the component hardly moves any result
    spread: float  # above this, the likelihood approaches its tail
    tail_power: float  # with any other component fixed, the tail falls as tau ** -tail_power
    data_size: tuple[int, str]  # the number of units that the tail depends on, and its description
    # Maps the nodes, of shape (panel, node), and the mode's index to the number of sds that the
    # fastest conditional mean moves across each panel.
    measure_drift: Callable[[Array, int], Array | float] | None = None
    # How far the log likelihood at any smaller tau can lie above that at this one.
    bound_log_increase: Callable[[float], float] | None = None
    noise: float = 0.0  # in the log likelihood, which no panel is asked to follow


@dataclass
class Integrand:
    """Prior times likelihood, as a function of u."""

    likelihood: ComponentLikelihood
    prior: TauPrior
    transform: SinhTransform | LogTransform
    tolerance: float

    @classmethod
    def from_prior(
        cls, likelihood: ComponentLikelihood, prior: TauPrior, tolerance: float = TOLERANCE
    ) -> Self:
        """Choose the transform that suits a prior."""
        extent = likelihood.scale, likelihood.spread
        if prior.is_flat:
            return cls(likelihood, prior, SinhTransform(*extent), tolerance)
        return cls(likelihood, prior, LogTransform(*extent, *prior.bounds), tolerance)

    def compute_moment_factor(self, tau: Array, upper_tail: Tail) -> Array:
        """Return the log of the highest power of tau, up to 2, whose mean is finite."""
        power = sum(upper_tail.has_moment(k) or self.prior.bounds[1] < math.inf for k in (1, 2))
        return power * np.log(tau / self.transform.scale + 1e-300)  # finite even at tau = 0

    def evaluate_log_prior(self, u: Array, tau: Array) -> Array:
        """Return the log of the prior's density in u, less log(scale)."""
        log_jacobian = self.transform.compute_log_jacobian(u)
        return log_jacobian if self.prior.is_flat else log_jacobian + self.prior.logpdf(tau)

    def evaluate_rows(self, u: Array) -> Array:
        """Return four rows: u, tau, the log density and the log likelihood."""
        tau = self.transform.to_tau(u)
        log_likelihood = self.likelihood.evaluate_log(tau)
        log_density = log_likelihood + self.evaluate_log_prior(u, tau)
        if not log_density.max() < np.inf:
            name, invalid = self.likelihood.name, tau[~(log_density < np.inf)]
            raise ValueError(
                f"{name}_prior gives NaN or +inf at {name} = {invalid[invalid.size // 2]:g}. It "
                f"must give a log density at every positive {name}, with -inf where the density "
                "is zero."
            )
        return np.array([u, tau, log_density, log_likelihood])


class IntegratedComponent:
    """The posterior of one component, called tau whatever its name, on panels of nodes.

    Attributes
    ----------
    tau, weights, log_weights : numpy.ndarray
        The nodes, in order, and their shares of the posterior.
    log_evidence : float
        The log of the integral of prior times likelihood.
    u, density : numpy.ndarray
        The nodes in u and the posterior density of u there, of shape (panel, node).
    tails, tail_masses : tuple
        What lies below the first node, and above the last.
    uncovered : tuple of numpy.ndarray
        The scanned values of tau that no panel covers, and the log density of u there.
    """

    def __init__(
        self, integrand: Integrand, panels: Array, tails: tuple[Tail, Tail], uncovered: Array
    ):
        self.integrand, self.tails = integrand, tails
        self.u, tau, log_density, _ = panels
        self.tau = tau.ravel()
        spans = compute_spans(self.u, tails)
        maximum = log_density.max()
        density = np.exp(log_density - maximum)
        total = spans @ density.ravel()
        log_total = maximum + math.log(total)
        self.density = density / total
        self.weights = spans * self.density.ravel()
        self.log_weights = np.log(spans) + (log_density.ravel() - log_total)
        self.log_evidence = log_total + math.log(integrand.transform.scale)
        self.tail_masses = self.density[0, 0] / tails[0].rate, self.density[-1, -1] / tails[1].rate
        self.uncovered = integrand.transform.to_tau(uncovered[0]), uncovered[1] - log_total
        _require_accuracy(self, noise=EPSILON * abs(maximum))

    def compute_tail_weight(self, power: int) -> float:
        """Return what the last weight lacks, to average a function that grows as tau ** power.

        It is inf if that average is infinite.
        """
        if self.integrand.prior.bounds[1] < math.inf:
            return 0.0
        tail, weight = self.tails[1], math.inf
        if tail.has_moment(power):
            weight = self.density[-1, -1] / (tail.rate - power) - self.tail_masses[1]
        # A tail that is not yet a power law must be too small to matter.
        if tail.rate_change >= MAX_RATE_CHANGE:
            moment = self.weights @ (self.tau / self.tau[-1]) ** power
            if not weight + self.weights[-1] <= NEGLIGIBLE_MASS * moment:
                raise make_convergence_error(
                    f"the mean of {self.integrand.likelihood.name}^{power} rests on values above "
                    "1e100 standard errors. Use quantiles, or a prior with a lighter tail."
                )
        return weight

    def evaluate_log_density(self, tau: Array) -> Array:
        """Return the log posterior density of tau itself."""
        likelihood = self.integrand.likelihood
        max_tau = likelihood.scale * math.exp(MAX_U)
        tail_decay = likelihood.tail_power * np.log(np.maximum(tau / max_tau, 1))
        log_likelihood = likelihood.evaluate_log(np.minimum(tau, max_tau)) - tail_decay
        return log_likelihood + self.integrand.prior.logpdf(tau) - self.log_evidence


def compute_spans(u: Array, tails: tuple[Tail, Tail]) -> Array:
    """Return the quadrature weights of the nodes ``u``, which have the shape (panel, node)."""
    spans = ((u[:, -1:] - u[:, :1]) / 2 * WEIGHTS).ravel()
    # Each tail joins the node at its end, where the conditionals have reached their limits.
    spans[0] += 1 / tails[0].rate
    spans[-1] += 1 / tails[1].rate
    return spans


def integrate_component(likelihood: ComponentLikelihood, prior: TauPrior) -> IntegratedComponent:
    """Measure the posterior's tails, locate its modes, and cover them with panels of nodes."""
    integrand = Integrand.from_prior(likelihood, prior)
    u, log_prior = scan_prior(integrand)
    tails = measure_tails(integrand, u, log_prior)

    def stack_log_integrands(rows: Array) -> Array:
        # The panels must serve the highest finite moment of tau as well as the density.
        return np.array([rows[2], rows[2] + integrand.compute_moment_factor(rows[1], tails[1])])

    if likelihood.bound_log_increase:
        u = _trim_negligible_range(integrand, u, likelihood.bound_log_increase)
    u, (log_density, _), has_mass = quadrature.locate_modes(
        u, lambda u: stack_log_integrands(integrand.evaluate_rows(u))
    )
    lower, upper, is_covered = cover_modes(integrand, u, log_density, has_mass)
    panels = quadrature.refine_panels(
        lower,
        upper,
        integrand.evaluate_rows,
        lambda rows: find_unresolved_panels(integrand, rows, stack_log_integrands(rows)),
    )
    uncovered = np.array([u, log_density])[:, ~is_covered & (log_density > -np.inf)]
    return IntegratedComponent(integrand, panels, tails, uncovered)


def cover_modes(
    integrand: Integrand, u: Array, log_density: Array, has_mass: Mask
) -> tuple[Array, Array, Mask]:
    """Return the lower and upper ends of the initial panels, and flag the scan's points inside."""
    lower, upper = quadrature.choose_initial_panels(u, log_density, has_mass, integrand.tolerance)
    if cdf := integrand.prior.mass_below:
        missed = _find_prior_spikes(integrand, u, log_density, cdf) & ~has_mass
        lower, upper = np.append(lower, u[:-1][missed]), np.append(upper, u[1:][missed])
        has_mass = has_mass | missed
    return lower, upper, np.concatenate([[True], has_mass]) & np.concatenate([has_mass, [True]])


def scan_prior(integrand: Integrand) -> tuple[Array, Array]:
    """Choose where to scan, and return those values of u with the prior's log density there."""
    prior, transform = integrand.prior, integrand.transform
    u = transform.build_scan()
    if prior.landmark is not None:  # kept off the three points at each end, which give the tails
        u = np.union1d(u, np.clip(transform.to_u(np.array([prior.landmark])), u[3], u[-4]))
    log_prior = integrand.evaluate_log_prior(u, transform.to_tau(u))
    # A user's formula may overflow far from the data. Past 26 decades, stop short of that.
    is_usable = (log_prior < np.inf) | (np.abs(u) < 60)
    return u[is_usable], log_prior[is_usable]


def measure_tails(integrand: Integrand, u: Array, log_prior: Array) -> tuple[Tail, Tail]:
    """Measure both tails of the posterior from a scan of the prior, and require finite mass."""
    likelihood, prior = integrand.likelihood, integrand.prior
    power = likelihood.tail_power if prior.bounds[1] == math.inf else 0
    lower = Tail(math.inf, 0.0) if prior.is_flat else Tail.from_prior(u[2::-1], log_prior[2::-1], 0)
    upper = Tail.from_prior(u[-3:], log_prior[-3:], power)
    if (log_prior < np.inf).all():  # otherwise `Integrand.evaluate_rows` names the invalid value
        require_proper(lower, upper, likelihood.name, *likelihood.data_size)
    if log_prior.max() == -np.inf:
        raise ValueError(
            f"{likelihood.name}_prior gives zero density at every {likelihood.name} that was "
            "tried. Give a prior with bounds or a narrow spike as a SciPy distribution."
        )
    return lower, upper


def _trim_negligible_range(
    integrand: Integrand, u: Array, bound_log_increase: Callable[[float], float]
) -> Array:
    """Descend a scan four steps at a time, and cut it where no smaller tau can hold any mass."""
    transform, scanned_tau = integrand.transform, integrand.transform.to_tau(u)
    # A proper prior may have all of its mass below any point, whatever the scan shows.
    prior_bound = np.maximum.accumulate(integrand.evaluate_log_prior(u, scanned_tau))
    prior_bound = np.maximum(prior_bound, -math.log(transform.scale))
    maximum = -math.inf
    for start in range(min(int(scanned_tau.searchsorted(transform.spread)), u.size - 4), 0, -4):
        _, tau, log_density, log_likelihood = integrand.evaluate_rows(u[start : start + 4])
        maximum = max(maximum, log_density.max())
        bound = log_likelihood[0] + bound_log_increase(tau[0]) + prior_bound[start]
        if bound < maximum - 2 * NEGLIGIBLE_LOG:
            return u[start:]
    return u


def _find_prior_spikes(integrand: Integrand, u: Array, log_density: Array, cdf: Callable) -> Mask:
    """Flag the steps of a scan that hold mass by the prior's CDF, whatever their ends show."""
    tau = integrand.transform.to_tau(u)
    log_likelihood = integrand.likelihood.evaluate_log(tau)
    with np.errstate(all="ignore"):
        mass = np.diff(cdf(tau)) - CDF_NOISE
        level = np.log(mass / np.diff(u) / integrand.transform.scale)
    level += np.minimum(log_likelihood[1:], log_likelihood[:-1])
    return level > log_density.max() - NEGLIGIBLE_LOG


def find_unresolved_panels(integrand: Integrand, rows: Array, log_integrands: Array) -> Mask:
    """Flag the panels that are too wide for the density, or for the conditionals it averages."""
    u, tau, log_density, log_likelihood = rows
    width, scale = u[:, -1] - u[:, 0], integrand.transform.scale
    maxima = log_integrands.max(axis=(1, 2), keepdims=True)
    density = np.exp(log_integrands - maxima) * width[:, None]
    mass = density @ WEIGHTS
    total = mass.sum(axis=1, keepdims=True)
    # No polynomial can follow the rounding error of a large log density.
    rounding = 16 * EPSILON * abs(maxima[0, 0, 0])
    tolerance = max(integrand.tolerance, integrand.likelihood.noise, rounding)
    # A panel with under 1% of the mass is held to an absolute error, not to a relative one.
    error = quadrature.estimate_series_error(density)
    unresolved = (error > tolerance * (mass + 0.01 * total)).any(axis=0)

    if cdf := integrand.prior.mass_below:
        # A spike of the prior can lie between the nodes, but still shows in its CDF.
        with np.errstate(all="ignore"):
            expected = np.diff(cdf(tau[:, :: ORDER - 1]))[:, 0]
            actual = np.exp(log_density - log_likelihood) @ WEIGHTS * width * (scale / 2)
            # Less a share for noise, since SciPy finds some CDFs by a quadrature of its own.
            log_missed = np.log((expected * (1 - 3 * TOLERANCE) - actual - CDF_NOISE) / scale)
        threshold = maxima[0, 0, 0] + np.log(NEGLIGIBLE_MASS * total[0])
        unresolved |= log_missed + log_likelihood.max(axis=1) > threshold
    if unresolved.any():
        return unresolved

    # A conditional CDF rises over about one unit of u, or over the four sds that an outlier's
    # mean travels. The rule's error on such a function falls as this power.
    if measure_drift := integrand.likelihood.measure_drift:
        width = np.maximum(width, measure_drift(tau, int(log_density.argmax())) / 4)
    error = np.exp(-2 * ORDER * np.arcsinh(np.pi / 2 / width)) * np.minimum(tau[:, -1] / scale, 1)
    return error * mass[0] > integrand.tolerance / 100 * total[0]


def _require_accuracy(posterior: IntegratedComponent, noise: float) -> None:
    """Raise ArithmeticError if the limits of floating-point numbers have spoilt the result."""
    for tail, mass in zip(posterior.tails, posterior.tail_masses, strict=True):
        if mass * abs(tail.rate_change) > TOLERANCE / 10 * tail.rate:  # the error in its mass
            raise make_convergence_error(
                f"much of the posterior of {posterior.integrand.likelihood.name} lies too near an "
                "end of the prior's range for floating-point numbers. Use a prior that agrees "
                "better with the data."
            )
    # Noise in the log density averages out over the nodes, so a few times the tolerance is safe.
    # More blurs the quantiles, which is harmless only if tau's own rounding is about as bad.
    if noise > 5 * TOLERANCE:
        mode = posterior.tau[posterior.weights.argmax()]
        if noise * (posterior.weights @ np.abs(posterior.tau / mode - 1)) > 20 * EPSILON:
            raise make_convergence_error(
                "the prior and the data disagree so much that rounding swamps the posterior. "
                "Check that both are in the same units."
            )


def compute_log_prior_mass(prior: float | TauPrior, scale: float) -> float:
    """Return the log of a prior's integral, looking for its mass around ``scale``."""
    if not isinstance(prior, TauPrior) or prior.normalised:
        return 0.0
    constant = ComponentLikelihood("tau", np.zeros_like, scale, scale, 0, (0, "no data"))
    return integrate_component(constant, prior).log_evidence

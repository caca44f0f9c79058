"""The protocols that a model implements, and that `hiermeans.posterior` calls.

In every model, theta_j ~ N(x_j . beta, tau^2). The plain one has x_j = 1, and calls beta mu.
The nested one shares that term within a cluster, and adds one of sd omega for each row.
A node is one value of each variance component. Arrays have the shape (quantity, node).

`Model.condition_on` returns a `ConditionalPosterior`. Its `describe_quantities` returns
`Conditionals`, and their `mix_nodes` returns `Mixtures`: the marginal posteriors.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from hiermeans.likelihoods import Likelihood
from hiermeans.numerics.arrays import Array, Mask, Nodes
from hiermeans.numerics.integrator import ComponentLikelihood
from hiermeans.numerics.mixtures import NormalConditionals

if TYPE_CHECKING:
    from hiermeans.models.nested import NestedModel
    from hiermeans.models.normal import NormalModel

type BetaPriors = dict[int, tuple[float, float]]  # mean and sd, by the coefficient's index
type Groups = slice | list[int]


class Quantities(NamedTuple):
    """A request for x . beta at each of ``rows``, and then for the theta of each of ``groups``."""

    rows: Array = np.empty((0, 1))
    is_new: Mask = np.empty(0, dtype=bool)  # True for theta_new at a row, False for x . beta
    groups: Groups = slice(0)


class Mixtures(Protocol):
    """The posteriors of some quantities. Results have a row for each."""

    def compute_logpdf(self, x: Array) -> Array:
        """Return the log densities at each x."""

    def compute_cdf(self, x: Array) -> Array:
        """Return the probabilities below each x."""

    def compute_sf(self, x: Array) -> Array:
        """Return the probabilities above each x."""

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the means and sds."""

    def compute_quantiles(self, probs: Array, coarse: Any = None) -> Array:
        """Return the quantiles. ``coarse`` is a cheaper approximation, for starting values."""


class Conditionals(Protocol):
    """The distributions of some quantities at each node."""

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the conditional means and sds."""

    def mix_nodes(self, weights: Array) -> Mixtures:
        """Average over the nodes."""


class GroupScores(NamedTuple):
    """The mean of theta_j, and summaries of log p(y_j | theta_j) over its distribution."""

    theta: Array  # the mean of theta_j
    mean: Array  # of the log density
    variance: Array  # of the log density
    lppd: Array  # the log of the mean of the density itself


class ConditionalPosterior(Protocol):
    """The posterior of beta and theta at each of several nodes."""

    nodes: Nodes

    @property
    def log_likelihood(self) -> Array:
        """The log of p(y | node), less the model's ``log_constant``."""

    def describe_quantities(self, quantities: Quantities) -> Conditionals:
        """Return the conditional distributions of some quantities."""

    def score_groups(self, groups: Groups) -> GroupScores:
        """Return the terms of DIC and WAIC for some groups."""

    def score_left_out(self, groups: Groups) -> tuple[Array, Mask]:
        """Return log p(y_j | the other groups, node), and flag the groups that need a refit."""

    def draw_parameters(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw beta, and then every theta, once at each node."""


class ClosedFormPosterior(ConditionalPosterior, Protocol):
    """The conditional posterior of `Model.approximation`, for weights and tests of short rules."""

    def describe_quantities(self, quantities: Quantities) -> NormalConditionals:
        """Return the conditional distributions of some quantities, which are normal."""

    def choose_probes(self, node: int) -> Quantities:
        """Return the quantities that change most with the nodes, judged at one of them."""

    def compute_weight_shares(self, groups: Groups) -> Array:
        """Return each group's share of the weight in the estimate of the mean."""


class Model(Protocol):
    """A likelihood, a design and the prior for beta."""

    beta_priors: BetaPriors
    log_constant: float  # added to ``log_likelihood``, it gives log p(y | node)
    tolerance: float  # the target error of its quadrature, in interquartile ranges
    has_closed_form: bool  # at a node. Otherwise each node is costly, and densities are tabulated

    @property
    def likelihood(self) -> Likelihood:
        """The data and their distribution given theta."""

    @property
    def approximation(self) -> NormalModel | NestedModel:
        """The normal approximation, or a normal model itself. For weights, I^2, tails and rules."""

    def describe_component(self, name: str) -> ComponentLikelihood:
        """Return a variance component's likelihood, with its scales and tail power."""

    def condition_on(self, nodes: Nodes) -> ConditionalPosterior:
        """Return the posterior of beta and theta at each node."""

    def replace_likelihood(self, likelihood: Any) -> Self:
        """Return this model for another likelihood of the same groups."""

    def drop_group(self, group: int) -> Self:
        """Leave a group out, or raise `ImproperPosteriorError` if beta is then unbounded."""

    def find_pooled_mle(self) -> Array:
        """Return each theta's maximum likelihood estimate when all variance components are 0."""

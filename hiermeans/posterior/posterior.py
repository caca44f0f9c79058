"""The posterior that `hiermeans.fit` returns: an integrated model's arrays, with labels."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from hiermeans.models.interface import ClosedFormPosterior, Groups, Quantities
from hiermeans.models.normal_conditional import NormalConditional
from hiermeans.numerics.arrays import Array, iter_blocks
from hiermeans.numerics.components import ComponentMarginal, ISquaredMarginal, compute_i_squared
from hiermeans.numerics.marginals import Marginal, PointMass
from hiermeans.posterior import evidence, export, pointwise, ranking, summaries
from hiermeans.posterior.fitted import FittedModel
from hiermeans.posterior.inputs import validate_count
from hiermeans.posterior.integration import PROBS, MixedMarginal
from hiermeans.posterior.results import NO_MU, ByLabel, Draws, GivenTau, Population

MAX_RANKED_GROUPS = 5000  # the table of ranks then takes 200 MB

type Seed = int | np.random.Generator | np.random.SeedSequence | None


class Posterior(FittedModel):
    """The posterior of the hierarchical model. Make one with `hiermeans.fit`.

    It is immutable. A pickle of it holds only the data and the priors, and refits when loaded.

    Examples
    --------
    >>> import hiermeans as hm
    >>> post = hm.fit(hm.datasets.eight_schools())
    >>> post.summary().loc["theta[A]", ["2.5%", "97.5%"]].round().tolist()
    [-2.0, 32.0]
    >>> round(post.prob_greater("A", "C"), 2), post.sample(5, rng=1).theta.shape
    (0.68, (5, 8))
    """

    @property
    def tau(self) -> ComponentMarginal | PointMass:
        """The posterior of tau, the sd of the true effects. It also has a ``mode()``."""
        return self._integrated.quadrature.marginals["tau"]

    @cached_property
    def mu(self) -> Marginal:
        """The posterior of mu, the mean of the true effects. With moderators, use `at`."""
        return self._create_marginal(None, "mu")

    @cached_property
    def theta_new(self) -> Marginal:
        """The posterior of a new group's true effect, whose interval is the prediction interval."""
        return self._create_marginal(None, "theta_new")

    @cached_property
    def theta(self) -> ByLabel:
        """The posterior of each group's true effect, as ``post.theta[label]``."""
        return ByLabel(
            "study",
            self._inputs.labels,
            lambda j: MixedMarginal(self._integrated, Quantities(groups=[j])),
        )

    @cached_property
    def beta(self) -> ByLabel:
        """The posterior of each coefficient, as ``post.beta["latitude"]``."""
        rows, names = np.eye(len(self._names))[:, None], pd.Index(self._names)
        return ByLabel("coefficient", names, lambda k: self._create_marginal(rows[k], "beta"))

    def at(self, values: Mapping[str, Any]) -> Population:
        """Return ``mu`` and ``theta_new`` at chosen values of the moderators.

        Parameters
        ----------
        values : dict
            One value for each moderator, such as ``{"latitude": 13, "allocation": "random"}``.
        """
        if not self._inputs.design and len(values):
            raise ValueError(f"This fit has no moderators, so it does not know {list(values)}.")
        x = self._inputs.design.build_row(values) if self._inputs.design else None
        return Population(self._create_marginal(x, "mu"), self._create_marginal(x, "theta_new"))

    def _create_marginal(self, x: Array | None, name: str) -> Marginal:
        self._require_population(name)
        if x is None and self._inputs.design:
            raise ValueError(NO_MU.format(name))
        rows = np.ones((1, 1)) if x is None else x
        return MixedMarginal(self._integrated, Quantities(rows, np.array([name == "theta_new"])))

    def _require_population(self, name: str) -> None:
        if self._tau_or_prior == math.inf:
            raise ValueError(
                f"With tau = inf the groups are unrelated, so {name} does not exist. "
                "Fit with a finite tau, or with a prior for it."
            )

    @cached_property
    def i_squared(self) -> Marginal:
        """The posterior of I^2, which is tau^2 over tau^2 plus the typical variance.

        It runs from 0 to 1. The typical variance is that of Higgins and Thompson (2002). For
        counts it comes from the normal approximation.
        """
        typical_se = self._integrated.model.approximation.compute_typical_se()
        if isinstance(self.tau, ComponentMarginal):
            return ISquaredMarginal(self.tau, typical_se)
        return PointMass(float(compute_i_squared(self._tau_or_prior, typical_se)))

    def summary(self, probs: ArrayLike = PROBS) -> pd.DataFrame:
        """Tabulate the mean, sd and quantiles of every quantity.

        Parameters
        ----------
        probs : array_like, optional
            The probabilities of the quantiles, strictly between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            Rows ``mu``, ``tau``, ``theta_new`` and ``theta[label]``, or with moderators
            ``beta[name]``, ``tau`` and ``theta[label]``. Columns ``mean``, ``sd``, ``2.5%`` and
            so on. Clusters add the rows ``omega`` and ``theta_cluster[label]``. An infinite moment
            is inf, and an undefined one is NaN.
        """
        probs = np.array(probs, dtype=float, ndmin=1)
        if probs.ndim > 1 or not probs.size or not 0 < probs.min() <= probs.max() < 1:
            raise ValueError(f"probs must be a list of numbers between 0 and 1, not {probs}.")
        validate_count(probs.size, "quantiles", len(self._inputs.labels))
        if (key := tuple(probs.tolist())) not in self._summaries:
            self._summaries.clear()  # only the last is kept, as each can be as large as the data
            self._summaries[key] = summaries.build_summary(self._inputs, self._integrated, probs)
        return self._summaries[key].copy()

    def own_estimates(self, level: float = 0.95) -> pd.DataFrame:
        """Return columns ``lower``, ``estimate`` and ``upper`` from each group's likelihood alone.

        For counts they are the maximum of the exact likelihood and its likelihood-ratio interval.
        A zero cell gives an infinite estimate and the exact limit; no events at all give NaN.

        Parameters
        ----------
        level : float, default 0.95
            The intervals' confidence level.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
        values = self._inputs.likelihood.find_intervals(ndtri((1 + level) / 2))
        return pd.DataFrame(values, self.labels, ["lower", "estimate", "upper"])

    def given_tau(self, taus: ArrayLike) -> GivenTau:
        """Return the means and sds of mu, or of the coefficients, and of each theta, given tau.

        Parameters
        ----------
        taus : float or array_like
            Values from 0 to inf. At inf, mu does not exist and is NaN.
        """
        taus = np.array(taus, dtype=float, ndmin=1)
        if taus.ndim > 1 or not (taus >= 0).all():
            raise ValueError(f"taus must be a list of numbers from 0 to inf, not {taus}.")
        size, count = len(self._inputs.labels), len(self._names)
        validate_count(taus.size, "values of tau", size)
        quantities = Quantities(np.eye(count), np.zeros(count, dtype=bool), slice(0, size))
        mean, sd = self._integrated.compute_conditional_moments(quantities, taus).mT
        mean[taus == np.inf, :count] = sd[taus == np.inf, :count] = np.nan
        index = pd.Index(taus, name="tau")
        tables = [pd.DataFrame(x[:, :count], index, self._names) for x in (mean, sd)]
        tables += [pd.DataFrame(x[:, count:], index, self.labels, copy=False) for x in (mean, sd)]
        return GivenTau(*tables, not self._inputs.design)  # type: ignore[call-arg]

    def sample(self, draws: int = 4000, *, rng: Seed = None) -> Draws:
        """Draw independently from the joint posterior: tau, then mu or beta, then every theta.

        Parameters
        ----------
        draws : int, default 4000
            How many. Draws times (groups + 3) may be at most 250,000,000.
        rng : int or numpy.random.Generator, optional
            A seed or a generator, for results that repeat.
        """
        rng = np.random.default_rng(rng)
        draws = validate_count(draws, "draws", len(self._inputs.labels))
        nodes = self._integrated.quadrature.draw_nodes(draws, rng)
        beta, theta = self._integrated.model.condition_on(nodes).draw_parameters(rng)
        beta = np.where(nodes["tau"] < np.inf, beta, np.nan)
        new_sd = reduce(np.hypot, nodes.values())
        new = None if self._inputs.design else beta[0] + new_sd * rng.standard_normal(draws)
        size = len(self._inputs.labels)
        thetas = pd.DataFrame(theta[:size].T, columns=self.labels, copy=False)
        result = Draws(nodes["tau"], thetas, beta, self._names, new)
        if clusters := self._inputs.clusters:
            means = pd.DataFrame(theta[size:].T, columns=clusters.labels.copy(), copy=False)
            return replace(result, omega=nodes["omega"], theta_cluster=means)
        return result

    def to_datatree(self, draws: int = 4000, *, rng: Seed = None) -> Any:
        """Draw from the posterior into an ``xarray.DataTree`` that ArviZ reads. It needs xarray.

        The groups are ``posterior``, ``log_likelihood``, ``posterior_predictive`` and
        ``observed_data``. The last three name their variable after the data's first column. The
        draws are independent, and are split into four chains if their number allows it. Correlated
        errors have no ``log_likelihood``, since it has no term for each row.

        Parameters
        ----------
        draws, rng
            As for `sample`.
        """
        return export.build_datatree(self, draws, np.random.default_rng(rng))

    def compute_exceedance(self, threshold: float) -> pd.Series:
        """Return each group's exact probability that its true effect exceeds a threshold.

        Parameters
        ----------
        threshold : float
            On the scale of theta: for a ratio, its logarithm.
        """
        probs = self._integrated.compute_exceedance(_validate_threshold(threshold))
        return pd.Series(probs.clip(0, 1), self.labels, name=f"Pr(theta > {threshold:g})")

    def estimate_rank_probabilities(self, draws: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Estimate each group's probability of each rank by simulation, for up to 5,000 groups.

        Parameters
        ----------
        draws, rng
            As for `sample`. A probability's Monte Carlo error is at most 0.5 / sqrt(draws).

        Returns
        -------
        pandas.DataFrame
            Label by rank, where rank 1 is the largest. Tied groups share their ranks.
        """
        if (size := len(self._inputs.labels)) > MAX_RANKED_GROUPS:
            raise ValueError(
                f"There are {size:,} groups, and a table of ranks takes {MAX_RANKED_GROUPS:,}. Use "
                "post.compute_exceedance, or rank the draws of post.sample()."
            )
        rng = np.random.default_rng(rng)
        probs = ranking.count_ranks(self.sample(draws, rng=rng).theta.to_numpy(), rng)
        return pd.DataFrame(probs, self.labels, pd.RangeIndex(1, size + 1, name="rank"), copy=False)

    def prob_greater(self, first: Hashable, second: Hashable) -> float:
        """Return Pr(theta[first] > theta[second]) for two labels: 0 if the two must be equal."""
        self._require_plain_normal()
        pair = self.theta.get_index(first), self.theta.get_index(second)
        is_tied = pair[0] == pair[1] or self._tau_or_prior == 0
        return 0.0 if is_tied else ranking.compare_pair(self._integrated, *pair)

    def prob_max_exceeds(self, threshold: float) -> float:
        """Return the probability that at least one group's true effect exceeds a threshold."""
        self._require_plain_normal()
        return ranking.compute_max_exceedance(self._integrated, _validate_threshold(threshold))

    def prob_largest(self) -> pd.Series:
        """Return each group's probability of the largest true effect. At tau = 0 all share it."""
        return self._rank_extreme(1, "prob_largest")

    def prob_smallest(self) -> pd.Series:
        """Return each group's probability of the smallest true effect. At tau = 0 all share it."""
        return self._rank_extreme(-1, "prob_smallest")

    def _rank_extreme(self, sign: int, name: str) -> pd.Series:
        self._require_plain_normal()
        probs = ranking.compute_extreme_probabilities(self._integrated, sign)
        return pd.Series(probs, self.labels, name=name)

    def _require_plain_normal(self) -> None:
        if self._inputs.design or self._inputs.clusters or self.likelihood != "normal":
            raise ValueError(
                "Probabilities of order are exact only for the plain normal model. Use "
                "post.estimate_rank_probabilities(), or count them in the draws of post.sample()."
            )

    def weights(self) -> pd.Series:
        """Return the posterior mean of each study's share of the weights 1 / (se^2 + tau^2).

        They sum to 1, unless a normal prior for mu holds the rest. For counts, they come from
        the normal approximation.
        """
        self._require_population("a weight in mu")
        return self._average_nodes(self._approximate_nodes().compute_weight_shares, "weight")

    def shrinkage(self) -> pd.Series:
        """Return each study's posterior mean of se^2 / (se^2 + tau^2): 1 is complete pooling."""
        normal = cast(NormalConditional, self._approximate_nodes())
        return self._average_nodes(normal.compute_shrinkage, "shrinkage")

    def _approximate_nodes(self) -> ClosedFormPosterior:
        """Return the normal approximation at the nodes of the exact posterior."""
        return self._integrated.model.approximation.condition_on(self._integrated.quadrature.nodes)

    def _average_nodes(self, compute: Callable[[Groups], Array], name: str) -> pd.Series:
        weights = self._integrated.quadrature.weights
        blocks = iter_blocks(len(self._inputs.labels), weights.size)
        values = np.concatenate([compute(groups) @ weights for groups in blocks])
        return pd.Series(values, self.labels, name=name)

    def compute_criteria(self) -> pd.DataFrame:
        """Return each group's contribution to every row of `hiermeans.compare`, label by row."""
        values = pointwise.compute_contributions(self._integrated, len(self._names))
        return pd.DataFrame(values.T, self.labels, pointwise.ROWS, copy=False)

    def log_marginal_likelihood(self) -> float:
        """Return log p(y). All priors must be proper; one given as a function is normalised."""
        self._require_population("the marginal likelihood")
        return evidence.compute_log_evidence(self._inputs, self._integrated)

    def bayes_factors(self) -> pd.Series:
        """Return p(y | a parameter is 0) / p(y), for mu or each coefficient and for tau.

        A factor above 1 favours the zero. All priors must be proper, and the factors depend
        strongly on their widths.
        """
        names = [f"beta[{name}]" for name in self._names] if self._inputs.design else ["mu"]
        log_evidence = self.log_marginal_likelihood()
        widths = [np.ptp(beta.interval(0.5)) for beta in self.beta.values()]
        logs = evidence.compute_null_evidences(self._inputs, widths)
        index = [f"{name} = 0" for name in (*names, *self._inputs.component_priors)]
        return pd.Series(
            np.exp(np.subtract(logs, log_evidence)), index, name="Bayes factor for the zero"
        )

    def __repr__(self) -> str:
        return summaries.format_posterior(self._inputs, self._integrated)


def _validate_threshold(threshold: Any) -> float:
    if np.ndim(threshold) or math.isnan(threshold):
        raise ValueError(f"threshold must be one number and not NaN, but is {threshold!r}.")
    return float(threshold)

"""`fit`: from a user's data and priors to a posterior."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from hiermeans.posterior.clusters import validate_clusters
from hiermeans.posterior.inputs import Inputs, validate_arrays, validate_table
from hiermeans.posterior.moderators import Design
from hiermeans.posterior.nested import NestedPosterior
from hiermeans.posterior.posterior import Posterior
from hiermeans.priors import TauPrior, validate_normal_prior, validate_tau_prior


def fit(
    data: pd.DataFrame | None = None,
    *,
    estimate: ArrayLike | None = None,
    se: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    labels: Any = None,
    tau: float | None = None,
    tau_prior: Any = None,
    mu_prior: Any = None,
    moderators: str | Sequence[Any] | None = None,
    beta_prior: Mapping[str, Any] | None = None,
    likelihood: str = "normal",
    measure: str | None = None,
    cluster: Any = None,
    correlation: float = 0.0,
    omega_prior: Any = None,
) -> Posterior:
    r"""Fit the hierarchical normal model by quadrature, with no random numbers.

    .. math:: y_j \mid \theta_j \sim N(\theta_j, \sigma_j^2), \qquad
              \theta_j \mid \mu, \tau \sim N(\mu, \tau^2)

    Parameters
    ----------
    data : pandas.DataFrame, optional
        A row for each group, with labels as the index and columns ``estimate`` and ``se`` (or
        ``variance``), or else counts. At most 5,000,000 groups, or 50,000 of counts.
    estimate, se, variance : array_like, optional
        The same as separate columns, instead of ``data``. Give ``se`` or ``variance``.
    labels : array_like, optional
        Labels for separate columns. By default the index of a Series, or else 0, 1, 2, ...
    tau : float, optional
        Fix tau: 0 is complete pooling and ``numpy.inf`` is no pooling.
    tau_prior : optional
        Flat by default. Otherwise a frozen SciPy distribution, one of `hiermeans.priors`, or a
        vectorised function that gives the log density of tau up to a constant. A function cannot
        declare bounds or a narrow spike, which may then be missed: use SciPy for those.
    mu_prior : optional
        Flat by default. Otherwise a frozen ``scipy.stats.norm``.
    moderators : str or list, optional
        Let each group's mean be ``x . beta`` in place of mu. A string is a formula in the columns
        of ``data``, such as ``"latitude + allocation"``, which may call a fixed set of
        functions. A list names columns. Text is coded as categories. Counts take at most 12
        coefficients.
    beta_prior : dict, optional
        A frozen ``scipy.stats.norm`` for any of the keys of ``post.beta``. The others stay flat.
    likelihood : {"normal", "binomial", "poisson"}
        The last two fit a table of counts with no normal approximation. "binomial" takes
        ``events`` and ``total``, where theta is the logit, or ``treated_events``,
        ``treated_total``, ``control_events`` and ``control_total``. "poisson" takes ``events``
        and ``exposure``, where theta is the log rate, or ``treated_events``,
        ``treated_exposure``, ``control_events`` and ``control_exposure``, where it is the log
        rate ratio. The likelihoods of odds ratios and rate ratios are conditional on each
        study's total of events.
    measure : {"odds ratio", "risk ratio"}, optional
        For two binomial arms, the ratio whose logarithm is theta. The default is "odds ratio".
        A risk ratio has a profile likelihood, maximised over each study's baseline risk. Other
        tables of counts have one measure each: "proportion", "rate" or "rate ratio".
    cluster : str or list of str, optional
        Fit three levels, for at most 200,000 estimates. Rows that agree in these columns share a
        random effect of sd tau, and each row adds its own, of sd omega. The result is a
        `NestedPosterior`, and its tolerance is 1e-6.
    correlation : float, default 0
        The known correlation of two sampling errors in one cluster, from 0 to below 1.
    omega_prior : optional
        Anything that ``tau_prior`` takes. By default it is ``tau_prior``.

    Returns
    -------
    Posterior
        Its quantiles, means and sds are right to 1e-8 of each interquartile range, or to 1e-6
        for counts. Counts with moderators or with an arm of 100% reach 1e-3, or 1e-2 with over
        three coefficients that are not subgroups under flat priors.

    Raises
    ------
    ValueError
        If the input is bad or the posterior is improper. The flat priors need three groups.
    ArithmeticError
        If an integral cannot reach its tolerance.

    Examples
    --------
    >>> import hiermeans as hm
    >>> post = hm.fit(hm.datasets.eight_schools())
    >>> round(post.theta["A"].median(), 1)
    10.2
    >>> counts = hm.datasets.bcg()
    >>> trials = hm.effects.log_risk_ratio(counts).join(counts["latitude"])
    >>> round(hm.fit(trials, moderators="latitude").beta["latitude"].median(), 3)
    -0.029
    >>> round(hm.fit(hm.datasets.catheters(), likelihood="binomial").mu.median(), 2)
    -1.4
    """
    arrays = {"estimate": estimate, "se": se, "variance": variance, "labels": labels}
    if data is None and likelihood == "normal" and measure is None:
        labels, data_model = validate_arrays(**arrays)
    elif data is None or any(values is not None for values in arrays.values()):
        raise ValueError(
            "Pass a table, or estimate= with se= and labels=, but not both. "
            "A likelihood or a measure of counts needs a table of counts."
        )
    else:
        labels, data_model = validate_table(data, likelihood, measure)
    design = None
    if moderators is not None and not (isinstance(moderators, list | tuple) and not moderators):
        if data is None:
            raise ValueError("Moderators are columns of a table. Pass one, with estimate and se.")
        design = Design(data, labels, moderators)
    beta_priors = _validate_beta_priors(design, mu_prior, beta_prior)
    component_priors = {"tau": _validate_tau(tau, tau_prior)}
    clusters = validate_clusters(data, labels, data_model, cluster, correlation)
    if clusters:
        if tau == math.inf:
            raise ValueError("With cluster=, tau must be finite. For no pooling, omit cluster=.")
        component_priors["omega"] = _validate_omega_prior(omega_prior, tau_prior)
    elif omega_prior is not None:
        raise ValueError("omega_prior is for the sd within clusters. Name them with cluster=.")
    inputs = Inputs(labels, data_model, design, component_priors, beta_priors, clusters)
    return create_posterior(inputs)


def create_posterior(inputs: Inputs) -> Posterior:
    """Return the posterior of validated inputs."""
    return NestedPosterior(inputs) if inputs.clusters else Posterior(inputs)


def _validate_omega_prior(prior: Any, default: Any) -> TauPrior:
    try:
        return validate_tau_prior(default if prior is None else prior)
    except ValueError as error:
        raise ValueError(f"omega_prior has the same rules as tau_prior: {error}") from None


def _validate_tau(tau: Any, prior: Any) -> float | TauPrior:
    if tau is None:
        return validate_tau_prior(prior)
    if prior is not None:
        raise ValueError("There are both tau and tau_prior. Fix tau or give it a prior, not both.")
    if not isinstance(tau, Real) or not float(tau) >= 0:
        raise ValueError(
            f"tau must be one number from 0 to inf, not {tau!r}. For a prior, use tau_prior=."
        )
    return float(tau)


def _validate_beta_priors(design: Design | None, mu_prior: Any, priors: Any) -> dict[int, tuple]:
    if design is None:
        if priors is not None:
            raise ValueError("beta_prior is for moderators. Without them, use mu_prior.")
        return {} if mu_prior is None else {0: validate_normal_prior(mu_prior, "mu_prior")}
    example = f'beta_prior={{"{design.names[-1]}": scipy.stats.norm(0, 1)}}'
    if mu_prior is not None:
        raise ValueError(f"With moderators there is no mu, and so no mu_prior. Use {example}.")
    priors = {} if priors is None else priors
    if not isinstance(priors, Mapping) or not set(priors) <= set(design.names):
        actual = list(priors) if isinstance(priors, Mapping) else type(priors).__name__
        raise ValueError(
            f"beta_prior takes keys from {design.names}, as in {example}, not {actual}."
        )
    return {
        k: validate_normal_prior(priors[name], f"beta_prior[{name!r}]")
        for k, name in enumerate(design.names)
        if priors.get(name) is not None
    }

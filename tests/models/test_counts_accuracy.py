"""The binomial likelihood against stored values and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import hiermeans as hm
from tests import reference_cases as cases
from tests.models.count_cases import (
    CATHETERS,
    PROPER_PRIORS,
    REFERENCE,
    GridPosterior,
    compute_log_pmf,
    compute_sinc_cdf,
    fit_counts,
)
from tests.reference_cases import PROBS

PUBLISHED = {
    "rat_tumours.csv": hm.datasets.rat_tumours(),
    "beta_blockers.csv": hm.datasets.beta_blockers(),
    "metafor/nielweise2007.csv": CATHETERS,
}


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values(name):
    case = REFERENCE[name]
    data, prior = case["data"], case["tau_prior"]
    post = fit_counts(
        PUBLISHED[data] if isinstance(data, str) else data,
        tau_prior=prior and getattr(stats, prior[0])(scale=prior[1]),
        mu_prior=case["mu_prior"] and stats.norm(*case["mu_prior"]),
    )
    table = post.summary()
    for row in "mu", "tau", "theta_new":
        cases.assert_matches(case[row], 1e-6, getattr(post, row), table.loc[row])
    for j, expected in case["theta"].items():
        theta = post.theta[post.labels[int(j)]]
        cases.assert_matches(expected, 1e-6, theta, table.iloc[3 + int(j)])
        assert_allclose(
            [theta.cdf(expected[2:]), 1 - theta.sf(expected[2:])], [PROBS] * 2, atol=1e-6
        )
    if "log_marginal_likelihood" in case:
        assert abs(post.log_marginal_likelihood() - case["log_marginal_likelihood"]) < 1e-6


EDGE_CASES = {
    "zeros in one arm or both": [[0, 30, 4, 31], [3, 50, 0, 48], [0, 9, 0, 12], [5, 5, 2, 7]],
    "very unequal arms": [[1, 8, 30, 2000], [40, 3000, 1, 11], [0, 5, 90, 900], [2, 9, 1, 500]],
    "none and all": [[0, 40], [6, 6], [1, 2], [30, 200], [0, 1]],
    "60,000 beside 40": [
        [700, 30_000, 800, 30_000],
        [2, 20, 6, 20],
        [0, 20, 1, 20],
        [9, 20, 5, 20],
    ],
}


@pytest.mark.parametrize("rows", EDGE_CASES.values(), ids=EDGE_CASES)
@pytest.mark.slow
def test_edge_cases_match_brute_force(rows):
    post = fit_counts(rows, **PROPER_PRIORS)
    reference = GridPosterior(rows)
    table = post.summary()
    for (_, row), mass in zip(table.drop("tau").iterrows(), reference.mass, strict=True):
        mean = reference.x @ mass
        quantiles = row.to_numpy()[2:]
        iqr = row["75%"] - row["25%"]
        density = np.interp(quantiles, reference.x, mass / reference.step)
        errors = [
            *(compute_sinc_cdf(reference.x, mass, quantiles) - PROBS) / density,
            row["mean"] - mean,
        ]
        errors.append(row["sd"] - np.sqrt((reference.x - mean) ** 2 @ mass))
        assert np.abs(errors).max() < 1e-6 * iqr
    mirrored = (
        np.r_[-reference.u[::-1], reference.u],
        np.r_[reference.u_mass[::-1], reference.u_mass],
    )
    u = np.arcsinh(post.tau.ppf(PROBS) / 0.05)
    assert_allclose(compute_sinc_cdf(*mirrored, u) - 1, PROBS, rtol=0, atol=2e-7)

    mass = reference.mass[2:]
    logs = reference.logs[:-1]
    mean = (mass * logs).sum(axis=1)
    at_mean = [
        compute_log_pmf(*pair)[0] for pair in zip(rows, (mass @ reference.x)[:, None], strict=True)
    ]
    expected = {
        "loo": -2 * reference.loo.sum(),
        "-2lppd": -2 * np.log((mass * np.exp(logs)).sum(axis=1)).sum(),
        "p_waic2": (mass * (logs - mean[:, None]) ** 2).sum(),
        "p_dic": 2 * np.sum(at_mean - mean),
    }
    actual = hm.compare({"fit": post})["fit"]
    assert_allclose(actual[list(expected)], list(expected.values()), rtol=0, atol=1e-6)


@pytest.mark.slow
def test_a_small_fixed_tau_against_studies_far_apart():
    rows = [[100, 20_000], [9000, 20_000], [2500, 9000], [0, 3000]]
    tau = 0.02
    post = fit_counts(rows, tau=tau)
    mu = post.mu.median() + np.linspace(-0.12, 0.12, 61)
    theta = mu[30] + np.arange(-1.6, 1.6, 0.004)
    joint = np.array([compute_log_pmf(row, theta) for row in rows])[:, None]
    joint = joint + stats.norm.logpdf(theta, mu[:, None], tau)
    likelihood = special.logsumexp(joint, axis=2, keepdims=True)
    weight = special.softmax(likelihood.sum(axis=0)[:, 0])
    expected = [weight @ mu, *np.exp(joint - likelihood) @ theta @ weight]
    assert_allclose(post.summary()["mean"].drop(["tau", "theta_new"]), expected, rtol=0, atol=2e-8)
    assert_allclose(post.given_tau(tau).theta_mean.iloc[0], expected[1:], rtol=0, atol=2e-8)


def test_maximum_log_likelihood_matches_metafor():
    # rma.glmm(model="CM.EL") gives mu -1.35316, tau^2 0.69346 and a log likelihood of -24.94446.
    post = fit_counts(CATHETERS, tau=np.sqrt(0.69346), mu_prior=stats.norm(-1.35316, 1e-6))
    assert abs(post.log_marginal_likelihood() + 24.94446) < 1e-5


def test_no_events_at_all_under_a_vague_prior():
    post = fit_counts([[0, 10]] * 3, tau=0.05, mu_prior=stats.norm(0, 100))
    mu, z = np.arange(-800, 10, 0.1), np.linspace(-7, 7, 29)
    likelihood = special.expit(-mu[:, None] - 0.05 * z) ** 10 @ special.softmax(-(z**2) / 2)
    assert_allclose(post.mu.mean(), np.average(mu, weights=likelihood**3 * np.exp(-(mu**2) / 2e4)))

"""The binomial likelihood's calibration, draws and replicates, by seeded simulation."""

import numpy as np
import pytest
from scipy import special, stats

import hiermeans as hm
from tests.models.count_cases import PROPER_PRIORS, REFERENCE, fit_counts


@pytest.mark.parametrize("two_arms", [False, True])
@pytest.mark.slow
def test_simulation_based_calibration(two_arms):
    rng = np.random.default_rng(3)
    ranks = []
    for _ in range(60):
        mu = rng.normal(0, 2)
        tau = abs(rng.normal(0, 0.5))
        theta = rng.normal(mu, tau, 4)
        sizes = rng.integers(3, 40, 4)
        rows = np.column_stack([rng.binomial(sizes, special.expit(theta)), sizes])
        if two_arms:
            treated = rng.binomial(sizes, special.expit(theta - 2))
            rows = np.column_stack(
                [treated, sizes, rng.binomial(30, special.expit(-2), 4), [30] * 4]
            )
        post = fit_counts(rows.tolist(), **PROPER_PRIORS)
        ranks.append([post.mu.cdf(mu), post.tau.cdf(tau), post.theta[0].cdf(theta[0])])
    assert (stats.kstest(ranks, "uniform").pvalue > 0.01).all()
    # The same ranks expose a posterior that is half as wide as it should be.
    assert (stats.kstest(special.ndtr(2 * special.ndtri(ranks)), "uniform").pvalue < 0.05).any()


@pytest.mark.parametrize("name", ["three informative studies, flat", "proportions at both ends"])
@pytest.mark.slow
def test_draws_follow_the_exact_marginals(name):
    post = fit_counts(REFERENCE[name]["data"])
    draws = post.sample(20_000, rng=1)
    for row in "tau", "mu", "theta_new":
        assert stats.kstest(getattr(draws, row), getattr(post, row).cdf).pvalue > 1e-3
    for label, column in draws.theta.items():
        assert stats.kstest(column, post.theta[label].cdf).pvalue > 1e-3


@pytest.mark.parametrize("row", [[3, 20], [1, 20, 0, 9], [3, 20, 9, 25], [300, 2000, 900, 2500]])
def test_replicates_follow_the_likelihood(row):
    post = fit_counts([row], tau=0, mu_prior=stats.norm(-1, 1e-4))
    events = hm.replicate(post, 20_000, rng=2)[0]
    reference = stats.binom(20, special.expit(-1))
    if len(row) == 4:
        reference = stats.nchypergeom_fisher(row[1] + row[3], row[1], row[0] + row[2], np.exp(-1))
    points = np.unique(events)
    assert np.abs(stats.ecdf(events).cdf.evaluate(points) - reference.cdf(points)).max() < 0.012
    check = hm.predictive_check(post, np.max, rng=3)
    assert check.observed == row[0]
    assert abs(check.p_value - reference.sf(row[0] - 1)) < 4 * check.mcse

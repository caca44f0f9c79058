"""The binomial likelihood's symmetries, limiting cases and validation."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import hiermeans as hm
from tests import reference_cases as cases
from tests.models.count_cases import (
    ARMS,
    CATHETERS,
    PROPER_PRIORS,
    compute_log_pmf,
    fit_counts,
)
from tests.reference_cases import PROBS


def test_swapping_the_arms_mirrors_the_posterior():
    table = fit_counts(CATHETERS[ARMS].set_axis(ARMS[2:] + ARMS[:2], axis=1)).summary().drop("tau")
    table.iloc[:, 2:] = -table.to_numpy()[:, :1:-1]
    table["mean"] *= -1
    cases.assert_summaries_close(table, fit_counts(CATHETERS).summary().drop("tau"), 1e-6)


@pytest.mark.slow
def test_large_counts_approach_the_normal_fit():
    differences = []
    for factor in 10, 1000:
        counts = hm.datasets.beta_blockers()[:8] * factor
        expected = hm.fit(hm.effects.log_odds_ratio(counts)).summary()
        differences.append((fit_counts(counts).summary() - expected).abs().max(axis=None))
    assert differences[1] < differences[0] / 30 < 1e-3


def test_a_study_with_no_events_changes_nothing():
    full = fit_counts(CATHETERS)
    reduced = fit_counts(CATHETERS.drop(CATHETERS.index[14]))
    table = full.summary()
    cases.assert_summaries_close(table.loc[reduced.summary().index], reduced.summary(), 1e-6)
    assert_allclose(table.iloc[3 + 14], table.loc["theta_new"], rtol=0, atol=1e-6)
    assert_allclose(full.i_squared.median(), reduced.i_squared.median(), rtol=1e-6)
    assert full.data.iloc[14].isna().all()
    assert full.weights().iloc[14] < 1e-30
    assert_allclose(hm.compare_pointwise({"fit": full}).iloc[14], 0, atol=1e-7)


def test_own_estimates_are_infinite_or_nan_for_zero_cells():
    unpooled = fit_counts(
        [[7, 50, 15, 48], [0, 40, 5, 42], [3, 9, 0, 9], [0, 9, 0, 9]], **PROPER_PRIORS
    ).own_estimates()
    assert_allclose(
        unpooled.loc[0, "estimate"],
        np.log(stats.contingency.odds_ratio([[7, 43], [15, 33]]).statistic),
    )
    log_likelihoods = compute_log_pmf([7, 50, 15, 48], unpooled.loc[0].to_numpy())
    assert_allclose(2 * (log_likelihoods[1] - log_likelihoods[::2]), stats.chi2.ppf(0.95, 1))
    fisher = stats.contingency.odds_ratio([[0, 40], [5, 37]]).confidence_interval()
    assert_allclose(unpooled.loc[1, "upper"], np.log(fisher.high), rtol=0, atol=1e-7)
    assert unpooled.iloc[1, :2].tolist() == (-unpooled.iloc[2, 1:]).tolist() == [-np.inf] * 2
    assert_allclose(unpooled.loc[3], [-np.inf, np.nan, np.inf])


def test_complete_and_no_pooling():
    rows = [[4, 15], [1, 3], [250, 1000]]
    table = hm.compare({tau: fit_counts(rows, tau=tau) for tau in (0, np.inf)})
    events, total = np.transpose(rows)
    max_log_likelihoods = [
        stats.binom.logpmf(events, total, p).sum() for p in (255 / 1018, events / total)
    ]
    assert_allclose(
        table.loc["aic"], -2 * np.array(max_log_likelihoods) + [2, 6], rtol=0, atol=1e-6
    )
    # A flat prior for the logit makes each proportion beta.
    for tau, a, b in (0, 255, 763), (np.inf, 1, 2):
        actual = fit_counts(rows, tau=tau).theta[1].ppf(PROBS)
        assert_allclose(actual, special.logit(stats.beta(a, b).ppf(PROBS)), rtol=0, atol=1e-7)


def test_bayes_factor_for_no_effect_is_the_ratio_of_densities():
    post = fit_counts(CATHETERS[:6], **PROPER_PRIORS)
    ratios = [
        post.mu.pdf(0) / PROPER_PRIORS["mu_prior"].pdf(0),
        post.tau.pdf(0) / PROPER_PRIORS["tau_prior"].pdf(0),
    ]
    assert_allclose(post.bayes_factors(), ratios, rtol=1e-5)


def test_only_informative_studies_give_moments():
    table = fit_counts([[2, 9], [3, 9], [5, 9], [0, 9], [9, 9]]).summary()
    assert_allclose(table["mean"].iloc[[0, 1, 2, 6, 7]], [np.nan, np.inf, np.nan, -np.inf, np.inf])
    assert np.isfinite(table["sd"]).tolist() == [False] * 3 + [True] * 3 + [False] * 2


def test_pickle_round_trip_preserves_the_counts():
    post = fit_counts(CATHETERS[:5], **PROPER_PRIORS)
    cases.assert_summaries_close(pickle.loads(pickle.dumps(post)).summary(), post.summary(), 0)
    assert post.counts.equals(CATHETERS[ARMS][:5])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[2, 9], [3, 9], [0, 9], [9, 9]], {}, "improper: 2 studies with no zero.*at least 3"),
        ([[0, 9, 1, 9]] * 5, {"tau_prior": stats.expon()}, "improper.*from below.*mu_prior"),
        ([[9, 9]] * 5, {"tau": 1}, "improper.*from above"),
        ([[0, 9], [9, 9]], {"tau_prior": stats.halfcauchy()}, "improper"),
        ([[0, 9], [3, 9]], {"tau": np.inf}, "improper"),
        ([[10, 9], [1.5, 9]], {}, "must not exceed(.|\n)*whole number"),
        ([[1, 10**10]], {}, "limit is 1,000,000,000"),
        ([[1, 9]] * 50_001, {}, "limit is 50,000"),
        (hm.datasets.eight_schools(), {}, "needs the columns"),
    ],
)
def test_invalid_or_improper_counts_are_rejected(rows, options, message):
    with pytest.raises(ValueError, match=message):
        fit_counts(rows, **options)


def test_methods_of_the_normal_model_are_rejected():
    post = fit_counts(CATHETERS[:5], **PROPER_PRIORS)
    with pytest.raises(ValueError, match=r"post\.sample"):
        post.prob_max_exceeds(0)
    with pytest.raises(ValueError, match="different likelihoods"):
        hm.compare({"exact": post, "normal": hm.fit(post.data)})


def test_one_informative_study_under_a_heavy_tail():
    # With one study and a flat mu, the likelihood of tau is flat and theta is unpooled.
    prior = stats.halfcauchy(scale=0.5)
    post = fit_counts([[3, 76]], tau_prior=prior)
    assert_allclose(post.tau.ppf(PROBS), prior.ppf(PROBS), rtol=1e-6)
    unpooled = special.logit(stats.beta(3, 73).ppf(PROBS))
    assert_allclose(post.theta[0].ppf(PROBS), unpooled, rtol=0, atol=1e-6)
    sds = post.given_tau([0, 0.11, 1e9]).theta_sd
    assert_allclose(sds, np.sqrt(special.polygamma(1, [3, 73]).sum()), rtol=1e-6)


def test_rare_events_in_huge_populations_have_the_poisson_limit():
    small, large = (
        fit_counts([[k, n] for k in (1, 5, 0, 30)], tau_prior=stats.expon()) for n in (1e8, 1e9)
    )
    assert_allclose(small.mu.ppf(PROBS) - np.log(10), large.mu.ppf(PROBS), rtol=0, atol=1e-6)
    conditional = large.given_tau(np.inf)
    assert_allclose(
        conditional.theta_mean.iloc[0] + np.log(1e9),
        [*special.digamma([1, 5]), -np.inf, special.digamma(30)],
        atol=1e-6,
    )
    assert conditional.theta_sd.iloc[0, 2] == np.inf


def test_trials_of_one_person_are_symmetric():
    table = fit_counts([[1, 1], [0, 1]] * 2, tau_prior=stats.halfnorm()).summary()
    assert_allclose(table.loc[["mu", "theta_new"], ["mean", "50%"]], 0, atol=1e-6)


def test_dic_needs_every_theta_to_have_a_mean():
    table = hm.compare({"fit": fit_counts([[2, 9], [3, 9], [5, 9], [0, 9]])})["fit"]
    assert table[["dic", "waic", "loo"]].isna().tolist() == [True, False, True]

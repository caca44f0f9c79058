"""The two checks, by seeded simulation for false alarms and for power."""

import numpy as np
import pytest
from scipy import stats

import hiermeans as hm
from hiermeans import report
from tests.report.cases import make_estimates
from tests.report.simulation import TRUE_PARAMETERS, simulate_review


@pytest.fixture
def simulate_p_values(monkeypatch):
    """Simulate reviews, and give each one's p-values for the outlier and for the funnel."""
    monkeypatch.setattr(report.diagnostics, "MAX_DRAWS", 300)

    def simulate_reviews(measure, review_count, exact=False, **design):
        rng, rows = np.random.default_rng(1), []
        for seed in range(review_count):
            table = simulate_review(measure, rng, **design)
            effect = report.MEASURES[measure].effect
            post = hm.fit(table, likelihood="binomial") if exact else hm.fit(effect(table))
            rows.append(report.model_checks(post, sizes=table, rng=seed)["p_value"])
        return np.transpose(rows)

    return simulate_reviews


@pytest.mark.filterwarnings("ignore:Added 0.5", "ignore:The counts are too small")
@pytest.mark.parametrize("measure", TRUE_PARAMETERS)
@pytest.mark.slow
def test_false_alarms_and_power(simulate_p_values, measure):
    outlier, funnel = np.c_[
        simulate_p_values(measure, 200), simulate_p_values(measure, 200, sizes=(40, 1000))
    ]
    assert np.mean((outlier < 0.05) | (outlier > 0.995)) <= 0.08
    assert 0.02 <= np.mean(funnel < 0.05) <= 0.08
    for check, violation in enumerate(["outlier", "asymmetry"]):
        assert (
            np.mean(
                simulate_p_values(measure, 15, sizes=(40, 1000), violation=violation)[check] < 0.05
            )
            >= 0.8
        )


@pytest.mark.parametrize("measure", ["odds ratio", "proportion"])
@pytest.mark.slow
def test_false_alarms_and_power_on_the_exact_likelihood(simulate_p_values, measure):
    # With 500 reviews a rate has a standard error of 1%, enough to tell 5% from 8%.
    outlier, funnel = simulate_p_values(
        measure, 500, exact=True, sizes=(30, 300), risk=(0.05, 0.15)
    )
    assert np.mean((outlier < 0.05) | (outlier > 0.995)) <= 0.08
    assert np.mean(funnel < 0.05) <= 0.08
    for check, violation in enumerate(["outlier", "asymmetry"]):
        actual = (
            simulate_p_values(measure, 5, exact=True, sizes=(40, 1000), violation=violation)[check]
            < 0.05
        )
        assert actual.mean() >= 0.8


def test_outliers_are_named(analyse_csv):
    y = np.random.default_rng(1).normal(size=100)
    y[[21, 77]] = 7, -9
    analysis = analyse_csv(make_estimates(y, 0.5))
    assert report.conclusions(analysis)["checks"].startswith("The checks found S77 and S21 farther")
    assert analysis.checks["observed"].item() == pytest.approx(np.abs(stats.zscore(y)).max())


@pytest.mark.parametrize(("sign", "side"), [(1, "higher"), (-1, "lower")])
@pytest.mark.slow
def test_small_studies_are_named_only_if_the_sizes_are_known(analyse_csv, sign, side):
    n = np.geomspace(10, 1000, 30).round()
    table = make_estimates(
        sign * np.random.default_rng(1).normal(3 * n**-0.5, n**-0.5 / 2), n**-0.5
    )
    sections = report.conclusions(analyse_csv(table))["checks"]
    assert f"Studies with larger standard errors gave {side} estimates" in sections
    assert "mall" not in sections
    sections = report.conclusions(analyse_csv(table.assign(n=n)))["checks"]
    assert f"Smaller studies gave {side} estimates" in sections


def test_equal_sizes_have_no_funnel_check():
    table = simulate_review(
        "standardised mean difference", np.random.default_rng(1), sizes=(50.1, 50.2)
    )
    analysis = report.analyse(table, "standardised mean difference")
    assert list(analysis.checks.index) == ["the most outlying study"]


def test_identical_estimates_are_not_called_clusters(analyse_csv):
    sections = report.conclusions(analyse_csv(make_estimates([0.3] * 6, np.linspace(0.1, 0.2, 6))))
    assert sections["checks"].endswith("6 studies that it fits exactly.")


def test_asymmetry_is_a_correlation_whose_weights_depend_on_size_alone():
    table = simulate_review("odds ratio", np.random.default_rng(1), sizes=(200, 2000))
    post = hm.fit(hm.effects.log_odds_ratio(table))
    x = np.sqrt(2 / table["treated_total"])
    weights = 1 / ((x * np.median(post.data["se"] / x)) ** 2 + post.tau.median() ** 2)
    covariance = np.cov(x, post.data["estimate"], aweights=weights)
    observed = report.model_checks(post, sizes=table, rng=1)["observed"].iloc[1]
    assert observed == pytest.approx(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hiermeans as hm
from tests import reference_cases as cases
from tests.hard_cases import KINDS, compute_criteria_errors, generate_hard_case

SCHOOLS = hm.datasets.eight_schools()


@pytest.mark.parametrize("name", [name for name, case in cases.EXACT.items() if "criteria" in case])
def test_reference_values(name):
    table = hm.compare(cases.load_data(name))
    for model, expected in cases.EXACT[name]["criteria"].items():
        assert_allclose(
            table.loc[list(expected), model], list(expected.values()), rtol=0, atol=1e-7
        )


def test_pointwise_values_and_differences():
    hierarchical = -2 * np.array(cases.EXACT["eight schools"]["loo_pointwise"])
    actual = hm.compare_pointwise(SCHOOLS)
    assert_allclose(actual["hierarchical"], hierarchical, rtol=0, atol=1e-7)
    pooled = []
    for label, (y, se) in SCHOOLS.iterrows():
        others = SCHOOLS.drop(label)
        mean, precision = np.average(others["estimate"], weights=others["se"] ** -2, returned=True)
        pooled.append(-2 * stats.norm.logpdf(y, mean, np.sqrt(se**2 + 1 / precision)))
    differences = hierarchical - pooled
    expected = [[np.nan, np.nan], [0, 0], [differences.sum(), np.sqrt(8) * differences.std(ddof=1)]]
    assert_allclose(hm.compare_differences(SCHOOLS), expected, atol=1e-7)
    assert_allclose(hm.compare_pointwise(SCHOOLS, "waic").sum(), hm.compare(SCHOOLS).loc["waic"])


@pytest.mark.parametrize("size", [2, 4, 9])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_hard_cases_against_brute_force(kind, size):
    for seed in range(2):
        assert max(compute_criteria_errors(generate_hard_case(kind, seed, size))) < 1e-8, seed


@pytest.mark.parametrize("outlier_events", [300, 600, 900])
@pytest.mark.parametrize("moderators", [None, "ward"])
def test_pooled_lppd_of_an_outlying_count_is_beta_binomial(outlier_events, moderators):
    events = np.array([outlier_events, *range(90, 109)])
    data = pd.DataFrame({"events": events, "total": 1000, "ward": ["a", "b"] * 10})
    pools = data["ward"] if moderators else np.zeros(len(data))
    sums = data[["events", "total"]].groupby(pools).transform("sum")
    # A flat prior on the logit is the Beta(0, 0) prior on the risk.
    expected = stats.betabinom.logpmf(events, 1000, sums["events"], sums["total"] - sums["events"])
    post = hm.fit(data, likelihood="binomial", tau=0, moderators=moderators)
    actual = hm.compare({"pooled": post}).loc["-2lppd", "pooled"]
    assert actual == pytest.approx(-2 * expected.sum(), abs=1e-3)


def test_undefined_cells_are_nan():
    missing = hm.compare(SCHOOLS).isna().stack()
    assert set(missing[missing].index) == {
        *((row, "hierarchical") for row in ("-2lpd_mle", "k", "aic")),
        *((row, "no pooling") for row in ("p_loo", "loo")),
    }
    three_schools = hm.compare(SCHOOLS[:3])
    assert three_schools.loc["loo"].isna().tolist() == [True, False, True]
    assert np.isfinite(three_schools.loc["waic"]).all()
    assert hm.compare(SCHOOLS[:1], tau_prior=stats.expon()).loc["loo"].isna().all()


def test_one_study_is_predicted_by_the_priors():
    priors = {"tau_prior": stats.expon(scale=0.1), "mu_prior": stats.norm(0, 1000)}
    loo = hm.compare(SCHOOLS[:1], **priors).loc["loo"]
    assert_allclose(loo["complete pooling"], -2 * stats.norm.logpdf(28, 0, np.hypot(15, 1000)))
    mean = stats.expon(scale=0.1).expect(
        lambda tau: stats.norm.pdf(28, 0, np.sqrt(15**2 + 1000**2 + tau**2)), epsabs=1e-14
    )
    assert_allclose(loo["hierarchical"], -2 * np.log(mean), rtol=1e-9)


def test_mu_prior_applies_to_complete_pooling_but_not_to_its_aic():
    flat = hm.compare(SCHOOLS)
    proper = hm.compare(SCHOOLS, mu_prior=stats.norm(0, 2))
    precision = np.sum(SCHOOLS["se"] ** -2)
    assert_allclose(proper.loc["p_dic", "complete pooling"], precision / (precision + 1 / 4))
    pd.testing.assert_series_equal(proper.loc["aic"], flat.loc["aic"])


def test_unknown_criterion_is_rejected():
    with pytest.raises(ValueError, match="'bic'"):
        hm.compare_pointwise(SCHOOLS, "bic")
    with pytest.raises(ValueError, match="'p_loo'"):
        hm.compare_differences(SCHOOLS, "p_loo")


def test_named_fits_match_the_reference_criteria():
    fits = {"common": hm.fit(SCHOOLS, tau=0), 7: hm.fit(SCHOOLS), "fixed": hm.fit(SCHOOLS, tau=5)}
    table = hm.compare(fits)
    assert table.columns.tolist() == ["common", 7, "fixed"]
    for column, model in ("common", "complete pooling"), (7, "hierarchical"):
        expected = cases.EXACT["eight schools"]["criteria"][model]
        assert_allclose(table.loc[list(expected), column], list(expected.values()), atol=1e-7)
    assert np.isnan(table.loc["aic", "fixed"])


@pytest.mark.parametrize("compare", [hm.compare, hm.compare_pointwise, hm.compare_differences])
def test_tables_state_their_scale_and_direction(compare):
    for text in repr(compare(SCHOOLS)), compare(SCHOOLS)._repr_html_():
        assert "deviance scale, lower is better" in text


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (hm.fit(SCHOOLS[::-1]), {}, "different data"),
        (hm.fit(SCHOOLS * 1.001), {}, "different data"),
        (hm.fit(SCHOOLS[1:]), {}, "different data"),
        (SCHOOLS, {}, "fits by name"),
        (hm.fit(SCHOOLS), {"mu_prior": stats.norm()}, "its own priors"),
    ],
)
def test_incomparable_fits_are_rejected(other, options, message):
    with pytest.raises(ValueError, match=message):
        hm.compare({"a": hm.fit(SCHOOLS), "b": other}, **options)

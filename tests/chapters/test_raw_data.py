"""The chapter on raw data and heavy tails, against brute force and BDA3's printed values."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hiermeans as hm
from tests.chapters.figure_data import get_axes, get_xy
from tools import ROOT

REFERENCE = json.loads((ROOT / "tests/reference/extensions.json").read_text("utf-8"))
COAGULATION = REFERENCE["coagulation"]
SCHOOLS = REFERENCE["eight schools, t population with 4 degrees of freedom"]
ROWS = ["theta A", "theta B", "theta C", "theta D", "mu", "sigma", "tau"]
THETAS = np.arange(-200, 300)


def integrate_moments(likelihoods, population):
    """Return each theta's mean and sd by sums over `THETAS`, without the scale mixture."""
    offsets = np.arange(-500.5, 501)
    mus = np.arange(-100, 200, 2)
    bin_indices = THETAS - mus[:, None] + 500
    mass = np.zeros_like(likelihoods)
    for tau in np.geomspace(0.001, 500, 60):
        bin_probabilities = np.diff(population.cdf(offsets / tau))[bin_indices]
        marginals = bin_probabilities @ likelihoods
        other_marginals = marginals.prod(axis=1, keepdims=True) / marginals
        mass += tau * likelihoods * (bin_probabilities.T @ other_marginals)
    mean = THETAS @ mass / mass.sum(axis=0)
    sd = np.sqrt(THETAS**2 @ mass / mass.sum(axis=0) - mean**2)
    return np.array([mean, sd])


def test_data_match_table_11_2():
    by_diet = hm.datasets.coagulation().groupby("diet")["time"]
    assert by_diet.agg(list).to_dict() == COAGULATION["data"]


def test_table_11_3_matches_the_exact_quantiles(chapter):
    expected = np.array([COAGULATION["exact"][row] for row in ROWS])
    assert chapter["table_11_3"].to_numpy() == pytest.approx(expected, rel=1e-3)


def test_table_11_3_differs_from_the_printed_table_in_one_entry(chapter):
    printed = hm.book.printed.table_11_3.loc[ROWS].to_numpy()
    differs = np.abs(chapter["table_11_3"].to_numpy() - printed) > 0.5
    assert printed[differs].tolist() == [56.9]


def test_t_population_gives_the_exact_moments(chapter):
    expected = np.array(list(SCHOOLS["exact mean and sd"].values()))
    assert pytest.approx(expected, rel=1e-3) == chapter["compute_moments"](chapter["t_fit"]).T


def test_table_17_1_is_within_the_stated_distance_of_the_printed_table(chapter):
    printed = hm.book.printed.table_17_1.to_numpy()
    assert np.abs(chapter["table_17_1"].to_numpy() - printed).max() < 2.5


@pytest.mark.parametrize("nu", [1, 4])
def test_moments_with_an_outlier_match_sums_over_the_t_density(chapter, nu):
    y, se = chapter["outlier_data"].to_numpy().T
    expected = integrate_moments(stats.norm.pdf(y, THETAS[:, None], se), stats.t(nu))
    actual = chapter["moments"][f"t population, ν = {nu}"]
    assert actual == pytest.approx(expected, abs=0.02)


def test_t_likelihood_shrinks_the_outlier_more_and_the_t_population_less(chapter):
    moments = chapter["moments"]
    y, se = chapter["outlier_data"].to_numpy().T
    likelihoods = stats.t.pdf(y, 4, THETAS[:, None], se)
    expected = integrate_moments(likelihoods, stats.norm)
    assert moments["t likelihood, ν = 4"] == pytest.approx(expected, abs=0.02)
    assert expected[0, 0] < moments["normal"][0, 0] < moments["t population, ν = 4"][0, 0]


@pytest.mark.parametrize("name", ["normal", "t population, ν = 4", "t likelihood, ν = 4"])
def test_plotted_density_of_school_a_has_the_tabulated_mean(chapter, name):
    theta, density = get_xy(chapter.get_figure("school A's true effect"), name)
    assert np.trapezoid(density, theta) == pytest.approx(1, abs=0.005)
    # The axis omits up to 0.5% of the probability.
    mean = np.average(theta, weights=density)
    assert mean == pytest.approx(chapter["moments"][name][0, 0], abs=0.5)


def test_plug_in_coverage_matches_the_t_prediction_and_averaging_is_nominal(chapter):
    for predicted, plug_in, averaged in chapter["coverage"].values():
        assert plug_in == pytest.approx(predicted, abs=0.02)
        assert averaged == pytest.approx(0.95, abs=0.02)


def test_only_the_cauchy_population_bounds_the_influence_of_an_outlier(chapter):
    ax = get_axes(chapter.get_figure("as school A's estimate grows"), "sd of C's effect")

    def get_increase(label):
        estimates, sds = get_xy(ax, label)
        return sds[-1] - np.interp(100, estimates, sds)

    assert abs(get_increase("ν = 1")) < 0.05
    assert get_increase("ν = 4") > 0.5
    assert get_increase("normal") > 0.5


def test_tau_grows_with_an_outlier_only_under_light_tails(chapter):
    medians = chapter.run_solution("raw-data-outvote")["medians"]
    at_1000, at_10000 = map(pd.Series, medians.values())
    assert (at_10000 / at_1000).tolist() == pytest.approx([1, 1, 10], rel=0.2)


@pytest.mark.parametrize(
    ("replacements", "scale"),
    [
        ({"shift = 0": "shift = 300"}, 1),
        ({"coagulation()": "coagulation().groupby('diet').head(2)"}, 1),
        ({"coagulation()": "coagulation().query('diet < \"D\"').eval('time = time / 1e6')"}, 1e-6),
    ],
)
def test_try_it_with_altered_data(chapter, replacements, scale):
    results = chapter.run_try_it(replacements)
    quantiles = results["intervals"]
    medians = quantiles["50%"].to_numpy()
    means = results["observations"].groupby("diet")["time"].mean()
    assert medians == pytest.approx(np.repeat(means.to_numpy(), 3), abs=1.5 * scale)
    left, right = get_axes(results.get_figure(), "mean time").get_xlim()
    assert left < medians.min()
    assert medians.max() < right
    widths = quantiles["97.5%"] - quantiles["2.5%"]
    for diet in means.index:
        assert widths[f"{diet}: σ unknown"] > widths[f"{diet}: s plugged in"]


def test_try_it_pools_the_other_diets_most_under_the_cauchy(chapter):
    quantiles = chapter.run_try_it({"shift = 0": "shift = -7"})["intervals"]
    widths = quantiles["97.5%"] - quantiles["2.5%"]
    for diet in "ACD":
        assert widths[widths.index.str.startswith(diet)].idxmin() == f"{diet}: Cauchy"


def test_t_grids_are_fine_enough_for_thirty_groups(chapter):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"estimate": rng.normal(500, 2, 30), "se": rng.uniform(0.5, 2, 30)})
    actual = chapter["compute_moments"](chapter["fit_t_model"](data, nu=1e4))
    assert actual == pytest.approx(chapter["get_moments"](hm.fit(data)), abs=0.005)

"""The calculations and figures of the chapter on model comparison."""

import json

import numpy as np
import pytest
from scipy import stats

import hiermeans as hm
from tests.brute_force import BruteForce
from tests.chapters.figure_data import get_xy
from tools import ROOT

EXACT = json.loads((ROOT / "tests/reference/exact.json").read_text("utf-8"))["eight schools"]
SCHOOLS = hm.datasets.eight_schools()
Y, SE = SCHOOLS["estimate"].to_numpy(), SCHOOLS["se"].to_numpy()


def compute_fixed_tau_loo(y, tau):
    """Return each school's leave-one-out deviance at a fixed `tau`, by refitting."""
    variance = SE**2 + tau**2
    log_densities = []
    for j in range(8):
        mean, precision = np.average(np.delete(y, j), 0, 1 / np.delete(variance, j), returned=True)
        log_densities.append(stats.norm.logpdf(y[j], mean, np.sqrt(1 / precision + variance[j])))
    return -2 * np.array(log_densities)


def compute_pooled_deviance(y, mu, tau):
    """Return complete pooling's expected deviance on new schools, in closed form."""
    mean, precision = np.average(y, weights=SE**-2, returned=True)
    variance = SE**2 + 1 / precision
    return np.sum(np.log(2 * np.pi * variance) + ((mean - mu) ** 2 + tau**2 + SE**2) / variance)


def compute_hierarchical_deviance(y, mu, tau):
    """Return the hierarchical model's expected deviance on new schools, by quadrature."""
    reference = BruteForce(y, SE, steps=60)
    z = np.linspace(-7, 7, 57)
    mean, sd = (
        np.asarray(part, float) for part in reference.compute_conditional_moments("theta_new")
    )
    total = 0
    for se in SE:
        y_new = mu + np.hypot(tau, se) * z[:, None]
        density = stats.norm.pdf(y_new, mean, np.hypot(sd, se)) @ reference.weights
        total += np.trapezoid(stats.norm.pdf(z) * np.log(density), z)
    return -2 * total


def compute_loo_differences(y):
    """Return each school's hierarchical deviance minus its pooled deviance, by refitting."""
    log_evidences = [BruteForce(np.delete(y, j), np.delete(SE, j)).log_evidence for j in range(8)]
    loo = -2 * (BruteForce(y, SE).log_evidence - np.array(log_evidences)).astype(float)
    return loo - compute_fixed_tau_loo(y, 0)


@pytest.mark.parametrize("model", ["no pooling", "complete pooling", "hierarchical"])
def test_simulated_criteria_match_the_exact_ones(chapter, model):
    tables = {"dic": chapter["dic_table"], "waic": chapter["waic_table"]}
    if model != "no pooling":  # LOO is undefined without pooling.
        tables["loo"] = chapter["loo_table"]
    for name, table in tables.items():
        # Four Monte Carlo errors of the noisiest entry, WAIC without pooling.
        assert table.loc[name, model] == pytest.approx(EXACT["criteria"][model][name], abs=0.15)


def test_table_7_1_names_each_row_of_compare(chapter):
    table = chapter["format_criteria"](chapter["exact"])
    assert table.index.is_unique
    assert table.index.intersection(chapter["exact"].index).tolist() == []
    for name in "dic", "waic", "loo":
        expected = EXACT["criteria"]["hierarchical"][name]
        assert table.loc[name.upper(), "hierarchical"] == f"{expected:.1f}"


@pytest.mark.parametrize("tau", [4, 16, 60])
def test_criteria_against_tau_match_linear_algebra(chapter, tau):
    # Under a flat prior on mu, only the contrasts of theta have a prior precision.
    covariance = np.linalg.inv(np.diag(SE**-2) + (np.eye(8) - 1 / 8) / tau**2)
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    weights /= weights.sum()
    theta = covariance @ (Y / SE**2) + np.sqrt(np.diag(covariance)) * z[:, None]
    log_p = stats.norm.logpdf(Y, theta, SE)
    penalty = weights @ log_p**2 - (weights @ log_p) ** 2
    waic = -2 * np.sum(np.log(weights @ np.exp(log_p)) - penalty)

    figure = chapter.get_figure("WAIC and LOO")
    labels = "WAIC: same schools", "LOO: new schools"
    actual = [np.interp(tau, *get_xy(figure, label)) for label in labels]
    assert actual == pytest.approx([waic, compute_fixed_tau_loo(Y, tau).sum()], abs=1e-7)


def test_loo_difference_and_its_standard_error(chapter):
    differences = -2 * np.array(EXACT["loo_pointwise"]) - compute_fixed_tau_loo(Y, 0)
    assert chapter["difference"] == pytest.approx(differences.sum(), abs=1e-7)
    assert chapter["difference_se"] == pytest.approx(8 * stats.sem(differences), abs=1e-7)


def test_simulated_studies_match_brute_force(chapter):
    data = np.random.default_rng(1).normal(8, np.hypot(10, SE), (3, 8))
    for y, run in zip(data, chapter["runs"][:3].itertuples(), strict=True):
        differences = compute_loo_differences(y)
        standard_error = 8 * stats.sem(differences)
        expected = compute_hierarchical_deviance(y, 8, 10) - compute_pooled_deviance(y, 8, 10)
        assert [run.loo, run.se] == pytest.approx([differences.sum(), standard_error], abs=1e-6)
        # The chapter averages over only 100 quantiles of tau.
        assert run.true == pytest.approx(expected, abs=0.05)
        assert run.covered == (abs(differences.sum() - expected) < 2 * standard_error)


def test_scatter_plot_has_the_true_difference_on_x_and_the_estimate_on_y(chapter):
    runs = chapter["runs"]
    figure = chapter.get_figure("each simulated study")
    for label, mask in {"within 2 se": runs["covered"], "further off": ~runs["covered"]}.items():
        np.testing.assert_array_equal(get_xy(figure, label).T, runs.loc[mask, ["true", "loo"]])


def test_try_it_with_altered_data(chapter):
    differences = chapter.run_try_it({"= 60": "= 150"})["my_differences"]["LOO"]["difference"]
    expected = -compute_loo_differences(np.r_[150, Y[1:]]).sum()
    assert differences["hierarchical"] == 0
    assert differences["complete pooling"] == pytest.approx(expected)

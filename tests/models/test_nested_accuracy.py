"""The three-level posterior against stored references, dense matrices and simulation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import hiermeans as hm
from tests.models.dense_nested import DenseModel, simulate_table

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/nested.json").read_text("utf-8"))
PROBS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
HALF_NORMAL = stats.halfnorm(scale=1)


def fit_equivalent_model(dense, **options):
    priors = {k: stats.norm(*prior) for k, prior in dense.beta_priors.items()}
    if dense.moderators:
        names = ["Intercept", *dense.moderators]
        options |= {"moderators": list(dense.moderators)}
        options |= {"beta_prior": {names[k]: prior for k, prior in priors.items()}}
    elif priors:
        options["mu_prior"] = priors[0]
    options = {"tau_prior": dense.tau_prior, "omega_prior": dense.omega_prior} | options
    return hm.fit(dense.data, cluster="cluster", correlation=dense.correlation, **options)


def describe_marginal(marginal):
    return [marginal.mean(), marginal.std(), *marginal.ppf(PROBS)]


@pytest.mark.parametrize("name", [name for name in REFERENCE if name != "about"])
def test_stored_references(name):
    case = REFERENCE[name]
    data = getattr(hm.datasets, case["data"])().iloc[: case["first_rows"]]
    prior = case["prior"] and getattr(stats, case["prior"][0])(scale=case["prior"][1])
    options = {key: case[key] for key in ("cluster", "correlation", "moderators")}
    post = hm.fit(data, tau_prior=prior, **options)
    summary = post.summary()
    population = post.at(dict(data[case["moderators"]].iloc[0]))
    first_cluster = post.clusters.iloc[0]
    pairs = [
        *((summary.loc[key], case[key]) for key in ("tau", "omega")),
        (describe_marginal(population.mu), case["mu"]),
        (describe_marginal(population.theta_new), case["theta_new"]),
        (summary.loc[f"theta_cluster[{first_cluster}]"], case["theta_cluster"]["0"]),
        (describe_marginal(post.theta_cluster[first_cluster]), case["theta_cluster"]["0"]),
        *((summary.iloc[k], row) for k, row in enumerate(case["beta"])),
        *((summary.loc[f"theta[{data.index[int(j)]}]"], row) for j, row in case["theta"].items()),
    ]
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, 0, 1e-6 * (expected[5] - expected[3]))


OUTLIER = simulate_table([3] * 8, 0.3, 0.3, seed=5)
OUTLIER.loc[0, ["estimate", "se"]] = 40, 5
HARD_CASES = {
    "clusters of 1 and 100": DenseModel(
        simulate_table([1] * 8 + [100], 1, 0.5, 0.5), 0.5, step=0.07, max_u=9.5
    ),
    "correlation 0.9": DenseModel(simulate_table([2, 5, 1, 4] * 3, 1, 0.3, 0.9), 0.9, max_u=9),
    "tau near zero": DenseModel(simulate_table([3] * 12, 0, 2), max_u=9),
    "omega near zero": DenseModel(simulate_table([3] * 12, 3, 0), max_u=10),
    "fewest clusters": DenseModel(simulate_table([3, 2, 3], 1, 1), step=0.2, max_u=24),
    "one pair": DenseModel(simulate_table([2, 1, 1], 1, 1), step=0.2, max_u=26),
    "outlier": DenseModel(OUTLIER, max_u=10),
    "moderators": DenseModel(
        simulate_table([1, 4, 3] * 4, 1, 0.5, 0.4), 0.4, ("dose", "site"), max_u=10
    ),
    "normal priors": DenseModel(
        simulate_table([4, 2], 1, 0.5, 0.4),
        0.4,
        ("dose", "site"),
        HALF_NORMAL,
        stats.halfcauchy(scale=0.5),
        {0: (1, 2), 2: (0, 0.5)},
    ),
}


@pytest.mark.parametrize("name", HARD_CASES)
@pytest.mark.slow
def test_summary_against_dense_matrices(name):
    dense = HARD_CASES[name]
    summary = fit_equivalent_model(dense).summary()
    weights, tau, omega, means, sds = dense.build_mixtures()
    if not dense.moderators:
        means = np.insert(means, 1, means[:, 0], axis=1)
        sds = np.insert(sds, 1, np.sqrt(sds[:, 0] ** 2 + tau**2 + omega**2), axis=1)
    table = summary.drop(["tau", "omega"]).to_numpy()
    for row, mean, sd in zip(table, means.T, sds.T, strict=True):
        z = (row[2:, None] - mean) / sd
        density = np.exp(-z * z / 2) / sd @ weights / np.sqrt(2 * np.pi)
        quantiles = row[2:] - (special.ndtr(z) @ weights - PROBS) / density
        centre = mean @ weights
        expected = np.array([centre, np.sqrt(((mean - centre) ** 2 + sd**2) @ weights), *quantiles])
        is_finite = np.isfinite(row)
        np.testing.assert_allclose(row[is_finite], expected[is_finite], 0, 1e-6 * (row[5] - row[3]))
    for component, values in ("tau", tau), ("omega", omega):
        row = summary.loc[component].to_numpy()
        # Below a quantile, a probability of 1e-7 spans about 1e-6 of the range or less.
        np.testing.assert_allclose(dense.compute_component_cdf(component, row[2:]), PROBS, 0, 1e-7)
        if np.isfinite(row[1]):  # the mean is an odd function, on which the grid is inexact
            assert np.hypot(*row[:2]) == pytest.approx(np.sqrt(values**2 @ weights), rel=1e-7)


@pytest.mark.parametrize(("factor", "origin"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_units_and_origin(factor, origin):
    data = simulate_table([1, 3, 4] * 3, 1, 0.5, 0.5)
    expected = hm.fit(data, cluster="cluster", correlation=0.5).summary()
    data = data.assign(estimate=factor * data["estimate"] + origin, se=factor * data["se"])
    actual = hm.fit(data, cluster="cluster", correlation=0.5).summary()
    actual.loc[actual.index.drop(["tau", "omega"]), actual.columns.drop("sd")] -= origin
    np.testing.assert_allclose(actual / factor, expected, 0, 1e-7)


@pytest.mark.parametrize(
    "prior",
    [
        stats.uniform(0.2, 1),
        stats.gamma(0.2),
        stats.Mixture([stats.Uniform(a=0, b=3), stats.Uniform(a=0.5, b=0.501)], weights=[0.7, 0.3]),
        hm.priors.inverse_gamma(1, 0.1),
    ],
    ids=["bounded", "singular", "spike", "inverse-gamma"],
)
def test_any_prior_for_omega(prior):
    """At a tau of 1e-9, the model without correlation is the plain one in omega."""
    data = simulate_table([2] * 4, 0, 0.7)
    expected = hm.fit(data, tau_prior=prior).summary().rename({"tau": "omega"})
    narrow = stats.halfnorm(scale=1e-9)
    actual = hm.fit(data, cluster="cluster", tau_prior=narrow, omega_prior=prior).summary()
    errors = (actual.loc[expected.index] - expected).abs().max(axis=1)
    assert (errors / (expected["75%"] - expected["25%"])).max() < 1e-6


def test_narrow_ridge_is_followed_to_both_ends():
    """With 300 single rows and one useless pair, tau^2 + omega^2 is the plain fit's tau^2."""
    data = simulate_table([2] + [1] * 300, 3, 0)
    data.loc[data["cluster"] == 0, "se"] = 1e6
    post = hm.fit(data, cluster="cluster")
    # Flat priors for both are uniform in the angle, and proportional to the radius.
    radius = hm.fit(data, tau_prior=hm.priors.flat_on_variance()).tau
    for component in post.tau, post.omega:
        assert component.mean() == pytest.approx(2 / np.pi * radius.mean(), rel=1e-7)


@pytest.mark.parametrize(
    ("name", "cluster", "correlation", "expected"),
    [
        ("school_calendars", "district", 0, [0.18471316, 0.25507243, 0.18093236]),
        ("delinquency", "study", 0.6, [0.36775489, 0.28413551, 0.39311984]),
    ],
)
def test_reml_and_joint_mode_match_metafor(name, cluster, correlation, expected):
    data = getattr(hm.datasets, name)()
    row = hm.classical(data, cluster=cluster, correlation=correlation).loc["REML"]
    np.testing.assert_allclose(row[["estimate", "tau", "omega"]], expected, 0, 1e-7)
    table = data.assign(se=np.sqrt(data["variance"]), cluster=data[cluster])
    _, _, sds = DenseModel(table, correlation).condition_on(np.array(expected[1:2]), expected[2])
    assert row["se"] == pytest.approx(sds[0, 0], rel=1e-6)
    post = hm.fit(data, cluster=cluster, correlation=correlation)
    offsets = np.array([-1e-5, 0, 1e-5])
    density = post.compute_joint_density(expected[1] + offsets[:, None], expected[2] + offsets)
    assert density.argmax() == 4


def test_reml_reaches_zero_and_takes_two_clusters():
    data = pd.DataFrame({"estimate": [-1, 1, -1, 1], "se": 0.5, "cluster": list("aabb")})
    row = hm.classical(data, cluster="cluster").loc["REML"]
    assert row["tau"] == 0
    assert row["omega"] == pytest.approx(np.sqrt(data["estimate"].var() - 0.25), rel=1e-6)


def test_leave_one_out_and_evidence_against_dense_refits():
    data = simulate_table([1, 3, 2, 1], 1, 0.5, 0.6)
    data.loc[2, "estimate"] += 9
    settings = 0.6, ("dose",), HALF_NORMAL, HALF_NORMAL, {0: (0, 2), 1: (0, 1)}
    dense = DenseModel(data, *settings, max_u=7)
    post = fit_equivalent_model(dense)
    assert post.log_marginal_likelihood() == pytest.approx(dense.compute_mass(), abs=1e-7)
    without = [DenseModel(data.drop(j), *settings, max_u=7).compute_mass() for j in data.index]
    criteria = post.compute_criteria()
    np.testing.assert_allclose(criteria["loo"] / -2, dense.compute_mass() - without, 0, 1e-6)
    assert criteria.drop(columns="loo").isna().all(axis=None)


def test_waic_and_dic_against_dense_matrices():
    dense = DenseModel(simulate_table([1, 3, 2] * 3, 1, 0.5), max_u=10)
    weights, _, _, means, sds = dense.build_mixtures()
    y, se = dense.y, dense.data["se"].to_numpy()
    means, sds = means[:, -y.size :], sds[:, -y.size :]
    criteria = fit_equivalent_model(dense).compute_criteria()
    lppd = np.log(weights @ stats.norm.pdf(y, means, np.hypot(sds, se)))
    np.testing.assert_allclose(criteria["-2lppd"] / -2, lppd, 0, 1e-6)
    variances = weights @ ((means - weights @ means) ** 2 + sds**2)
    np.testing.assert_allclose(criteria["p_dic"], variances / se**2, 0, 1e-6)


def test_bayes_factors_are_density_ratios_at_zero():
    data = simulate_table([3] * 5, 0.5, 0.5, 0.3)
    mu_prior = stats.norm(0, 2)
    post = hm.fit(
        data, cluster="cluster", correlation=0.3, tau_prior=HALF_NORMAL, mu_prior=mu_prior
    )
    pairs = (post.mu, mu_prior), (post.tau, HALF_NORMAL), (post.omega, HALF_NORMAL)
    factors = post.bayes_factors()
    assert factors.index.tolist() == ["mu = 0", "tau = 0", "omega = 0"]
    np.testing.assert_allclose(factors, [a.pdf(0) / b.pdf(0) for a, b in pairs], 1e-6)


@pytest.mark.slow
def test_simulation_based_calibration():
    rng = np.random.default_rng(1)
    probabilities = []
    for seed in range(40):
        mu, (tau, omega) = rng.normal(), np.abs(rng.normal(size=2))
        data = simulate_table([1, 4, 2, 3], 0, 0, 0.7, seed)
        means = rng.normal(mu, tau, 4)
        theta = rng.normal(means[data["cluster"]], omega)
        data["estimate"] += theta
        priors = {"tau_prior": HALF_NORMAL, "mu_prior": stats.Normal()}
        post = hm.fit(data, cluster="cluster", correlation=0.7, **priors)
        marginals = post.mu, post.tau, post.omega, post.theta_cluster[1], post.theta[0]
        truths = mu, tau, omega, means[1], theta[0]
        probabilities.append([each.cdf(x) for each, x in zip(marginals, truths, strict=True)])
    assert stats.kstest(probabilities, "uniform").pvalue.min() > 0.01

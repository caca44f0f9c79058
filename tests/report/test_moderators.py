"""Subgroups and slopes. The quantiles are from brute-force quadrature on metafor's BCG effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import hiermeans as hm
from hiermeans import report
from tests.report.cases import BCG, PROBS, make_estimates
from tools import ROOT

TRIALS = BCG.drop(columns="trial")


def test_numeric_moderator_matches_reference():
    analysis = report.analyse(
        TRIALS, "risk ratio", prior=0.5, moderators=["ablat"], threshold=0.8, likelihood="normal"
    )
    slope = [-0.04536867, -0.029055342, -0.011383971]
    mean = [-0.562139288, -0.119444471, 0.252414143]
    new = [-0.982036347, -0.115436144, 0.666669996]
    assert_allclose(np.log(analysis.coefficients.iloc[0]), slope, atol=1e-8)
    assert_allclose(analysis.by_prior["beta[ablat]"].iloc[0], slope, atol=1e-8)
    assert list(analysis.by_moderator.index) == [f"where ablat = {x}" for x in (13, 33, 55)]
    assert_allclose(np.log(analysis.by_moderator.iloc[0]), mean + new, atol=1e-8)
    text = report.paragraph(analysis)
    for words in (
        "ratio of risk ratios per unit of ablat was 0.971 (0.956 to 0.989)",
        "residual τ was 0.29 (0.089 to 0.65)",
        "Where ablat = 13, the pooled risk ratio was 0.89 (0.57 to 1.29) and the 95% prediction "
        "interval for a new study was 0.37 to 1.95.",
        "is below 0.8 where ablat = 55 was",
    ):
        assert words in text
    assert "prediction interval for the true" not in text
    assert list(report.draw(analysis, "moderators")) == ["bubble-ablat"]


@pytest.mark.slow
def test_categorical_moderator_matches_reference(tmp_path):
    table = TRIALS.rename(columns={"alloc": "Allocation (method)"})
    analysis = report.analyse(
        table, "risk ratio", moderators="Allocation (method)", likelihood="normal"
    )
    sheets = pd.read_excel(
        report.save(analysis, tmp_path) / "tables.xlsx", None, index_col=0, engine="openpyxl"
    )
    row = sheets["by moderator"].loc["where Allocation (method) = random"]
    assert_allclose(np.log(row[:3]), [-1.622530181, -0.966843274, -0.365124757], atol=1e-8)
    name = "ratio of risk ratios for Allocation (method) random against alternate"
    assert_allclose(
        np.log(sheets["coefficients"].loc[name]),
        [-1.731358507, -0.447172264, 0.762663213],
        atol=1e-8,
    )
    assert "random in 7 studies" in report.paragraph(analysis)
    ((name, ax),) = report.draw(analysis, "moderators").items()
    assert name == "subgroups-Allocation (method)"
    assert ax.texts[-1].get_text().startswith("Wald test of Allocation (method): Q = 1.8 on 2 df")


def test_the_classical_tests_of_a_slope():
    y, v, x = BCG[["yi", "vi", "ablat"]].to_numpy().T

    def fit_line(tau):
        (slope, _), covariance = np.polyfit(x, y, 1, w=(v + tau**2) ** -0.5, cov="unscaled")
        return slope, covariance, np.polyfit(x, y, 1, w=(v + tau**2) ** -0.5, full=True)[1][0]

    def compute_restricted_deviance(tau):
        _, covariance, residual_q = fit_line(tau)
        return np.log(v + tau**2).sum() - np.log(np.linalg.det(covariance)) + residual_q

    slope, covariance, _ = fit_line(
        optimize.minimize_scalar(compute_restricted_deviance, (0.1, 0.5)).x
    )
    wald, left = slope**2 / covariance[0, 0], fit_line(0)[2]
    tests = report.analyse(TRIALS, "risk ratio", moderators=["ablat"]).q_tests
    assert_allclose(tests.loc["moderators"], [wald, 1, stats.chi2.sf(wald, 1)], rtol=1e-5)
    assert_allclose(tests.loc["residual heterogeneity"], [left, 11, stats.chi2.sf(left, 11)])


def test_leaving_out_the_only_study_of_the_first_category_gives_nan_contrasts():
    table = make_estimates([9, 1, 2, 3, 5, 6, 7], 1.0).assign(region=list("abbbccc"))
    analysis = report.analyse(table, "effect", prior=1, moderators=["region"])
    contrast = analysis.by_study["beta[region[T.c]]", "50%"]
    assert_allclose(contrast, [np.nan, -3, -3, -3, -2.5, -3, -3.5], atol=1e-7)
    assert "nan" not in report.paragraph(analysis)


def test_the_checks_use_the_residuals():
    n = np.geomspace(10, 1000, 30).round()
    dose = np.random.default_rng(1).normal(5 * n**-0.5, 0.1)
    table = make_estimates(np.random.default_rng(2).normal(dose, n**-0.5), n**-0.5).assign(
        n=n, dose=dose
    )
    p_values = [
        report.analyse(table, "effect", moderators=moderators).checks["p_value"].iloc[1]
        for moderators in (None, ["dose"])
    ]
    assert p_values[0] < 0.001 and p_values[1] > 0.05


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TRIALS, {"moderators": ["height"]}, "height"),
        (TRIALS, {"moderators": "0 + alloc"}, "needs an intercept"),
        (TRIALS, {"moderators": ["ablat"], "beta_prior": {"Intercept": 1}}, "beta_prior is"),
        (TRIALS[3:6], {"moderators": ["ablat"]}, "These 3 studies cannot show"),
        (TRIALS.replace({"alloc": {"alternate": "NR"}}), {"moderators": ["alloc"]}, "alloc"),
    ],
)
def test_invalid_input_raises(table, settings, message):
    with pytest.raises(ValueError, match=message):
        report.analyse(table, "odds ratio", **settings)


def test_a_moderator_keeps_the_header_that_the_file_gives_it(analyse_csv):
    text = "study,r,N\nA,0.3,100\nB,0.5,20\nC,0.1,150\nD,0.2,70\nE,0.3,50\n"
    assert list(analyse_csv(text, "correlation", moderators="N").post.moderators["N"]) == [
        100,
        20,
        150,
        70,
        50,
    ]


def test_an_interaction_is_reported_as_contrasts_at_stated_values():
    # Made-up data with equal standard errors, so each posterior median is the least-squares value.
    table = pd.read_csv(ROOT / "tests/report/interaction.csv")
    analysis = report.analyse(table, "effect", moderators="start*age")
    adults, children = (
        np.polyfit(group["start"], group["estimate"], 1) for _, group in table.groupby("age")
    )
    expected = {
        "per unit of start where age = adults": adults[0],
        "per unit of start where age = children": children[0],
    } | {
        f"for age children against adults where start = {year}": np.polyval(children - adults, year)
        for year in (2000, 2008, 2018)
    }
    contrasts = analysis.contrasts.rename(lambda name: name.removeprefix("change in the effect "))
    assert contrasts["50%"].to_dict() == pytest.approx(expected, abs=1e-7)
    # Centred on 2008, the model has that contrast as a coefficient.
    centred = hm.fit(table.assign(start=table["start"] - 2008), moderators="start*age")
    assert_allclose(contrasts.iloc[3], centred.beta["age[T.children]"].ppf(PROBS), atol=1e-7)
    text = report.paragraph(analysis)
    assert "where age = children was -0.019 (" in text and "82.3" not in text


def test_a_curve_is_reported_as_differences_between_stated_values():
    dose = np.array([0, 10, 20, 30, 40, 50, 80])
    table = make_estimates([0, 3, 4, 6, 5, 5, 1], 1).assign(dose=dose)
    analysis = report.analyse(table, "effect", moderators="dose + I(dose**2)")
    curve = np.polyval(np.polyfit(dose, table["estimate"], 2), [0, 30, 80])
    assert_allclose(analysis.contrasts["50%"], np.diff(curve), atol=1e-7)
    text = report.paragraph(analysis)
    assert "for dose 30 against 0 was" in text and "per unit" not in text


@pytest.mark.parametrize(
    ("values", "moderators", "is_cautioned"),
    [
        ([1, 2, 3], ["region"], True),
        ([1, 2, 3], "C(region)", False),
        ([0, 1, 1], ["region"], False),
        ([10, 20, 40], ["region"], False),
        ([0.5, 1, 2], ["region"], False),
    ],
)
def test_codes_used_as_a_slope_get_a_caution(values, moderators, is_cautioned):
    table = make_estimates(np.arange(12) % 5, 1).assign(region=values * 4)
    cautions = report.analyse(table, "effect", moderators=moderators).cautions
    assert any('moderators = "C(region)"' in text for text in cautions) == is_cautioned


def test_integer_codes_as_categories_are_named_by_level():
    table = make_estimates(np.arange(12) % 5, 1).assign(region=[1, 2, 3] * 4)
    analysis = report.analyse(table, "effect", moderators="C(region)")
    assert analysis.coefficients.index[1] == "change in the effect for region 3 against 1"
    assert analysis.contrasts.empty


def make_dose_table(doses):
    return pd.DataFrame({"estimate": np.arange(len(doses)) ** 2 / 10, "se": 0.2, "dose": doses})


def test_text_that_differs_in_every_row_is_refused():
    table = make_dose_table(["5 mg", "10 mg", "20 mg", "1,000 mg"])
    with pytest.raises(ValueError, match=r'"dose" holds text such as "5 mg".*plain numbers'):
        report.analyse(table, "effect", moderators=["dose"], repeats="independent")


@pytest.mark.parametrize(
    ("doses", "has_caution"),
    [(["5 mg", "10 mg", "1,000 mg"], True), (["low", "medium", "high"], False)],
)
def test_numbers_with_units_get_a_caution(doses, has_caution):
    analysis = report.analyse(make_dose_table(doses * 2), "effect", moderators=["dose"], prior=1)
    assert ("was fitted as subgroups" in " ".join(analysis.cautions)) == has_caution


def test_residual_i_squared_is_omitted_with_one_row_per_coefficient():
    analysis = report.analyse(make_dose_table([5, 10]), "effect", moderators=["dose"], prior=1)
    assert "residual I² (%)" not in analysis.overall.index
    assert "per unit of dose" in report.paragraph(analysis)

"""Reports on the exact likelihood. The quantiles are from brute-force quadrature."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit

import hiermeans as hm
from hiermeans import report
from hiermeans.report import diagnostics, sensitivity
from tests.report.cases import COUNTS, METAFOR, PROBS
from tests.report.simulation import simulate_review

GLMM = json.loads((METAFOR.parent / "glmm.json").read_text("utf-8"))
STROKES = pd.read_csv(METAFOR / "hart1999.csv").drop(columns="trial")


@pytest.mark.slow
def test_rare_events_use_the_exact_likelihood_and_say_so(tmp_path):
    trials = hm.datasets.catheters()
    analysis = report.analyse(trials, "odds ratio")
    assert_allclose(
        np.log(analysis.overall.iloc[0]), [-2.405314091, -1.404077478, -0.690069146], atol=1e-5
    )
    assert_allclose(analysis.overall.iloc[2], [0.208267956, 1.018003732, 2.267826658], atol=1e-5)
    text = report.paragraph(analysis)
    assert "We analysed 18 studies" in text and "exact conditional (noncentral" in text
    assert "assumes that this total says nothing" in text
    assert "use the normal approximation" in text and f"({trials.index[14]})" in text
    assert "prediction interval excluded 1 under the half-normal(0.25) prior." in text
    assert "We added 0.5" not in text and "We left out" not in text and "nan" not in text
    assert analysis.studies["own estimate"].iloc[0] == 0
    # A trial with no events changes nothing.
    for refits in analysis.by_study.iloc[14], analysis.by_prior.iloc[0]:
        assert_allclose(refits["mu"], np.log(analysis.overall.iloc[0]), atol=1e-5)
    assert len(report.draw(analysis)) == 6
    assert (report.save(analysis, tmp_path) / "tables.xlsx").exists()
    with pytest.warns(UserWarning, match="Left out each study where nobody or everybody"):
        approximate = report.analyse(trials, "odds ratio", likelihood="normal")
    assert "with a normal likelihood" in report.paragraph(approximate)
    assert approximate.overall.iloc[0, 1] == pytest.approx(0.36, abs=0.005)


def test_proportions_are_reported_as_such_and_not_tested():
    median = 1 / (1 + np.exp(1.948142122))
    analysis = report.analyse(hm.datasets.rat_tumours(), "proportion", threshold=median)
    assert_allclose(
        logit(analysis.overall.iloc[0]), [-2.21969587, -1.948142122, -1.719903139], atol=1e-5
    )
    assert_allclose(
        logit(analysis.overall.iloc[1]), [-3.442541666, -1.943781431, -0.518072686], atol=1e-5
    )
    assert analysis.probabilities["overall"].item() == pytest.approx(0.5, abs=1e-5)
    assert not re.search("no effect|include|exclude|wholly|conditional", report.paragraph(analysis))
    assert "p_value" not in analysis.classical


@pytest.mark.slow
def test_too_little_information_gets_a_remedy_that_the_template_has(analyse_csv):
    text = COUNTS + "A,0,50,3,50\nB,0,120,5,60\nC,0,30,2,30\n"
    for prior in None, 0.5:
        with pytest.raises(ValueError, match='likelihood = "normal"'):
            analyse_csv(text, "odds ratio", prior=prior)
    with pytest.raises(ValueError, match=r"These 4 studies.*prior = 0\.5"):
        analyse_csv(text + "D,2,40,3,40\n", "odds ratio")
    sections = report.conclusions(analyse_csv(text + "D,2,40,3,40\n", "odds ratio", prior=0.5))
    assert "the prior largely sets" in sections["cautions"]


@pytest.mark.slow
def test_risk_ratios_keep_the_profile_likelihood_in_every_refit():
    trials = pd.read_csv(METAFOR / "damico2009.csv")
    trials = trials.rename(columns={"xt": "ai", "nt": "n1i", "xc": "ci", "nc": "n2i"})
    analysis = report.analyse(trials, "risk ratio", prior=0.5, moderators=["blind"])
    expected = GLMM["antibiotics, blinding"]["beta"][1][2::2]
    assert_allclose(np.log(analysis.coefficients.iloc[0]), expected, atol=1e-3)
    assert "the profile likelihood" in report.paragraph(analysis)
    assert analysis.overall.iloc[0].equals(
        report.analyse(trials, "risk ratio", prior=0.5).overall.iloc[0]
    )
    options = {"likelihood": "binomial", "measure": "risk ratio"}
    for row, table, scale in (
        (analysis.by_study.iloc[0], analysis.table[1:], 0.5),
        (analysis.by_prior.loc["half-normal(1)"], analysis.table, 1),
    ):
        options["tau_prior"] = stats.halfnorm(scale=scale)
        assert_allclose(row["mu"], hm.fit(table, **options).mu.ppf(PROBS))
        slope = hm.fit(table, moderators="blind", **options).beta["blind"]
        assert_allclose(row["beta[blind]"], slope.ppf(PROBS))


def test_rate_ratios_come_from_events_and_person_time():
    analysis = report.analyse(STROKES, "rate ratio", prior=0.5)
    expected = GLMM["strokes, rate ratio"]["mu"][2::2]
    assert_allclose(np.log(analysis.overall.iloc[0]), expected, atol=1e-5)
    exposure = STROKES["t1i"].sum() + STROKES["t2i"].sum()
    assert f"with {exposure:,} units of person-time" in report.paragraph(analysis)
    assert "Mantel" not in report.paragraph(analysis)
    assert_allclose(
        diagnostics._compute_size_predictor(analysis.model_data.sizes, analysis.post.labels),
        np.sqrt(1 / STROKES["t1i"] + 1 / STROKES["t2i"]),
    )


@pytest.mark.slow
def test_rates_have_ratios_as_contrasts_and_no_null_value(tmp_path):
    table = STROKES[["study", "x2i", "t2i", "prevtype"]]
    table = table.rename(columns={"x2i": "events", "t2i": "person-years"})
    analysis = report.analyse(table, "rate", prior=1, moderators=["prevtype"])
    contrast = analysis.coefficients.loc["ratio of rates for prevtype secondary against primary"]
    assert_allclose(np.log(contrast), GLMM["strokes, control rate"]["beta"][1][2::2], atol=1e-3)
    text = report.paragraph(analysis)
    assert "person-time (person-years)" in text and "exact Poisson" in text
    assert "no effect" not in text and "p_value" not in analysis.classical
    assert (report.save(analysis, tmp_path) / "report.docx").exists()


@pytest.mark.slow
def test_an_unbounded_coefficient_gets_a_remedy_that_can_be_pasted():
    table = pd.DataFrame({"events": [0, 0, 0, 5, 9, 4, 7], "total": 60, "wing": list("aaabbbb")})
    settings = {"prior": 0.5, "moderators": ["wing"]}
    with pytest.raises(ValueError, match=r"coefficient of wing\[T\.b\]") as error:
        report.analyse(table, "proportion", **settings)
    exec(re.search("beta_prior = {.*}", str(error.value))[0], {}, settings)
    analysis = report.analyse(table, "proportion", **settings)
    assert "except that it was normal(0, 2) for wing[T.b]" in report.paragraph(analysis)
    assert analysis.by_study["beta[wing[T.b]]"].notna().all(axis=None)


@pytest.mark.parametrize("names", [[], ["b[T.y]"], ["b[T.y]", "a[T.q]:b[T.y]"]])
@pytest.mark.slow
def test_contrasts_keep_the_likelihood_and_the_priors(names):
    table = simulate_review("risk ratio", np.random.default_rng(1), (30, 60), count=12)
    table = table.assign(a=list("pq") * 6, b=list("xxyy") * 3)
    beta_prior = dict(zip(names, [0.3, 0.5], strict=False))
    analysis = report.analyse(
        table, "risk ratio", prior=0.5, moderators="a*b", beta_prior=beta_prior
    )
    beta = analysis.post.sample(20_000, rng=1).beta
    expected = (beta["b[T.y]"] + beta["a[T.q]:b[T.y]"]).quantile(PROBS)
    actual = analysis.contrasts.loc["ratio of risk ratios for b y against x where a = q"]
    assert_allclose(np.log(actual), expected, atol=0.03)  # four Monte Carlo standard errors


@pytest.mark.slow
def test_small_and_large_studies_with_one_true_proportion_rarely_differ():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"total": np.repeat([40, 2000], 10), "size": np.repeat(["s", "l"], 10)})
    verdicts = []
    for _ in range(100):
        table["events"] = rng.binomial(table["total"], 0.02)
        if not table["events"][:10].any():
            continue  # The coefficient is unbounded, so there is no verdict.
        analysis = report.analyse(table, "proportion", prior=0.5, moderators=["size"])
        lower, _, upper = analysis.coefficients.iloc[0]
        verdicts.append(lower > 0 or upper < 0)
    assert np.mean(verdicts) <= 0.08


def test_risk_differences_need_large_counts_in_each_subgroup():
    small = [(1, 50, 4, 50), (0, 50, 5, 50)] * 3
    large = [(900, 9000, 1260, 9000), (905, 9000, 1250, 9000)] * 3
    table = pd.DataFrame(small + large, columns=hm.effects.COUNTS).assign(size=list("ssssssllllll"))
    table["study"] = range(12)
    table[["treated_total", "control_total"]] += np.c_[:12]  # so that no row repeats another
    assert not report.analyse(table, "risk difference").cautions
    with pytest.raises(ValueError, match=r'too small.*"risk ratio".*likelihood = "normal"'):
        report.analyse(table, "risk difference", moderators=["size"])
    analysis = report.analyse(table, "risk difference", moderators=["size"], likelihood="normal")
    assert "too small for the normal approximation" in analysis.cautions[0]


def test_a_table_of_counts_can_be_refitted_with_moderators():
    trials = hm.datasets.bcg()[:6]
    options = {"likelihood": "binomial", "measure": "risk ratio", "moderators": ["latitude"]}
    refits = sensitivity.without_each_study(trials, stats.halfnorm(), **options)
    assert refits["beta[latitude]"].shape == (6, 3)

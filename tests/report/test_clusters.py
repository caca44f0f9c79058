"""Reports on the three-level model. The quantiles are from brute force with dense matrices."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hiermeans as hm
from hiermeans import report
from tests.report.cases import METAFOR, PROBS

NESTED = json.loads((METAFOR.parent / "nested.json").read_text("utf-8"))

pytestmark = pytest.mark.filterwarnings("ignore:.*Some labels were empty or repeated")


@pytest.mark.slow
def test_the_paragraph_and_tables_of_three_levels(tmp_path):
    table = hm.datasets.school_calendars()
    analysis = report.analyse(table, "effect", cluster="district", correlation=0)
    expected = NESTED["calendars, flat"]
    assert_allclose(
        analysis.overall.iloc[:4],
        [expected[name][2::2] for name in ("mu", "theta_new", "tau", "omega")],
        atol=1e-6,
    )
    assert_allclose(analysis.studies.iloc[55, 3:6], expected["theta"]["55"][2::2], atol=1e-6)
    assert_allclose(analysis.clusters.iloc[0, :3], analysis.post.theta_cluster["11"].ppf(PROBS))
    text = report.paragraph(analysis)
    for words in (
        'Results with the same "district" formed a cluster',
        "We analysed 56 results in 11 clusters, with 3 to 11 in each.",
        "τ was 0.28 (0.16 to 0.52) between clusters, ω was 0.19",
        # metafor's rma.mv gives 0.1847 (0.0190 to 0.3504), and variances of 0.0651 and 0.0327.
        "(REML) gave 0.18 (95% confidence interval 0.02 to 0.35), τ = 0.26 and ω = 0.18.",
        "Over assumed correlations of 0, 0.5 and 0.9",
        "With each cluster left out in turn",
    ):
        assert words in text
    assert "Cochran" not in text and "new study" not in text
    assert_allclose(
        analysis.by_correlation.loc["0.9", "mu"],
        hm.fit(table, cluster="district", correlation=0.9).mu.ppf(PROBS),
    )
    assert_allclose(
        analysis.by_study.loc["district 11", "mu"],
        hm.fit(table.query("district != 11"), cluster="district").mu.ppf(PROBS),
    )
    directory = report.save(analysis, tmp_path, report.draw(analysis, "tau"))
    sheets = pd.read_excel(directory / "tables.xlsx", None, index_col=0, engine="openpyxl")
    assert sheets["settings"].loc["cluster"].item() == "['district']"
    assert len(sheets["by correlation"]) == 3 and (directory / "omega.png").exists()


@pytest.mark.slow
def test_a_moderator_may_vary_within_clusters_at_the_default_correlation():
    table = hm.datasets.delinquency()
    analysis = report.analyse(table, "effect", cluster="study", moderators="offence", prior=0.5)
    expected = [row[2::2] for row in NESTED["delinquency, type"]["beta"][1:]]
    assert_allclose(analysis.coefficients, expected, atol=1e-6)
    assert "a correlation of 0.5" in report.paragraph(analysis)


def test_too_few_clusters_ask_for_a_prior():
    table = hm.datasets.school_calendars().query("district < 13")
    with pytest.raises(ValueError, match=r"Two clusters cannot show .* Set prior"):
        report.analyse(table, "effect", cluster="district")


@pytest.mark.slow
def test_counts_in_clusters_need_the_approximation():
    trials = hm.datasets.catheters().assign(paper=np.arange(18) // 2)
    with pytest.raises(ValueError, match=r"too small.*cluster = None"):
        report.analyse(trials, "odds ratio", cluster="paper")
    with pytest.raises(ValueError, match="cluster needs the normal likelihood"):
        report.analyse(trials, "odds ratio", cluster="paper", likelihood="binomial")
    analysis = report.analyse(hm.datasets.bcg(), "risk ratio", cluster="latitude")
    assert analysis.post.likelihood == "normal" and "participants" not in report.paragraph(analysis)


def simulate_p_values(review_count, violation=None):
    """Simulate 15 papers of 1 to 8 correlated results, and return each check's p-values."""
    rng = np.random.default_rng(1)
    rows = []
    for seed in range(review_count):
        paper = np.repeat(np.arange(15), rng.integers(1, 9, 15))
        se = np.geomspace(0.05, 0.4, 15)[paper] * rng.uniform(0.8, 1.2, paper.size)
        errors = np.sqrt(0.5) * se * (rng.normal(size=15)[paper] + rng.normal(size=paper.size))
        y = rng.normal(0, 0.15, 15)[paper] + rng.normal(0, 0.1, paper.size) + errors
        y += {None: 0, "outlier": 2 * (paper == 3), "asymmetry": 5 * se}[violation]
        table = pd.DataFrame({"estimate": y, "se": se, "paper": paper})
        post = hm.fit(table, cluster="paper", correlation=0.5, tau_prior=stats.halfnorm())
        checks = report.model_checks(post, rng=seed)
        rows.append(checks["p_value"])
    return np.transpose(rows), checks["detail"].iloc[0]


@pytest.mark.slow
def test_false_alarms_and_power_by_cluster(monkeypatch):
    monkeypatch.setattr(report.diagnostics, "MAX_DRAWS", 300)
    (outlier, funnel), _ = simulate_p_values(150)
    assert np.mean((outlier < 0.05) | (outlier > 0.995)) <= 0.08
    assert np.mean(funnel < 0.05) <= 0.08
    (outlier, _), labels = simulate_p_values(10, "outlier")
    assert np.mean(outlier < 0.05) >= 0.8 and labels == ["paper 3"]
    assert np.mean(simulate_p_values(10, "asymmetry")[0][1] < 0.05) >= 0.8

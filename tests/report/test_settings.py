"""What `analyse` accepts, refuses and warns of."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hiermeans import report
from tests.report.cases import (
    BCG,
    COUNTS,
    LIMITS,
    SCORES,
    STROKE,
)


@pytest.mark.parametrize(("count", "words"), [(1, "One study"), (2, "Two studies")])
def test_one_or_two_studies_ask_for_a_proper_prior(analyse_csv, count, words):
    text = "".join(LIMITS.splitlines(True)[: count + 1])
    with pytest.raises(ValueError, match=rf"{words} cannot show .* proper prior.* prior = 0\.5"):
        analyse_csv(text, "hazard ratio")
    sections = report.conclusions(analyse_csv(text, "hazard ratio", prior=0.5))
    assert "the prior largely sets" in sections["cautions"]
    assert "flat" not in sections["priors"] and "cannot be checked" in sections["checks"]


def test_a_request_for_a_prior_says_why_so_few_are_left(analyse_csv):
    text = COUNTS + "A,5,50,6,50\nB,0,40,0,40\nC,9,90,12,90\n"
    with pytest.raises(ValueError, match=r"(?s)Two studies .*We left out 1 study.*\(B\)"):
        analyse_csv(text, "risk ratio", likelihood="normal")


@pytest.mark.parametrize(
    ("text", "measure", "settings", "message"),
    [
        (LIMITS, "odds ratio", {}, 'Set measure to "hazard ratio"'),
        (LIMITS, "effect", {}, "holds ratios"),
        (LIMITS, "HR", {}, "There is no measure 'HR'"),
        (LIMITS, "hazard ratio", {"threshold": -0.22}, "not its logarithm"),
        (COUNTS + "A,1,9,2,9\n", "mean difference", {}, "holds each study's counts"),
        (COUNTS + "A,9,90,8,90\n", "risk ratio", {"likelihood": "poisson"}, 'is "binomial"'),
        (COUNTS + "A,9,90,8,90\n", "risk difference", {"likelihood": "binomial"}, "only the norm"),
        (COUNTS + "A,9,90,8,90\n", "rate ratio", {}, "holds each study's counts"),
        (SCORES, "effect", {"repeats": "combine"}, 'is gone.*cluster = "article"'),
        (SCORES, "effect", {"repeats": "independent", "cluster": "study"}, "Set one to None"),
        (LIMITS, "hazard ratio", {"likelihood": "exact"}, "likelihood is 'exact'"),
        (SCORES, "effect", {"options": {"drop"}}, "options is"),
        ("study,RD (%),se (%)\nA,0.5,0.2\n", "risk difference", {}, "is in other units"),
        ("Study,Std diff in means,se\nA,1,1\n", "mean difference", {}, 'to "standardised mean d'),
        (SCORES + "F,,3\n", "effect", {}, 'options = {"missing": "drop"}'),
        (SCORES, "effect", {"repeats": True}, "repeats is True"),
        (SCORES, "odds ratio", {}, "scale of the column .* is unknown"),
        (SCORES, "log odds ratio", {}, "far too large for the log odds ratio"),
        (SCORES, "risk difference", {}, "between -1 and 1"),
        (SCORES, "effect", {"good": "low"}, "good is 'low'"),
        (SCORES, "effect", {"prior": 0}, "prior is 0"),
        (SCORES, "effect", {"threshold": "5"}, "threshold is '5'"),
    ],
)
def test_invalid_input_raises(analyse_csv, text, measure, settings, message):
    with pytest.raises(ValueError, match=message):
        analyse_csv(text, measure, **settings)


@pytest.mark.parametrize(
    ("text", "measure", "settings", "caution"),
    [
        (LIMITS, "hazard ratio", {}, "a flat prior leaves huge values"),
        (LIMITS, "hazard ratio", {"threshold": 0.22}, "If it is a logarithm, give 1.25"),
        (LIMITS, "hazard ratio", {"threshold": 80}, "far from every study"),
        (LIMITS, "hazard ratio", {"threshold": 1.1, "good": "lower"}, "worse than no effect"),
        (LIMITS, "hazard ratio", {"prior": 25}, "implausibly large"),
        (LIMITS + "D,0.95,0.3,1.1\n", "hazard ratio", {}, "lopsided in:\n  study D"),
        (SCORES, "effect", {"prior": 0.5}, "all but forces τ to 0"),
        (SCORES + "F,200,5\n", "effect", {"prior": 5}, "far more than the prior allows"),
    ],
)
def test_cautions_stay_on_the_screen(analyse_csv, text, measure, settings, caution):
    analysis = analyse_csv(text, measure, **settings)
    assert caution in report.conclusions(analysis)["cautions"] and caution in repr(analysis)
    assert caution not in report.paragraph(analysis)


@pytest.mark.slow
def test_a_dataframe_gives_the_same_report_as_its_file(analyse_csv):
    expected = report.paragraph(analyse_csv(BCG, "risk ratio"))
    assert report.paragraph(report.analyse(BCG, "risk ratio")) == expected
    with pytest.raises(ValueError, match=r"-4.*must be at least 0"):
        report.analyse(BCG.replace({"tpos": {4: -4}}), "risk ratio")


def test_a_named_measure_takes_yi_and_vi_beside_means():
    y = np.log(STROKE["m1i"] / STROKE["m2i"])
    analysis = report.analyse(STROKE.assign(yi=y, vi=0.04), "log ratio")
    assert_allclose(analysis.post.data, np.c_[y, np.full(len(y), 0.2)])
    assert f"with {STROKE.n1i.sum() + STROKE.n2i.sum():,} participants" in report.paragraph(
        analysis
    )


def test_a_remedy_can_be_pasted_into_the_template(analyse_csv):
    text = "Study,Events,Total,Events,Total\nA,12,40,20,40\nB,13,50,21,52\nC,9,60,17,61\nD,,9,3,9\n"
    with pytest.raises(ValueError, match="which arm is which") as error:
        analyse_csv(text, "risk ratio", options={"missing": "drop"})
    exec(re.search("options = {.*}", str(error.value))[0], namespace := {})
    with pytest.warns(UserWarning, match="Left out each row that lacks a value"):
        analysis = analyse_csv(text, "risk ratio", options=namespace["options"])
    assert analysis.post.data.loc["A", "estimate"] == pytest.approx(np.log(12 / 20))


def test_a_table_of_another_library_raises_with_a_conversion_hint():
    table = type("DataFrame", (), {"__module__": "polars.dataframe.frame", "to_pandas": None})()
    with pytest.raises(ValueError, match=r"not a polars\.DataFrame.*to_pandas"):
        report.analyse(table, "effect")


def test_the_measure_decides_which_columns_must_be_complete():
    table = STROKE.drop(columns=["yi", "vi"]).assign(ai=[3] + [np.nan] * 8, ci=2)
    assert_allclose(report.analyse(table, "mean difference").post.data["estimate"], STROKE["yi"])
    with pytest.raises(ValueError, match="ai is empty"):
        report.analyse(table, "risk ratio")


def test_impossible_sizes_beside_estimates_are_not_reported(analyse_csv):
    analysis = analyse_csv("study,estimate,se,n\nA,1,2,40\nB,5,1,-99\nC,4,1,80\n")
    assert "We analysed 3 studies." in report.paragraph(analysis)

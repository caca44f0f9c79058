import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiermeans as hm
from hiermeans import effects
from hiermeans.io import read_studies, read_table

METAFOR = Path(__file__).parent / "reference" / "metafor"
FILES = Path(__file__).parent / "io" / "files"
FROM_COUNTS = [effects.log_odds_ratio, effects.log_risk_ratio, effects.risk_difference]
Z95, Z90 = 1.959963984540054, 1.6448536269514722

pytestmark = pytest.mark.filterwarnings("error")


def make_counts(*rows):
    return pd.DataFrame(rows, columns=effects.COUNTS)


def make_means(*rows):
    return pd.DataFrame(rows, columns=effects.MEANS)


def intervals(name, *rows):
    return pd.DataFrame(rows, columns=[name, "lower", "upper"])


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("bcg", effects.log_risk_ratio),
        ("hine1989", effects.risk_difference),
        ("normand1999", effects.mean_difference),
        ("normand1999_smd", effects.standardized_mean_difference),
        ("raudenbush1985", lambda table: table),
    ],
)
def test_matches_metafor(name, effect):
    expected = pd.read_csv(METAFOR / f"{name}.csv")
    result = effect(read_table(METAFOR / f"{name}.csv").table)
    assert_allclose(result.estimate, expected.yi, rtol=0, atol=1e-9)
    assert_allclose(result.se**2, expected.vi, rtol=0, atol=1e-9)


def test_odds_ratios_match_metafor_on_the_studies_with_events():
    expected = pd.read_csv(METAFOR / "nielweise2007.csv").query("study != 15")
    with pytest.warns(
        UserWarning, match=r"Left out.*\n  study Yucel 2004\nThe counts are too small"
    ):
        result = effects.log_odds_ratio(read_studies(METAFOR / "nielweise2007.csv"))
    assert list(result.index) == list(expected.author + " " + expected.year.astype(str))
    assert_allclose(result.estimate, expected.yi, rtol=0, atol=1e-9)
    assert_allclose(result.se**2, expected.vi, rtol=0, atol=1e-9)


def test_zero_cells_touch_only_their_own_study():
    with pytest.warns(UserWarning, match=r"0\.5.*\n  study B\nLeft out.*\n  study C\n") as caught:
        result = effects.log_odds_ratio(read_studies(FILES / "zero_cells.csv"))
    assert [warning.filename for warning in caught] == [__file__]
    assert list(result.index) == ["A", "B", "D"]
    assert_allclose(result.loc[["A", "B"]], [[0.8109, 0.2887], [-2.4749, 1.4944]], atol=5e-5)
    assert result.estimate["D"] == pytest.approx(math.log(7 * 102 / (107 * 14)))


def test_risk_ratio_with_zero_cells():
    with pytest.warns(UserWarning, match=r"study 0\nLeft out.*\n  study 1"):
        result = effects.log_risk_ratio(make_counts((0, 9, 4, 19), (5, 5, 8, 8)))
    variance = 1 / 0.5 - 1 / 10 + 1 / 4.5 - 1 / 20
    assert_allclose(result, [[math.log(0.05 / 0.225), math.sqrt(variance)]])


def test_risk_difference_corrects_only_the_standard_error():
    with pytest.warns(UserWarning, match=r"standard error alone.*\n  study 0\n  study 1\n"):
        result = effects.risk_difference(
            make_counts((0, 19, 0, 199), (0, 9, 4, 19), (2, 10, 5, 10))
        )
    assert_allclose(result.estimate, [0, -4 / 19, -0.3])
    variances = [
        0.025 * 0.975 / 20 + 0.0025 * 0.9975 / 200,
        0.05 * 0.95 / 10 + 0.225 * 0.775 / 20,
        0.016 + 0.025,
    ]
    assert_allclose(result.se**2, variances)


@pytest.mark.parametrize(
    ("effect", "measure"),
    [
        (effects.log_odds_ratio, "odds ratio"),
        (effects.log_risk_ratio, "risk ratio"),
        (effects.risk_difference, "risk ratio"),
        (effects.logit_proportion, "proportion"),
        (effects.log_rate, "rate"),
        (effects.log_rate_ratio, "rate ratio"),
    ],
)
def test_small_counts_without_zeros_warn_with_a_call_that_runs(effect, measure):
    table = make_counts(*[(1, 50, 4, 200), (2, 50, 5, 200)] * 10)
    table = table.assign(events=table["treated_events"], total=50, exposure=50)
    with pytest.warns(UserWarning, match="^The counts are too small") as caught:
        effect(table := table.assign(treated_exposure=50, control_exposure=200))
    call = re.search(r"hm\.fit\(.*\)", str(caught[0].message))[0]
    assert eval(call, {"hm": hm, "counts": table}).measure == measure


@pytest.mark.parametrize("effect", FROM_COUNTS)
@pytest.mark.parametrize("load", [hm.datasets.beta_blockers, hm.datasets.bcg])
def test_a_few_small_cells_among_large_trials_give_no_warning(effect, load):
    assert load()["treated_events"].min() < 5
    assert effects.compute_with_notes(effect, load())[1] == []


def test_a_ratio_needs_one_informative_study():
    with pytest.raises(ValueError, match="no information on a ratio"):
        effects.log_odds_ratio(make_counts((0, 10, 0, 20)))


@pytest.mark.parametrize("effect", FROM_COUNTS)
def test_one_error_lists_all_impossible_counts(effect):
    with pytest.raises(ValueError, match="Correct or remove") as error:
        effect(pd.read_csv(FILES / "impossible_counts.csv", index_col=0))
    assert str(error.value).split("\n  ")[1:] == [
        "study A: treated_events is 55.0, but must not exceed treated_total",
        "study B: treated_events is 12.5, but must be a whole number",
        "study C: treated_events is -1.0, but must be at least 0",
        "study D: treated_total is 0, but must be at least 1",
    ]


def test_hedges_correction_in_tiny_and_huge_studies():
    table = make_means((1, 1, 2, 0, 1, 2), (1, 1, 10**9, 0, 1, 10**9))
    expected = [1 / math.sqrt(math.pi), 1 - 3 / (4 * (2e9 - 2) - 1)]
    assert_allclose(effects.standardized_mean_difference(table).estimate, expected, rtol=1e-12)


def test_fisher_z():
    result = effects.fisher_z(pd.DataFrame({"correlation": [0.6, -0.8], "n": [28, 103]}))
    assert_allclose(result, [[math.log(2), 0.2], [-math.log(3), 0.1]])


def test_a_ratio_goes_to_the_log_scale():
    result = effects.from_interval(read_studies(FILES / "ratio_with_interval.csv"))
    assert_allclose(result.loc["A"], [-0.2231, 0.2398], atol=5e-5)


def test_the_level_comes_from_the_argument_or_the_table():
    table = intervals("estimate", (5, 3, 7))
    stated = table.assign(confidence_level=0.9)
    assert_allclose(effects.from_interval(table), [[5, 2 / Z95]])
    assert_allclose(effects.from_interval(table, level=0.9), [[5, 2 / Z90]])
    assert_allclose(effects.from_interval(stated), [[5, 2 / Z90]])
    with pytest.raises(ValueError, match=r"confidence_level is 0\.9, but level=0\.95"):
        effects.from_interval(stated, level=0.95)
    with pytest.raises(ValueError, match="level is 95"):
        effects.from_interval(table, level=95)


def test_limits_beside_both_a_ratio_and_its_logarithm():
    both = {"ratio": [1.0], "estimate": [0.0]}
    for limits in {"lower": 1 / math.e, "upper": math.e}, {"lower": -1, "upper": 1}:
        assert_allclose(effects.from_interval(pd.DataFrame(both | limits)), [[0, 1 / Z95]])


def test_a_lopsided_interval_is_named():
    with pytest.warns(UserWarning, match=r"lopsided in:\n  study 1$"):
        effects.from_interval(intervals("estimate", (0, -1, 1), (0, -1, 10)))


@pytest.mark.parametrize(
    ("effect", "table", "message"),
    [
        (effects.log_odds_ratio, make_counts(), "no rows"),
        (effects.log_odds_ratio, [1, 2], "DataFrame"),
        (effects.log_odds_ratio, make_means((1, 1, 5, 1, 1, 5)), "treated_events, control_events"),
        (effects.log_odds_ratio, make_counts((np.nan, 5, 1, 5)), "treated_events is nan"),
        (effects.log_odds_ratio, make_counts((1, np.inf, 1, 5)), "treated_total is inf"),
        (effects.log_odds_ratio, make_counts((1, "1,520", 1, 5)), "treated_total is '1,520'"),
        (
            effects.log_odds_ratio,
            make_counts((1, 5, 1, 5), (None, 5, 1, 5)).astype("Int64"),
            "study 1",
        ),
        (effects.mean_difference, make_means((1, -1, 5, 1, 1, 5)), "treated_sd.*negative"),
        (effects.mean_difference, make_means((1, 0, 5, 1, 0, 5)), "when control_sd is 0"),
        (effects.standardized_mean_difference, make_means((1, 1, 5, 1, 1, 1)), "at least 2"),
        (effects.fisher_z, pd.DataFrame({"correlation": [1], "n": [9]}), "strictly between"),
        (effects.fisher_z, pd.DataFrame({"correlation": [0.5], "n": [3]}), "at least 4"),
        (effects.from_interval, intervals("ratio", (0.5, 0, 1)), "above 0 for a ratio"),
        (effects.from_interval, intervals("ratio", (1, 2, 0.5)), "below upper"),
        (effects.from_interval, intervals("estimate", (3, 1, 2)), "between lower and upper"),
        (effects.from_interval, intervals("estimate", (0.8, 0.5, 1.28)), "looks like a ratio"),
    ],
)
def test_refusals(effect, table, message):
    with pytest.raises(ValueError, match=message):
        effect(table)


@pytest.mark.parametrize("name", sorted(set(effects.__all__) - {"combine", "group_means"}))
def test_labels_keep_their_order_and_the_input_is_untouched(name):
    table = make_counts((30, 90, 40, 90), (50, 99, 39, 99), (27, 70, 22, 80)).set_axis([10, 2, 1])
    table = table.assign(treated_mean=1.0, treated_sd=2.0, control_mean=0.0, control_sd=1.0)
    table = table.assign(
        events=40, total=90, correlation=0.3, n=20, estimate=1.0, lower=-1.0, upper=3.0
    )
    table = table.assign(exposure=5.0, treated_exposure=5.0, control_exposure=5.0)
    before = table.copy(deep=True)
    result = getattr(effects, name)(table)
    assert list(result.index) == [10, 2, 1]
    assert list(result.columns) == ["estimate", "se"]
    result.iloc[:] = 0.0
    result.index.name = "changed"
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("effect", FROM_COUNTS)
def test_swapping_the_arms_changes_only_the_sign(effect):
    rows = np.random.default_rng(1).integers([1, 50, 1, 50], [49, 500, 49, 500], (50, 4))
    table, notes = effects.compute_with_notes(effect, make_counts(*rows))
    swapped, swapped_notes = effects.compute_with_notes(effect, make_counts(*rows[:, [2, 3, 0, 1]]))
    assert_allclose(swapped * [-1, 1], table, atol=1e-14)
    assert swapped_notes == notes


def test_logit_proportion():
    table = pd.DataFrame({"events": [4, 0, 7], "total": [14, 20, 7]})
    with pytest.warns(UserWarning, match=r"0\.5.*\n  study 1\n  study 2\n"):
        result = effects.logit_proportion(table)
    assert_allclose(np.exp(result.estimate), [0.4, 1 / 41, 15])
    assert_allclose(result.se**2, [0.35, 2 + 2 / 41, 2 + 2 / 15])
    with pytest.raises(ValueError, match="events is 8, but must not exceed total"):
        effects.logit_proportion(table.assign(events=8))


def test_notes_come_back_as_data_and_not_as_warnings():
    _, notes = effects.compute_with_notes(
        effects.log_odds_ratio, read_studies(FILES / "zero_cells.csv")
    )
    assert [(n.kind, n.studies) for n in notes] == [
        ("zero cell", ("B",)),
        ("no events", ("C",)),
        ("small counts", ()),
    ]


def test_group_means_pool_the_sd_as_a_regression_on_the_groups_does():
    rng = np.random.default_rng(1)
    store = np.r_[rng.integers(0, 6, 60), 6]
    rows = pd.DataFrame({"store": store * 10, "sales": rng.normal(1e6 + store, 3)})
    result = effects.group_means(rows, value="sales", by="store")
    design = np.eye(7)[store]
    means, (squares,), *_ = np.linalg.lstsq(design, rows.sales - 1e6)
    assert_allclose(result.estimate, means + 1e6, rtol=1e-14)
    assert_allclose(result.se**2, squares / (61 - 7) * np.diag(np.linalg.inv(design.T @ design)))
    assert result.n.to_dict() == rows.store.value_counts().to_dict()
    assert result.n[60] == 1


@pytest.mark.parametrize(
    ("stores", "sales", "message"),
    [
        (["a", None, "b"], [1, 2, np.nan], r"row 1: store is \w+ and.*\n  row 2: store is 'b'"),
        (["a", "a", "b"], [1, "few", 2], "sales is 'few'"),
        (["a", "b", "c"], [1, 2, 3], "no sd to pool"),
        (["a", "a", "a"], [0.1, 0.1, 0.1], "no sd to pool"),
    ],
)
def test_group_means_refusals(stores, sales, message):
    with pytest.raises(ValueError, match=message):
        effects.group_means(
            pd.DataFrame({"store": stores, "sales": sales}), value="sales", by="store"
        )


@pytest.mark.parametrize("correlation", [0, 0.5, 1])
def test_combine_gives_the_variance_of_a_plain_mean(correlation):
    se = np.array([1, 2, 4])
    covariance = np.outer(se, se) * (correlation + (1 - correlation) * np.eye(3))
    table = pd.DataFrame({"study": list("BABB"), "estimate": [1, 7, 2, 6], "se": [1, 3, 2, 4]})
    result = effects.combine(table, by="study", correlation=correlation)
    assert list(result.index) == ["B", "A"]
    assert_allclose(result, [[3, math.sqrt(covariance.mean())], [7, 3]])


def test_combine_groups_by_the_column_as_read_and_keeps_what_is_constant():
    with pytest.warns(UserWarning, match="repeated"):
        table = read_studies(FILES / "same_label_twice.csv")
    result = effects.combine(table.assign(year=[1, 1, 2, 3], dose=[1, 2, 3, 4]), by="study")
    assert result.estimate.to_dict() == {"Lee 2019": 0.3, "NA": -0.2, "mu": 0.8}
    assert list(result) == ["estimate", "se", "year"]
    with pytest.raises(ValueError, match="named study"):  # the index has unique labels
        effects.combine(table[["estimate", "se"]], by="study")


def test_combine_keeps_numbered_citations_apart():
    citations = pd.Index(["Lee (12)", "Lee (13)", "Lee (13)"], name="study")
    result = effects.combine(pd.DataFrame({"estimate": [1, 2, 4], "se": 1}, citations), by="study")
    assert result.estimate.to_dict() == {"Lee (12)": 1, "Lee (13)": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "paper"}, "named paper"),
        ({"by": ["A"]}, "each of the 2 rows"),
        ({"by": ["A", None]}, "no gap"),
        ({"by": ["A", "A"], "correlation": -0.5}, "from 0 to 1"),
    ],
)
def test_combine_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        effects.combine(pd.DataFrame({"estimate": [1, 2], "variance": [1, 1]}), **options)

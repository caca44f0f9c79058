"""The choice among candidate columns, and the errors that ask for one."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import hiermeans as hm
from hiermeans import effects, report
from hiermeans.io import read_studies, read_table
from hiermeans.validation import (
    CORRELATIONS,
    COUNTS,
    ESTIMATES,
    MEANS,
    ONE_ARM,
    RATE_PAIRS,
    RATES,
    RATIO_LIMITS,
)

FILES = Path(__file__).parent / "files"


pytestmark = pytest.mark.filterwarnings("error")


def test_the_se_follows_its_estimate():
    path = FILES / "two_scales.csv"
    assert read_studies(path).se["Alder"] == 2.3
    result = read_table(path, columns={"estimate": "beta_ln"})
    assert result.table.se["Alder"] == 1.0
    assert result.headers == {"estimate": "beta_ln", "se": "se_beta_ln", "label": "study"}


def test_the_limits_follow_their_ratio(read_content):
    text = "study,OR,lower,upper,adj OR,adj lower,adj upper\nA,.8,.5,1.28,.7,.4,1.22"
    for header, expected in ("OR", [0.8, 0.5, 1.28]), ("adj OR", [0.7, 0.4, 1.22]):
        table = read_content(text, columns={"ratio": header})
        assert table.loc["A", list(RATIO_LIMITS)].tolist() == expected


def test_the_measure_decides_what_must_be_complete():
    path = FILES / "means_and_some_counts.txt"
    result = read_table(path, [MEANS, ESTIMATES])
    assert (result.used, len(result.table), result.notes) == (MEANS, 5, [])
    assert read_table(path, [COUNTS], missing="drop").labels == ["Birch", "Damson", "Elm"]
    assert read_table(FILES / "clean.csv", [COUNTS]).used == ESTIMATES


def test_a_report_on_means_ignores_the_gaps_in_the_counts():
    analysis = report.analyse(FILES / "means_and_some_counts.txt", "standardised mean difference")
    assert_allclose(analysis.overall.iloc[0], [-0.720, -0.346, -0.021], atol=5e-4)


def test_an_se_under_an_arm_is_not_the_estimates(read_content):
    with pytest.raises(ValueError, match="standard error of something else"):
        read_content("Study,MD,Treatment\n,,SE\nA,1.1,0.2")


@pytest.mark.parametrize(
    "text",
    [
        "study,events,total\nA,4,14\nB,0,20",
        "study,xi,ni\nA,4,14\nB,0,20",
        "study,xi,mi\nA,4,10\nB,0,20",
        "study,cases,n\nA,4,14\nB,0,20",
        "study r n\nA 4 14\nB 0 20",
    ],
)
def test_one_arm(read_result, text):
    result = read_result(text, [CORRELATIONS, ONE_ARM])
    assert result.used == ONE_ARM
    assert result.table.to_dict("list") == {"events": [4, 0], "total": [14, 20]}


def test_one_arm_of_two_is_never_read_alone(read_content):
    with pytest.raises(ValueError, match="recognised as treated_events or treated_total"):
        read_content("study,events,total,control events,control total\nA,1,10,2,20")
    with pytest.raises(ValueError, match="recognised as treated_mean"):
        read_content("Study,Aspirin,,,Placebo,,\n,Mean,SE,N,Mean,SD,N\nA,5,1,10,4,2,20")


def test_arms_without_names(read_content):
    text = "Study,Events,Total,Events,Total\nA,1,10,2,20"
    with pytest.raises(ValueError, match="nothing says which arm is which") as error:
        read_content(text)
    (remedy,) = [part for part in error.value.args if isinstance(part, dict)]
    assert read_content(text, **remedy).loc["A", list(COUNTS)].to_dict() == dict(
        zip(COUNTS, [1, 10, 2, 20], strict=True)
    )


def test_remedies_in_template_format(read_content):
    options = {"columns": {"label": "Klinik"}, "decimal": "."}
    with pytest.raises(ValueError, match=r'columns=\{"se": "se"\}') as error:
        read_content("Klinik,estimate,se,robust se\nA,1,2,3", **options)
    assert error.value.format_for_template(options).endswith(
        'options = {"columns": {"label": "Klinik", "se": "se"}, "decimal": "."}.'
    )


def test_a_second_pair_of_columns_does_not_hide_the_first(read_content):
    path = FILES / "second_pair_of_columns.csv"
    assert read_studies(path).se["Alder"] == pytest.approx(0.2646, abs=5e-5)
    second = read_table(path, columns={"estimate": "yi_iq"}, missing="drop").table
    assert second.se["Alder"] == pytest.approx(0.08**0.5)
    assert read_content("TE,seTE,TE_adj,seTE_adj\n1,2,3,4").se.item() == 2


@pytest.mark.parametrize(
    "columns",
    [{"se": "vi"}, {"se": "vi_iq"}, {"treated_sd": "variance_t"}, {"variance": "SE"}],
)
def test_a_header_cannot_be_mapped_to_another_measure_of_spread(columns):
    with pytest.raises(ValueError, match=r"its header means (variance|se)"):
        read_studies(FILES / "second_pair_of_columns.csv", columns=columns)


def test_variances_of_the_arms_become_standard_deviations():
    for columns in None, {"treated_variance": "variance_t", "control_variance": "variance_c"}:
        table = read_studies(FILES / "arm_variances.csv", columns=columns)
        assert effects.mean_difference(table).se.iloc[0] == pytest.approx(0.00513, abs=5e-6)


def test_a_column_of_text_keeps_its_header():
    for moderators in None, ["Participants"]:
        table = read_studies(FILES / "participants_as_text.csv", moderators=moderators)
        assert list(table) == ["estimate", "se", "Participants"]
        assert table.Participants["Alder"] == "children"


def test_a_standard_error_is_never_a_count():
    table = read_studies(FILES / "total_se.csv", columns={"estimate": "total.logor"})
    assert list(table) == ["estimate", "se", "young.logor", "young.se"]
    pooled = hm.classical(table).iloc[0]  # REML gives tau = 0, so it is the common effect
    assert (pooled["estimate"], pooled["se"]) == pytest.approx((-0.2133, 0.0767), abs=5e-5)


def test_an_error_offers_only_columns_that_suit_the_measure():
    path = FILES / "hint_for_another_measure.csv"
    with pytest.raises(ValueError, match=r'"columns": \{"events": ') as error:
        report.analyse(path, "proportion")
    assert not re.search("correlation|treated", str(error.value))
    table = effects.logit_proportion(read_studies(path, columns={"events": "ill"}))
    pooled = hm.classical(table).iloc[0]
    assert (pooled["estimate"], pooled["se"]) == pytest.approx((-1.908, 0.0996), abs=5e-4)


def test_an_error_that_asks_for_se_offers_variance(read_content):
    with pytest.raises(ValueError, match=r'\{"se": "its header"\}, with "variance"'):
        read_content("study,estimate,spread\nA,1,2")


@pytest.mark.parametrize(
    ("header", "roles"),
    [
        ("xi,ti", RATES),
        ("Cases,Person-years", RATES),
        ("events,exposure", RATES),
        ("x1i,t1i,x2i,t2i", RATE_PAIRS),
        ("event.e,pyears.e,event.c,pyears.c", RATE_PAIRS),
        ("Events (drug),Patient years (drug),Events (placebo),Patient years (placebo)", RATE_PAIRS),
    ],
)
def test_person_time(read_content, header, roles):
    values = [30, 12.5, 4, 20.25][: len(roles)]
    row = ",".join(map(str, values))
    assert read_content(f"{header}\n{row}").iloc[0].to_dict() == dict(
        zip(roles, values, strict=True)
    )
    with pytest.raises(ValueError, match="is '0', but must be above 0"):
        read_content(f"{header}\n{row.replace('12.5', '0')}")


TWO_ARMS = ",Exercise,,,Usual care,,\nStudy,N,Mean,SD,N,Mean,SD\nA,20,9.5,4.1,21,12.0,4.4\n"


def test_unknown_arms_are_offered_the_roles_of_two_arms(read_result):
    with pytest.raises(ValueError, match=r'"treated_mean": "its header", "treated_sd"'):
        read_result(TWO_ARMS, [MEANS, ESTIMATES])


def test_an_arms_sd_cannot_be_the_standard_error(read_content):
    with pytest.raises(ValueError, match="'Exercise SD' is not a standard error"):
        read_content(TWO_ARMS, columns={"estimate": "Exercise Mean", "se": "Exercise SD"})


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("OS HR (95% CI)\n0.8 (0.5-1.28)", {"ratio": "OS HR (95% CI)"}, [0.8, 0.5, 1.28, 0.95]),
        ("Relapsed n/N (%)\n14/100 (14%)", {"events": "Relapsed n/N (%)"}, [14, 100]),
        ("Drug n/N (%),Placebo n/N (%)\n14/100 (14%),22/88 (25%)", None, [14, 100, 22, 88]),
    ],
)
def test_a_header_tells_which_numbers_follow_the_first(read_content, text, columns, expected):
    assert read_content(text, columns=columns).iloc[0].tolist() == expected

"""Rows that the report refuses to pool until the user decides."""

import pytest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FLAGGED = "study,estimate,se,{}\nA,0.2,0.1,{}\nB,0.3,0.1,{}\nC,0.9,0.1,{}\n"
REPEATED = "study,estimate,se\nA,0.2,0.1\nB,0.3,0.12\nB,0.3,0.12\nC,0.1,0.2\nC,0.4,0.2\n"


@pytest.mark.parametrize(
    ("header", "included", "excluded"),
    [("Include?", "Y", "N"), ("Excluded", "", "x"), ("Include in analysis (Y/N)", 1, 0)],
)
def test_a_column_of_inclusion_needs_a_selection(analyse_csv, header, included, excluded):
    text = FLAGGED.format(header, included, included, excluded)
    with pytest.raises(ValueError, match="may mark rows to leave out") as error:
        analyse_csv(text, prior=0.5)
    remedy = {"where": {header: included}}
    assert str(error.value).endswith(f"options = {remedy}.".replace("'", '"'))
    assert analyse_csv(text, prior=0.5, options=remedy).post.labels.tolist() == ["A", "B"]
    both = {"where": {header: [included, excluded]}}
    assert len(analyse_csv(text, prior=0.5, options=both).post.labels) == 3


def test_a_constant_column_of_inclusion_is_ignored(analyse_csv):
    assert len(analyse_csv(FLAGGED.format("Include", "Y", "Y", "Y"), prior=0.5).post.labels) == 3


@pytest.mark.parametrize("settings", [{"cluster": "study"}, {"repeats": "independent"}])
def test_a_row_entered_twice_needs_a_decision(analyse_csv, settings):
    with pytest.raises(ValueError, match=r"entered twice:\n  line 4 \(B\)\nTo leave"):
        analyse_csv(REPEATED, prior=0.5, **settings)
    for option, row_count in ("skip", 4), ("keep", 5):
        analysis = analyse_csv(REPEATED, prior=0.5, options={option: [4]}, **settings)
        assert len(analysis.post.labels) == row_count


def test_equal_results_of_different_outcomes_are_both_analysed(analyse_csv):
    text = "study,scale,estimate,se\nA,x,0.2,0.1\nA,y,0.2,0.1\nB,x,0.4,0.2\nC,x,0.1,0.2\n"
    assert len(analyse_csv(text, prior=0.5, cluster="study").post.labels) == 4


def test_a_row_for_each_arm_is_sent_to_one_row_a_study(analyse_csv):
    text = "study,arm,events,total\nA,drug,14,100\nA,placebo,22,102\n"
    with pytest.raises(ValueError, match="Put both arms of a study on one row"):
        analyse_csv(text, "risk difference")


def test_repeated_counts_need_a_decision_whatever_the_other_cells(analyse_csv):
    text = "study,ai,n1i,ci,n2i,checker\nA,9,90,14,88,X\nA,9,90,14,88,Y\nB,9,90,14,88,X\n"
    with pytest.raises(ValueError, match=r"entered twice:\n  line 3 \(A\)\nTo leave"):
        analyse_csv(text, "odds ratio", prior=0.5)

"""Footnotes and other rows of text."""

import pytest

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("row", [",,%", ",mg,mg", "Trial,Age,Weight"])
def test_units_and_second_headers_are_not_comments(read_content, row):
    with pytest.raises(ValueError, match="line 3"):
        read_content(f"study,yi,sei\nA,1,2\n{row}\nB,1,2")


@pytest.mark.parametrize(
    "row",
    [
        "Total (95% CI),9,9",
        "Pooled estimate,1,",
        "RE Model,1,2",
        ",6,12",
        "* adjusted for age, sex, site, and year",
        "Source: a register,,",
        "All analyses were by intention to treat, as planned",
        "Roy 2023",
    ],
)
def test_totals_and_notes_are_excluded_with_a_warning(read_content, row):
    with pytest.warns(UserWarning, match=r"Left out.*\n  line 5"):
        assert list(read_content(f"study,yi,sei\nA,1,2\nB,2,4\nC,3,6\n{row}").index) == [
            "A",
            "B",
            "C",
        ]


@pytest.mark.parametrize("row", ["Roy 2023,NA,NA,", "Roy,,,2023", "Roy,,<0.01,"])
def test_a_study_that_lacks_values_is_not_classified_as_a_comment(read_content, row):
    with pytest.raises(ValueError, match=r"line 3 \(Roy.*\): yi is .*a missing value"):
        read_content(f"study,yi,sei,year\nA,1,2,2020\n{row}")


def test_a_repeated_header_can_be_skipped(read_content):
    text = "Title\nstudy,yi,sei,dose\nA,1,2,5\nB,2,2,5\nstudy,yi,sei,dose\nC,4,3,10"
    with pytest.raises(ValueError, match=r"header repeats.* skip=\[4, 5\]") as error:
        read_content(text, skip=[4], moderators=["dose"])
    assert "categories" not in str(error.value)
    assert read_content(text, skip=[5]).estimate.to_dict() == {"A": 1, "B": 2, "C": 4}


def test_skip_is_not_offered_for_a_header_in_another_order(read_content):
    with pytest.raises(ValueError, match="line 3") as error:
        read_content("study,yi,sei\nA,1,2\nstudy,sei,yi\nB,3,4")
    assert "skip" not in str(error.value)

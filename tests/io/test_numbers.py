"""Numbers and missing values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hiermeans.io import read_studies

FILES = Path(__file__).parent / "files"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("row", "estimate"),
    [
        ("1,520;0,2", 1.52),
        ("1,520;0.2", 1520),
        ("1.520;0,2", 1520),
        ("1.520;0.2", 1.52),
        ("1.234,5;3", 1234.5),
        ("1,234,567;3", 1234567),
        ("1\u00a0234,5;3", 1234.5),
        ("1’234.5;3", 1234.5),
        ("−1,5E−3;3", -0.0015),
        ("+.5;3", 0.5),
        ("1.520e-03;2.100e-03", 0.00152),
        ("12%;3 %", 0.12),
    ],
)
def test_numbers(read_content, row, estimate):
    assert read_content(f"estimate;se\n{row}").estimate.item() == estimate


@pytest.mark.parametrize(
    "text", ["estimate;se\n1,520;3", "estimate\tse\n1.520\t3", 'estimate,se\n"1,520",3']
)
def test_ambiguous_decimal_mark_is_refused(read_content, text):
    with pytest.raises(ValueError, match=r"line 2.*could be 1\.520 or 1520\n.*decimal="):
        read_content(text)
    assert {read_content(text, decimal=mark).estimate.item() for mark in ".,"} == {1.52, 1520}


@pytest.mark.parametrize(
    "text",
    [
        'ai,n1i,ci,n2i\n12,"1,520",5,42',
        "ai;n1i;ci;n2i\n12;1,520;5;42",
        "ai;n1i;ci;n2i\n12;1.520;5;42",
        "ai,n1i,ci,n2i\n12.000,1520.000,5.000,42.000",
    ],
)
def test_counts_are_whole(read_content, text):
    assert list(read_content(text).iloc[0]) == [12, 1520, 5, 42]


@pytest.mark.parametrize(
    "text", ["r;n\n0,5;2,000\n0,1;30", "r,n\n0.5,12.125", "ai;n1i;ci;n2i\n2.000;9.000;1.000;8.000"]
)
def test_a_count_that_could_be_a_decimal(read_content, text):
    with pytest.raises(ValueError, match="could be"):
        read_content(text)


@pytest.mark.parametrize(
    ("separator", "decimal"), [(",", "."), (";", ","), ("\t", ","), (" ", ".")]
)
def test_round_trip_is_exact(read_content, separator, decimal):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.lognormal(0, 12, (200, 2)), columns=["estimate", "se"])
    result = read_content(table.to_csv(sep=separator, decimal=decimal, index=False))
    assert (result.to_numpy() == table.to_numpy()).all()


@pytest.mark.parametrize("cell", ["0.5²", "0.5*", "1_0", "inf", "1e999", "1.2.3", "1 2", "12%"])
def test_malformed_numbers_are_refused(read_content, cell):
    with pytest.raises(ValueError, match=r"line 2 \(A\): estimate is"):
        read_content(f"study,estimate,se\nA,{cell},2")


def test_one_error_lists_every_bad_cell():
    with pytest.raises(ValueError, match=r"line 3 .*'n/a'.*\n  line 5 .*'<0.01'.*\n.*missing="):
        read_studies(FILES / "text_in_a_number.csv")
    with pytest.raises(ValueError, match=r"line 5 .*'<0.01'"):
        read_studies(FILES / "text_in_a_number.csv", missing="drop")


def test_lines_are_those_of_the_file(read_content):
    with pytest.raises(ValueError, match=r"line 7 \(B\): vi is '-1', but must be above 0"):
        read_content('Title\n\nstudy,yi,vi,note\nA,1,2,"two\nlines"\n\nB,1,-1,\n')


def test_a_long_list_is_truncated(read_content):
    with pytest.raises(ValueError, match="and 950 more"):
        read_content("estimate,se\n" + "x,1\n" * 1000)


def test_dropping_names_what_it_drops(read_content):
    with pytest.warns(UserWarning, match=r"line 3 \(2\): se is 'NA'.*\n.*line 4 \(3\)") as caught:
        table = read_content("estimate,se\n1,2\n3,NA\n5\n7,8", missing="drop")
    assert len(caught) == 1
    assert table.estimate.to_dict() == {"1": 1, "4": 7}
    with pytest.raises(ValueError, match=r"no studies.*lacks a value"):
        read_content("estimate,se\n1,", missing="drop")


def test_other_columns_may_hold_anything(read_content):
    table = read_content("study;estimate;se;dose;code;note\nA;1,5;2;0,5;007;<1\nB;3;4;;12;NA")
    assert table.dose["A"] == 0.5
    assert np.isnan(table.dose["B"])
    assert list(table.code) == ["007", "12"]
    assert list(table.note) == ["<1", "NA"]


def test_a_cell_of_several_numbers_is_named_once(read_content):
    with pytest.raises(ValueError, match=r"cells:\n  line 2 \(A\): OR \(95% CI\) is '1\*'[^\n]*$"):
        read_content("study,OR (95% CI)\nA,1*\nB,1 (0.5 to 2)")


def test_other_columns_keep_their_names_where_they_can(read_content):
    assert list(read_content("yi,vi,n,x,x\n1,2,3,4,5")) == [
        "estimate",
        "se",
        "n",
        "x",
        "x (column 5)",
    ]


def test_one_mark_cannot_be_both_decimal_mark_and_separator():
    expected = r"cells:\n  line 4 .*decimal mark is '\.'\n  line 6 [^\n]*$"
    with pytest.raises(ValueError, match=expected):
        read_studies(FILES / "points_both_ways.csv")


@pytest.mark.parametrize("cell", ["0.5", "1,207,431", "1,207.5"])
def test_a_cell_in_another_notation_is_refused(read_content, cell):
    with pytest.raises(ValueError, match=r"cells:\n  line 4 .*decimal mark is ','$"):
        read_content(f"yi;sei\n0,1;0,2\n0,3;0,4\n{cell};0,2")


def test_a_percentage_follows_the_rules_for_marks(read_content):
    assert read_content("estimate;se\n12,5%;3 %").iloc[0].tolist() == [0.125, 0.03]
    with pytest.raises(ValueError, match=r"could be 1\.520% or 1520%\n.*decimal="):
        read_content("estimate;se\n1,520%;3%")
    with pytest.raises(ValueError, match="events is '200%'"):
        read_content("events;total\n200%;30")

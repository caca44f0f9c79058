"""The moderators in use are parsed and validated like estimates. The data are made up."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hiermeans import report
from hiermeans.io import read_studies

FILES = Path(__file__).parent / "files"


def test_missing_drop_applies_to_a_moderator():
    path = FILES / "moderator_missing.csv"
    assert len(read_studies(path, missing="drop")) == 7
    with pytest.raises(ValueError, match=r'line 4 \(Cedar\): dose is empty.*\n.*missing="drop"'):
        read_studies(path, moderators="dose")
    with pytest.warns(UserWarning, match="Left out each row that lacks a value"):
        analysis = report.analyse(path, "effect", moderators="dose", options={"missing": "drop"})
    assert len(analysis.table) == 6
    assert "(Cedar)" in " ".join(analysis.notes)
    # REML gives tau = 0, so metafor's slope is that of weighted least squares.
    table = analysis.table
    assert np.polyfit(table.dose, table.estimate, 1, w=1 / table.se)[0] == pytest.approx(
        0.0271, abs=5e-5
    )


@pytest.mark.parametrize("moderators", [["region", "female"], "C(region) + I(female ** 2)"])
def test_categories_get_one_spelling_and_percentages_are_numbers(moderators):
    with pytest.warns(UserWarning, match=r"line 3 \(Birch\): region 'north' is now 'North'"):
        table = read_studies(FILES / "moderator_spellings.csv", moderators=moderators)
    assert table.region.tolist() == ["North"] * 3 + ["South"] * 3 + ["None"] * 2
    assert table.female.tolist()[:2] == [0.12, 0.4]


def test_columns_that_are_not_in_use_stay_as_they_are():
    table = read_studies(FILES / "moderator_spellings.csv")
    assert table.loc["Birch", ["region", "female"]].tolist() == ["north", "40%"]


def test_spacing_and_unicode_form_do_not_split_a_category(read_result):
    rows = ["10 µg", "10 µg", "10μg", "10 µg.", "Genève", "Gene\u0300ve"]
    text = "yi,vi,dose\n" + "".join(f"{i},1,{dose}\n" for i, dose in enumerate(rows))
    assert set(read_result(text, moderators=["dose"]).table.dose) == {"10 µg", "Genève"}


@pytest.mark.parametrize(
    ("cell", "message"),
    [("<2", "not a plain number"), ("2,5", "decimal mark is '.'"), ("5%", "among plain numbers")],
)
def test_a_bad_cell_of_a_numeric_moderator_is_refused(read_content, cell, message):
    text = f"study;yi;vi;dose\nA;0.1;0.2;10\nB;0.3;0.2;5\nC;0.2;0.3;{cell}"
    with pytest.raises(ValueError, match=rf"line 4 \(C\): dose .*{message}"):
        read_content(text, moderators=["dose"], missing="drop")


def test_a_moderator_may_be_a_standard_column(read_result):
    text = "study,yi,vi,N\nA,1,4,30\nB,2,4,NR\nC,2,4,50"
    for name in "N", "n":
        table = read_result(text, moderators=[name, "se"], missing="drop").table
        assert table[name].to_dict() == {"A": 30, "C": 50}


def test_a_dataframe_keeps_the_dtypes_of_its_moderators():
    dose = pd.Categorical([10, 5, 10], categories=[10, 5], ordered=True)
    frame = pd.DataFrame({"yi": [1, 2, 4], "vi": 1, "dose": dose, "blind": [True, False, True]})
    table = read_studies(frame, moderators="dose + blind")
    assert table.dtypes[["dose", "blind"]].tolist() == [dose.dtype, bool]


@pytest.mark.parametrize("option", ["moderators", "cluster"])
def test_an_unknown_column_is_refused(option):
    with pytest.raises(ValueError, match=rf"{option} names \['dos'\].*'dose'"):
        read_studies(FILES / "moderator_missing.csv", **{option: ["dos"]})

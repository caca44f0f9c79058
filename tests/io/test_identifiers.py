"""The columns that tell which rows share a study. The data are made up."""

from pathlib import Path

import pytest

from hiermeans.io import read_table

FILES = Path(__file__).parent / "files"


def get_repeats(result):
    return {each.columns: each.repeated for each in result.identifiers if each.repeated}


@pytest.mark.parametrize(
    ("name", "repeats", "cluster", "cluster_count"),
    [
        (
            "study_number_within_paper",
            {("Study",): ["1", "2"], ("Authors",): ["Alder", "Birch", "Cedar", "Elm"]},
            ["Authors"],
            5,
        ),
        ("study_spans_two_years", {("study",): ["1", "2", "4"]}, ["study"], 5),
        ("row_numbers_under_study", {("author", "year"): ["Alder 2019"]}, ["author", "year"], 6),
        ("authors_in_another_language", {("autores",): ["Amieiro"]}, ["autores"], 3),
    ],
)
def test_a_repeated_identifier_is_reported(name, repeats, cluster, cluster_count):
    for options in {}, {"cluster": cluster}:
        result = read_table(FILES / f"{name}.csv", **options)
        assert get_repeats(result) == repeats
        assert result.table.groupby(cluster).ngroups == cluster_count


def test_a_blank_identifier_is_reported_and_is_no_cluster():
    path = FILES / "blank_continuation_labels.csv"
    (identifier,) = read_table(path).identifiers
    assert (identifier.repeated, identifier.blank_lines) == ([], [3, 4, 5])
    with pytest.raises(ValueError, match=r"line 5: study is empty.*\nGive every row its") as error:
        read_table(path, cluster="study")
    assert "drop" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "options", "repeats"),
    [
        ("study,paper\nA,Lee 2019\nB,LEE  2019", {}, {("paper",): ["Lee 2019"]}),
        ("study,x\nA,1\nA,2", {"columns": {"label": "x"}}, {("study",): ["A"]}),
        ("author,year\nLee,2019\nLee,2020", {}, {}),
        ("study,x\n1,a\n1.0,b", {}, {("study",): ["1"]}),
        ("Study,Ort\nA,x\nB,x", {"cluster": "ort"}, {}),
        ("study,region\nA,north\nB,north", {}, {}),
        ("ort,site\nA,north\nB,north", {}, {}),
        ("site,ort\nnorth,A\nnorth,B", {"moderators": ["site"]}, {}),
        ("site,ort\nnorth,A\nnorth,B", {}, {("site",): ["north"]}),
        ("dose,school\n1,7\n2,7", {}, {("school",): ["7"]}),
        ("region,ort\nnorth,A\nnorth,B", {}, {("region",): ["north"]}),
        ("region,ort\nnorth,A\nnorth,B", {"moderators": ["region"]}, {}),
        ("region,ort\nnorth,A\nnorth,B", {"where": {"region": "north"}}, {}),
    ],
)
def test_which_columns_are_identifiers(read_result, text, options, repeats):
    header, *rows = text.splitlines()
    content = "\n".join([f"{header},yi,vi", *(f"{row},1,2" for row in rows)])
    assert get_repeats(read_result(content, **options)) == repeats

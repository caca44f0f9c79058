"""The labels of rows."""

from pathlib import Path

import pytest

from hiermeans.io import read_studies

FILES = Path(__file__).parent / "files"

pytestmark = pytest.mark.filterwarnings("error")


def test_labels_stay_text(read_content):
    labels = ["007", "NA", "None", "=x", "$5_a$", "1.10", "#1", "*B", "Total recall", "Notes"]
    assert (
        list(read_content("study,yi,vi\n" + "".join(f"{x},1,2\n" for x in labels)).index) == labels
    )


@pytest.mark.parametrize(
    ("header", "label"),
    [
        ("id,author,study", "c"),
        ("id,author,name", "b"),
        ("Klinik,x,z", "a"),
        (",Klinik,z", "b"),
    ],
)
def test_preference_among_labels(read_content, header, label):
    assert list(read_content(f"{header},yi,vi\na,b,c,1,2").index) == [label]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("author,year\nLee,2019\nRoy,NA\nKim 2001,2001", ["Lee 2019", "Roy", "Kim 2001"]),
        ("study,year\nLee,2019\nRoy,2020", ["Lee", "Roy"]),
        ("study,year\nLee,2019\nLee,2020\nRoy,2020", ["Lee 2019", "Lee 2020", "Roy 2020"]),
        ("trial,author,year\n1,Lee,2019\n9,Roy,2020", ["Lee 2019", "Roy 2020"]),
        ("study,author,year\n1,Lee,2019\n2,Lee,2019", ["Lee 2019", "Lee 2019"]),
        ("study,source\n1,Edinburgh\n2,Umea", ["Edinburgh", "Umea"]),
        ("study,site\n1,north\n2,north", ["1", "2"]),
        ("study,author\n1,Lee\n1,Lee\n2,Roy", ["Lee", "Lee", "Roy"]),
        ("id,author,year\n1,Lee,2019\n2,Lee,2019", ["Lee 2019", "Lee 2019"]),
    ],
)
def test_authors_and_years(read_result, text, labels):
    header, *rows = text.splitlines()
    result = read_result("\n".join([f"{header},yi,vi", *(f"{row},1,2" for row in rows)]))
    assert result.labels == labels
    assert ("year" in result.table) == ("year" in header)


def test_labels_from_several_columns(read_content):
    table = read_content(
        "study,arm,dose,yi,vi\nA,x,5,1,2\nA,x,10,1,2", columns={"label": ["study", "dose"]}
    )
    assert table.dose.to_dict() == {"A 5": 5, "A 10": 10}


def test_row_numbers_where_there_are_no_labels(read_content):
    assert list(read_content("year,yi,vi,note\n2019,1,2,a\n2020,1,2,b").index) == ["1", "2"]


def test_a_repeated_label():
    with pytest.warns(UserWarning, match=r"line 3 .* is now 'Lee 2019 \(2\)'") as caught:
        table = read_studies(FILES / "same_label_twice.csv")
    assert caught[0].filename == __file__
    assert list(table.index) == ["Lee 2019", "Lee 2019 (2)", "NA", "mu"]


def test_a_new_label_never_takes_one_in_use(read_content):
    with pytest.warns(UserWarning, match="empty or repeated"):
        table = read_content("study,yi,vi\nA,1,2\nA,1,2\nA (2),1,2\n,1,2\nA,1,2")
    assert list(table.index) == ["A", "A (3)", "A (2)", "line 5", "A (4)"]


def test_a_centred_year_is_not_joined_to_labels(read_result):
    text = "author,year,yi,vi\nLee,-3.5,1,2\nRoy,0,2,2\nKim,3.5,4,2"
    assert read_result(text, moderators=["year"]).labels == ["Lee", "Roy", "Kim"]


@pytest.mark.parametrize(
    ("text", "moderators", "labels"),
    [
        ("Klinik,site\nA,north\nB,north", None, ["A", "B"]),
        ("Klinik,site\nA,north\nB,south", None, ["north", "south"]),
        ("Klinik,site\nA,north\nB,south", ["site"], ["A", "B"]),
        ("site,dose\nnorth,1\nnorth,2", ["site"], ["1", "2"]),
    ],
)
def test_a_site_gives_no_labels_if_it_is_a_category(read_result, text, moderators, labels):
    header, *rows = text.splitlines()
    content = "\n".join([f"{header},yi,vi", *(f"{row},1,2" for row in rows)])
    assert read_result(content, moderators=moderators).labels == labels

"""Cells that stand for another value are refused. The data are made up."""

import pytest


@pytest.mark.parametrize("mark", ['""""', "〃", "Ibid.", "same as above"])
@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("paper", {}),
        ("team", {"cluster": "team"}),
        ("team", {"moderators": ["team"], "missing": "drop"}),
        ("team", {"where": {"team": "North"}}),
    ],
)
def test_a_ditto_mark_is_refused_in_a_column_in_use(read_content, mark, header, options):
    text = f"study,{header},yi,vi\nA,North,1,2\nB,{mark},2,2\nC,North,4,3"
    with pytest.raises(ValueError, match=rf"ditto mark.*\n  line 3: {header} is"):
        read_content(text, **options)
    assert read_content(text, skip=[3], **options).index.tolist() == ["A", "C"]


def test_a_ditto_mark_in_an_unused_column_is_kept(read_content):
    table = read_content("study,note,yi,vi\nA,blind,1,2\nB,ditto,2,2")
    assert table.note.tolist() == ["blind", "ditto"]


@pytest.mark.parametrize(
    "text",
    [
        'study,yi,vi\nA,1,2\n",2,2\n",4,3\nB,5,1',
        'study;yi;vi;note\nA;1;2;x\nB;0,2;2;"\nC;-0,4;3;"\nD;5;1;y',
    ],
)
def test_stray_quotation_marks_do_not_hide_a_row(read_content, text):
    with pytest.raises(ValueError, match=r"quotation marks from line 3 .* line 4"):
        read_content(text)


def test_a_quoted_note_may_span_lines(read_content):
    table = read_content('study,yi,vi,note\nA,1,2,"open, small,\nand short, 2 weeks"\nB,2,2,x')
    assert table.index.tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("cells", "column"), [("-99,2,40", "yi"), ("120,999,40", "vi"), ("120,2,-9", "age")]
)
def test_an_outlying_missing_value_code_is_refused(read_content, cells, column):
    text = f"study,yi,vi,age\nA,110,2,3\nB,{cells}\nC,130,3,5"
    with pytest.raises(ValueError, match=rf"line 3 \(B\): {column} is .*\n.*keep=\[3\]"):
        read_content(text, moderators=["age"], missing="drop")
    assert len(read_content(text, moderators=["age"], keep=[3])) == 3


@pytest.mark.parametrize("totals", [[1000, 999, 1000], [20, 99, 30]])
def test_a_plausible_count_is_no_missing_value_code(read_content, totals):
    table = read_content("study,events,total\nA,5,{}\nB,7,{}\nC,12,{}".format(*totals))
    assert table.total.tolist() == totals


@pytest.mark.parametrize(
    "options", [{}, {"columns": {"events": "Events (%)"}}, {"columns": {"events": "events"}}]
)
def test_whole_percentages_are_not_counts(read_result, options):
    text = "site,N,Events (%)\nA,40,30\nB,110,23\nC,150,21"
    with pytest.raises(ValueError, match=r"percentage.* count"):
        read_result(text, [("events", "total")], **options)


@pytest.mark.parametrize(("cell", "offers_na"), [("k.A.", True), ("O.25", False)])
def test_only_a_cell_without_digits_is_offered_na(read_content, cell, offers_na):
    with pytest.raises(ValueError, match="line 3") as error:
        read_content(f"study,estimate,se\nA,0.31,0.12\nB,{cell},0.2\n")
    assert ("Write NA" in str(error.value)) == offers_na

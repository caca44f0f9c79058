"""Separators, encodings and the shape of text files. The data in files/ are made up."""

import subprocess
import sys
from pathlib import Path

import pytest

from hiermeans.io import loading, read_studies, read_table

FILES = Path(__file__).parent / "files"
LABELS = ["Müller 2019", "Okafor 2020", "Lind 2020", "Peña 2021", "Sato 2022", "Roy 2023"]
TWO = {"estimate": {"A": 0.1, "B": -0.5}, "se": {"A": 0.2, "B": 0.25}}

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "name",
    [
        "clean.csv",
        "semicolons_decimal_commas.csv",
        "windows_title_rows.csv",
        "metafor_names.tsv",
        "pasted_minus_signs.csv",
    ],
)
def test_six_studies_however_they_are_saved(name):
    table = read_table(FILES / name).table
    assert list(table.index) == LABELS
    assert list(table.estimate) == [0.1, 0.5, -0.2, 1.25, 0.3, 0.0]
    assert list(table.se) == pytest.approx([0.2, 0.25, 0.3, 0.2, 0.15, 0.35], rel=1e-15)


def test_spaced_counts_below_prose():
    table = read_studies(str(FILES / "spaced_counts.txt"))
    assert list(table.index) == ["1", "2", "10"]
    assert table.loc["1"].to_dict() == {
        "treated_events": 60,
        "treated_total": 100,
        "control_events": 40,
        "control_total": 100,
    }


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nstudy;estimate;se\nA;0,1;0,2\nB;-0,5;0,25",
        "study,estimate,se\rA,0.1,0.2\rB,-0.5,0.25\r",
        'study, estimate, se\n"A", "0,1", "0,2"\n \nB, "-0,5", "0,25"\n',
        ",study,,estimate,se,\n,A,,0.1,0.2,\n,,,,,\n,B,,-0.5,0.25,\n",
        "study,estimate,se\nA,0.1,0.2,\nB,-0.5,0.25\n",
        "Estimate and SE, by study\nExported,2020\n\nstudy,estimate,se\nA,0.1,0.2\nB,-0.5,0.25",
        "study, estimate, se for two trials\nstudy\testimate\tse\nA\t0.1\t0.2\nB\t-0.5\t0.25",
        "Each has an estimate and se\nfrom 1981\nstudy estimate se\nA\t.1 .2\n B -.5  .25 \n",
        "study|estimate|se\nA|0.1|0.2\nB|-0.5|0.25",
        '"","study","yi","sei"\n"1","A",0.1,0.2\n"2","B",-0.5,0.25\n',
        '"study" "yi" "sei"\n"1" "A" 0.1 0.2\n"2" "B" -0.5 0.25\n',
        "study\tyi\tsei\n3\tA\t0.1\t0.2\n7\tB\t-0.5\t0.25\n",
        '"yi","sei"\n"A",0.1,0.2\n"B",-0.5,0.25\n',
        "    yi  sei\nA  0.1 0.20\nB -0.5 0.25\n",
        ",estimate,se\nA,0.1,0.2\nB,-0.5,0.25\n",
    ],
)
def test_layouts(read_content, text):
    assert read_content(text).to_dict() == TWO


def test_aligned_columns_may_hold_single_spaces(read_content):
    table = read_content("Study      Estimate  Std error\nTrial A    0.1       0.2\nB  0.3  0.4\n")
    assert table.se.to_dict() == {"Trial A": 0.2, "B": 0.4}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["Zürich – Genève", "é", "Œ’s €5"])
def test_encodings(read_result, encoding, label):
    result = read_result(f"study\testimate\tse\r\n{label}\t1\t2\r\n".encode(encoding))
    assert result.labels == [label]
    assert [note.kind for note in result.notes] == (["encoding"] if encoding == "cp1252" else [])


def test_an_assumed_encoding_is_noted_with_a_label():
    with pytest.warns(UserWarning, match=r"Windows-1252.*encoding=.*\n  line 2 \(TŠnnle\)"):
        read_studies(FILES / "mac_roman.csv")
    assert read_studies(FILES / "mac_roman.csv", encoding="mac_roman").index[0] == "Tännle"


@pytest.mark.parametrize("columns", [None, {"estimate": "12", "se": "60"}])
def test_a_file_without_a_header_is_refused(columns):
    with pytest.raises(ValueError, match="no header: line 1 holds numbers"):
        read_studies(FILES / "no_header.csv", columns=columns)


def test_utf8_that_would_also_pass_for_windows_text(read_content):
    text = (FILES / "pasted_minus_signs.csv").read_text("utf-8").replace(",", "\t")
    assert list(read_content(text).index) == LABELS


def test_a_named_encoding(read_content):
    data = "study,estimate,se\nŁódź,1,2\n".encode("cp1250")
    assert list(read_content(data, encoding="cp1250").index) == ["Łódź"]
    with pytest.raises(ValueError, match="cannot be read as utf-8"):
        read_content(data, encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("study,estimate,se\n", "no studies"),
        ("A,0.1,0.2\nB,0.3,0.4\n", "no header"),
        (b"study,estimate,se\n\x81\x8d,1,2\n", "encoding="),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "damaged"),
        ('study,estimate,se,note\nA,1,2,"open\nB,3,4,x\n', "quotation marks from line 2"),
        ("study,estimate,se\nA,1,2\nLee, 2019,1,2\n", "line 3 has 4"),
        ("study,estimate,se,note\nA,1,2,\nLee, 2019,1,2,\n", "line 3 has 5"),
        ("study,estimate,se\n1,0,5,2\n2,1,5,3\n", "line 2 has 4"),
        ("study\testimate\tse\n1\t28\t15\t2019\n2\t8\t10\t2020\n", "line 2 has 4"),
        ("study estimate se\nLee 2019 1 2\nRoy 2020 3 4\n", "quotation marks"),
        ("study year estimate se n\nA 2019 1 2 30\nB 1 2 30\n", "(?s)write NA.*line 3 has 4"),
        ("study,estimate,se\nA,1,2\n\nstudy,estimate,se\nB,1,2\n", "line 4"),
        ("A,1,2\nstudy,estimate,se\nB,1,2\n", "Line 1 holds numbers"),
    ],
)
def test_refusals(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


@pytest.mark.parametrize(
    "option",
    [{"missing": "skip"}, {"decimal": ";"}, {"sheet": "Data"}, {"columns": ["se"]}, {"skip": "A"}],
)
def test_bad_options(read_content, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        read_content("estimate,se\n1,2\n", **option)


def test_limits(read_content, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(loading.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="100,000,000 bytes"):
        read_studies(tmp_path / "huge.csv")
    with pytest.raises(ValueError, match="1,048,576 lines"):
        read_content("estimate,se\n" + "1,2\n" * loading.MAX_LINES)
    with pytest.raises(ValueError, match="20,000,000 cells"):
        read_content("estimate,se" + "," * 5_000 + "\n" + "1,2\n" * 5_000)


def test_file_libraries_are_imported_lazily():
    code = "import sys, hiermeans.io; print({'python_calamine', 'chardet'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_quoted_text_keeps_its_spaces(read_content):
    assert read_content('study yi vi note\n"Trial A" 1 2 "no data"').note.to_dict() == {
        "Trial A": "no data"
    }


@pytest.mark.parametrize(
    ("separator", "footnote"),
    [("\t", "Updated 2 12 2024 JK"), ("   ", "Checked by JK 2 Dec")],
)
def test_numbers_in_a_footnote_do_not_choose_the_separator(read_content, separator, footnote):
    rows = ["Study|events|total|Risk rating", "Trial 1|14|100|low", "Trial 2|22|102|low", footnote]
    with pytest.warns(UserWarning, match=f"line 4 .{footnote}"):
        table = read_content("\n".join(rows).replace("|", separator))
    assert table[["events", "total"]].to_numpy().tolist() == [[14, 100], [22, 102]]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_unknown_headers_are_listed_as_they_were_typed(read_content, separator):
    rows = ["Study ID|Arm|Relapsed n/N", "Trial 1|Drug|14/100", "Trial 1|Placebo|22/102"]
    with pytest.raises(ValueError, match=r"among \['Study ID', 'Arm', 'Relapsed n/N'\]"):
        read_content("\n".join(rows).replace("|", separator))


def test_a_quoted_header_may_hold_a_comma_between_spaces(read_content):
    table = read_content('"study" "estimate" "se" "dose, mg"\n"A" 0.5 0.2 10\n"B" 0.7 0.3 20\n')
    assert table["dose, mg"].tolist() == [10, 20]


def test_a_comma_in_a_header_alone_is_no_separator(read_content):
    with pytest.raises(ValueError, match=r"among \['Study', 'OS, adj. HR"):
        read_content("Study;OS, adj. HR (95% CI)\nA;0.72 (0.58-0.89)\n")

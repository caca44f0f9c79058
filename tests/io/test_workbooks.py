import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from hiermeans.io import loading, read_studies

HEADER = ["study", "estimate", "se"]
ROWS = [HEADER, ["A", "=1-1", "=1+1"]]
SHEET = "xl/worksheets/sheet1.xml"

pytestmark = pytest.mark.filterwarnings("error")


def make_workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def edit_sheet_xml(data, old, new):
    """Change the XML of the first sheet, to get what other programs write."""
    source, buffer = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    assert old in source.read(SHEET)
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


def test_stored_numbers_are_never_ambiguous(read_content):
    rows = [["Title"], [], [None, *HEADER], [None, 7, 1.125, "0,5"], [None, "007", "1,250", 2]]
    assert read_content(make_workbook(Data=rows)).to_dict("index") == {
        "7": {"estimate": 1.125, "se": 0.5},
        "007": {"estimate": 1.25, "se": 2},
    }


def test_a_percent_format_keeps_the_stored_value(read_content):
    def format_as_percent(book):
        book["Data"]["B2"].number_format = "0%"

    assert (
        read_content(make_workbook(format_as_percent, Data=[HEADER, ["A", 0.12, 0.03]])).estimate[
            "A"
        ]
        == 0.12
    )


def test_merged_headers(read_content):
    rows = [
        ["Study", "Treated", None, "Control"],
        [None, "Events", "Total", "Events", "Total"],
        ["A", 1, 10, 2, 20],
    ]
    data = make_workbook(lambda book: book["Data"].merge_cells("B1:C1"), Data=rows)
    assert list(read_content(data).loc["A"]) == [1, 10, 2, 20, "A"]


def test_dates(read_content):
    day = datetime.date(2020, 1, 2)
    assert list(read_content(make_workbook(Data=[HEADER, [day, 1, 2]])).index) == ["2020-01-02"]
    with pytest.raises(ValueError, match=r"line 3 \(A\): estimate is '2020-01-02', a date"):
        read_content(make_workbook(Data=[HEADER, [], ["A", day, 2]]))


def test_formulas(read_content):
    data = make_workbook(Data=[HEADER, ["=x", 1, "=B2/4"]])
    empty = b"<f>B2/4</f><v></v>"
    assert read_content(edit_sheet_xml(data, empty, b"<f>B2/4</f><v>0.25</v>")).se.to_dict() == {
        "=x": 0.25
    }
    for unsaved in data, edit_sheet_xml(data, empty, b"<f>B2/4</f><v>0</v>"):
        with pytest.raises(ValueError, match="'=B2/4', a formula with no saved result"):
            read_content(unsaved, missing="drop")


def test_a_zero_that_was_never_calculated_is_no_count(read_content):
    def write_workbook(result):
        with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["study", "ai", "n1i", "ci", "n2i"])
            sheet.write_row(1, 0, ["A", "=1+2", 10, 4])
            sheet.write_formula(1, 4, "=5*2", None, result)
        return buffer.getvalue()

    for result in 0, 10:
        with pytest.raises(ValueError, match=r"ai is '=1\+2', a formula with no saved result"):
            read_content(write_workbook(result))


def test_a_calculated_zero_is_a_number(read_content):
    data = make_workbook(lambda book: setattr(book.calculation, "fullCalcOnLoad", False), Data=ROWS)
    data = edit_sheet_xml(data, b"<f>1-1</f><v></v>", b"<f>1-1</f><v>0</v>")
    with pytest.raises(ValueError, match="'=1-1', a formula"):  # unless every result is zero
        read_content(edit_sheet_xml(data, b"<f>1+1</f><v></v>", b"<f>1+1</f><v>0</v>"))
    data = edit_sheet_xml(data, b"<f>1+1</f><v></v>", b"<f>1+1</f><v>2</v>")
    assert read_content(data).loc["A"].tolist() == [0, 2]


def test_an_error_in_a_cell_is_not_a_missing_value(read_content):
    with pytest.raises(ValueError, match="se is '#DIV/0!'"):
        read_content(make_workbook(Data=[HEADER, ["A", 1, 2], ["B", 1, "#DIV/0!"]]), missing="drop")


@pytest.mark.parametrize("name", ["two_studies.xls", "two_studies.ods"])
def test_other_workbook_formats(read_content, name):
    table = read_content((Path(__file__).parent / "files" / name).read_bytes())
    assert table.to_dict("index") == {
        "Müller": {"estimate": 1.125, "se": 0.5},
        "Peña": {"estimate": -2, "se": 0.25},
    }


def test_a_formula_that_gives_empty_text_is_an_empty_cell(read_content):
    data = make_workbook(Data=[HEADER, ["A", 1, 2], [None, None, '=""']])
    assert list(read_content(edit_sheet_xml(data, b'<c r="C3">', b'<c r="C3" t="str">')).index) == [
        "A"
    ]


def test_choosing_a_sheet(read_content):
    notes, one, two = [["About"]], [HEADER, ["A", 1, 2]], [HEADER, ["B", 3, 4]]
    assert list(read_content(make_workbook(Notes=notes, One=one)).index) == ["A"]
    data = make_workbook(Notes=notes, One=one, Two=two)
    assert (
        list(read_content(data, sheet="Two").index)
        == list(read_content(data, sheet=2).index)
        == ["B"]
    )
    with pytest.raises(ValueError, match=r"\['One', 'Two'\] all hold studies"):
        read_content(data)
    with pytest.raises(ValueError, match="no sheet 'Three'"):
        read_content(data, sheet="Three")
    hidden = make_workbook(
        lambda book: setattr(book["Two"], "sheet_state", "hidden"), One=one, Two=two
    )
    assert list(read_content(hidden).index) == ["A"]


def test_a_wrong_stated_size_loses_no_row(read_content):
    data = make_workbook(Data=[HEADER, ["A", 1, 2], ["B", 3, 4]])
    assert list(read_content(edit_sheet_xml(data, b'ref="A1:C3"', b'ref="A1:C2"')).index) == [
        "A",
        "B",
    ]


def test_damaged_workbooks(read_content):
    data = make_workbook(Data=[HEADER, ["A", 1, 2]])
    for damaged in data[:200], edit_sheet_xml(data, b"</sheetData>", b"<row"):
        with pytest.raises(ValueError, match="damaged"):
            read_content(damaged)


@pytest.mark.slow
def test_small_files_that_describe_huge_sheets(read_content):
    data = make_workbook(Data=[HEADER, ["A", 1, 2]])
    for extra, limit in [
        (b" " * loading.MAX_BYTES, "over the limit of .* bytes once unpacked"),
        (b'<row r="2000"><c r="XFD2000"><v>1</v></c></row>', "over the limit of .* cells"),
        (b'<row r="999999"><c r="XFD999999"><v>1</v></c></row>', "too large"),
    ]:
        with pytest.raises(ValueError, match=limit):
            read_content(edit_sheet_xml(data, b"</sheetData>", extra + b"</sheetData>"))


@pytest.mark.parametrize("address", ["A3", "C3"])
def test_a_row_that_is_struck_through_needs_a_decision(tmp_path, address):
    book = openpyxl.Workbook()
    for row in ["study", "estimate", "se", "note"], ["A", 2, 1, "old"], ["B", 9, 1], ["C", 3, 1]:
        book.active.append(row)
    for struck in address, "D2":
        book.active[struck].font = openpyxl.styles.Font(strike=True)
    book.save(path := tmp_path / "struck.xlsx")
    with pytest.raises(ValueError, match=r"struck through:\n  line 3 \(B\)\nTo leave"):
        read_studies(path)
    assert read_studies(path, skip=[3]).index.tolist() == ["A", "C"]
    assert read_studies(path, keep=[3]).index.tolist() == ["A", "B", "C"]

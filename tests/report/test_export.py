"""The saved files and the figures' words."""

import re
import zipfile
from importlib.metadata import version
from xml.etree import ElementTree

import docx
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from python_calamine import CalamineWorkbook

import hiermeans as hm
from hiermeans import report
from tests.brute_force import BruteForce
from tests.report.cases import (
    BCG,
    assert_quantiles,
    make_estimates,
    read_files,
)


def read_docx_table(directory, first_heading):
    tables = docx.Document(directory / "report.docx").tables
    (table,) = [table for table in tables if table.cell(0, 0).text == first_heading]
    return [[cell.text for cell in row.cells] for row in table.rows]


def read_docx_paragraphs(directory):
    return [paragraph.text for paragraph in docx.Document(directory / "report.docx").paragraphs]


def test_labels_stay_text_in_the_workbook_and_the_document(analyse_csv, tmp_path):
    labels = [
        "=1+1",
        "007",
        "NA",
        "$5_a$",
        "<r>x & y</r>",
        "#N/A",
        "王伟 2020",
        "http://a.b",
        "{=A1}",
    ]
    file = report.save(
        analyse_csv(make_estimates(np.arange(9.0), 1).assign(study=labels)), tmp_path
    )
    book = CalamineWorkbook.from_path(file / "tables.xlsx")
    for sheet in "studies", "effects as modelled", "by study left out":
        assert [
            row[0] for row in book.get_sheet_by_name(sheet, load_merged_cells=False).to_python()[1:]
        ] == labels
    with zipfile.ZipFile(file / "tables.xlsx") as parts:
        sheets = [
            ElementTree.XML(parts.read(name)) for name in parts.namelist() if "sheets/" in name
        ]
    assert not {"f", "hyperlink"} & {e.tag.partition("}")[2] for s in sheets for e in s.iter()}
    assert [row[0] for row in read_docx_table(file, "Study")[1:]] == labels


def test_refits_are_saved_on_the_reported_scale(tmp_path):
    directory = report.save(report.analyse(BCG, "risk ratio", likelihood="normal"), tmp_path)
    sheets = pd.read_excel(directory / "tables.xlsx", None, index_col=0, engine="openpyxl")
    reference, row = (
        BruteForce(BCG["yi"][1:], np.sqrt(BCG["vi"][1:])),
        sheets["by study left out"].iloc[0],
    )
    assert_quantiles(np.log(row.filter(like="overall")), reference, "mu")
    assert_quantiles(row.filter(like="τ"), reference, "tau")
    assert sheets["Q tests"].loc["heterogeneity", "Q"] == pytest.approx(152.233008)
    assert sheets["columns used"].loc["treated events"].item() == "tpos"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("forest", ["← favours treatment", "favours control →", "threshold 0.8", "4/123"]),
        ("forest", ["common effect is 0.24 (0.19 to 0.31)", "on 3 df"]),
        ("tau", ["standard deviation between studies", "half-normal(0.5)"]),
        ("thresholds", ["no effect", "threshold 0.8", "new study", "lies below the threshold"]),
        ("priors", ["Prior for τ", "main analysis"]),
        ("left-out", ["Study left out", "a fit without the study", "(none)"]),
        ("funnel", ["solid line is the overall effect"]),
    ],
)
@pytest.mark.slow
def test_each_figure_can_be_understood_alone(kind, words):
    analysis = report.analyse(BCG[:4], "risk ratio", good="lower", prior=0.5, threshold=0.8)
    texts = report.draw(analysis, kind)[kind].figure.findobj(plt.Text)
    figure_text = " ".join(" ".join(text.get_text().split()) for text in texts)
    assert [word for word in words if word not in figure_text] == []


@pytest.mark.slow
def test_saving_again_adds_nothing_and_replaces_nothing(tmp_path):
    analysis = report.analyse(BCG[:4], "risk ratio")
    figures = {"funnel": hm.plots.funnel(analysis.post, ratio=True)}
    engine = figures["funnel"].figure.get_layout_engine()
    directory = report.save(analysis, tmp_path, figures)
    first = read_files(directory)
    assert report.save(analysis, tmp_path, figures) == directory and read_files(directory) == first
    assert figures["funnel"].figure.get_layout_engine() is engine

    (directory / "report.txt").write_text("my edits")
    report.save(analysis, tmp_path, figures)
    edited = {"report.txt": b"my edits", "report-2.txt": first["report.txt"]}
    assert read_files(directory) == first | edited
    assert report.save(report.analyse(BCG[:4], "risk ratio", prior=0.5), tmp_path) != directory


@pytest.mark.slow
def test_the_document_has_the_text_rounded_tables_and_figures(tmp_path):
    analysis = report.analyse(BCG, "risk ratio", likelihood="normal")
    directory = report.save(analysis, tmp_path, report.draw(analysis, "tau"))
    paragraphs = read_docx_paragraphs(directory)
    for text in report.paragraph(analysis).split("\n\n"):
        assert text.removeprefix("Methods. ").removeprefix("Results. ") in paragraphs
    # metafor gives -0.7145 (-1.0669 to -0.3622), and for the first trial -0.8893 with se 0.5706.
    assert ["REML", "0.49 (0.34 to 0.70)", "under 0.001", "0.56"] in read_docx_table(
        directory, "Method"
    )
    first_trial = read_docx_table(directory, "Study")[1]
    assert first_trial[1] == "0.41 (0.13 to 1.26)" and first_trial[-2:] == ["4/123", "11/139"]
    document = docx.Document(directory / "report.docx")
    assert sum(text.startswith("Table ") for text in paragraphs) == len(document.tables)
    assert len(document.inline_shapes) == 1 and paragraphs[-1].startswith("Figure 1. The posterior")
    with zipfile.ZipFile(directory / "tables.xlsx") as parts:
        styles = parts.read("xl/styles.xml").decode()
        overall_sheet = parts.read("xl/worksheets/sheet1.xml").decode()
    formats = dict(re.findall(r'<numFmt numFmtId="(\d+)" formatCode="(.*?)"', styles))
    format_ids = re.findall(r'<xf numFmtId="(\d+)"', styles.partition("<cellXfs")[2])
    format_id = format_ids[int(re.search(r'<c r="C2" s="(\d+)"', overall_sheet)[1])]
    assert ({"2": "0.00"} | formats)[format_id] == "0.00"  # 2 is built in.


def test_exclusions_cautions_and_settings_are_saved(analyse_csv, tmp_path):
    text = "study,estimate,se,dose\nA\x07,28,15,1\nB,8,10,20\nC,,16,3\nD,17,11,40\nE,-11,9,5\n"
    with pytest.warns(UserWarning, match=r"line 4 \(C\)"):
        analysis = analyse_csv(text, options={"missing": "drop"}, prior=0.5, moderators=["dose"])
    directory = report.save(analysis, tmp_path)
    sheets = pd.read_excel(directory / "tables.xlsx", None, index_col=0, engine="openpyxl")
    assert sheets["row log"].loc[4].tolist() == ["C", "excluded", "estimate is empty"]
    notes = sheets["notes"]["text"]
    assert notes[["input"]].str.contains("line 4").any()
    (caution,) = notes[["caution"]]
    assert "all but forces τ to 0" in caution and caution in read_docx_paragraphs(directory)
    settings = sheets["settings"]["value"]
    assert settings["prior"] == "half-normal(0.5)" and "drop" in settings["options"]
    assert settings["hiermeans version"] == version("hiermeans")
    assert sheets["columns used"].loc["moderator 1"].item() == "dose"


@pytest.mark.slow
def test_figures_have_300_dpi_truetype_fonts_and_distinct_files(tmp_path):
    names = [f"{'long ' * 20}{middle}{' name' * 20}" for middle in "ab"]
    figures = {name: plt.subplots(figsize=(size, 1))[1] for size, name in enumerate(names, 1)}
    directory = report.save(report.analyse(BCG[:4], "risk ratio"), tmp_path, figures)
    assert {Image.open(path).size for path in directory.glob("*.png")} == {(300, 300), (600, 300)}
    pdfs = [path.read_bytes() for path in directory.glob("*.pdf")]
    assert len(pdfs) == 2 and all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in pdfs)

"""The template, run by changing its first cell. Expected values are metafor's or brute force's."""

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiermeans as hm
from tests.brute_force import BruteForce
from tests.report.cases import (
    BCG,
    STROKE,
    Z,
    assert_quantiles,
    make_estimates,
    read_files,
)
from tools import ROOT


def write_counts_workbook(directory):
    file = directory / "trials.xlsx"
    BCG[["trial", "tpos", "tneg", "cpos", "cneg"]].to_excel(file, startrow=2, index=False)
    return file, "risk ratio", BCG, np.log


def write_means_csv(directory):
    file = directory / "means.csv"
    weeks = {name: STROKE[name] / 7 for name in ("m1i", "sd1i", "m2i", "sd2i")}
    STROKE[["source", "n1i", "n2i"]].assign(**weeks).to_csv(file, sep=";", decimal=",", index=False)
    return file, "mean difference", STROKE[["yi", "vi"]] / [7, 49], np.asarray


def write_ratios_csv(directory):
    file, y, half_width = directory / "ratios.csv", BCG["yi"], Z * np.sqrt(BCG["vi"])
    np.exp(pd.DataFrame({"RR": y, "lower": y - half_width, "upper": y + half_width})).to_csv(file)
    return file, "risk ratio", BCG, np.log


SETTINGS_CELL, *LATER_CELLS = (
    cell.source
    for cell in nbformat.read(ROOT / "chapters/template.ipynb", as_version=4).cells
    if cell.cell_type == "code"
)


@pytest.fixture
def variables(tmp_path, monkeypatch):
    """The template's variables after its first cell, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    for module, name in (hm.book, "setup"), (pd, "set_option"):  # They would affect other tests.
        monkeypatch.setattr(module, name, lambda *_: None)
    exec(SETTINGS_CELL, namespace := {})
    return namespace


@pytest.mark.parametrize("write_input", [write_counts_workbook, write_means_csv, write_ratios_csv])
def test_reading_needs_the_first_cell_alone(write_input, variables, tmp_path):
    file, measure, metafor, transform_effect = write_input(tmp_path)
    before = file.read_bytes()
    variables.update(file=file.name, measure=measure, likelihood="normal")
    for source in LATER_CELLS[0], LATER_CELLS[-1]:
        exec(source, variables)
    sheets = pd.read_excel(
        variables["output_directory"] / "tables.xlsx", None, index_col=0, engine="openpyxl"
    )
    y, se = metafor["yi"], np.sqrt(metafor["vi"])
    assert_allclose(sheets["effects as modelled"], np.c_[y, se], rtol=1e-9)
    assert_quantiles(transform_effect(sheets["overall"].iloc[0]), BruteForce(y, se), "mu")
    assert file.read_bytes() == before


def test_every_figure_and_the_text_on_the_screen_are_saved(variables, capsys):
    variables.update(file=BCG[:5], measure="risk ratio")
    for source in LATER_CELLS:
        exec(source, variables)
    saved = variables["output_directory"]
    names = ("forest", "tau", "thresholds", "priors", "left-out", "funnel")
    images = {f"{name}.{kind}" for name in names for kind in ("png", "pdf")}
    assert set(read_files(saved)) == {"report.docx", "report.txt", "tables.xlsx", *images}
    text = (saved / "report.txt").read_text("utf-8")
    assert " ".join(text.split()) in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(("count", "shown"), [(6, range(6)), (20, [0, 1, 2, 3, 16, 17, 18, 19])])
def test_the_preview_shows_the_last_rows_once(variables, count, shown):
    variables.update(file=make_estimates(np.arange(count) % 3, 1), measure="effect")
    exec(LATER_CELLS[0], variables)
    *statements, last = LATER_CELLS[1].splitlines()
    exec("\n".join(statements), variables)
    assert list(eval(last, variables).index) == [f"S{j}" for j in shown]


def test_after_a_failed_read_every_later_cell_stops(variables, tmp_path):
    variables.update(file=BCG, measure="risk ratio")
    exec(LATER_CELLS[0], variables)
    variables["file"] = "mistyped.csv"
    with pytest.raises(RuntimeError, match=r"mistyped\.csv") as error:
        exec(LATER_CELLS[0], variables)
    assert error.value._render_traceback_() == [str(error.value)]  # all that Jupyter displays
    for source in LATER_CELLS[1:]:
        with pytest.raises(RuntimeError, match="The studies were not read"):
            exec(source, variables)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change", [{"prior": 2}, {"good": "lower"}, {"threshold": 1}, {"repeats": "independent"}, {}]
)
def test_a_stale_analysis_is_not_saved(variables, tmp_path, change):
    table = make_estimates([1, 2, 4, 8, 3], 1)
    table.to_csv("studies.csv", index=False)
    variables.update(file="studies.csv", measure="effect")
    exec(LATER_CELLS[0], variables)
    variables.update(change)
    if not change:
        table.replace("S0", "Lee").to_csv("studies.csv", index=False)
    with pytest.raises(RuntimeError, match="Nothing was saved"):
        exec(LATER_CELLS[-1], variables)
    assert [path.name for path in tmp_path.iterdir()] == ["studies.csv"]

"""The build itself, on the sample book."""

import re
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

from tools.build import build_book


@pytest.fixture(scope="module")
def edited_book(sample_book, tmp_path_factory):
    """The sample book with a chapter's code changed, and with an unknown citation."""
    directory = shutil.copytree(sample_book, tmp_path_factory.mktemp("edited") / "book")
    chapter = directory / "chapters/sample.ipynb"
    chapter.write_bytes(chapter.read_bytes().replace(b"6 * 7", b"6 * 8"))
    (directory / "chapters/index.md").write_text("# Front\n\n[Unknown (2000)](#unknown2000)\n")
    return directory


def test_a_build_shows_executed_outputs_and_fails_on_an_unknown_citation(edited_book, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        build_book(edited_book, edited_book)
    assert "unknown2000" in capfd.readouterr().err
    html = (edited_book / "_build/html/chapters/sample.html").read_bytes()
    page = BeautifulSoup(html, "html.parser")
    assert "total 48" in page.text
    assert "By (1) it is 48.0 for *a* <b> $5_a$." in page.text
    assert page.find("a", string="Rubin (1981)")["href"] == "../docs/references.html#rubin1981"


def test_latex_has_an_image_for_the_slider_and_a_typeset_table(sample_book, tmp_path):
    latex_directory = build_book(sample_book, tmp_path, include_solutions=False, builder="latex")
    latex = (latex_directory / "hiermeans.tex").read_text(encoding="utf-8")
    assert latex.count(r"\sphinxincludegraphics") == len(list(latex_directory.glob("*.png"))) == 1
    assert r" &  & share\_\%0 & share\_\%1 & " in latex
    assert "\\midrule\nEast & A & 0.5 & 0.5 & " in latex and "\n & B & 0.0 & 1.0 & " in latex
    assert "aardvark" not in latex
    assert "matplotlib" in latex and "ylim" not in latex, "only hide-input code is removed"
    expected_order = [
        r"\chapter{Preface}",
        r"\addcontentsline{toc}{part}{Chapters}",
        r"\chapter{A sample}",
        r"\label{\detokenize{chapters/sample:sample-animals}}",
        r"\addcontentsline{toc}{part}{Problem sets}",
        r"\chapter{Homework}",
        r"\appendix",
        r"\chapter{References}",
    ]
    assert sorted(expected_order, key=latex.index) == expected_order
    numbering_depths = re.findall(r"\\setcounter\{secnumdepth\}\{(.+?)\}", latex)
    assert numbering_depths[-4:] == ["-1", "0", "-1", "0"], "preface and problem sets: no number"

"""A site has no solution to a problem set, and one built without solutions has none at all."""

import json
import zipfile

import lxml.html
import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

from tools import ROOT, contents, markup
from tools.build import build_book

SOLUTION_START = "```{solution-start} x\n```"
SOLUTION_END = "```{solution-end}\n```"


def read_all_files(site):
    """Map each path to its bytes, including the members of zip files."""
    files = {path: path.read_bytes() for path in site.rglob("*") if path.is_file()}
    for path in site.rglob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            files |= {path / name: archive.read(name) for name in archive.namelist()}
    return files


def test_rebuild_without_solutions_leaves_no_stale_solution(sample_book, tmp_path):
    def find_solution_leaks(site, words=(b"aardvark", b"bandicoot", b"capybara", b"dingo")):
        files = read_all_files(site).items()
        return {path.name for path, data in files if any(word in data for word in words)}

    site = build_book(sample_book, tmp_path)
    assert find_solution_leaks(site) == {
        "sample.html",
        "sample.ipynb",
        "sample.ipynb.js",
        "searchindex.js",
    }
    assert len(list(site.glob("_images/*"))) == 1
    assert find_solution_leaks(site, [b"dingo"]) == set()
    assert find_solution_leaks(site, [b"Name a wild one"]) == {
        "homework.html",
        "homework.ipynb",
        "homework.ipynb.js",
    }
    assert find_solution_leaks(tmp_path / "_build/solutions") == {"homework.ipynb"}

    site = build_book(sample_book, tmp_path, include_solutions=False)
    assert find_solution_leaks(tmp_path) == set()
    assert list(site.glob("_images/*")) == []
    page = (site / "chapters/sample.html").read_text(encoding="utf-8")
    assert "Name three." in page and "Further reading" in page
    assert "_sources" not in page


def test_the_book_builds_without_its_solutions(tmp_path):
    site = build_book(ROOT, tmp_path, include_solutions=False)
    published_text = ""
    for path, data in read_all_files(site).items():
        if path.suffix == ".ipynb":
            for cell in json.loads(data)["cells"]:
                published_text += "".join(cell["source"])
        elif path.suffix == ".html" and "_static" not in path.parts:
            page = lxml.html.fromstring(data.decode())
            assert not page.find_class("solution"), path
            published_text += page.text_content()
    assert not list(site.glob("_sources/**/*.*"))

    solution_lines = []
    other_source = ""
    for path in contents.list_notebooks(ROOT):
        in_solution = False
        for cell in nbformat.read(path, as_version=4).cells:
            in_solution = in_solution or "{solution-start}" in cell.source
            if in_solution:
                solution_lines += [line for line in cell.source.splitlines() if len(line) > 50]
            else:
                other_source += cell.source
            in_solution = in_solution and "{solution-end}" not in cell.source
    solution_only_lines = [line for line in solution_lines if line.strip() not in other_source]
    assert solution_only_lines
    assert [line for line in solution_only_lines if line in published_text] == []


@pytest.mark.parametrize(
    "sources",
    [
        [SOLUTION_START, "answer"],
        ["answer", SOLUTION_END],
        [SOLUTION_START, SOLUTION_START, SOLUTION_END],
        [f"question\n\n{SOLUTION_START}", SOLUTION_END],
    ],
    ids=["unclosed", "unopened", "nested", "in the exercise's cell"],
)
def test_unbalanced_solution_directives_raise(sources):
    notebook = new_notebook(cells=[new_markdown_cell(source) for source in sources])
    with pytest.raises(ValueError, match="solution"):
        markup.remove_solutions(notebook)

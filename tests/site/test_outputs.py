"""Stored outputs are compared and refreshed, and a build never shows stale ones."""

import re
import shutil
import tempfile

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tools import ROOT, contents, execution
from tools.refresh import refresh_notebook

SLIDER_FRAME = re.compile(r"data:image/webp;base64,[A-Za-z0-9+/=]+")


def list_results(notebook):
    """Each cell's outputs and inline values, without pixels, which differ between platforms."""

    def describe_output(output):
        data = output.get("data", {"text": output.get("text")})
        texts = {
            kind: "PIXELS" if kind.startswith("image/") else SLIDER_FRAME.sub("PIXELS", str(value))
            for kind, value in data.items()
        }
        return output.output_type, output.get("name"), texts

    return [
        (list(map(describe_output, cell.get("outputs", []))), cell.metadata.get("user_expressions"))
        for cell in notebook.cells
    ]


@pytest.mark.parametrize(
    ("stored", "replacement", "is_detected"),
    [
        ("total 42", "total 43", True),
        ("<td>0.5</td>", "<td>0.6</td>", True),
        ("here: height = 3", "here: height = 4", True),
        ("42.0", "43.0", True),
        ("webp;base64,Ukl", "webp;base64,Xkl", False),
        ("iVBOR", "xVBOR", False),
    ],
)
def test_any_change_but_of_pixels_is_detected(sample_book, stored, replacement, is_detected):
    text = (sample_book / "chapters/sample.ipynb").read_text(encoding="utf-8")
    assert stored in text
    before, after = (nbformat.reads(each, 4) for each in (text, text.replace(stored, replacement)))
    assert (list_results(before) != list_results(after)) == is_detected


@pytest.fixture(scope="module")
def executed_notebooks():
    return execution.execute_notebooks(contents.list_notebooks(ROOT), ROOT)


@pytest.mark.parametrize("path", contents.list_notebooks(ROOT), ids=lambda path: path.stem)
def test_stored_outputs_are_current(executed_notebooks, path):
    stored = nbformat.read(path, as_version=4)
    assert list_results(stored) == list_results(executed_notebooks[path])


def test_a_chapter_runs_in_an_empty_directory_without_the_build_tools(tmp_path):
    path = tmp_path / "chapters/alone.ipynb"
    path.parent.mkdir()
    sources = ["import os, hiermeans, formulaic\nassert not os.listdir()", "import jinja2"]
    nbformat.write(new_notebook(cells=list(map(new_code_cell, sources))), path)
    with pytest.raises(SystemExit, match=r"ModuleNotFoundError: .*jinja2"):
        execution.execute_notebook(path)


def test_refresh_is_idempotent(sample_book, tmp_path):
    first = sample_book / "chapters/sample.ipynb"
    second = shutil.copy(first, tmp_path / "again.ipynb")
    refresh_notebook(second)
    assert second.read_bytes() == first.read_bytes()


def test_a_result_is_cached_until_the_notebook_or_its_inputs_change(tmp_path, monkeypatch):
    path = tmp_path / "counting.ipynb"
    counter_cell = new_code_cell("with open('runs', 'a') as runs:\n    runs.write('x')")

    def execute_and_count_runs():
        execution.execute_notebooks([path], tmp_path)
        return len((tmp_path / "runs").read_text())

    nbformat.write(new_notebook(cells=[counter_cell]), path)
    assert [execute_and_count_runs(), execute_and_count_runs()] == [1, 1]
    nbformat.write(new_notebook(cells=[counter_cell, new_markdown_cell("More.")]), path)
    assert execute_and_count_runs() == 2
    monkeypatch.setattr(execution, "compute_fingerprint", lambda: b"another package")
    assert execute_and_count_runs() == 3


@pytest.mark.parametrize(
    "name", ["hiermeans/plots/x.py", "data/x.csv", "benchmarks/x.json", "docs/x.py"]
)
def test_the_fingerprint_depends_on_the_package_and_data(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True)
    path.write_text("1")
    before = execution.compute_fingerprint(tmp_path)
    path.write_text("2")
    assert execution.compute_fingerprint(tmp_path) != before


@pytest.mark.parametrize(
    "cell", [new_code_cell("1 / 0"), new_markdown_cell("{eval}`1 / 0`")], ids=["code", "inline"]
)
def test_an_error_stops_the_build_and_names_the_notebook(tmp_path, cell):
    nbformat.write(new_notebook(cells=[new_code_cell("x = 1"), cell]), tmp_path / "bad.ipynb")
    with pytest.raises(SystemExit, match=r"(?s)bad\.ipynb.*ZeroDivisionError"):
        execution.execute_notebooks([tmp_path / "bad.ipynb"], tmp_path)


def test_a_kernel_starts_under_a_long_temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / ("long" * 30)
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    nbformat.write(new_notebook(cells=[new_code_cell("print(6 * 7)")]), tmp_path / "short.ipynb")
    assert execution.execute_notebook(tmp_path / "short.ipynb").cells[0].outputs[0].text == "42\n"


def test_the_pymc_notebook_is_not_executed(tmp_path):
    path = tmp_path / "pymc.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell("1 / 0")]), path)
    assert execution.execute_notebooks([path], tmp_path) == {
        path: nbformat.read(path, as_version=4)
    }

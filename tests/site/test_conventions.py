"""The notebooks follow the conventions that the site and the handouts rely on."""

import copy
import json
import re

import nbformat
import pytest

from hiermeans.book.answers import ANSWERS
from tests.site.formatting import count_lines
from tools import ROOT, contents, execution, markup

NOTEBOOKS = sorted(
    path for name in ("chapters", "docs", "problems") for path in ROOT.glob(f"{name}/*.ipynb")
)
CHAPTERS = [path for path in NOTEBOOKS if path.parent.name == "chapters"]
LESSONS = [path for path in CHAPTERS if path.stem != "template"]
# The MyST that both JupyterLab and the handouts can render.
ROLES = {"eval", "eq"}
DIRECTIVES = {"admonition", "note", "tip", "warning", "exercise", "solution-start", "solution-end"}


def parametrize_notebook(paths):
    return pytest.mark.parametrize("notebook", paths, ids=lambda path: path.stem, indirect=True)


@pytest.fixture
def notebook(request):
    return nbformat.read(request.param, as_version=4)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_visible_code_cells(notebook):
    return [cell for cell in get_code_cells(notebook) if not markup.is_input_hidden(cell)]


def join_markdown(notebook):
    return "\n\n".join(markup.get_markdown(cell) for cell in notebook.cells)


def test_every_notebook_is_in_the_book():
    assert sorted(contents.list_notebooks(ROOT)) == NOTEBOOKS
    assert sorted(contents.get_chapter_numbers(ROOT)) == CHAPTERS


@parametrize_notebook(NOTEBOOKS)
def test_execution_counts_ids_and_metadata_are_normalised(notebook):
    counts = [cell.execution_count for cell in get_code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    normalised = copy.deepcopy(notebook)
    markup.assign_cell_ids(normalised)
    assert [cell.id for cell in notebook.cells] == [cell.id for cell in normalised.cells]
    assert notebook.metadata == execution.NOTEBOOK_METADATA


@parametrize_notebook(NOTEBOOKS)
def test_no_cell_hides_an_error_or_is_skipped(notebook):
    for cell in get_code_cells(notebook):
        assert not {"raises-exception", "skip-execution"} & set(cell.metadata.get("tags", []))


@parametrize_notebook(NOTEBOOKS)
def test_outputs_contain_no_warning_or_machine_specific_text(notebook):
    for cell in get_code_cells(notebook):
        for output in cell.outputs:
            assert output.output_type != "error" and output.get("name") != "stderr", cell.source
            text = json.dumps([output.get("text"), output.get("data", {}).get("text/plain")])
            machine_pattern = r"site-packages|\B/(tmp|home|Users|root)/| at 0x|np\.(float|int)64\("
            assert not re.search(machine_pattern, text), cell.source
            assert str(ROOT) not in text, cell.source


@parametrize_notebook(NOTEBOOKS)
def test_each_figure_has_a_cell_a_caption_and_alt_text(notebook):
    for cell in get_code_cells(notebook):
        mime_bundles = [output.data for output in cell.outputs if "data" in output]
        if any("image/png" in data for data in mime_bundles):
            assert len(mime_bundles) == 1, cell.source
            assert markup.get_caption(cell), cell.source
            is_slider = "hm-slider" in mime_bundles[0].get("text/html", "")
            assert is_slider or cell.metadata.mystnb.get("image", {}).get("alt"), cell.source


@parametrize_notebook(NOTEBOOKS)
def test_inline_expressions_evaluate_to_strings_or_integers(notebook):
    for cell in notebook.cells:
        for item in cell.metadata.get("user_expressions", []):
            assert re.fullmatch(r"['\"].*|-?\d+", item.result.data["text/plain"]), item.expression


@parametrize_notebook(CHAPTERS)
def test_uses_only_myst_that_handouts_can_show(notebook):
    text = markup.EXPRESSION.sub("", join_markdown(notebook))
    assert set(re.findall(r"\{([a-z:-]+)\}`", text)) <= ROLES
    assert set(re.findall(r"(?:```|:::)\{([\w:-]+)\}", text)) <= DIRECTIVES
    assert not re.search(r"(?<!\w)\[\]\(", text), "a link needs text of its own"


@parametrize_notebook(LESSONS)
def test_has_at_least_four_collapsed_solutions_and_then_an_open_problem(notebook):
    text = join_markdown(notebook)
    exercises = re.findall(r"\{exercise\}.*\n:label: (\S+)", text)
    *solved_labels, open_label = exercises
    assert len(exercises) == text.count("{exercise}")
    assert re.findall(r"\{solution-start\} (\S+)\n:class: dropdown\n", text) == solved_labels
    assert len(solved_labels) >= 4
    assert open_label.endswith("-open")
    assert open_label in ANSWERS
    assert join_markdown(markup.remove_solutions(notebook)).count("{exercise}") == len(exercises)
    for cell in notebook.cells:
        if "{solution-end}" in cell.source:
            assert re.search(r"\{solution-end\}\n(```|:::)\s*\Z", cell.source), cell.source


@parametrize_notebook(LESSONS)
def test_handout_has_a_try_it_cell_and_an_answer_check(notebook):
    cells = get_visible_code_cells(markup.remove_solutions(notebook))
    assert sum("try-it" in cell.metadata.get("tags", []) for cell in cells) == 1
    (label,) = re.findall(r":label: (\S+-open)\n", join_markdown(notebook))
    assert f'hm.book.check("{label}", None)' in cells[-1].source


@parametrize_notebook(LESSONS)
def test_under_15_percent_of_the_visible_code_formats_output(notebook):
    counts = [count_lines(cell.source) for cell in get_visible_code_cells(notebook)]
    formatting_counts, code_counts = zip(*counts, strict=True)
    assert sum(formatting_counts) / sum(code_counts) < 0.15


@parametrize_notebook(sorted(ROOT.glob("problems/problem_set_*.ipynb")))
def test_each_problem_has_a_difficulty_and_a_solution_and_the_points_add_up(notebook):
    introduction, *problems = re.split(r"(?m)^## ", join_markdown(notebook))
    total_points = 0
    for problem in problems:
        (points,) = re.findall(r"\*(?:Easy|Medium|Hard), (\d+) points\.\*", problem)
        assert problem.count("{solution-start}") == 1
        total_points += int(points)
    assert f"worth {total_points} points" in introduction


def test_count_lines_separates_formatting_from_statistics():
    statistics_source = (
        "import os\n# A comment.\n\nw = 1 / se**2\nhm.plots.forest(post)\nplt.show()"
    )
    assert count_lines(statistics_source) == (0, 3)
    plotting_source = (
        "for x in xs:\n    ax.plot(\n        x,\n    )\npd.concat(t).swaplevel()\nprint(f'{x}')"
    )
    assert count_lines(plotting_source) == (5, 6)

"""A browser, and a one-chapter sample book for testing the tools themselves."""

import os
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import sync_playwright

from tools import ROOT
from tools.execution import get_socket_directory
from tools.refresh import refresh_notebook

# An emulated GPU is slower than software rendering, and no page is open for long enough to repay
# V8's optimising compilers.
CHROMIUM_ARGUMENTS = ["--disable-gpu", "--js-flags=--no-turbofan --no-maglev"]
SAMPLE_TOC = """
format: jb-book
root: chapters/index
parts:
  - {caption: Chapters, numbered: 1, chapters: [file: chapters/sample]}
  - {caption: Problem sets, chapters: [file: problems/homework]}
  - {caption: Appendices, chapters: [file: docs/references]}
"""
SAMPLE_FRONT_PAGE = f"""
# Front

```pycon
>>> for x in [1]:
...     print(x + 1)
2
```

{"A paragraph that makes the page long. " * 100}

```{{glossary}}
Wombat
  A burrowing marsupial.
```

## Notebooks

```{{handouts}}
```

```{{data-files}}
```
"""
SAMPLE_PROBLEM_SET = [
    "# Homework\n\n## 1. Dogs\n\nName a wild one.",
    "```{solution-start} homework-dogs\n```\n\ndingo\n\n```{solution-end}\n```",
]
SAMPLE_TABLE = """
total = 0
rows = pd.MultiIndex.from_product([["East"], ["A", "B"]])
pd.DataFrame({f"share_%{i}": [0.5, i] for i in range(16)}, rows)
"""
SAMPLE_SLIDER = """
def draw(height):
    _, ax = plt.subplots(figsize=(2, 1))
    ax.bar(0, height)
    ax.set_ylim(0, 3)
    return ax

slider(draw, [1, 2, 3], label="height", alt="A bar that grows.", start=2, readout="{} m".format)
"""


def make_sample_cells():
    """Return every kind of markup. Only the solution has aardvark, bandicoot and capybara."""

    def make_figure_cell(source, caption, tags=()):
        options = {"figure": {"caption": caption}, "image": {"alt": "A picture."}}
        return new_code_cell(source.strip(), metadata={"mystnb": options, "tags": list(tags)})

    return [
        new_markdown_cell("# A sample\n\nSee [Rubin (1981)](#rubin1981) and [home](index.md)."),
        new_code_cell(
            "import matplotlib.pyplot as plt\nimport pandas as pd\n\n"
            "from hiermeans.book.sliders import slider\n\n"
            "total, label = 6 * 7, '*a* <b> $5_a$'\nprint('total', total)"
        ),
        new_markdown_cell(
            "(sample-sums)=\n## Sums\n\n$$\nx = 1\n$$\n\nthen\n\n$$\ny = 2\n$$ (sample-y)\n\n"
            "A quokka has $\\tau^2 < \\sigma_j$ and $\\frac{1}{2}$.\n\n"
            "By {eq}`sample-y` it is {eval}`f'{total:.1f}'` for {eval}`label`.\n\n"
            "```{admonition} Take care\n:class: note\nOne.\n\nTwo.\n```"
        ),
        new_code_cell(
            SAMPLE_TABLE.strip(),
            metadata={"mystnb": {"figure": {"caption": "Shares, as in Table 5.3."}}},
        ),
        make_figure_cell(SAMPLE_SLIDER, "A bar, from {eval}`total` up.", ["hide-input"]),
        new_markdown_cell("```{exercise} Animals\n:label: sample-animals\n\nName three.\n```"),
        new_markdown_cell("```{solution-start} sample-animals\n:class: dropdown\n```\n\naardvark"),
        make_figure_cell("print('bandicoot')\nplt.plot([0, 1])\nplt.show()", "A capybara."),
        new_markdown_cell("```{solution-end}\n```"),
        new_markdown_cell("```{exercise} Plants\n:label: sample-open\n\nCount them.\n```"),
        new_markdown_cell("## Further reading\n\nNone."),
    ]


@pytest.fixture(scope="session")
def sample_book(tmp_path_factory):
    """The directory of a book that has the real configuration and one small, refreshed chapter."""
    book_directory = tmp_path_factory.mktemp("sample")
    for name in ("chapters", "data", "docs", "problems"):
        (book_directory / name).mkdir()
    shutil.copy(ROOT / "data/bcg.csv", book_directory / "data")
    for name in ("_config.yml", "docs/references.md", "docs/references.bib"):
        shutil.copy(ROOT / name, book_directory / name)
    shutil.copytree(ROOT / "_static", book_directory / "_static")
    (book_directory / "_toc.yml").write_text(SAMPLE_TOC)
    (book_directory / "chapters/index.md").write_text(SAMPLE_FRONT_PAGE)
    nbformat.write(
        new_notebook(cells=make_sample_cells()), book_directory / "chapters/sample.ipynb"
    )
    refresh_notebook(book_directory / "chapters/sample.ipynb")
    problem_set = new_notebook(cells=[new_markdown_cell(text) for text in SAMPLE_PROBLEM_SET])
    nbformat.write(problem_set, book_directory / "problems/homework.ipynb")
    return book_directory


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    installed_paths = [path for name in names if (path := shutil.which(name))]
    path = os.environ.get("CHROMIUM") or next(iter(installed_paths), None)
    if path is None:
        pytest.skip("the browser tests need Chromium: install it, or set CHROMIUM to its path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path,
            args=CHROMIUM_ARGUMENTS,
            env=os.environ | {"TMPDIR": get_socket_directory()},
        )

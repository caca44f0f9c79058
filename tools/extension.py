"""The Sphinx extension that passes executed notebooks to MyST-NB.

MyST-NB can evaluate inline expressions itself, but it then executes the notebooks serially on
every build, and does not store the values that the handouts need.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment

from tools import (
    contents,
    directives,
    downloads,
    execution,
    handouts,
    latex,
    markup,
    search_index,
    type_links,
)

NO_SOLUTIONS_VARIABLE = "HIERMEANS_NO_SOLUTIONS"


def configure_source_downloads(app: Sphinx, config: Config) -> None:
    """Disable the download of source files in a build without solutions."""
    if NO_SOLUTIONS_VARIABLE in os.environ:
        config.html_copy_source = False
        config.html_theme_options["use_download_button"] = False


def run_notebooks(app: Sphinx) -> None:
    """Execute the notebooks in parallel, and have Sphinx read the results instead of the files."""
    book_directory = Path(app.srcdir)
    notebooks = execution.execute_notebooks(contents.list_notebooks(book_directory), book_directory)
    chapters = {path: notebooks[path] for path in contents.get_chapter_numbers(book_directory)}
    include_solutions = NO_SOLUTIONS_VARIABLE not in os.environ
    problem_sets = contents.list_problem_sets(book_directory)
    term_paths = search_index.map_terms_to_chapters(chapters)

    def replace_source(app: Sphinx, docname: str, source: list[str]) -> None:
        path = book_directory / f"{docname}.ipynb"
        if path not in notebooks:
            return
        notebook = markup.substitute_expressions(notebooks[path])
        if not include_solutions or path in problem_sets:
            notebook = markup.remove_solutions(notebook)
        if app.builder.format == "latex":
            latex.remove_hidden_inputs(notebook)
            latex.typeset_tables(notebook)
        elif path in problem_sets:
            links = directives.format_chapter_links(docname, include_solutions=False)
            markup.insert_after_title(notebook, links)
        elif path in chapters:
            links = directives.format_chapter_links(docname, include_solutions=include_solutions)
            markup.insert_after_title(notebook, links)
            terms = {term for term, term_path in term_paths.items() if term_path == path}
            search_index.insert_entries(notebook, terms)
        source[0] = nbformat.writes(notebook)

    app.connect("source-read", replace_source)


def get_outdated_pages(app: Sphinx, env: BuildEnvironment, *changes: set[str]) -> set[str]:
    """Return every page, since Sphinx does not track changes to the package or the data."""
    return env.found_docs


def restrict_source_download(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Publish a page's source only if it is a notebook other than a problem set.

    The source of a Markdown page may be only a directive, and that of a problem set has solutions.
    """
    book_directory = Path(app.srcdir)
    path = book_directory / f"{docname}.ipynb"
    if not path.exists() or path in contents.list_problem_sets(book_directory):
        # Sphinx reads the first key to copy the source, and the theme the second to link it.
        context.update(sourcename="", page_source_suffix="")


def add_downloads(app: Sphinx, error: Exception | None) -> None:
    """After a successful HTML build, add the downloads, and write the solutions beside the site."""
    if error is not None or app.builder.format != "html":
        return
    book_directory = Path(app.srcdir)
    site_directory = Path(app.outdir)
    downloads.write_downloads(book_directory, site_directory)
    solutions_directory = site_directory.with_name("solutions")
    shutil.rmtree(solutions_directory, ignore_errors=True)
    if NO_SOLUTIONS_VARIABLE not in os.environ:
        handouts.write_problem_sets(book_directory, solutions_directory, include_solutions=True)


def setup(app: Sphinx) -> dict[str, Any]:
    """Register the directives and the event handlers."""
    app.add_directive("references", directives.ReferencesDirective)
    app.add_directive("handouts", directives.HandoutsDirective)
    app.add_directive("data-files", directives.DataFilesDirective)
    app.connect("config-inited", configure_source_downloads)
    app.connect("builder-inited", run_notebooks)
    app.connect("env-get-outdated", get_outdated_pages)
    app.connect("missing-reference", type_links.resolve_type)
    app.connect("doctree-resolved", latex.arrange_parts)
    app.connect("doctree-resolved", latex.label_exercises)
    # The theme adds its buttons at the default priority of 500 or later.
    app.connect("html-page-context", restrict_source_download, priority=400)
    app.connect("build-finished", add_downloads)
    return {"parallel_read_safe": True}

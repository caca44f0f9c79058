"""The book's pages, as `_toc.yml` lists them."""

from pathlib import Path
from typing import Any

import yaml

# These need the `pymc` extra, so the book shows their stored outputs. `make pymc` executes them.
PYMC_NOTEBOOKS = {"pymc.ipynb"}


def _read_toc(book_directory: Path) -> dict[str, Any]:
    return yaml.safe_load((book_directory / "_toc.yml").read_text(encoding="utf-8"))


def list_parts(book_directory: Path) -> list[dict[str, Any]]:
    """Return the parts in reading order, each with `caption`, `chapters` and maybe `numbered`."""
    return _read_toc(book_directory)["parts"]


def list_pages(book_directory: Path) -> list[str]:
    """Return the relative path of each page, without its suffix, in reading order."""
    toc = _read_toc(book_directory)
    pages = [page["file"] for part in toc["parts"] for page in part["chapters"]]
    return [toc["root"], *pages]


def list_notebooks(book_directory: Path) -> list[Path]:
    """Return the paths of the pages that are notebooks."""
    paths = [book_directory / f"{page}.ipynb" for page in list_pages(book_directory)]
    return [path for path in paths if path.exists()]


def list_problem_sets(book_directory: Path) -> list[Path]:
    """Return the paths of the notebooks in `problems/`, whose solutions are never published."""
    return [path for path in list_notebooks(book_directory) if path.parent.name == "problems"]


def get_chapter_numbers(book_directory: Path) -> dict[Path, int]:
    """Map the path of each notebook in a numbered part to its chapter number."""
    numbered_parts = [part for part in list_parts(book_directory) if part.get("numbered")]
    pages = [page["file"] for part in numbered_parts for page in part["chapters"]]
    return {book_directory / f"{page}.ipynb": number for number, page in enumerate(pages, start=1)}

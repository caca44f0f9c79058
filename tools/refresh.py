"""Format notebooks and store fresh outputs in them: `python -m tools.refresh [NOTEBOOK ...]`."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat

from tools import ROOT, contents, cover, execution, markup

# Other cell metadata is editor state, such as `collapsed`, and is dropped.
CELL_METADATA_KEYS = ("mystnb", "tags", "user_expressions")


def refresh_notebook(path: Path) -> None:
    """Format and execute the notebook at `path`, and overwrite it. This is idempotent."""
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)
    notebook = execution.execute_notebook(path)
    for cell in notebook.cells:
        cell.metadata = {
            key: cell.metadata[key] for key in CELL_METADATA_KEYS if cell.metadata.get(key)
        }
    markup.assign_cell_ids(notebook)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def main() -> None:
    """Refresh the notebooks in the arguments, or by default all runnable ones and the cover."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--dry-run", action="store_true", help="execute without storing outputs")
    arguments = parser.parse_args()
    default_paths = [
        path for path in contents.list_notebooks(ROOT) if path.name not in contents.PYMC_NOTEBOOKS
    ]
    action = execution.execute_notebook if arguments.dry_run else refresh_notebook
    with ThreadPoolExecutor(execution.KERNEL_COUNT) as pool:
        list(pool.map(action, arguments.notebooks or default_paths))
    if not (arguments.notebooks or arguments.dry_run):
        cover.draw_cover()


if __name__ == "__main__":
    main()

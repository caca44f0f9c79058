"""Build the site or the PDF: `python -m tools.build [--solutions no] [--pdf]`."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools import ROOT, SET_GC_THRESHOLD
from tools.extension import NO_SOLUTIONS_VARIABLE

JUPYTER_BOOK_SCRIPT = f"""
{SET_GC_THRESHOLD}
import sys
sys.modules["rfc3987_syntax"] = None  # an option of jsonschema that takes two seconds to import
from jupyter_book.cli.main import main
main()
"""


def build_book(
    book_directory: Path,
    output_directory: Path,
    *,
    include_solutions: bool = True,
    builder: str = "html",
) -> Path:
    """Run a clean Sphinx build of the book, with warnings as errors.

    Returns
    -------
    Path
        The directory `output_directory/_build/<builder>`.
    """
    build_directory = output_directory / "_build"
    for name in (builder, ".doctrees", "jupyter_execute"):
        if (build_directory / name).exists():
            shutil.rmtree(build_directory / name)
    environment = dict(os.environ)
    if not include_solutions:
        environment[NO_SOLUTIONS_VARIABLE] = "1"
    arguments = ["build", str(book_directory), "--path-output", str(output_directory)]
    options = ["--builder", builder, "--warningiserror", "--keep-going", "--quiet"]
    command = [sys.executable, "-c", JUPYTER_BOOK_SCRIPT, *arguments, *options]
    subprocess.run(command, env=environment, cwd=ROOT, check=True)
    return build_directory / builder


def build_pdf(*, include_solutions: bool) -> None:
    """Build `_build/hiermeans.pdf`."""
    if not (shutil.which("latexmk") and shutil.which("xelatex")):
        sys.exit("The PDF needs latexmk and xelatex. docs/contributing.md lists the TeX packages.")
    latex_directory = build_book(ROOT, ROOT, include_solutions=include_solutions, builder="latex")
    environment = os.environ | {"LATEXOPTS": "-halt-on-error"}  # read by Sphinx's latexmkrc
    command = ["latexmk", "-pdf", "-silent", "hiermeans.tex"]
    subprocess.run(command, cwd=latex_directory, env=environment, check=True)
    shutil.copy(latex_directory / "hiermeans.pdf", latex_directory.parent)
    print("The PDF is _build/hiermeans.pdf")


def main() -> None:
    """Parse the command line and run the build."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solutions", choices=["yes", "no"], default="yes")
    parser.add_argument("--pdf", action="store_true")
    arguments = parser.parse_args()
    include_solutions = arguments.solutions == "yes"
    if arguments.pdf:
        build_pdf(include_solutions=include_solutions)
    else:
        build_book(ROOT, ROOT, include_solutions=include_solutions)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"The build failed with exit status {error.returncode}: see the messages above.")

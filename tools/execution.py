"""Execute the notebooks and cache their outputs: `python -m tools.execution`."""

import hashlib
import os
import sys
import tempfile
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelClient
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbclient.util import run_sync
from nbformat import NotebookNode
from traitlets.config import Config

from tools import ROOT, SET_GC_THRESHOLD, contents, isolation, markup

# The files that can change the outputs of a notebook, as glob patterns relative to ROOT.
INPUT_PATTERNS = (
    *("hiermeans/**/*", "data/*", "benchmarks/*", "docs/*.py"),
    *("tools/execution.py", "tools/isolation.py"),
)
# Students download the notebooks in these directories, and run each alone.
STANDALONE_DIRECTORIES = ("chapters", "problems")
# The path of a Unix socket is limited to about 100 bytes, including its file name.
MAX_SOCKET_DIRECTORY_BYTES = 50
KERNEL_ARGUMENTS = (
    "--colors=nocolor",
    "--HistoryManager.enabled=False",
    f"--IPKernelApp.exec_lines={SET_GC_THRESHOLD}",
)
# A kernel is idle while it connects and shuts down, so one more than the cores keeps them busy.
KERNEL_COUNT = (os.process_cpu_count() or 1) + 1
NOTEBOOK_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def get_socket_directory() -> str:
    """Return a temporary directory whose path is short enough for Unix sockets."""
    directory = tempfile.gettempdir()
    is_too_long = os.name == "posix" and len(os.fsencode(directory)) > MAX_SOCKET_DIRECTORY_BYTES
    return "/tmp" if is_too_long else directory


def make_kernel_options() -> dict[str, str]:
    """Return the KernelManager options for one new kernel.

    Jupyter selects TCP ports before the kernel binds them, so parallel kernels can race for a
    port. Unix sockets with unique paths cannot collide, but Windows has none.
    """
    if os.name != "posix":
        return {"transport_encryption": "auto"}
    return {"transport": "ipc", "ip": str(Path(get_socket_directory(), uuid.uuid4().hex))}


def execute_notebook(path: Path, figure_format: str = "png") -> NotebookNode:
    """Execute the notebook at `path`, and return it with new outputs.

    A chapter or a problem set runs as a student's copy does: in an empty directory, and unable to
    import what the wheel does not install. Any other notebook runs in its own directory.

    The values of a cell's inline expressions go into its metadata under `user_expressions`,
    which is where jupyterlab-myst looks for them.

    Parameters
    ----------
    path : Path
        The notebook file, which is not modified.
    figure_format : {"png", "retina"}
        "retina" doubles the resolution of the figures.
    """
    notebook = nbformat.read(path, as_version=4)
    notebook.metadata = nbformat.from_dict(NOTEBOOK_METADATA)
    if all(cell.cell_type != "code" for cell in notebook.cells):
        return notebook
    client = NotebookClient(
        notebook,
        timeout=600,
        record_timing=False,
        shutdown_kernel="immediate",  # unloading SciPy and pandas takes half a second
        config=Config({"KernelManager": make_kernel_options()}),
        coalesce_streams=True,
        extra_arguments=[f"--InlineBackend.figure_formats={figure_format}", *KERNEL_ARGUMENTS],
    )
    # A single write, so that lines from parallel threads do not interleave.
    print(f"running {path.name}\n", end="", flush=True)
    is_standalone = path.parent.name in STANDALONE_DIRECTORIES
    if is_standalone and path.name not in contents.PYMC_NOTEBOOKS:
        client.extra_arguments.append(
            f"--IPKernelApp.code_to_run={isolation.format_import_guard()}"
        )
    # Notebooks run in parallel, so multithreaded BLAS would oversubscribe the cores.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with (
        tempfile.TemporaryDirectory() as empty_directory,
        client.setup_kernel(cwd=empty_directory if is_standalone else path.parent, env=environment),
    ):
        for index, cell in enumerate(notebook.cells):
            try:
                client.execute_cell(cell, index, execution_count=client.code_cells_executed + 1)
            except CellExecutionError as error:
                # sys.exit prints the cell's traceback without this module's.
                sys.exit(f"{path.name}: {error}")
            cell.metadata.pop("user_expressions", None)
            if expressions := markup.EXPRESSION.findall(markup.get_markdown(cell)):
                cell.metadata.user_expressions = [
                    _evaluate_expression(client, expression, path) for expression in expressions
                ]
    return notebook


def _evaluate_expression(client: NotebookClient, expression: str, path: Path) -> NotebookNode:
    """Evaluate an inline `expression` in the kernel; exit with an error if it raises."""
    assert isinstance(client.kc, AsyncKernelClient)
    execute_request = run_sync(client.kc.execute_interactive)
    reply = execute_request("", silent=True, user_expressions={"value": expression})
    result = reply["content"]["user_expressions"]["value"]
    if result["status"] != "ok":
        cause = f"{result['ename']}: {result['evalue']}"
        sys.exit(f"{path.name}: the inline expression `{expression}` raised {cause}")
    return nbformat.from_dict({"expression": expression, "result": result})


@cache
def _list_versions() -> list[str]:
    return sorted({f"{package.name} {package.version}" for package in metadata.distributions()})


def compute_fingerprint(root: Path = ROOT) -> bytes:
    """Hash the INPUT_PATTERNS files under `root` and the versions of Python and all packages."""
    digest = hashlib.sha256(repr((sys.version, _list_versions())).encode())
    for path in sorted(path for pattern in INPUT_PATTERNS for path in root.glob(pattern)):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.digest()


def execute_notebooks(paths: Iterable[Path], book_directory: Path) -> dict[Path, NotebookNode]:
    """Execute notebooks in parallel, reusing up-to-date results in `book_directory/.cache`."""
    fingerprint = compute_fingerprint()

    def load_or_execute(path: Path) -> tuple[Path, NotebookNode]:
        if path.name in contents.PYMC_NOTEBOOKS:
            return path, nbformat.read(path, as_version=4)
        key = hashlib.sha256(fingerprint + path.read_bytes()).hexdigest()
        relative_path = path.relative_to(book_directory)
        cache_file = book_directory / ".cache" / relative_path.with_suffix(".json")
        if cache_file.exists():
            notebook = nbformat.read(cache_file, as_version=4)
            if notebook.metadata.pop("key") == key:
                return path, notebook
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        notebook = execute_notebook(path, "retina")
        # Renaming is atomic, so an interrupted build leaves no partial cache file.
        temporary_file = cache_file.with_suffix(f".{os.getpid()}")
        cache_entry = NotebookNode(notebook, metadata={**notebook.metadata, "key": key})
        nbformat.write(cache_entry, temporary_file)
        temporary_file.replace(cache_file)
        return path, notebook

    with ThreadPoolExecutor(KERNEL_COUNT) as pool:
        return dict(pool.map(load_or_execute, paths))


if __name__ == "__main__":
    execute_notebooks(contents.list_notebooks(ROOT), ROOT)

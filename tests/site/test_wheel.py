"""The wheel is complete, and runs in an environment of its own."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from packaging.utils import canonicalize_name

from tools import ROOT, isolation, wheel

UV_COMMAND = [sys.executable, "-m", "uv"]


def run_command(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    """A directory outside the checkout that has the wheel and the pinned requirements."""
    directory = tmp_path_factory.mktemp("wheel")
    wheel.build_wheel(directory)
    shutil.copy(ROOT / "requirements.txt", directory)
    return directory


@pytest.fixture(scope="module")
def python(wheel_directory):
    """The interpreter of a new environment that has the wheel and a kernel."""
    run_command(*UV_COMMAND, "venv", "--python", sys.executable, "venv", cwd=wheel_directory)
    options = ["--python", "venv", "--constraint", "requirements.txt"]
    packages = [wheel.WHEEL_NAME, "ipykernel"]
    run_command(*UV_COMMAND, "pip", "install", *options, *packages, cwd=wheel_directory)
    bin_directory = wheel_directory / "venv" / ("Scripts" if os.name == "nt" else "bin")
    return shutil.which("python", path=bin_directory)


def test_the_wheel_installs_what_the_build_lets_a_chapter_import(python, tmp_path):
    script = "import importlib.metadata as m; print(*(d.name for d in m.distributions()))"
    installed = set(map(canonicalize_name, run_command(python, "-c", script, cwd=tmp_path).split()))
    assert installed == isolation.find_required_distributions(isolation.STUDENT_REQUIREMENTS)
    assert not installed & {"jupyter-book", "jupyterlab", "sphinx", "pytest", "ruff"}


def test_the_wheel_has_every_module_and_data_file(wheel_directory):
    files = [path for path in ROOT.glob("hiermeans/**/*.*") if path.suffix != ".pyc"]
    expected = {path.relative_to(ROOT).as_posix() for path in files}
    expected |= {f"hiermeans/data/{path.name}" for path in ROOT.glob("data/*.csv")}
    with zipfile.ZipFile(wheel_directory / wheel.WHEEL_NAME) as archive:
        assert expected <= set(archive.namelist())


def test_the_launch_command_starts_jupyterlab(wheel_directory):
    uvx, *arguments = shlex.split(wheel.format_launch_command("model.ipynb"))
    uvx_path = shutil.which(uvx, path=os.path.dirname(sys.executable))
    output = run_command(
        uvx_path, *arguments, "--version", cwd=wheel_directory, UV_CONSTRAINT="requirements.txt"
    )
    assert f"\njupyterlab=={output}" in (ROOT / "requirements.txt").read_text()


def test_the_installed_wheel_fits_its_own_data(python, tmp_path):
    script = "import hiermeans as hm; print(hm.__file__, hm.fit(hm.datasets.eight_schools()).mu)"
    output = run_command(python, "-c", script, cwd=tmp_path)
    assert "site-packages" in output and "median 7.89" in output

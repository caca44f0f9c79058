"""The test order, and the configuration of the doctests."""

import gc

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from tools import GC_THRESHOLD

gc.set_threshold(GC_THRESHOLD)

SLOWEST_FILES = ("test_browser.py", "test_diagnostics.py", "test_solutions.py", "test_wheel.py")


def pytest_collection_modifyitems(items):
    """Schedule the slowest files first, to balance the load of the xdist workers."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture(autouse=True)
def isolate_doctest(request):
    """Run each doctest in an empty directory, then close its figures and restore the options."""
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    plt.switch_backend("agg")
    # The width is fixed, or pandas would fit its tables to the terminal.
    with plt.rc_context(), pd.option_context("display.max_columns", 20):
        yield
    plt.close("all")
    pd.reset_option("^display")

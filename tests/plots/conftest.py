import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import LineCollection

import hiermeans as hm


@pytest.fixture(autouse=True)
def use_agg_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def reference():
    """Brute-force values. Quantiles are at 2.5%, 25%, 50%, 75% and 97.5%."""
    return json.loads((Path(__file__).parents[1] / "reference" / "exact.json").read_text("utf-8"))


@pytest.fixture(scope="session")
def schools():
    return hm.fit(hm.datasets.eight_schools())


@pytest.fixture(scope="session")
def three_schools():
    return hm.fit(hm.datasets.eight_schools().iloc[:3])


@pytest.fixture(scope="session")
def trials():
    return hm.fit(hm.effects.log_odds_ratio(hm.datasets.beta_blockers()))


@pytest.fixture(scope="session")
def fit_simulated():
    def fit_studies(count):
        rng = np.random.default_rng(count)
        se = rng.uniform(0.1, 0.6, count)
        return hm.fit(estimate=rng.normal(0.2, np.hypot(se, 0.2)), se=se)

    return fit_studies


@pytest.fixture
def assert_legible():
    """Check that texts lie within their figure and that no two overlap."""

    def check_texts(texts):
        figure = texts[0].figure
        figure.draw_without_rendering()
        # Text's method, because an Annotation's own includes its leader line.
        boxes = [plt.Text.get_window_extent(text) for text in texts]
        for text, box in zip(texts, boxes, strict=True):
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
            assert box.count_overlaps(boxes) == 1, text

    return check_texts


@pytest.fixture
def read_intervals():
    """Read the lower limit, marker and upper limit of each row in one layer of a forest's marks."""

    def read_layer(ax, layer):
        index = [i for i, each in enumerate(ax.collections) if isinstance(each, LineCollection)][
            layer
        ]
        lines, markers = ax.collections[index : index + 2]
        limits = np.array([path.vertices[:, 0] for path in lines.get_paths()])
        return np.c_[limits[:, 0], np.ma.filled(markers.get_offsets()[:, 0], np.nan), limits[:, 1]]

    return read_layer


@pytest.fixture
def read_cells():
    """Read a forest's printed table, as lists of each row's label and texts from left to right."""

    def read_rows(ax):
        rows = [[label.get_text()] for label in ax.get_yticklabels()]
        for text in ax.texts:
            if text.xycoords == ("axes fraction", "data"):
                rows[text.xy[1]].append(text.get_text())
        return rows

    return read_rows


@pytest.fixture
def read_footnotes():
    """Read the footnotes under a figure."""
    return lambda ax: " ".join(
        t.get_text().replace("\n", " ") for t in ax.texts if t.get_gid() == "footnote"
    )

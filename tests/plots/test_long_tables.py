"""A long table, whose columns are single artists, against one with a Text for each cell."""

import io
from xml.etree.ElementTree import fromstring

import matplotlib as mpl
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import hiermeans as hm
from hiermeans.plots import table

LABELS = ["Trial 1", "$5_a$ and a name that needs a second line", "Иванов 2001"]


def draw_forest(monkeypatch, max_text_rows):
    monkeypatch.setattr(table, "MAX_TEXT_ROWS", max_text_rows)
    counts = hm.datasets.bcg().iloc[:3].set_axis(LABELS)
    with pytest.warns(UserWarning, match="too small for the normal approximation"):
        estimates = hm.effects.log_risk_ratio(counts)
    return hm.plots.forest(hm.fit(estimates, tau=0.3), sizes=counts)


def render_blurred(ax):
    ax.figure.canvas.draw()
    return gaussian_filter(np.asarray(ax.figure.canvas.buffer_rgba())[..., 0] / 255, 3)


def test_text_columns_render_like_text_artists(monkeypatch):
    monkeypatch.setitem(mpl.rcParams, "text.hinting", "no_hinting")  # Hinting widens the text.
    expected = render_blurred(draw_forest(monkeypatch, 50))
    ax = draw_forest(monkeypatch, 0)
    assert len(ax.artists) == 6
    # The blur allows for kerning. A missing cell differs by more than 0.25.
    assert np.abs(render_blurred(ax) - expected).max() < 0.15


@pytest.mark.parametrize("max_text_rows", [0, 50])
def test_vector_output_keeps_cells_as_text(monkeypatch, max_text_rows):
    buffer = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        draw_forest(monkeypatch, max_text_rows).figure.savefig(buffer, format="svg")
    texts = set(fromstring(buffer.getvalue()).itertext())
    assert {"Trial 1", "Иванов 2001", "$5_a$ and a name that", "4/123", "mean μ"} <= texts

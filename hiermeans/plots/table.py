"""Lay out labelled rows of intervals between columns of text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D, offset_copy

from hiermeans.plots.effect_axis import configure_effect_axis
from hiermeans.plots.labels import mark_line
from hiermeans.plots.style import FIGURE_WIDTH, GREY, INK, subplots
from hiermeans.plots.text import LABEL_SIZE, make_text_style, measure_text_width, wrap_label
from hiermeans.plots.text_column import TextColumn, measure_column_width
from hiermeans.scales import SCALES, Scale

MAX_ROWS = 250
MAX_TEXT_ROWS = 50  # A longer table has a TextColumn for each column, not a Text for each cell.
GUTTER_WIDTH = 14  # In points.
MIN_PLOT_WIDTH = 200  # In points.
type Column = tuple[str, Sequence[str]]  # A heading, and a text for each row.


def draw_table(
    ax: Axes | None,
    labels: Sequence[object],
    row_height: float,
    heading: str = "",
    left: Sequence[Column] = (),
    right: Sequence[Column] = (),
    label_styles: Mapping[int, dict[str, str]] = frozendict(),
) -> Axes:
    """Label rows at y = 0, 1, ... from the top, and add the columns `left` and `right` of the Axes.

    In a new figure, rows are at least `row_height` inches apart. `label_styles` has Text
    properties by row, such as a bold weight.
    """
    names = [wrap_label(label, 25, 3) for label in labels]
    if len(set(names)) < len(set(labels)):  # Truncation made distinct labels equal.
        names = [wrap_label(label, 25, 10) for label in labels]
    columns = [(wrap_label(heading, 25, 2), names), *left, *right]
    is_long = len(names) > MAX_TEXT_ROWS
    measure_width = measure_column_width if is_long else measure_text_width
    widths = np.array([GUTTER_WIDTH + measure_width([top, *cells]) for top, cells in columns])
    left_width = widths[: 1 + len(left)].sum()
    zoom = 1 if ax is None else _reserve_margins(ax, left_width, widths[1 + len(left) :].sum())
    if is_new_figure := ax is None:
        row_height = max(row_height, 0.06 + 0.18 * max(name.count("\n") + 1 for name in names))
        width = (widths.sum() + MIN_PLOT_WIDTH) / 72 if len(columns) > 2 else FIGURE_WIDTH
        height = 1.3 + row_height * len(names) + (1.4 if len(columns) > 2 else 0)
        _, ax = subplots(height=height, width=width)
    # Each column's aligned edge, in points from the nearer side of the Axes.
    edges = zoom * (np.cumsum(widths) - left_width - GUTTER_WIDTH / 2)
    edges[0] = zoom * (GUTTER_WIDTH / 2 - left_width)
    tick_rows = list(label_styles if is_long else range(len(names)))
    tick_style = make_text_style(names, zoom * LABEL_SIZE, ha="left")
    ax.set_yticks(tick_rows, [names[row] for row in tick_rows], **tick_style)
    for row, tick_label in zip(tick_rows, ax.get_yticklabels(), strict=True):
        tick_label.set(**label_styles.get(row, {}))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=-edges[0])
    ax.spines["left"].set_visible(False)
    for index, ((title, cells), x) in enumerate(zip(columns, edges, strict=True)):
        side = int(index > len(left))
        style = make_text_style([title, *cells], zoom * LABEL_SIZE, textcoords="offset points")
        style["ha"] = "right" if index else "left"
        gid = "column heading" if index else "row heading"
        ax.annotate(title or " ", (side, 1), (x, 4), "axes fraction", va="bottom", gid=gid, **style)
        if is_long:
            texts = {row: cell for row, cell in enumerate(cells) if index or row not in tick_rows}
            _add_text_column(ax, texts, side, x, style)
        elif index:
            _annotate_cells(ax, cells, side, x, style)
    for row in range(0, len(names), 2):  # In a new figure, stripes extend across the columns.
        stripe = ax.axhspan(row - 0.5, row + 0.5, -9, 9, color="#F3F5F7", linewidth=0, zorder=0)
        stripe.set(clip_on=not is_new_figure, in_layout=False)
    return ax


def _annotate_cells(ax: Axes, cells: Sequence[str], side: int, x: float, style: dict) -> None:
    """Add a Text for each cell, `x` points from the left (0) or right (1) `side` of the Axes."""
    longest = np.argmax([len(cell) for cell in cells])
    for row, cell in enumerate(cells):
        text = ax.annotate(cell, (side, row), (x, 0), ("axes fraction", "data"), **style)
        text.set(va="center_baseline", in_layout=row == longest)  # Measuring all is slow.


def _add_text_column(ax: Axes, cells: dict[int, str], side: int, x: float, style: dict) -> None:
    """Add one artist for all the `cells`, at the position that `_annotate_cells` would use."""
    to_side = Affine2D().translate(side, 0) + ax.get_yaxis_transform()
    transform = offset_copy(to_side, ax.get_figure(root=True), x, units="points")
    font = FontProperties(family=style["fontfamily"], size=style["fontsize"])
    ax.add_artist(TextColumn(cells, transform, font, style["ha"]))


def _reserve_margins(ax: Axes, left_width: float, right_width: float) -> float:
    """Shrink `ax` for columns of these widths in points, and return the zoom at which they fit."""
    box = ax.get_position()
    figure_width = ax.figure.bbox.width * 72 / ax.figure.dpi
    zoom = min(1, 0.8 * box.width * figure_width / (left_width + right_width))
    if ax.figure.get_layout_engine() is None:
        left, right = 0.9 * zoom * np.array([left_width, right_width]) / figure_width
        bottom = box.height / 6  # For the footnotes.
        ax.set_position(box.from_extents(box.x0 + left, box.y0 + bottom, box.x1 - right, box.y1))
    return zoom


def format_intervals(limits: np.ndarray, scale: Scale, share_decimals: bool = True) -> list[str]:
    """Format rows of (lower, middle, upper) on the model's scale. A row of NaN is blank."""
    reported = scale.to_reported(limits)
    widths = [high - low for low, _, high in reported if -np.inf < low < high < np.inf]
    width = float(np.median(widths)) if share_decimals and widths else None
    texts = ["{1} [{0}, {2}]".format(*scale.format_interval(row, width)) for row in reported]
    return ["" if text.startswith("nan") else text.replace("-", "−") for text in texts]


def draw_effect_axis(
    ax: Axes,
    scale: Scale,
    required: np.ndarray,
    optional: np.ndarray,
    reference: float | None,
    marks: dict[str, float],
    max_extension: float = 0.6,
) -> None:
    """Set the x limits, and draw the lines at `reference` and `marks`.

    The limits span the `required` values, and extend towards the `optional` ones by at most
    `max_extension` times that span on each side.
    """
    lines = [*map(scale.to_model, marks.values()), *([] if reference is None else [reference])]
    required = np.r_[required.ravel(), lines]
    if is_bounded := scale.bounds[1] < np.inf:  # A linear axis can show the bounds themselves.
        required, optional = map(scale.to_reported, (required, optional))
    if not (required := required[np.isfinite(required)]).size:
        raise ValueError("No row has a finite value, so there is nothing to draw.")
    span = np.ptp(required) or abs(required[0]) or 1
    allowed = (required.min() - max_extension * span, required.max() + max_extension * span)
    visible = np.r_[required, optional[np.isfinite(optional)].clip(*allowed)]
    limits = np.array([visible.min() - span / 25, visible.max() + span / 25])
    if is_bounded:
        configure_effect_axis(ax, SCALES["linear"], *limits.clip(*scale.bounds))
    else:
        configure_effect_axis(ax, scale, *limits)
    if reference is not None:
        ax.axvline(scale.to_reported(reference), color=GREY, linewidth=0.8, zorder=1)
    if ax.get_ylim()[0] > 40:  # The bottom axis of a tall figure is off the screen.
        ax.tick_params(axis="x", top=True, labeltop=True, labelcolor=INK)
    ax.set_ylim(top=-0.6 - 0.8 * len(marks))
    for label, value in marks.items():
        mark_line(ax, value, label)


def describe_clipping(ax: Axes, limits: np.ndarray) -> str:
    """Return a note on the arrowheads, which is empty if all `limits` are within the x limits."""
    low, high = ax.get_xlim()
    is_clipped = np.any((limits < low) | (limits > high))
    return "An arrowhead marks an interval that runs off the axis." if is_clipped else ""


def draw_intervals(
    ax: Axes,
    y: np.ndarray,
    limits: np.ndarray,
    colour: str,
    *,
    marker: str = "o",
    linewidth: float = 2,
    area: float | np.ndarray = 28,
    label: str | None = None,
) -> None:
    """Draw rows of (lower, middle, upper), with an arrowhead where one is clipped to the axis."""
    low, middle, high = limits.clip(*ax.get_xlim()).T
    ax.hlines(y, low, high, colour, linewidth=linewidth)
    style: dict[str, Any] = {"linewidths": 0, "clip_on": False, "zorder": 3}
    # A clipped estimate has no marker, which would suggest the value at the edge.
    is_visible = middle == limits[:, 1]
    middle = np.where(is_visible, middle, np.nan)
    ax.scatter(middle, y, area, colour, marker=marker, label=label, **style)
    for x, is_clipped, arrow in (low, limits[:, 0] < low, "<"), (high, limits[:, 2] > high, ">"):
        ax.scatter(x[is_clipped], y[is_clipped], 20 + 8 * linewidth, colour, marker=arrow, **style)
